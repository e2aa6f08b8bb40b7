"""Choosing the device and the precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch

from glff_timm.errors import GlffError

Precision = Literal["auto", "fp32", "bf16", "fp16", "int8"]
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@contextmanager
def inference() -> Iterator[None]:
    """No gradients, and none of the caller's autocast, which would override the precision."""
    accelerator = torch.accelerator.current_accelerator() or torch.device("cpu")
    with (
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast(accelerator.type, enabled=False),
    ):
        yield


def native_precisions(device: torch.device) -> list[str]:
    """What the hardware runs without emulation, the best choice first."""
    if device.type == "cuda":
        has_bf16 = torch.cuda.get_device_capability(device) >= (8, 0)
        return ["fp16", "bf16", "fp32"] if has_bf16 else ["fp16", "fp32"]
    if device.type == "mps":
        return ["fp16", "fp32"]
    # oneDNN reports bf16 on every AVX-512 processor, also where it only emulates it.
    return ["bf16", "fp32"] if torch.cpu._is_avx512_bf16_supported() else ["fp32"]


@dataclass(frozen=True)
class Hardware:
    """A device that exists, and a precision that it runs natively."""

    device: torch.device
    precision: str

    @classmethod
    def choose(
        cls,
        device: str | torch.device = "auto",
        precision: Precision = "auto",
        training: bool = False,
    ) -> Hardware:
        if precision == "int8" and not training:
            if str(device) not in ("auto", "cpu"):
                raise GlffError(f'int8 runs on the CPU, not on "{device}". Change either.')
            return cls(torch.device("cpu"), precision)
        if device == "auto":
            device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        try:
            device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise GlffError(f'device "{device}" is not available. Try "cpu".') from error
        # fp16 gradients underflow without loss scaling.
        usable = [name for name in native_precisions(device) if not (training and name == "fp16")]
        if precision != "auto" and precision not in usable:
            raise GlffError(
                f'precision "{precision}" does not run natively on this {device.type} device. '
                f"Choose from: auto, {', '.join(usable)}."
            )
        return cls(device, usable[0] if precision == "auto" else precision)

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]

    @property
    def is_fp32_cpu(self) -> bool:
        return self.device.type == "cpu" and self.precision == "fp32"

    @property
    def has_slow_fused_attention(self) -> bool:
        """Without AMX, torch's bf16 kernel takes twice as long as two matrix products."""
        bf16_cpu = self.device.type == "cpu" and self.precision == "bf16"
        return bf16_cpu and not torch.cpu._is_amx_tile_supported()

    def autocast(self) -> torch.autocast:
        mixed = self.precision != "fp32"
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)
