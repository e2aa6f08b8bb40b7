"""The fitted decision: from an image's view features to its similarity to each class."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from glff_timm.models.fusion import Fusion


def project_views(fusion: Fusion, features: Tensor) -> Tensor:
    """Each view through the model's own centring and value projection, at unit length."""
    views = torch.cat([features[:, :1] - fusion.means[0], features[:, 1:] - fusion.means[1]], dim=1)
    return F.normalize(fusion.attention.value(views), dim=-1)


def halves(fusion: Fusion, features: Tensor) -> Tensor:
    """(images, 1 + crops, dim) to the whole and the fused crops: (images, 2, dim)."""
    views = project_views(fusion, features)
    if features.shape[1] == 1:
        return torch.cat([views, views], dim=1)
    shares = fusion.attention.shares(fusion.crops(features))
    return torch.stack([views[:, 0], (shares[..., None] * views[:, 1:]).sum(dim=1)], dim=1)


def whiten(parts: Tensor, centre: Tensor, whitening: Tensor) -> Tensor:
    return F.normalize((parts - centre) @ whitening, dim=-1)


def blend(whitened: Tensor, local_weight: float) -> Tensor:
    """(images, 2, dim) to unit vectors (images, dim)."""
    return F.normalize(torch.lerp(whitened[:, 0], whitened[:, 1], local_weight), dim=-1)


@dataclass(frozen=True)
class Rule:
    centre: Tensor
    """(dim,)"""
    whitening: Tensor
    """(dim, dim)"""
    prototypes: Tensor
    """(classes, dim), of unit length."""
    local_weight: float
    """The crops' share of a query, from 0 to 1. At 0 they are not encoded."""
    scale: float
    """The inverse of the softmax's temperature."""

    def embed(self, parts: Tensor) -> Tensor:
        return blend(whiten(parts, self.centre, self.whitening), self.local_weight)

    def similarities(self, parts: Tensor) -> Tensor:
        """`halves` to cosines (images, classes)."""
        return self.embed(parts) @ self.prototypes.T

    def probabilities(self, similarities: Tensor) -> Tensor:
        return (self.scale * similarities).softmax(dim=-1)
