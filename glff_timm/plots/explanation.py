"""An image, the regions that decided its class, and its nearest examples."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from glff_timm.classifier.explanation import Explanation
from glff_timm.classifier.support import Example
from glff_timm.data.images import ImageError, content_digest, open_image
from glff_timm.plots.canvas import canvas, caption


def _photo(example: Example) -> Image.Image | None:
    """A classifier holds no photos, so an example is drawn only while its file is unchanged."""
    with suppress(ImageError):
        if example.file and content_digest(example.file) == example.digest:
            return open_image(example.file, 300)
    return None


def draw_explanation(found: Explanation, path: Path) -> None:
    support = found.evidence.clip(min=0) / max(found.evidence.max(), 1e-9)
    smooth = Image.fromarray(support.astype(np.float32)).resize(
        found.image.size, Image.Resampling.BICUBIC
    )
    light = 0.2 + 0.8 * np.asarray(smooth).clip(0, 1)
    with canvas(path, 9, 6.4) as figure:
        upper, lower = figure.subfigures(2, 1, height_ratios=(3, 2), squeeze=False)[:, 0]
        photo, regions = upper.subplots(1, 2)
        photo.imshow(found.image)
        photo.set_title("\n".join(f"{caption(label)}  {share:.0%}" for label, share in found.top))
        regions.imshow(np.asarray(found.image) / 255 * light[..., None])
        regions.set_title("Bright: hiding it weakens the answer")
        lower.suptitle("Nearest examples")
        panels = lower.subplots(1, len(found.nearest), squeeze=False)[0]
        for axes, (example, cosine) in zip(panels, found.nearest, strict=True):
            axes.set_title(f"{caption(example.label)}\nsimilarity {cosine:.2f}")
            if picture := _photo(example):
                axes.imshow(picture)
            else:
                axes.text(
                    0.5, 0.5, f"{caption(Path(example.name).name)}\n(not at hand)", ha="center"
                )
        for axes in (photo, regions, *panels):
            axes.set_axis_off()
