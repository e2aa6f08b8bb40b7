"""Soft k-means (Ren et al. 2018). It is transductive: each answer depends on the other queries."""

from torch import Tensor

from glff_timm.heads.prototype import nearness


def soft_kmeans_logits(
    support: Tensor, query: Tensor, steps: int = 10, sharpness: float = 20.0
) -> Tensor:
    """Move the means of (episodes, ways, shots, dim) towards (episodes, queries, dim).

    Distances are measured against the queries' variance, so the features' scale plays no part.
    """
    shots, sums = support.shape[2], support.sum(dim=2)
    variance = (query - query.mean(dim=1, keepdim=True)).square().sum(dim=2).mean(dim=1)
    scale = sharpness / variance.clamp(min=1e-12)[:, None, None]
    means = sums / shots
    for _ in range(steps):
        shares = (scale * nearness(means, query)).softmax(dim=-1).mT
        means = (sums + shares @ query) / (shots + shares.sum(dim=-1, keepdim=True))
    return nearness(means, query)
