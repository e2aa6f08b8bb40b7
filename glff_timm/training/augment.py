"""Training augmentation: a batch at a time, and timm's pipeline as the reference."""

from collections.abc import Callable
from typing import Any

import torch
from timm.data import create_transform
from torch import Tensor

from glff_timm.models.crops import boxes_from_noise, crop

NOISE_WIDTH = 8
_LUMA = (0.299, 0.587, 0.114)


def augment(
    pixels: Tensor, noise: Tensor, size: int, min_area: float, colour_jitter: float
) -> Tensor:
    """Crop, mirror and recolour uint8 (batch, 3, h, w) into (batch, 3, size, size) in [0, 1].

    `noise` is uniform, (batch, NOISE_WIDTH).
    """
    images = crop(pixels / 255, boxes_from_noise(noise[:, None, :5], min_area), size)[:, 0]
    factors = 1 + colour_jitter * (2 * noise[:, 5:] - 1)
    brightness, contrast, saturation = factors.T[..., None, None, None]
    grey = torch.einsum("bchw,c->bhw", images, images.new_tensor(_LUMA))[:, None]
    images = torch.lerp(grey, images, saturation)
    images = torch.lerp(grey.mean(dim=(2, 3), keepdim=True), images, contrast)
    return (images * brightness).clamp(0, 1)


def timm_transform(size: int, min_area: float, colour_jitter: float) -> Callable[[Any], Tensor]:
    """timm's training transform, from a PIL image to uint8 (3, size, size)."""
    return create_transform(
        size,
        is_training=True,
        scale=(min_area, 1.0),
        color_jitter=colour_jitter or None,
        interpolation="bicubic",
        normalize=False,
    )
