"""Finding near-duplicates, such as the frames of a burst."""

import torch
import torch.nn.functional as F
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

# Of the squared distance between views of one image, which sets the scale for any backbone.
_CLOSENESS = 0.25


def find_twins(features: Tensor) -> Tensor:
    """Pairs (count, 2) of images that are far closer than two crops of one image are."""
    views = F.normalize(features, dim=-1)
    means = views.mean(dim=1)
    spread = 2 * views.var(dim=1).sum(dim=-1)
    reach = _CLOSENESS * spread.clamp(min=1e-4)
    pairs = []
    for rows in torch.arange(len(means)).split(1024):
        near = torch.cdist(means[rows], means).square() < torch.minimum(reach[rows, None], reach)
        found = near.triu(int(rows[0]) + 1).nonzero()
        pairs.append(torch.stack([rows[found[:, 0]], found[:, 1]], dim=1))
    return torch.cat(pairs)


def group_twins(pairs: Tensor, targets: Tensor) -> Tensor:
    """A number for each image, shared by the twins within a class."""
    first, second = pairs[targets[pairs[:, 0]] == targets[pairs[:, 1]]].T.numpy()
    graph = coo_array(([1] * len(first), (first, second)), shape=(len(targets),) * 2)
    return torch.from_numpy(connected_components(graph, directed=False)[1]).long()
