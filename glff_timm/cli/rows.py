"""Predictions as a table, CSV or JSON, written a row at a time."""

import csv
import json
from collections.abc import Iterable
from typing import Any, Literal, TextIO

from rich.cells import cell_len

from glff_timm.cli.terminal import plain
from glff_timm.data.spreadsheet import as_text

UNKNOWN = "(unknown)"
Format = Literal["table", "csv", "json"]
Row = dict[str, Any]
"""`path`, `label` (None for unknown), `probability`, and `top`: pairs of label and probability."""


def _csv(rows: Iterable[Row], out: TextIO, top: int) -> None:
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    ranks = [f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label", "probability")]
    out.write(",".join(["path", "label", "probability", *ranks]) + "\n")
    for row in rows:
        cells = [row["path"], row["label"], row["probability"]]
        cells += [cell for pair in row["top"][1:] for cell in pair]
        writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in cells])
        out.flush()


def _json(rows: Iterable[Row], out: TextIO) -> None:
    out.write("[")
    for index, row in enumerate(rows):
        top = [{"label": label, "probability": share} for label, share in row["top"]]
        out.write(",\n" if index else "\n")
        out.write(json.dumps(row | {"top": top}))
        out.flush()
    out.write("\n]\n")


def _table(rows: Iterable[Row], out: TextIO, labels: Iterable[object]) -> None:
    width = max(cell_len(plain(label)) for label in [UNKNOWN, *labels])
    out.write(f"{'label':{width}}  probability  path\n")
    for row in rows:
        label = plain(UNKNOWN if row["label"] is None else row["label"])
        others = "".join(f"  | {plain(other)} {share:.1%}" for other, share in row["top"][1:])
        padding = " " * (width - cell_len(label))
        out.write(f"{label}{padding}  {row['probability']:11.1%}  {plain(row['path'])}{others}\n")
        out.flush()


def write_rows(
    rows: Iterable[Row], out: TextIO, form: Format, labels: Iterable[object], top: int
) -> None:
    if form == "csv":
        _csv(rows, out, top)
    elif form == "json":
        _json(rows, out)
    else:
        _table(rows, out, labels)
