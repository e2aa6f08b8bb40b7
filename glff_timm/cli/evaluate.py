"""glff evaluate"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glff_timm import distributed
from glff_timm.cli.terminal import check_output, parse, say, table
from glff_timm.data.datasets import DEMO
from glff_timm.errors import GlffError, listing
from glff_timm.evaluation.harness import EPISODES, Evaluation, evaluate
from glff_timm.storage import write_json


@dataclass(frozen=True)
class Options(Evaluation):
    """Measure a model's accuracy on few-shot episodes."""

    json: Path | None = None
    """Write the results, with all that a rerun needs."""
    save_episodes: Path | None = None
    """Write each episode's images and scores, as safetensors."""


def _cells(row: dict[str, Any]) -> list[str]:
    paired = row.get("paired")
    return [
        row["variant"],
        row["head"] + " (transductive)" * row["transductive"],
        f"{row['ways']}-way {row['shots']}-shot",
        f"{row['accuracy']:.2f} ± {row['ci95']:.2f}",
        f"{paired['difference']:+.2f} ± {paired['ci95']:.2f}" if paired else "",
    ]


def _show(summary: dict[str, Any], episodes: int) -> None:
    data, model, rows = summary["data"], summary["model"], summary["results"]
    say("{name}: {num_views} local views, {precision}, {device}".format(**model))
    say(
        f"{data['name']} ({data['split']}): {data['classes']} classes, {data['images']:,} images, "
        f"{episodes:,} episodes\n"
    )
    last = "against the first" if any("paired" in row for row in rows) else ""
    ordered = sorted(rows, key=lambda row: row["shots"])
    table(["variant", "head", "task", "accuracy % (95%)", last], map(_cells, ordered))
    if data["files_passed_over"]:
        say(f"\nPassed over {data['files_passed_over']} files that are not images in a class.")
    if seen := data["classes_seen_in_training"]:
        say(f"\nNot a test on novel classes: the model was trained on {listing(seen)}.")


def run(arguments: Sequence[str]) -> None:
    options = parse(Options, "evaluate", arguments)
    if options.json and options.json == options.save_episodes:
        raise GlffError("--json and --save-episodes name one file. Give each its own.")
    check_output(options.json)
    check_output(options.save_episodes, kind=EPISODES)
    report = evaluate(options)
    _show(report.summary, options.episodes)
    if options.dataset == DEMO:
        say(
            "\nThis is a demonstration on scikit-learn's digits. For a real benchmark, run:\n"
            "  glff evaluate --dataset fc100"
        )
    if distributed.rank() == 0:
        if options.json:
            write_json(options.json, report.summary)
        if options.save_episodes:
            report.save_episodes(options.save_episodes)
