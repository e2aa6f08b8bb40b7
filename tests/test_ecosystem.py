"""The packaged models in other libraries' hands."""

import pytest
import timm
import torch
from conftest import picture
from easyfsl.methods import PrototypicalNetworks
from timm.data import create_transform, resolve_model_data_config

import glff_timm  # noqa: F401

COLOURS = ("red", "green", "blue")


@pytest.mark.parametrize("name", ["glff_resnet12", "resnet12_fewshot"])
def test_a_model_is_the_backbone_of_an_easyfsl_method(name):
    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    transform = create_transform(**resolve_model_data_config(model))
    support, query = (
        torch.stack([transform(picture(colour, seed)) for colour in COLOURS]) for seed in (0, 1)
    )
    method = PrototypicalNetworks(model)
    with torch.no_grad():
        method.process_support_set(support, torch.arange(3))
        assert method(query).argmax(dim=1).tolist() == [0, 1, 2]


def test_features_only_gives_the_pretrained_backbones_maps():
    levels = timm.create_model("resnet12_fewshot", pretrained=True, features_only=True).eval()
    whole = timm.create_model("resnet12_fewshot", pretrained=True).eval()
    images = torch.randn(2, 3, 32, 32)
    maps = levels(images)
    assert [tuple(m.shape[1:3]) for m in maps] == [(64, 16), (160, 8), (320, 4), (640, 2)]
    torch.testing.assert_close(maps[-1], whole.forward_features(images))


def test_the_fusion_compiles_as_one_graph(tiny):
    images = torch.randn(2, 3, 24, 24)
    compiled = torch.compile(tiny, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(images), tiny(images))
