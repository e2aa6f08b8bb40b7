"""A progress bar on the terminal. Elsewhere it shows nothing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.file_proxy import FileProxy
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from glff_timm import distributed

STDERR = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _LineProxy(FileProxy):
    """Prints whole lines above the bar. Rich's own proxy reads a flushed part line as markup."""

    def flush(self) -> None:
        pass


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
        if isinstance(sys.stdout, FileProxy):
            sys.stdout = _LineProxy(STDERR, sys.stdout.rich_proxied_file)
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)
