"""Images in, features out."""

import copy
import hashlib
import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from importlib.metadata import version
from itertools import batched
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from timm.data import create_transform, resolve_model_data_config
from torch import Tensor, nn

from glff_timm.checkpoints import int8_ranges, load_model
from glff_timm.data.images import (
    ImageError,
    ImageSource,
    content_digest,
    describe,
    open_image,
    several,
)
from glff_timm.data.prefetch import prefetch
from glff_timm.encoding.cache import Cache, Shelf
from glff_timm.encoding.devices import Hardware, Precision, inference
from glff_timm.encoding.inference import FastBackbone
from glff_timm.encoding.int8 import Int8Backbone, measure_ranges
from glff_timm.errors import GlffError, require_at_least
from glff_timm.models import GlobalLocalFusion
from glff_timm.models.crops import crop
from glff_timm.progress import progress_bar
from glff_timm.storage import tensors_digest

# Pixels in the views that the backbone takes at once. On a CPU, more costs memory for little.
_BATCH_PIXELS = {"cpu": 2**16}
_LEAST_VIEWS = 12
_CALIBRATION_PIXELS = 2**18


class _Decoded(NamedTuple):
    pixels: Tensor
    digest: str | None
    """Under which the image's features may be cached."""


class Encoder:
    """Runs a model on images of any kind, fast and in bounded memory.

    `embed(images)` equals `model(transform(image))` with timm's transform. The weights are
    copied when the encoder is first used.

    Args:
        model: A name that `timm.create_model` takes, or a module.
        precision: "auto" is the fastest that the device runs natively.
        num_views: Crops of each image. Given with a plain backbone's name, it adds fusion.
        crop_seed: Draw random crops, as the paper does, from this seed and each image's pixels.
        cache: True for the user's cache folder, a `Cache` for another, or False.
        transform: From a PIL image to the model's input tensor, in place of timm's.
        progress: Show a bar on a terminal.
    """

    def __init__(
        self,
        model: str | nn.Module = "glff_resnet12",
        *,
        precision: Precision = "auto",
        device: str | torch.device = "auto",
        num_views: int | None = None,
        crop_seed: int | None = None,
        cache: bool | Cache = True,
        transform: Callable[[Image.Image], Tensor] | None = None,
        progress: bool = True,
    ) -> None:
        require_at_least(0, crop_seed=crop_seed)
        self.hardware = Hardware.choose(device, precision)
        if isinstance(model, str):
            model = load_model(model, num_views=num_views)
        elif num_views is not None:
            raise GlffError("num_views goes with a model's name. Build the module with it.")
        # What torch.compile wrapped, since the encoder runs a copy of its own.
        model = getattr(model, "_orig_mod", model)
        self.model, self.crop_seed, self.progress = model, crop_seed, progress
        self.fused = model if isinstance(model, GlobalLocalFusion) else None
        if crop_seed is not None and not self.fused:
            raise GlffError("a plain backbone has no crops to draw. Give num_views as well.")
        self.config = resolve_model_data_config(model)
        self.boxes = self.fused.views.placed().cpu().float() if self.fused else None
        """(1, views, 4): the views that are encoded, the whole image first."""
        self._own_transform = transform is not None
        self._transform = transform or create_transform(**self.config, normalize=False)
        # What a function does cannot be hashed, so its results are never cached.
        self.cache = None if transform else Cache() if cache is True else cache or None

    @property
    def view_size(self) -> int:
        return self.fused.views.size if self.fused else self.config["input_size"][-1]

    @property
    def views_per_image(self) -> int:
        return 1 if self.boxes is None else self.boxes.shape[1]

    @property
    def backbone(self) -> nn.Module:
        return self.fused.backbone if self.fused else self.model

    @cached_property
    def _probe(self) -> Tensor:
        shape = (3, self.view_size, self.view_size) if self.fused else self.config["input_size"]
        if self._own_transform and not self.fused:
            shape = self._transform(Image.new("RGB", shape[1:])).shape
        return torch.randn(1, *shape, generator=torch.Generator().manual_seed(0))

    @cached_property
    def run_backbone(self) -> Callable[[Tensor], Tensor]:
        """Standardised views on the device, to their fp32 features."""
        if self.hardware.precision == "int8":
            return Int8Backbone(self.backbone, int8_ranges(self.model), self._probe)
        return FastBackbone(self.backbone, self.hardware, self._probe)

    @cached_property
    def _backbone_key(self) -> str:
        # The answer to a probe tells apart modules that differ in code and not in weights.
        with inference():
            answer = self.run_backbone(self._probe.to(self.hardware.device))
        return tensors_digest({**self.backbone.state_dict(), "": answer})

    def with_boxes(self, boxes: Tensor) -> Self:
        """An encoder of other views (views, 4) that shares this one's backbone."""
        other = copy.copy(self)
        other.boxes, other.run_backbone = boxes[None].cpu().float(), self.run_backbone
        if self.cache:
            other._backbone_key = self._backbone_key
        return other

    def _views_key(self) -> object:
        if not self.fused or self.boxes is None:
            return None
        if self.crop_seed is None:
            return self.view_size, self.boxes.tolist()
        return self.view_size, self.views_per_image, self.crop_seed, self.fused.views.min_area

    def _shelf(self) -> Shelf | None:
        if self.cache is None:
            return None
        libraries = [version(name) for name in ("glff-timm", "pillow", "pillow-heif", "timm")]
        parts = (
            self._backbone_key,
            self.config,
            self._views_key(),
            self.hardware.precision,
            libraries,
        )
        return Shelf(self.cache, hashlib.sha256(repr(parts).encode()).hexdigest())

    def _pixels(self, image: ImageSource) -> Tensor:
        size = None if self._own_transform else max(self.config["input_size"])
        return self._transform(open_image(image, size))

    def _decode(self, shelf: Shelf | None, image: ImageSource) -> _Decoded | Tensor | ImageError:
        try:
            digest = content_digest(image) if shelf else None
            if shelf and digest and (features := shelf.get(digest)) is not None:
                return torch.from_numpy(features)
            pixels = self._pixels(image)
            # The file may have been rewritten since it was hashed.
            return _Decoded(pixels, digest if shelf and digest == content_digest(image) else None)
        except ImageError as error:
            return error

    def _generator(self, pixels: Tensor) -> np.random.Generator:
        """Randomness that depends on one image, and not on its batch or its place."""
        return np.random.default_rng([self.crop_seed or 0, zlib.crc32(pixels.numpy().tobytes())])

    def cut_views(self, pixels: Tensor) -> Tensor:
        """uint8 (batch, 3, height, width) to standardised views (batch * views, 3, size, size)."""
        images, boxes = self.standardise(pixels), self.boxes
        if not self.fused or boxes is None:
            return images
        if self.crop_seed is not None:
            shape = (self.views_per_image - 1, 5)
            noise = np.stack([self._generator(image).random(shape) for image in pixels])
            boxes = self.fused.views.drawn(torch.from_numpy(noise).float())
        return crop(images, boxes.to(images.device), self.view_size).flatten(0, 1)

    def standardise(self, pixels: Tensor) -> Tensor:
        """uint8 (batch, 3, height, width) to the model's input, on the device."""
        device = self.hardware.device
        if device.type == "cuda":
            pixels = pixels.pin_memory()
        images = pixels.to(device, non_blocking=device.type == "cuda").float()
        if self._own_transform:
            return images
        mean, std = images.new_tensor([self.config["mean"], self.config["std"]])[..., None, None]
        return images.sub_(255 * mean).div_(255 * std)

    @inference()
    def encode_pixels(self, pixels: Tensor) -> Tensor:
        """uint8 (batch, 3, height, width) to view features (batch, views, dim) on the CPU."""
        features = self.run_backbone(self.cut_views(pixels))
        if features.ndim != 2:
            raise GlffError(f"the model must return (batch, dim), not {tuple(features.shape)}.")
        return features.cpu().unflatten(0, (len(pixels), -1))

    @property
    def batch_size(self) -> int:
        """Images encoded at once."""
        pixels = _BATCH_PIXELS.get(self.hardware.device.type, 2**23)
        return math.ceil(max(_LEAST_VIEWS, pixels // self.view_size**2) / self.views_per_image)

    def stream(self, images: Iterable[ImageSource]) -> Iterator[list[Tensor | ImageError]]:
        """Batch by batch, each image's view features (views, dim) or why it cannot be read."""
        shelf = self._shelf()
        decode = partial(self._decode, shelf)
        batches = batched(several(images), self.batch_size, strict=False)
        work = prefetch(lambda batch: (batch, [*map(decode, batch)]), batches)
        try:
            for sources, loaded in work:
                results: list[Any] = list(loaded)
                fresh = {i: item for i, item in enumerate(loaded) if isinstance(item, _Decoded)}
                pixels = [item.pixels for item in fresh.values()]
                encoded = self.encode_pixels(torch.stack(pixels)) if pixels else ()
                for (index, item), features in zip(fresh.items(), encoded, strict=True):
                    if not features.sum().isfinite():
                        raise GlffError(
                            f'the features of "{describe(sources[index])}" are not finite. '
                            'Check the weights, or try precision "fp32".'
                        )
                    results[index] = features
                    if shelf and item.digest:
                        shelf.put(item.digest, features.numpy())
                yield results
        finally:
            if shelf:
                shelf.flush()

    @inference()
    def collect(self, images: Iterable[ImageSource], reduce: Callable[[Tensor], Tensor]) -> Tensor:
        """`reduce` of every batch's view features, joined. An unreadable image raises."""
        images = list(several(images))
        if not images:
            raise GlffError("expected a list of one or more images or paths.")
        joined, done = torch.empty(0), 0
        with progress_bar("Encoding", len(images), self.progress) as show:
            for batch in self.stream(images):
                part = reduce(torch.stack([_readable(item) for item in batch]))
                if not done:
                    joined = part.new_empty(len(images), *part.shape[1:])
                joined[done : done + len(part)] = part
                done += len(part)
                show(done)
        return joined

    def measure_int8_ranges(self, images: Sequence[ImageSource]) -> dict[str, Any]:
        """The ranges that int8 needs, from one view each of an even sample of base images."""
        count = max(1, _CALIBRATION_PIXELS // self.view_size**2)
        views = [
            self.cut_views(self._pixels(image)[None])[index % self.views_per_image].cpu()
            for index, image in enumerate(images[:: math.ceil(len(images) / count)])
        ]
        return measure_ranges(self.backbone, torch.stack(views))

    def view_features(self, images: Sequence[ImageSource]) -> Tensor:
        """float32 (images, views, dim): the backbone's output, for the whole image first."""
        return self.collect(images, lambda features: features)

    def fuse(self, features: Tensor, variant: str = "global_local") -> Tensor:
        """View features to embeddings. A plain backbone's are its features."""
        if not self.fused:
            return features[:, 0]
        fusion = self.fused.fusion
        return fusion.variant(features.to(fusion.means), variant).cpu().float()

    def embed(self, images: Sequence[ImageSource]) -> Tensor:
        """float32 (images, dim), in order."""
        return self.collect(images, self.fuse)


def _readable(item: Tensor | ImageError) -> Tensor:
    if isinstance(item, ImageError):
        raise item
    return item
