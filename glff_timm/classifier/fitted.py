"""All that fitting gives, and the file that holds it together with its model."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from glff_timm.checkpoints import describe_model, int8_ranges, rebuild_model
from glff_timm.classifier.rule import Rule
from glff_timm.classifier.selection import HeldOut, fit_rule
from glff_timm.classifier.support import Example, Support
from glff_timm.classifier.twins import find_twins, group_twins
from glff_timm.encoding.devices import inference
from glff_timm.errors import GlffError
from glff_timm.models import GlobalLocalFusion
from glff_timm.storage import FileFormat

CLASSIFIER = FileFormat("classifier", 1)


@dataclass(frozen=True)
class Fitted:
    support: Support
    rule: Rule
    held_out: HeldOut
    twins: Tensor

    @classmethod
    @inference()
    def of(cls, model: GlobalLocalFusion, support: Support) -> Fitted:
        require_two_classes(len(support.classes))
        twins = find_twins(support.features)
        groups = group_twins(twins, support.targets)
        found = fit_rule(model.fusion, support.features, support.targets, groups, model.views.count)
        return cls(support, *found, twins)

    def threshold(self, rate: float) -> float:
        """The similarity below which about this share of known-class images fall."""
        if not 0 < rate < 1:
            raise GlffError(f"unknown is a share between 0 and 1, such as 0.05, not {rate}.")
        count = len(self.held_out.rows)
        if not count:
            raise GlffError("an unknown answer needs a class with two different images. Add some.")
        # The k-th smallest of n scores has k / (n + 1) of new scores below it.
        position = max(0.0, rate * (count + 1) - 1) / (count - 1)
        return float(torch.quantile(self.held_out.similarity, min(position, 1.0)))


def require_two_classes(count: int) -> None:
    if count < 2:
        raise GlffError(f"a classifier needs two classes, but would have {count}. Add examples.")


def _relative(file: Path, folder: Path) -> str:
    """The way from `folder` to `file`, so that a project's folder can move as a whole."""
    file, folder = file.resolve(), folder.resolve()
    return Path(os.path.relpath(file, folder) if file.drive == folder.drive else file).as_posix()


def write_classifier(path: Path, model: GlobalLocalFusion, fitted: Fitted) -> None:
    parts = {
        "model": model.state_dict(),
        "rule": vars(fitted.rule),
        "held_out": vars(fitted.held_out),
    }
    flat = {f"{part}/{name}": v for part, values in parts.items() for name, v in values.items()}
    tensors = {name: value for name, value in flat.items() if isinstance(value, Tensor)}
    details = {
        "model": describe_model(model),
        "numbers": {name: value for name, value in flat.items() if name not in tensors},
        "examples": [
            (label, digest, file and _relative(file, path.parent))
            for label, digest, _, file in fitted.support.examples
        ],
        "int8": int8_ranges(model),
    }
    extra = {"support/features": fitted.support.features, "support/twins": fitted.twins}
    CLASSIFIER.write(path, tensors | extra, details)


def read_classifier(path: Path) -> tuple[GlobalLocalFusion, Fitted]:
    tensors, details = CLASSIFIER.read(path)
    parts: dict[str, dict[str, Any]] = {}
    for key, value in (tensors | details["numbers"]).items():
        part, name = key.split("/", 1)
        parts.setdefault(part, {})[name] = value
    examples = [
        Example.of(label, digest, file and _relative(path.parent / file, Path()))
        for label, digest, file in details["examples"]
    ]
    support = Support(examples, parts["support"]["features"])
    rule, held_out = Rule(**parts["rule"]), HeldOut(**parts["held_out"])
    model = rebuild_model(details["model"], parts["model"])
    model.pretrained_cfg["int8"] = details.get("int8")
    return model, Fitted(support, rule, held_out, parts["support"]["twins"])
