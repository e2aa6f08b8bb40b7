"""What a training run can be told."""

from dataclasses import dataclass
from typing import Literal

from glff_timm.errors import GlffError, require_at_least
from glff_timm.models.global_local import NUM_VIEWS
from glff_timm.models.resnet12 import WIDTHS
from glff_timm.models.views import MIN_AREA


@dataclass(frozen=True)
class LoopSettings:
    """The optimizer, the schedule and validation."""

    epochs: int = 12
    """Passes over the base images."""
    minutes: float | None = None
    """A time budget. The schedule anneals within it if the epochs would take longer."""
    batch_size: int = 256
    """Images a step, over all processes."""
    optimizer: str = "muon"
    """Any of timm's optimizers."""
    lr: float = 0.01
    """Peak learning rate."""
    weight_decay: float = 0.1
    """Applied to matrices and kernels, not to biases and norms."""
    momentum: float = 0.9
    """For the optimizers that have one."""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    """How the learning rate falls."""
    warmup: float = 0.03
    """Share of the run over which the learning rate rises."""
    val_episodes: int = 2000
    """Episodes on the validation classes after each epoch."""
    val_images: int = 100
    """Images of each validation class."""
    seed: int = 0
    """Decides every random draw."""

    def __post_init__(self) -> None:
        require_at_least(0, epochs=self.epochs, lr=self.lr, warmup=self.warmup, seed=self.seed)
        require_at_least(0, weight_decay=self.weight_decay, momentum=self.momentum)
        require_at_least(0.001, minutes=self.minutes)
        require_at_least(2, batch_size=self.batch_size, val_episodes=self.val_episodes)
        require_at_least(6, val_images=self.val_images)
        if self.warmup >= 1:
            raise GlffError(f"warmup is a share of the run, below 1, not {self.warmup}.")


@dataclass(frozen=True)
class PretrainRecipe(LoopSettings):
    """How to train a ResNet-12 on the base classes."""

    strategy: Literal["rotation", "supervised", "two_stage", "episodic"] = "rotation"
    """The loss. two_stage is a PatchUp update and then a rotation update on each batch."""
    sizes: tuple[int, ...] = (32,)
    """Side of the training crops, for equal shares of the run. The model keeps the last."""
    min_area: float = MIN_AREA
    """Least share of an image in a training crop."""
    colour_jitter: float = 0.2
    """Greatest relative change of brightness, contrast and saturation."""
    pipeline: Literal["batched", "timm"] = "batched"
    """Augment a batch at a time on the device, or an image at a time with timm's transforms."""
    widths: tuple[int, int, int, int] = WIDTHS
    """Channels of the four blocks."""
    drop_block_rate: float = 0.0
    """DropBlock after the last two blocks."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, epochs=self.epochs, widths=min(self.widths))
        require_at_least(16, sizes=min(self.sizes, default=0))
        require_at_least(0, colour_jitter=self.colour_jitter, drop_block_rate=self.drop_block_rate)
        if not 0 < self.min_area <= 1:
            raise GlffError(f"min_area must lie above 0 and at most at 1, not {self.min_area}.")


@dataclass(frozen=True)
class AdaptRecipe(LoopSettings):
    """How to fit the fusion to a frozen backbone."""

    epochs: int = 5
    """Passes over the base images. With 0, attention stays uniform."""
    batch_size: int = 64
    """Images in a step's episode."""
    optimizer: str = "adamw"
    """Any of timm's optimizers."""
    lr: float = 1e-3
    """Peak learning rate."""
    weight_decay: float = 0.0
    """Applied to the projections."""
    images_per_class: int = 100
    """Base images whose views are encoded."""
    num_views: int = NUM_VIEWS
    """Crops of each image."""
    normalize: bool = True
    """Centre and scale each half, and start the value projection as a whitening."""
    global_pool: Literal["avg", "sum"] = "avg"
    """Over the attention's outputs."""
    place_views: bool = True
    """Choose the crop table on the validation classes."""
    train_value: bool = False
    """Train the value projection as well as the queries and keys."""
    planted: float = 0.0
    """Share of training crops swapped for another image's, for attention to learn to ignore."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(6, images_per_class=self.images_per_class)
        if not 0 <= self.planted < 1:
            raise GlffError(f"planted is a share, from 0 to below 1, not {self.planted}.")
