"""The nearest class mean (Snell et al. 2017)."""

from torch import Tensor


def prototype_logits(support: Tensor, query: Tensor) -> Tensor:
    """Score each query by minus its squared distance to each class mean, up to a constant.

    Args:
        support: (episodes, ways, shots, dim)
        query: (episodes, queries, dim)

    Returns:
        (episodes, queries, ways), higher is nearer.
    """
    means = support.mean(dim=2)
    return (2 * (means @ query.mT) - means.square().sum(dim=-1, keepdim=True)).mT
