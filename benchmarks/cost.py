"""A tag's accuracy against its cost, over view counts and precisions. Needs the `test` extra."""

from pathlib import Path
from typing import Any

import torch
import tyro
from matplotlib.ticker import NullFormatter
from report.cells import RESULTS, SHOTS
from tables import ROOT
from timing.inputs import seconds
from timing.peer import images_per_second

from glff_timm import Encoder, evaluate_features
from glff_timm.data.datasets import Dataset
from glff_timm.data.labelled import LabelledImages
from glff_timm.encoding.devices import native_precisions
from glff_timm.evaluation.provenance import describe_encoder, versions
from glff_timm.models.global_local import NUM_VIEWS
from glff_timm.plots.canvas import canvas
from glff_timm.storage import write_json

VIEWS = (NUM_VIEWS, 5, 3, 2, 1)
TIMED_PIXELS = 100_000


def unseen_validation(dataset: Dataset) -> LabelledImages:
    """100 images of each validation class, between the 100 that `glff adapt` chose on."""
    both = dataset.load("val").capped(200)
    return LabelledImages({name: images[1::2] for name, images in both.by_class.items()})


def draw(rows: list[dict[str, Any]], path: Path) -> None:
    lines: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        lines.setdefault("{crops} crops, {precision}".format(**row), []).append(row)
    with canvas(path, 9, 3.2) as figure:
        for axes, shots in zip(figure.subplots(1, 2), SHOTS, strict=True):
            for name, line in lines.items():
                points = [(1 / row["speed_ratio"], row[f"{shots}_shot"]) for row in line]
                (drawn,) = axes.plot(*zip(*points, strict=True), marker="o", label=name)
                for row, point in zip(line, points, strict=True):
                    beside = {"xytext": (4, -10), "textcoords": "offset points"}
                    axes.annotate(row["views"], point, color=drawn.get_color(), **beside)
            axes.set(xscale="log", title=f"5-way {shots}-shot (%), by number of crops")
            axes.margins(0.1)
            low, high = axes.get_xlim()
            ticks = {1 / n: f"1/{n}" for n in (40, 20, 10, 5, 3, 2) if low <= 1 / n <= high}
            axes.set_xticks(list(ticks), ticks.values())
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.set_xlabel("time an image, as a share of easyfsl's on ten crops")
            axes.grid(alpha=0.3)
        axes.legend()


def rate(encoder: Encoder, files: list[Any]) -> float:
    encoder.embed(files[:2])
    return len(files) / seconds(lambda: encoder.embed(files))


@torch.no_grad()
def main(tag: str, data_root: Path, /) -> None:
    """Each setting encodes ten crops once, and fewer crops are the first of those.

    Differences are from the first row, which is this machine's default.
    """
    data, rows = unseen_validation(Dataset(tag, data_root)), []
    full = Encoder(f"glff_resnet12.{tag}", device="cpu", precision="fp32")
    timed = data.images[: TIMED_PIXELS // full.view_size**2]
    # Before any encoder runs, since one changes the process's allocator.
    baseline = images_per_second(timed, full.view_size)
    native = native_precisions(torch.device("cpu"))
    precisions = [*native, "int8"]
    reference = {}
    for precision, seed in [*((name, None) for name in precisions), (native[0], 0)]:
        encoder = Encoder(full.model, device="cpu", precision=precision, crop_seed=seed)
        features = encoder.view_features(data.images)
        encoder.cache = None
        for views in VIEWS:
            speed = rate(encoder.with_boxes(full.model.views.first(views)), timed)
            crops = "placed" if seed is None else "random"
            row = {"crops": crops, "precision": precision, "views": views}
            row |= {"images_per_second": speed, "speed_ratio": speed / baseline}
            embeddings = encoder.fuse(features[:, : 1 + views])
            for shots in SHOTS:
                result = evaluate_features(embeddings, data.labels, shots=shots)
                change = result.minus(reference.setdefault(shots, result))
                row[f"{shots}_shot"] = result.accuracy
                row[f"{shots}_shot_paired"] = {"difference": change.accuracy, "ci95": change.ci95}
            rows.append(row)
            print(row, flush=True)
    summary = {"results": rows, "baseline_images_per_second": baseline, "images": len(features)}
    summary |= {"model": describe_encoder(full), "versions": versions()}
    write_json(RESULTS / f"{tag}_cost.json", summary)
    draw(rows, ROOT / f"docs/{tag}_cost.png")


if __name__ == "__main__":
    tyro.cli(main)
