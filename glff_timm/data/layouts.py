"""The ways in which people hold a benchmark. Each reader returns nothing if it is not its own.

Within a class, images are in order of file name, or as stored where they have no names.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from glff_timm.data.archives import CIFAR, CUB
from glff_timm.data.folders import SPLIT_FOLDERS, find_images, subfolders
from glff_timm.data.images import Encoded, ImageSource
from glff_timm.data.labelled import LabelledImages
from glff_timm.data.pickles import read_pickle
from glff_timm.data.spreadsheet import read_path_labels

_MAX_DEPTH = 3
_PICKLE_STEMS = {
    "mini_imagenet": "miniImageNet_category_split",
    "fc100": "FC100",
    "cifar_fs": "CIFAR_FS",
}


@dataclass(frozen=True)
class Wanted:
    root: Path
    benchmark: str
    split: str
    classes: frozenset[str]
    box_crops: bool

    def first_file(self, *names: str) -> Path | None:
        return next((self.root / name for name in names if (self.root / name).is_file()), None)

    def inside(self, folder: str) -> Path:
        """An archive's folder, whether the root is that folder or holds it."""
        return self.root / folder if (self.root / folder).is_dir() else self.root


Layout = Callable[[Wanted], LabelledImages | None]


def _grouped(labels: Iterable[Any], images: Iterable[ImageSource]) -> LabelledImages:
    by_class = defaultdict(list)
    for label, image in zip(labels, images, strict=True):
        by_class[str(label) if isinstance(label, str) else f"#{label:04}"].append(image)
    return LabelledImages(dict(by_class))


def _by_name(rows: Iterable[tuple[str, str, ImageSource]]) -> LabelledImages:
    """Group rows of (file name, class, image)."""
    ordered = sorted(rows, key=lambda row: row[0])
    return _grouped((row[1] for row in ordered), (row[2] for row in ordered))


def cifar_archive(wanted: Wanted) -> LabelledImages | None:
    folder = wanted.inside(CIFAR.folder)
    if not all((folder / name).is_file() for name in ("meta", "train", "test")):
        return None
    names = read_pickle(folder / "meta")["fine_label_names"]
    return _by_name(
        (file, names[label], pixels.reshape(3, 32, 32).transpose(1, 2, 0))
        for part in (read_pickle(folder / "train"), read_pickle(folder / "test"))
        for file, label, pixels in zip(
            part["filenames"], part["fine_labels"], part["data"], strict=True
        )
        if names[label] in wanted.classes
    )


def cub_archive(wanted: Wanted) -> LabelledImages | None:
    folder = wanted.inside(CUB.folder)
    if not (folder / "bounding_boxes.txt").is_file():
        return None
    boxes = {
        int(number): (round(x), round(y), round(x + width), round(y + height))
        for number, x, y, width, height in np.loadtxt(folder / "bounding_boxes.txt", ndmin=2)
    }
    rows = []
    for line in (folder / "images.txt").read_text(encoding="utf-8").splitlines():
        number, path = line.split()
        if (name := path.partition("/")[0]) in wanted.classes:
            box = boxes[int(number)] if wanted.box_crops else None
            rows.append((path, name, Encoded(folder / "images" / path, box)))
    return _by_name(rows)


def csv_and_flat_folder(wanted: Wanted) -> LabelledImages | None:
    table = wanted.first_file(f"{wanted.split}.csv", f"split/{wanted.split}.csv")
    folder = wanted.root / "images"
    if not table or not folder.is_dir():
        return None
    rows = [(name, label, folder / name) for name, label in read_path_labels(table)]
    return _by_name(rows) if rows[0][2].is_file() else None


def learn2learn_cache(wanted: Wanted) -> LabelledImages | None:
    splits = ("val", "validation") if wanted.split == "val" else (wanted.split,)
    if not (file := wanted.first_file(*(f"mini-imagenet-cache-{split}.pkl" for split in splits))):
        return None
    data = read_pickle(file)
    rows = [(name, index) for name, indices in data["class_dict"].items() for index in indices]
    return _grouped((name for name, _ in rows), (data["image_data"][index] for _, index in rows))


def metaoptnet_pickle(wanted: Wanted) -> LabelledImages | None:
    stem = f"{_PICKLE_STEMS[wanted.benchmark]}_{wanted.split}"
    if not (file := wanted.first_file(f"{stem}.pickle", f"{stem}_phase_train.pickle")):
        return None
    data = read_pickle(file)
    names = {label: name for name, label in data.get("catname2label", {}).items()}
    return _grouped((names.get(label, label) for label in data["labels"]), data["data"])


def tiered_arrays(wanted: Wanted) -> LabelledImages | None:
    table = wanted.first_file(f"{wanted.split}_labels.pkl")
    file = wanted.first_file(f"{wanted.split}_images_png.pkl", f"{wanted.split}_images.npz")
    if not (table and file):
        return None
    labels = read_pickle(table)
    labels = labels["label_specific"] if "label_specific" in labels else labels["labels"]
    if file.suffix == ".npz":
        with np.load(file) as arrays:
            return _grouped(labels, arrays["images"])
    files = read_pickle(file)
    # Each array is dropped as its bytes are made, so the images are in memory once.
    files.reverse()
    return _grouped(labels, (Encoded(bytes(files.pop())) for _ in range(len(files))))


def _folders_named(classes: frozenset[str], folder: Path, depth: int) -> Iterator[Path]:
    for child in subfolders(folder):
        # CIFAR-100 has a class named "train".
        if child.name in classes and not (child.name in SPLIT_FOLDERS and subfolders(child)):
            yield child
        elif depth > 1:
            yield from _folders_named(classes, child, depth - 1)


def class_folders(wanted: Wanted) -> LabelledImages | None:
    """Class folders near the root. Those of one name, as under train and test, are merged."""
    for depth in range(1, _MAX_DEPTH + 1):
        folders = list(_folders_named(wanted.classes, wanted.root, depth))
        if folders:
            found = [(folder.name, find_images([folder])) for folder in folders]
            rows = ((path.name, name, path) for name, files in found for path in files.images)
            others = [path for _, files in found for path in files.passed_over]
            return LabelledImages(_by_name(rows).by_class, others)
    return None
