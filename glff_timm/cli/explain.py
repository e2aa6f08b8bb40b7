"""glff explain"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from glff_timm.classifier.explanation import explain
from glff_timm.cli.classifier_options import WithClassifier
from glff_timm.cli.terminal import OutputFile, check_output, parse, plain, say
from glff_timm.plots.canvas import picture_format
from glff_timm.plots.explanation import draw_explanation


@dataclass(frozen=True, kw_only=True)
class Options(WithClassifier):
    """Draw an image, the regions that decided its class, and its nearest examples."""

    image: tyro.conf.Positional[Path]
    """The photo to explain."""
    output: OutputFile
    """The picture to write, such as why.png."""


def run(arguments: Sequence[str]) -> None:
    options = parse(Options, "explain", arguments)
    picture_format(options.output)
    check_output(options.output, options.image)
    found = explain(options.load(), options.image)
    draw_explanation(found, options.output)
    label, probability = found.top[0]
    say(f"{plain(label)} ({probability:.0%}). Drew {options.output}")
