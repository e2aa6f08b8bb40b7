"""glff export"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from glff_timm.checkpoints import load_model
from glff_timm.classifier.few_shot import FewShotClassifier
from glff_timm.cli.terminal import OutputFile, check_output, parse, say
from glff_timm.errors import GlffError
from glff_timm.export import export_onnx


@dataclass(frozen=True, kw_only=True)
class Options:
    """Write a model or a classifier as one ONNX file, with crops and normalisation inside."""

    source: tyro.conf.Positional[str]
    """A file from glff fit, or a model's name."""
    output: OutputFile
    """The file to write, such as birds.onnx."""
    num_views: int | None = None
    """Crops of each image, for a model."""


def run(arguments: Sequence[str]) -> None:
    options = parse(Options, "export", arguments)
    file = Path(options.source)
    check_output(options.output, file)
    if file.is_file() or file.suffix == ".safetensors":
        if options.num_views:
            raise GlffError("a classifier's views are set by glff fit. Leave out --num-views.")
        export_onnx(FewShotClassifier.load(file, device="cpu"), options.output)
    else:
        export_onnx(load_model(options.source, num_views=options.num_views), options.output)
    say(f"Saved {options.output}")
