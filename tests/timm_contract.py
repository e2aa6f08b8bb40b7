"""timm's own model tests, run on our models.

Name this file to pytest, with TIMM_SOURCE set to timm's unpacked source distribution.
"""

import importlib.util
import inspect
import os
import warnings
from pathlib import Path

import pytest
import torch

spec = importlib.util.spec_from_file_location(
    "timm_model_tests", Path(os.environ["TIMM_SOURCE"], "tests", "test_models.py")
)
theirs = importlib.util.module_from_spec(spec)
with warnings.catch_warnings(action="ignore", category=pytest.PytestUnknownMarkWarning):
    spec.loader.exec_module(theirs)

EVERY_MODEL = [
    "model_forward",
    "model_backward",
    "model_forward_torchscript",
    "model_forward_fx",
    "model_backward_fx",
    "model_forward_fx_torchscript",
]
BACKBONE = [
    *EVERY_MODEL,
    "model_default_cfgs",
    "model_load_pretrained",
    "model_features_pretrained",
    "model_forward_features",
    "model_forward_intermediates",
    "model_forward_intermediates_features",
    "model_forward_torchscript_with_features_fx",
    "reset_classifier_keeps_pool",
    "features_only_grad_checkpointing_backward",
    "prune_intermediate_layers_params_used",
    "forward_after_prune_intermediate_layers",
]
WRAPPER = [*EVERY_MODEL, "model_default_cfgs_non_std"]
CASES = [
    *(("resnet12_fewshot", test) for test in BACKBONE),
    *(("glff_resnet12", test) for test in [*WRAPPER, "model_load_pretrained"]),
    *(("glff", test) for test in WRAPPER),
]


@pytest.mark.parametrize(("name", "test"), CASES)
def test_timm_accepts(name, test, monkeypatch):
    if "torchscript" in test and not hasattr(torch.jit, "script"):
        pytest.skip("this torch has no TorchScript")
    if name == "glff":
        # timm skips inputs as large as this model's default, and the model takes any size.
        monkeypatch.setattr(theirs, "_get_input_size", lambda **_: (3, 64, 64))
    function = getattr(theirs, f"test_{test}")
    known = {"model_name": name, "batch_size": 2, "cfg_device": "meta", "model_kwargs": {}}
    function(**{key: known[key] for key in inspect.signature(function).parameters})
