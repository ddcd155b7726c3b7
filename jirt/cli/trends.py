"""The commands that set ability against the length of tasks, and score against cost."""

from typing import Annotated

import typer

import jirt
from jirt.cli.inputs import Table, check_outputs
from jirt.cli.options import Plot, Prob, Saved, Style, Top
from jirt.cli.output import Format, check_plot, save_plot
from jirt.cli.questions import opened, show_result


def horizon(
    path: Saved,
    length: Annotated[
        str, typer.Argument(metavar="COLUMN", help="The item column with the tasks' lengths.")
    ] = "minutes",
    success: Annotated[
        list[float] | None, typer.Option(help="A chance of success; by default 0.5 and 0.8.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The item column with their families.")
    ] = None,
    dates: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Release dates, for the doubling time.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Where the trend starts.")
    ] = None,
    subjects: Table = None,
    items: Table = None,
    plot: Plot = None,
    prob: Prob = 0.95,
    format: Style = Format.table,
    top: Top = None,
) -> None:
    """Print the length of task at which each subject has a given chance of success.

    For example: jirt horizon fit.nc minutes --items tasks.csv --cluster family
    """
    check_outputs([path, subjects, items], plot)
    check_plot(plot)
    found = jirt.horizon(
        opened(path, subjects, items),
        length,
        success=success or (0.5, 0.8),
        cluster=cluster,
        dates=dates,
        since=since,
        prob=prob,
    )
    save_plot(found, plot)
    show_result(found, format, top)


def frontier(
    path: Saved,
    cost: Annotated[
        str, typer.Option(metavar="COLUMN", help="cost, seconds or tokens; or a subject column.")
    ] = "cost",
    metric: Annotated[str | None, typer.Option(help="Score by this metric alone.")] = None,
    zero_is_free: Annotated[
        bool, typer.Option("--zero-is-free", help="A usage of 0 is real, and not a gap in the log.")
    ] = False,
    subjects: Table = None,
    items: Table = None,
    plot: Plot = None,
    prob: Prob = 0.95,
    format: Style = Format.table,
    top: Top = None,
) -> None:
    """Print each subject's score and cost, and its chance that no other beats it on both.

    For example: jirt frontier fit.nc --cost tokens --plot frontier.png
    """
    check_outputs([path, subjects, items], plot)
    check_plot(plot)
    post = opened(path, subjects, items)
    found = jirt.frontier(post, cost, metric=metric, zero_is_free=zero_is_free, prob=prob)
    save_plot(found, plot)
    show_result(found, format, top)
