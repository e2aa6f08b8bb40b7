"""The rows of an unfinished `glff predict`, kept beside its output so that it can resume."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from glff_timm.cli.rows import Row
from glff_timm.errors import GlffError


def _stamp(path: Path) -> list[int] | None:
    """What tells that a file is still the one that was classified."""
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.is_file() else None


class Journal:
    """JSON lines: the run's identity, and then a file's stamp and its row on each."""

    def __init__(self, output: Path, identity: dict[str, Any], overwrite: bool) -> None:
        self.path = output.with_name(output.name + ".partial")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._offsets: dict[str, int] = {}
        header = json.dumps({"glff predict": 1} | identity).encode() + b"\n"
        with self.path.open("ab+") as file:
            file.seek(0)
            if (found := file.readline()) != header:
                if found and not overwrite:
                    raise GlffError(
                        f'"{self.path}" is from a run with another classifier or other options. '
                        "Repeat that command to finish it, or pass --overwrite."
                    )
                file.truncate(0)
                file.write(header)
                return
            end = len(header)
            for line in file:
                try:
                    stamp, row = json.loads(line if line.endswith(b"\n") else "")
                except ValueError:
                    break  # A line that was cut off is done again.
                if stamp == _stamp(Path(row["path"])):
                    self._offsets[row["path"]] = end
                end += len(line)
            file.truncate(end)

    def has(self, image: Path) -> bool:
        return str(image) in self._offsets

    def record(self, rows: Iterable[Row]) -> None:
        with self.path.open("ab") as file:
            for row in rows:
                self._offsets[row["path"]] = file.tell()
                file.write(json.dumps([_stamp(Path(row["path"])), row]).encode() + b"\n")
                file.flush()

    def rows(self, images: Iterable[Path]) -> Iterator[Row]:
        """The recorded rows of these images, in their order."""
        with self.path.open("rb") as file:
            for image in filter(self.has, images):
                file.seek(self._offsets[str(image)])
                yield json.loads(file.readline())[1]
