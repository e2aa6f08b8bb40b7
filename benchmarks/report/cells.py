"""Reading results, and setting figures."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parents[1] / "results"
SHOTS = (1, 5)
TAGS = {"mini_imagenet": "mini-ImageNet", "fc100": "FC100"}


def read(name: str) -> dict[str, Any]:
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def both_shots(summary: dict[str, Any], variant: str, **others: Any) -> list[dict[str, Any]]:
    """A variant's 1-shot and 5-shot rows."""
    wanted = {"variant": variant, **others}.items()
    return [row for row in summary["results"] if wanted <= row.items()]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def pair(figures: Iterable[float], style: str = ".2f") -> str:
    return " / ".join(format(figure, style) for figure in figures)
