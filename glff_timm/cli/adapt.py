"""glff adapt"""

from collections.abc import Sequence
from dataclasses import dataclass

from glff_timm.cli.training import parse_with_recipe, run_training
from glff_timm.training.adapt import Adaptation, adapt
from glff_timm.training.recipes import ADAPT


@dataclass(frozen=True)
class Options(Adaptation):
    """Fit the fusion to a frozen backbone. The same command resumes a stopped run."""

    recipe: str | None = None
    """Take the defaults from a named recipe, such as fc100 or paper."""


def run(arguments: Sequence[str]) -> None:
    run_training(adapt, parse_with_recipe(Options, "adapt", arguments, ADAPT))
