"""A classifier from a few examples of each class."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from glff_timm.checkpoints import load_fused
from glff_timm.classifier.examples import Examples, Label, Source, as_label
from glff_timm.classifier.fitted import (
    Fitted,
    read_classifier,
    require_two_classes,
    write_classifier,
)
from glff_timm.classifier.report import SupportReport
from glff_timm.classifier.rule import halves
from glff_timm.classifier.support import Support
from glff_timm.data.images import ImageError, ImageSource, several
from glff_timm.encoding.cache import Cache
from glff_timm.encoding.devices import Precision, inference
from glff_timm.encoding.encoder import Encoder
from glff_timm.errors import GlffError, listing, require_at_least
from glff_timm.models import GlobalLocalFusion

DEFAULT_MODEL = "glff_dinov2_small"


def support_crops(model: GlobalLocalFusion) -> int:
    """Examples are encoded once, so they can afford more crops than a query has."""
    return max(6, model.views.count)


@dataclass(frozen=True)
class Prediction:
    label: Label | None
    """None for "unknown"."""
    top: list[tuple[Label, float]]
    """The likeliest labels with their probabilities, the best first."""


class FewShotClassifier:
    """Names images after the nearest class mean of their fused features. Nothing is trained.

    Args:
        model: Any timm name, or a `GlobalLocalFusion`.
        num_views: Crops of each image to classify. By default, the model's own number.
        view_size: Side of a view in pixels. Smaller is faster.
        cache: Keep the features of the images on disk, as `Encoder` can.
    """

    def __init__(
        self,
        model: str | GlobalLocalFusion = DEFAULT_MODEL,
        *,
        num_views: int | None = None,
        view_size: int | None = None,
        precision: Precision = "auto",
        device: str | torch.device = "auto",
        cache: bool | Cache = False,
    ) -> None:
        require_at_least(16, view_size=view_size)
        if isinstance(model, str):
            model = load_fused(model, num_views=num_views, view_size=view_size)
        elif not isinstance(model, GlobalLocalFusion) or num_views or view_size:
            raise GlffError("pass a module as GlobalLocalFusion(module, num_views=, view_size=).")
        else:
            model = copy.deepcopy(model).cpu().float().eval()
        # A benchmark's images are small, but photos have pixels to spare for the crops.
        side = max(model.pretrained_cfg["input_size"][-1], 2 * model.views.size)
        model.pretrained_cfg["input_size"] = (3, side, side)
        self.model = model.requires_grad_(False)
        self._encoder = Encoder(model, precision=precision, device=device, cache=cache)
        self._fitted: Fitted | None = None

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise GlffError("the classifier has no examples. Call fit first.")
        return self._fitted

    @property
    def classes(self) -> list[Label]:
        """The labels, sorted. They name the columns of `predict_proba`."""
        return list(self.fitted.support.classes)

    @property
    def report(self) -> SupportReport:
        """Leave-one-out accuracy, and the examples that look mislabelled or duplicated."""
        return SupportReport.of(self.fitted.support, self.fitted.held_out, self.fitted.twins)

    @property
    def query_crops(self) -> int:
        """Crops encoded for each prediction."""
        return self.model.views.count if self.fitted.rule.local_weight else 0

    def _encoder_with(self, crops: int) -> Encoder:
        return self._encoder.with_boxes(self.model.views.first(crops))

    def _encode(self, examples: Examples, crops: int) -> Support:
        return Support.encode(examples, self._encoder_with(crops))

    def fit(self, images: Source | Examples, labels: Iterable[Any] | None = None) -> Self:
        """Learn from a folder of class folders, a CSV of path and label, or images and labels."""
        examples = Examples.read(images, labels)
        require_two_classes(len(set(examples.labels)))
        support = self._encode(examples, support_crops(self.model))
        self._fitted = Fitted.of(self.model, support)
        return self

    def add(self, images: Source | Examples, labels: Iterable[Any] | None = None) -> Self:
        """Take more examples, of old classes or new. Only these are encoded."""
        if self._fitted is None:
            return self.fit(images, labels)
        old = self._fitted.support
        new = self._encode(Examples.read(images, labels), old.features.shape[1] - 1)
        self._fitted = Fitted.of(self.model, old.joined(new))
        return self

    def remove(self, *labels: Label, images: Iterable[ImageSource] = ()) -> Self:
        """Drop whole classes, and single examples by their path or their content."""
        support, classes = self.fitted.support, [as_label(label) for label in labels]
        if absent := [label for label in classes if label not in support.classes]:
            raise GlffError(f"there is no class {listing(map(repr, absent))} to remove.")
        gone = {row for row, example in enumerate(support.examples) if example.label in classes}
        for image in several(images):
            gone.update(support.rows_of(image))
        kept = support.keeping(set(range(len(support.examples))) - gone)
        self._fitted = Fitted.of(self.model, kept)
        return self

    @inference()
    def _similarities(self, features: Tensor) -> Tensor:
        return self.fitted.rule.similarities(halves(self.model.fusion, features))

    def similarities(self, images: Sequence[ImageSource]) -> Tensor:
        """The cosine of each image to each class: (images, classes)."""
        if not (images := list(several(images))):
            return torch.empty(0, len(self.classes))
        return self._encoder_with(self.query_crops).collect(images, self._similarities)

    @inference()
    def nearest_examples(self, image: ImageSource, count: int) -> list[tuple[int, float]]:
        """The rows of the support set that are most like the image, with their cosines."""
        query = self._encoder_with(self.query_crops).view_features([image])
        asked, known = (
            self.fitted.rule.embed(halves(self.model.fusion, features))
            for features in (query, self.fitted.support.features)
        )
        values, rows = (known @ asked[0]).topk(min(count, len(known)))
        return list(zip(rows.tolist(), values.tolist(), strict=True))

    def predict_proba(self, images: Sequence[ImageSource]) -> np.ndarray:
        """(images, classes), each row summing to 1."""
        return self.fitted.rule.probabilities(self.similarities(images)).numpy()

    def _decide(self, similarities: Tensor, top: int, threshold: float) -> list[Prediction]:
        classes, shares = self.fitted.support.classes, self.fitted.rule.probabilities(similarities)
        nearest, columns = similarities.topk(min(top, len(classes)), dim=1)
        rows = nearest[:, 0].tolist(), columns.tolist(), shares.gather(1, columns).tolist()
        return [
            Prediction(
                classes[best[0]] if similarity >= threshold else None,
                [(classes[column], share) for column, share in zip(best, odds, strict=True)],
            )
            for similarity, best, odds in zip(*rows, strict=True)
        ]

    def _threshold(self, top: int, unknown: float | None) -> float:
        require_at_least(1, top=top)
        return -float("inf") if unknown is None else self.fitted.threshold(unknown)

    def predict(
        self, images: Sequence[ImageSource], unknown: float | None = None
    ) -> list[Label | None]:
        """Each image's label.

        Args:
            unknown: Answer None for images far from every class, at the cost of doing so for
                about this share of the images that do belong to one.
        """
        threshold = self._threshold(1, unknown)
        return [p.label for p in self._decide(self.similarities(images), 1, threshold)]

    def predict_top(
        self, images: Sequence[ImageSource], k: int = 3
    ) -> list[list[tuple[Label, float]]]:
        """Each image's `k` likeliest labels with their probabilities."""
        threshold = self._threshold(k, None)
        return [p.top for p in self._decide(self.similarities(images), k, threshold)]

    def stream(
        self, images: Iterable[ImageSource], top: int = 1, unknown: float | None = None
    ) -> Iterator[Prediction | ImageError]:
        """An answer for each image as soon as it is known, or why the image cannot be read."""
        threshold = self._threshold(top, unknown)

        def answer(batch: list[Tensor | ImageError]) -> list[Prediction | ImageError]:
            read = [item for item in batch if isinstance(item, Tensor)]
            found = (
                self._decide(self._similarities(torch.stack(read)), top, threshold) if read else []
            )
            return [found.pop(0) if isinstance(item, Tensor) else item for item in batch]

        batches = self._encoder_with(self.query_crops).stream(images)
        return (item for batch in batches for item in answer(batch))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that needs neither the photos nor a download."""
        write_classifier(Path(path), self.model, self.fitted)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        precision: Precision = "auto",
        device: str | torch.device = "auto",
    ) -> Self:
        model, fitted = read_classifier(Path(path))
        classifier = cls(model, precision=precision, device=device)
        classifier._fitted = fitted
        return classifier
