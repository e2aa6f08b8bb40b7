"""Whitening by the within-class covariance, for the adapter and for the classifier."""

import torch
from torch import Tensor


class Whitening:
    """Shrinks the directions in which views of one class differ.

    Args:
        views: (images, views, dim)
        labels: (images,), from 0.
    """

    def __init__(self, views: Tensor, labels: Tensor) -> None:
        counts = labels.bincount().clamp(min=1)
        sums = torch.zeros(len(counts), views.shape[2]).index_add(0, labels, views.mean(dim=1))
        residuals = (views - (sums / counts[:, None])[labels, None]).flatten(0, 1)
        variances, self._axes = torch.linalg.eigh(residuals.T @ residuals)
        self._variances = variances.clamp(min=0) / variances.mean().clamp(min=1e-12)

    def matrix(self, shrinkage: float) -> Tensor:
        """(C + shrinkage * mean eigenvalue * I)^(-1/2), scaled to leave quiet directions alone."""
        return (self._axes * (1 + self._variances / shrinkage).rsqrt()) @ self._axes.T
