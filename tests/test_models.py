import math

import pytest
import timm
import torch
from conftest import picture, shake
from easyfsl.modules import feat_resnet12
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision.transforms.functional import pil_to_tensor

from glff_timm import GlffError, GlobalLocalFusion
from glff_timm.checkpoints import describe_model, load_model, rebuild_model, save_model
from glff_timm.models.crops import boxes_from_noise, crop
from glff_timm.models.fusion import Fusion
from glff_timm.models.registry import TAGS, WEIGHTS


def equations_7_to_9(crops, attention):
    queries, keys, values = (
        [layer.weight @ view for view in crops]
        for layer in (attention.query, attention.key, attention.value)
    )
    total = 0
    for query in queries:
        weights = [torch.exp(query @ key / math.sqrt(len(key))) for key in keys]
        for weight, value in zip(weights, values, strict=True):
            total = total + weight / sum(weights) * value
    return total


def random_fusion(normalize, pool):
    fusion = Fusion(6, normalize, pool)
    for tensor in fusion.state_dict().values():
        tensor.normal_(0, 0.7)
    return fusion


def test_paper_fusion_is_the_global_feature_and_the_summed_attention():
    fusion, features = random_fusion(False, "sum"), torch.randn(3, 5, 6)
    expected = [torch.cat([f[0], equations_7_to_9(f[1:], fusion.attention)]) for f in features]
    torch.testing.assert_close(fusion(features), torch.stack(expected), atol=1e-4, rtol=1e-4)


def test_default_fusion_centres_and_scales_each_half():
    fusion, features = random_fusion(True, "avg"), torch.randn(1, 5, 6)
    whole = features[0, 0] - fusion.means[0]
    local = equations_7_to_9(features[0, 1:] - fusion.means[1], fusion.attention)
    expected = torch.cat([fusion.global_weight * whole / whole.norm(), local / local.norm()])
    torch.testing.assert_close(fusion(features)[0], expected)
    torch.testing.assert_close(fusion.variant(features, "global_local")[0], expected)


def test_an_untrained_adapter_is_the_mean_of_the_views():
    fusion, features = Fusion(6, True, "avg"), torch.randn(4, 5, 6)
    for control in ("global_mean", "global_uniform"):
        torch.testing.assert_close(fusion(features), fusion.variant(features, control))


@given(st.permutations(range(1, 6)))
def test_the_order_of_the_crops_plays_no_part(order):
    fusion, features = random_fusion(True, "avg"), torch.randn(2, 6, 6)
    torch.testing.assert_close(fusion(features[:, [0, *order]]), fusion(features))


def test_backbone_equals_easyfsl_with_the_same_weights():
    ours, theirs = (
        timm.create_model("resnet12_fewshot", pretrained=True, num_classes=0),
        feat_resnet12(),
    )
    state = {f"layer{int(k[0]) + 1}.0{k[1:]}": v for k, v in ours.stages.state_dict().items()}
    theirs.load_state_dict(state)
    images = torch.randn(2, 3, 42, 42)
    torch.testing.assert_close(ours.eval()(images), theirs.eval()(images), atol=1e-4, rtol=1e-4)


def test_a_crop_equals_pillows_resize_and_a_reversed_box_mirrors_it():
    image = picture("green", 0, (80, 60)).convert("L").convert("F")
    expected = pil_to_tensor(image.resize((16, 16), Image.Resampling.BICUBIC, (20, 6, 60, 54)))
    boxes = torch.tensor([[[0.25, 0.1, 0.75, 0.9], [0.75, 0.1, 0.25, 0.9]]])
    plain, mirrored = crop(pil_to_tensor(image)[None], boxes, 16)[0]
    torch.testing.assert_close(plain, expected, atol=1e-2, rtol=0)
    torch.testing.assert_close(mirrored, expected.flip(-1), atol=1e-2, rtol=0)


@given(st.lists(st.floats(0, 1), min_size=5, max_size=5), st.floats(0.05, 1))
def test_random_boxes_lie_inside_the_image(noise, min_area):
    box = boxes_from_noise(torch.tensor(noise), min_area)
    assert box.min() >= -1e-6 and box.max() <= 1 + 1e-6 and box[3] > box[1]


def test_eval_is_repeatable_and_independent_of_the_batch_and_training_is_random(tiny):
    images = torch.randn(3, 3, 24, 24)
    torch.testing.assert_close(tiny(images)[1:2], tiny(images[1:2]))
    assert not torch.equal(tiny.views.train()(images), tiny.views(images))


@pytest.mark.parametrize("tag", TAGS)
def test_a_tag_serves_backbone_and_wrapper_with_any_view_count(tag):
    backbone = timm.create_model(f"resnet12_fewshot.{tag}", pretrained=True, num_classes=0).eval()
    model = timm.create_model(f"glff_resnet12.{tag}", pretrained=True, num_views=2).eval()
    images = torch.randn(1, *backbone.pretrained_cfg["input_size"])
    features = model.view_features(images)
    assert features.shape == (1, 3, 640) and model(images).shape == (1, 1280)
    torch.testing.assert_close(features[:, 0], backbone(images), atol=1e-4, rtol=1e-4)


def test_only_a_pretrained_backbone_is_frozen_and_it_stays_in_eval(tiny):
    model = timm.create_model("glff_resnet12", pretrained=True).train()
    assert not model.backbone.training and model.views.training
    assert not any(p.requires_grad for p in model.backbone.parameters())
    assert tiny.train().backbone.training and all(p.requires_grad for p in tiny.parameters())


@pytest.mark.parametrize("name", ["resnet12_fewshot", "glff_resnet12"])
@pytest.mark.parametrize("num_classes", [0, 7])
def test_a_partial_or_wrong_checkpoint_is_refused(name, num_classes):
    partial = load_file(WEIGHTS / "fc100" / "model.safetensors")
    del partial["backbone.stages.2.conv2.weight"]
    save_file({"other.weight": torch.zeros(1)}, "wrong.safetensors")
    for source in ({"state_dict": partial}, {"file": "wrong.safetensors"}):
        with pytest.raises(ValueError, match="does not fit"):
            timm.create_model(name, True, num_classes=num_classes, pretrained_cfg_overlay=source)


@pytest.mark.parametrize(
    ("backbone", "width"), [("resnet10t", 512), ("test_vit", 64), ("mobilenetv4_conv_small", 1280)]
)
def test_any_timm_backbone_is_wrapped_saved_and_rebuilt(backbone, width, tmp_path):
    model = shake(timm.create_model("glff", backbone=backbone, view_size=32, num_views=2))
    assert model.pretrained_cfg["mean"] == timm.get_pretrained_cfg(backbone).mean
    images = torch.randn(1, *model.pretrained_cfg["input_size"])
    assert images.shape[-1] == 64 and model(images).shape == (1, 2 * width)
    assert torch.equal(
        rebuild_model(describe_model(model), model.state_dict())(images), model(images)
    )
    save_model(model, tmp_path / "model")
    loaded = timm.create_model(f"local-dir:{tmp_path / 'model'}", pretrained=True).eval()
    torch.testing.assert_close(loaded(images), model(images), atol=5e-3, rtol=0)


def test_a_fusion_says_that_it_has_no_feature_maps():
    with pytest.raises(RuntimeError, match="no feature maps"):
        timm.create_model("glff_resnet12", features_only=True)


def test_a_plain_module_can_be_the_backbone():
    backbone = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, 5))
    model = GlobalLocalFusion(backbone, num_views=2, view_size=8, dim=5)
    assert model(torch.randn(2, 3, 20, 30)).shape == (2, 10)
    with pytest.raises(ValueError, match="num_classes=0"):
        GlobalLocalFusion(timm.create_model("test_vit"))


@pytest.mark.parametrize("fused", [False, True])
def test_a_partial_checkpoint_of_a_plain_backbone_is_refused(fused, tmp_path):
    model = timm.create_model("test_resnet")
    timm.models._hub.save_config_for_hf(model, tmp_path / "config.json")
    save_file({"conv1.0.weight": model.conv1[0].weight}, tmp_path / "model.safetensors")
    with pytest.raises(GlffError, match="Missing key"):
        load_model(str(tmp_path), fused)


def test_damaged_weights_are_refused(tiny, tmp_path):
    save_model(tiny, tmp_path)
    file = tmp_path / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-400] + bytes(400))
    with pytest.raises(GlffError, match="damaged"):
        load_model(str(tmp_path))
