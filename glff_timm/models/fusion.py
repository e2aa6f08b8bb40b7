"""From an image's view features to its embedding."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from glff_timm.models.attention import ViewAttention

VARIANTS = ("global", "local", "local_fusion", "global_mean", "global_uniform", "global_local")
"""The paper's four, and two controls that stand in for attention: the mean of the views, and
that mean through the value projection. `global_local` is the model itself."""


class Fusion(nn.Module):
    """Joins the global feature to the fused crop features.

    With `normalize`, each half is centred on its row of `means` and scaled to unit length, and
    the global half is then weighted. `pool` is "avg", or "sum" as in the paper.
    """

    means: Tensor
    global_weight: Tensor

    def __init__(self, dim: int, normalize: bool, pool: str, **dd: Any) -> None:
        super().__init__()
        self.normalize = normalize
        self.set_pool(pool)
        self.attention = ViewAttention(dim, **dd)
        self.register_buffer("means", torch.zeros(2, dim, **dd))
        self.register_buffer("global_weight", torch.ones((), **dd))

    def set_pool(self, pool: str) -> None:
        if pool not in ("avg", "sum"):
            raise ValueError(f'global_pool must be "avg" or "sum", not "{pool}".')
        self.pool = pool

    def centre_on(self, features: Tensor) -> None:
        """Take the means from base view features (images, 1 + views, dim)."""
        self.means[0], self.means[1] = features[:, 0].mean(dim=0), features[:, 1:].mean(dim=(0, 1))

    def _scaled(self, half: Tensor) -> Tensor:
        return F.normalize(half, dim=-1) if self.normalize else half

    def whole(self, features: Tensor) -> Tensor:
        return self._scaled(features[:, 0] - self.means[0] if self.normalize else features[:, 0])

    def crops(self, features: Tensor) -> Tensor:
        return features[:, 1:] - self.means[1] if self.normalize else features[:, 1:]

    def _pooled(self, mean: Tensor, crops: Tensor) -> Tensor:
        return self._scaled(mean * crops.shape[1] if self.pool == "sum" else mean)

    def _joined(self, features: Tensor, local: Tensor) -> Tensor:
        whole = self.whole(features)
        return torch.cat([self.global_weight * whole if self.normalize else whole, local], dim=-1)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, 1 + views, dim) to (batch, 2 * dim)."""
        crops = self.crops(features)
        return self._joined(features, self._pooled(self.attention(crops), crops))

    def variant(self, features: Tensor, name: str) -> Tensor:
        """The embedding under one of `VARIANTS`."""
        if name not in VARIANTS:
            raise ValueError(f'there is no variant "{name}". Choose from: {", ".join(VARIANTS)}.')
        if name == "global":
            return self.whole(features)
        crops = self.crops(features)
        if name in ("local", "global_mean"):
            local = self._scaled(crops.mean(dim=1))
        elif name == "global_uniform":
            local = self._pooled(self.attention.value(crops.mean(dim=1)), crops)
        else:
            local = self._pooled(self.attention(crops), crops)
        return self._joined(features, local) if name.startswith("global") else local
