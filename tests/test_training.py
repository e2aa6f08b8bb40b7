import json
import shutil
import subprocess
import sys
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import load_file
from timm.optim.muon import zeropower_via_newtonschulz

from glff_timm import Encoder, GlffError
from glff_timm.data.datasets import Dataset
from glff_timm.evaluation.harness import Evaluation, evaluate
from glff_timm.models.registry import TAGS
from glff_timm.training import objectives
from glff_timm.training.adapt import Adaptation, adapt
from glff_timm.training.loop import merit
from glff_timm.training.optimizer import orthogonalize
from glff_timm.training.patchup import patchup
from glff_timm.training.placement import choose_rows
from glff_timm.training.pretrain import Pretraining, pretrain
from glff_timm.training.recipes import ADAPT, PRETRAIN
from glff_timm.training.run import STATE

QUICK = {"epochs": 2, "batch_size": 20, "val_episodes": 20, "device": "cpu", "precision": "fp32"}


@pytest.fixture
def small(six_classes):
    return Pretraining(dataset=str(six_classes), widths=(8, 8, 8, 8), sizes=(16,), **QUICK)


def last_state(folder):
    tensors = STATE.read(Path(folder, "state.safetensors"))[0]
    return {name: value for name, value in tensors.items() if name.startswith("task/")}


@pytest.mark.parametrize(
    "change",
    [
        {"strategy": "rotation", "sizes": (16, 20)},
        {"strategy": "supervised", "pipeline": "timm"},
        {"strategy": "two_stage", "optimizer": "sgd", "lr": 0.05},
        {"strategy": "episodic", "batch_size": 30},
    ],
    ids=lambda change: change["strategy"],
)
def test_each_strategy_learns_and_leaves_a_model_that_timm_loads(small, change):
    run = pretrain(replace(small, epochs=5, **change))
    assert run.history[-1]["loss"] < run.history[1]["loss"]
    model = timm.create_model(f"local-dir:{run.folder}", pretrained=True)
    assert model.eval()(torch.randn(1, *model.pretrained_cfg["input_size"])).shape == (1, 16)
    assert model.fusion.means.abs().sum() > 0


def test_a_stopped_run_ends_as_an_unbroken_one(small):
    def stop(run):
        if run.step == 4:
            raise KeyboardInterrupt

    settings = replace(small, strategy="two_stage", output=Path("broken"))
    with pytest.raises(KeyboardInterrupt):
        pretrain(settings, stop)
    steps = []
    pretrain(settings, lambda run: steps.append(run.step))
    pretrain(replace(settings, output=Path("whole")))
    assert steps == [4, 5, 6]
    torch.testing.assert_close(last_state("broken"), last_state("whole"), rtol=0, atol=0)


def test_compiled_blocks_train_as_plain_ones_do_and_compile_once(small, monkeypatch):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    settings = replace(small, strategy="two_stage", widths=(4, 6, 8, 10), sizes=(32, 40, 48))
    pretrain(replace(settings, compile=True, output=Path("compiled")))
    pretrain(replace(settings, output=Path("plain")))
    assert len(graphs) == 4 * 3
    torch.testing.assert_close(last_state("compiled"), last_state("plain"))


def test_another_run_is_not_overwritten_unasked(small):
    pretrain(small)
    with pytest.raises(GlffError, match="other lr"):
        pretrain(replace(small, lr=0.5))
    assert pretrain(replace(small, lr=0.02, overwrite=True)).identity["lr"] == 0.02


def test_a_time_budget_ends_the_run(small):
    run = pretrain(replace(small, epochs=10_000, minutes=0.005))
    assert run.progress >= 1 and run.step < 1000


def test_a_loss_that_is_not_finite_spares_the_last_state(small, monkeypatch):
    def poison(run):
        if run.step == 3:
            loss = objectives.rotation_loss
            monkeypatch.setattr(objectives, "rotation_loss", lambda *a: loss(*a) * float("nan"))

    with pytest.raises(GlffError, match="finite at step 4"):
        pretrain(small, poison)
    assert all(value.isfinite().all() for value in last_state(small.output).values())


def test_training_can_start_from_a_finished_model(small):
    first = pretrain(small).folder
    second = pretrain(replace(small, init=str(first.resolve()), lr=0, output=Path("next"))).folder
    old, new = (load_file(folder / "model.safetensors") for folder in (first, second))
    for name in ("backbone.stages.1.conv1.weight", "backbone.head.fc.weight"):
        assert torch.equal(old[name], new[name])
    recipe = json.loads((second / "config.json").read_text())["pretrain"]
    assert (recipe["lr"], recipe["earlier_stage"]["lr"]) == (0, small.lr)
    assert recipe["init"] == first.name


def test_evaluation_points_out_the_classes_of_every_stage_of_training(small, six_classes):
    def renamed(prefix):
        for folder in six_classes.iterdir():
            shutil.copytree(folder, f"{prefix}/{prefix}_{folder.name}")
        return prefix

    a, b, c = map(renamed, "abc")
    pretrain(replace(small, dataset=a, output=Path("first")))
    pretrain(replace(small, dataset=b, init="first", output=Path("second")))
    adapt(Adaptation(dataset=c, model="second", place_views=False, output=Path("last"), **QUICK))
    for name in (a, b, c):
        facts = evaluate(Evaluation(name, model="last", episodes=2)).summary["data"]
        assert facts["classes_seen_in_training"] == Dataset(name).base_and_validation(0)[0].classes


def test_two_processes_train_evaluate_and_embed_as_one_does(glff, six_classes, tiny_name):
    def both(*arguments, suffix=""):
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        address = ["--standalone", "--local-addr=127.0.0.1"]
        command = [*torchrun, *address, "-m", "glff_timm", *map(str, arguments), f"two{suffix}"]
        subprocess.run(command, check=True, capture_output=True)
        glff(*arguments, f"one{suffix}")

    common = "--dataset", six_classes, "--device", "cpu", "--precision", "fp32"
    recipe = "--widths", 8, 8, 8, 8, "--sizes", 16, "--batch-size", 56, "--val-episodes", 20
    both("pretrain", *common, *recipe, "--epochs", 3, "--optimizer", "sgd", "--output")
    # Each process normalises its own half of a batch, so the runs are close and not equal.
    one, two = (json.loads(Path(name, "log.json").read_text())["epochs"] for name in ("one", "two"))
    assert [r["loss"] for r in two[1:]] == pytest.approx([r["loss"] for r in one[1:]], rel=0.03)
    for name in ("one", "two"):
        Path(name).rename(f"{name}_run")
    both("evaluate", *common, "--model", tiny_name, "--episodes", 50, "--no-cache", "--json")
    one, two = (json.loads(Path(name).read_text())["results"] for name in ("one", "two"))
    assert one == two
    both(
        "embed",
        six_classes,
        *common[2:],
        "--model",
        tiny_name,
        "--no-cache",
        "-o",
        suffix=".safetensors",
    )
    one, two = (load_file(f"{name}.safetensors")["embeddings"] for name in ("one", "two"))
    torch.testing.assert_close(two, one)


def test_adapting_keeps_the_backbone_and_never_loses_on_validation(six_classes, tiny_name):
    settings = Adaptation(dataset=str(six_classes), model=tiny_name, num_views=2, lr=1.0, **QUICK)
    run = adapt(settings)
    old, new = Encoder(tiny_name).model, Encoder(str(run.folder)).model
    torch.testing.assert_close(new.backbone.state_dict(), old.backbone.state_dict())
    assert not torch.equal(new.views.table, old.views.table)
    best = max(run.history, key=merit)
    assert bool(new.fusion.attention.query.weight.any()) == (best["epoch"] > 0)


def test_a_recipe_gives_defaults_that_options_override(glff, six_classes, tiny_name):
    options = "--dataset", six_classes, "--model", tiny_name, "--epochs", 1, "--output", "out"
    glff("adapt", "--recipe", "paper", *options)
    config = json.loads(Path("out/config.json").read_text())
    assert config["model_args"] | {"normalize": False, "global_pool": "sum"} == config["model_args"]
    assert (config["adapt"]["optimizer"], config["adapt"]["epochs"]) == ("sgd", 1)
    assert not config["adapt"]["as_published"] and Path("out/curves.png").exists()


@pytest.mark.parametrize("tag", TAGS)
def test_the_named_recipes_are_those_that_made_a_tag(tag):
    stages, stage = [], TAGS[tag]["pretrain"]
    while stage:
        stages.insert(0, stage)
        stage = stage.get("earlier_stage")
    named = [recipe for name, recipe in PRETRAIN.items() if name.startswith(tag)]
    for recipe, stored in zip([*named, ADAPT[tag]], [*stages, TAGS[tag]["adapt"]], strict=True):
        assert json.loads(json.dumps(asdict(recipe))).items() <= stored.items()


def test_rows_are_chosen_for_what_they_add():
    worth = {7: 5, 8: 5, 3: 2}
    rows = choose_rows(
        25, lambda rows: sum(worth.get(r, 0) for r in rows) - 9 * ({7, 8} <= {*rows})
    )
    assert rows[:2] == [7, 3] and len(set(rows)) == 20


@pytest.mark.parametrize("at_input", [True, False])
def test_patchup_reports_the_share_that_it_left(at_input):
    maps = torch.stack([torch.ones(4, 21, 21), torch.zeros(4, 21, 21)])
    mixed, unchanged = patchup(maps, at_input)
    assert 0 < unchanged < 1 and mixed[0].mean() == pytest.approx(unchanged)
    assert (mixed.sum(dim=0) == 1).all()


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalize_equals_timms_iteration(shape):
    update, coefficients = torch.randn(shape), [(3.4445, -4.7750, 2.0315)]
    expected = zeropower_via_newtonschulz(update, 5, coefficients, dtype=torch.float32)
    torch.testing.assert_close(
        orthogonalize(update, 5, coefficients, 1e-7), expected, atol=1e-3, rtol=0
    )
