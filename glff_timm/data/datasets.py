"""What `--dataset` names: a benchmark, a folder of class folders, or the demonstration."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

from glff_timm.data.benchmarks import BENCHMARKS, Split
from glff_timm.data.folders import (
    SPLIT_FOLDERS,
    mention_passed_over,
    read_class_folders,
    subfolders,
)
from glff_timm.data.labelled import LabelledImages
from glff_timm.errors import GlffError, listing

DEMO = "digits"
_DEMO_IMAGES = 20


def _digits() -> LabelledImages:
    from sklearn.datasets import load_digits  # Slow to import, and needed only here.

    digits = load_digits()
    by_class = {str(d): list(digits.images[digits.target == d] / 16) for d in digits.target_names}
    return LabelledImages(by_class).capped(_DEMO_IMAGES)


@dataclass(frozen=True)
class Dataset:
    """Which images to use."""

    dataset: str = DEMO
    """fc100, cifar_fs, mini_imagenet, tiered_imagenet, cub_chen, cub_feat, or a folder of
    class folders. digits is a demonstration."""
    data_root: Path | None = None
    """Where a benchmark lies. Without it, CIFAR-100 or CUB is downloaded to your data folder."""
    download: bool = False
    """Download the official archive into --data-root."""
    box_crops: bool | None = None
    """Crop the official CUB photos to their boxes. By default cub_feat does, cub_chen does not."""

    @property
    def name(self) -> str:
        """The data's name, without the path to it."""
        return self.dataset if self._is_named else Path(self.dataset).resolve().name

    @property
    def _is_named(self) -> bool:
        return self.dataset in (DEMO, *BENCHMARKS)

    def _split_folders(self) -> dict[str, Path]:
        if not Path(self.dataset).is_dir():
            raise GlffError(
                f'"{self.dataset}" is not a folder or a benchmark. '
                f"Check the path, or choose from: {', '.join(BENCHMARKS)}."
            )
        folders = subfolders(Path(self.dataset))
        splits = {SPLIT_FOLDERS.get(folder.name.lower(), ""): folder for folder in folders}
        return {} if "" in splits else splits

    @property
    def has_splits(self) -> bool:
        return self.dataset != DEMO and (self._is_named or bool(self._split_folders()))

    def load(self, split: Split) -> LabelledImages:
        """One split. Data that has no splits comes whole."""
        benchmark_only = self.data_root or self.download or self.box_crops is not None
        if benchmark_only and self.dataset not in BENCHMARKS:
            raise GlffError(
                "--data-root, --download and --box-crops need --dataset to name a benchmark: "
                f"{', '.join(BENCHMARKS)}."
            )
        if self.dataset == DEMO:
            return _digits()
        if benchmark := BENCHMARKS.get(self.dataset):
            root = self.data_root or platformdirs.user_data_path("glff-timm") / "data"
            if benchmark.archive:
                benchmark.archive.unpack(root, self.download or not self.data_root)
            return benchmark.load(root, split, self.box_crops)
        splits = self._split_folders()
        if splits and split not in splits:
            raise GlffError(
                f'"{self.dataset}" has no {split} folder. '
                f'Name a folder of class folders, such as "{min(splits.values())}".'
            )
        return read_class_folders(splits.get(split, Path(self.dataset)))

    def base_and_validation(self, seed: int) -> tuple[LabelledImages, LabelledImages]:
        """Images of disjoint classes. Without splits, a seeded fifth of the classes validate."""
        if self.has_splits:
            base, validation = self.load("train"), self.load("val")
            shared = [c for c in base.classes if c in validation.by_class and not self._is_named]
            if shared:
                raise GlffError(
                    f"few-shot validation needs unseen classes, but train and val both hold "
                    f"{listing(shared)}. Name the train folder alone, and its classes are split."
                )
        else:
            whole = self.load("train")
            classes = np.random.default_rng(seed).permutation(whole.classes).tolist()
            held = max(len(classes) // 5, min(5, len(classes) // 2))
            base, validation = whole.only(classes[held:]), whole.only(classes[:held])
        if min(len(base.classes), len(validation.classes)) < 2:
            raise GlffError("training needs 2 base and 2 validation classes. Add classes.")
        both = {**base.by_class, **validation.by_class}
        if small := [name for name, images in both.items() if len(images) < 6]:
            raise GlffError(f"training needs 6 images a class, but {listing(small)} has fewer.")
        mention_passed_over(sorted({*base.passed_over, *validation.passed_over}))
        return base, validation
