"""The commands that question a saved fit."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import jirt
from jirt.cli.inputs import Table, check_outputs
from jirt.cli.options import (
    Adjust,
    Anchor,
    By,
    Choices,
    Criterion,
    Nouns,
    Prob,
    Saved,
    Style,
    Top,
    anchors_of,
    ranking_options,
)
from jirt.cli.output import (
    Format,
    show_difference,
    show_frame,
    show_pairs,
    show_ranking,
    show_top,
    show_warning,
    tell,
)
from jirt.io.reading import read_metadata
from jirt.support.errors import DataError, located
from jirt.support.results import Result
from jirt.support.text import printable


def rank(
    path: Saved,
    by: By = Criterion.both,
    benchmark: Annotated[str | None, typer.Option(help="Rank on this benchmark alone.")] = None,
    metric: Annotated[str | None, typer.Option(help="Rank on this metric alone.")] = None,
    difference: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="Print the ability of A less that of B."),
    ] = None,
    unit: Annotated[str, typer.Option(help="For --difference: ability or score.")] = "ability",
    pairs: Annotated[bool, typer.Option("--pairs", help="Print a row for each pair.")] = False,
    elo: Annotated[bool, typer.Option("--elo", help="Show Bradley-Terry ratings as Elo.")] = False,
    anchor: Anchor = None,
    prob: Prob = 0.95,
    adjust: Adjust = None,
    format: Style = Format.table,
    top: Top = None,
) -> None:
    """Print the ranking of a saved fit.

    For example: jirt rank fit.nc --top 10
    """
    if difference is not None and pairs:
        raise DataError("--difference and --pairs print different tables; give one of them.")
    anchors, post = anchors_of(anchor), opened(path)
    ranking = jirt.rank(
        post,
        **ranking_options(by, prob, adjust),
        benchmark=benchmark,
        metric=metric,
        elo=elo,
        anchors=anchors,
    )
    if difference is not None:
        show_difference(ranking, *difference, unit, format)
    elif pairs:
        show_pairs(ranking, format, top)
    else:
        show_ranking(ranking, format, top)


def correlation(
    path: Saved,
    kind: Annotated[
        str, typer.Option(help="total or offset; for metrics, also residual or intercept.")
    ] = "total",
    prob: Prob = 0.95,
    format: Style = Format.table,
) -> None:
    """Print how far the metrics or the benchmarks of a saved fit correlate.

    For example: jirt correlation fit.nc
    """
    show_frame(jirt.correlation(opened(path), kind=kind, prob=prob).table.reset_index(), format)


def agreement(path: Saved, prob: Prob = 0.95, format: Style = Format.table) -> None:
    """Print the ranking from each source of a joint fit alone, beside the joint one.

    For example: jirt agreement fit.nc
    """
    show_result(jirt.agreement(opened(path), prob=prob), format)


def report(
    path: Saved,
    output: Annotated[Path, typer.Option("-o", "--output", help="The page.")] = Path("report.html"),
    title: Annotated[str, typer.Option(help="Its heading.")] = "Evaluation report",
    nouns: Nouns = None,
    by: By = Criterion.both,
    adjust: Adjust = None,
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Subject metadata to compare groups by.")
    ] = None,
    choices: Choices = None,
    cost: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The cost to set the scores against.")
    ] = None,
    length: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The tasks' lengths, for time horizons.")
    ] = None,
    dates: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Release dates, for their doubling time.")
    ] = None,
    subjects: Table = None,
    items: Table = None,
    prob: Prob = 0.95,
) -> None:
    """Write one self-contained HTML page with the findings of a saved fit.

    For example: jirt report fit.nc -o report.html
    """
    check_outputs([path, choices, subjects, items], output)
    post, chosen = opened(path, subjects, items), choices and read_metadata(choices, "subject")
    verdicts = ranking_options(by, prob, adjust)
    columns = {"group": group, "cost": cost, "length": length, "dates": dates}
    write_report(post, output, title=title, nouns=nouns, choices=chosen, **verdicts, **columns)


def check_nouns(nouns: str | None) -> None:
    """Before a long fit, and not after it."""
    if nouns is not None:
        from jirt.reporting.words import Words

        Words.of(nouns)


def write_report(post: "jirt.Posterior", output: Path, **options: Any) -> None:
    jirt.report(post, output, **options)
    tell_written(output)


def tell_written(page: Path) -> None:
    tell(f"Wrote {page}; open it in a browser.")


def opened(path: Path, subjects: Path | None = None, items: Path | None = None) -> "jirt.Posterior":
    """Load a fit, repeat its warnings, and attach any files of metadata."""
    if not isinstance(post := jirt.load(path), jirt.Posterior):
        kind = type(post).__name__.lower()
        raise DataError(f"{path} is a saved {kind}; name a file that `jirt fit -o` wrote.")
    for doubt in post.diagnostics["warnings"]:
        show_warning(doubt)
    for role, file in (("subject", subjects), ("item", items)):
        if file is not None:
            frame = read_metadata(file, role)
            with located(file):
                post = post.annotate(**{f"{role}s": frame})
    return post


def show_result(result: Result, format: Format, top: int | None = None) -> None:
    """The table to standard output, and the findings to standard error."""
    table = result._shown() if format is Format.table else result._table
    show_top(table.reset_index(), format, top)
    sys.stdout.flush()
    tell("\n".join(map(printable, result._conclusions())))
