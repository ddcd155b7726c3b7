"""Which of a bank's or a baseline's items are the questions of a harness's tasks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.data.questions import differ, from_source
from jirt.support.errors import DataError
from jirt.support.text import counted, listed, quoted

# By task, and then by the id that `jirt.read` gives a sample: the hash of its question, if any.
Questions = Mapping[str, Mapping[str, int | None]]

_MOSTLY = 0.9


class Known(NamedTuple):
    """The items of a fit or of a baseline."""

    name: str  # for messages: "the fit"
    items: pd.DataFrame
    digests: np.ndarray  # 0 where the question is unknown


class Match(NamedTuple):
    places: dict[str, tuple[str, str]]  # by item: the task and the sample's id
    warnings: list[str]


def match(
    harness: str, questions: Questions, known: Known, exclude: pd.Index, is_named: bool
) -> Match:
    """Every item of a task must be there, with the same question, unless it is excluded."""
    ids, places, warnings = known.items.index, dict[str, tuple[str, str]](), []
    endings = defaultdict(list)
    for position, item in enumerate(ids):
        for start, sample in _splits(item):
            endings[sample].append((start, position))
    absent = []
    for task, own in questions.items():
        digests = dict(zip(own, from_source(harness, [x or 0 for x in own.values()]), strict=True))
        by_prefix: dict[str, dict[str, int]] = defaultdict(dict)
        for sample in own:
            for start, position in endings.get(sample, ()):
                by_prefix[start][sample] = position
        agreeing = {k: _agreeing(x, digests, known) for k, x in by_prefix.items()}
        if (prefix := _prefix(harness, task, agreeing, known, is_named)) is None:
            absent.append(task)
            continue
        found = {k: x for k, x in by_prefix[prefix].items() if ids[x] not in exclude}
        _check_complete(task, prefix, [*by_prefix[prefix].values()], known, exclude)
        _check_unchanged(task, found, digests, known)
        for sample, position in found.items():
            if places.setdefault(ids[position], (task, sample))[0] != task:
                raise DataError(
                    f"the item {quoted(ids[position])} could be of the task {quoted(task)} or of "
                    f"{quoted(places[ids[position]][0])}; write the ids as 'task/id'."
                )
        if extra := [x for x in own if x not in by_prefix[prefix]]:
            warnings.append(
                f"{counted(len(extra), 'sample')} of {quoted(task)} ({listed(extra, 3)}) are not "
                f"in {known.name}, so they are never asked, and the result is not about them."
            )
    if len(absent) == len(questions):
        example = next((f"{k}/{x}" for k, own in questions.items() for x in own), "")
        raise DataError(
            f"{known.name} has no item of {listed(absent)}: its ids are {listed(ids, 3)}, and not "
            f"like {quoted(example)}; run the task that it was made from, or rename its items."
        )
    if absent:
        warnings.append(f"There is no item of {listed(absent)} in {known.name}, so none is asked.")
    return Match(places, warnings)


def _splits(item: str) -> Iterator[tuple[str, str]]:
    """A task's name and a sample's id may both hold slashes."""
    yield "", item
    yield from ((item[: k + 1], item[k + 1 :]) for k, x in enumerate(item) if x == "/")


def _agreeing(found: dict[str, int], digests: Mapping[str, int], known: Known) -> float:
    """The share of these samples whose question is known to be the item's."""
    return float(np.mean([0 != digests[k] == known.digests[x] for k, x in found.items()]))


def _prefix(
    harness: str, task: str, agreeing: dict[str, float], known: Known, is_named: bool
) -> str | None:
    """What stands before the task's ids. The questions tell it best, and else the task's name."""
    named = [x for x in agreeing if _is_named(x.removeprefix(f"{harness}/"), task)]
    if not (is_named or named or "" in agreeing):
        named = list(agreeing)
    if same := [x for x in agreeing if agreeing[x] > _MOSTLY]:
        return max(same, key=lambda x: (x in named, agreeing[x]))
    if f"{task}/" in named and not any(x.startswith(f"{task}:") for x in named):
        return f"{task}/"
    if len(named) > 1:
        raise DataError(
            f"{known.name} has {listed(x[:-1] for x in named)}, and the questions of "
            f"{quoted(task)} match none of them for certain; give the task the same arguments, "
            "or keep one of those benchmarks with `select(items=)`."
        )
    return named[0] if named else "" if "" in agreeing else None


def _is_named(prefix: str, task: str) -> bool:
    """A prefix may add the task's arguments, and either may lack the name of its package."""
    names = task, task.rpartition("/")[2]
    name = prefix[:-1].partition(":")[0]
    return prefix == f"{task}/" or name in names or name.rpartition("/")[2] == task


def _check_complete(
    task: str, prefix: str, positions: list[int], known: Known, exclude: pd.Index
) -> None:
    ids = known.items.index
    due = ids.str.startswith(prefix) & ~ids.isin(exclude)
    if not prefix and "benchmark" in known.items:
        due &= known.items["benchmark"].isin(known.items["benchmark"].iloc[positions]).to_numpy()
    due[positions] = False
    if len(missing := ids[due]):
        raise DataError(
            f"the task {quoted(task)} lacks {counted(len(missing), 'item')} of {known.name} "
            f"({listed(missing, 3)}); run the same version of the data set, whole, or name those "
            "items in `exclude=`."
        )


def _check_unchanged(
    task: str, found: dict[str, int], digests: Mapping[str, int], known: Known
) -> None:
    positions = np.array([*found.values()], int)
    ours, theirs = np.array([digests[x] for x in found], np.int64), known.digests[positions]
    if not (changed := differ(ours, theirs)).any():
        return
    remedy = "run the same version of the data set, or name those items in `exclude=`"
    if np.isin(ours[changed], known.digests).mean() > 0.5:
        remedy = (
            "the same questions are there in another order, so do not shuffle a data set whose "
            "ids are positions"
        )
    ids = known.items.index[positions[changed]]
    raise DataError(
        f"{counted(len(ids), 'item')} of {known.name} ({listed(ids, 3)}) had another question "
        f"than the task {quoted(task)} has now; {remedy}."
    )
