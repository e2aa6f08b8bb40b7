"""The nearest class mean (Snell et al. 2017)."""

from torch import Tensor


def nearness(means: Tensor, query: Tensor) -> Tensor:
    """Minus the squared distance from each query to each mean, leaving out the query's own |q|^2.

    Args:
        means: (..., ways, dim)
        query: (..., queries, dim)

    Returns:
        (..., queries, ways), higher is nearer.
    """
    return (2 * (means @ query.mT) - means.square().sum(dim=-1, keepdim=True)).mT


def prototype_logits(support: Tensor, query: Tensor) -> Tensor:
    """Score (episodes, queries, dim) against the means of (episodes, ways, shots, dim)."""
    return nearness(support.mean(dim=2), query)
