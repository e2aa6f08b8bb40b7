"""The studies that train backbones of their own: Table 3's CUB column, and Tables 7 and 8."""

from dataclasses import replace
from typing import Any

from glff_timm.data.datasets import Dataset
from glff_timm.training.settings import AdaptRecipe, PretrainRecipe
from studies.protocol import Protocol

# A run has the paper's 150 epochs, unless its minutes are spent first.
CUB = PretrainRecipe(
    strategy="two_stage", epochs=150, minutes=110, batch_size=128, sizes=(32, 48, 64), val_images=20
)
CUB_FUSION = AdaptRecipe(images_per_class=20, val_images=20)
CUB_RUN = "cub_feat"
EACH_STRATEGY = PretrainRecipe(epochs=150, minutes=20, batch_size=128, val_images=50)
EACH_FUSION = AdaptRecipe(images_per_class=50, place_views=False)
STRATEGIES = ("episodic", "supervised", "two_stage")


def from_scratch(
    protocol: Protocol, dataset: Dataset, name: str, backbone: PretrainRecipe, fusion: AdaptRecipe
) -> dict[str, Any]:
    """Train a backbone, fit its fusion in the run `name`, and score the test classes."""
    log = protocol.pretrained(f"{name}_backbone", dataset, backbone)
    model = protocol.adapted(name, dataset, fusion, str(protocol.runs / f"{name}_backbone"))
    summary = protocol.score(dataset, model, crop_seed=None if fusion.place_views else 0)
    return summary | {"pretrain_log": log}


def strategies(
    protocol: Protocol,
    dataset: Dataset,
    backbone: PretrainRecipe = EACH_STRATEGY,
    fusion: AdaptRecipe = EACH_FUSION,
) -> dict[str, Any]:
    """The paper's three ways to pre-train, each with the same time, optimizer and crops."""
    return {
        name: from_scratch(protocol, dataset, name, replace(backbone, strategy=name), fusion)
        for name in STRATEGIES
    }
