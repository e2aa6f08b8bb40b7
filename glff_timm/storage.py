"""Stored files: written whole or not at all, and versioned."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from glff_timm.errors import GlffError


def _check_replaceable(path: Path) -> None:
    if path.exists() and not path.is_file():
        what = "a folder" if path.is_dir() else "not a plain file"
        raise GlffError(f'"{path}" is {what}. Name a file for the output.')


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a unique temporary path, which becomes `path` if the block succeeds."""
    _check_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def tensors_digest(tensors: Mapping[str, Tensor]) -> str:
    """SHA-256 of names, types, shapes and values, whatever the device or memory layout."""
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{list(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def stored_kind(path: Path) -> str | None:
    """Which of our formats the file has, if it has one."""
    with suppress(OSError, SafetensorError, ValueError, KeyError), safe_open(path, "pt") as file:
        return str(json.loads((file.metadata() or {})["glff"])["kind"])
    return None


def check_target(path: Path, kind: str) -> None:
    """A stored file gives way only to its own kind. All share a suffix, so a slip is easy."""
    _check_replaceable(path)
    if (found := stored_kind(path)) not in (None, kind):
        raise GlffError(f'"{path}" is a {found} file. Name another for the {kind}.')


def _checksum(tensors: Mapping[str, Tensor], details: Mapping[str, Any]) -> str:
    return hashlib.sha256((tensors_digest(tensors) + json.dumps(details)).encode()).hexdigest()


@dataclass(frozen=True)
class FileFormat:
    """One kind of safetensors file, with JSON metadata and a checksum."""

    name: str
    version: int

    def write(self, path: Path, tensors: Mapping[str, Tensor], details: Mapping[str, Any]) -> None:
        check_target(path, self.name)
        packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        header = {
            "kind": self.name,
            "version": self.version,
            "sha256": _checksum(packed, details),
            "details": details,
        }
        with replacing(path) as temporary:
            temporary.write_bytes(
                safetensors.torch.save(packed, {"format": "pt", "glff": json.dumps(header)})
            )

    def read(self, path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and details that `write` was given."""
        if not path.is_file():
            raise GlffError(f'there is no {self.name} file at "{path}". Check the path.')
        damaged = GlffError(
            f'"{path}" is damaged, or is not a {self.name} file. Restore it or make it again.'
        )
        try:
            with safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {}).get("glff", "{}"))
                if header.get("kind") != self.name:
                    raise GlffError(f'"{path}" is not a glff {self.name} file. Check the path.')
                if header["version"] > self.version:
                    raise GlffError(f'"{path}" comes from a newer glff-timm. Upgrade to open it.')
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if _checksum(tensors, header["details"]) != header["sha256"]:
                raise damaged
            return tensors, header["details"]
        except (SafetensorError, json.JSONDecodeError, KeyError) as error:
            raise damaged from error
