import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from glff_timm import Encoder, evaluate_features
from glff_timm.checkpoints import stored_config
from glff_timm.data.benchmarks import BENCHMARKS
from glff_timm.evaluation.harness import EPISODES, Evaluation
from glff_timm.models.fusion import VARIANTS


@pytest.fixture
def evaluate(glff, tiny_name, six_classes):
    def run(*arguments, status=0):
        common = "--dataset", six_classes, "--model", tiny_name, "--episodes", 50
        output = glff("evaluate", *common, "--json", "out.json", *arguments, status=status)
        return output.err if status else json.loads(Path("out.json").read_text())

    return run


def test_the_script_demonstrates_offline_with_real_weights(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["episodic.py", "--num-views", "1", "--json", "demo.json"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(Path(__file__).parents[1] / "benchmarks/episodic.py", run_name="__main__")
    assert "demonstration" in capsys.readouterr().out
    one, five = json.loads(Path("demo.json").read_text())["results"]
    assert 50 < one["accuracy"] < five["accuracy"]


def test_the_report_equals_the_library_and_records_its_inputs(evaluate, tiny_name, six_classes):
    report = evaluate("--seed", 3, "--save-episodes", "episodes.safetensors")
    files = sorted(six_classes.glob("*/*"))
    labels = [file.parent.name for file in files]
    expected = evaluate_features(Encoder(tiny_name).embed(files), labels, episodes=50, seed=3)
    assert [row["shots"] for row in report["results"]] == [1, 5]
    assert report["results"][0]["accuracy"] == pytest.approx(expected.accuracy)
    assert report["data"]["source_resolution"] == [48, 40]
    assert report["model"]["input_resolution"] == [24, 24]
    assert report["settings"]["seed"] == 3 and "torch" in report["versions"]
    saved = EPISODES.read(Path("episodes.safetensors"))[0]
    assert saved["1_shot/query"].equal(expected.episodes.query)


def test_every_variant_and_head_gets_a_row(evaluate):
    rows = evaluate("--variants", "all", "--heads", "prototype", "soft_kmeans", "--shots", 1)[
        "results"
    ]
    assert [row["variant"] for row in rows[::2]] == list(VARIANTS)
    assert [row["transductive"] for row in rows[:2]] == [False, True]
    assert rows[2]["paired"]["difference"] == pytest.approx(
        rows[2]["accuracy"] - rows[0]["accuracy"]
    )


def test_the_paper_preset_leaves_only_the_training_as_departures(evaluate):
    assert len(evaluate()["departures_from_paper"]) == 6
    assert len(evaluate("--preset", "paper")["departures_from_paper"]) == 2


def test_a_plain_backbone_is_scored_and_base_classes_are_pointed_out(evaluate, six_classes):
    data = Path(shutil.copytree(six_classes, "copy"))
    (data / "red").rename(data / "apple")
    options = "--images-per-class", 6, "--queries", 1
    report = evaluate("--dataset", data, "--model", "resnet12_fewshot.fc100", *options)
    assert report["results"][0]["variant"] == "global" and report["data"]["images"] == 36
    assert report["data"]["classes_seen_in_training"] == ["apple"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--dataset", "nowhere"), '"nowhere" is not a folder'),
        (("--save-episodes", "out.json"), "name one file"),
        (("--dataset", "fc100", "--data-root", "."), "lacks 20 of its 20 classes"),
        (("--ways", 7), "7 ways need 7 classes"),
        (("--queries", 19), "has 20 images"),
        (("--model", "glff_resnet13"), "no model"),
        (("--model", "glff_resnet12.other"), "no model"),
        (("--model", "local-dir:nowhere"), "cannot load model"),
        (("--num-views", 21), "between 1 and 20"),
        (("--variants", "best"), "no variant"),
        (("--device", "tpu9"), "not available"),
        (("--json", "."), "is a folder"),
    ],
)
def test_bad_input_gets_one_message(evaluate, arguments, message):
    error = evaluate(*arguments, status=1)
    assert message in error and error.count("\n") == 1


def test_an_unreadable_image_is_found_before_any_encoding(evaluate, six_classes, monkeypatch):
    broken = Path(shutil.copytree(six_classes, "copy"), "yellow", "19.png")
    broken.write_bytes(broken.read_bytes()[:200])
    monkeypatch.delattr(Encoder, "encode_pixels")
    assert str(broken) in evaluate("--dataset", "copy", status=1)


@pytest.mark.parametrize(
    ("dataset", "trained_on"),
    [("fc100", "fc100"), ("mini_imagenet", "mini_imagenet"), ("cifar_fs", "mini_imagenet")],
)
def test_a_benchmark_gets_its_own_tag_or_else_the_default(dataset, trained_on):
    model = Evaluation(dataset).make_encoder().model
    assert stored_config(model)["base_classes"] == sorted(BENCHMARKS[trained_on].classes("train"))
