"""Time every interface, beside easyfsl where it has the feature. Needs the `test` extra."""

import multiprocessing
import os
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import tyro
from report.cells import RESULTS

Job = tuple[str, dict[str, Any]]


def _beside_peer(name: str, **arguments: Any) -> list[Job]:
    return [(f"{side}.{name}", arguments) for side in ("peer", "ours")]


JOBS: list[Job] = [
    ("ours.matrix_multiply", {}),
    *(("ours.importing", {"module": module}) for module in ("timm", "glff_timm")),
    *(("ours.forward", {"batch": batch}) for batch in (1, 64)),
    *_beside_peer("encode", size=32, images=24),
    *_beside_peer("encode", size=32, images=240),
    ("ours.encode", {"size": 32, "images": 240, "precision": "int8"}),
    *_beside_peer("encode", size=84, images=24),
    ("ours.encode", {"size": 84, "images": 24, "precision": "int8"}),
    *_beside_peer("episodes", shots=1, count=1000),
    *_beside_peer("episodes", shots=1, count=10_000),
    *_beside_peer("episodes", shots=5, count=10_000),
    *(
        ("ours.episodes", {"shots": 5, "count": 10_000, "head": h})
        for h in ("ridge", "soft_kmeans")
    ),
    *(("ours.evaluation", {"images": images}) for images in (100, 1000)),
    *(("ours.training_step", {"size": size}) for size in (32, 48)),
    *(("ours.fit_encoded", {"classes": classes}) for classes in (100, 1000)),
    ("ours.classify", {}),
    ("ours.classify", {"num_views": 1, "view_size": 154}),
    *(("ours.predict_command", {"images": images}) for images in (1000, 10_000)),
]
# A GPU needs more images to be timed on, and whole batches to choose its kernels on.
GPU_JOBS: list[Job] = [
    *_beside_peer("encode", size=84, images=6000, warm=300),
    *_beside_peer("episodes", shots=5, count=10_000),
    ("ours.training_step", {"size": 84, "compiled": True, "repeats": 20}),
]


def _measure(name: str, arguments: dict[str, Any]) -> dict[str, float]:
    module, function = name.split(".")
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        found = getattr(import_module(f"timing.{module}"), function)(**arguments)
    found["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {key: round(value, 3) for key, value in found.items()}


def main(only: str = "", output: Path | None = None) -> None:
    """Run each job in a fresh process, so that it has its own allocator and peak memory.

    Args:
        only: Run the jobs whose name holds this, and write nothing.
        output: The results file. By default, the one named for this machine's precision.
    """
    import torch

    rows, gpu = [], torch.cuda.is_available()
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name, arguments in GPU_JOBS if gpu else JOBS:
            if only in name:
                found = pool.submit(_measure, name, arguments).result()
                rows.append({"job": name, "arguments": arguments, "measured": found})
                print(name, arguments, found, flush=True)
    if not only:
        from glff_timm.encoding.devices import Hardware
        from glff_timm.evaluation.provenance import versions
        from glff_timm.storage import write_json

        hardware = Hardware.choose()
        machine = {
            "cores": os.cpu_count(),
            "instructions": torch.backends.cpu.get_cpu_capability(),
            "device": torch.cuda.get_device_name() if gpu else hardware.device.type,
            "precision": hardware.precision,
        }
        output = output or RESULTS / f"speed_{hardware.precision}.json"
        write_json(output, {"machine": machine, "versions": versions(), "results": rows})


if __name__ == "__main__":
    tyro.cli(main)
