"""Cutting and resizing boxes out of a batch of images.

A box is (left, top, right, bottom) as fractions of the image. Left > right mirrors it.
"""

import math

import torch
from torch import Tensor


def _resampling_matrix(start: Tensor, stop: Tensor, pixels: int, size: int) -> Tensor:
    """Antialiased bicubic weights, Pillow's, as (..., size, pixels) for spans of shape (...)."""
    step = ((stop - start) * pixels / size)[..., None, None]
    targets = torch.arange(size, device=start.device)[:, None] + 0.5
    sources = torch.arange(pixels, device=start.device) + 0.5
    centres = start[..., None, None] * pixels + targets * step
    distance = ((sources - centres).abs() / step.abs().clamp(min=1.0)).clamp(max=2.0)
    near = (1.5 * distance - 2.5) * distance.square() + 1
    far = -0.5 * (distance - 1) * (distance - 2).square()
    weights = torch.where(distance < 1, near, far)
    return weights / weights.sum(dim=-1, keepdim=True)


def crop(images: Tensor, boxes: Tensor, size: int) -> Tensor:
    """Resize each box to a square.

    Args:
        images: (batch, channels, height, width)
        boxes: (batch, views, 4), or (1, views, 4) for the same boxes in every image.

    Returns:
        (batch, views, channels, size, size)
    """
    left, top, right, bottom = boxes.float().unbind(dim=-1)
    rows = _resampling_matrix(top, bottom, images.shape[2], size).to(images.dtype)
    columns = _resampling_matrix(left, right, images.shape[3], size).to(images.dtype)
    strips = torch.einsum("bvyh,bchw->bvcyw", rows, images)
    return torch.einsum("bvxw,bvcyw->bvcyx", columns, strips)


def boxes_from_noise(noise: Tensor, min_area: float, max_area: float = 1.0) -> Tensor:
    """Turn uniform noise (..., 5) into random resized crops (..., 4), half of them mirrored."""
    area = min_area + (max_area - min_area) * noise[..., 0]
    stretch = torch.exp((noise[..., 1] - 0.5) * math.log(4 / 3))
    width = (area.sqrt() * stretch).clamp(max=1.0)
    height = (area.sqrt() / stretch).clamp(max=1.0)
    left = noise[..., 2] * (1 - width)
    top = noise[..., 3] * (1 - height)
    mirror = width * (noise[..., 4] < 0.5)
    return torch.stack([left + mirror, top, left + width - mirror, top + height], dim=-1)
