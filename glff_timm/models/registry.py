"""The models under their timm names."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import timm
from timm.models import (
    build_model_with_cfg,
    generate_default_cfgs,
    register_model,
    resolve_pretrained_cfg,
)
from torch import nn

from glff_timm.models.global_local import GlobalLocalFusion, backbone_config
from glff_timm.models.resnet12 import ResNet12
from glff_timm.models.state_filter import backbone_state, wrapper_state

WEIGHTS = Path(__file__).parent.parent / "weights"
MANIFEST = WEIGHTS / "hub.json"
DINOV2 = "vit_small_patch14_dinov2.lvd142m"
_DINOV2_ARGS: dict[str, Any] = {"view_size": 224, "num_views": 2}
_RESNET12_CONVS = ("stages.0.conv1", "stages.0.downsample.0")
_WRAPPER = {"num_classes": 0, "classifier": "head", "crop_mode": "squash", "crop_pct": 1.0}

# timm takes a model's first tag as its default.
TAGS = {
    tag: json.loads((WEIGHTS / tag / "config.json").read_text(encoding="utf-8"))
    for tag in ("mini_imagenet", "fc100")
}


def _source(name: str, tag: str) -> dict[str, str]:
    """The packaged file if it is there, or else the published revision."""
    file = WEIGHTS / tag / "model.safetensors"
    published = json.loads(MANIFEST.read_text(encoding="utf-8"))
    if file.exists() or name not in published:
        return {"file": str(file)}
    return {"hf_hub_id": published[name], "hf_hub_filename": file.name}


def _tag_cfgs(tag: str) -> dict[str, dict[str, Any]]:
    config = TAGS[tag]
    cfg = {k: tuple(v) if isinstance(v, list) else v for k, v in config["pretrained_cfg"].items()}
    size = config["model_args"]["view_size"]
    backbone = {
        "input_size": (3, size, size),
        "pool_size": (size // 16, size // 16),
        "num_classes": len(config["base_classes"]),
        "label_names": tuple(config["base_classes"]),
        "first_conv": _RESNET12_CONVS,
        "classifier": "head.fc",
    }
    cfgs = {f"resnet12_fewshot.{tag}": cfg | backbone, f"glff_resnet12.{tag}": cfg}
    return {name: values | _source(name, tag) for name, values in cfgs.items()}


default_cfgs = generate_default_cfgs(
    {
        **{name: cfg for tag in TAGS for name, cfg in _tag_cfgs(tag).items()},
        "glff_dinov2_small.lvd142m": _WRAPPER
        | {
            "input_size": (3, 448, 448),
            "hf_hub_id": f"timm/{DINOV2}",
            "first_conv": "backbone.patch_embed.proj",
            "license": "apache-2.0",
        },
        "glff": _WRAPPER | {"input_size": (3, 448, 448)},
    }
)


def headless(name: str, pretrained: bool, **kwargs: Any) -> nn.Module:
    """A timm model without its classifier. With `num_classes=0`, timm would load any file."""
    model = timm.create_model(name, pretrained=pretrained, **kwargs)
    if model.num_classes:
        model.reset_classifier(0)
    return model


def _take(kwargs: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: kwargs.pop(name) for name in names if name in kwargs}


def _build(variant: str, backbone: nn.Module, pretrained: bool, **kwargs: Any) -> GlobalLocalFusion:
    if kwargs.get("features_only"):
        raise RuntimeError(f"{variant} has no feature maps. Ask its backbone for features_only.")
    kwargs["in_chans"] = getattr(backbone, "in_chans", 3)
    return build_model_with_cfg(
        partial(_wrap, backbone), variant, pretrained, pretrained_filter_fn=wrapper_state, **kwargs
    )


def _wrap(backbone: nn.Module, in_chans: int, **kwargs: Any) -> GlobalLocalFusion:
    """timm always passes `in_chans`, which the backbone has been given already."""
    return GlobalLocalFusion(backbone, **kwargs)


def _resolve(variant: str, kwargs: dict[str, Any]) -> Any:
    return resolve_pretrained_cfg(
        variant, kwargs.get("pretrained_cfg"), kwargs.get("pretrained_cfg_overlay")
    )


def _around_timm_model(
    variant: str,
    pretrained: bool,
    backbone: str,
    backbone_args: dict[str, Any] | None = None,
    **kwargs: Any,
) -> GlobalLocalFusion:
    cfg = _resolve(variant, kwargs)
    # A saved wrapper holds its backbone. Otherwise the backbone's are the only weights.
    saved = bool(cfg.source or cfg.file or cfg.state_dict)
    args = (backbone_args or {}) | _take(kwargs, "in_chans", "device", "dtype", "drop_path_rate")
    args["cache_dir"] = kwargs.get("cache_dir")
    own_cfg = timm.get_pretrained_cfg(backbone) if timm.is_model(backbone) else None
    if "view_size" in kwargs and own_cfg and own_cfg.fixed_input_size:
        args["img_size"] = kwargs["view_size"]
    module = headless(backbone, pretrained and not saved, **args)
    if not saved:
        own = backbone_config(module, kwargs.get("view_size"))
        kwargs["pretrained_cfg_overlay"] = own | (kwargs.get("pretrained_cfg_overlay") or {})
    kwargs.setdefault("freeze_backbone", pretrained)
    return _build(variant, module, pretrained and saved, **kwargs)


@register_model
def resnet12_fewshot(pretrained: bool = False, **kwargs: Any) -> ResNet12:
    """The 64-160-320-640 ResNet-12."""
    feature_cfg = {"out_indices": (0, 1, 2, 3), "flatten_sequential": True}
    return build_model_with_cfg(
        ResNet12,
        "resnet12_fewshot",
        pretrained,
        feature_cfg=feature_cfg | kwargs.pop("feature_cfg", {}),
        pretrained_filter_fn=backbone_state,
        **kwargs,
    )


@register_model
def glff_resnet12(pretrained: bool = False, **kwargs: Any) -> GlobalLocalFusion:
    """Fusion on the ResNet-12."""
    cfg = _resolve("glff_resnet12", kwargs)
    tagged = TAGS[cfg.tag]["model_args"] if cfg.tag in TAGS and not cfg.source else {}
    kwargs = {"view_size": cfg.input_size[-1], "freeze_backbone": pretrained} | tagged | kwargs
    backbone = ResNet12(**_take(kwargs, "in_chans", "widths", "drop_block_rate", "device", "dtype"))
    return _build("glff_resnet12", backbone, pretrained, **kwargs)


@register_model
def glff_dinov2_small(pretrained: bool = False, **kwargs: Any) -> GlobalLocalFusion:
    """Fusion on DINOv2 ViT-S/14, for your own photos."""
    return _around_timm_model("glff_dinov2_small", pretrained, DINOV2, **(_DINOV2_ARGS | kwargs))


@register_model
def glff(
    pretrained: bool = False, backbone: str = "resnet18.a1_in1k", **kwargs: Any
) -> GlobalLocalFusion:
    """Fusion on any timm backbone. `backbone_args` go to its factory."""
    return _around_timm_model("glff", pretrained, backbone, **kwargs)
