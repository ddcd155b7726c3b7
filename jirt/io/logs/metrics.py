"""Which of a task's metrics to keep."""

from array import array
from collections import defaultdict

from jirt.data.choices import NO_CHOICE
from jirt.data.meaning import usage_kind
from jirt.io.logs.identity import grouped
from jirt.io.logs.runs import Run, Scores
from jirt.support.errors import DataError
from jirt.support.text import counted, listed, quoted


def choose_metrics(
    runs: list[Run], wanted: list[str] | None
) -> tuple[dict[int, list[str]], list[str]]:
    """The metrics for each bank, by its `id`, and a note wherever there were others."""
    for name in wanted or []:
        _score_by_usage(runs, name)
    logged = dict.fromkeys(name for run in runs for name in run.scores)
    if absent := [name for name in wanted or [] if name not in logged]:
        raise DataError(
            f"{runs[0].file}: no log has the metric {quoted(absent[0])}; "
            f"use one of {listed(logged, 20)}."
        )
    chosen, guesses = {}, defaultdict(list)
    for bank, group in grouped(runs, lambda run: id(run.bank)).items():
        names = list(dict.fromkeys(name for run in group for name in run.scores))
        usable = [
            x for x in names if any(x in run.scores and run.scores[x].totals for run in group)
        ]
        usable = [x for x in usable if not usage_kind(x)] or usable
        chosen[bank] = [name for name in wanted or [] if name in names]
        if not chosen[bank]:
            chosen[bank] = _default(group[0], usable or names[:1])
            if len(usable) > 1 or (wanted and usable):
                guesses[chosen[bank][0], tuple(usable)].append(group[0].bank.title)
        for run in group:
            _check(run, chosen[bank])
    notes = [
        f"metric {quoted(name)} for {_tasks(tasks)}"
        + (f"; `metric=` picks among {listed(usable, 12)}" if len(usable) > 1 else "")
        for (name, usable), tasks in guesses.items()
    ]
    return chosen, notes


def _score_by_usage(runs: list[Run], name: str) -> None:
    for run in runs:
        if name in run.usage and name not in run.scores:
            scores = run.scores[name] = Scores()
            scores.positions, scores.totals = (x[:] for x in run.usage[name])
            scores.trials = array("I", [1]) * len(scores.totals)
            scores.choices = array("i", [NO_CHOICE]) * len(scores.totals)


def with_item_scores(runs: list[Run], wanted: list[str] | None) -> tuple[list[Run], list[str]]:
    """Beside other tasks, skip one whose metrics exist only for the whole corpus."""
    skipped = {
        key: group[0].bank.title
        for key, group in grouped(runs, lambda run: id(run.bank)).items()
        if all(x.fault and not x.totals for run in group for x in run.scores.values())
        and not any(name in run.scores for run in group for name in wanted or [])
        and any(run.scores for run in group)
    }
    if not skipped or not (kept := [run for run in runs if id(run.bank) not in skipped]):
        return runs, []
    return kept, [
        f"skipped, since no metric has a score for each item: {_tasks([*skipped.values()])}"
    ]


def _tasks(tasks: list[str]) -> str:
    return (
        listed(tasks) if len(tasks) < 4 else f"{counted(len(tasks), 'task')} ({listed(tasks, 2)})"
    )


def _default(run: Run, names: list[str]) -> list[str]:
    if len(names) < 2:
        return names
    if usual := [name for name in run.headline if name in names]:
        return usual[:1]
    raise DataError(
        f"{run.file}: the task {quoted(run.bank.title)} has several metrics, and none is the usual "
        f"one; pick from {listed(names, 20)} with `metric=` (--metric)."
    )


def _check(run: Run, metrics: list[str]) -> None:
    if metrics and run.scores and run.scores.keys().isdisjoint(metrics):
        raise DataError(
            f"{run.file}: this run has no metric {listed(metrics)}, as other runs of "
            f"{quoted(run.bank.title)} do; add one of {listed(run.scores, 20)} with `metric=` "
            "(--metric), or leave the file out."
        )
    for name in metrics:
        if name in run.scores and (fault := run.scores[name].fault):
            others = [x for x, scores in run.scores.items() if scores.fault is None]
            pick = f"pick from {listed(others, 20)} with `metric=` (--metric)"
            if run.scores[name].totals or len(run.answered) < 2:
                raise DataError(f"{run.file}: {fault}; correct it{f', or {pick}' * bool(others)}.")
            raise DataError(
                f"{run.file}: {fault}, nor has any item one, as with a metric of the whole corpus; "
                f"{pick if others else 'leave this task out'}."
            )
