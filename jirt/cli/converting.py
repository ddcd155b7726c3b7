"""The command that writes what was read as one table."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from jirt.cli.inputs import Inputs, Reading, check_outputs, with_reading_options
from jirt.cli.output import Format, show_frame, tell
from jirt.io.writing import SUFFIXES, as_table, check_suffix, write_delimited, write_table
from jirt.support.errors import DataError
from jirt.support.progress import stage


class Shape(StrEnum):
    long = "long"
    wide = "wide"


@with_reading_options
def convert(
    reading: Reading,
    inputs: Inputs = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            help=f"A file ending in {', '.join(SUFFIXES)}; by default CSV is printed.",
        ),
    ] = None,
    to: Annotated[Shape, typer.Option(help="A row a response, or a row a subject.")] = Shape.long,
) -> None:
    """Write logs or tables as one clean table.

    For example: jirt convert logs/ -o results.csv
    """
    check_outputs([*(inputs or []), reading.subjects, reading.items], output)
    if output is not None:
        check_suffix(output)
    data, *others = reading.sources(inputs)
    if others:
        raise DataError("these files hold both scores and votes; convert the two kinds apart.")
    table = as_table(data, wide=to is Shape.wide)
    tell(data)
    if output is not None:
        with stage(f"Writing {output.name}"):
            write_table(table, output)
        tell(f"Saved {output}")
    elif sys.stdout.isatty():
        show_frame(table, Format.csv)
    else:
        write_delimited(table, sys.stdout.buffer)
