"""Finding images in folders."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from glff_timm.data.images import FORMATS, SUFFIXES
from glff_timm.data.labelled import LabelledImages
from glff_timm.errors import GlffError, listing

_CLUTTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin"})
# These look like TIFFs, of which Pillow would read the thumbnail.
_CAMERA_RAW = frozenset({".arw", ".cr2", ".dng", ".nef", ".nrw", ".orf", ".pef", ".rw2", ".srw"})
SPLIT_FOLDERS = {
    **dict.fromkeys(("train", "training", "meta-train"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "meta-val"), "val"),
    **dict.fromkeys(("test", "testing", "meta-test"), "test"),
}


def visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's entries by name, without hidden files and what file managers leave behind."""
    with os.scandir(folder) as entries:
        kept = [e for e in entries if e.name[0] != "." and e.name.lower() not in _CLUTTER]
    return sorted(kept, key=lambda entry: entry.name)


def subfolders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise GlffError(f'there is no folder at "{folder}". Check the path.')
    return [Path(entry) for entry in visible_entries(folder) if entry.is_dir()]


def mention_passed_over(files: Sequence[str]) -> None:
    if files:
        message = "Passed over %d other files: %s"
        logging.getLogger("glff_timm").warning(message, len(files), listing(map(ascii, files), 3))


def _is_image(path: Path) -> bool:
    if path.suffix.lower() in _CAMERA_RAW:
        return False
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        with Image.open(path, formats=FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except OSError, ValueError:
        return False


@dataclass
class Found:
    """The images under some paths, and the other files there."""

    images: list[Path] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)

    def search(self, folder: Path, above: tuple[Path, ...] = ()) -> None:
        real = folder.resolve()
        if real in above:
            return
        for entry in visible_entries(folder):
            path = folder / entry.name
            if entry.is_dir():
                self.search(path, (*above, real))
            elif (entry.is_file() or entry.is_symlink()) and _is_image(path):
                self.images.append(path)
            else:
                self.passed_over.append(str(path))


def find_images(paths: Iterable[Path]) -> Found:
    """Take files as they are, and search folders at every depth, in order of name."""
    found = Found()
    for path in paths:
        if path.is_dir():
            found.search(path)
        elif path.exists():
            found.images.append(path)
        else:
            raise GlffError(f'there is no file or folder at "{path}". Check the path.')
    return found


def read_class_folders(root: Path) -> LabelledImages:
    """One class for each folder in `root`, holding the images at any depth below it."""
    folders = subfolders(root)
    if not folders:
        raise GlffError(f'"{root}" holds no folders. Put the images of each class in a folder.')
    if all(folder.name.lower() in SPLIT_FOLDERS for folder in folders):
        raise GlffError(
            f'"{root}" holds splits ({listing(folder.name for folder in folders)}), not classes. '
            f'Name the one that you mean, such as "{folders[-1]}".'
        )
    found = {folder.name: find_images([folder]) for folder in folders}
    if empty := [name for name, files in found.items() if not files.images]:
        raise GlffError(
            f'no images in class folder {listing(empty)} of "{root}". Add some, or remove it.'
        )
    loose = [entry.path for entry in visible_entries(root) if not entry.is_dir()]
    others = [path for files in found.values() for path in files.passed_over]
    return LabelledImages({name: files.images for name, files in found.items()}, loose + others)
