"""`jirt batch`: many inputs to a folder of fits, and one table that sums them up."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from jirt.cli.batch_folder import Folder
from jirt.cli.inputs import Reading, with_reading_options
from jirt.cli.options import (
    Backend,
    Devices,
    Draws,
    Method,
    ModelName,
    Runner,
    Sampler,
    Seed,
    Style,
)
from jirt.cli.output import Format, show_frame, tell
from jirt.cli.runtime import devices_from
from jirt.support.errors import DataError
from jirt.support.progress import stage
from jirt.support.text import counted

_AT_ONCE, _MOST_BYTES = 64, 2**27


@with_reading_options
def batch(
    reading: Reading,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Each file or folder is one data set.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder for the fits.")],
    model: ModelName = None,
    method: Sampler = Method.laplace,
    draws: Draws = 1000,
    seed: Seed = 0,
    devices: Devices = None,
    backend: Runner = Backend.auto,
    format: Style = Format.table,
) -> None:
    """Fit each input by itself, into a folder with summary.csv.

    A bad input does not stop the rest. Run it again, and only what is missing or changed is fitted.
    The fits of other inputs stay, and so do their rows.

    For example: jirt batch math.csv code.csv logs/ -o fits/
    """
    from jirt.inference.batches import posteriors
    from jirt.inference.fitting import check_options
    from jirt.inference.tiling.placement import Placement
    from jirt.models.registry import resolve

    settings, chosen = check_options(method.value, draws, seed), devices_from(devices)
    resolve(model)
    Placement.of(chosen)
    folder = Folder(output, inputs, reading, [model, method.value, draws, seed])
    with stage("Fitting", len(folder.names)) as advance:
        for waiting in _readable(folder, reading, model, advance):
            while waiting:
                named = [(str(path), data) for path, data in waiting]
                try:
                    for post in posteriors(
                        named,
                        model,
                        method.value,
                        settings,
                        seed,
                        devices=chosen,
                        backend=backend.value,
                    ):
                        folder.keep(waiting[0][0], post)
                        del waiting[0]
                        advance()
                except (ValueError, RuntimeError, MemoryError) as error:
                    folder.fail(waiting.pop(0)[0], error)
                    advance()
            folder.summary()
    summary = folder.summary()
    show_frame(summary.drop(columns="message") if format is Format.table else summary, format)
    tally = Counter(summary["status"])
    tell(f"{counted(len(summary), 'input')}, {folder.kept:,} of them fitted before: {folder.table}")
    if tally["failed"]:
        raise DataError(f"{counted(tally['failed'], 'input')} failed; mend and run this again.")


def _readable(
    folder: Folder, reading: Reading, model: str | None, advance: Callable
) -> Iterator[list]:
    """The inputs that are still to fit, read and checked, as many at a time as make a batch."""
    from jirt.models.registry import model_for

    waiting: list[tuple[Path, Any]] = []
    for path in folder.names:
        try:
            if not folder.has(path):
                sources = reading.sources([path])
                model_for(data := sources[0] if len(sources) == 1 else sources, model)
                waiting.append((path, data))
            else:
                advance()
        except (DataError, OSError) as error:
            folder.fail(path, error)
            advance()
        if (
            len(waiting) == _AT_ONCE
            or sum(getattr(x, "nbytes", 0) for _, x in waiting) > _MOST_BYTES
        ):
            yield waiting
            waiting = []
    yield waiting
