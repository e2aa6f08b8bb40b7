"""Ridge regression onto one-hot labels (Bertinetto et al. 2019)."""

import torch
from torch import Tensor


def ridge_logits(support: Tensor, query: Tensor, penalty: float = 1.0) -> Tensor:
    """Fit with an intercept on (episodes, ways, shots, dim), and score (episodes, queries, dim)."""
    _, ways, shots, _ = support.shape
    centre = support.mean(dim=(1, 2)).unsqueeze(1)
    examples = support.flatten(1, 2) - centre
    targets = torch.eye(ways).to(support).repeat_interleave(shots, dim=0) - 1 / ways
    # The dual form: there are far fewer examples than dimensions.
    kernel = examples @ examples.mT + penalty * torch.eye(ways * shots).to(support)
    weights = torch.linalg.solve(kernel, targets.expand(len(kernel), -1, -1))
    return (query - centre) @ examples.mT @ weights + 1 / ways
