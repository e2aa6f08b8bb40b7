"""Pre-training a ResNet-12 on the base classes, as a task for the loop."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from glff_timm import distributed
from glff_timm.data.labelled import LabelledImages
from glff_timm.encoding.allocator import keep_freed_memory
from glff_timm.encoding.devices import Hardware
from glff_timm.encoding.winograd import use_winograd
from glff_timm.models.crops import crop
from glff_timm.models.resnet12 import ResNet12
from glff_timm.models.views import WHOLE
from glff_timm.training import objectives
from glff_timm.training.augment import NOISE_WIDTH, augment, timm_transform
from glff_timm.training.loop import Task
from glff_timm.training.pixels import hold_pixels
from glff_timm.training.settings import PretrainRecipe

_EPISODE_SHOTS = 5
_EPISODE_QUERIES = 11
_EPISODE_SCALE = 1 / 64
_STATISTICS = (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)


class BackboneTask(Task):
    def __init__(
        self,
        backbone: ResNet12,
        base: LabelledImages,
        validation: LabelledImages,
        source_size: int,
        recipe: PretrainRecipe,
        hardware: Hardware,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.rotation_head = nn.Linear(backbone.num_features, 4)
        self.recipe, self.hardware = recipe, hardware
        self.pixels = hold_pixels(base.images, source_size, hardware.device)
        self.labels = base.labels
        self.validation_pixels = hold_pixels(validation.images, source_size, hardware.device)
        self.validation_labels = validation.labels
        self.batch_size = min(recipe.batch_size, len(self.labels))
        self.steps_per_epoch = len(self.labels) // self.batch_size
        self.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if hardware.device.type == "cpu":
            keep_freed_memory()
        if hardware.is_fp32_cpu:
            use_winograd(backbone, frozen=False)

    @contextmanager
    def tuned(self, compiled: bool) -> Iterator[None]:
        """Choose kernels for each size of batch, since a run has few sizes and many steps."""
        stages = self.backbone.stages
        if compiled:
            # One block at a time, because PatchUp cuts between them.
            for block in stages:
                block.compile(dynamic=False)
        shapes = len(stages) * len(self.recipe.sizes)
        before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
        try:
            with torch._dynamo.config.patch(recompile_limit=2 * shapes):
                yield
        finally:
            torch.backends.cudnn.benchmark = before

    def _size(self, progress: float) -> int:
        sizes = self.recipe.sizes
        return sizes[min(int(progress * len(sizes)), len(sizes) - 1)]

    def _standardise(self, images: Tensor) -> Tensor:
        mean, std = images.new_tensor(_STATISTICS)[..., None, None]
        return ((images - mean) / std).contiguous(memory_format=torch.channels_last)

    def _augmented(self, indices: Tensor, noise: Tensor, size: int) -> Tensor:
        pixels, device, recipe = self.pixels[indices], self.hardware.device, self.recipe
        if recipe.pipeline == "batched":
            pixels = pixels.to(device).permute(0, 3, 1, 2)
            return augment(pixels, noise.to(device), size, recipe.min_area, recipe.colour_jitter)
        transform = timm_transform(size, recipe.min_area, recipe.colour_jitter)
        random.seed(noise.sum().item())
        images = [transform(Image.fromarray(image)) for image in pixels.cpu().numpy()]
        return torch.stack(images).to(device) / 255

    def updates(self, step: int, progress: float) -> Iterator[tuple[str, Tensor, Tensor]]:
        if self.recipe.strategy == "episodic":
            size = self.batch_size // distributed.world_size()
            indices = objectives.draw_episode(self.labels, size, _EPISODE_SHOTS + _EPISODE_QUERIES)
            noise = torch.rand(indices.numel(), NOISE_WIDTH)
        else:
            epoch, batch = divmod(step, self.steps_per_epoch)
            order = np.random.default_rng([self.recipe.seed, epoch]).permutation(len(self.labels))
            ours = distributed.share(self.batch_size)
            indices = torch.from_numpy(order[batch * self.batch_size :][ours])
            noise = torch.rand(self.batch_size, NOISE_WIDTH)[ours]
        images = self._standardise(self._augmented(indices.flatten(), noise, self._size(progress)))
        labels = self.labels[indices].to(images.device)
        two_stage = self.recipe.strategy == "two_stage"
        for loss in ("patchup", "rotation") if two_stage else (self.recipe.strategy,):
            yield loss, images, labels

    def forward(self, update: tuple[str, Tensor, Tensor]) -> Tensor:
        loss, images, labels = update
        with self.hardware.autocast():
            if loss == "supervised":
                return objectives.supervised_loss(self.backbone, images, labels)
            if loss == "patchup":
                return objectives.patchup_loss(self.backbone, images, labels)
            if loss == "rotation":
                return objectives.rotation_loss(self.backbone, self.rotation_head, images, labels)
        episode = self._features(images).unflatten(0, (1, *labels.shape))
        shots = min(_EPISODE_SHOTS, labels.shape[1] // 2)
        return objectives.episode_loss(episode, shots, _EPISODE_SCALE)

    def _features(self, images: Tensor) -> Tensor:
        with self.hardware.autocast():
            maps = self.backbone.forward_features(images)
        return self.backbone.forward_head(maps.float(), pre_logits=True)

    def _whole_features(self, pixels: Tensor, size: int) -> Tensor:
        whole = torch.tensor([[WHOLE]], device=self.hardware.device)
        features = []
        for batch in pixels.split(self.batch_size):
            images = crop(batch.to(whole.device).permute(0, 3, 1, 2) / 255, whole, size)[:, 0]
            features.append(self._features(self._standardise(images)))
        return torch.cat(features)

    @torch.compiler.set_stance("force_eager")
    def validation_embeddings(self, progress: float) -> Tensor:
        """Global features, centred on a sample of the base images and of unit length."""
        size = self._size(progress)
        mean = self._whole_features(self.pixels[:: len(self.pixels) // 500 + 1], size).mean(dim=0)
        return F.normalize(self._whole_features(self.validation_pixels, size) - mean)
