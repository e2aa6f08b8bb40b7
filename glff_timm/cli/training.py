"""What `glff pretrain` and `glff adapt` share: recipes as defaults, and showing a run."""

from argparse import ArgumentParser
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache
from typing import Any

from glff_timm import distributed
from glff_timm.cli.terminal import parse, say
from glff_timm.data.datasets import DEMO
from glff_timm.plots.curves import draw_curves
from glff_timm.progress import progress_bar
from glff_timm.training.loop import merit
from glff_timm.training.run import Run

_DRAW_SECONDS = 30


def parse_with_recipe[T](
    kind: type[T], command: str, arguments: Sequence[str], recipes: Mapping[str, Any]
) -> T:
    """`--recipe` sets the defaults, and every other option overrides them."""
    first = ArgumentParser(f"glff {command}", add_help=False, allow_abbrev=False)
    first.add_argument("--recipe", choices=recipes)
    name = first.parse_known_args(arguments)[0].recipe
    return parse(kind, command, arguments, kind(**asdict(recipes[name])) if name else None)


def _describe(row: Mapping[str, float]) -> str:
    loss = f"loss {row['loss']:.3f}, " if "loss" in row else ""
    scores = f"{row['val_1_shot']:.2f} / {row['val_5_shot']:.2f}"
    return f"epoch {row['epoch']:g}: {loss}validation 1-shot / 5-shot {scores}"


def run_training(job: Callable[[Any, Callable[[Run], None]], Run], options: Any) -> None:
    shown, drawn = 0, 0.0
    with ExitStack() as stack:
        # The bar starts with the first step, since encoding has bars of its own.
        bar = cache(lambda: stack.enter_context(progress_bar("Training", 1)))

        def watch(run: Run) -> None:
            nonlocal shown, drawn
            bar()(run.progress)
            if shown < len(run.history) and distributed.rank() == 0:
                say("\n".join(map(_describe, run.history[shown:])))
                if run.seconds - drawn > _DRAW_SECONDS:
                    draw_curves(run.history, run.folder / "curves.png")
                    drawn = run.seconds
            shown = len(run.history)

        run = job(options, watch)
        watch(run)
    if distributed.rank() == 0:
        draw_curves(run.history, run.folder / "curves.png")
    say(f"Kept {_describe(max(run.history, key=merit))}")
    say(f'Load it as "local-dir:{run.folder}".')
    if options.dataset == DEMO:
        say("This was a demonstration on scikit-learn's digits. Name real data with --dataset.")
