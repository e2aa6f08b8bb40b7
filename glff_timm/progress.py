"""A progress bar on the terminal. Elsewhere it shows nothing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from glff_timm import distributed

STDERR = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar(title: str, total: float, show: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that is told how much of `total` is done."""
    columns = TextColumn(title, markup=False), BarColumn(), TaskProgressColumn()
    with Progress(
        *columns,
        TimeRemainingColumn(),
        console=STDERR,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=2,
        speed_estimate_period=120,
        disable=not (show and STDERR.is_terminal and distributed.rank() == 0),
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)
