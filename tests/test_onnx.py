import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from conftest import picture
from PIL import Image

from glff_timm import Encoder, FewShotClassifier, GlffError

onnxruntime = pytest.importorskip("onnxruntime")
ROOT = Path(__file__).parents[1]


def test_the_example_without_torch_matches_predict_on_a_wide_rotated_jpeg(glff, photos, tiny_name):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = picture("red", 0, (100, 300))
    photo.paste(picture("blue", 0, (100, 140)))
    photo.save("photo.jpg", exif=exif)
    glff("fit", photos, "-o", "c.safetensors", "--model", tiny_name)
    glff("export", "c.safetensors", "-o", "birds.onnx")
    options = "--format", "json", "--top", 3, "--precision", "fp32"
    top = json.loads(glff("predict", "c.safetensors", "photo.jpg", *options).out)[0]["top"]
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/onnx.md").read_text(), re.S)
    check = "import sys; assert 'torch' not in sys.modules"
    output = subprocess.check_output([sys.executable, "-c", example + check], text=True)
    found = {line.split()[0]: float(line.split()[1]) for line in output.splitlines()}
    assert found == pytest.approx({row["label"]: row["probability"] for row in top}, abs=1e-3)
    assert str(ROOT).encode() not in Path("birds.onnx").read_bytes()


def test_an_exported_model_takes_any_batch(glff, tiny_name):
    glff("export", tiny_name, "-o", "m.onnx")
    images = [picture("red", seed, (24, 24)) for seed in range(3)]
    session, expected = onnxruntime.InferenceSession("m.onnx"), Encoder(tiny_name, precision="fp32")
    for batch in (images, images[:1]):
        (found,) = session.run(None, {"pixels": np.stack(batch)})
        np.testing.assert_allclose(found, expected.embed(batch), atol=1e-4)


def test_int8_is_near_fp32_and_independent_of_the_other_images():
    images = [picture(colour, 0) for colour in ("red", "green", "white")]
    encoder = Encoder("glff_resnet12.fc100", precision="int8", num_views=2, cache=False)
    found, exact = encoder.embed(images), Encoder(encoder.model, precision="fp32").embed(images)
    assert torch.cosine_similarity(found, exact).min() > 0.95
    torch.testing.assert_close(encoder.embed(images[1:2]), found[1:2])


def test_a_saved_classifier_predicts_in_int8(photos):
    FewShotClassifier("glff_resnet12.fc100", num_views=1).fit(photos).save("first.safetensors")
    FewShotClassifier.load("first.safetensors").save("second.safetensors")
    classifier = FewShotClassifier.load("second.safetensors", precision="int8")
    assert classifier.predict([picture("red", 9), picture("blue", 9)]) == ["red", "blue"]


def test_int8_is_refused_without_ranges_for_these_weights(tiny):
    changed = timm.create_model("glff_resnet12", pretrained=True)
    changed.backbone.stages[0].bn1.bias.data += 1
    for model in (tiny, changed):
        with pytest.raises(GlffError, match="activation ranges"):
            Encoder(model, precision="int8").embed([picture("red", 0)])
