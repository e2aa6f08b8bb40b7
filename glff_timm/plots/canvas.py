"""Pictures are drawn without pyplot, so they need no display and share no state."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.figure import Figure

from glff_timm.errors import GlffError
from glff_timm.storage import replacing

_FORMATS = ("png", "jpg", "jpeg", "svg", "pdf", "webp")
# Matplotlib's own font, and then those with which Linux, macOS and Windows draw Asian scripts.
_FAMILIES = (
    *("DejaVu Sans", "Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai"),
    *("Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
)


@cache
def _fonts() -> dict[str, set[int]]:
    """The characters of each family that is installed."""
    installed = font_manager.get_font_names()
    return {
        family: set(font_manager.get_font(font_manager.findfont(family)).get_charmap())
        for family in _FAMILIES
        if family in installed
    }


def picture_format(path: Path) -> str:
    if (kind := path.suffix[1:].lower()) not in _FORMATS:
        raise GlffError(f'cannot draw "{path}". End its name in one of: {", ".join(_FORMATS)}.')
    return kind


@contextmanager
def canvas(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of this size in inches, and save it. Dollar signs in its text stay text."""
    kind = picture_format(path)
    with mpl.rc_context({"text.parse_math": False, "font.size": 9, "font.family": [*_fonts()]}):
        figure = Figure((width, height), layout="constrained")
        yield figure
        with replacing(path) as temporary:
            figure.savefig(temporary, format=kind, dpi=110, bbox_inches="tight")


def _drawable(char: str) -> str:
    if not char.isprintable():
        return " "
    return char if any(ord(char) in font for font in _fonts().values()) else ascii(char)[1:-1]


def caption(text: object, most: int = 30) -> str:
    """A label on one line, short enough for a picture. What no font has is spelled out."""
    line = "".join(map(_drawable, str(text)))
    return line if len(line) <= most else line[: most - 1] + "…"
