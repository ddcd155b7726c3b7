"""The `jirt` command."""

import io
import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import jirt
from jirt.cli.model_options import numbers, scales, with_options
from jirt.cli.output import (
    Format,
    describe_chains,
    show_difference,
    show_frame,
    show_pairs,
    show_ranking,
    tell,
)
from jirt.inference.fitting import check_options
from jirt.io.reading import list_files
from jirt.models.registry import MODELS, model_for, resolve
from jirt.support.errors import DataError, check_prob
from jirt.support.files import check_writable
from jirt.support.text import printable

app = typer.Typer(
    help="Rank language models by Bayesian item response theory. Start with `jirt demo`.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Method(StrEnum):
    laplace = "laplace"
    nuts = "nuts"


class Adjustment(StrEnum):
    bonferroni = "bonferroni"
    holm = "holm"
    fdr = "fdr"


Output = Annotated[Path | None, typer.Option("-o", "--output", help="Save the fit in this file.")]
Saved = Annotated[Path, typer.Argument(metavar="FIT", help="A file that `jirt fit -o` saved.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Prob = Annotated[float, typer.Option(help="The mass of every interval.")]
Adjust = Annotated[Adjustment | None, typer.Option(help="Control the error over all pairs.")]
Style = Annotated[Format, typer.Option("--format", help="How to print the table.")]
Top = Annotated[
    int | None,
    typer.Option(min=1, help="Print this many subjects; by default 200, or all as csv or json."),
]
Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column with this role.")]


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


@app.command()
def demo(output: Output = None, seed: Seed = 0, format: Style = Format.table) -> None:
    """Rank a simulated leaderboard. Nothing is downloaded."""
    if output is not None:
        check_writable(output)
    data, truth = jirt.simulate("2pl", subjects=20, items=400, missing=0.05, seed=seed)
    tell(f"Simulated {data}")
    post = jirt.fit(data, seed=seed)
    _keep(post, output)
    show_ranking(jirt.rank(post), format, None)
    summary, ability = post.summary("ability"), truth["ability"].to_numpy()
    inside = ((summary["lower"] <= ability) & (ability <= summary["upper"])).sum()
    sys.stdout.flush()
    tell(f"The true ability is inside {inside} of the {len(ability)} intervals.")
    tell("For your own results: jirt fit results.csv -o fit.nc")


@app.command()
def fit(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="CSV, TSV or Parquet files, or folders."),
    ],
    model: Annotated[
        str | None,
        typer.Option(
            "-m", "--model", help=f"One of {', '.join(MODELS)}; by default the data decide."
        ),
    ] = None,
    dims: Annotated[
        str | None, typer.Option(help="For 2pl: a number of dimensions, or auto.")
    ] = None,
    guessing: Annotated[
        float | None, typer.Option(help="For 3pl and 4pl: hold the floor at this chance.")
    ] = None,
    repeats: Annotated[
        str | None, typer.Option(help="correlated, the default, or independent.")
    ] = None,
    scale: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]LOW,HIGH", help="The range of continuous scores, or unbounded."
        ),
    ] = None,
    categories: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="For graded: the possible scores.")
    ] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="For a loss, an error rate or a cost.")
    ] = False,
    reverse: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A metric or benchmark on which lower is better."),
    ] = None,
    method: Annotated[Method, typer.Option(help="nuts is exact, and slower.")] = Method.laplace,
    output: Output = None,
    draws: Annotated[int, typer.Option(help="Draws for each chain.")] = 1000,
    chains: Annotated[int, typer.Option(help="Chains, for nuts.")] = 4,
    warmup: Annotated[int, typer.Option(help="Tuning steps, for nuts.")] = 500,
    target_accept: Annotated[float, typer.Option(help="Acceptance rate, for nuts.")] = 0.8,
    thin: Annotated[int | None, typer.Option(help="Keep one draw in so many, for nuts.")] = None,
    max_sweeps: Annotated[int, typer.Option(help="The most passes over the data.")] = 500,
    seed: Seed = 0,
    layout: Annotated[str | None, typer.Option(help="wide or long; by default detected.")] = None,
    subject: Column = None,
    item: Column = None,
    score: Column = None,
    trials: Column = None,
    benchmark: Column = None,
    metric: Annotated[
        list[str] | None, typer.Option(help="A metric to keep; give it once for each.")
    ] = None,
    overlap: Annotated[
        str | None, typer.Option(help="For a cell in several files: trials, first or last.")
    ] = None,
    prob: Prob = 0.95,
    adjust: Adjust = None,
    format: Style = Format.table,
    top: Top = None,
) -> None:
    """Fit a table of results and print the ranking.

    For example: jirt fit results.csv -o fit.nc
    """
    check_prob(prob)
    resolve(model)
    if lower_is_better and reverse:
        raise DataError("--lower-is-better is for all scores and --reverse for some; give one.")
    check_options(method.value, draws, seed, chains, warmup, target_accept, max_sweeps, thin)
    if output is not None and check_writable(output) in [x.resolve() for x in list_files(inputs)]:
        raise DataError(f"{output} is also an input; save the fit under another name.")
    data = jirt.read(
        inputs,
        layout=layout,
        subject=subject,
        item=item,
        score=score,
        trials=trials,
        benchmark=benchmark,
        metric=metric or None,
        overlap=overlap,
    )
    chosen = with_options(
        data,
        model,
        dims=int(dims) if dims and dims.isdecimal() else dims,
        guessing=guessing,
        repeats=repeats,
        scale=scales(scale),
        categories=numbers(categories),
        lower_is_better=lower_is_better or reverse or None,
    )
    model_for(data, chosen)  # A refusal should be the only message.
    tell(data)
    post = jirt.fit(
        data,
        chosen,
        method=method.value,
        draws=draws,
        seed=seed,
        chains=chains,
        warmup=warmup,
        target_accept=target_accept,
        thin=thin,
        max_sweeps=max_sweeps,
    )
    _keep(post, output)
    show_ranking(jirt.rank(post, prob=prob, adjust=adjust and adjust.value), format, top)


@app.command()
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
        _show_warning(doubt)
    if difference is not None:
        show_difference(ranking, *difference, format)
    elif pairs:
        show_pairs(ranking, format, top)
    else:
        show_ranking(ranking, format, top)


@app.command()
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
        _show_warning(doubt)
    show_frame(result.table.reset_index(), format)


def _keep(post: jirt.Posterior, output: Path | None) -> None:
    tell(repr(post).partition("\n  warning: ")[0])  # The warnings have been shown.
    if "rhat" in post.diagnostics:
        tell(f"  {describe_chains(post.diagnostics)}")
    if output is not None:
        post.save(output)
        tell(f"Saved {output}")


def _show_warning(message: object, *_: object, **__: object) -> None:
    tell(f"warning: {printable(message)}")


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input exits 2 with one message."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="jirt")
        except (DataError, OSError) as error:
            tell(f"error: {printable(error)}")
            sys.exit(2 if isinstance(error, DataError) else 1)
