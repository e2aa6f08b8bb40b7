"""Which classes were taken for which."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from glff_timm.plots.canvas import canvas, caption

_MOST_CLASSES = 40


def draw_confusion(counts: np.ndarray, names: Sequence[str], path: Path) -> None:
    """`counts` has a row for each true class. Of many classes, the most confused are drawn."""
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    shares = (counts / counts.sum(axis=1, keepdims=True).clip(min=1))[np.ix_(shown, shown)]
    side = 3.5 + 0.28 * len(shown)
    with canvas(path, side, side) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        labels = [caption(names[index]) for index in shown]
        axes.set_xticks(range(len(shown)), labels, rotation=90)
        axes.set_yticks(range(len(shown)), labels)
        part = f"The {len(shown)} most confused of {len(names)} classes"
        axes.set(xlabel="predicted", ylabel="true", title=part if len(shown) < len(names) else "")
        for row, column in zip(*shares.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 0.5 else "black"
            count = counts[shown[row], shown[column]]
            axes.text(column, row, str(count), ha="center", va="center", color=colour, size=7)
