"""glff fit"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from glff_timm.classifier.examples import Examples
from glff_timm.classifier.few_shot import DEFAULT_MODEL, FewShotClassifier
from glff_timm.classifier.fitted import CLASSIFIER
from glff_timm.classifier.report import SupportReport
from glff_timm.cli.terminal import OutputFile, check_output, parse, plain, say
from glff_timm.encoding.options import Device

_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class Options(Device):
    """Make a classifier from labelled photos."""

    examples: tyro.conf.Positional[Path]
    """A folder with a folder for each class, or a CSV with path and label columns."""
    output: OutputFile
    """The classifier file to write, such as birds.safetensors."""
    model: str = DEFAULT_MODEL
    """Any timm name. glff_resnet12 needs no download."""
    num_views: int | None = None
    """Crops of each photo to classify. By default, the model's own number."""
    view_size: int | None = None
    """Side of a view in pixels. Smaller is faster."""


def _section(title: str, lines: list[str]) -> None:
    if lines:
        rest = [f"and {len(lines) - _SHOWN} more"] if len(lines) > _SHOWN else []
        say("\n  ".join([f"\n{title}", *map(plain, lines[:_SHOWN]), *rest]))


def _show(report: SupportReport) -> None:
    if report.accuracy is None or report.interval is None:
        say("There are too few different images in each class for a leave-one-out accuracy.")
    else:
        low, high = report.interval
        say(
            f"Leave-one-out accuracy: {report.accuracy:.1f}% "
            f"(95% interval {low:.1f} to {high:.1f}, on {report.tested} images)"
        )
    _section("Confused classes:", [f"{a} taken for {b}: {n}" for a, b, n in report.confused])
    suspects = [f"{name}: {a}, but looks like {b} ({p:.0%})" for name, a, b, p in report.suspects]
    _section("Possibly mislabelled:", suspects)
    _section("Near-duplicates:", [f"{first} and {second}" for first, second in report.duplicates])


def run(arguments: Sequence[str]) -> None:
    options = parse(Options, "fit", arguments)
    examples = Examples.read(options.examples)
    check_output(options.output, options.examples, *examples.images, kind=CLASSIFIER)
    classifier = FewShotClassifier(
        options.model,
        num_views=options.num_views,
        view_size=options.view_size,
        precision=options.precision,
        device=options.device,
    ).fit(examples)
    classifier.save(options.output)
    say(
        f"Saved {options.output}: {len(classifier.classes)} classes, {len(examples.images)} images."
    )
    _show(classifier.report)
