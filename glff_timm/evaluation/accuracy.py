"""Accuracy over episodes, with its interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from glff_timm.errors import GlffError, listing, require_at_least
from glff_timm.evaluation.episodes import Episodes, Labels, sample_episodes
from glff_timm.heads.prototype import prototype_logits

Head = Callable[[Tensor, Tensor], Tensor]
# A chunk of episodes this large stays in the processor's cache between gathering and scoring.
_CHUNK_BYTES = {"cpu": 6_000_000}


def _ci95(values: Tensor) -> float:
    return 1.96 * values.std().item() / math.sqrt(len(values))


@dataclass(frozen=True, eq=False)
class Result:
    """Accuracy in percent, and the half-width of its 95% interval over episodes."""

    accuracy: float
    ci95: float
    scores: Tensor = field(repr=False)
    """(episodes,): the accuracy of each."""
    episodes: Episodes = field(repr=False)

    def minus(self, other: Result) -> Result:
        """The paired difference from a result on the same episodes."""
        ours, theirs = self.episodes, other.episodes
        if not (
            torch.equal(ours.support, theirs.support) and torch.equal(ours.query, theirs.query)
        ):
            raise GlffError("the results come from different episodes. Use one seed and protocol.")
        difference = self.scores - other.scores
        return Result(difference.mean().item(), _ci95(difference), difference, ours)


@torch.no_grad()
def score_episodes(features: Tensor, episodes: Episodes, head: Head = prototype_logits) -> Result:
    """Run `head` on every episode of `features` (images, dim)."""
    total, ways, queries = episodes.query.shape
    shots, dim = episodes.support.shape[2], features.shape[1]
    budget = _CHUNK_BYTES.get(features.device.type, 500_000_000)
    chunk = max(1, budget // (ways * (shots + queries) * dim * features.element_size()))
    supports = episodes.support.flatten(1).to(features.device).split(chunk)
    questions = episodes.query.flatten(1).to(features.device).split(chunk)
    # Filled in place: small results kept between large temporaries would fragment the heap.
    answers = torch.empty(total, ways * queries, dtype=torch.long, device=features.device)
    for support, query, answer in zip(supports, questions, answers.split(chunk), strict=True):
        logits = head(
            features.index_select(0, support.flatten()).view(-1, ways, shots, dim),
            features.index_select(0, query.flatten()).view(-1, ways * queries, dim),
        )
        if logits.shape != (*query.shape, ways):
            raise GlffError(
                f"the head returned shape {tuple(logits.shape)}. "
                f"Return (episodes, queries, ways), here {(*query.shape, ways)}."
            )
        answer.copy_(logits.max(dim=-1).indices)
    right = answers.cpu().view(total, ways, queries) == torch.arange(ways)[:, None]
    scores = 100 * right.double().mean(dim=(1, 2))
    return Result(scores.mean().item(), _ci95(scores), scores, episodes)


def evaluate_features(
    features: Tensor | np.ndarray,
    labels: Labels,
    ways: int = 5,
    shots: int = 1,
    queries: int = 15,
    episodes: int = 10_000,
    seed: int = 0,
    head: Head = prototype_logits,
) -> Result:
    """Few-shot accuracy of `features` (images, dim), used as they are, over seeded episodes."""
    if isinstance(features, np.ndarray):
        features = np.require(features, np.float32, ["C", "W"])  # What torch can share.
    features = torch.as_tensor(features).detach().float().contiguous()
    if features.ndim != 2 or len(features) != len(labels):
        raise GlffError(
            f"features must be (images, dim) with one row for each of the {len(labels)} labels, "
            f"not {tuple(features.shape)}."
        )
    if broken := (~features.sum(dim=1).isfinite()).nonzero()[:, 0].tolist():
        raise GlffError(f"features are not finite in row {listing(broken)}. Compute them again.")
    require_at_least(2, episodes=episodes)
    drawn = sample_episodes(labels, ways, shots, queries, episodes, seed)
    return score_episodes(features, drawn, head)
