"""Other projects' checkpoints, rebuilt here in their layouts."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch

LAYOUTS = {
    "feat": ("params", "encoder.layer{number}.0.", 120.40),
    "rfs": ("model", "layer{number}.0.", 120.40),
    "deepemd": ("params", "module.encoder.layer{number}.0.", 125.3),
    "frn": (None, "feature_extractor.layer{number}.0.", 0.485 * 255),
    "meta_baseline": ("model_sd", "encoder.layer{number}.", 0.485 * 255),
    "easy": (None, "layers.{index}.", 125.3),
}


def checkpoint(backbone, origin):
    container, prefix, _ = LAYOUTS[origin]
    state = {"classifier.weight": torch.zeros(3, 3)}
    for key, value in backbone.stages.state_dict().items():
        name = key[2:].replace("downsample", "shortcut") if origin == "easy" else key[2:]
        state[prefix.format(index=key[0], number=int(key[0]) + 1) + name] = value
    return {container: state, "opt": Namespace(lr=1), "acc": np.float64(1)} if container else state


@pytest.mark.parametrize("origin", LAYOUTS)
def test_a_foreign_checkpoint_keeps_its_features_and_statistics(glff, tiny, origin):
    torch.save(checkpoint(tiny.backbone, origin), "theirs.pth")
    glff("convert", "theirs.pth", "--origin", origin, "-o", "ours")
    model, images = timm.create_model("local-dir:ours", pretrained=True), torch.randn(1, 3, 32, 32)
    expected = tiny.backbone(images)
    assert (model.backbone(images) - expected).norm() < 2e-3 * expected.norm()
    assert 255 * model.pretrained_cfg["mean"][0] == pytest.approx(LAYOUTS[origin][2])


def test_a_partial_checkpoint_or_one_with_code_is_refused(glff, tiny):
    class Maker:
        def __reduce__(self):
            return open, ("made", "w")

    partial = checkpoint(tiny.backbone, "frn")
    del partial["feature_extractor.layer3.0.bn2.running_var"]
    for content, message in ((partial, "not a whole frn"), ({"x": Maker()}, "more than weights")):
        torch.save(content, "theirs.pth")
        assert message in glff("convert", "theirs.pth", "--origin", "frn", "-o", "o", status=1).err
    assert not Path("made").exists()
