"""What a result was measured with."""

import platform
from importlib.metadata import version
from typing import Any

import torch

from glff_timm.checkpoints import stored_config
from glff_timm.encoding.encoder import Encoder
from glff_timm.storage import tensors_digest


def versions() -> dict[str, str]:
    names = ("glff-timm", "torch", "timm", "numpy", "pillow")
    return {"python": platform.python_version()} | {name: version(name) for name in names}


def describe_encoder(encoder: Encoder) -> dict[str, Any]:
    return {
        "weights_sha256": tensors_digest(encoder.model.state_dict()),
        "input_resolution": list(encoder.config["input_size"][1:]),
        "view_size": encoder.view_size,
        "num_views": encoder.views_per_image - 1,
        "precision": encoder.hardware.precision,
        "device": encoder.hardware.device.type,
        "threads": torch.get_num_threads(),
    }


def departures(encoder: Encoder) -> list[str]:
    """How the encoder differs from the method as published."""
    if not encoder.fused:
        return ["no local views"]
    stored, fusion, views = stored_config(encoder.model), encoder.fused.fusion, encoder.fused.views
    differs = {
        f"{views.count} local views, not 10": views.count != 10,
        "placed crops, not random ones": encoder.crop_seed is None,
        "mean of the attention's outputs, not their sum": fusion.pool != "sum",
        "centred halves of unit length": fusion.normalize,
        "another adapter schedule": not stored.get("adapt", {}).get("as_published"),
        "another backbone or pre-training": not stored.get("pretrain", {}).get("as_published"),
    }
    return [text for text, applies in differs.items() if applies]
