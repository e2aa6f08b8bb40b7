"""The named benchmarks, each checked against its classes and image counts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

from glff_timm.data import layouts
from glff_timm.data.archives import CIFAR, CUB, Archive
from glff_timm.data.labelled import LabelledImages
from glff_timm.data.layouts import Layout, Wanted
from glff_timm.errors import GlffError, listing

Split = Literal["train", "val", "test"]
_SPLITS = ("train", "val", "test")
_IMAGENET = "ImageNet (image-net.org), with the lists at github.com/renmengye/few-shot-ssl-public"


@dataclass(frozen=True)
class Benchmark:
    name: str
    images: tuple[int, int, int]
    """In train, val and test."""
    own_layouts: tuple[Layout, ...]
    """Other benchmarks' are not tried, since their files may lie in the same folder."""
    archive: Archive | None = None
    per_class: int | None = None
    box_crops: bool = False

    def classes(self, split: Split) -> list[str]:
        file = Path(__file__).parent / "splits" / self.name / f"{split}.txt"
        return file.read_text(encoding="utf-8").split()

    @property
    def source(self) -> str:
        if self.archive:
            return f"Pass --download, or get it from {self.archive.url}"
        return f"It is made from {_IMAGENET}"

    def load(self, root: Path, split: Split, box_crops: bool | None = None) -> LabelledImages:
        """The split's images, from whichever layout lies in `root`."""
        if not root.is_dir():
            raise GlffError(f'there is no folder at "{root}". Check --data-root. {self.source}')
        crops = self.box_crops if box_crops is None else box_crops
        wanted = Wanted(root, self.name, split, frozenset(self.classes(split)), crops)
        for layout in (*self.own_layouts, layouts.csv_and_flat_folder, layouts.class_folders):
            try:
                found = layout(wanted)
            except GlffError:
                raise
            except (KeyError, IndexError, TypeError, ValueError, BadZipFile) as error:
                raise GlffError(
                    f'the files of {self.name} in "{root}" are damaged ({error!r}). {self.source}'
                ) from error
            if found:
                break
        if problem := self._problem(found or LabelledImages({}), split):
            raise GlffError(f'{self.name} {split} in "{root}" {problem}. {self.source}')
        if box_crops is not None and layout is not layouts.cub_archive:
            raise GlffError("only the official CUB layout has boxes. Leave out --box-crops.")
        assert found
        return found

    def _problem(self, found: LabelledImages, split: Split) -> str | None:
        classes, counts = self.classes(split), {k: len(v) for k, v in found.by_class.items()}
        numbered = counts and all(name.startswith("#") for name in counts)
        if not numbered and (missing := [name for name in classes if name not in counts]):
            return f"lacks {len(missing)} of its {len(classes)} classes: {listing(missing)}"
        if len(counts) != len(classes):
            return f"has {len(counts)} classes, not {len(classes)}"
        wrong = [f"{name} has {n}" for name, n in counts.items() if n != (self.per_class or n)]
        if wrong:
            return f"needs {self.per_class} images a class, but {listing(wrong)}"
        if (total := sum(counts.values())) != (expected := self.images[_SPLITS.index(split)]):
            return f"has {total:,} images, not {expected:,}"
        return None


_CIFAR_LAYOUTS = (layouts.cifar_archive, layouts.metaoptnet_pickle)
_MINI_LAYOUTS = (layouts.learn2learn_cache, layouts.metaoptnet_pickle)
BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in (
        Benchmark("fc100", (36_000, 12_000, 12_000), _CIFAR_LAYOUTS, CIFAR, 600),
        Benchmark("cifar_fs", (38_400, 9_600, 12_000), _CIFAR_LAYOUTS, CIFAR, 600),
        Benchmark("mini_imagenet", (38_400, 9_600, 12_000), _MINI_LAYOUTS, None, 600),
        Benchmark("tiered_imagenet", (448_695, 124_261, 206_209), (layouts.tiered_arrays,)),
        Benchmark("cub_chen", (5_885, 2_950, 2_953), (layouts.cub_archive,), CUB),
        Benchmark("cub_feat", (5_891, 2_932, 2_965), (layouts.cub_archive,), CUB, box_crops=True),
    )
}
