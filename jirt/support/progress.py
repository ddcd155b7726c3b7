"""Progress on a terminal, and silence anywhere else."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from jirt.support.text import printable

T = TypeVar("T")


def on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def stage(label: str, steps: int | None = None) -> Iterator[Callable[[], None]]:
    """Show the label and the time spent; with `steps`, a bar that the yielded function advances."""
    if not on_terminal():
        yield lambda: None
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        *([progress.BarColumn()] if steps else []),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as display:
        task = display.add_task(printable(label), total=steps)
        yield lambda: display.advance(task)


def tracked(label: str, steps: Iterable[T], count: int) -> Iterator[T]:
    with stage(label, count) as advance:
        for step in steps:
            yield step
            advance()
