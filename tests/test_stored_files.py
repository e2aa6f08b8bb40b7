"""Files that earlier releases stored must open, and answer as they did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from glff_timm import Encoder, FewShotClassifier
from glff_timm.cli.embed import EMBEDDINGS
from glff_timm.evaluation.harness import EPISODES

STORED = Path(__file__).parent / "stored" / "v1"
PHOTOS = sorted(STORED.glob("*.png"))


def test_a_classifier_answers_as_it_did():
    classifier = FewShotClassifier.load(STORED / "classifier.safetensors", precision="fp32")
    expected = json.loads((STORED / "predictions.json").read_text())
    assert classifier.predict(PHOTOS) == expected["labels"]
    np.testing.assert_allclose(
        classifier.predict_proba(PHOTOS), expected["probabilities"], atol=1e-3
    )


def test_weights_give_the_embeddings_that_they_gave():
    expected = EMBEDDINGS.read(STORED / "embeddings.safetensors")[0]["embeddings"]
    found = Encoder(str(STORED / "run"), precision="fp32").embed(PHOTOS)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_run_is_taken_up_and_its_episodes_repeat(glff):
    shutil.copytree(STORED / "run", "run")
    recipe = "--widths", 4, 4, 4, 4, "--sizes", 16, "--epochs", 1, "--batch-size", 20
    assert "Kept epoch" in glff("pretrain", *recipe, "--output", "run").out
    assert (
        Path("run/state.safetensors").read_bytes()
        == (STORED / "run/state.safetensors").read_bytes()
    )
    options = "--episodes", 3, "--shots", 1, "--precision", "fp32", "--save-episodes", "new"
    glff("evaluate", "--model", STORED / "run", *options)
    (old, report), new = EPISODES.read(STORED / "episodes.safetensors"), EPISODES.read(Path("new"))
    assert old["1_shot/query"].equal(new[0]["1_shot/query"])
    assert new[1]["results"][0]["accuracy"] == pytest.approx(
        report["results"][0]["accuracy"], abs=1
    )
