"""A classifier's answers on labelled photos, none of them from having seen the photo."""

from dataclasses import dataclass

from glff_timm.classifier.examples import Examples
from glff_timm.classifier.few_shot import FewShotClassifier
from glff_timm.data.survey import checked_digests
from glff_timm.errors import GlffError


@dataclass(frozen=True)
class Answers:
    """Labels are text here, since a folder's names are."""

    truth: list[str]
    predicted: list[str]
    held_out: int
    """Photos that are the classifier's own examples, and got their leave-one-out answer."""
    left_out: int
    """Its own examples that have no such answer."""


def answer_labelled(classifier: FewShotClassifier, examples: Examples) -> Answers:
    digests = checked_digests(examples.images)
    support, held = classifier.fitted.support, classifier.fitted.held_out
    own = dict.fromkeys(example.digest for example in support.examples)
    for row, predicted in zip(held.rows.tolist(), held.predicted.tolist(), strict=True):
        own[support.examples[row].digest] = support.classes[predicted]
    new = {d: image for d, image in zip(digests, examples.images, strict=True) if d not in own}
    answers = own | dict(zip(new, classifier.predict(list(new.values())), strict=True))
    pairs = [(label, answers[d]) for label, d in zip(examples.labels, digests, strict=True)]
    kept = [(str(label), str(answer)) for label, answer in pairs if answer is not None]
    if not kept:
        raise GlffError("each photo is the only example of its class. Score other photos.")
    truth, predicted = map(list, zip(*kept, strict=True))
    left_out = len(pairs) - len(kept)
    return Answers(truth, predicted, sum(d in own for d in digests) - left_out, left_out)
