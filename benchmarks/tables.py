"""Rewrite the tables of the README and the docs from the files in results/."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs/results.md", ROOT / "docs/speed.md"]
PAPER_FC100 = {1: "47.01 ± 0.20", 5: "64.13 ± 0.19"}


def read(name: str) -> dict[str, Any]:
    return json.loads((ROOT / f"benchmarks/results/{name}.json").read_text(encoding="utf-8"))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def result(variant: str, shots: int) -> dict[str, Any]:
    rows = read("fc100")["results"]
    return next(row for row in rows if (row["variant"], row["shots"]) == (variant, shots))


def accuracy(variant: str, shots: int) -> str:
    return "{accuracy:.2f} ± {ci95:.2f}".format(**result(variant, shots))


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
    fc100 = " / ".join(f"{result('global_local', shots)['accuracy']:.2f}" for shots in (1, 5))
    views = ratio("encode", "views_per_second", size=32, images=240)
    episodes = 1 / ratio("episodes", "seconds", shots=1, count=10_000)
    paper = " / ".join(figure.split()[0] for figure in PAPER_FC100.values())
    return table(
        ["", "glff-timm", "Against"],
        [
            ["FC100, 5-way 1-shot / 5-shot (%)", fc100, f"the paper: {paper}"],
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


def fc100() -> str:
    variants = dict.fromkeys(row["variant"] for row in read("fc100")["results"])
    rows = [[f"`{name}`", accuracy(name, 1), accuracy(name, 5)] for name in variants]
    return table(["Variant", "1-shot", "5-shot"], [*rows, ["The paper", *PAPER_FC100.values()]])


def _photo_table(shots: set[int], columns: dict[str, str]) -> str:
    rows = [row for row in read("photos")["results"] if row["shots"] in shots]
    task = "{set}, {ways}-way {shots}-shot"
    cells = ([task.format(**row), *(f"{row[key]:.1f}" for key in columns)] for row in rows)
    return table(["Task", *columns.values()], cells)


def photos() -> str:
    columns = {
        "prototypes": "Prototypes",
        "accuracy": "Classifier",
        "local_weight": "Crops' weight",
    }
    return _photo_table({1, 5}, columns | {"calibration_error": "Calibration error"})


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
            gains = [f"{ours[k] / peer[k]:.1f}x" for k in ("views_per_second", "images_per_second")]
            rows.append([name, given.get("views", 10), *rates, *gains])
    header = ["Images", "Local views", "Views a second", "easyfsl", "Ratio, views", "Ratio, images"]
    return table(header, rows)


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
        r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}{globals()[match[2]]()}\n{match[3]}",
        page.read_text(encoding="utf-8"),
        flags=re.S,
    )


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page), encoding="utf-8")
