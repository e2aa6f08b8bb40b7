"""Images with their classes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from glff_timm.data.images import ImageSource


@dataclass(frozen=True)
class LabelledImages:
    """Each class's images, the classes sorted by name."""

    by_class: Mapping[str, Sequence[ImageSource]]
    passed_over: Sequence[str] = ()
    """Files that lay among the images and were not taken."""

    @property
    def classes(self) -> list[str]:
        return sorted(self.by_class)

    @property
    def images(self) -> list[ImageSource]:
        return [image for name in self.classes for image in self.by_class[name]]

    @property
    def names(self) -> list[str]:
        """The class of each image."""
        return [name for name in self.classes for _ in self.by_class[name]]

    @property
    def labels(self) -> Tensor:
        """The index in `classes` of each image's class."""
        return torch.repeat_interleave(torch.tensor([len(self.by_class[c]) for c in self.classes]))

    def only(self, classes: Iterable[str]) -> LabelledImages:
        return LabelledImages({name: self.by_class[name] for name in classes}, self.passed_over)

    def capped(self, most: int | None) -> LabelledImages:
        """At most `most` images of each class, evenly spaced, since neighbours are often alike."""
        if most is None:
            return self
        kept = {}
        for name, images in self.by_class.items():
            count = min(most, len(images))
            kept[name] = [images[index * len(images) // count] for index in range(count)]
        return LabelledImages(kept, self.passed_over)
