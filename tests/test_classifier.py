import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import picture
from PIL import Image

from glff_timm import Encoder, FewShotClassifier, GlffError, storage
from glff_timm.checkpoints import WEIGHTS
from glff_timm.classifier import fitted
from glff_timm.classifier.rule import halves
from glff_timm.classifier.selection import fit_rule
from glff_timm.classifier.twins import find_twins, group_twins
from glff_timm.models.fusion import Fusion

COLOURS = ["red", "green", "blue"]
QUERIES = [picture(colour, 99) for colour in COLOURS]


@pytest.fixture
def new(tiny_name):
    return lambda: FewShotClassifier(tiny_name, precision="fp32")


def test_a_folder_of_photos_becomes_a_classifier_with_the_packaged_weights(photos):
    classifier = FewShotClassifier("glff_resnet12").fit(photos)
    assert classifier.classes == sorted(COLOURS) and classifier.predict(QUERIES) == COLOURS
    shares = classifier.predict_proba(QUERIES)
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-6)
    assert classifier.predict_top(QUERIES, 2)[0][0] == ("red", pytest.approx(shares[0, 2]))


def test_labels_come_back_as_given_with_one_image_a_class(new):
    images = [picture("red", 0), np.array(picture("green", 0)), picture("blue", 0)]
    new().fit(images, [np.int64(7), "007", 2.5]).save("c.safetensors")
    loaded = FewShotClassifier.load("c.safetensors")
    assert [(type(x), x) for x in loaded.predict(QUERIES)] == [(int, 7), (str, "007"), (float, 2.5)]
    assert loaded.report.accuracy is None and loaded.predict([]) == []


def test_the_callers_autocast_changes_no_answer(new, photos):
    with torch.autocast("cpu", torch.bfloat16):
        found = new().fit(photos).predict_proba(QUERIES)
    np.testing.assert_array_equal(found, new().fit(photos).predict_proba(QUERIES))


def test_examples_are_found_after_a_change_of_directory(new, photos, monkeypatch):
    classifier = new().fit("photos")
    monkeypatch.chdir(photos / "red")
    classifier.save("c.safetensors")
    examples = FewShotClassifier.load("c.safetensors").fitted.support.examples
    assert {example.file for example in examples} == set(photos.resolve().glob("*/*.png"))


def test_adding_and_removing_equal_a_fresh_fit_and_encode_only_the_new(new, photos, monkeypatch):
    files = sorted(photos.glob("*/*"))
    labels = [file.parent.name for file in files]
    expected = new().fit(files[1:], labels[1:]).predict_proba(QUERIES)
    classifier = new().fit([*files[5:], picture("white", 0)], [*labels[5:], "white"])
    sizes, original = [], Encoder.encode_pixels
    monkeypatch.setattr(
        Encoder, "encode_pixels", lambda e, p: sizes.append(len(p)) or original(e, p)
    )
    classifier.add(files[:5], labels[:5]).remove("white", images=[files[0]])
    assert sizes == [5]
    np.testing.assert_allclose(classifier.predict_proba(QUERIES), expected, atol=1e-4)


def test_a_failed_change_leaves_the_classifier_as_it_was(new, photos):
    classifier = new().fit(photos)
    before = classifier.predict_proba(QUERIES)
    for change, message in [
        (lambda: classifier.remove("red", "green"), "needs two classes"),
        (lambda: classifier.remove("heron"), "no class 'heron'"),
        (lambda: classifier.add(["absent.png"], ["x"]), "absent.png"),
        (lambda: classifier.predict(np.array(QUERIES[0])), "in a list"),
        (lambda: classifier.add(QUERIES, ["x"]), "3 images, but 1 labels"),
        (lambda: classifier.add(QUERIES[:1], [None]), "text or a finite number"),
    ]:
        with pytest.raises(GlffError, match=message):
            change()
    np.testing.assert_array_equal(classifier.predict_proba(QUERIES), before)


def test_a_saved_classifier_needs_neither_its_photos_nor_its_model(tiny_name, photos):
    model = shutil.copytree(tiny_name.removeprefix("local-dir:"), "model")
    classifier = FewShotClassifier(f"local-dir:{model}").fit(photos)
    classifier.save("c.safetensors")
    shutil.rmtree(photos)
    shutil.rmtree(model)
    loaded = FewShotClassifier.load("c.safetensors")
    np.testing.assert_array_equal(loaded.predict_proba(QUERIES), classifier.predict_proba(QUERIES))
    assert str(Path.cwd()).encode() not in Path("c.safetensors").read_bytes()
    assert loaded.add([picture("white", 0)], ["white"]).predict([picture("white", 1)]) == ["white"]


def test_a_damaged_newer_or_foreign_file_is_explained(new, photos, monkeypatch):
    classifier = new().fit(photos)
    classifier.save("good")
    content = Path("good").read_bytes()
    Path("cut").write_bytes(content[:-50])
    Path("flipped").write_bytes(content[:-50] + b"\xff" * 50)
    Path("renamed").write_bytes(content.replace(b"green", b"grean"))
    WEIGHTS.write(Path("foreign"), {"x": torch.zeros(1)}, {})
    with monkeypatch.context() as patch:
        patch.setattr(fitted, "CLASSIFIER", storage.FileFormat("classifier", 99))
        classifier.save("newer")
    expected = dict.fromkeys(("cut", "flipped", "renamed"), "damaged")
    for name, message in (
        expected | {"foreign": "not a glff classifier", "newer": "Upgrade"}
    ).items():
        with pytest.raises(GlffError, match=message):
            FewShotClassifier.load(name)


def test_a_failed_save_leaves_the_old_file_whole(new, photos, monkeypatch):
    def full(_):
        raise OSError("disk full")

    Path("c").write_text("old")
    monkeypatch.setattr(storage.os, "fsync", full)
    with pytest.raises(OSError, match="disk full"):
        new().fit(photos).save("c")
    assert Path("c").read_text() == "old" and not list(Path().glob(".*"))


def test_the_report_finds_a_wrong_label_and_a_duplicate(new, photos):
    picture("blue", 5).save(photos / "red" / "wrong.png")
    Image.open(photos / "green" / "00.png").save(photos / "green" / "copy.bmp")
    report = new().fit(photos).report
    assert report.confused == [("red", "blue", 1)] and report.suspects[0][0].endswith("wrong.png")
    assert {"00.png", "copy.bmp"} in [{Path(name).name for name in p} for p in report.duplicates]
    assert report.interval[0] < report.accuracy < report.interval[1]


def synthetic(per_class, noise, classes=10):
    """View features of classes, with noise of these sizes on the whole image and on the crops."""
    centres = torch.randn(classes, 24, generator=torch.Generator().manual_seed(1))
    targets = torch.arange(classes).repeat_interleave(per_class)
    own = torch.randn(len(targets), 2, 24) * torch.tensor(noise)[:, None]
    views = own[:, [0, 1, 1, 1]] + 0.5 * torch.randn(len(targets), 4, 24)
    return centres[targets, None] + views, targets


def fit(features, targets):
    groups = group_twins(find_twins(features), targets)
    return fit_rule(Fusion(24, True, "avg"), features, targets, groups, 3)


def test_the_blend_follows_the_half_that_tells_the_classes_apart():
    assert fit(*synthetic(10, (0.7, 6.0)))[0].local_weight == 0
    assert fit(*synthetic(10, (6.0, 0.7)))[0].local_weight > 0.5


def test_bursts_do_not_inflate_the_estimate():
    features, targets = synthetic(4, (1.0, 1.0))
    bursts = torch.randn_like(features).repeat_interleave(3, dim=0)
    targets = targets.repeat_interleave(3)
    held_out = fit(bursts + 0.02 * torch.randn_like(bursts), targets)[1]
    assert len(held_out.rows) == 120
    assert (held_out.predicted == targets[held_out.rows]).float().mean() < 0.3


@torch.no_grad()
def test_probabilities_and_the_unknown_threshold_hold_on_new_images():
    rule, held_out = fit(*synthetic(20, (2.0, 2.0)))
    features, targets = synthetic(200, (2.0, 2.0))
    similarities = rule.similarities(halves(Fusion(24, True, "avg"), features))
    confidence, predicted = rule.probabilities(similarities).max(dim=1)
    assert abs(confidence.mean() - (predicted == targets).float().mean()) < 0.07
    threshold = fitted.Fitted(None, rule, held_out, None).threshold(0.2)
    assert abs((similarities.amax(dim=1) < threshold).float().mean() - 0.2) < 0.07


def test_crops_that_have_no_weight_are_not_encoded(new, photos, monkeypatch):
    classifier = new().fit(photos)
    object.__setattr__(classifier.fitted.rule, "local_weight", 0.0)
    views, original = [], Encoder.cut_views
    monkeypatch.setattr(
        Encoder, "cut_views", lambda e, p: views.append(original(e, p)) or views[-1]
    )
    assert classifier.predict(QUERIES) == COLOURS and len(views[0]) == 3


def test_a_failed_download_names_the_packaged_model(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(GlffError, match=r"could not download.*glff_resnet12"):
        FewShotClassifier()
