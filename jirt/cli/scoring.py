"""The commands that evaluate a new subject on a few items."""

from pathlib import Path
from typing import Annotated

import typer

import jirt
from jirt.cli.inputs import Reading, check_outputs, with_reading_options
from jirt.cli.options import Prob, Saved, Seed, Style
from jirt.cli.output import Format, show_frame, tell
from jirt.cli.questions import opened, show_result
from jirt.support.errors import DataError

_NEW = "The new subjects' results: tables, harness logs or folders."


def _read(inputs: list[Path], reading: Reading) -> jirt.Responses:
    new = reading.responses(inputs)
    tell(new)
    return new


def select(
    path: Saved,
    size: Annotated[int | None, typer.Option(help="The number of items; by default 100.")] = None,
    budget: Annotated[float | None, typer.Option(help="The most that the items may cost.")] = None,
    target: Annotated[float | None, typer.Option(help="The rank correlation to reach.")] = None,
    strategy: Annotated[
        str, typer.Option(help="balanced, random, discrimination, point or expected.")
    ] = "balanced",
    cost: Annotated[
        str, typer.Option(metavar="COLUMN", help="An item column, or one of usage such as tokens.")
    ] = "cost",
    balance: Annotated[bool, typer.Option(help="Give each benchmark its share.")] = True,
    validate: Annotated[bool, typer.Option(help="Refit, to measure the error.")] = True,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Save the subset, for `jirt score`.")
    ] = None,
    ids: Annotated[Path | None, typer.Option(help="Write the ids here, one a line.")] = None,
    samples: Annotated[
        Path | None, typer.Option(help="Write the JSON for lm-eval's --samples.")
    ] = None,
    sample_ids: Annotated[
        Path | None, typer.Option(help="Write the value of Inspect's --sample-id.")
    ] = None,
    instance_ids: Annotated[
        Path | None, typer.Option(help="Write the ids for SWE-bench's --instance_ids.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(help="The harness's name for the task, where there is one task.")
    ] = None,
    benchmark: Annotated[str | None, typer.Option(help="Export only this one's items.")] = None,
    source: Annotated[
        str | None,
        typer.Option(
            help="For the command: Inspect's task file, lm-eval's folder of tasks, or "
            "SWE-bench's data set."
        ),
    ] = None,
    seed: Seed = 0,
    format: Style = Format.table,
) -> None:
    """Choose a few items that stand for all those of a saved fit.

    With an export for a harness, it prints the command that runs exactly those items.

    For example: jirt select fit.nc --size 100 -o subset.json
    """
    from jirt.analysis.scoring.bank import bank_of  # which is slow to import
    from jirt.analysis.scoring.exports import check_bank

    check_outputs([path], output, ids, samples, sample_ids, instance_ids)
    named = {"ids": ids, "lm-eval": samples, "inspect": sample_ids, "swebench": instance_ids}
    files, post = {kind: x for kind, x in named.items() if x is not None}, opened(path)
    for kind in files:
        check_bank(bank_of(post), kind, task, benchmark)
    subset = jirt.select(
        post,
        size=size,
        budget=budget,
        target=target,
        strategy=strategy,
        cost=cost,
        balance=balance,
        validate=validate,
        seed=seed,
    )
    # Any refusal precedes the first file: a command makes its export's checks, and ids go first.
    commands = [
        subset.command(kind, file, task=task, benchmark=benchmark, source=source)
        for kind, file in files.items()
        if kind != "ids"
    ]
    for kind, file in files.items():
        subset.export(file, format=kind, task=task, benchmark=benchmark)
    if output is not None:
        subset.save(output)
    show_result(subset, format)
    for command in commands:
        tell(f"To run these items, add the model's options to:\n{command}")


@with_reading_options
def score(
    reading: Reading,
    path: Saved,
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help=_NEW)],
    subset: Annotated[Path | None, typer.Option(help="What `jirt select -o` saved.")] = None,
    by: Annotated[
        str | None, typer.Option(help="Print the score on each benchmark or metric.")
    ] = None,
    prob: Prob = 0.95,
    format: Style = Format.table,
) -> None:
    """Score new subjects against a saved fit, from their answers to some of its items.

    For example: jirt score fit.nc new.csv --subset subset.json
    """
    if by not in (None, "benchmark", "metric"):
        raise DataError(f"--by {by} is unknown; use benchmark or metric.")
    chosen = None if subset is None else jirt.load(subset)
    scores = jirt.score(opened(path), _read(inputs, reading), subset=chosen, prob=prob)
    if by is None:
        show_result(scores, format)
    else:
        show_frame(scores._by(by).reset_index(), format)


@with_reading_options
def fingerprint(
    reading: Reading,
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help="A saved fit; or with --check, a fingerprint.")
    ],
    holders: Annotated[
        list[str] | None, typer.Argument(metavar="HOLDER...", help="Who gets a private set.")
    ] = None,
    anchor: Annotated[int, typer.Option(help="The size of the common set.")] = 100,
    private: Annotated[int, typer.Option(help="The size of each private set.")] = 50,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Save the fingerprint here.")
    ] = None,
    check: Annotated[list[Path] | None, typer.Option(metavar="INPUT", help=_NEW)] = None,
    seed: Annotated[
        int | None, typer.Option(help="By default random, so no one can guess.")
    ] = None,
    prob: Prob = 0.95,
    format: Style = Format.table,
) -> None:
    """Deal out private sets of items, or check a subject against one of them.

    For example: jirt fingerprint fit.nc north south -o marks.nc

    And later: jirt fingerprint marks.nc north --check new.csv
    """
    from jirt.analysis.scoring.fingerprints import Fingerprint  # which is slow to import

    saved = jirt.load(path)
    if check:
        if not isinstance(saved, Fingerprint) or len(holders or ()) != 1:
            raise DataError(
                "--check needs a saved fingerprint, and the name of one of its holders."
            )
        show_result(saved.check(holders[0], _read(check, reading), prob=prob), format)  # type: ignore[index]
        return
    if not isinstance(saved, Fingerprint):
        if output is None or not holders:
            raise DataError(
                "name the holders, and a file for the sets with -o; a later check needs it."
            )
        check_outputs([path], output)
        if output.exists():
            raise DataError(
                f"{output} exists, and may hold sets that were handed out; choose another name."
            )
        saved = jirt.fingerprint(saved, holders, anchor=anchor, private=private, seed=seed)
        saved.save(output)
    show_result(saved, format)
