"""Progress on a terminal, and silence anywhere else."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from jirt.support.text import printable

T = TypeVar("T")

_SHOWING = ContextVar("a bar is showing", default=False)


def on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def stage(label: str, steps: int | None = None) -> Iterator[Callable[[], None]]:
    """Show the label and the time spent; with `steps`, a bar that the yielded function advances."""
    if not on_terminal() or _SHOWING.get():  # Within a batch, its own bar is enough.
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
        token = _SHOWING.set(steps is not None)
        try:
            yield lambda: display.advance(task)
        finally:
            _SHOWING.reset(token)


def tracked(label: str, steps: Iterable[T], count: int) -> Iterator[T]:
    with stage(label, count) as advance:
        for step in steps:
            yield step
            advance()
