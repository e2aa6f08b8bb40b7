"""Measure FewShotClassifier against its backbone's own prototypes, on many-way tasks."""

from pathlib import Path
from statistics import fmean

import torch
import torch.nn.functional as F
import tyro
from report.cells import RESULTS
from sklearn.metrics import roc_auc_score
from torch import Tensor

from glff_timm import FewShotClassifier
from glff_timm.classifier.few_shot import DEFAULT_MODEL, support_crops
from glff_timm.classifier.fitted import Fitted
from glff_timm.classifier.report import SupportReport
from glff_timm.classifier.rule import halves
from glff_timm.classifier.support import Example, Support
from glff_timm.data.folders import read_class_folders
from glff_timm.encoding.encoder import Encoder
from glff_timm.evaluation.episodes import sample_episodes
from glff_timm.evaluation.provenance import versions
from glff_timm.heads.prototype import prototype_logits
from glff_timm.models import GlobalLocalFusion
from glff_timm.storage import write_json

# Folder under the root, classes, and images of each.
SETS = {
    "CUB, whole photos": ("birds", 20, 20),
    "CUB, box crops": ("cub/test_cropped", 30, 11),
    "Flowers-102": ("flowers/train", 30, 8),
    "EuroSAT": ("eurosat", 10, 20),
}
REJECTION = 0.05


def _fit(model: GlobalLocalFusion, support: Tensor) -> Fitted:
    """`support` is (ways, shots, views, dim)."""
    ways, shots = support.shape[:2]
    examples = [Example(row // shots, str(row), None) for row in range(ways * shots)]
    return Fitted.of(model, Support(examples, support.flatten(0, 1)))


def _calibration_error(confidence: Tensor, right: Tensor) -> float:
    bins = (confidence * 10).long().clamp(max=9)
    return 100 * float(bins.bincount(confidence - right.float()).abs().sum()) / len(right)


def _trial(
    model: GlobalLocalFusion, support: Tensor, query: Tensor
) -> tuple[dict[str, float], Tensor]:
    ways, shots = support.shape[:2]
    truth, query = torch.arange(ways).repeat_interleave(query.shape[1]), query.flatten(0, 1)
    whole = F.normalize(support[None, :, :, 0], dim=-1), F.normalize(query[None, :, 0], dim=-1)
    fitted, parts = _fit(model, support), halves(model.fusion, query[:, : 1 + model.views.count])
    confidence, predicted = fitted.rule.probabilities(fitted.rule.similarities(parts)).max(dim=1)
    found = {
        "prototypes": 100 * (prototype_logits(*whole)[0].argmax(dim=1) == truth).double().mean(),
        "accuracy": 100 * (predicted == truth).double().mean(),
        "local_weight": fitted.rule.local_weight,
    }
    if shots > 1:
        estimate = SupportReport.of(fitted.support, fitted.held_out, fitted.twins).accuracy
        half = _fit(model, support[: ways // 2])
        nearest, known = half.rule.similarities(parts).amax(dim=1), truth < ways // 2
        found |= {
            "estimate_bias": estimate - found["accuracy"],
            "estimate_error": abs(estimate - found["accuracy"]),
            "unknown_auroc": 100 * roc_auc_score(known, nearest),
            "false_rejection": 100 * (nearest[known] < half.threshold(REJECTION)).double().mean(),
        }
    return {k: float(v) for k, v in found.items()}, torch.stack([confidence, predicted == truth])


@torch.no_grad()
def main(
    root: Path,
    model: str = DEFAULT_MODEL,
    num_views: int | None = None,
    view_size: int | None = None,
    trials: int = 20,
    seed: int = 1,
    output: Path = RESULTS / "photos.json",
) -> None:
    """Each trial splits every class into examples and queries. `root` holds the folders of SETS."""
    fused, rows = FewShotClassifier(model, num_views=num_views, view_size=view_size).model, []
    encoder = Encoder(fused).with_boxes(fused.views.first(support_crops(fused)))
    for name, (folder, ways, images) in SETS.items():
        data = read_class_folders(root / folder)
        data = data.only(data.classes[:ways]).capped(images)
        features = encoder.view_features(data.images)
        for shots in (1, 5):
            drawn = sample_episodes(data.labels, ways, shots, images - shots, trials, seed)
            splits = zip(drawn.support, drawn.query, strict=True)
            found, answers = zip(
                *(_trial(fused, features[s], features[q]) for s, q in splits), strict=True
            )
            means = {key: fmean(trial[key] for trial in found) for key in found[0]}
            means["calibration_error"] = _calibration_error(*torch.cat(answers, dim=1))
            row = {"set": name, "ways": ways, "shots": shots, "images": len(features)}
            rows.append(row | {key: round(value, 2) for key, value in means.items()})
            print(rows[-1], flush=True)
    views = {"num_views": fused.views.count, "view_size": fused.views.size}
    settings = {
        "model": model,
        **views,
        "trials": trials,
        "seed": seed,
        "rejection_asked": REJECTION,
    }
    write_json(output, {"results": rows, "settings": settings, "versions": versions()})


if __name__ == "__main__":
    tyro.cli(main)
