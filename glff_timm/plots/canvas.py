"""Pictures are drawn without pyplot, so they need no display and share no state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from glff_timm.errors import GlffError
from glff_timm.storage import replacing

_FORMATS = ("png", "jpg", "jpeg", "svg", "pdf", "webp")


def picture_format(path: Path) -> str:
    if (kind := path.suffix[1:].lower()) not in _FORMATS:
        raise GlffError(f'cannot draw "{path}". End its name in one of: {", ".join(_FORMATS)}.')
    return kind


@contextmanager
def canvas(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of this size in inches, and save it. Dollar signs in its text stay text."""
    kind = picture_format(path)
    with mpl.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure((width, height), layout="constrained")
        yield figure
        with replacing(path) as temporary:
            figure.savefig(temporary, format=kind, dpi=110, bbox_inches="tight")


def caption(text: object, most: int = 30) -> str:
    """A label on one line, short enough for a picture."""
    line = "".join(char if char.isprintable() else " " for char in str(text))
    return line if len(line) <= most else line[: most - 1] + "…"
