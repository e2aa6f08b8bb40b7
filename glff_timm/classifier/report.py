"""What the support set says about itself."""

from collections import Counter
from dataclasses import dataclass

from torch import Tensor

from glff_timm.classifier.examples import Label
from glff_timm.classifier.selection import HeldOut
from glff_timm.classifier.support import Support

_LEAST_TESTED = 4
_SUSPECT_CONFIDENCE = 0.7


def _wilson(right: int, count: int, z: float = 1.95996) -> tuple[float, float]:
    centre, spread = right + z**2 / 2, z * (right * (count - right) / count + z**2 / 4) ** 0.5
    return 100 * (centre - spread) / (count + z**2), 100 * (centre + spread) / (count + z**2)


@dataclass(frozen=True)
class SupportReport:
    tested: int
    """Examples that could be left out, since their class has another that is not a twin."""
    accuracy: float | None
    """Leave-one-out, in percent. None if too few examples could be tested."""
    interval: tuple[float, float] | None
    """Wilson's, at 95%."""
    confused: list[tuple[Label, Label, int]]
    """A label, the one it was taken for, and how often. The most frequent come first."""
    suspects: list[tuple[str, Label, Label, float]]
    """An example, its label, the one it looks like, and that one's probability."""
    duplicates: list[tuple[str, str]]

    @classmethod
    def of(cls, support: Support, held_out: HeldOut, twins: Tensor) -> SupportReport:
        examples, tested = support.examples, len(held_out.rows)
        answers = held_out.rows.tolist(), held_out.predicted.tolist(), held_out.confidence.tolist()
        wrong = [
            (examples[row].name, examples[row].label, support.classes[predicted], confidence)
            for row, predicted, confidence in zip(*answers, strict=True)
            if support.classes[predicted] != examples[row].label
        ]
        accuracy, interval = None, None
        if tested >= _LEAST_TESTED:
            right = tested - len(wrong)
            accuracy, interval = 100 * right / tested, _wilson(right, tested)
        confused = Counter((label, taken_for) for _, label, taken_for, _ in wrong).most_common()
        suspects = [mistake for mistake in wrong if mistake[3] >= _SUSPECT_CONFIDENCE]
        return cls(
            tested,
            accuracy,
            interval,
            [(*pair, count) for pair, count in confused],
            sorted(suspects, key=lambda suspect: -suspect[3]),
            [(examples[first].name, examples[second].name) for first, second in twins.tolist()],
        )
