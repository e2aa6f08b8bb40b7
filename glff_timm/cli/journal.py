"""The rows of an unfinished `glff predict`, kept beside its output so that it can resume."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from glff_timm.cli.rows import Row
from glff_timm.errors import GlffError
from glff_timm.storage import replacing


def stamp(path: Path) -> list[Any]:
    """What tells that a file is still the one that was classified."""
    if not path.is_file():
        return [str(path)]
    stat = path.stat()
    return [str(path), stat.st_size, stat.st_mtime_ns]


class Journal:
    """JSON lines: the run's identity, and then a file's stamp and its row on each."""

    def __init__(self, output: Path, identity: dict[str, Any], afresh: bool) -> None:
        self.path = output.with_name(output.name + ".partial")
        header = json.dumps({"glff predict": 1} | identity).encode() + b"\n"
        if afresh or not self.path.exists():
            with replacing(self.path) as temporary:
                temporary.write_bytes(header)
        self._offsets: dict[str, int] = {}
        with self.path.open("rb+") as file:
            if file.readline() != header:
                raise GlffError(
                    f'"{self.path}" is from a run with another classifier or other options. '
                    "Repeat that command to finish it, or pass --overwrite."
                )
            end = file.tell()
            for line in iter(file.readline, b""):
                if not line.endswith(b"\n"):
                    break
                self._offsets[line.partition(b"\t")[0].decode()] = end
                end += len(line)
            # A line that was cut off is done again.
            file.truncate(end)

    def has(self, image: Path) -> bool:
        return json.dumps(stamp(image)) in self._offsets

    def record(self, rows: Iterable[Row]) -> None:
        with self.path.open("ab") as file:
            for row in rows:
                key = json.dumps(stamp(Path(row["path"])))
                self._offsets[key] = file.tell()
                file.write(f"{key}\t{json.dumps(row)}\n".encode())
                file.flush()

    def rows(self, images: Iterable[Path]) -> Iterator[Row]:
        """The recorded rows of these images, in their order."""
        with self.path.open("rb") as file:
            for image in images:
                if (offset := self._offsets.get(json.dumps(stamp(image)))) is not None:
                    file.seek(offset)
                    yield json.loads(file.readline().partition(b"\t")[2])
