import os

# Before the Hub's client is imported: no test may reach the network.
os.environ["HF_HUB_OFFLINE"] = "1"

from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
import timm
import torch
from hypothesis import settings
from PIL import Image

from glff_timm.checkpoints import save_model
from glff_timm.cli.main import main

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

COLOURS = {
    "red": (200, 40, 40),
    "green": (40, 180, 60),
    "blue": (40, 60, 210),
    "yellow": (220, 210, 40),
    "black": (25, 25, 25),
    "white": (230, 230, 230),
}


def picture(colour, seed, size=(48, 40)):
    """Soft random blotches on a colour."""
    noise = np.random.default_rng(seed).normal(0, 35, (5, 6, 3))
    blotches = (np.array(COLOURS[colour]) + noise).clip(0, 255).astype(np.uint8)
    return Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)


def write_classes(root, colours, count, seed=0):
    for number, colour in enumerate(colours):
        (root / colour).mkdir(parents=True)
        for index in range(count):
            picture(colour, [seed, number, index]).save(root / colour / f"{index:02}.png")
    return root


@contextmanager
def serving(handler):
    """Yield the address of a server on the loopback interface."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def shake(model):
    """Give every BatchNorm, and the fusion, values that a mistake would show in."""
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if name.endswith(("running_var", "bn1.weight", "global_weight")):
                tensor.uniform_(0.5, 1.5)
            elif name.endswith(("running_mean", "bias", "means")) or "attention" in name:
                tensor.add_(0.1 * torch.randn_like(tensor))
    return model.eval()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("GLFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def make_tiny():
    torch.manual_seed(0)
    overlay = {"input_size": (3, 24, 24), "file": None}
    arguments = {"widths": (8, 8, 32, 32), "view_size": 16, "num_views": 3}
    return shake(timm.create_model("glff_resnet12", pretrained_cfg_overlay=overlay, **arguments))


@pytest.fixture
def tiny():
    return make_tiny()


@pytest.fixture(scope="session")
def tiny_name(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    save_model(make_tiny(), folder)
    return f"local-dir:{folder}"


@pytest.fixture
def photos(tmp_path):
    return write_classes(tmp_path / "photos", ["red", "green", "blue"], 4)


@pytest.fixture(scope="session")
def six_classes(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("data") / "six", COLOURS, 20)


@pytest.fixture
def glff(capsys):
    """Run a command, check its exit status, and return its output and its errors."""

    def run(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert code == status, captured.err
        return captured

    return run
