"""Reading options and writing text. Names and labels are shown as text, whatever they hold."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import tyro
from rich.cells import cell_len, set_cell_size

from glff_timm import distributed
from glff_timm.data.folders import find_images, mention_passed_over
from glff_timm.errors import GlffError, listing
from glff_timm.progress import STDERR
from glff_timm.storage import FileFormat, check_target

OutputFile = Annotated[Path, tyro.conf.arg(aliases=["-o"])]
OptionalOutputFile = Annotated[Path | None, tyro.conf.arg(aliases=["-o"])]
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def parse[T](kind: type[T], command: str, arguments: Sequence[str], default: T | None = None) -> T:
    # tyro would show a GlffError as a parsing error, so the options are checked after it.
    with patch.object(kind, "__post_init__", lambda _: None, create=True):
        options = tyro.cli(
            kind,
            prog=f"glff {command}",
            args=list(arguments),
            default=tyro.MISSING_NONPROP if default is None else default,
        )
    return replace(options)  # type: ignore[type-var]


def plain(text: object) -> str:
    """Spell out the characters that a terminal would act on."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(text: str = "") -> None:
    if distributed.rank() == 0:
        print("\n".join(map(plain, text.split("\n"))), flush=True)


def complain(text: str) -> None:
    STDERR.print(plain(text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(map(set_cell_size, line, widths, strict=True)).rstrip())


def images_under(paths: Sequence[Path], skip: Path | None = None) -> list[Path]:
    """Each image once, leaving out what a search finds in the folder `skip`."""
    found = find_images(paths)
    mention_passed_over(found.passed_over)
    images = list(dict.fromkeys(found.images))
    if skip and not any(path.resolve().is_relative_to(skip.resolve()) for path in paths):
        images = [
            path for path in images if not path.parent.resolve().is_relative_to(skip.resolve())
        ]
    if not images:
        raise GlffError(f"there are no images in {listing(paths) or 'the paths'}. Name some.")
    return images


def check_output(path: Path | None, *inputs: object, kind: FileFormat | None = None) -> None:
    """Find out before the long work that its result could not, or must not, be written."""
    if path is None:
        return
    files = (source for source in inputs if isinstance(source, Path) and source.exists())
    if path.exists() and any(map(path.samefile, files)):
        raise GlffError(f'"{path}" is an input. Name another file for the output.')
    check_target(path, kind.name if kind else "output")
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise GlffError(f'cannot write in "{parent}". Choose another place for the output.')
