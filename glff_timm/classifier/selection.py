"""Choosing the blend, the whitening and the temperature from the support set alone.

Each example is scored against prototypes made without it and its twins, in a space that was
whitened without them too.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from glff_timm.classifier.rule import Rule, blend, halves, project_views, whiten
from glff_timm.heads.whitening import Whitening
from glff_timm.models.fusion import Fusion

_FOLDS = 5
_SHRINKAGES = (1.0, 3.0, 10.0, 1000.0)
_LOCAL_WEIGHTS = (0.0, 0.5, 0.8)
_DEFAULT = (3.0, 0.5)
# Where nothing can be held out, crops get no weight: they cost points on tightly framed subjects.
_UNTESTED, _UNTESTED_SCALE = (10.0, 0.0), 16.0
# Another choice must beat the default by this many standard errors.
_EVIDENCE = 1.0
_RIVALS = 50


@dataclass(frozen=True)
class HeldOut:
    """The answers for the examples whose class has another that is not a twin."""

    rows: Tensor
    predicted: Tensor
    confidence: Tensor
    similarity: Tensor
    """To the predicted class."""


@dataclass(frozen=True)
class _Scores:
    """Similarities of held-out examples to their own class and to the nearest others."""

    values: Tensor
    """(examples, 1 + rivals)"""
    classes: Tensor

    def losses(self, scale: Tensor | float) -> Tensor:
        return -(scale * self.values).log_softmax(dim=1)[:, 0]

    def fit_scale(self) -> float:
        """Platt's smoothing keeps the scale finite where every answer is right."""
        doubt = 1 / (len(self.values) + 2)
        wanted = torch.lerp(self.values[:, 0], self.values[:, 1:].amax(dim=1), doubt).mean()
        low, high = math.log(0.1), math.log(1000)
        for _ in range(16):
            middle = (low + high) / 2
            shares = (math.exp(middle) * self.values).softmax(dim=1)
            too_sharp = (shares * self.values).sum(dim=1).mean() > wanted
            low, high = (low, middle) if too_sharp else (middle, high)
        return math.exp(low)


def _centre(views: Tensor) -> Tensor:
    """Half the mean. The whole of it would hide what all classes share, and an outsider lacks."""
    return views.mean(dim=(0, 1)) / 2


def _sums(values: Tensor, index: Tensor) -> Tensor:
    return values.new_zeros(int(index.max()) + 1, *values.shape[1:]).index_add(0, index, values)


def _score(
    support: Tensor, queries: Tensor, rows: Tensor, targets: Tensor, groups: Tensor
) -> _Scores:
    sums, own = _sums(support, targets), targets[rows]
    without = F.normalize(sums[own] - _sums(support, groups)[groups[rows]], dim=-1)
    others = (queries @ F.normalize(sums, dim=-1).T).scatter(1, own[:, None], -math.inf)
    rivals = others.topk(min(_RIVALS, len(sums) - 1), dim=1)
    values = torch.cat([(queries * without).sum(dim=1, keepdim=True), rivals.values], dim=1)
    return _Scores(values, torch.cat([own[:, None], rivals.indices], dim=1))


def _cross_validate(
    views: Tensor, support: Tensor, queries: Tensor, targets: Tensor, groups: Tensor
) -> tuple[Tensor, dict[tuple[float, float], _Scores]]:
    # Groups are numbered class by class, so the folds take from every class in turn.
    testable = groups.bincount()[groups] < targets.bincount()[targets]
    folds = [testable & (groups % _FOLDS == fold) for fold in range(_FOLDS)]
    found: dict[tuple[float, float], list[_Scores]] = {}
    for fold in filter(torch.any, folds):
        rows, centre = fold.nonzero()[:, 0], _centre(views[~fold])
        whitening = Whitening(views[~fold], targets[~fold])
        for shrinkage in _SHRINKAGES:
            matrix = whitening.matrix(shrinkage)
            known, asked = whiten(support, centre, matrix), whiten(queries[rows], centre, matrix)
            for weight in _LOCAL_WEIGHTS:
                scores = _score(blend(known, weight), blend(asked, weight), rows, targets, groups)
                found.setdefault((shrinkage, weight), []).append(scores)
    return torch.cat([fold.nonzero()[:, 0] for fold in folds]), {
        choice: _Scores(torch.cat([s.values for s in parts]), torch.cat([s.classes for s in parts]))
        for choice, parts in found.items()
    }


def _choose(scores: dict[tuple[float, float], _Scores]) -> tuple[float, float]:
    losses = {choice: found.losses(found.fit_scale()) for choice, found in scores.items()}

    def assured_gain(choice: tuple[float, float]) -> tuple[float, bool]:
        gains = losses[_DEFAULT] - losses[choice]
        error = gains.std() / math.sqrt(len(gains))
        return float(gains.mean() - _EVIDENCE * error), choice == _DEFAULT

    return max(losses, key=assured_gain)


@torch.no_grad()
def fit_rule(
    fusion: Fusion, features: Tensor, targets: Tensor, groups: Tensor, query_crops: int
) -> tuple[Rule, HeldOut]:
    """Fit on view features (examples, views, dim). A query will have only `query_crops` crops."""
    views, support = project_views(fusion, features), halves(fusion, features)
    queries = halves(fusion, features[:, : 1 + query_crops])
    rows, scores = _cross_validate(views, support, queries, targets, groups)
    if scores:
        choice = _choose(scores)
        chosen, scale = scores[choice], scores[choice].fit_scale()
    else:
        choice, scale = _UNTESTED, _UNTESTED_SCALE
        chosen = _Scores(torch.empty(0, 2), torch.empty(0, 2, dtype=torch.long))
    shrinkage, weight = choice
    centre, matrix = _centre(views), Whitening(views, targets).matrix(shrinkage)
    prototypes = F.normalize(_sums(blend(whiten(support, centre, matrix), weight), targets), dim=-1)
    similarity, column = chosen.values.max(dim=1)
    predicted = chosen.classes.gather(1, column[:, None])[:, 0]
    confidence = (scale * chosen.values).softmax(dim=1).amax(dim=1)
    rule = Rule(centre, matrix, prototypes, weight, scale)
    return rule, HeldOut(rows, predicted, confidence, similarity)
