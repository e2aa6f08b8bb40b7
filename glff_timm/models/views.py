"""The views of an image: the whole of it, and then crops."""

import torch
from timm.models import register_notrace_module
from torch import Tensor, nn

from glff_timm.models.crops import boxes_from_noise, crop

MAX_VIEWS = 20
MIN_AREA = 0.4
WHOLE = (0.0, 0.0, 1.0, 1.0)


def square(side: float, x: float = 0.5, y: float = 0.5, mirror: bool = False) -> list[float]:
    """A box whose place runs from 0, at the left or top, to 1, at the right or bottom."""
    left, top = x * (1 - side), y * (1 - side)
    return [left + side * mirror, top, left + side * (not mirror), top + side]


def default_table() -> list[list[float]]:
    """Crops for a backbone with no table of its own: the centre first, and then around it."""
    corners, edges = [(0, 0), (1, 1), (1, 0), (0, 1)], [(0.5, 0), (0.5, 1), (0, 0.5), (1, 0.5)]
    places = [(0.7, 0.5, 0.5), (0.5, 0.5, 0.5)]
    places += [(0.65, x, y) for x, y in corners + edges]
    places += [(0.85, 0.5, 0.5), (0.35, 0.5, 0.5)]
    places += [(0.5, x, y) for x, y in corners + edges]
    return [square(*place, mirror=row % 2 == 0) for row, place in enumerate(places)]


@register_notrace_module
class Views(nn.Module):
    """Random crops in training, and the first rows of a fixed table in eval."""

    table: Tensor
    whole: Tensor

    def __init__(self, count: int, size: int, device: torch.device | str | None = None) -> None:
        super().__init__()
        if not 1 <= count <= MAX_VIEWS:
            raise ValueError(f"num_views must lie between 1 and {MAX_VIEWS}, not {count}.")
        self.count, self.size, self.min_area = count, size, MIN_AREA
        self.register_buffer("table", torch.tensor(default_table(), device=device))
        self.register_buffer("whole", torch.tensor([WHOLE], device=device), persistent=False)

    def first(self, crops: int) -> Tensor:
        """The whole image and the table's first rows: (1 + crops, 4)."""
        return torch.cat([self.whole, self.table[:crops]])

    def placed(self) -> Tensor:
        """The boxes of eval: (1, 1 + count, 4)."""
        return self.first(self.count)[None]

    def drawn(self, noise: Tensor) -> Tensor:
        """Uniform noise (batch, count, 5) to the whole and random boxes: (batch, 1 + count, 4)."""
        whole = self.whole.to(noise).expand(noise.shape[0], 1, 4)
        return torch.cat([whole, boxes_from_noise(noise, self.min_area)], dim=1)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, channels, height, width) to (batch, 1 + count, channels, size, size)."""
        if self.training:
            boxes = self.drawn(torch.rand(x.shape[0], self.count, 5, device=x.device))
        else:
            boxes = self.placed()
        return crop(x, boxes, self.size)

    def extra_repr(self) -> str:
        return f"count={self.count}, size={self.size}"
