"""glff predict"""

import hashlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import tyro

from glff_timm.classifier.few_shot import FewShotClassifier
from glff_timm.cli.classifier_options import WithClassifier
from glff_timm.cli.journal import Journal
from glff_timm.cli.rows import Format, Row, write_rows
from glff_timm.cli.sorting import Sorter
from glff_timm.cli.terminal import OptionalOutputFile, check_output, complain, images_under, parse
from glff_timm.data.images import ImageError
from glff_timm.errors import GlffError, require_at_least
from glff_timm.progress import progress_bar
from glff_timm.storage import replacing

_BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".json": "json"}
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".tsv", ".jsonl", ".parquet")


@dataclass(frozen=True, kw_only=True)
class Options(WithClassifier):
    """Classify images. With --output, the same command resumes a stopped run."""

    paths: tyro.conf.Positional[tuple[Path, ...]]
    """Image files, and folders to search."""
    format: Format | None = None
    """By default a table, or what the output's name ends in."""
    output: OptionalOutputFile = None
    """Write the rows to this file."""
    top: int = 1
    """Give this many of the likeliest labels."""
    unknown: float | None = None
    """Answer "unknown" for images far from every class, at the cost of doing so for this share
    (such as 0.05) of those that belong to one."""
    copy_to: Path | None = None
    """Copy each image into a folder for its class, under this one."""
    overwrite: bool = False
    """Replace the output if it exists."""

    def __post_init__(self) -> None:
        require_at_least(1, top=self.top)
        check_output(self.output, self.classifier, *self.paths)
        if self.output and not self.format and self.output.suffix.lower() in _OTHER_FORMATS:
            raise GlffError(f'cannot write "{self.output}". End its name in .csv, .json or .txt.')
        if self.output and self.output.exists() and not self.overwrite:
            raise GlffError(f'"{self.output}" exists. Name another file, or pass --overwrite.')


@contextmanager
def _classifying(
    classifier: FewShotClassifier, images: list[Path], options: Options, failed: list[Path]
) -> Iterator[Iterator[Row]]:
    def rows() -> Iterator[Row]:
        answers = classifier.stream(images, options.top, options.unknown)
        for done, (image, answer) in enumerate(zip(images, answers, strict=True), 1):
            if isinstance(answer, ImageError):
                complain(f"error: {answer}")
                failed.append(image)
            else:
                top = [(label, round(share, 6)) for label, share in answer.top]
                yield {
                    "path": str(image),
                    "label": answer.label,
                    "probability": top[0][1],
                    "top": top,
                }
            show(done)

    with progress_bar("Classifying", len(images)) as show:
        yield rows()


def _copied(rows: Iterable[Row], root: Path | None) -> Iterator[Row]:
    sorter = Sorter(root) if root else None
    for row in rows:
        if sorter:
            sorter.copy(Path(row["path"]), row["label"])
        yield row


def _identity(options: Options) -> dict[str, object]:
    with options.classifier.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"classifier": digest, "top": options.top, "unknown": options.unknown}


def run(arguments: Sequence[str]) -> int:
    options = parse(Options, "predict", arguments)
    images = images_under(options.paths, skip=options.copy_to)
    classifier, output = options.load(), options.output
    if options.unknown is not None:
        classifier.fitted.threshold(options.unknown)
    if options.copy_to:
        options.copy_to.mkdir(parents=True, exist_ok=True)
    form = options.format or _BY_SUFFIX.get(output.suffix.lower() if output else "", "table")
    layout = form, classifier.classes, min(options.top, len(classifier.classes))
    failed: list[Path] = []
    if output:
        journal = Journal(output, _identity(options), options.overwrite)
        rest = [image for image in images if not journal.has(image)]
        if len(rest) < len(images):
            complain(f"Resuming: {len(images) - len(rest)} of {len(images)} images are done.")
        with _classifying(classifier, rest, options, failed) as rows:
            journal.record(rows)
        with (
            replacing(output) as temporary,
            temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
        ):
            write_rows(_copied(journal.rows(images), options.copy_to), file, *layout)
        journal.path.unlink()
    else:
        with _classifying(classifier, images, options, failed) as rows:
            write_rows(_copied(rows, options.copy_to), sys.stdout, *layout)
    if failed:
        complain(f"error: {len(failed)} of {len(images)} images could not be read.")
    return 1 if failed else 0
