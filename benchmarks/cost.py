"""Accuracy against cost, over view counts and precisions, on a benchmark's validation classes."""

import time
from pathlib import Path
from typing import Any

import torch
import tyro

from glff_timm import Encoder, evaluate_features
from glff_timm.data.datasets import Dataset
from glff_timm.encoding.devices import native_precisions
from glff_timm.evaluation.provenance import versions
from glff_timm.plots.canvas import canvas
from glff_timm.storage import write_json

ROOT = Path(__file__).parents[1]
VIEWS = (1, 2, 3, 5, 10)


def _draw(rows: list[dict[str, Any]], path: Path) -> None:
    with canvas(path, 8, 3) as figure:
        for axes, shots in zip(figure.subplots(1, 2), (1, 5), strict=True):
            for name in dict.fromkeys(row["setting"] for row in rows):
                line = [row for row in rows if row["setting"] == name]
                points = [(1000 / row["images_per_second"], row[f"{shots}_shot"]) for row in line]
                axes.plot(*zip(*points, strict=True), marker="o", label=name)
                for row, point in zip(line, points, strict=True):
                    axes.annotate(row["views"], point, xytext=(3, -9), textcoords="offset points")
            axes.set(xlabel="ms an image; the numbers are local views", title=f"{shots}-shot (%)")
            axes.grid(alpha=0.3)
        axes.legend()


@torch.no_grad()
def main(data_root: Path, tag: str = "fc100") -> None:
    """Encode 100 images a class once for each setting. Fewer views are the first of the ten."""
    data, rows = Dataset(tag, data_root).load("val").capped(100), []
    precisions = [*native_precisions(torch.device("cpu")), "int8"]
    settings = {f"placed, {name}": {"precision": name} for name in precisions}
    settings["random, fp32"] = {"precision": "fp32", "crop_seed": 0}
    for name, options in settings.items():
        encoder = Encoder(f"glff_resnet12.{tag}", device="cpu", cache=False, **options)
        features = encoder.view_features(data.images)
        for views in VIEWS:
            fewer, started = encoder.with_boxes(encoder.boxes[0, : 1 + views]), time.perf_counter()
            if encoder.crop_seed is None or views == VIEWS[-1]:
                rate = len(fewer.embed(data.images[:240])) / (time.perf_counter() - started)
                row = {"setting": name, "views": views, "images_per_second": round(rate, 1)}
                embeddings = encoder.fuse(features[:, : 1 + views])
                for shots in (1, 5):
                    result = evaluate_features(embeddings, data.labels, shots=shots)
                    row[f"{shots}_shot"] = round(result.accuracy, 2)
                rows.append(row)
                print(row, flush=True)
    write_json(
        ROOT / f"benchmarks/results/{tag}_cost.json", {"results": rows, "versions": versions()}
    )
    _draw(rows, ROOT / f"docs/{tag}_cost.png")


if __name__ == "__main__":
    tyro.cli(main)
