"""3x3 convolutions with a quarter of the multiplications, for fp32 on a CPU.

This is F(4x4, 3x3) of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".
On channels-last data a pixel is a row, so cutting tiles, padding and transforming them is one
sparse matrix times those rows, which `embedding_bag` computes in a single pass. What remains
is 36 dense matrix products, and a second sparse product to put the pixels back.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
_KERNEL = (
    torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_POINTS = 36
# Below these, the transforms cost more than the multiplications that they save.
_MIN_CHANNELS = 32
_MIN_SIDE = 3


class _Rows(NamedTuple):
    """A sparse matrix in the form that `embedding_bag` takes."""

    columns: Tensor
    offsets: Tensor
    values: Tensor

    @classmethod
    def of(cls, matrix: Any) -> "_Rows":
        matrix = sparse.csr_array(matrix)
        matrix.eliminate_zeros()
        return cls(
            torch.from_numpy(matrix.indices).int(),
            torch.from_numpy(matrix.indptr[:-1]).int(),
            torch.from_numpy(matrix.data).float(),
        )


def _along_one_axis(length: int, inward: bool) -> Any:
    """The (6 * tiles, length) matrix that ties a line of pixels to its tiles' points."""
    tiles = -(-length // 4)
    block = torch.tensor(_INPUT) if inward else torch.tensor(_OUTPUT).T
    matrix = torch.zeros(tiles, 6, 4 * tiles + 2)
    for tile in range(tiles):
        matrix[tile, :, 4 * tile : 4 * tile + block.shape[1]] = block
    padding = int(inward)
    return sparse.csr_array(matrix.flatten(0, 1)[:, padding : padding + length].numpy())


@lru_cache(maxsize=32)
def _transform(batch: int, height: int, width: int, inward: bool, to_points: bool) -> _Rows:
    """Pixels (batch, y, x) to points (batch, tile, point), or the transpose of that."""
    with torch.inference_mode(False):
        rows, columns = _along_one_axis(height, inward), _along_one_axis(width, inward)
        order = torch.arange(rows.shape[0] * columns.shape[0])
        by_tile = order.view(-1, 6, columns.shape[0] // 6, 6).transpose(1, 2).flatten().numpy()
        image = sparse.kron(rows, columns, format="csr")[by_tile]
        return _Rows.of(sparse.block_diag([image if to_points else image.T] * batch))


def _multiply(matrix: _Rows, dense: Tensor) -> Tensor:
    return F.embedding_bag(
        matrix.columns, dense.detach(), matrix.offsets, mode="sum", per_sample_weights=matrix.values
    )


def _to_points(x: Tensor, inward: bool) -> Tensor:
    """(batch, channels, height, width) to (36, tiles, channels)."""
    batch, channels, height, width = x.shape
    pixels = x.permute(0, 2, 3, 1).reshape(-1, channels)
    points = _multiply(_transform(batch, height, width, inward, True), pixels)
    return points.view(-1, _POINTS, channels).transpose(0, 1)


def _to_pixels(points: Tensor, kernel: Tensor, shape: torch.Size, inward: bool) -> Tensor:
    """Multiply each point by its kernel matrix, and gather the products into a map."""
    batch, _, height, width = shape
    channels = kernel.shape[2]
    products = points.new_empty(points.shape[1], _POINTS, channels)
    torch.bmm(points, kernel, out=products.transpose(0, 1))
    pixels = _multiply(_transform(batch, height, width, inward, False), products.flatten(0, 1))
    # Detached, since autograd forbids in-place work on a view made inside a Function.
    return pixels.view(batch, height, width, channels).permute(0, 3, 1, 2).detach()


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor) -> Tensor:
        points = _to_points(x, inward=True)
        ctx.save_for_backward(points, kernel)
        return _to_pixels(points, kernel.mT, x.shape, inward=False)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        points, kernel = ctx.saved_tensors
        spread = _to_points(gradient, inward=False)
        return _to_pixels(spread, kernel, gradient.shape, inward=True), spread.mT @ points


class WinogradConv2d(nn.Conv2d):
    """A Conv2d with the same parameters and, to rounding, the same output and gradients."""

    fixed_kernel: Tensor | None = None

    def kernel(self) -> Tensor:
        """The weight at each point: (36, out_channels, in_channels)."""
        taps = self.weight.permute(2, 3, 0, 1).reshape(9, -1)
        return (torch.kron(_KERNEL, _KERNEL) @ taps).view(_POINTS, *self.weight.shape[:2])

    def forward(self, x: Tensor) -> Tensor:
        if min(x.shape[2:]) < _MIN_SIDE:
            return super().forward(x)
        y = _Convolve.apply(x, self.kernel() if self.fixed_kernel is None else self.fixed_kernel)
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
                module.fixed_kernel = module.kernel().detach()
