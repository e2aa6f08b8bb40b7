"""Rewrite the tables of the README and the docs from the files in results/."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHOTS = (1, 5)
BENCHMARKS = {"mini_imagenet": "mini-ImageNet", "fc100": "FC100"}
PAPER = {
    "mini_imagenet": ("70.31 ± 0.20", "85.91 ± 0.12"),
    "fc100": ("47.01 ± 0.20", "64.13 ± 0.19"),
}
# The fast setting may fall this far below ten random crops, which is what the paper uses.
FAST_MARGIN = 0.3


def read(name: str) -> dict[str, Any]:
    return json.loads((ROOT / f"benchmarks/results/{name}.json").read_text(encoding="utf-8"))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def result(tag: str, variant: str, shots: int) -> dict[str, Any]:
    rows = read(tag)["results"]
    return next(row for row in rows if (row["variant"], row["shots"]) == (variant, shots))


def pair(figures: Iterable[float], style: str = ".2f") -> str:
    return " / ".join(format(figure, style) for figure in figures)


def timed(job: str, **arguments: Any) -> dict[str, float]:
    rows = read("speed")["results"]
    return next(
        row["measured"] for row in rows if (row["job"], row["arguments"]) == (job, arguments)
    )


def ratio(job: str, key: str, **arguments: Any) -> float:
    return timed(f"ours.{job}", **arguments)[key] / timed(f"peer.{job}", **arguments)[key]


def headlines() -> str:
    photos = {row["set"]: row for row in read("photos")["results"] if row["shots"] == 5}
    birds, land = photos["CUB, whole photos"], photos["EuroSAT"]
    views = ratio("encode", "views_per_second", size=32, images=240)
    episodes = 1 / ratio("episodes", "seconds", shots=1, count=10_000)
    return table(
        ["", "glff-timm", "Against"],
        [
            *(
                [
                    f"{name}, 5-way 1-shot / 5-shot (%)",
                    pair(result(tag, "global_local", shots)["accuracy"] for shots in SHOTS),
                    f"the paper: {pair(float(figure.split()[0]) for figure in PAPER[tag])}",
                ]
                for tag, name in BENCHMARKS.items()
            ),
            *(
                [
                    f"{name}, {row['ways']}-way 5-shot (%)",
                    f"{row['accuracy']:.1f}",
                    f"DINOv2 prototypes: {row['prototypes']:.1f}",
                ]
                for name, row in (("Bird photos", birds), ("Satellite images", land))
            ),
            ["Encoding on two CPU cores", f"{views:.1f}x as fast", "easyfsl"],
            ["10,000 episodes on cached features", f"{episodes:.0f}x as fast", "easyfsl"],
        ],
    )


def variants(tag: str) -> str:
    rows = [
        [
            f"`{name}`",
            *("{accuracy:.2f} ± {ci95:.2f}".format(**result(tag, name, k)) for k in SHOTS),
        ]
        for name in dict.fromkeys(row["variant"] for row in read(tag)["results"])
    ]
    return table(["Variant", "1-shot", "5-shot"], [*rows, ["The paper", *PAPER[tag]]])


def patchup() -> str:
    rows = []
    for log in read("patchup_trial")["runs"]:
        last = log["epochs"][-1]
        scores = (f"{last[f'val_{shots}_shot']:.1f}" for shots in SHOTS)
        rows.append([f"`{log['run']['strategy']}`", f"{last['epoch']:.1f}", *scores])
    return table(["Strategy", "Epochs", "1-shot", "5-shot"], rows)


def costs() -> str:
    rows = []
    for tag in BENCHMARKS:
        found = {
            (r["crops"], r["precision"], r["views"]): r for r in read(f"{tag}_cost")["results"]
        }
        paper = found["random", "fp32", 10]
        fast = min(
            views
            for (crops, precision, views), row in found.items()
            if (crops, precision) == ("placed", "fp32")
            and all(row[f"{k}_shot"] >= paper[f"{k}_shot"] - FAST_MARGIN for k in SHOTS)
        )
        settings = {
            "Default": found["placed", "fp32", 10],
            "Ten random crops": paper,
            "int8": found["placed", "int8", 10],
            f"**Fast: `num_views={fast}`**": found["placed", "fp32", fast],
            "Fast, with int8": found["placed", "int8", fast],
        }
        for name, row in settings.items():
            scores = pair(row[f"{k}_shot"] for k in SHOTS)
            change = pair((row[f"{k}_shot_paired"]["difference"] for k in SHOTS), "+.2f")
            rates = f"{row['images_per_second']:.0f}", f"{row['speed_ratio']:.1f}x"
            rows.append([f"`{tag}`", name, scores, change, *rates])
    header = ["Tag", "Setting", "1-shot / 5-shot", "Change", "Images a second", "Against easyfsl"]
    return table(header, rows)


def _photo_table(shots: set[int], columns: dict[str, str]) -> str:
    both = zip(read("photos")["results"], read("photos_fast")["results"], strict=True)
    rows = [row | {"fast": fast["accuracy"]} for row, fast in both if row["shots"] in shots]
    task = "{set}, {ways}-way {shots}-shot"
    cells = ([task.format(**row), *(f"{row[key]:.1f}" for key in columns)] for row in rows)
    return table(["Task", *columns.values()], cells)


def photos() -> str:
    columns = {
        "prototypes": "Prototypes",
        "accuracy": "Classifier",
        "local_weight": "Crops' weight",
        "calibration_error": "Calibration error",
        "fast": "Fast setting",
    }
    return _photo_table({1, 5}, columns)


def estimates() -> str:
    columns = {
        "estimate_bias": "Estimate minus accuracy",
        "estimate_error": "Its absolute value",
        "unknown_auroc": "Unknown: AUROC",
        "false_rejection": "False rejections, 5 asked",
    }
    return _photo_table({5}, columns)


def encoding() -> str:
    rows = []
    for row in read("speed")["results"]:
        if row["job"] == "ours.encode":
            given, ours = row["arguments"], row["measured"]
            peer = timed("peer.encode", size=given["size"], images=given["images"])
            name = f"{given['images']} at {given['size']} px, {given.get('precision', 'default')}"
            rates = [f"{side['views_per_second']:.0f}" for side in (ours, peer)]
            rows.append(
                [name, *rates, f"{ours['views_per_second'] / peer['views_per_second']:.1f}x"]
            )
    return table(["Images", "Views a second", "easyfsl", "Ratio"], rows)


def episodes() -> str:
    rows = []
    for row in read("speed")["results"]:
        if row["job"] == "peer.episodes":
            given, peer = row["arguments"], row["measured"]["seconds"]
            ours = timed("ours.episodes", **given)["seconds"]
            name = "{count:,} of {shots}-shot".format(**given)
            rows.append([name, f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.1f}x"])
    return table(["Episodes", "Seconds", "easyfsl", "Ratio"], rows)


def interfaces() -> str:
    rows = []
    for row in read("speed")["results"]:
        job, given, found = row["job"].partition(".")[2], row["arguments"], dict(row["measured"])
        if job not in ("encode", "episodes") or "head" in given:
            peak = f"{found.pop('peak_mb'):.0f}"
            figures = ", ".join(f"{value:.3g} {key}" for key, value in found.items())
            arguments = ", ".join(f"{key} {value}" for key, value in given.items())
            rows.append([cell.replace("_", " ") for cell in (job, arguments, figures, peak)])
    return table(["Job", "With", "Measured", "Peak MB"], rows)


def filled(page: Path) -> str:
    return re.sub(
        r"(<!-- table: (\w+)([ \w]*) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}{globals()[match[2]](*match[3].split())}\n{match[4]}",
        page.read_text(encoding="utf-8"),
        flags=re.S,
    )


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page), encoding="utf-8")
