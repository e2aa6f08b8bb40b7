"""The ResNet-12 checkpoints of other projects, in our names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

Statistics = tuple[tuple[float, ...], tuple[float, ...]]
_IMAGENET = (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)


def _from_bytes(mean: tuple[float, ...], std: tuple[float, ...]) -> Statistics:
    return tuple(value / 255 for value in mean), tuple(value / 255 for value in std)


_MINI = _from_bytes((120.40, 115.59, 104.54), (70.68, 68.28, 72.55))
_CIFAR = _from_bytes((125.3, 123.0, 113.9), (63.0, 62.1, 66.7))


@dataclass(frozen=True)
class Origin:
    container: str | None
    """The checkpoint's key that holds the state."""
    block: str
    """Matches what comes before a block's layers, and captures the block's number."""
    statistics: Statistics
    size: int = 84
    first: int = 1

    def stages(self, checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
        """The state of `ResNet12.stages`. Classifiers and other heads are left behind."""
        state = checkpoint[self.container] if self.container else checkpoint
        pattern = re.compile(rf"(?:module\.)?{self.block}\.((?:conv|bn|downsample|shortcut).*)")
        return {
            f"{int(match[1]) - self.first}.{match[2].replace('shortcut', 'downsample')}": value
            for key, value in state.items()
            if (match := pattern.fullmatch(key))
        }


ORIGINS = {
    "feat": Origin("params", r"encoder\.layer(\d)\.0", _MINI),
    "rfs": Origin("model", r"layer(\d)\.0", _MINI),
    "deepemd": Origin("params", r"(?:encoder\.)?layer(\d)\.0", _CIFAR),
    "frn": Origin(None, r"feature_extractor\.layer(\d)\.0", _IMAGENET),
    "meta_baseline": Origin("model_sd", r"encoder\.layer(\d)", _IMAGENET, size=80),
    "easy": Origin(None, r"layers\.(\d)", _CIFAR, first=0),
    "easy_imagenet_statistics": Origin(None, r"layers\.(\d)", _IMAGENET, first=0),
}
