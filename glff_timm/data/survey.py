"""Reading every image once, so that a bad one is found before the long work."""

import hashlib
import statistics
from collections.abc import Sequence
from typing import Any

from glff_timm.data.images import ImageSource, content_digest, open_image
from glff_timm.data.labelled import LabelledImages
from glff_timm.data.prefetch import map_threaded


def _inspect(image: ImageSource) -> tuple[Any, ...]:
    return content_digest(image), *open_image(image, 1).info["full_size"]


def check_images(images: Sequence[ImageSource]) -> None:
    """Raise the error of the first image that cannot be read."""
    for _ in map_threaded(lambda image: open_image(image, 1).size, images):
        pass


def checked_digests(images: Sequence[ImageSource]) -> list[str]:
    """Each image's content hash, or the error of the first that cannot be read."""
    return [digest for digest, *_ in map_threaded(_inspect, images)]


def survey(data: LabelledImages) -> dict[str, Any]:
    """Counts, the median size, and a fingerprint of the contents and classes in their order."""
    digests, widths, heights = zip(*map_threaded(_inspect, data.images), strict=True)
    return {
        "classes": len(data.classes),
        "images": len(digests),
        "source_resolution": [statistics.median_low(widths), statistics.median_low(heights)],
        "fingerprint": hashlib.sha256(repr((digests, data.labels.tolist())).encode()).hexdigest(),
        "files_passed_over": len(data.passed_over),
    }
