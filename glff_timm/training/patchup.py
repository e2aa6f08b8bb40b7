"""Hard PatchUp (Faramarzi et al. 2022), which at the input is CutMix (Yun et al. 2019)."""

import torch
import torch.nn.functional as F
from torch import Tensor

GAMMA = 0.5
BLOCK = 7
PROBABILITY = 0.7


def block_mask(channels: int, side: int, device: torch.device) -> Tensor:
    """Squares grown from random seeds in each channel, as bool (channels, side, side)."""
    # Odd, and at most about a third of the side: 7 would swap 87% of a 10x10 map.
    block = min(BLOCK, (side // 3 - 1) | 1) if side >= 3 else 1
    seeding = GAMMA * side**2 / (block**2 * (side - block + 1) ** 2)
    seeds = (torch.rand(channels, side, side, device=device) < seeding).float()
    return F.max_pool2d(seeds, block, stride=1, padding=block // 2).bool()


def box_mask(side: int, device: torch.device) -> Tensor:
    """One square of uniformly drawn area, cut off at the edges, as bool (1, side, side)."""
    area, row, column = torch.rand(3, device=device)
    positions = (torch.arange(side, device=device) + 0.5) / side
    rows, columns = ((positions - centre).abs() < area.sqrt() / 2 for centre in (row, column))
    return (rows[:, None] & columns)[None]


def patchup(maps: Tensor, at_input: bool) -> tuple[Tensor, Tensor]:
    """Swap the same places of each map for its predecessor's in the batch.

    Returns:
        The mixed maps, and the fraction that is unchanged.
    """
    _, channels, side, _ = maps.shape
    mask = box_mask(side, maps.device) if at_input else block_mask(channels, side, maps.device)
    mixed = torch.where(mask, maps.roll(1, dims=0), maps)
    return mixed.contiguous(memory_format=torch.channels_last), 1 - mask.float().mean()
