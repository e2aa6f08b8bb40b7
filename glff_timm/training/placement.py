"""Choosing the crop table so that its first rows are worth most."""

from collections.abc import Callable

import torch
from torch import Tensor

from glff_timm.models.views import MAX_VIEWS, WHOLE, default_table, square

# Further rows change the accuracy by less than the validation's noise, so they keep their order.
_CHOSEN_ROWS = 10


def candidate_boxes() -> Tensor:
    """The whole image, and then the boxes to choose from: (1 + candidates, 4)."""
    centred = [square(1.0, mirror=True), square(0.85), square(0.7), square(0.6, mirror=True)]
    corners = [square(0.8, x, y, mirror=x != y) for x in (0, 1) for y in (0, 1)]
    return torch.tensor([WHOLE, *centred, *corners, *default_table()])


def choose_rows(candidates: int, merit: Callable[[list[int]], float]) -> list[int]:
    """Add, one at a time, the candidate (from 1) that does most for those chosen before it."""
    chosen: list[int] = []
    rest = list(range(1, candidates + 1))
    for _ in range(_CHOSEN_ROWS):
        chosen.append(max(rest, key=lambda row: merit([*chosen, row])))
        rest.remove(chosen[-1])
    return (chosen + rest)[:MAX_VIEWS]
