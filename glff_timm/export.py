"""A model or a classifier as one ONNX file, with its crops and normalisation inside."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from glff_timm.classifier.few_shot import FewShotClassifier
from glff_timm.classifier.rule import halves
from glff_timm.encoding.encoder import Encoder
from glff_timm.encoding.onnx_graph import to_onnx
from glff_timm.errors import GlffError
from glff_timm.models import GlobalLocalFusion
from glff_timm.models.crops import crop
from glff_timm.storage import replacing


class _FromPixels(nn.Module):
    """uint8 (batch, height, width, 3) to an embedding, or to probabilities and similarities."""

    def __init__(self, model: GlobalLocalFusion, classifier: FewShotClassifier | None) -> None:
        super().__init__()
        self.model, self.rule = model, classifier.fitted.rule if classifier else None
        self.encoder = Encoder(model, device="cpu", precision="fp32", cache=False)
        crops = classifier.query_crops if classifier else model.views.count
        self.boxes = model.views.placed()[:, : 1 + crops]

    def forward(self, pixels: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        images = self.encoder.standardise(pixels.permute(0, 3, 1, 2))
        views = crop(images, self.boxes, self.model.views.size)
        features = self.model.backbone(views.flatten(0, 1)).unflatten(0, (-1, views.shape[1]))
        if self.rule is None:
            return self.model.fusion(features)
        similarities = self.rule.similarities(halves(self.model.fusion, features))
        return self.rule.probabilities(similarities), similarities


def export_onnx(source: nn.Module | FewShotClassifier, path: Path) -> None:
    """The input, `pixels`, is upright RGB, resized whole with Pillow's bicubic filter."""
    classifier = source if isinstance(source, FewShotClassifier) else None
    model = classifier.model if classifier else source
    if not isinstance(model, GlobalLocalFusion):
        raise GlffError("a plain backbone has no fusion to export. Give --num-views to add it.")
    _, height, width = model.pretrained_cfg["input_size"]
    example = torch.zeros(1, height, width, 3, dtype=torch.uint8)
    outputs = ["probabilities", "similarities"] if classifier else ["embedding"]
    graph = to_onnx(_FromPixels(model, classifier), example, "pixels", outputs)
    metadata: dict[str, Any] = {"size": [width, height]}
    if classifier:
        metadata["classes"] = classifier.classes
    for key, value in metadata.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    with replacing(path) as temporary:
        temporary.write_bytes(graph.SerializeToString())
