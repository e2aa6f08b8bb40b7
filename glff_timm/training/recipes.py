"""Named recipes. `paper` serves each of the four benchmarks, all of which it trains at 84 px."""

from dataclasses import fields, replace
from typing import Any

from glff_timm.training.settings import AdaptRecipe, LoopSettings, PretrainRecipe

_SGD: dict[str, Any] = {"optimizer": "sgd", "weight_decay": 5e-4, "warmup": 0.0}
_PAPER = PretrainRecipe(
    strategy="two_stage", epochs=150, batch_size=128, lr=0.1, schedule="cosine", sizes=(84,), **_SGD
)
_MINI = PretrainRecipe(strategy="two_stage", epochs=6, sizes=(32, 32, 32, 32, 32, 48), min_area=0.3)
# A numbered recipe is a later stage, started with --init. Its seed gives it batches of its own.
PRETRAIN = {
    "fc100": PretrainRecipe(),
    "fc100_2": PretrainRecipe(strategy="two_stage", epochs=8, minutes=105.0, lr=0.007, seed=1),
    "mini_imagenet": _MINI,
    "mini_imagenet_2": replace(_MINI, sizes=(32, 32, 48), lr=0.007, seed=1),
    "mini_imagenet_3": replace(_MINI, epochs=3, minutes=72.0, sizes=(48, 48, 64), lr=0.005, seed=2),
    "mini_imagenet_4": replace(
        _MINI, epochs=2, minutes=128.0, batch_size=128, sizes=(84,), lr=0.003, seed=3
    ),
    "paper": _PAPER,
    "paper_supervised": replace(_PAPER, strategy="supervised", epochs=100),
}
ADAPT = {
    "fc100": AdaptRecipe(),
    "mini_imagenet": AdaptRecipe(images_per_class=50),
    "paper": AdaptRecipe(
        epochs=50,
        lr=1e-4,
        schedule="constant",
        val_episodes=500,
        normalize=False,
        global_pool="sum",
        place_views=False,
        train_value=True,
        **_SGD,
    ),
}


def record(settings: LoopSettings, paper: LoopSettings) -> dict[str, Any]:
    """The recipe's fields among `settings`, and whether they are the paper's."""
    values = {field.name: getattr(settings, field.name) for field in fields(paper)}
    same = all(value == getattr(paper, name) for name, value in values.items() if name != "seed")
    return values | {"as_published": same}
