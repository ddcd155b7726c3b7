"""Which of a task's metrics to keep."""

from collections import defaultdict

from jirt.io.logs.identity import grouped
from jirt.io.logs.runs import Run
from jirt.support.errors import DataError
from jirt.support.text import counted, listed, quoted


def choose_metrics(
    runs: list[Run], wanted: list[str] | None
) -> tuple[dict[int, list[str]], list[str]]:
    """The metrics for each bank, by its `id`, and a note wherever there were others."""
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
        chosen[bank] = [name for name in wanted or [] if name in names]
        if not chosen[bank]:
            chosen[bank] = _default(group[0], usable or names[:1])
            if len(usable) > 1 or (wanted and usable):
                guesses[chosen[bank][0], tuple(usable)].append(group[0].bank.task)
        for run in group:
            _check(run, chosen[bank])
    notes = [
        f"metric {quoted(name)} for {_tasks(tasks)}"
        + f"; `metric=` picks among {listed(usable, 12)}" * (len(usable) > 1)
        for (name, usable), tasks in guesses.items()
    ]
    return chosen, notes


def _tasks(tasks: list[str | None]) -> str:
    return (
        listed(tasks) if len(tasks) < 4 else f"{counted(len(tasks), 'task')} ({listed(tasks, 2)})"
    )


def _default(run: Run, names: list[str]) -> list[str]:
    if len(names) < 2:
        return names
    if usual := [name for name in run.headline if name in names]:
        return usual[:1]
    raise DataError(
        f"{run.file}: the task {quoted(run.bank.task)} has several metrics, and none is the usual "
        f"one; pick from {listed(names, 20)} with `metric=` (--metric)."
    )


def _check(run: Run, metrics: list[str]) -> None:
    if metrics and run.scores and run.scores.keys().isdisjoint(metrics):
        raise DataError(
            f"{run.file}: this run has no metric {listed(metrics)}, as other runs of "
            f"{quoted(run.bank.task)} do; add one of {listed(run.scores, 20)} with `metric=` "
            "(--metric), or leave the file out."
        )
    for name in metrics:
        if name in run.scores and (fault := run.scores[name].fault):
            others = [x for x, scores in run.scores.items() if scores.fault is None]
            remedy = f", or pick from {listed(others, 20)} with `metric=` (--metric)" * bool(others)
            raise DataError(f"{run.file}: {fault}; correct it{remedy}.")
