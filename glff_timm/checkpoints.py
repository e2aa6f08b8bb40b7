"""Loading a model by name, and storing one so that it can be rebuilt anywhere."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import timm
from safetensors.torch import load_file
from torch import Tensor, nn

from glff_timm.errors import GlffError
from glff_timm.models import GlobalLocalFusion, ResNet12, registry
from glff_timm.models.registry import TAGS
from glff_timm.storage import FileFormat, stored_kind, write_json

WEIGHTS = FileFormat("weights", 1)
_BASE_HEAD = "backbone.head.fc."
_KEPT_CFG = ("input_size", "interpolation", "crop_pct", "crop_mode", "mean", "std", "first_conv")


def _known(name: str) -> bool:
    try:
        return timm.is_model(name) and timm.get_pretrained_cfg(name) is not None
    except RuntimeError:
        return False


def _download_failed(name: str, error: Exception) -> GlffError:
    return GlffError(
        f'could not download the weights of "{name}" ({type(error).__name__}). Check the name '
        'and the connection, or use the packaged model "glff_resnet12".'
    )


def _require_reachable(name: str) -> None:
    """Ask the Hub once. Its client would retry for minutes before giving up."""
    source, path = timm.models.parse_model_name(name)
    cfg = None if source else timm.get_pretrained_cfg(name)
    repo = path if source == "hf-hub" else cfg and not cfg.file and cfg.hf_hub_id
    if repo:
        repo, revision = timm.models._hub.hf_split(repo)
        try:
            if not hub.try_to_load_from_cache(repo, "model.safetensors", revision=revision):
                url = hub.hf_hub_url(repo, "config.json", revision=revision)
                hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
        except Exception as error:  # The client passes on its HTTP library's own errors.
            raise _download_failed(name, error) from error


def load_model(name: str, fused: bool = False, **arguments: Any) -> nn.Module:
    """A pretrained model without a classifier, in eval.

    Args:
        name: A timm name, `hf-hub:` and `local-dir:` included, or a folder that holds a model.
        fused: Wrap the model in fusion if it is a plain backbone.
        arguments: For the fusion's factory. Those that are None are left out.
    """
    if not _known(name) and Path(name).is_dir():
        name = f"local-dir:{name}"
    if not name.startswith(("hf-hub:", "hf_hub:", "local-dir:")) and not _known(name):
        raise GlffError(
            f'there is no model "{name}". Use a timm name, "hf-hub:ORG/REPO", a folder, or the '
            f"packaged {', '.join(f'glff_resnet12.{tag}' for tag in TAGS)}."
        )
    try:
        _require_reachable(name)
        if _architecture(name).startswith("glff"):
            model = timm.create_model(name, pretrained=True, num_classes=0, **arguments)
        elif fused or any(value is not None for value in arguments.values()):
            model = timm.create_model("glff", backbone=name, pretrained=True, **arguments)
        else:
            model = registry.headless(name, pretrained=True)
    except GlffError:
        raise
    except Exception as error:  # Any factory and any HTTP library can raise here.
        if type(error).__module__.startswith(("http", "huggingface_hub")):
            raise _download_failed(name, error) from error
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise GlffError(f'cannot load model "{name}": {cause}.') from error
    file = _beside_weights(model, "model.safetensors")
    if file and stored_kind(file):
        WEIGHTS.read(file)  # timm checks neither the checksum nor the version.
    return model.eval()


def _architecture(name: str) -> str:
    source, path = timm.models.parse_model_name(name)
    if source == "hf-hub":
        return timm.models._hub.load_model_config_from_hf(path)[1]
    return timm.models._hub.load_model_config_from_path(path)[1] if source else path


def packaged_model_for(dataset: str) -> str:
    """The tag that was trained on this benchmark's base classes, or else the default one."""
    return f"glff_resnet12.{dataset}" if dataset in TAGS else "glff_resnet12"


def load_fused(name: str, **arguments: Any) -> GlobalLocalFusion:
    model = load_model(name, fused=True, **arguments)
    assert isinstance(model, GlobalLocalFusion)
    return model


def resnet12_fusion(
    stages: Mapping[str, Tensor], view_size: int, input_size: int, **cfg: Any
) -> GlobalLocalFusion:
    """An untrained fusion around the state of a `ResNet12.stages`."""
    model = timm.create_model(
        "glff_resnet12",
        widths=[len(stages[f"{block}.conv1.weight"]) for block in range(4)],
        view_size=view_size,
        pretrained_cfg_overlay={"input_size": (3, input_size, input_size), "file": None} | cfg,
    )
    model.backbone.stages.load_state_dict(stages)
    return model.eval()


def _beside_weights(model: nn.Module, name: str) -> Path | None:
    """A file of the folder, tag or downloaded repository that the model came from."""
    cfg = getattr(model, "pretrained_cfg", {})
    places = []
    if file := cfg.get("file"):
        places.append(Path(file).with_name(name) if Path(file).is_file() else Path(file, name))
    elif repo := cfg.get("hf_hub_id"):
        repo, revision = timm.models._hub.hf_split(repo)
        places.append(Path(str(hub.try_to_load_from_cache(repo, name, revision=revision))))
        if cfg.get("tag") in TAGS:
            places.append(registry.WEIGHTS / cfg["tag"] / name)
    return next(filter(Path.is_file, places), None)


def stored_config(model: nn.Module) -> dict[str, Any]:
    """The config beside the weights that the model was loaded from: its classes and recipes."""
    file = _beside_weights(model, "config.json")
    return json.loads(file.read_text(encoding="utf-8")) if file else {}


def int8_ranges(model: nn.Module) -> dict[str, Any] | None:
    """The activation ranges that came with the weights, in a classifier file or a config."""
    return getattr(model, "pretrained_cfg", {}).get("int8") or stored_config(model).get("int8")


def backbone_classes(config: Mapping[str, Any]) -> set[str]:
    """The classes of every stage of pre-training that a stored config records."""
    return {*config.get("base_classes", ()), *config.get("earlier_classes", ())}


def stored_base_head(model: nn.Module) -> dict[str, Tensor]:
    """The base-class classifier in the model's weights file, which the wrapper does not load."""
    file = _beside_weights(model, "model.safetensors")
    tensors = load_file(file) if file else {}
    return {k.removeprefix(_BASE_HEAD): v for k, v in tensors.items() if k.startswith(_BASE_HEAD)}


def describe_model(model: GlobalLocalFusion) -> dict[str, Any]:
    """timm's `config.json` for the model, free of paths and of anything to download."""
    backbone = model.backbone
    arguments: dict[str, Any] = {
        "num_views": model.views.count,
        "view_size": model.views.size,
        "normalize": model.fusion.normalize,
        "global_pool": model.fusion.pool,
    }
    if isinstance(backbone, ResNet12):
        architecture = "glff_resnet12"
        arguments["widths"] = [level["num_chs"] for level in backbone.feature_info]
    elif inner := getattr(backbone, "pretrained_cfg", {}).get("architecture"):
        architecture = "glff"
        backbone_args = timm.models._input.get_model_args(backbone)
        try:
            json.dumps(backbone_args)
        except TypeError as error:
            raise GlffError("only a backbone with plain arguments can be saved.") from error
        arguments |= {"backbone": inner, "backbone_args": backbone_args}
    else:
        raise GlffError("only a backbone that timm made can be saved. Register yours with timm.")
    cfg = {name: model.pretrained_cfg[name] for name in _KEPT_CFG if name in model.pretrained_cfg}
    return {
        "architecture": architecture,
        "num_classes": 0,
        "num_features": model.num_features,
        "model_args": arguments,
        "pretrained_cfg": cfg | {"num_classes": 0, "classifier": "head"},
    }


def rebuild_model(config: Mapping[str, Any], state: dict[str, Tensor]) -> GlobalLocalFusion:
    """The model that `describe_model` described, with the given weights."""
    backbone = config["model_args"].get("backbone")
    if backbone and not timm.is_model(backbone):
        raise GlffError(f'timm has no backbone "{backbone}". Upgrade it, or import what adds that.')
    return timm.create_model(
        config["architecture"],
        pretrained=True,
        pretrained_cfg=config["pretrained_cfg"] | {"state_dict": state},
        **config["model_args"],
    ).eval()


def round_to_stored(model: nn.Module) -> None:
    """Give the model the values that `save_model` stores, so that what is measured is shipped."""
    model.load_state_dict(_halved(model.state_dict()))


def _halved(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    # BatchNorm's variances can leave fp16's range, and the small tensors cost nothing.
    return {k: v.half() if k.endswith("weight") and v.ndim > 1 else v for k, v in state.items()}


def save_model(
    model: GlobalLocalFusion,
    folder: Path,
    base_head: Mapping[str, Tensor] | None = None,
    **details: Any,
) -> None:
    """Write a folder that `local-dir:` loads. `details` go into its config."""
    head = {_BASE_HEAD + name: value for name, value in (base_head or {}).items()}
    WEIGHTS.write(folder / "model.safetensors", _halved(model.state_dict() | head), {})
    write_json(folder / "config.json", describe_model(model) | details)
