"""Peak memory of `glff evaluate` on made-up data the size of tiered-ImageNet's test split."""

import io
import os
import pickle
import subprocess
import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import timm
from PIL import Image
from report.cells import RESULTS
from sklearn.datasets import load_sample_images

from glff_timm.checkpoints import save_model
from glff_timm.data.benchmarks import BENCHMARKS
from glff_timm.evaluation.provenance import versions
from glff_timm.storage import write_json

TIERED = BENCHMARKS["tiered_imagenet"]
LABELS = np.arange(TIERED.images[-1]) % len(TIERED.classes("test"))
SIDE = 84


def _pictures() -> np.ndarray:
    """Parts of real photographs, so that they compress as the benchmark's would."""
    photos = [Image.fromarray(photo) for photo in load_sample_images().images]
    boxes = [(left, 0, left + 400, 400) for left in range(0, 240, 8)]
    return np.stack([photo.resize((SIDE, SIDE), box=box) for photo in photos for box in boxes])


def write_npz(path: Path) -> None:
    pictures = _pictures()
    np.savez(path, images=pictures[np.arange(len(LABELS)) % len(pictures)])


def write_pngs(path: Path) -> None:
    files = []
    for picture in _pictures():
        Image.fromarray(picture).save(file := io.BytesIO(), "PNG", compress_level=1)
        files.append(np.frombuffer(file.getvalue(), np.uint8)[:, None])
    with path.open("wb") as stream:
        pickle.dump([files[i % len(files)].copy() for i in range(len(LABELS))], stream, protocol=4)


def measure(layout: str, root: Path) -> dict[str, object]:
    # In another process, since a child's peak starts at its parent's.
    writer = get_context("fork").Process(target=LAYOUTS[layout], args=(root / layout,))
    writer.start()
    writer.join()
    (root / "test_labels.pkl").write_bytes(pickle.dumps({"labels": LABELS}))
    overlay = {"input_size": (3, 16, 16), "file": None}
    tiny = {"widths": (4, 4, 4, 4), "view_size": 16, "num_views": 1}
    save_model(timm.create_model("glff_resnet12", pretrained_cfg_overlay=overlay, **tiny), root)
    command = [sys.executable, "-m", "glff_timm", "evaluate", "--dataset", TIERED.name]
    command += ["--data-root", root, "--model", root, "--cache-dir", root / "cache"]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"The evaluation of {layout} failed.")
    return {
        "layout": layout,
        "file_gb": (root / layout).stat().st_size / 1e9,
        "peak_gb": usage.ru_maxrss * 1024 / 1e9,
    }


LAYOUTS = {"test_images.npz": write_npz, "test_images_png.pkl": write_pngs}

if __name__ == "__main__":
    rows = []
    for layout in LAYOUTS:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(layout, Path(folder)))
        print(rows[-1], flush=True)
    summary = {"results": rows, "images": len(LABELS), "versions": versions()}
    write_json(RESULTS / "memory.json", summary)
