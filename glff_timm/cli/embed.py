"""glff embed"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from glff_timm import distributed
from glff_timm.classifier.few_shot import DEFAULT_MODEL
from glff_timm.cli.terminal import OutputFile, check_output, images_under, parse, say
from glff_timm.data.survey import check_images
from glff_timm.encoding.options import Compute
from glff_timm.errors import GlffError
from glff_timm.evaluation.provenance import describe_encoder
from glff_timm.storage import FileFormat

EMBEDDINGS = FileFormat("embeddings", 1)


@dataclass(frozen=True, kw_only=True)
class Options(Compute):
    """Write the embeddings of images, with their paths, as one safetensors file."""

    paths: tyro.conf.Positional[tuple[Path, ...]]
    """Image files, and folders to search."""
    output: OutputFile
    """The file to write, such as photos.safetensors."""
    model: str = DEFAULT_MODEL
    """Any timm name. glff_resnet12 needs no download."""
    num_views: int | None = None
    """Crops of each image. With a plain backbone, this adds fusion."""


def run(arguments: Sequence[str]) -> None:
    options = parse(Options, "embed", arguments)
    if options.output.suffix != ".safetensors":
        raise GlffError(f'embeddings are safetensors. Name "{options.output.stem}.safetensors".')
    check_output(options.output, kind=EMBEDDINGS)
    images = images_under(options.paths)
    check_images(images)
    encoder = options.encoder(options.model, num_views=options.num_views)
    embeddings = distributed.map_shared(encoder.embed, images)
    if distributed.rank() == 0:
        model = {"name": options.model} | describe_encoder(encoder)
        details = {"paths": [str(path) for path in images], "model": model}
        EMBEDDINGS.write(options.output, {"embeddings": embeddings}, details)
    say(f"Saved {options.output}: {len(images)} images, {embeddings.shape[1]} dimensions.")
