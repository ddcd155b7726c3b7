"""The table of commands."""

from typing import Annotated

import typer

import jirt
from jirt.cli import (
    auditing,
    batching,
    converting,
    fitting,
    questions,
    scoring,
    trends,
    verdicts,
)

app = typer.Typer(
    help="Rank language models by Bayesian item response theory. Start with `jirt demo`.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(fitting.demo)
app.command()(fitting.fit)
app.command()(fitting.update)
app.command()(verdicts.versus)
app.command()(verdicts.pass_at)
app.command()(batching.batch)
app.command()(converting.convert)
app.command()(questions.report)
app.command()(questions.rank)
app.command()(questions.correlation)
app.command()(questions.agreement)
app.command()(trends.horizon)
app.command()(trends.frontier)
for command in (
    auditing.audit,
    auditing.anomalies,
    auditing.dif,
    auditing.lineage,
    auditing.explain,
):
    app.command()(command)
app.command()(scoring.select)
app.command()(scoring.score)
app.command()(scoring.fingerprint)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"jirt {jirt.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass
