"""Which runs are of one subject, and which are replaced by others."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import TypeVar

from jirt.io.logs.arguments import SHA
from jirt.io.logs.runs import Run
from jirt.support.text import counted, encodable, listed

Key = TypeVar("Key", bound=Hashable)


def grouped(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def differences(descriptions: list[Mapping[str, str]]) -> list[str]:
    names = dict.fromkeys(name for x in descriptions for name in x)
    return [name for name in names if len({x.get(name) for x in descriptions}) > 1]


def separate_folders(runs: list[Run]) -> list[str]:
    """Rename the runs that are named after alike paths, as ``a/step_9`` and ``b/step_9`` are."""
    renamed: dict[str, None] = {}
    by_path = (run for run in runs if run.folders)
    # Each tool has a folder of its own, so only one tool's paths can be compared.
    for group in grouped(by_path, lambda run: (run.subject, run.bank.harness)).values():
        levels = zip_longest(*(run.folders for run in group))
        shared = sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, levels))
        for run in group:
            if own := run.folders[shared:]:
                run.subject = encodable("/".join([*own, run.subject]))
                renamed[run.subject] = None
    return [f"one name in different folders is kept apart: {listed(renamed)}"] if renamed else []


def separate_checkpoints(runs: list[Run]) -> list[str]:
    """Rename the runs that share a model's name and not its weights."""
    renamed: dict[str, None] = {}
    for name, group in grouped(runs, lambda run: run.subject).items():
        telling = [x for x in differences([run.checkpoint for run in group]) if x != SHA]
        marks = grouped(group, partial(_mark, names=telling))
        for mark, alike in marks.items():
            # A run made offline has no hash, which is no sign of other weights.
            several = len({run.checkpoint.get(SHA) for run in alike} - {None}) > 1
            for run in alike:
                sha = (
                    [f"{SHA}={run.checkpoint[SHA][:8]}"]
                    if several and SHA in run.checkpoint
                    else []
                )
                if mark or sha:
                    run.subject = f"{name} ({', '.join([*mark, *sha])})"
                    renamed[run.subject] = None
    return [f"checkpoints that share a name are kept apart: {listed(renamed)}"] if renamed else []


def _mark(run: Run, names: list[str]) -> tuple[str, ...]:
    return tuple(f"{name}={run.checkpoint[name]}" for name in names if name in run.checkpoint)


def without_replaced(runs: list[Run], keep_partial: bool) -> tuple[list[Run], list[str]]:
    """Drop the logs without scores, those that were retried, and parts of a complete run."""
    reasons: dict[Run, str] = {run: "without scores" for run in runs if not _has_results(run)}
    scored = (run for run in runs if run not in reasons)
    for group in grouped(scored, lambda run: (run.subject, id(run.bank))).values():
        for attempt_of, attempts in grouped(group, lambda run: run.attempt_of).items():
            if attempt_of is not None:
                *earlier, _ = sorted(attempts, key=lambda run: (not run.partial, run.stamp))
                reasons |= dict.fromkeys(earlier, "that a retry or a copy replaces")
        if keep_partial or not any(run.partial for run in group):
            continue
        complete = [
            (x, {*x.answered, *x.errored}) for x in group if not x.partial and x not in reasons
        ]
        for run in group:
            if run.partial and any(
                other.settings == run.settings and items.issuperset(run.answered)
                for other, items in complete
            ):
                reasons.setdefault(run, "that a complete run covers")
    notes = []
    for reason, group in grouped(reasons, reasons.__getitem__).items():
        names = listed((Path(run.file).name for run in group), 3)
        notes.append(f"skipped {counted(len(group), 'log')} {reason}: {names}")
    return [run for run in runs if run not in reasons], notes


def _has_results(run: Run) -> bool:
    return bool(run.scores or run.errored)
