"""A run's folder: its resumable state and its log."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from glff_timm.errors import GlffError, listing
from glff_timm.storage import FileFormat, write_json
from glff_timm.training.optimizer import Optimizer

STATE = FileFormat("training state", 1)


@dataclass(frozen=True)
class Output:
    overwrite: bool = False
    """Start afresh, even if the output folder holds something."""


@dataclass
class Run:
    """How far training has come. `identity` is all that must be equal for it to go on."""

    folder: Path
    identity: dict[str, Any]
    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    losses: list[float] = field(default_factory=list)
    """Of each step since the last validation."""
    history: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)
    """The weights of the best validation so far."""
    _stored: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path, identity: dict[str, Any], overwrite: bool) -> Run:
        """Take up the same run if the folder holds it. Anything else there needs `overwrite`."""
        identity = json.loads(json.dumps(identity))
        remedy = "Choose another output folder, or pass --overwrite."
        if folder.is_file():
            raise GlffError(f'"{folder}" is a file. Name a folder for the output.')
        if overwrite or not any(folder.glob("[!.]*")):
            return cls(folder, identity)
        if not (folder / "state.safetensors").exists():
            raise GlffError(f'"{folder}" is not empty and holds no run to resume. {remedy}')
        tensors, details = STATE.read(folder / "state.safetensors")
        stored = details.pop("identity")
        if changed := [name for name in identity if identity[name] != stored.get(name)]:
            raise GlffError(f'"{folder}" holds a run with other {listing(changed)}. {remedy}')
        parts = {"task": {}, "best": {}, "optimizer": details.pop("optimizer")}
        for key, tensor in tensors.items():
            part, name = key.split("/", 1)
            parts[part][name] = tensor
        return cls(folder, identity, best=parts["best"], _stored=parts, **details)

    def restore(self, task: nn.Module, optimizer: Optimizer) -> None:
        if self._stored:
            task.load_state_dict(self._stored["task"])
            optimizer.load(self._stored["optimizer"])
            self._stored = {}

    def save(self, task: nn.Module, optimizer: Optimizer) -> None:
        moments, plain = optimizer.state()
        parts = {"task": task.state_dict(), "best": self.best, "optimizer": moments}
        tensors = {f"{part}/{k}": v for part, values in parts.items() for k, v in values.items()}
        kept = ("identity", "step", "progress", "seconds", "losses", "history")
        details = {"optimizer": plain} | {name: getattr(self, name) for name in kept}
        STATE.write(self.folder / "state.safetensors", tensors, details)
        write_json(self.folder / "log.json", {"run": self.identity, "epochs": self.history})
