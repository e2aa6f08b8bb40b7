"""Finding near-duplicates, such as the frames of a burst."""

import torch
import torch.nn.functional as F
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

# Of the squared distance between two views of one image, which sets the scale for any backbone.
_CLOSENESS = 0.6


def find_twins(features: Tensor) -> Tensor:
    """Pairs (count, 2) of images that are, view for view, closer than one image's views are."""
    views = F.normalize(features, dim=-1)
    reach = _CLOSENESS * (2 * views.var(dim=1).sum(dim=-1)).clamp(min=1e-5)
    flat, pairs = views.flatten(1), []
    for start in range(0, len(flat), 1024):
        rows = slice(start, start + 1024)
        distances = 2 - 2 * flat[rows] @ flat[start:].T / views.shape[1]
        near = distances < torch.minimum(reach[rows, None], reach[start:])
        pairs.append(start + near.triu(1).nonzero())
    return torch.cat(pairs)


def group_twins(pairs: Tensor, targets: Tensor) -> Tensor:
    """A number for each image, shared by the twins within a class."""
    first, second = pairs[targets[pairs[:, 0]] == targets[pairs[:, 1]]].T.numpy()
    graph = coo_array(([1] * len(first), (first, second)), shape=(len(targets),) * 2)
    return torch.from_numpy(connected_components(graph, directed=False)[1]).long()
