"""The tables of speed and cost."""

from collections.abc import Callable
from typing import Any

from report.cells import SHOTS, TAGS, pair, read, table

# The fast setting may fall this far below ten random crops, which is what the paper uses.
FAST_MARGIN = 0.3
# The close setting may fall this far below the default.
INT8_MARGIN = 0.5
# The results of speed.py, by the default precision of the processor that it ran on.
PROCESSORS = {"bf16": "AVX-512", "fp32": "AVX2"}


def _jobs(precision: str) -> list[dict[str, Any]]:
    return read(f"speed_{precision}")["results"]


def timed(precision: str, job: str, **arguments: Any) -> dict[str, float]:
    rows = _jobs(precision)
    return next(r["measured"] for r in rows if (r["job"], r["arguments"]) == (job, arguments))


def ratio(job: str, key: str, **arguments: Any) -> list[float]:
    """Our figure over easyfsl's, on each processor."""
    return [
        timed(name, f"ours.{job}", **arguments)[key] / timed(name, f"peer.{job}", **arguments)[key]
        for name in PROCESSORS
    ]


def _cost_settings(results: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    found = {(row["crops"], row["precision"], row["views"]): row for row in results}
    default = results[0]["precision"]
    paper = found["random", default, 10]

    def fewest(precision: str, reference: dict[str, Any], margin: float) -> int:
        return min(
            views
            for (*setting, views), row in found.items()
            if setting == ["placed", precision]
            and all(row[f"{k}_shot"] >= reference[f"{k}_shot"] - margin for k in SHOTS)
        )

    fast, close = fewest(default, paper, FAST_MARGIN), fewest("int8", results[0], INT8_MARGIN)
    others = [name for name in ("fp32", "int8") if name != default]
    return {
        f"Default ({default})": found["placed", default, 10],
        "Ten random crops": paper,
        **{name: found["placed", name, 10] for name in others},
        f"**Fast: `num_views={fast}`**": found["placed", default, fast],
        "Fast, with int8": found["placed", "int8", fast],
        f"Close: int8, `num_views={close}`": found["placed", "int8", close],
    }


def costs() -> str:
    rows = []
    for tag in TAGS:
        results = read(f"{tag}_cost")["results"]
        where = f"`{tag}`, {PROCESSORS[results[0]['precision']]}"
        for name, row in _cost_settings(results).items():
            scores = pair(row[f"{k}_shot"] for k in SHOTS)
            change = pair((row[f"{k}_shot_paired"]["difference"] for k in SHOTS), "+z.2f")
            rates = f"{row['images_per_second']:.0f}", f"{row['speed_ratio']:.1f}x"
            rows.append([where, name, scores, change, *rates])
    header = ["Tag", "Setting", "1-shot / 5-shot", "Change", "Images a second", "Against easyfsl"]
    return table(header, rows)


def _by_processor(header: list[str], job: str, cells: Callable[..., list[str]]) -> str:
    """A row for each run of a job. `cells` takes the precision, arguments and measurements."""
    rows = [
        [processor, *cells(precision, row["arguments"], row["measured"])]
        for precision, processor in PROCESSORS.items()
        for row in _jobs(precision)
        if row["job"] == job
    ]
    return table(["Processor", *header], rows)


def encoding() -> str:
    def cells(precision: str, given: dict[str, Any], found: dict[str, float]) -> list[str]:
        peer = timed(precision, "peer.encode", size=given["size"], images=given["images"])
        ours, theirs = found["views_per_second"], peer["views_per_second"]
        name = f"{given['images']} at {given['size']} px, {given.get('precision', precision)}"
        return [name, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.1f}x"]

    return _by_processor(["Images", "Views a second", "easyfsl", "Ratio"], "ours.encode", cells)


def episodes() -> str:
    def cells(precision: str, given: dict[str, Any], found: dict[str, float]) -> list[str]:
        ours, theirs = timed(precision, "ours.episodes", **given)["seconds"], found["seconds"]
        name = "{count:,} of {shots}-shot".format(**given)
        return [name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"]

    return _by_processor(["Episodes", "Seconds", "easyfsl", "Ratio"], "peer.episodes", cells)


def _figures(found: dict[str, float]) -> str:
    rates = [f"{value:.3g} {key}" for key, value in found.items() if key != "peak_mb"]
    return ", ".join([*rates, f"{found['peak_mb']:.0f} MB"])


def interfaces() -> str:
    rows = []
    for row in _jobs("fp32"):
        job, given = row["job"].partition(".")[2], row["arguments"]
        if job not in ("encode", "episodes") or "head" in given:
            arguments = ", ".join(f"{key} {value}" for key, value in given.items())
            figures = [_figures(timed(name, row["job"], **given)) for name in PROCESSORS]
            rows.append([cell.replace("_", " ") for cell in (job, arguments, *figures)])
    return table(["Job", "With", *PROCESSORS.values()], rows)


def memory() -> str:
    rows = [
        "`{layout}` {file_gb:.1f} {peak_gb:.1f}".format(**row).split()
        for row in read("memory")["results"]
    ]
    return table(["Layout", "File (GB)", "Peak memory (GB)"], rows)
