"""The settings of every job that encodes images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from glff_timm.encoding.cache import Cache
from glff_timm.encoding.devices import Precision
from glff_timm.encoding.encoder import Encoder


@dataclass(frozen=True)
class Device:
    device: str = "auto"
    """cpu, cuda, cuda:1, mps ... By default the fastest present."""
    precision: Precision = "auto"
    """By default the fastest that the device runs natively."""


@dataclass(frozen=True)
class Compute(Device):
    cache: bool = True
    """Keep view features on disk for later runs."""
    cache_dir: Path | None = None
    """Where they are kept. By default $GLFF_CACHE, or your cache folder."""

    def encoder(
        self, model: str | nn.Module, kind: type[Encoder] = Encoder, **arguments: Any
    ) -> Encoder:
        cache = self.cache and Cache.at(self.cache_dir)
        return kind(model, device=self.device, precision=self.precision, cache=cache, **arguments)
