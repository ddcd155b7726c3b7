"""The commands that audit a saved fit."""

import json
import shlex
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

import jirt
from jirt.cli.inputs import Reading, Table, with_reading_options
from jirt.cli.options import Choices, Prob, Saved, Style, Top
from jirt.cli.output import Format, show_frame, show_top
from jirt.cli.questions import opened, show_result
from jirt.io.reading import read_metadata
from jirt.support.errors import DataError
from jirt.support.text import quoted

Fdr = Annotated[float, typer.Option(help="The expected share of false flags.")]
Source = Annotated[str | None, typer.Option(help="For a joint fit: static, rewards or votes.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="A column to explain it by, or log(COLUMN); repeatable."),
]


def _judge(command: str) -> Callable[[pd.Series], str]:
    """No shell runs it, so nothing in an item's text can."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise DataError(f"--verify {quoted(command)}: {error}; mend its quotes.") from None
    if not words or shutil.which(words[0]) is None:
        raise DataError(f"--verify {quoted(command)}: there is no such program; check its path.")

    def ask(row: pd.Series) -> str:
        question = json.dumps({"item": row.name} | json.loads(row.to_json(date_format="iso")))
        done = subprocess.run(
            words, input=question, capture_output=True, encoding="utf-8", errors="replace"
        )
        if done.returncode:
            raise RuntimeError(f"exit status {done.returncode}: {done.stderr.strip()[-200:]}")
        return done.stdout.strip()

    return ask


def audit(
    path: Saved,
    choices: Choices = None,
    verify: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="A judge: reads an item as JSON, prints its opinion."),
    ] = None,
    suspects: Annotated[int, typer.Option(help="How many items to ask the judge about.")] = 20,
    items: Table = None,
    fdr: Fdr = 0.1,
    source: Source = None,
    format: Style = Format.table,
    top: Top = None,
) -> None:
    """Give each item a verdict, the likeliest wrong keys first.

    For example: jirt audit fit.nc --top 20
    """
    found = jirt.audit(
        opened(path, items=items),
        choices=None if choices is None else read_metadata(choices, "subject"),
        verify=None if verify is None else _judge(verify),
        suspects=suspects,
        fdr=fdr,
        source=source,
    )
    show_result(found, format, top)


@with_reading_options
def anomalies(
    reading: Reading,
    path: Saved,
    new: Annotated[
        list[Path] | None,
        typer.Option(metavar="INPUT", help="Later results or votes, to judge against the fit."),
    ] = None,
    cells: Annotated[bool, typer.Option("--cells", help="Print the surprising answers.")] = False,
    threshold: Annotated[float, typer.Option(help="The SDs that make an answer so.")] = 3.0,
    fdr: Fdr = 0.1,
    source: Source = None,
    format: Style = Format.table,
    top: Top = None,
) -> None:
    """Look for subjects that have seen the answers, and for erratic runs.

    For example: jirt anomalies fit.nc --new later.csv
    """
    post, later = opened(path), None
    if new:
        later, *more = reading.sources(None, new) if source == "rewards" else reading.sources(new)
        if more:
            raise DataError("--new holds both scores and votes; judge one kind at a time.")
    found = jirt.anomalies(post, new=later, fdr=fdr, threshold=threshold, source=source)
    if cells:
        show_top(found.cells, format, top)
    else:
        show_result(found, format, top)


def dif(
    path: Saved,
    group: Annotated[str, typer.Argument(metavar="GROUP", help="A column of subject metadata.")],
    reference: Annotated[str | None, typer.Option(help="By default the largest group.")] = None,
    subjects: Table = None,
    purify: Annotated[bool, typer.Option(help="Match on the unflagged items.")] = True,
    curves: Annotated[
        str | None, typer.Option(metavar="ITEM", help="Print this item's curve in each group.")
    ] = None,
    fdr: Fdr = 0.1,
    prob: Prob = 0.95,
    source: Source = None,
    format: Style = Format.table,
    top: Top = None,
) -> None:
    """Find items that are harder for one group of subjects, at equal ability.

    For example: jirt dif fit.nc open_weights --subjects models.csv
    """
    post = opened(path, subjects)
    found = jirt.dif(
        post, group, reference=reference, purify=purify, fdr=fdr, prob=prob, source=source
    )
    if curves is None:
        show_result(found, format, top)
    else:
        show_frame(found.curves(curves).reset_index(allow_duplicates=True), format)


def lineage(
    path: Saved,
    threshold: Annotated[
        float | None, typer.Option(help="The least correlation within a cluster.")
    ] = None,
    fdr: Fdr = 0.1,
    source: Source = None,
    format: Style = Format.table,
    top: Top = None,
) -> None:
    """Find each subject's nearest relative, by the mistakes that they share.

    For example: jirt lineage fit.nc
    """
    found = jirt.lineage(opened(path), threshold=threshold, fdr=fdr, source=source)
    show_result(found, format, top)


def explain(
    path: Saved,
    ability: Columns = None,
    difficulty: Columns = None,
    subjects: Table = None,
    items: Table = None,
    joint: Annotated[bool, typer.Option("--joint", help="Adjust for the other columns.")] = False,
    movers: Annotated[
        bool, typer.Option("--movers", help="Print who ranks differently than by score.")
    ] = False,
    fdr: Fdr = 0.1,
    prob: Prob = 0.95,
    format: Style = Format.table,
    top: Top = None,
) -> None:
    """Set ability and difficulty against metadata.

    For example: jirt explain fit.nc --subjects models.csv --ability "log(parameters)"
    """
    post = opened(path, subjects, items)
    found = jirt.explain(
        post, subjects=ability or None, items=difficulty or None, joint=joint, fdr=fdr, prob=prob
    )
    if movers:
        show_top(found.movers.reset_index(), format, top)
    else:
        show_result(found, format, top)
