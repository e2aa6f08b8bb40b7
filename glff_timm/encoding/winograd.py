"""3x3 convolutions with a quarter of the multiplications or fewer, for fp32 on a CPU.

This is F(m x m, 3x3) of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks":
a tile of m x m outputs comes from (m + 2)^2 products, called points here. On channels-last data
a pixel is a row, so cutting tiles, padding and transforming them is one sparse matrix times
those rows, which `embedding_bag` computes in a single pass. What remains is a dense matrix
product for each point, and a second sparse product to put the pixels back.
"""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

# Where the polynomials are evaluated, besides infinity. More nodes would lose too much precision.
_NODES = (0, 1, -1, 2, -2, 0.5, -0.5)
_TILES = (4, 5, 6)
# Below these, the transforms cost more than the multiplications that they save.
_MIN_CHANNELS = 32
_MIN_SIDE = 3
# The time of a sparse multiplication, in dense ones.
_SPARSE_COST = 6


def _evaluation(tile: int, terms: int) -> np.ndarray:
    """(tile + 2, terms): from a polynomial's coefficients to its values at the nodes."""
    finite = np.vander(np.array(_NODES[: tile + 1], float), terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


@cache
def _block(tile: int, inward: bool) -> np.ndarray:
    """Along one axis, what ties a tile's points to its input pixels, or to its output pixels."""
    if inward:
        return np.linalg.inv(_evaluation(tile, tile + 2)).T.round(12)
    return _evaluation(tile, tile)


@cache
def _cheapest_tile(height: int, width: int, in_channels: int, out_channels: int) -> int:
    """Larger tiles need fewer products, but more transforming, and may overhang the map."""

    def cost(tile: int) -> float:
        inward, outward = (int(np.count_nonzero(_block(tile, way))) ** 2 for way in (True, False))
        transforms = _SPARSE_COST * (inward * in_channels + outward * out_channels)
        products = (tile + 2) ** 2 * in_channels * out_channels
        return math.ceil(height / tile) * math.ceil(width / tile) * (products + transforms)

    return min(_TILES, key=cost)


class _Rows(NamedTuple):
    """A sparse matrix in the form that `embedding_bag` takes."""

    columns: Tensor
    offsets: Tensor
    values: Tensor

    @classmethod
    def repeating(cls, block: Any, count: int) -> _Rows:
        """A CSR matrix, `count` times along the diagonal."""
        copies = np.arange(count, dtype=np.int32)[:, None]
        columns = block.indices + copies * block.shape[1]
        offsets = block.indptr[:-1] + copies * block.nnz
        return cls(
            torch.from_numpy(columns).flatten().int(),
            torch.from_numpy(offsets).flatten().int(),
            torch.from_numpy(block.data).float().repeat(count),
        )


def _along_one_axis(length: int, tile: int, inward: bool) -> Any:
    """The ((tile + 2) * tiles, length) matrix that ties a line of pixels to its tiles' points."""
    tiles, block = math.ceil(length / tile), _block(tile, inward)
    matrix = np.zeros((tiles, tile + 2, tile * tiles + 2))
    for index in range(tiles):
        matrix[index, :, tile * index : tile * index + block.shape[1]] = block
    padding = int(inward)
    return sparse.csr_array(np.vstack(list(matrix))[:, padding : padding + length])


@lru_cache(maxsize=32)
def _image_transform(height: int, width: int, tile: int, inward: bool) -> Any:
    """One image's pixels (y, x) to its points (tile, point)."""
    rows, columns = (_along_one_axis(length, tile, inward) for length in (height, width))
    order, side = np.arange(rows.shape[0] * columns.shape[0]), tile + 2
    by_tile = order.reshape(-1, side, columns.shape[0] // side, side).swapaxes(1, 2).flatten()
    return sparse.kron(rows, columns, format="csr")[by_tile]


@lru_cache(maxsize=32)
def _transform(
    batch: int, height: int, width: int, tile: int, inward: bool, to_points: bool
) -> _Rows:
    """A batch's pixels to its points, or the transpose of that."""
    image = _image_transform(height, width, tile, inward)
    with torch.inference_mode(False):
        return _Rows.repeating(image if to_points else image.T.tocsr(), batch)


def _multiply(matrix: _Rows, dense: Tensor) -> Tensor:
    return F.embedding_bag(
        matrix.columns, dense.detach(), matrix.offsets, mode="sum", per_sample_weights=matrix.values
    )


def _to_points(x: Tensor, tile: int, inward: bool) -> Tensor:
    """(batch, channels, height, width) to (points, tiles, channels)."""
    batch, channels, height, width = x.shape
    pixels = x.permute(0, 2, 3, 1).reshape(-1, channels)
    points = _multiply(_transform(batch, height, width, tile, inward, True), pixels)
    return points.view(-1, (tile + 2) ** 2, channels).transpose(0, 1)


def _to_pixels(
    points: Tensor, kernel: Tensor, shape: torch.Size, tile: int, inward: bool
) -> Tensor:
    """Multiply each point by its kernel matrix, and gather the products into a map."""
    batch, _, height, width = shape
    channels = kernel.shape[2]
    products = points.new_empty(points.shape[1], len(points), channels)
    torch.bmm(points, kernel, out=products.transpose(0, 1))
    gather = _transform(batch, height, width, tile, inward, False)
    pixels = _multiply(gather, products.flatten(0, 1))
    # Detached, since autograd forbids in-place work on a view made inside a Function.
    return pixels.view(batch, height, width, channels).permute(0, 3, 1, 2).detach()


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor, tile: int) -> Tensor:
        points = _to_points(x, tile, inward=True)
        ctx.save_for_backward(points, kernel)
        ctx.tile = tile
        return _to_pixels(points, kernel.mT, x.shape, tile, inward=False)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        points, kernel = ctx.saved_tensors
        spread = _to_points(gradient, ctx.tile, inward=False)
        pixels = _to_pixels(spread, kernel, gradient.shape, ctx.tile, inward=True)
        return pixels, spread.mT @ points, None


class WinogradConv2d(nn.Conv2d):
    """A Conv2d with the same parameters and, to rounding, the same output and gradients."""

    fixed_kernels: dict[int, Tensor] | None = None
    """By tile size, where the weight does not change."""

    def kernel(self, tile: int) -> Tensor:
        """The weight at each point: (points, out_channels, in_channels)."""
        if self.fixed_kernels and tile in self.fixed_kernels:
            return self.fixed_kernels[tile]
        values, taps = _evaluation(tile, 3), self.weight.permute(2, 3, 0, 1).reshape(9, -1)
        kernel = (taps.new_tensor(np.kron(values, values)) @ taps).view(-1, *self.weight.shape[:2])
        if self.fixed_kernels is not None:
            self.fixed_kernels[tile] = kernel.detach()
        return kernel

    def forward(self, x: Tensor) -> Tensor:
        if min(x.shape[2:]) < _MIN_SIDE:
            return super().forward(x)
        tile = _cheapest_tile(*x.shape[2:], self.in_channels, self.out_channels)
        y = _Convolve.apply(x, self.kernel(tile), tile)
        return y if self.bias is None else y.add_(self.bias[:, None, None])


def use_winograd(model: nn.Module, frozen: bool) -> None:
    """Switch every convolution that gains by it. With `frozen`, transform the weights once."""
    for module in model.modules():
        if (
            type(module) is nn.Conv2d
            and (module.kernel_size, module.stride, module.padding) == ((3, 3), (1, 1), (1, 1))
            and (module.dilation, module.groups, module.padding_mode) == ((1, 1), 1, "zeros")
            and min(module.in_channels, module.out_channels) >= _MIN_CHANNELS
        ):
            module.__class__ = WinogradConv2d
            if frozen and isinstance(module, WinogradConv2d):
                module.fixed_kernels = {}
