"""Labelled images from a folder, a CSV or lists."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from glff_timm.data.folders import mention_passed_over, read_class_folders
from glff_timm.data.images import ImageSource, several
from glff_timm.data.spreadsheet import read_path_labels
from glff_timm.errors import GlffError, listing

Label = str | int | float | bool
Source = str | os.PathLike[str] | Iterable[ImageSource]


def as_label(value: Any) -> Label:
    """A label that a file can hold and give back."""
    if isinstance(value, np.generic | np.ndarray | Tensor) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Label) or (isinstance(value, float) and not math.isfinite(value)):
        raise GlffError(f"a label must be text or a finite number, not {value!r}.")
    return value


def _read_csv(file: Path) -> tuple[list[Path], list[str]]:
    """Paths are relative to the CSV's folder or, if more are found there, to the current one."""
    rows = list(dict.fromkeys(read_path_labels(file)))
    absent = {
        base: [path for path, _ in rows if not (base / path).is_file()]
        for base in (file.parent, Path())
    }
    base = min(absent, key=lambda base: len(absent[base]))
    if absent[base]:
        raise GlffError(
            f'"{file}" lists files that are not there: {listing(absent[base])}. '
            "Give paths from the CSV's folder, or absolute ones."
        )
    return [base / path for path, _ in rows], [label for _, label in rows]


@dataclass(frozen=True)
class Examples:
    images: Sequence[ImageSource]
    labels: Sequence[Label]

    @classmethod
    def read(cls, source: Source | Examples, labels: Iterable[Any] | None = None) -> Examples:
        if isinstance(source, Examples):
            return source
        if not isinstance(source, str | os.PathLike):
            if labels is None or isinstance(labels, str) or not isinstance(source, Iterable):
                raise GlffError("give a list of images and a list with a label for each.")
            images, given = list(several(source)), [as_label(label) for label in labels]
            if len(images) != len(given):
                raise GlffError(f"there are {len(images)} images, but {len(given)} labels.")
            return cls(images, given)
        if labels is not None:
            raise GlffError("labels go with a list of images. A folder or a CSV holds its own.")
        if Path(source).is_file():
            return cls(*_read_csv(Path(source)))
        found = read_class_folders(Path(source))
        mention_passed_over(found.passed_over)
        return cls(found.images, found.names)
