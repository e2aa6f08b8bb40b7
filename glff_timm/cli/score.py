"""glff score"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro
from sklearn.metrics import confusion_matrix

from glff_timm.classifier.examples import Examples
from glff_timm.classifier.scoring import answer_labelled
from glff_timm.cli.classifier_options import WithClassifier
from glff_timm.cli.terminal import OptionalOutputFile, check_output, parse, say, table
from glff_timm.errors import listing
from glff_timm.plots.canvas import picture_format
from glff_timm.plots.confusion import draw_confusion


@dataclass(frozen=True, kw_only=True)
class Options(WithClassifier):
    """Measure a classifier on labelled photos."""

    examples: tyro.conf.Positional[Path]
    """A folder with a folder for each class, or a CSV with path and label columns."""
    output: OptionalOutputFile = None
    """The confusion picture. By default NAME.confusion.png, beside the classifier."""


def _percent(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def run(arguments: Sequence[str]) -> None:
    options = parse(Options, "score", arguments)
    picture = options.output or options.classifier.with_suffix(".confusion.png")
    picture_format(picture)
    examples = Examples.read(options.examples)
    check_output(picture, *examples.images)
    classifier = options.load()
    answers = answer_labelled(classifier, examples)
    known = [str(label) for label in classifier.classes]
    names = list(dict.fromkeys(known + answers.truth))
    counts = confusion_matrix(answers.truth, answers.predicted, labels=names)
    rows = zip(names, counts.diagonal(), counts.sum(axis=0), counts.sum(axis=1), strict=True)
    table(
        ["class", "precision", "recall", "images"],
        ([name, _percent(right, said), _percent(right, n), n] for name, right, said, n in rows),
    )
    say(f"\nAccuracy: {_percent(counts.trace(), counts.sum())} on {counts.sum()} images")
    if answers.held_out:
        say(f"{answers.held_out} are the classifier's own examples, each scored without itself.")
    if answers.left_out:
        say(f"Left out {answers.left_out} that are the only examples of their class.")
    if strangers := names[len(set(known)) :]:
        say(f"The classifier has no class {listing(strangers)}, so those count as wrong.")
    draw_confusion(counts, names, picture)
    say(f"Drew {picture}")
