"""The commands that make a fit."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

import jirt
from jirt.cli import runtime
from jirt.cli.inputs import Inputs, Reading, check_outputs, with_reading_options
from jirt.cli.options import (
    Adjust,
    Backend,
    By,
    Criterion,
    Devices,
    Draws,
    Method,
    ModelName,
    Output,
    Prob,
    Runner,
    Sampler,
    Seed,
    Style,
    Top,
    numbers,
)
from jirt.cli.output import Format, show_ranking, tell
from jirt.cli.questions import write_report
from jirt.support.errors import check_prob
from jirt.support.text import listed, printable


def demo(
    output: Output = None,
    report: Annotated[Path, typer.Option(help="Write the report here.")] = Path("jirt-demo.html"),
    seed: Seed = 0,
    format: Style = Format.table,
) -> None:
    """Rank a simulated leaderboard, and write its report. Nothing is downloaded.

    For example: jirt demo --report demo.html
    """
    check_outputs([], output, report)
    data, truth = jirt.simulate("2pl", subjects=30, items=400, missing=0.05, seed=seed)
    sharp = truth["discrimination"].where(abs(truth["intercept"]) < 1).to_series().nlargest(3).index
    scores = data.to_wide()
    data = jirt.Responses.from_wide(scores.assign(**(1 - scores[sharp])))
    tell(f"Simulated {data}\n  with wrong keys planted in {listed(sorted(sharp))}")
    post = jirt.fit(data, seed=seed)
    _keep(post, output)
    write_report(post, report, title="A simulated leaderboard")
    show_ranking(jirt.rank(post), format, None)
    summary, ability = post.summary("ability"), truth["ability"].to_numpy()
    inside = ((summary["lower"] <= ability) & (ability <= summary["upper"])).sum()
    sys.stdout.flush()
    tell(f"The true ability is inside {inside} of the {len(ability)} intervals.")
    tell("For your own results: jirt fit results.csv --report report.html")


@with_reading_options
def fit(
    reading: Reading,
    inputs: Inputs = None,
    rewards: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A table of reward-model scores, to compare in pairs."),
    ] = None,
    model: ModelName = None,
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
            metavar="[NAME=]LOW,HIGH", help="The range of continuous scores, unbounded or log."
        ),
    ] = None,
    categories: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="For graded: the possible scores.")
    ] = None,
    item_covariate: Annotated[
        list[str] | None,
        typer.Option(metavar="TERM", help="A column of --items, or a term such as 'log(minutes)'."),
    ] = None,
    subject_covariate: Annotated[
        list[str] | None, typer.Option(metavar="TERM", help="The same, of --subjects.")
    ] = None,
    method: Sampler = Method.laplace,
    output: Output = None,
    report: Annotated[Path | None, typer.Option(help="Write the HTML report here.")] = None,
    draws: Draws = 1000,
    chains: Annotated[int, typer.Option(help="Chains, for nuts.")] = 4,
    warmup: Annotated[int, typer.Option(help="Tuning steps, for nuts.")] = 500,
    target_accept: Annotated[float, typer.Option(help="Acceptance rate, for nuts.")] = 0.8,
    thin: Annotated[int | None, typer.Option(help="Keep one draw in so many, for nuts.")] = None,
    max_sweeps: Annotated[int, typer.Option(help="The most passes over the data.")] = 500,
    devices: Devices = None,
    backend: Runner = Backend.auto,
    coordinator: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="For several processes: where the first listens."),
    ] = None,
    processes: Annotated[
        int | None, typer.Option(help="How many processes share the items.")
    ] = None,
    process: Annotated[int | None, typer.Option(help="Which of them this is, from 0.")] = None,
    seed: Seed = 0,
    by: By = Criterion.both,
    prob: Prob = 0.95,
    adjust: Adjust = None,
    format: Style = Format.table,
    top: Top = None,
) -> None:
    """Fit results or votes and print the ranking.

    For example: jirt fit results.csv -o fit.nc --report report.html
    """
    from jirt.cli.model_options import scales, with_options
    from jirt.inference.fitting import check_options
    from jirt.models.registry import model_for, resolve

    check_prob(prob)
    resolve(model)
    check_options(method.value, draws, seed, chains, warmup, target_accept, max_sweeps, thin)
    check_outputs(
        [*(inputs or []), *(rewards or []), reading.subjects, reading.items], output, report
    )
    sources = reading.sources(inputs, rewards, bool(scale or categories or model == "graded"))
    data: Any = sources[0] if len(sources) == 1 else sources
    chosen = with_options(
        data,
        model,
        dims=int(dims) if dims and dims.isdecimal() else dims,
        guessing=guessing,
        repeats=repeats,
        scale=scales(scale),
        categories=numbers(categories),
        item_covariates=item_covariate or None,
        subject_covariates=subject_covariate or None,
    )
    model_for(data, chosen)  # A refusal should be the only message.
    for source in sources:
        tell(source)
    shared = runtime.join(coordinator, processes, process)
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
        devices="all" if shared else runtime.devices_from(devices),
        backend=backend.value,
    )
    _keep(post, output, (note for source in sources for note in source._notes))
    if report is not None:
        write_report(post, report, prob=prob)
    show_ranking(
        jirt.rank(post, by=by.value, prob=prob, adjust=adjust and adjust.value), format, top
    )


def _keep(post: "jirt.Posterior", output: Path | None, notes: Iterable[str] = ()) -> None:
    from jirt.posterior.chains import describe_chains

    shown = {f"  {printable(x)}" for x in notes}  # as the warnings have been
    lines = repr(post).partition("\n  warning: ")[0].split("\n")
    tell("\n".join(x for x in lines if x not in shown))
    if "rhat" in post.diagnostics:
        tell(f"  {describe_chains(post.diagnostics)}")
    if output is not None:
        post.save(output)
        tell(f"Saved {output}")
