"""Regenerate the paper's tables and figures. A stopped study resumes."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args

import tables
import tyro
from report.cells import RESULTS
from studies import trained
from studies.ablation import ablation, draw_crops
from studies.protocol import Protocol
from studies.tsne import tsne

from glff_timm.checkpoints import packaged_model_for
from glff_timm.classifier.few_shot import DEFAULT_MODEL
from glff_timm.data.datasets import Dataset
from glff_timm.errors import GlffError
from glff_timm.storage import write_json

Study = Literal[
    "mini_imagenet",
    "fc100",
    "cub_feat",
    "ablation",
    "strategies",
    "mini_imagenet_tsne",
    "cub_feat_tsne",
    "transfer",
    "outside_data",
]
DOCS = tables.ROOT / "docs"
# DINOv2 takes ten times as long for a view as the ResNet-12.
OUTSIDE_IMAGES = 30


def studies(
    root: Path, download: bool, protocol: Protocol
) -> dict[str, Callable[[], dict[str, Any]]]:
    mini, cub = Dataset("mini_imagenet", root / "mini"), Dataset("cub_feat", root / "cub", download)
    fc100, cifar_fs = (Dataset(name, root / "cifar100", download) for name in ("fc100", "cifar_fs"))
    eurosat, model = Dataset(str(root / "eurosat")), packaged_model_for("mini_imagenet")

    def each(protocol: Protocol, model: str, *datasets: Dataset) -> dict[str, Any]:
        return {dataset.name: protocol.score(dataset, model) for dataset in datasets}

    def ablation_and_figure() -> dict[str, Any]:
        study = ablation(protocol, mini, model)
        draw_crops(study, DOCS / "crops.png")
        return study

    return {
        "mini_imagenet": lambda: protocol.whole.score(mini, model),
        "fc100": lambda: protocol.whole.score(fc100, packaged_model_for("fc100")),
        "cub_feat": lambda: trained.from_scratch(
            protocol.whole, cub, trained.CUB_RUN, trained.CUB, trained.CUB_FUSION
        ),
        "ablation": ablation_and_figure,
        "strategies": lambda: trained.strategies(protocol, fc100),
        "mini_imagenet_tsne": lambda: tsne(mini, model, DOCS / "mini_imagenet_tsne.png"),
        "cub_feat_tsne": lambda: tsne(
            cub, str(protocol.runs / trained.CUB_RUN), DOCS / "cub_feat_tsne.png"
        ),
        "transfer": lambda: each(protocol, model, cub, eurosat),
        "outside_data": lambda: each(
            protocol.capped(OUTSIDE_IMAGES), DEFAULT_MODEL, mini, fc100, cifar_fs, cub
        ),
    }


def main(
    data_root: Path = Path("data"),
    download: bool = False,
    only: tuple[Study, ...] = get_args(Study),
    runs: Path = Protocol.runs,
    compile: bool = False,
) -> int:
    """Run the studies, write benchmarks/results, and rewrite the docs' tables and pictures.

    Args:
        data_root: Holds the folders mini, cifar100, cub and eurosat.
        download: Download the official archives of CIFAR-100 and CUB into their folders.
        only: The studies to run. cub_feat_tsne needs the model that cub_feat trains.
        runs: Where training runs are kept.
        compile: Train backbones with torch.compile, which is meant for GPUs.
    """
    available, status = studies(data_root, download, Protocol(runs, compile=compile)), 0
    for name in only:
        print(f"Running {name}", flush=True)
        try:
            write_json(RESULTS / f"{name}.json", available[name]())
        except GlffError as error:
            print(f"error: {name} did not finish: {error}", file=sys.stderr)
            status = 1
    tables.main()
    return status


if __name__ == "__main__":
    sys.exit(tyro.cli(main))
