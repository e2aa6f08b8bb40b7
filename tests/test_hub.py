"""Publishing and downloading with the real client, against a stand-in on the loopback interface."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import serving
from hub_stand_in import TOKEN, Hub

import glff_timm

PUBLISH = Path(__file__).parents[1] / "hub" / "publish.py"
LOAD = """
import sys, timm, torch, glff_timm
from glff_timm.checkpoints import load_model

def embed(name):
    return load_model(name)(torch.linspace(-1, 1, 3072).view(1, 3, 32, 32))

for name in sys.argv[2:]:
    try:
        assert torch.equal(embed(name), embed(sys.argv[1]))
        print("equal")
    except glff_timm.GlffError as error:
        print(error)
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    home = tmp_path_factory.mktemp("hub")
    with serving(Hub) as address:
        ours = {"HF_ENDPOINT": address, "HF_HOME": str(home), "HF_TOKEN": TOKEN}
        base = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}

        def run(*arguments, **changes):
            environment = base | ours | {"HF_HUB_DISABLE_XET": "1"} | changes
            command = [sys.executable, *map(str, arguments)]
            return subprocess.run(command, env=environment, capture_output=True, text=True)

        yield run


def test_published_tags_load_by_name_through_the_manifest_and_offline(python):
    package = Path(glff_timm.__file__).parent
    shutil.copytree(package, "glff_timm", ignore=shutil.ignore_patterns("*.safetensors"))
    manifest = Path("glff_timm/weights/hub.json")
    for _ in range(2):
        done = python(PUBLISH, "someone", "--manifest", manifest)
        assert done.returncode == 0, done.stderr
    assert sorted(Hub.commits) == sorted(
        f"someone/{name}" for name in json.loads(manifest.read_text())
    )
    repo = Hub.repos["cut/model"] = Hub.repos["someone/glff_resnet12.fc100"]
    assert b"5-way 1-shot" in repo["README.md"]
    assert all(str(package).encode() not in files["config.json"] for files in Hub.repos.values())

    # The copy of the package in this folder, which has no weights, is the one that is imported.
    names = package / "weights/fc100", "hf-hub:someone/glff_resnet12.fc100", "glff_resnet12.fc100"
    found = python(
        "-c", LOAD, *names, "hf-hub:someone/absent", "hf-hub:cut/model"
    ).stdout.splitlines()
    assert found[:2] == ["equal", "equal"]
    assert "could not download" in found[2] and "cut/model" in found[3]
    assert python("-c", LOAD, *names, HF_HUB_OFFLINE="1").stdout.split() == ["equal", "equal"]
    backbone = "hf-hub:someone/resnet12_fewshot.fc100", "resnet12_fewshot.fc100"
    assert python("-c", LOAD, *backbone).stdout.split() == ["equal"]


def test_a_training_folder_is_built_and_a_refused_token_is_explained(python, tiny_name):
    folder = Path(tiny_name.removeprefix("local-dir:"))
    done = python(PUBLISH, "someone", "--folder", folder, HF_TOKEN="hf_other")
    assert done.returncode == 1 and "401" in done.stderr and "Traceback" not in done.stderr
    assert "Not measured" in Path("build/hub", folder.name, "README.md").read_text()
