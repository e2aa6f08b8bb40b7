"""From a dataset's name and a model's name to accuracies, with all that a rerun needs."""

import time
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from glff_timm import distributed
from glff_timm.checkpoints import backbone_classes, load_model, packaged_model_for, stored_config
from glff_timm.data.benchmarks import Split
from glff_timm.data.datasets import DEMO, Dataset
from glff_timm.data.survey import survey
from glff_timm.encoding.encoder import Encoder
from glff_timm.encoding.options import Compute
from glff_timm.errors import GlffError, require_at_least
from glff_timm.evaluation.accuracy import Head, Result, score_episodes
from glff_timm.evaluation.episodes import sample_episodes
from glff_timm.evaluation.provenance import departures, describe_encoder, versions
from glff_timm.heads.prototype import prototype_logits
from glff_timm.heads.ridge import ridge_logits
from glff_timm.heads.soft_kmeans import soft_kmeans_logits
from glff_timm.models.fusion import VARIANTS
from glff_timm.storage import FileFormat

HEADS: dict[str, Head] = {
    "prototype": prototype_logits,
    "ridge": ridge_logits,
    "soft_kmeans": soft_kmeans_logits,
}
EPISODES = FileFormat("episodes", 1)


@dataclass(frozen=True)
class Evaluation(Compute, Dataset):
    """Measure a model's accuracy on few-shot episodes."""

    model: str | None = None
    """Any timm name, hf-hub: and local-dir: included. By default glff_resnet12, with the
    benchmark's own tag if there is one."""
    split: Split = "test"
    """Which classes of a benchmark."""
    ways: int = 5
    """Classes in an episode."""
    shots: tuple[int, ...] = (1, 5)
    """Support images of each class. Each value gives a result."""
    queries: int = 15
    """Query images of each class."""
    episodes: int = 10_000
    """Episodes for each result."""
    seed: int = 0
    """Decides the episodes."""
    images_per_class: int | None = None
    """Use no more than this many, for a quick study."""
    variants: tuple[str, ...] = ()
    """all, or some of: global, local, local_fusion, global_mean, global_uniform, global_local.
    By default the model as loaded."""
    heads: tuple[Literal["prototype", "ridge", "soft_kmeans"], ...] = ("prototype",)
    """How queries are scored. soft_kmeans is transductive."""
    num_views: int | None = None
    """Crops of each image. With a plain backbone, this adds fusion."""
    crop_seed: int | None = None
    """Draw random crops from this seed, in place of the model's table."""
    preset: Literal["paper"] | None = None
    """paper: ten random crops, a plain sum and no normalisation."""

    def __post_init__(self) -> None:
        require_at_least(2, episodes=self.episodes, images_per_class=self.images_per_class)
        if not (self.shots and self.heads):
            raise GlffError("--shots and --heads each need a value.")
        if unknown := set(self.variants) - {"all", *VARIANTS}:
            raise GlffError(
                f'there is no variant "{min(unknown)}". Choose from: all, {", ".join(VARIANTS)}.'
            )

    @property
    def model_name(self) -> str:
        return self.model or packaged_model_for("fc100" if self.dataset == DEMO else self.dataset)

    def make_encoder(self) -> Encoder:
        arguments: dict[str, Any] = {"num_views": self.num_views}
        crop_seed = self.crop_seed
        if self.preset == "paper":
            arguments = {
                "num_views": self.num_views or 10,
                "normalize": False,
                "global_pool": "sum",
            }
            crop_seed = self.seed if crop_seed is None else crop_seed
        return self.encoder(load_model(self.model_name, **arguments), crop_seed=crop_seed)


@dataclass(frozen=True)
class Report:
    summary: dict[str, Any]
    """Plain values, for JSON."""
    results: dict[tuple[str, str, int], Result]
    """By variant, head and shots."""

    def save_episodes(self, path: Path) -> None:
        """Store the image indices of every episode, and each result's score on it."""
        tensors: dict[str, Tensor] = {}
        for (variant, head, shots), result in self.results.items():
            tensors[f"{shots}_shot/support"] = result.episodes.support
            tensors[f"{shots}_shot/query"] = result.episodes.query
            tensors[f"{shots}_shot/scores/{variant}/{head}"] = result.scores
        EPISODES.write(path, tensors, self.summary)


def _variants(asked: tuple[str, ...], encoder: Encoder) -> tuple[str, ...]:
    available = VARIANTS if encoder.fused else VARIANTS[:1]
    if "all" in asked:
        return available
    if not set(asked) <= set(available):
        raise GlffError("a plain backbone has only the global variant. Add --num-views for crops.")
    return tuple(dict.fromkeys(asked)) or available[-1:]


def _row(key: tuple[str, str, int], results: dict[tuple[str, str, int], Result]) -> dict[str, Any]:
    (variant, head, shots), result = key, results[key]
    row = {
        "variant": variant,
        "head": head,
        "transductive": head == "soft_kmeans",
        "ways": result.episodes.query.shape[1],
        "shots": shots,
        "accuracy": result.accuracy,
        "ci95": result.ci95,
    }
    first = next(other for other in results if other[2] == shots)
    if first != key:
        gain = result.minus(results[first])
        row["paired"] = {"against": first[:2], "difference": gain.accuracy, "ci95": gain.ci95}
    return row


def evaluate(settings: Evaluation) -> Report:
    """Encode each image once, and score every variant and head on the same episodes."""
    started = time.monotonic()
    data = settings.load(settings.split).capped(settings.images_per_class)
    protocol = settings.queries, settings.episodes, settings.seed
    episodes = {k: sample_episodes(data.names, settings.ways, k, *protocol) for k in settings.shots}
    encoder = settings.make_encoder()
    variants = _variants(settings.variants, encoder)
    facts = survey(data)
    first = encoder.view_features(data.images[:1])
    widths = [encoder.fuse(first, variant).shape[1] for variant in variants]

    def embed(features: Tensor) -> Tensor:
        return torch.cat([encoder.fuse(features, variant) for variant in variants], dim=1)

    embeddings = distributed.map_shared(lambda part: encoder.collect(part, embed), data.images)
    results: dict[tuple[str, str, int], Result] = {}
    for variant, columns in zip(variants, embeddings.split(widths, dim=1), strict=True):
        features = columns.contiguous().to(encoder.hardware.device)
        for head, shots in product(settings.heads, episodes):
            results[variant, head, shots] = score_episodes(features, episodes[shots], HEADS[head])
    config = stored_config(encoder.model)
    seen = backbone_classes(config).union(config.get("adapter_classes", ()))
    shown = [f.name for f in fields(Evaluation) if f.name not in ("data_root", "cache_dir")]
    summary = {
        "results": [_row(key, results) for key in results],
        "model": {"name": settings.model_name} | describe_encoder(encoder),
        "data": {
            "name": settings.name,
            "split": settings.split if settings.has_splits else "all",
            **facts,
            "classes_seen_in_training": [name for name in data.classes if name in seen],
        },
        "settings": {name: getattr(settings, name) for name in shown},
        "departures_from_paper": departures(encoder),
        "versions": versions(),
        "seconds": round(time.monotonic() - started, 1),
    }
    return Report(summary, results)
