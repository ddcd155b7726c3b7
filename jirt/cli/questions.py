"""The commands that question a saved fit."""

from typing import Annotated

import typer

import jirt
from jirt.cli.options import Adjust, Prob, Saved, Style, Top
from jirt.cli.output import (
    Format,
    show_difference,
    show_frame,
    show_pairs,
    show_ranking,
    show_warning,
)
from jirt.support.errors import DataError


def rank(
    path: Saved,
    benchmark: Annotated[str | None, typer.Option(help="Rank on this benchmark alone.")] = None,
    metric: Annotated[str | None, typer.Option(help="Rank on this metric alone.")] = None,
    difference: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="Print the ability of A less that of B."),
    ] = None,
    pairs: Annotated[bool, typer.Option("--pairs", help="Print a row for each pair.")] = False,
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
    post = jirt.load(path)
    ranking = jirt.rank(
        post, prob=prob, adjust=adjust and adjust.value, benchmark=benchmark, metric=metric
    )
    for doubt in post.diagnostics["warnings"]:
        show_warning(doubt)
    if difference is not None:
        show_difference(ranking, *difference, format)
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
    post = jirt.load(path)
    result = jirt.correlation(post, kind=kind, prob=prob)
    for doubt in post.diagnostics["warnings"]:
        show_warning(doubt)
    show_frame(result.table.reset_index(), format)
