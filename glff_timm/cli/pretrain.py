"""glff pretrain"""

from collections.abc import Sequence
from dataclasses import dataclass

from glff_timm.cli.training import parse_with_recipe, run_training
from glff_timm.training.pretrain import Pretraining, pretrain
from glff_timm.training.recipes import PRETRAIN


@dataclass(frozen=True)
class Options(Pretraining):
    """Train a ResNet-12 on the base classes. The same command resumes a stopped run."""

    recipe: str | None = None
    """Take the defaults from a named recipe, such as fc100 or paper."""


def run(arguments: Sequence[str]) -> None:
    run_training(pretrain, parse_with_recipe(Options, "pretrain", arguments, PRETRAIN))
