"""One head of self-attention over the crop features: the paper's equations 7 to 9."""

from typing import Any

from torch import Tensor, nn


class ViewAttention(nn.Module):
    """No residual, norm or output projection. It starts as the plain mean of the views."""

    def __init__(self, dim: int, **dd: Any) -> None:
        super().__init__()
        self.query = nn.Linear(dim, dim, bias=False, **dd)
        self.key = nn.Linear(dim, dim, bias=False, **dd)
        self.value = nn.Linear(dim, dim, bias=False, **dd)
        self.scale = dim**-0.5
        # Were the keys zero as well, neither they nor the queries would get a gradient.
        nn.init.zeros_(self.query.weight)
        nn.init.eye_(self.key.weight)
        nn.init.eye_(self.value.weight)

    def shares(self, views: Tensor) -> Tensor:
        """How much each view counts in the mean output: (batch, views, dim) to (batch, views)."""
        scores = self.query(views) @ self.key(views).transpose(1, 2)
        return (scores * self.scale).softmax(dim=-1).mean(dim=1)

    def forward(self, views: Tensor) -> Tensor:
        """The mean of the attention's outputs: (batch, views, dim) to (batch, dim)."""
        # The value projection is linear, so it can follow the mean and run once.
        return self.value((self.shares(views).unsqueeze(-1) * views).sum(dim=1))
