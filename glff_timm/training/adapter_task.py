"""Training the attention on cached view features, as a task for the loop."""

from collections.abc import Iterator

import torch
from torch import Tensor

from glff_timm import distributed
from glff_timm.models.fusion import Fusion
from glff_timm.training.loop import Task
from glff_timm.training.objectives import draw_episode, episode_loss
from glff_timm.training.settings import AdaptRecipe

_IMAGES_A_CLASS = 6
_SHARPNESS = 20.0


class AdapterTask(Task):
    """`base` and `validation` are view features (images, 1 + views, dim) with their labels."""

    def __init__(
        self,
        fusion: Fusion,
        base: tuple[Tensor, Tensor],
        validation: tuple[Tensor, Tensor],
        recipe: AdaptRecipe,
    ) -> None:
        super().__init__()
        self.fusion, self.recipe = fusion, recipe
        self.features, self.labels = base
        self.validation_features, self.validation_labels = validation
        self.steps_per_epoch = max(1, len(self.labels) // recipe.batch_size)
        fusion.attention.value.requires_grad_(recipe.train_value)
        with torch.no_grad():
            sample = fusion(self.features[:: len(self.features) // 500 + 1])
        # Logits in units of the embeddings' variance, whether or not they are normalised.
        self.scale = _SHARPNESS / sample.var(dim=0).sum().clamp(min=1e-12).item()

    def updates(self, step: int, progress: float) -> Iterator[Tensor]:
        size = self.recipe.batch_size // distributed.world_size()
        episode = self.features[draw_episode(self.labels, size, _IMAGES_A_CLASS)]
        strangers = self.features[torch.randint(len(self.features), episode.shape[:2])]
        swapped = torch.rand(episode.shape[:3]) < self.recipe.planted
        swapped[..., 0] = False
        yield torch.where(swapped[..., None], strangers, episode)

    def forward(self, episode: Tensor) -> Tensor:
        embeddings = self.fusion(episode.flatten(0, 1)).unflatten(0, (1, *episode.shape[:2]))
        return episode_loss(embeddings, shots=1, scale=self.scale)

    def validation_embeddings(self, progress: float) -> Tensor:
        return self.fusion(self.validation_features)
