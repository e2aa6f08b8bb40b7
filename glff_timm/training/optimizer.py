"""timm's optimizers and schedulers, driven by how far a run has come."""

from collections.abc import Sequence
from contextlib import nullcontext
from unittest.mock import patch

import torch
from timm.optim import create_optimizer_v2, list_optimizers
from timm.scheduler import create_scheduler_v2
from torch import Tensor, nn

from glff_timm.encoding.devices import native_precisions
from glff_timm.errors import GlffError
from glff_timm.training.settings import LoopSettings

# The schedule is laid over this many ticks, so that steps or seconds can drive it.
_TICKS = 100_000


def orthogonalize(
    update: Tensor, steps: int, coefficients: Sequence[Sequence[float]], eps: float, **_: object
) -> Tensor:
    """Muon's Newton-Schulz iteration in fp32, run on the small Gram matrix of a wide update."""
    tall = update.shape[0] > update.shape[1]
    x = (update.T if tall else update) / update.norm().clamp(min=eps)
    gram = x @ x.T
    product = None
    for step in range(steps):
        a, b, c = coefficients[min(step, len(coefficients) - 1)]
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor if product is None else factor @ product
        if step < steps - 1:
            gram = factor @ gram @ factor
    x = x if product is None else product @ x
    return x.T if tall else x


class Optimizer:
    """An optimizer with its schedule, whose state is plain tensors."""

    def __init__(self, model: nn.Module, settings: LoopSettings) -> None:
        if settings.optimizer not in list_optimizers():
            raise GlffError(
                f'timm has no optimizer "{settings.optimizer}". Try muon, sgd or adamw.'
            )
        self._optimizer = create_optimizer_v2(
            model,
            settings.optimizer,
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            momentum=settings.momentum,
            fallback_list=("*head*",) if "muon" in settings.optimizer else (),
        )
        warmup = round(settings.warmup * _TICKS)
        self._scheduler, _ = create_scheduler_v2(
            self._optimizer,
            "cosine" if settings.schedule == "cosine" else "poly",
            num_epochs=_TICKS - warmup,
            decay_rate=1.0 if settings.schedule == "linear" else 0.0,
            warmup_epochs=warmup,
            warmup_lr=settings.lr / 100,
            warmup_prefix=True,
            step_on_epochs=False,
            updates_per_epoch=1,
        )
        device = next(model.parameters()).device
        self._has_bf16 = "bf16" in native_precisions(device)

    def step(self, progress: float) -> None:
        """Update the weights at the rate for `progress`, from 0 to 1, and clear the gradients."""
        self._scheduler.step_update(int(progress * _TICKS))
        # timm's Muon always iterates in bf16, which is a hundred times slower where emulated.
        in_fp32 = patch("timm.optim.muon.zeropower_via_newtonschulz", orthogonalize)
        with nullcontext() if self._has_bf16 else in_fp32:
            self._optimizer.step()
        self._optimizer.zero_grad()

    def state(self) -> tuple[dict[str, Tensor], dict[str, object]]:
        """The state's tensors and its plain values, both keyed by `index.name`."""
        flat = {
            f"{index}.{name}": value
            for index, values in self._optimizer.state_dict()["state"].items()
            for name, value in values.items()
        }
        tensors = {key: value for key, value in flat.items() if isinstance(value, Tensor)}
        return tensors, {key: value for key, value in flat.items() if key not in tensors}

    def load(self, flat: dict[str, object]) -> None:
        state: dict[int, dict[str, object]] = {}
        for key, value in flat.items():
            index, name = key.split(".", 1)
            state.setdefault(int(index), {})[name] = value
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": state})
