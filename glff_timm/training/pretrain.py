"""Pre-training a ResNet-12, from a dataset's name to a folder that `local-dir:` loads."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from glff_timm import distributed
from glff_timm.checkpoints import (
    backbone_classes,
    load_fused,
    resnet12_fusion,
    round_to_stored,
    save_model,
    stored_base_head,
    stored_config,
)
from glff_timm.data.datasets import Dataset
from glff_timm.data.labelled import LabelledImages
from glff_timm.data.survey import survey
from glff_timm.encoding.devices import Hardware
from glff_timm.encoding.encoder import Encoder
from glff_timm.encoding.options import Device
from glff_timm.errors import GlffError, listing
from glff_timm.models import ResNet12
from glff_timm.training.backbone_task import BackboneTask
from glff_timm.training.loop import train
from glff_timm.training.recipes import PRETRAIN, record
from glff_timm.training.run import Output, Run
from glff_timm.training.settings import PretrainRecipe

# The model takes its input at up to this multiple of the view size, so that crops stay sharp.
_MAX_OVERSAMPLING = 1.5
_CENTRING_IMAGES = 500


@dataclass(frozen=True)
class Pretraining(PretrainRecipe, Device, Output, Dataset):
    """Train a ResNet-12 on the base classes. The same command resumes a stopped run."""

    output: Path = Path("runs/pretrain")
    """The run's folder, which ends up as a model."""
    init: str | None = None
    """Start from this model's backbone, such as glff_resnet12.fc100."""
    compile: bool = False
    """Use torch.compile, which is meant for GPUs and takes about a minute for each size."""


def _start_from(name: str, backbone: ResNet12, base: LabelledImages) -> dict[str, Any]:
    """Load a model's backbone, and return its config."""
    source = load_fused(name)
    config = stored_config(source)
    same_classes = config.get("base_classes") == base.classes
    head = (same_classes and stored_base_head(source)) or backbone.head.fc.state_dict()
    state = source.backbone.state_dict() | {f"head.fc.{key}": head[key] for key in head}
    try:
        backbone.load_state_dict(state)
    except RuntimeError as error:
        raise GlffError(f'"{name}" is not a ResNet-12 of these --widths.') from error
    return config


def _history(recipe: dict[str, Any], classes: list[str], start: dict[str, Any]) -> dict[str, Any]:
    """What the model's config says of its training. It gets published, so it names no path."""
    recipe = recipe | ({"earlier_stage": start["pretrain"]} if "pretrain" in start else {})
    if recipe["init"] and (folder := Path(recipe["init"].removeprefix("local-dir:"))).is_dir():
        recipe["init"] = folder.resolve().name
    earlier = sorted(backbone_classes(start) - set(classes))
    return {"base_classes": classes, "earlier_classes": earlier, "pretrain": recipe}


def pretrain(settings: Pretraining, watch: Callable[[Run], None] | None = None) -> Run:
    hardware = Hardware.choose(settings.device, settings.precision, training=True)
    base, validation = settings.base_and_validation(settings.seed)
    validation = validation.capped(settings.val_images)
    facts = survey(base)
    recipe = record(settings, PRETRAIN["paper"]) | {"dataset": settings.name, "init": settings.init}
    data = {"images": facts["fingerprint"], "validation": survey(validation)["fingerprint"]}
    run = Run.open(settings.output, recipe | data, settings.overwrite)

    torch.manual_seed(settings.seed)
    backbone = ResNet12(
        len(base.classes), widths=settings.widths, drop_block_rate=settings.drop_block_rate
    )
    start = _start_from(settings.init, backbone, base) if settings.init else {}
    if leaked := sorted(backbone_classes(start) & set(validation.classes)):
        raise GlffError(
            f"--init was trained on validation class {listing(leaked)}. "
            "Choose another model or, for your own classes, the --seed that it was trained with."
        )
    size = max(settings.sizes)
    source_size = max(size, min(*facts["source_resolution"], int(_MAX_OVERSAMPLING * size)))
    task = BackboneTask(backbone, base, validation, source_size, settings, hardware)
    with task.tuned(settings.compile):
        train(task, settings, run, watch)

    if distributed.rank() == 0:
        model = resnet12_fusion(backbone.stages.state_dict(), settings.sizes[-1], source_size)
        round_to_stored(model)
        sample = base.capped(math.ceil(_CENTRING_IMAGES / len(base.classes))).images
        encoder = Encoder(model, device=hardware.device, cache=False)
        model.fusion.centre_on(encoder.view_features(sample))
        details = _history(recipe, base.classes, start)
        head = backbone.head.fc.state_dict()
        save_model(model, run.folder, head, **details, int8=encoder.measure_int8_ranges(sample))
    return run
