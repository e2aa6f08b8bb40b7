"""A whole training set as one uint8 array."""

import tempfile
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from glff_timm.data.images import ImageSource, load_pixels
from glff_timm.data.prefetch import map_threaded

MAX_IN_MEMORY = 4 * 2**30


def hold_pixels(images: Sequence[ImageSource], size: int, device: torch.device) -> Tensor:
    """Decode to (images, size, size, 3): on the device if that fits, or else memory-mapped."""
    shape = (len(images), size, size, 3)
    room = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else MAX_IN_MEMORY
    fits = np.prod(shape) <= room
    if fits:
        array = np.empty(shape, np.uint8)
    else:
        with tempfile.TemporaryFile() as file:
            array = np.memmap(file, np.uint8, "w+", shape=shape)
    for index, pixels in enumerate(map_threaded(partial(load_pixels, size=size), images)):
        array[index] = pixels
    return torch.from_numpy(array).to(device if fits else "cpu")
