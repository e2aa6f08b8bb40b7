"""glff convert"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from glff_timm.checkpoints import save_model
from glff_timm.cli.terminal import OutputFile, parse, say
from glff_timm.convert import load_foreign
from glff_timm.errors import GlffError


@dataclass(frozen=True, kw_only=True)
class Options:
    """Put fusion on another project's ResNet-12 checkpoint. No pickled code is run."""

    checkpoint: tyro.conf.Positional[Path]
    """The .pth or .pt file."""
    origin: str
    """feat, rfs, deepemd, frn, meta_baseline, easy, or easy_imagenet_statistics."""
    output: OutputFile
    """A new folder for the model."""
    size: int | None = None
    """Side of the images that it was trained on, if not the project's usual 84 or 80."""


def run(arguments: Sequence[str]) -> None:
    options = parse(Options, "convert", arguments)
    if options.output.is_file() or any(options.output.glob("*")):
        raise GlffError(f'"{options.output}" is not an empty folder. Name a new one.')
    model = load_foreign(options.checkpoint, options.origin, options.size)
    save_model(model, options.output, origin=options.origin)
    say(f"Saved {options.output}. Fit its fusion with: glff adapt --model {options.output} ...")
