"""The tables of speed and cost."""

from typing import Any

from report.cells import SHOTS, TAGS, pair, read, table

# The fast setting may fall this far below ten random crops, which is what the paper uses.
FAST_MARGIN = 0.3


def timed(job: str, **arguments: Any) -> dict[str, float]:
    rows = read("speed")["results"]
    return next(
        row["measured"] for row in rows if (row["job"], row["arguments"]) == (job, arguments)
    )


def ratio(job: str, key: str, **arguments: Any) -> float:
    return timed(f"ours.{job}", **arguments)[key] / timed(f"peer.{job}", **arguments)[key]


def costs() -> str:
    rows = []
    for tag in TAGS:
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


def memory() -> str:
    rows = [
        "`{layout}` {file_gb:.1f} {peak_gb:.1f}".format(**row).split()
        for row in read("memory")["results"]
    ]
    return table(["Layout", "File (GB)", "Peak memory (GB)"], rows)
