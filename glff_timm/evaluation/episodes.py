"""Drawing episodes. They depend on the seed and the labels, and on nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from glff_timm.errors import GlffError, require_at_least

Labels = Sequence[Any] | np.ndarray | Tensor
MAX_DRAWS = 200_000_000


@dataclass(frozen=True)
class Episodes:
    """Indices of images. No image is in an episode twice."""

    support: Tensor
    """(episodes, ways, shots)"""
    query: Tensor
    """(episodes, ways, queries)"""


def _distinct(noise: np.ndarray, population: np.ndarray | int) -> np.ndarray:
    """Floyd's algorithm: noise (..., 2, k) to k distinct integers below `population`, shuffled."""
    count = noise.shape[-1]
    picks = np.empty((count, *noise.shape[:-2]), dtype=np.int32)
    for index in range(count):
        top = population - count + index
        draw = (noise[..., 0, index] * (top + 1)).astype(np.int32)
        picks[index] = np.where((picks[:index] == draw).any(axis=0), top, draw)
    return np.take_along_axis(np.moveaxis(picks, 0, -1), noise[..., 1, :].argsort(), axis=-1)


def sample_episodes(
    labels: Labels, ways: int, shots: int, queries: int, episodes: int, seed: int
) -> Episodes:
    """Draw classes, and then their images, uniformly. More episodes extend the same series."""
    require_at_least(2, ways=ways)
    require_at_least(1, shots=shots, queries=queries, episodes=episodes)
    require_at_least(0, seed=seed)
    values = labels.numpy(force=True) if isinstance(labels, Tensor) else np.asarray(labels)
    if values.ndim != 1:
        raise GlffError(
            f"labels must be flat, with one for each image, not of shape {values.shape}."
        )
    names, classes, counts = np.unique(values, return_inverse=True, return_counts=True)
    need = shots + queries
    if len(names) < ways:
        raise GlffError(
            f"{ways} ways need {ways} classes, but there are {len(names)}. "
            "Add classes, or lower the ways."
        )
    if counts.min() < need:
        raise GlffError(
            f'class "{names[counts.argmin()]}" has {counts.min()} images, but {shots} shots + '
            f"{queries} queries need {need}. Add images, or lower the shots or queries."
        )
    if episodes * ways * need > MAX_DRAWS:
        raise GlffError(
            f"episodes x ways x (shots + queries) may be at most {MAX_DRAWS:,}. Lower the episodes."
        )
    by_class, starts = np.argsort(classes, kind="stable"), counts.cumsum() - counts
    random = np.random.default_rng(seed)
    parts = []
    for done in range(0, episodes, 1000):
        noise = random.random((min(1000, episodes - done), ways, 2, 1 + need))
        chosen = _distinct(noise[..., 0].swapaxes(1, 2), len(names))
        parts.append(
            by_class[starts[chosen][..., None] + _distinct(noise[..., 1:], counts[chosen])]
        )
    images = torch.from_numpy(np.concatenate(parts))
    return Episodes(images[..., :shots], images[..., shots:])
