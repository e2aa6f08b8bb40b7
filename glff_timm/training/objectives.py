"""The losses of pre-training."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from glff_timm import distributed
from glff_timm.evaluation.episodes import sample_episodes
from glff_timm.heads.prototype import prototype_logits
from glff_timm.models.resnet12 import ResNet12
from glff_timm.training.patchup import PROBABILITY, patchup


def supervised_loss(backbone: ResNet12, images: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(backbone(images), labels)


def rotation_loss(backbone: ResNet12, head: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Turn each image by a multiple of 90 degrees, and ask for its class and its turn."""
    turns = torch.arange(len(images), device=images.device) % 4
    turned = torch.empty_like(images)
    for turn in range(4):
        turned[turn::4] = images[turn::4].rot90(turn, dims=(2, 3))
    features = backbone.forward_head(backbone.forward_features(turned), pre_logits=True)
    logits = backbone.get_classifier()(features)
    return (F.cross_entropy(logits, labels) + F.cross_entropy(head(features), turns)) / 2


def patchup_loss(backbone: ResNet12, images: Tensor, labels: Tensor) -> Tensor:
    """Mix images before a random block, and weigh the two labels by their shares."""
    if torch.rand(()) >= PROBABILITY:
        return supervised_loss(backbone, images, labels)
    site = int(torch.randint(len(backbone.stages), ()))
    mixed, unchanged = patchup(backbone.stages[:site](images), at_input=site == 0)
    logits = backbone.forward_head(backbone.stages[site:](mixed))
    own, partner = F.cross_entropy(logits, labels), F.cross_entropy(logits, labels.roll(1))
    return unchanged * own + (1 - unchanged) * partner


def draw_episode(labels: Tensor, size: int, per_class: int) -> Tensor:
    """Indices of about `size` images, as (ways, images). Each process draws its own."""
    counts = labels.bincount()
    images = min(per_class, int(counts.min()))
    ways = max(2, min(len(counts), size // images))
    seed = int(torch.randint(2**31, ())) + distributed.rank()
    episode = sample_episodes(labels, ways, 1, images - 1, 1, seed)
    return torch.cat([episode.support[0], episode.query[0]], dim=1)


def episode_loss(embeddings: Tensor, shots: int, scale: float) -> Tensor:
    """Cross-entropy of the nearest class mean, on (episodes, ways, shots + queries, dim)."""
    episodes, ways, images, _ = embeddings.shape
    logits = prototype_logits(embeddings[:, :, :shots], embeddings[:, :, shots:].flatten(1, 2))
    targets = torch.arange(ways, device=logits.device).repeat_interleave(images - shots)
    return F.cross_entropy(scale * logits.flatten(0, 1), targets.repeat(episodes))
