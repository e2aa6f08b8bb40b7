"""CSV files of paths and labels, as people save them and as we write them."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from glff_timm.errors import GlffError

_PATH_HEADERS = ("path", "filepath", "file", "filename", "image", "imagepath")
_LABEL_HEADERS = ("label", "class", "category", "classname")
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would take for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _from_text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _column(cells: list[str], headers: tuple[str, ...]) -> int | None:
    names = [re.sub(r"[\s_-]", "", cell.lower()) for cell in cells]
    found = next((header for header in headers if header in names), None)
    if found and names.count(found) > 1:
        raise GlffError(f'the CSV has two columns named "{found}". Rename one.')
    return names.index(found) if found else None


def _find_header(file: Path, lines: list[str]) -> tuple[int, str, int, int]:
    """The header's line, the delimiter, and the columns of the path and the label."""
    for number, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            path, label = _column(cells, _PATH_HEADERS), _column(cells, _LABEL_HEADERS)
            if path is not None and label is not None:
                return number, delimiter, path, label
    raise GlffError(f'"{file}" has no header row. Name two of its columns "path" and "label".')


def _rows(file: Path) -> Iterator[tuple[int, str, str]]:
    with file.open(encoding="utf-8-sig", newline="") as stream:
        lines = list(stream)
    start, delimiter, path, label = _find_header(file, lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    header = next(reader)
    for cells in reader:
        line = start + reader.line_num
        if any(map(str.strip, cells[len(header) :])):
            raise GlffError(
                f'line {line} of "{file}" has more cells than the header. '
                f'Put quotes around a cell that holds "{delimiter}".'
            )
        if any(map(str.strip, cells)) and cells != header:
            cells += [""] * len(header)
            yield line, _from_text(cells[path]).replace("\\", "/"), _from_text(cells[label])


def _one_spelling(labels: set[str]) -> dict[str, str]:
    """Map labels that differ only in their spaces, or in how accents are stored, to one of them."""
    looks = {label: " ".join(unicodedata.normalize("NFC", label).split()) for label in labels}
    chosen = {looks[label]: label for label in sorted(labels, key=lambda x: (x == looks[x], x))}
    return {label: chosen[look] for label, look in looks.items()}


def read_path_labels(file: Path) -> list[tuple[str, str]]:
    """Each row's path, with forward slashes, and its label."""
    try:
        rows = list(_rows(file))
    except UnicodeDecodeError as error:
        raise GlffError(
            f'"{file}" is not UTF-8 text. Save a table as "CSV UTF-8", or name a folder of photos.'
        ) from error
    except csv.Error as error:
        raise GlffError(f'"{file}" is not valid CSV ({error}). Check its quotes.') from error
    for line, path, label in rows:
        if not (path and label):
            lacking = "label" if path else "path"
            raise GlffError(f'line {line} of "{file}" has no {lacking}. Fill it in, or delete it.')
    if not rows:
        raise GlffError(f'"{file}" lists no images. Add a row for each.')
    spelling = _one_spelling({label for *_, label in rows})
    return [(path, spelling[label]) for _, path, label in rows]
