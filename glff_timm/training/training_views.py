"""View features for the adapter to train on, drawn with timm's training transform."""

import random

import torch
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from glff_timm.encoding.encoder import Encoder
from glff_timm.models.crops import crop
from glff_timm.training.augment import timm_transform


class TrainingViews(Encoder):
    """An encoder whose crops come from timm, seeded by `crop_seed` and each image."""

    def _views_key(self) -> object:
        return "timm", super()._views_key()

    def cut_views(self, pixels: Tensor) -> Tensor:
        assert self.fused
        size, views = self.view_size, self.fused.views
        transform = timm_transform(size, views.min_area, colour_jitter=0)
        crops = []
        for image in pixels:
            seed = int(self._generator(image).integers(2**31))
            random.seed(seed)
            torch.manual_seed(seed)
            picture = to_pil_image(image)
            crops += [transform(picture) for _ in range(views.count)]
        local = self.standardise(torch.stack(crops)).unflatten(0, (len(pixels), -1))
        whole = crop(self.standardise(pixels), views.whole[None].to(local), size)
        return torch.cat([whole, local], dim=1).flatten(0, 1)
