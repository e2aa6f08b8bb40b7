"""The encoded examples, in an order that does not depend on how they arrived."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from glff_timm.classifier.examples import Examples, Label
from glff_timm.data.images import ImageSource, content_digest, describe
from glff_timm.data.survey import checked_digests
from glff_timm.encoding.encoder import Encoder
from glff_timm.errors import GlffError


class Example(NamedTuple):
    label: Label
    digest: str
    path: str | None
    """As it was given. None for an image in memory."""
    file: Path | None = None
    """The same, but absolute, since the current folder may change."""

    @classmethod
    def of(cls, label: Label, digest: str, image: ImageSource | None) -> Example:
        if isinstance(image, str | os.PathLike):
            return cls(label, digest, os.fspath(image), Path(image).resolve())
        return cls(label, digest, None)

    @property
    def name(self) -> str:
        return self.path or f"<image {self.digest[:8]}>"


def _rank(label: Label) -> tuple[bool, Label]:
    """Numbers sort before text."""
    return isinstance(label, str), label


@dataclass(frozen=True)
class Support:
    examples: list[Example]
    features: Tensor
    """(examples, views, dim)"""

    @classmethod
    def encode(cls, given: Examples, encoder: Encoder) -> Support:
        digests = checked_digests(given.images)
        examples = list(map(Example.of, given.labels, digests, given.images, strict=True))
        return cls(examples, encoder.view_features(given.images)).keeping(range(len(examples)))

    def keeping(self, rows: Iterable[int]) -> Support:
        order = sorted(rows, key=lambda r: (_rank(self.examples[r].label), self.examples[r].digest))
        return Support([self.examples[row] for row in order], self.features[order])

    def joined(self, other: Support) -> Support:
        both = Support(self.examples + other.examples, torch.cat([self.features, other.features]))
        return both.keeping(range(len(both.examples)))

    def rows_of(self, image: ImageSource) -> list[int]:
        """The examples with this path or, if there are none, with this content."""
        rows = []
        if isinstance(image, str | os.PathLike):
            wanted = Path(image).resolve()
            rows = [row for row, example in enumerate(self.examples) if example.file == wanted]
        if not rows:
            digest = content_digest(image)
            rows = [row for row, example in enumerate(self.examples) if example.digest == digest]
        if not rows:
            raise GlffError(f'"{describe(image)}" is not one of the examples.')
        return rows

    @cached_property
    def classes(self) -> list[Label]:
        return list(dict.fromkeys(example.label for example in self.examples))

    @cached_property
    def targets(self) -> Tensor:
        """The index in `classes` of each example's label."""
        index = {label: number for number, label in enumerate(self.classes)}
        return torch.tensor([index[example.label] for example in self.examples])
