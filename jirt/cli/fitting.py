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
    Nouns,
    Output,
    Page,
    Prob,
    Runner,
    Sampler,
    Saved,
    Seed,
    Style,
    Top,
    numbers,
    ranking_options,
)
from jirt.cli.output import Format, show_ranking, show_top, tell
from jirt.cli.questions import check_nouns, opened, write_report
from jirt.support.errors import check_choice, check_prob
from jirt.support.text import listed, printable

Sweeps = Annotated[int, typer.Option(help="The most passes over the data.")]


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
        str | None,
        typer.Option(help="For 2pl and lego-cm: a number of dimensions; for 2pl, or auto."),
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
    add_new: Annotated[
        bool,
        typer.Option("--add-new", help="Also predict the ids in those files that have no scores."),
    ] = False,
    method: Sampler = Method.laplace,
    output: Output = None,
    report: Page = None,
    nouns: Nouns = None,
    draws: Draws = 1000,
    chains: Annotated[int, typer.Option(help="Chains, for nuts.")] = 4,
    warmup: Annotated[int, typer.Option(help="Tuning steps, for nuts.")] = 500,
    target_accept: Annotated[float, typer.Option(help="Acceptance rate, for nuts.")] = 0.8,
    thin: Annotated[int | None, typer.Option(help="Keep one draw in so many, for nuts.")] = None,
    max_sweeps: Sweeps = 500,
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
    check_nouns(nouns)
    resolve(model)
    check_options(method.value, draws, seed, chains, warmup, target_accept, max_sweeps, thin)
    check_outputs(
        [*(inputs or []), *(rewards or []), reading.subjects, reading.items], output, report
    )
    sources = reading.sources(inputs, rewards, bool(scale or categories or model == "graded"))
    if add_new:
        sources[0] = reading.with_new_ids(sources[0])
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
    verdicts = ranking_options(by, prob, adjust)
    if report is not None:
        write_report(post, report, nouns=nouns, **verdicts)
    show_ranking(jirt.rank(post, **verdicts), format, top)


@with_reading_options
def update(
    reading: Reading,
    path: Saved,
    inputs: Inputs = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Save the fit here, which may be FIT.")
    ] = None,
    report: Page = None,
    nouns: Nouns = None,
    drifted: Annotated[
        str, typer.Option(help="keep the new answers to drifted items, or omit them.")
    ] = "keep",
    fdr: Annotated[
        float, typer.Option(help="The share of false alarms among drifted items.")
    ] = 0.1,
    changes: Annotated[
        str | None,
        typer.Option(metavar="subjects|items", help="Print how these changed, and no ranking."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("-m", "--model", help="The fit's model, to choose its options anew."),
    ] = None,
    method: Annotated[Method | None, typer.Option(help="By default the fit's.")] = None,
    draws: Annotated[int | None, typer.Option(help="By default as many as the fit has.")] = None,
    redraw: Annotated[
        bool, typer.Option("--redraw", help="Make all draws anew, however little is added.")
    ] = False,
    max_sweeps: Sweeps = 500,
    devices: Devices = None,
    backend: Runner = Backend.auto,
    seed: Seed = 0,
    by: By = Criterion.both,
    prob: Prob = 0.95,
    adjust: Adjust = None,
    format: Style = Format.table,
    top: Top = None,
) -> None:
    """Add results to a saved fit, on its scale. Say who moved, and print the ranking.

    For example: jirt update fit.nc new.csv -o later.nc
    """
    check_prob(prob)
    check_nouns(nouns)
    if changes is not None:
        check_choice("--changes", changes, ("subjects", "items"))
    read = [*(inputs or []), reading.subjects, reading.items]
    check_outputs(read, output, report)
    check_outputs([path], report)
    post = opened(path)
    has_scale = bool(getattr(post.model, "scale", None) or post.model.name == "graded")
    sources = reading.sources(inputs, has_scale=has_scale)
    for source in sources:
        tell(source)
    later = jirt.update(
        post,
        sources,
        overlap=reading.overlap,
        drifted=drifted,
        fdr=fdr,
        model=model,
        method=method and method.value,
        draws=draws,
        redraw=redraw,
        seed=seed,
        max_sweeps=max_sweeps,
        devices=runtime.devices_from(devices),
        backend=backend.value,
    )
    _keep(later, output, (note for source in sources for note in source._notes))
    found = jirt.changes(later)
    tell("\n".join(found._conclusions()))
    if output is None:
        tell("Nothing was saved; -o names a file for the updated fit.")
    verdicts = ranking_options(by, prob, adjust)
    if report is not None:
        write_report(later, report, nouns=nouns, **verdicts)
    if changes is not None:
        show_top((found.items if changes == "items" else found.table).reset_index(), format, top)
        return
    show_ranking(jirt.rank(later, **verdicts), format, top)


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
