"""Which regions decided a prediction, found by hiding each in turn."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageStat

from glff_timm.classifier.examples import Label
from glff_timm.classifier.few_shot import FewShotClassifier
from glff_timm.classifier.support import Example
from glff_timm.data.images import ImageSource, open_image

# A hidden patch is two cells wide, and moves by one.
_CELLS = 6
_PICTURE_SIDE = 900


@dataclass(frozen=True)
class Explanation:
    image: Image.Image
    top: list[tuple[Label, float]]
    evidence: np.ndarray
    """(cells, cells): how much of the lead over the other classes goes when a cell is hidden."""
    nearest: list[tuple[Example, float]]


def explain(classifier: FewShotClassifier, source: ImageSource, examples: int = 4) -> Explanation:
    top = classifier.predict_top([source])[0]
    image = open_image(source, _PICTURE_SIDE)
    image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    colour = tuple(round(value) for value in ImageStat.Stat(image).mean)
    places = list(np.ndindex(_CELLS - 1, _CELLS - 1))
    pictures = [image] + [image.copy() for _ in places]
    for picture, (row, column) in zip(pictures[1:], places, strict=True):
        corners = np.array([[column, row], [column + 2, row + 2]]) * image.size // _CELLS
        picture.paste(colour, tuple(corners.flatten().tolist()))
    similarities = classifier.similarities(pictures).numpy()
    best = classifier.classes.index(top[0][0])
    lead = similarities[:, best] - np.delete(similarities, best, axis=1).max(axis=1)
    sums, counts = np.zeros((2, _CELLS, _CELLS))
    for (row, column), loss in zip(places, lead[0] - lead[1:], strict=True):
        sums[row : row + 2, column : column + 2] += loss
        counts[row : row + 2, column : column + 2] += 1
    known = classifier.fitted.support.examples
    nearest = [
        (known[row], cosine) for row, cosine in classifier.nearest_examples(source, examples)
    ]
    return Explanation(image, top, sums / counts, nearest)
