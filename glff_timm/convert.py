"""Fusion on weights that another project trained."""

import pickle
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch

from glff_timm.checkpoints import resnet12_fusion
from glff_timm.errors import GlffError, require_at_least
from glff_timm.models import GlobalLocalFusion
from glff_timm.models.foreign import ORIGINS

# Checkpoints often carry their command line and an accuracy beside the weights.
_SCALAR = np.float64().__reduce__()[0]
_PLAIN = [
    Namespace,
    np.dtype,
    np.dtypes.Float32DType,
    np.dtypes.Float64DType,
    _SCALAR,
    (_SCALAR, "numpy.core.multiarray.scalar"),
]


def load_foreign(path: Path, origin: str, size: int | None = None) -> GlobalLocalFusion:
    """A `glff_resnet12` with the checkpoint's backbone and statistics. Its fusion is untrained."""
    require_at_least(16, size=size)
    if origin not in ORIGINS:
        raise GlffError(f'there is no origin "{origin}". Choose from: {", ".join(ORIGINS)}.')
    layout = ORIGINS[origin]
    try:
        with torch.serialization.safe_globals(_PLAIN):  # type: ignore[arg-type]
            checkpoint = torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
        raise GlffError(
            f'"{path}" is damaged, or holds more than weights. Save its state dict alone.'
        ) from error
    side, (mean, std) = size or layout.size, layout.statistics
    try:
        return resnet12_fusion(layout.stages(checkpoint), side, side, mean=mean, std=std)
    except (KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise GlffError(f'"{path}" is not a whole {origin} ResNet-12. Check the origin.') from error
