import copy
import os
from unittest.mock import patch

import pytest
import timm
import torch
from conftest import picture, shake
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn
from torchvision.transforms.functional import to_tensor

from glff_timm import Encoder, GlffError
from glff_timm.encoding.cache import Cache
from glff_timm.encoding.devices import Hardware, native_precisions
from glff_timm.encoding.inference import fold_batch_norm
from glff_timm.encoding.winograd import WinogradConv2d, use_winograd


@pytest.fixture
def files(photos):
    return sorted(photos.glob("*/*.png"))


@pytest.fixture
def encoded(monkeypatch):
    """The size of each batch that reaches a backbone."""
    sizes, original = [], Encoder.encode_pixels
    monkeypatch.setattr(
        Encoder, "encode_pixels", lambda e, p: sizes.append(len(p)) or original(e, p)
    )
    return sizes


@pytest.mark.parametrize("name", ["glff_resnet12", "resnet12_fewshot", "test_efficientnet"])
def test_encoder_equals_the_model_after_timms_transform(name, files):
    model = timm.create_model(name, pretrained="resnet12" in name, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model(torch.stack([transform(Image.open(file)) for file in files[:2]]))
    found = Encoder(model, precision="fp32").embed([files[0], Image.open(files[1])])
    assert (found - expected).norm() < 1e-4 * expected.norm()


def test_order_and_values_do_not_depend_on_the_batch(tiny, files, monkeypatch):
    whole = Encoder(tiny, cache=False, crop_seed=1, precision="fp32").embed(files)
    monkeypatch.setattr(Encoder, "batch_size", 5)
    parts = Encoder(tiny, cache=False, crop_seed=1, precision="fp32").embed(files[::-1])
    torch.testing.assert_close(parts.flip(0), whole, atol=1e-4, rtol=0)


def test_only_new_content_is_encoded(tiny, files, encoded):
    first = Encoder(tiny).embed(files[:8])
    stat = files[0].stat()
    picture("white", 1).save(files[0])
    os.utime(files[0], ns=(stat.st_atime_ns, stat.st_mtime_ns))
    files[1] = files[1].rename(files[1].with_name("renamed.png"))
    second = Encoder(tiny).embed(files)
    assert encoded == [8, 5]
    torch.testing.assert_close(second[1:8], first[1:])
    assert not torch.allclose(second[0], first[0], atol=1e-2)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.backbone.stages[0].conv1.weight.data.add_(0.1),
        lambda model: model.views.table.mul_(0.9),
        lambda model: setattr(model.views, "count", 2),
        lambda model: setattr(model.backbone.stages[0].act, "negative_slope", 0.3),
        lambda model: model.pretrained_cfg.update(mean=(0.1, 0.1, 0.1)),
        lambda model: model.pretrained_cfg.update(input_size=(3, 30, 30)),
    ],
)
def test_a_changed_model_never_gets_stale_features(tiny, files, change):
    before = Encoder(tiny).embed(files)
    change(tiny)
    after = Encoder(tiny).embed(files)
    assert torch.equal(after, Encoder(tiny, cache=False).embed(files))
    assert not torch.equal(after, before)


def test_an_interrupted_pass_resumes(tiny, files, encoded, monkeypatch):
    monkeypatch.setattr(Encoder, "batch_size", 4)
    stream = Encoder(tiny).stream(files)
    next(stream)
    stream.close()
    Encoder(tiny).embed(files)
    assert encoded == [4, 4, 4]


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:-9] + bytes(range(9)), lambda b: b""]
)
def test_a_damaged_shard_costs_only_recomputation(tiny, files, damage):
    expected = Encoder(tiny, precision="fp32").embed(files)
    (shard,) = Cache().shards()
    shard.write_bytes(damage(shard.read_bytes()))
    torch.testing.assert_close(Encoder(tiny, precision="fp32").embed(files), expected)


def test_the_cache_is_capped_cleared_and_optional(tiny, files, tmp_path, glff):
    cache = Cache(tmp_path / "moved", max_gb=6e-6)
    for start in (0, 4, 8):
        Encoder(tiny, cache=cache).embed(files[start : start + 4])
    assert 0 < sum(stat.st_size for stat in cache.shards().values()) <= 6000
    (cache.folder / "v1").mkdir()
    (cache.folder / "v1" / "mine.safetensors").write_text("kept")
    glff("cache", "--clear", "--cache-dir", cache.folder)
    assert [path.name for path in cache.folder.glob("*/*")] == ["mine.safetensors"]
    assert len(Encoder(tiny, cache=Cache(files[0] / "unwritable")).embed(files)) == 12
    Encoder(tiny, cache=False).embed(files)
    assert not Cache().shards()


def test_a_researchers_module_and_transform_are_used_as_they_are(files):
    module = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    found = Encoder(module, transform=to_tensor, precision="fp32").embed(files[:1])
    torch.testing.assert_close(found[0], to_tensor(Image.open(files[0])).mean(dim=(1, 2)))


def test_features_that_are_not_finite_name_the_image(tiny, files):
    tiny.backbone.stages[3].bn3.bias.data[0] = float("nan")
    with pytest.raises(GlffError, match=r"00\.png.*not finite"):
        Encoder(tiny).embed(files)


def test_an_emulated_precision_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert native_precisions(torch.device("cpu")) == ["fp32"]
    with pytest.raises(GlffError, match="natively"):
        Hardware.choose("cpu", "bf16")


def test_bf16_features_are_near_fp32s(tiny, files):
    half = Encoder(tiny, cache=False)
    half.hardware = Hardware(torch.device("cpu"), "bf16")
    exact = Encoder(tiny, precision="fp32").view_features(files)
    assert 0 < (half.view_features(files) - exact).norm() < 0.03 * exact.norm()


def test_a_transformer_in_bf16_is_near_fp32_and_the_model_is_left_alone(files):
    torch.manual_seed(0)
    model = timm.create_model("test_vit", num_classes=0)
    half = Encoder(model, cache=False)
    half.hardware = Hardware(torch.device("cpu"), "bf16")
    exact = Encoder(model, precision="fp32").embed(files[:3])
    assert 0 < (half.embed(files[:3]) - exact).norm() < 0.03 * exact.norm()
    assert model.blocks[0].attn.fused_attn


def test_batch_norm_is_folded_unless_its_input_is_shared(tiny):
    probe = torch.randn(1, 3, 16, 16)
    folded = fold_batch_norm(tiny.backbone, probe)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in folded.modules())

    class Shared(nn.Sequential):
        def forward(self, x):
            x = self[0](x)
            return x + self[1](x)

    model = shake(Shared(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)))
    torch.testing.assert_close(fold_batch_norm(model, probe)(probe), model(probe))


@pytest.mark.parametrize("tile", [4, 5, 6])
@given(st.integers(1, 3), st.integers(1, 13), st.integers(1, 13))
def test_winograd_gives_the_values_and_gradients_of_a_convolution(tile, batch, height, width):
    direct = nn.Conv2d(32, 40, 3, padding=1)
    fast = copy.deepcopy(direct)
    use_winograd(fast, frozen=False)
    assert isinstance(fast, WinogradConv2d)
    x = torch.randn(batch, 32, height, width, requires_grad=True)
    with patch("glff_timm.encoding.winograd._cheapest_tile", return_value=tile):
        found, expected = (
            [conv(x), *torch.autograd.grad(conv(x).square().sum(), [x, conv.weight, conv.bias])]
            for conv in (fast, direct)
        )
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=1e-3)


def test_a_compiled_model_gives_the_same_embeddings(tiny, files):
    compiled = torch.compile(tiny, backend="eager")
    assert torch.equal(Encoder(compiled).embed(files), Encoder(tiny).embed(files))
