"""The studies of benchmarks/paper.py, on tiny models, from the images to the docs' tables."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import picture
from PIL import Image
from report import accuracy, cells
from studies import trained
from studies.ablation import AS_PUBLISHED, ablation, draw_crops
from studies.protocol import Protocol
from studies.tsne import tsne

from glff_timm.data.datasets import Dataset
from glff_timm.storage import write_json

PROTOCOL = Protocol(Path("runs"), images_per_class=20, episodes=20)
QUICK = {"epochs": 1, "batch_size": 20, "val_episodes": 20, "val_images": 8}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Classes that are all alike, so that every change of an embedding moves the accuracy."""
    root = tmp_path_factory.mktemp("splits")
    for part, (split, count) in enumerate({"train": 8, "val": 8, "test": 20}.items()):
        for number in range(5):
            (folder := root / split / f"{split}{number}").mkdir(parents=True)
            for index in range(count):
                picture("green", [part, number, index]).save(folder / f"{index}.png")
    return Dataset(str(root))


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "RESULTS", tmp_path)


def test_the_first_crops_of_one_encoding_score_as_evaluate_does(dataset, tiny_name):
    study = ablation(PROTOCOL, dataset, tiny_name, replace(AS_PUBLISHED, **QUICK))
    (published,) = Path("runs").iterdir()
    direct = {
        "paper": PROTOCOL.score(dataset, str(published), preset="paper"),
        "default": PROTOCOL.score(dataset, tiny_name, num_views=10, crop_seed=0),
    }
    write_json(Path("ablation.json"), study)
    for variant in accuracy.VARIANTS:
        expected = [accuracy.accuracies(summary, variant) for summary in direct.values()]
        assert " | ".join(expected) in accuracy.ablation()
    assert accuracy.accuracies(direct["paper"], "local_fusion") in accuracy.crops()
    draw_crops(study, Path("crops.png"))
    assert Image.open("crops.png").width > 500


def test_each_strategy_trains_once_and_its_results_name_no_folder(dataset, tmp_path):
    backbone = replace(trained.EACH_STRATEGY, widths=(8, 8, 8, 8), sizes=(16,), **QUICK)
    fusion = replace(trained.EACH_FUSION, num_views=2, **QUICK)
    protocol = replace(PROTOCOL, runs=tmp_path / "runs")
    study = trained.strategies(protocol, dataset, backbone, fusion)
    assert [s["pretrain_log"]["run"]["strategy"] for s in study.values()] == list(study)
    assert str(tmp_path.parent) not in json.dumps(study)
    again = trained.from_scratch(
        protocol, dataset, "two_stage", replace(backbone, strategy="two_stage"), fusion
    )
    for part in ("results", "pretrain_log"):
        assert again[part] == study["two_stage"][part]
    write_json(Path("strategies.json"), study)
    assert accuracy.accuracies(again, "global_local") in accuracy.strategies()


def test_tsne_draws_five_classes_and_measures_how_far_apart_they_are(six_classes, tiny_name):
    study = tsne(Dataset(str(six_classes)), tiny_name, Path("tsne.png"))
    assert (len(study["classes"]), study["images"]) == (5, 100)
    assert min(study["silhouette"].values()) > 0.1
    assert Image.open("tsne.png").width > 500


def test_a_benchmark_with_no_results_file_is_marked_as_not_run():
    assert "| tiered-ImageNet | not run | not run | 73.37 / 87.62 |" in accuracy.benchmarks()
