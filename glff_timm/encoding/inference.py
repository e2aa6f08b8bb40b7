"""A copy of a backbone that is as fast as the hardware allows."""

import copy
from typing import Any

import torch
from timm.layers import Attention, BatchNormAct2d
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from glff_timm.encoding.allocator import keep_freed_memory
from glff_timm.encoding.devices import Hardware, inference
from glff_timm.encoding.winograd import use_winograd

# Plain attention's memory grows with the fourth power of a view's side.
_MAX_PLAIN_ATTENTION_SIDE = 256


def _conv_norm_pairs(model: nn.Module, probe: Tensor) -> tuple[Tensor, dict[str, str]]:
    """The model's output, and for each BatchNorm that takes a convolution's output, that one."""
    latest: list[Any] = [None, None]
    pairs: dict[str, str] = {}
    names = {module: name for name, module in model.named_modules()}

    def after_conv(conv: nn.Module, _: object, output: Tensor) -> None:
        latest[:] = conv, output

    def before_norm(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        if inputs[0] is latest[1] and norm.running_var is not None:
            pairs[names[norm]] = names[latest[0]]

    hooks = [m.register_forward_hook(after_conv) for m in names if type(m) is nn.Conv2d]
    norms = [m for m in names if type(m) in (nn.BatchNorm2d, BatchNormAct2d)]
    hooks += [norm.register_forward_pre_hook(before_norm) for norm in norms]
    output = model(probe)
    for hook in hooks:
        hook.remove()
    return output, pairs


@inference()
def fold_batch_norm(backbone: nn.Module, probe: Tensor) -> nn.Module:
    """An fp32 copy in eval on the CPU, with each BatchNorm merged into its convolution."""
    original = copy.deepcopy(backbone).cpu().float().eval().requires_grad_(False)
    expected, pairs = _conv_norm_pairs(original, probe)
    if not pairs:
        return original
    folded = copy.deepcopy(original)
    for norm_name, conv_name in pairs.items():
        norm: Any = folded.get_submodule(norm_name)
        conv: Any = folded.get_submodule(conv_name)
        conv.weight, conv.bias = fuse_conv_bn_weights(
            conv.weight,
            conv.bias,
            norm.running_mean,
            norm.running_var,
            norm.eps,
            norm.weight,
            norm.bias,
        )
        folded.set_submodule(norm_name, getattr(norm, "act", nn.Identity()))
    # Folding is wrong where something else also reads a convolution's output.
    return folded if (folded(probe) - expected).norm() <= 1e-4 * expected.norm() else original


class FastBackbone:
    """Maps fp32 views (batch, channels, size, size) to fp32 features, on the hardware's device."""

    def __init__(self, backbone: nn.Module, hardware: Hardware, probe: Tensor) -> None:
        self._hardware = hardware
        self._module = fold_batch_norm(backbone, probe)
        for module in self._module.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)
        self._module.to(hardware.device, hardware.dtype)
        if hardware.device.type == "cpu":
            keep_freed_memory()
        if hardware.is_fp32_cpu:
            use_winograd(self._module, frozen=True)
        if hardware.has_slow_fused_attention and probe.shape[-1] <= _MAX_PLAIN_ATTENTION_SIDE:
            for module in self._module.modules():
                if isinstance(module, Attention):
                    module.fused_attn = False

    def __call__(self, views: Tensor) -> Tensor:
        views = views.to(self._hardware.dtype).contiguous(memory_format=torch.channels_last)
        return self._module(views).float()
