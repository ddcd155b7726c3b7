"""The commands that need no fit."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

import jirt
from jirt.cli.inputs import Inputs, Reading, check_outputs, with_reading_options
from jirt.cli.options import Nouns, Page, Plot, Prob, Style, Top, numbers
from jirt.cli.output import MOST_ROWS, Format, check_plot, save_plot, show_frame, tell
from jirt.cli.questions import check_nouns, opened, tell_written
from jirt.support.errors import DataError, check_prob


class Report(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"


class Requirement(StrEnum):
    better = "better"
    not_worse = "not-worse"


def _scores(
    reading: Reading, inputs: list[Path] | None, group: str | None = None, has_scale: bool = False
) -> tuple[Any, str | None]:
    """The responses or the saved fit, and the metric that is still to be picked from it."""
    if not inputs:
        raise DataError("there is no input; name the logs or tables, such as results.csv.")
    if len(inputs) > 1 or inputs[0].suffix != ".nc":
        tell(data := reading.responses(inputs, group, has_scale))
        return data, None
    usable = {
        "metric",
        "items",
        "transpose",
        "text",
        *(() if reading.reverse else ["lower_is_better"]),
    }
    if idle := sorted(set(reading._given()) - usable):
        raise DataError(f"{inputs[0]} is a saved fit, which is read already; drop --{idle[0]}.")
    return opened(inputs[0], items=reading.items), reading.metric[0] if reading.metric else None


@with_reading_options
def versus(
    reading: Reading,
    baseline: Annotated[str, typer.Option(metavar="ID", help="The subject to compare with.")],
    inputs: Inputs = None,
    candidate: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Give it once for each; by default all the others."),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also compare within this item column.")
    ] = None,
    margin: Annotated[
        float, typer.Option(help="A difference too small to matter; 0.01 is one point.")
    ] = 0.0,
    require: Annotated[
        Requirement | None, typer.Option(help="Exit 1 unless every candidate is shown to be so.")
    ] = None,
    plan: Annotated[
        float | None,
        typer.Option(metavar="GAP", help="Say how many items or runs would show this difference."),
    ] = None,
    power: Annotated[float, typer.Option(help="For --plan: the chance of showing it.")] = 0.8,
    scale: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="The range of scores, or unbounded.")
    ] = None,
    plot: Plot = None,
    report: Page = None,
    nouns: Nouns = None,
    prob: Prob = 0.95,
    format: Annotated[Report, typer.Option("--format", help="How to print it.")] = Report.table,
    top: Top = None,
) -> None:
    """Say whether candidates are better than a baseline, on the items that they share.

    For example: jirt versus results.csv --baseline v1 --margin 0.01 --require not-worse
    """
    check_prob(prob)
    check_outputs([*(inputs or []), reading.subjects, reading.items], plot, report)
    check_nouns(nouns)
    check_plot(plot)
    data, metric = _scores(reading, inputs, by, scale is not None)
    options = {"lower_is_better": reading.lower_is_better, "scale": numbers(scale), "prob": prob}
    found = jirt.versus(data, baseline, candidate or None, by, margin, metric=metric, **options)
    met = None if require is None else found.meets(require.value)
    planned = None if plan is None else found.plan(plan, power)
    save_plot(found, plot)
    if report is not None:
        from jirt.reporting import versus_page
        from jirt.reporting.words import Words

        versus_page.write(found, report, "Evaluation report", Words.of(nouns), met, planned)
        tell_written(report)

    if format is Report.markdown:
        print(found.to_markdown(require and require.value, planned))
    elif format is Report.table:
        print(found._text(top or MOST_ROWS) + ("" if planned is None else f"\n\n{planned}"))
    else:
        table = found.table.reset_index()
        if by is not None:  # A row without a group is for all the items.
            groups = found.groups.reset_index()
            table = pd.concat([table, groups])[groups.columns]
        show_frame(table.iloc[:top], Format(format))
        sys.stdout.flush()
        tell("\n".join([*found._conclusions(), *(planned._conclusions() if planned else [])]))
    if met is not None:
        sys.stdout.flush()
        tell(found._wording.gate(met))
        raise typer.Exit(0 if met.all() else 1)


@with_reading_options
def pass_at(
    reading: Reading,
    inputs: Inputs = None,
    k: Annotated[
        list[int] | None,
        typer.Option("-k", help="Attempts; give it once for each. By default 1, and all of them."),
    ] = None,
    prob: Prob = 0.95,
    format: Style = Format.table,
    top: Top = None,
) -> None:
    """Print pass@k and pass^k from repeated trials.

    For example: jirt pass-at runs.csv -k 1 -k 4
    """
    data, metric = _scores(reading, inputs)
    found = jirt.pass_at(data, k or None, metric=metric, prob=prob)
    if format is Format.table:
        print(found._text(top or MOST_ROWS))
    else:
        show_frame(found.table.iloc[:top].reset_index(), format)
