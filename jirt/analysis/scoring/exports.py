"""A subset's ids as each harness takes them, and the command that runs exactly those."""

import json
import re
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.analysis.scoring.bank import Bank
from jirt.data.questions import are_from
from jirt.support.errors import DataError, check_choice
from jirt.support.text import listed, printable, quoted

LM_EVAL, INSPECT = "lm-eval", "Inspect"  # as the readers name them

_POSITION = re.compile(r"0|[1-9][0-9]*")
# lm-eval splits --tasks at commas and reads each as a glob or a file. It cannot log a slash.
_LM_EVAL_TASK = re.compile(r"\w[^/,*?\[|=]*(?<!\.yaml)")
_INSTANCE = re.compile(r"\w[\w.-]*__[\w.-]+-\w+", re.ASCII)
# What the readers add to a task that ran under several arguments, and to a second use of an id.
_ARGUMENTS = re.compile(r":[^:=]+=.*", re.DOTALL)
_MARKED = re.compile(r'#[0-9a-f]{8}$|(?<![^/])["0]+(?=[0-9]+"?$)|(?<=[0-9])"$')
# Inspect reads each id as a glob, once it has stripped the spaces around it.
_SPECIAL = re.compile(r"[*?\[]|^\s|\s$")


class Item(NamedTuple):
    id: str
    benchmark: str = ""
    logged_by: str = ""  # empty where the fit does not tell
    lookalike: str = ""  # another item of the bank, which a harness takes for the same


def origins(bank: Bank, chosen: np.ndarray) -> dict[str, dict[str, str]]:
    """What only the whole bank tells of the `chosen` items: the last two fields of `Item`."""
    ids, questions, logged_by = bank.items, bank.parts.questions if bank.parts else None, {}
    if questions is not None:
        own, tools = questions[chosen], np.full(len(chosen), "another tool", object)
        for tool in (LM_EVAL, INSPECT):
            tools[are_from(tool, own)] = tool
        logged_by = dict(zip(ids[chosen][own != 0], tools[own != 0], strict=True))
    alike: dict[str, list[str]] = {}
    for item in ids:
        alike.setdefault(_MARKED.sub("", item), []).append(item)
    lookalikes = {x: y for x in ids[chosen] for y in alike[_MARKED.sub("", x)] if y != x}
    return {"logged_by": logged_by, "lookalikes": lookalikes}


def items_of(
    benchmarks: pd.Series, logged_by: dict[str, str], lookalikes: dict[str, str]
) -> list[Item]:
    return [Item(x, y, logged_by.get(x, ""), lookalikes.get(x, "")) for x, y in benchmarks.items()]


def of_benchmark(items: list[Item], benchmark: str | None) -> list[Item]:
    if benchmark is None:
        return items
    if not (names := sorted({x.benchmark for x in items} - {""})):
        raise DataError("the items have no benchmarks; drop `benchmark`.")
    check_choice("benchmark", benchmark, names)
    return [x for x in items if x.benchmark == benchmark]


def _split(item: Item, tool: str, task: str | None) -> tuple[str, str]:
    """The task that an id names, if any, and the harness's own id. Either may hold slashes."""
    for name in filter(None, (item.benchmark, task)):
        for prefix in (f"{name}/", f"{tool}/{name}/"):
            if item.id.startswith(prefix):
                return name, item.id.removeprefix(prefix)
    if "/" not in item.id or (task and tool == INSPECT):
        return "", item.id
    name, _, own = item.id.partition("/")
    if "/" in own and tool == INSPECT:
        raise DataError(
            f"in the id {quoted(item.id)}, nothing tells where the task's name ends; "
            "give that with `task=` (--task)."
        )
    return name, own


def _by_task(
    items: Sequence[Item], tool: str, task: str | None, check: Callable[[Item, str, str], None]
) -> dict[str, list[str]]:
    """The harness's own ids under each task's name, which is empty where nothing gives one."""
    if task is not None and not (isinstance(task, str) and task.strip()):
        raise DataError(f"task={quoted(task)} is no name; give the name of one task.")
    found: dict[str, list[str]] = {}
    for item in items:
        name, own = _split(item, tool, task)
        check(item, name, own)
        if item.lookalike:
            raise DataError(
                f"{tool} cannot tell the item {quoted(item.id)} from {quoted(item.lookalike)}; "
                "give the questions distinct ids, or leave one out of the fit."
            )
        if name and item.logged_by not in ("", tool):
            raise DataError(
                f"the item {quoted(item.id)} was logged by {item.logged_by}, and {tool} numbers "
                f"questions in its own way; fit logs of {tool}, or export the ids."
            )
        found.setdefault(name, []).append(own)
    if task and len(found) > 1:
        raise DataError(
            f"task={quoted(task)} names one task, and the ids name {listed(sorted(found))}; "
            "drop it, or take one at a time with `benchmark=` (--benchmark)."
        )
    if task:
        return {task: found.popitem()[1]}
    if varied := sorted(filter(_ARGUMENTS.search, found)):
        raise DataError(
            f"the benchmark {quoted(varied[0])} is a task under certain arguments, which its ids "
            f"do not hold in full; give benchmark={quoted(varied[0])} and "
            f"task={quoted(_ARGUMENTS.sub('', varied[0]))}, and run it under those arguments."
        )
    return dict(sorted(found.items()))


def _check_document(item: Item, task: str, own: str) -> None:
    if not _POSITION.fullmatch(own) or item.id == f"/{own}":
        raise DataError(
            f"the id {quoted(item.id)} is not of lm-eval's form, 'task/17', where 17 is the "
            "document's position from 0; fit lm-eval's own logs, rename the items to that form, "
            "or export the ids."
        )


def to_samples(items: Sequence[Item], task: str | None) -> dict[str, list[int]]:
    found = _by_task(items, LM_EVAL, task, _check_document)
    if "" in found:
        raise DataError(
            f"the item {quoted(found[''][0])} has no task; if it is a document's position from 0, "
            "name the task with `task=` (--task)."
        )
    for name, own in found.items():
        if not _LM_EVAL_TASK.fullmatch(name):
            raise DataError(
                f"{quoted(name)} is no name of one task in lm-eval; give that with `task=` "
                "(--task), or export the ids."
            )
        if len(set(own)) < len(own):
            raise DataError("two items would be one document of one task; export the ids.")
    # lm-eval logs the wrong doc_id unless they are sorted.
    return {name: sorted(map(int, own)) for name, own in found.items()}


def _check_sample(item: Item, task: str, own: str) -> None:
    if "," in own or not own or printable(item.id) != item.id:
        raise DataError(
            f"--sample-id cannot carry the id {quoted(item.id)}, since it is empty or has a comma "
            "or a control character; give the sample another id, or use jirt.harness.adaptive_task."
        )


def _selectors(found: dict[str, list[str]]) -> str:
    """With its task before it, an id selects nothing in the other tasks of a run."""
    for name in found:
        if {",", ":"} & set(name) or name != name.strip():
            raise DataError(
                f"--sample-id cannot carry the task's name {quoted(name)}; rename the task, and "
                "give the new name with `task=` (--task)."
            )
    if "" in found and len(found) > 1:
        raise DataError(
            f"the id {quoted(found[''][0])} has no task and others have, so it would run in each; "
            "rename it to 'task/id'."
        )
    return ",".join(
        f"{name}:" * bool(name) + _SPECIAL.sub(r"[\g<0>]", x)
        for name, own in found.items()
        for x in own
    )


def _instances(items: Sequence[Item]) -> list[str]:
    for item in items:
        if not _INSTANCE.fullmatch(item.id):
            raise DataError(
                f"the id {quoted(item.id)} is not of SWE-bench's form, 'django__django-11099'; "
                "fit SWE-bench's own reports, rename the items to that form, or export the ids."
            )
    return [x.id for x in items]


def _lines(items: Sequence[Item]) -> str:
    if broken := [x.id for x in items if "\n" in x.id or "\r" in x.id]:
        raise DataError(f"the id {quoted(broken[0])} holds a line break; use `save`.")
    return "\n".join(x.id for x in items)


_TEXTS: dict[str, Callable[[Sequence[Item], str | None], str]] = {
    "ids": lambda items, task: _lines(items),
    "inspect": lambda items, task: _selectors(_by_task(items, INSPECT, task, _check_sample)),
    "lm-eval": lambda items, task: json.dumps(to_samples(items, task)),
    "swebench": lambda items, task: "\n".join(_instances(items)),
}


def text(items: Sequence[Item], format: str, task: str | None) -> str:
    check_choice("format", format, _TEXTS)
    return _TEXTS[format](items, task)


def check_bank(bank: Bank, format: str, task: str | None, benchmark: str | None) -> None:
    """Refuse a bank from which no subset could be exported, before the work of choosing one."""
    benchmarks, faults = pd.Series(bank.groups[1][bank.groups[0]], bank.items), []
    items = items_of(benchmarks, **origins(bank, np.arange(len(bank.items))))
    for item in of_benchmark(items, benchmark):
        try:
            text([item], format, task)
        except DataError as fault:
            faults.append(str(fault))
        else:
            return
    raise DataError(faults[0])


def command(
    items: Sequence[Item], format: str, task: str | None, source: str | None, path: str | None
) -> str:
    """For a POSIX shell. The ids are in it, or else it reads them from the export at `path`."""
    check_choice("format", format, [x for x in _TEXTS if x != "ids"])
    content, file = text(items, format, task), path and _as_word(path)
    if format == "lm-eval":
        # A task that is run and is absent from the samples runs in full, so no group is named.
        names = list(json.loads(content))
        if inline := [x for x in names if "::" in x]:
            raise DataError(
                f"the task {quoted(inline[0])} is defined inside its group, so --tasks cannot name "
                "it; define it in a file of its own, or use jirt.harness.run_lm_eval."
            )
        return (
            f"lm-eval --tasks {shlex.quote(','.join(names))} "
            + (f"--include_path {_as_word(source)} " if source else "")
            + f"--samples {file or shlex.quote(content)} --log_samples --output_path logs"
        )
    if format == "inspect":
        tasks = [source] if source else _inspect_tasks(items, task)
        ids = f'"$(cat {file})"' if file else shlex.quote(content)
        return f"inspect eval {' '.join(map(_as_word, tasks))} --sample-id {ids}"
    return (
        "python -m swebench.harness.run_evaluation "
        + (f"--dataset_name {_as_word(source)} " if source else "")
        + f"--instance_ids {f'$(cat {file})' if file else ' '.join(content.split())}"
    )


def _inspect_tasks(items: Sequence[Item], task: str | None) -> list[str]:
    """Inspect finds a package's task by its name, and any other in the files of a folder."""
    if "" in (names := _by_task(items, INSPECT, task, _check_sample)):
        raise DataError(
            f"the item {quoted(items[0].id)} has no task; name it with `task=` (--task), or its "
            "file with `source=` (--source)."
        )
    return list(dict.fromkeys(x if "/" in x else "." for x in names))


def _as_word(path: str) -> str:
    """One word to the shell, and no option to the program."""
    return shlex.quote(f"./{path}" if path.startswith("-") else path)
