"""View features on disk: a folder for each way of encoding, of shards keyed by image content.

The cache is disposable. Whatever goes wrong with it costs recomputation and nothing else.
"""

import os
import re
import time
import uuid
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from glff_timm.errors import GlffError, require_at_least
from glff_timm.storage import replacing

VERSION = 1
_SHARD_BYTES = 16_000_000
_SHARD_SECONDS = 20
_OURS = re.compile(r"v\d+-[0-9a-f]{32}/([0-9a-f]{32}\.safetensors|\.[0-9a-f]{32}\.tmp)")


def _default_folder() -> Path:
    return Path(os.environ.get("GLFF_CACHE") or platformdirs.user_cache_path("glff-timm"))


def _default_cap() -> float:
    try:
        return float(os.environ.get("GLFF_CACHE_GB") or 10)
    except ValueError as error:
        raise GlffError("GLFF_CACHE_GB must be a number of gigabytes, such as 10.") from error


@dataclass(frozen=True)
class Cache:
    """Where features are kept, and how many gigabytes they may take."""

    folder: Path = field(default_factory=_default_folder)
    max_gb: float = field(default_factory=_default_cap)

    def __post_init__(self) -> None:
        require_at_least(0, max_gb=self.max_gb)

    @classmethod
    def at(cls, folder: Path | None) -> Cache:
        return cls(folder or _default_folder())

    def shards(self) -> dict[Path, os.stat_result]:
        """The cache's own files. Any others in the folder are never touched."""
        found = {}
        for path in Path(self.folder).glob("v*/*"):
            if _OURS.fullmatch(f"{path.parent.name}/{path.name}"):
                with suppress(OSError):
                    found[path] = path.stat()
        return found

    def trim(self, max_gb: float) -> None:
        """Remove the least recently used shards until the rest fit."""
        room = max_gb * 1e9
        for path, stat in sorted(self.shards().items(), key=lambda item: -item[1].st_mtime):
            room -= stat.st_size
            if room < 0 or not max_gb:
                with suppress(OSError):
                    path.unlink()
                    path.parent.rmdir()

    def clear(self) -> None:
        self.trim(0)


def _checksum(features: np.ndarray, digest: str) -> str:
    described = f"{digest}{features.dtype}{features.shape}".encode()
    return str(zlib.crc32(features.data, zlib.crc32(described)))


class Shelf:
    """The part of a cache that one way of encoding uses, for one pass over some images."""

    def __init__(self, cache: Cache, key: str) -> None:
        self._cache = cache
        self._folder = Path(cache.folder) / f"v{VERSION}-{key[:32]}"
        self._pending: dict[str, np.ndarray] = {}
        self._flushed = time.monotonic()
        self._open = lru_cache(maxsize=4)(_open_shard)
        self._index: dict[str, tuple[Path, str]] = {}
        for path, _ in sorted(cache.shards().items(), key=lambda item: item[1].st_mtime):
            if path.parent == self._folder and path.suffix == ".safetensors":
                with suppress(OSError, SafetensorError), safe_open(path, "np") as file:
                    checksums = file.metadata() or {}
                    self._index |= {digest: (path, crc) for digest, crc in checksums.items()}

    def get(self, digest: str) -> np.ndarray | None:
        if digest in self._index:
            path, checksum = self._index[digest]
            with suppress(OSError, SafetensorError):
                features = self._open(path).get_tensor(digest)
                if _checksum(features, digest) == checksum:
                    return features
        return None

    def put(self, digest: str, features: np.ndarray) -> None:
        self._pending[digest] = features.copy()
        full = len(self._pending) * features.nbytes >= _SHARD_BYTES
        if full or time.monotonic() - self._flushed > _SHARD_SECONDS:
            self.flush()

    def flush(self) -> None:
        pending, self._pending, self._flushed = self._pending, {}, time.monotonic()
        if pending:
            checksums = {digest: _checksum(value, digest) for digest, value in pending.items()}
            path = self._folder / f"{uuid.uuid4().hex}.safetensors"
            with suppress(OSError), replacing(path) as temporary:
                temporary.write_bytes(safetensors.numpy.save(pending, checksums))
            self._cache.trim(self._cache.max_gb)


def _open_shard(path: Path) -> Any:
    with suppress(OSError):
        os.utime(path)
    return safe_open(path, "np")
