"""What a GPU must do as the CPU does. These are skipped where there is none."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from glff_timm import Encoder, FewShotClassifier, evaluate_features
from glff_timm.evaluation.harness import HEADS
from glff_timm.training.adapt import Adaptation, adapt
from glff_timm.training.pretrain import Pretraining, pretrain

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
QUICK = {"batch_size": 20, "val_episodes": 20, "device": "cuda"}


@pytest.mark.parametrize("crop_seed", [None, 0])
@pytest.mark.parametrize(("precision", "error"), [("fp32", 0.01), ("fp16", 0.02), ("bf16", 0.1)])
def test_embeddings_are_the_cpus(photos, precision, error, crop_seed):
    files = sorted(photos.glob("*/*"))
    expected = Encoder(device="cpu", precision="fp32", crop_seed=crop_seed).embed(files)
    found = Encoder(device="cuda", precision=precision, crop_seed=crop_seed).embed(files)
    assert (found - expected).norm() < error * expected.norm()


@pytest.mark.parametrize("head", HEADS.values())
def test_episodes_score_as_on_the_cpu(head):
    labels = torch.arange(200) // 20
    features = torch.randn(200, 16) + torch.randn(10, 16)[labels]
    there, here = (
        evaluate_features(features.to(device), labels, episodes=200, head=head).accuracy
        for device in ("cuda", "cpu")
    )
    assert there == pytest.approx(here, abs=0.05)


def test_a_classifier_fitted_there_answers_the_same_on_the_cpu(photos, tiny_name):
    files, classifier = sorted(photos.glob("*/*")), FewShotClassifier(tiny_name, device="cuda")
    classifier.fit(photos).save("c.safetensors")
    loaded = FewShotClassifier.load("c.safetensors", device="cpu")
    assert loaded.predict(files) == classifier.predict(files)


@pytest.mark.parametrize("strategy", ["two_stage", "episodic"])
def test_a_stopped_run_resumes_and_its_backbone_can_be_adapted(six_classes, strategy):
    def stop(run):
        if run.step == 4:
            raise KeyboardInterrupt

    settings = Pretraining(str(six_classes), widths=(8, 8, 8, 8), sizes=(16,), epochs=5, **QUICK)
    settings = replace(settings, strategy=strategy)
    with pytest.raises(KeyboardInterrupt):
        pretrain(settings, stop)
    run = pretrain(settings)
    assert run.history[-1]["loss"] < run.history[1]["loss"]
    fused = adapt(Adaptation(str(six_classes), model=str(run.folder), output=Path("f"), **QUICK))
    assert Encoder(str(fused.folder), device="cpu").model.views.count == 10
