"""A training run's loss and validation accuracy."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from glff_timm.plots.canvas import canvas

_PANELS = {
    "loss": "training loss",
    "val_1_shot": "validation, 1-shot (%)",
    "val_5_shot": "validation, 5-shot (%)",
}


def draw_curves(history: Sequence[Mapping[str, float]], path: Path) -> None:
    with canvas(path, 9, 2.8) as figure:
        for axes, (key, title) in zip(figure.subplots(1, 3), _PANELS.items(), strict=True):
            rows = [row for row in history if key in row]
            axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], marker=".")
            axes.set(xlabel="epoch", title=title)
            axes.grid(alpha=0.3)
