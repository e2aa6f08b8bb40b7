"""The ResNet-12 of the few-shot literature (Oreshkin et al. 2018, Lee et al. 2019)."""

from collections.abc import Sequence
from typing import Any

import torch
from timm.layers import ClassifierHead, DropBlock2d
from timm.models import checkpoint_seq
from timm.models._features import feature_take_indices
from torch import Tensor, nn

WIDTHS = (64, 160, 320, 640)


class Block(nn.Module):
    """Three 3x3 convolutions and a projected shortcut, then a 2x2 max-pool."""

    def __init__(self, in_width: int, width: int, drop_block_rate: float, **dd: Any) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_width, width, 3, padding=1, bias=False, **dd)
        self.bn1 = nn.BatchNorm2d(width, **dd)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False, **dd)
        self.bn2 = nn.BatchNorm2d(width, **dd)
        self.conv3 = nn.Conv2d(width, width, 3, padding=1, bias=False, **dd)
        self.bn3 = nn.BatchNorm2d(width, **dd)
        self.downsample = nn.Sequential(
            nn.Conv2d(in_width, width, 1, bias=False, **dd), nn.BatchNorm2d(width, **dd)
        )
        self.act = nn.LeakyReLU(0.1, inplace=True)
        self.pool = nn.MaxPool2d(2)
        self.drop = DropBlock2d(drop_block_rate, 5) if drop_block_rate else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = self.act(self.bn1(self.conv1(x)))
        y = self.act(self.bn2(self.conv2(y)))
        y = self.bn3(self.conv3(y))
        y += self.downsample(x)
        # The activation is monotonic, so pooling first gives the same values for less work.
        return self.drop(self.act(self.pool(y)))


class ResNet12(nn.Module):
    """Four blocks, each halving the map. DropBlock, if any, follows the last two."""

    def __init__(
        self,
        num_classes: int = 0,
        in_chans: int = 3,
        global_pool: str = "avg",
        drop_rate: float = 0.0,
        drop_block_rate: float = 0.0,
        widths: Sequence[int] = WIDTHS,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        dd: dict[str, Any] = {"device": device, "dtype": dtype}
        self.num_classes = num_classes
        self.in_chans = in_chans
        self.num_features = self.head_hidden_size = widths[-1]
        self.grad_checkpointing = False
        self.stages = nn.Sequential()
        self.feature_info = []
        for index, width in enumerate(widths):
            rate = drop_block_rate if index >= len(widths) - 2 else 0.0
            self.stages.append(Block(widths[index - 1] if index else in_chans, width, rate, **dd))
            self.feature_info.append(
                {"num_chs": width, "reduction": 2 ** (index + 1), "module": f"stages.{index}"}
            )
        self.head = ClassifierHead(self.num_features, num_classes, global_pool, drop_rate, **dd)
        for module in self.stages.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="leaky_relu")

    @torch.jit.ignore
    def group_matcher(self, coarse: bool = False) -> dict[str, str]:
        return {"blocks": r"^stages\.(\d+)"}

    @torch.jit.ignore
    def set_grad_checkpointing(self, enable: bool = True) -> None:
        self.grad_checkpointing = enable

    @torch.jit.ignore
    def get_classifier(self) -> nn.Module:
        return self.head.fc

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        self.num_classes = num_classes
        self.head.reset(num_classes, global_pool)
        self.head.to(next(self.stages.parameters())).train(self.training)

    def forward_intermediates(
        self,
        x: Tensor,
        indices: int | list[int] | None = None,
        norm: bool = False,
        stop_early: bool = False,
        output_fmt: str = "NCHW",
        intermediates_only: bool = False,
    ) -> list[Tensor] | tuple[Tensor, list[Tensor]]:
        """Return the maps of the chosen blocks, as other timm models do. There is no last norm."""
        if output_fmt != "NCHW":
            raise ValueError("output_fmt must be NCHW.")
        taken, last = feature_take_indices(len(self.stages), indices)
        maps = []
        x = x.contiguous(memory_format=torch.channels_last)
        for index, stage in enumerate(self.stages):
            if not stop_early or index <= last:
                x = stage(x)
                if index in taken:
                    maps.append(x.contiguous())
        if intermediates_only:
            return maps
        return x.contiguous(), maps

    def prune_intermediate_layers(
        self, indices: int | list[int] = 1, prune_norm: bool = False, prune_head: bool = True
    ) -> list[int]:
        taken, last = feature_take_indices(len(self.stages), indices)
        del self.stages[last + 1 :]
        if prune_head:
            self.reset_classifier(0, "")
        return list(taken)

    def forward_features(self, x: Tensor) -> Tensor:
        # Convolution and pooling are faster in this layout, and callers expect the usual one.
        x = x.contiguous(memory_format=torch.channels_last)
        if self.grad_checkpointing and not torch.jit.is_scripting():
            return checkpoint_seq(self.stages, x).contiguous()
        return self.stages(x).contiguous()

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        return self.head(x, pre_logits=pre_logits)

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))
