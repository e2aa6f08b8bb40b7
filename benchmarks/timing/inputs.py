"""Image files to time on, cut from the two photographs that scikit-learn ships."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images


def write_images(count: int, size: tuple[int, int], classes: int = 5) -> list[Path]:
    """JPEGs in class folders, with a camera's grain so that they take as long to decode."""
    root, random = Path(tempfile.mkdtemp()), np.random.default_rng(0)
    photos = [Image.fromarray(photo) for photo in load_sample_images().images]
    grain = random.integers(-6, 7, (size[1], size[0], 1), dtype=np.int16)
    paths = [root / f"class{index % classes}" / f"{index}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        left, top = random.uniform(0, 200, 2)
        cut = photos[index % 2].resize(size, box=(left, top, left + 300, top + 225))
        path.parent.mkdir(exist_ok=True)
        Image.fromarray((cut + grain).clip(0, 255).astype(np.uint8)).save(path, quality=90)
    return paths


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The shortest of `repeats` runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return min(times)
