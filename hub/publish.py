"""Publish the packaged tags, or a training folder, to the Hugging Face Hub in timm's format."""

import filecmp
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import timm
import tyro
from cards import model_card
from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError

from glff_timm import GlffError
from glff_timm.models.registry import MANIFEST, TAGS, WEIGHTS
from glff_timm.storage import write_json

RESULTS = Path(__file__).parents[1] / "benchmarks" / "results"
FILES = ("README.md", "config.json", "model.safetensors")
Model = tuple[str, Path, dict[str, Any], dict[str, Any] | None]
"""A name, the folder of its weights, its config and its results."""


def _read(file: Path) -> dict[str, Any]:
    return json.loads(file.read_text(encoding="utf-8"))


def _packaged() -> Iterator[Model]:
    for tag, config in TAGS.items():
        results, name = _read(RESULTS / f"{tag}.json"), f"resnet12_fewshot.{tag}"
        yield f"glff_resnet12.{tag}", WEIGHTS / tag, config, results
        cfg = timm.get_pretrained_cfg(name).to_dict(remove_source=True)
        backbone = {
            "architecture": "resnet12_fewshot",
            "num_classes": cfg["num_classes"],
            "model_args": {"widths": config["model_args"]["widths"]},
            "pretrained_cfg": cfg,
        }
        shared = {key: config[key] for key in ("base_classes", "pretrain", "int8")}
        yield name, WEIGHTS / tag, backbone | shared, results


def _trained(folder: Path, results: Path | None) -> Model:
    if not all((folder / name).is_file() for name in FILES[1:]):
        raise GlffError(f'"{folder}" holds no finished model. Name the output of glff adapt.')
    return folder.resolve().name, folder, _read(folder / "config.json"), results and _read(results)


def _upload(repo: str, built: Path, private: bool) -> str:
    """Return the revision, once a fresh download of it equals what was built."""
    api = HfApi()
    api.create_repo(repo, private=private, exist_ok=True)
    sha = api.upload_folder(repo_id=repo, folder_path=built, allow_patterns=list(FILES)).oid
    with tempfile.TemporaryDirectory() as cache:
        for name in FILES:
            copy = api.hf_hub_download(repo, name, revision=sha, cache_dir=cache)
            if not filecmp.cmp(copy, built / name, shallow=False):
                raise GlffError(f"{name} came back from {repo} changed. Publish again.")
    return sha


def publish(
    namespace: str,
    /,
    folder: Path | None = None,
    results: Path | None = None,
    private: bool = False,
    dry_run: bool = False,
    build: Path = Path("build/hub"),
    manifest: Path = MANIFEST,
) -> None:
    """Build each repository, upload it, check it, and record the revision of a packaged tag.

    Args:
        namespace: Your user or organisation on the Hub. Log in first with: hf auth login
        folder: Publish this training folder, under its own name, and not the packaged tags.
        results: A file from glff evaluate --json, for that folder's card.
        private: Make new repositories private.
        dry_run: Build the repositories, and upload nothing.
        build: Where they are built.
        manifest: Where the revisions are recorded.
    """
    for name, source, config, measured in [_trained(folder, results)] if folder else _packaged():
        repo, built = f"{namespace}/{name}", build / name
        write_json(built / "config.json", config)
        shutil.copyfile(source / "model.safetensors", built / "model.safetensors")
        (built / "README.md").write_text(model_card(repo, config, measured), encoding="utf-8")
        if dry_run:
            print(f"Built {repo} in {built}")
            continue
        revision = f"{repo}@{_upload(repo, built, private)}"
        if not folder:
            write_json(manifest, _read(manifest) | {name: revision})
        print(f"Published {revision}")


if __name__ == "__main__":
    try:
        tyro.cli(publish)
    except HfHubHTTPError as error:
        status = error.response.status_code
        sys.exit(f"error: the Hub answered {status}. Check the namespace, and: hf auth login")
    except (GlffError, OSError) as error:
        sys.exit(f"error: {error}")
