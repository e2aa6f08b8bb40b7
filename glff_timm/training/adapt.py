"""Fitting the fusion to a frozen backbone. Every choice is made on the validation classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from glff_timm import distributed
from glff_timm.checkpoints import (
    backbone_classes,
    load_fused,
    packaged_model_for,
    round_to_stored,
    save_model,
    stored_base_head,
    stored_config,
)
from glff_timm.data.datasets import Dataset
from glff_timm.data.labelled import LabelledImages
from glff_timm.data.survey import survey
from glff_timm.encoding.encoder import Encoder
from glff_timm.encoding.options import Compute
from glff_timm.heads.whitening import Whitening
from glff_timm.models import GlobalLocalFusion, ResNet12
from glff_timm.models.fusion import Fusion
from glff_timm.storage import tensors_digest
from glff_timm.training.adapter_task import AdapterTask
from glff_timm.training.loop import merit, train, validate
from glff_timm.training.placement import candidate_boxes, choose_rows
from glff_timm.training.recipes import ADAPT, record
from glff_timm.training.run import Output, Run
from glff_timm.training.settings import AdaptRecipe
from glff_timm.training.training_views import TrainingViews

_SHRINKAGES = (0.1, 0.3, 1.0, 3.0, 10.0, float("inf"))
_GLOBAL_WEIGHTS = (0.2, 0.35, 0.5, 0.7, 1.0, 1.4)
_PLACEMENT_EPISODES = 1000
_OF_THE_BACKBONE = ("base_classes", "earlier_classes", "pretrain")


@dataclass(frozen=True)
class Adaptation(AdaptRecipe, Compute, Output, Dataset):
    """Fit the fusion to a frozen backbone. The same command resumes a stopped run."""

    model: str | None = None
    """The model whose backbone is kept: any timm name, or a folder from glff pretrain. By default
    glff_resnet12, with the benchmark's own tag if there is one."""
    output: Path = Path("runs/adapt")
    """The run's folder, which ends up as a model."""


def _merit(fusion: Fusion, features: Tensor, labels: Tensor, recipe: AdaptRecipe) -> float:
    return merit(validate(fusion.variant(features, "global_uniform"), labels, recipe))


def _tune(fusion: Fusion, whitening: Whitening, score: Callable[[], float]) -> dict[str, Any]:
    """Set the shrinkage and the global weight that score best."""

    def trial(choice: tuple[float, float]) -> float:
        fusion.attention.value.weight.copy_(whitening.matrix(choice[0]))
        fusion.global_weight.fill_(choice[1])
        return score()

    best = max(((s, w) for s in _SHRINKAGES for w in _GLOBAL_WEIGHTS), key=trial)
    trial(best)
    return {"shrinkage": str(best[0]), "global_weight": best[1]}


def _encode(encoder: Encoder, data: LabelledImages) -> Tensor:
    return distributed.map_shared(encoder.view_features, data.images)


@torch.no_grad()
def _prepare(
    model: GlobalLocalFusion, base: LabelledImages, validation: LabelledImages, settings: Adaptation
) -> tuple[AdapterTask, dict[str, Any]]:
    """Set all that needs no gradients: the means, the whitening, the table and the weight."""
    fusion, labels, count = model.fusion, validation.labels, model.views.count
    features = _encode(settings.encoder(model, TrainingViews, crop_seed=settings.seed), base)
    encoder = settings.encoder(model, crop_seed=None if settings.place_views else settings.seed)
    if settings.place_views:
        encoder = encoder.with_boxes(candidate_boxes())
    pool = _encode(encoder, validation)
    held_out = pool[:, : 1 + count]
    fusion.centre_on(features)
    whitening = Whitening(features[:, 1:], base.labels)

    def tune() -> dict[str, Any]:
        score = partial(_merit, fusion, held_out, labels, settings)
        return _tune(fusion, whitening, score) if settings.normalize else {}

    chosen = tune()
    if settings.place_views:
        quick = replace(settings, val_episodes=min(settings.val_episodes, _PLACEMENT_EPISODES))
        rows = choose_rows(
            pool.shape[1] - 1, lambda rows: _merit(fusion, pool[:, [0, *rows]], labels, quick)
        )
        model.views.table.copy_(candidate_boxes()[rows])
        held_out = pool[:, [0, *rows[:count]]]
        chosen = tune()
    return AdapterTask(fusion, (features, base.labels), (held_out, labels), settings), chosen


def adapt(settings: Adaptation, watch: Callable[[Run], None] | None = None) -> Run:
    base, validation = settings.base_and_validation(settings.seed)
    base = base.capped(settings.images_per_class)
    validation = validation.capped(settings.val_images)
    name = settings.model or packaged_model_for(settings.dataset)
    model = load_fused(name, num_views=settings.num_views)
    kept = {k: v for k, v in stored_config(model).items() if k in _OF_THE_BACKBONE}
    head = stored_base_head(model)
    model.fusion = Fusion(model.num_features // 2, settings.normalize, settings.global_pool)
    round_to_stored(model)
    recipe = record(settings, ADAPT["paper"]) | {"dataset": settings.name}
    inputs = {
        "images": survey(base)["fingerprint"],
        "validation": survey(validation)["fingerprint"],
        "backbone": tensors_digest(model.backbone.state_dict()),
    }
    run = Run.open(settings.output, recipe | inputs, settings.overwrite)
    task, chosen = _prepare(model, base, validation, settings)
    train(task, settings, run, watch)
    if distributed.rank() == 0:
        if isinstance(model.backbone, ResNet12):
            kept["int8"] = Encoder(model, cache=False).measure_int8_ranges(base.images)
        others = sorted(set(base.classes) - backbone_classes(kept))
        save_model(model, run.folder, head, **kept, adapter_classes=others, adapt=recipe | chosen)
    return run
