"""lm-evaluation-harness: the samples that ``--log_samples`` writes, from version 0.4.0 on."""

import glob
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from jirt.io.json_stream import open_json, part
from jirt.io.logs.arguments import SHA, public_arguments, shown_arguments, split_arguments
from jirt.io.logs.item_fields import item_facts
from jirt.io.logs.paths import Named, named_after
from jirt.io.logs.reader import Reader, has
from jirt.io.logs.runs import Answer, Logs, Run, id_of, tally
from jirt.io.logs.tools._lm_eval_options import add_row
from jirt.io.logs.tools._lm_eval_totals import add_totals
from jirt.io.logs.tools._summaries import summary as read_summary
from jirt.support.errors import DataError
from jirt.support.text import listed, quoted

STAMP = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
SAMPLES_NAME = re.compile(rf"samples_(.+)_({STAMP})\.jsonl?(?:\.gz)?")
HEADLINE = (
    "acc",
    "exact_match",
    "prompt_level_strict_acc",
    "acc_norm",
    "pass@1",
    "pass_at_1",
    "em",
)

_NOT_METRICS = {
    *("doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics"),
    *("doc_hash", "prompt_hash", "target_hash", "scores_per_repeat"),
}
_NAMING_ARGUMENTS = ("peft", "delta", "pretrained", "model", "path", "engine")


class _Origin(NamedTuple):
    subject: str | Named
    task: str
    stamp: str
    arguments: dict[str, Any]
    summary: dict[str, Any]


def read_lm_eval(path: Path, logs: Logs) -> None:
    named = SAMPLES_NAME.fullmatch(path.name)
    origin = _origin(path, named[1], named[2], logs) if named else _early_origin(path, logs)
    config = part(origin.summary, "configs", origin.task, kind=dict)
    delimiter = config.get("target_delimiter", " ")
    split = config.get("test_split") or config.get("validation_split")
    variant = shown_arguments({"subset": config.get("dataset_name"), "split": split})
    repeated = False
    runs: dict[str | int, Run] = {}
    seen: Counter[tuple[str | None, str]] = Counter()
    with open_json(path) as stream:
        for line, row in stream.records():
            place = f"line {line}"
            item, label = id_of(row.get("doc_id"), "doc_id", place), part(row, "filter", kind=str)
            seen[label, item] += 1
            if label and seen[label, item] > 1:
                raise DataError(
                    f"{place} repeats doc_id {item} under the filter {quoted(label)}; "
                    "keep each run in a file of its own."
                )
            # Before 0.4.7, only a document's nth row tells that it is under the nth filter.
            key = label or seen[label, item]
            if key not in runs:
                last_start = line
                runs[key] = logs.start(
                    path,
                    "lm-eval",
                    origin.subject,
                    origin.task,
                    variant=variant,
                    stamp=origin.stamp,
                    headline=HEADLINE,
                    grade=grade,
                    **split_arguments(_all_arguments(origin, config)),
                )
            repeated |= bool(row.get("scores_per_repeat"))
            facts = item_facts(logs.options, origin.task, part(row, "doc", kind=dict), "")
            answer = Answer(place, item, scores_of(row), facts=facts)
            add_row(runs[key], answer, row, str(delimiter), logs)
    if not runs:
        raise DataError("line 1: there are no samples; run the harness again with --log_samples.")
    run = _choose_filter(runs, last_start, config, logs)
    add_totals(run, origin.task, origin.summary, repeated)
    logs.runs.append(run)


def _all_arguments(origin: _Origin, config: dict[str, Any]) -> dict[str, Any]:
    return {
        **origin.arguments,
        **part(origin.summary, "reasoning", kind=dict),
        **part(config, "generation_kwargs", kind=dict),
        **_arguments(part(origin.summary, "config", kind=dict).get("gen_kwargs")),
        SHA: part(origin.summary, "config", "model_sha", kind=str),
        "num_fewshot": config.get("num_fewshot"),
        "chat_template": origin.summary.get("chat_template_sha"),
    }


def _reasoning(summary: dict[str, Any]) -> dict[str, str]:
    """What any task sets holds for the run, or its tasks that generate nothing would part ways."""
    configs = part(summary, "configs", kind=dict).values()
    stated = (split_arguments(part(x, "generation_kwargs", kind=dict)) for x in configs)
    return {name: value for x in stated for name, value in x["checkpoint"].items()}


class _Repeats(list[Any]):
    """A score for each time that the document was run."""


def scores_of(row: dict[str, Any]) -> dict[str, Any]:
    names = part(row, "metrics", kind=list) or [x for x in row if x not in _NOT_METRICS]
    scores = {name: row.get(name) for name in map(str, names)}
    repeats = part(row, "scores_per_repeat", kind=dict)
    return scores | {k: _Repeats(x) for k, x in repeats.items() if isinstance(x, list)}


def grade(value: Any) -> tuple[float, int] | None:
    if not isinstance(value, _Repeats):
        return tally(value)
    tallies = [x for x in map(tally, value) if x is not None]
    sums = sum(x[0] for x in tallies), sum(x[1] for x in tallies)
    return sums if len(tallies) == len(value) else None


def _choose_filter(
    runs: dict[str | int, Run], last_start: int, config: dict[str, Any], logs: Logs
) -> Run:
    """Filters rescore one answer, so exactly one is kept."""
    names = [part(x, "name", kind=str) for x in part(config, "filter_list", kind=list)]
    for key, run in runs.items():
        known = isinstance(key, int) and key <= len(names) and names[key - 1]
        run.filter = known or (str(key) if isinstance(key, str) or len(runs) > 1 else None)
    by_name = {run.filter: run for run in runs.values()}
    logs.filters.update(filter(None, by_name))
    if len(runs) == 1:
        return next(iter(runs.values()))
    for name in logs.options.filter or []:
        if name in by_name:
            return by_name[name]
    numbered = ", which this version leaves unnamed" if "1" in by_name else ""
    raise DataError(
        f"the answers are scored under {len(runs)} filters{numbered} (the last from line "
        f"{last_start}); pick one of {listed(by_name, 12)} with `filter=` (--filter)."
    )


def _summary(path: Path | None, logs: Logs) -> dict[str, Any]:
    if path is None:
        return {}
    if (own := read_summary(path, logs)) and "reasoning" not in own:
        own["reasoning"] = _reasoning(own)  # once for all the run's tasks
    return own


def _origin(path: Path, task: str, stamp: str, logs: Logs) -> _Origin:
    folder = path.absolute().parent
    beside = (
        x for x in folder.glob(f"*_{glob.escape(stamp)}.json*") if not x.name.startswith("samples_")
    )
    summary = _summary(min(beside, default=None), logs)
    arguments = _arguments(part(summary, "config", kind=dict).get("model_args"))
    subject: str | Named = part(summary, "model_name", kind=str) or _name_in(arguments)
    if not subject:
        other = _summary(min(folder.glob("results_*.json"), default=None), logs)
        same = other.get("model_name_sanitized") == folder.name
        # The harness writes a model's slashes as `__`, so such a folder is its own.
        own = folder.name if "__" in folder.name else named_after(folder)
        subject = (same and part(other, "model_name", kind=str)) or own
        logs.notes.append("samples without their results file are named by their folder")
    return _Origin(subject, task, stamp, arguments, summary)


def _early_origin(path: Path, logs: Logs) -> _Origin:
    """Up to 0.4.2 the name is ``<model arguments>_<task>``, with ``__`` for ``/`` and ``=``."""
    stem = re.sub(r"\.jsonl?(\.gz)?$", "", path.name)
    results = path.with_name("results.json")
    summary = _summary(results if results.is_file() else None, logs)
    logged = part(summary, "config", "model_args", kind=str)
    tasks = [x for x in part(summary, "results", kind=dict) if stem.endswith(f"_{x}")]
    if logged and stem.startswith(prefix := re.sub("[/=]", "__", logged) + "_"):
        arguments = _arguments(logged)
        return _Origin(_early_name(arguments), stem[len(prefix) :], "", arguments, summary)
    if tasks:
        task = max(tasks, key=len)
    elif split := re.fullmatch(r".*__[^_]+_(.+)", stem):
        task = split[1]
        logs.notes.append(
            "without results.json, a task's name is taken to start at the first single underscore "
            "in the last model argument"
        )
    else:
        logs.notes.append(
            "renamed samples take the folder for their subject, the name for their task"
        )
        return _Origin(named_after(path.parent), stem.removeprefix("samples_"), "", {}, {})
    prefix = stem[: -len(task) - 1]
    pairs = (piece.partition("__") for piece in prefix.split(","))
    arguments = {name: value.replace("__", "/") for name, _, value in pairs}
    # The results file is the last run's, but the tasks in it are set up alike.
    configs = {"configs": summary.get("configs")}
    return _Origin(_early_name(arguments), task, "", arguments, configs)


def _arguments(logged: object) -> dict[str, Any]:
    if isinstance(logged, dict):
        return logged
    pairs = (piece.partition("=") for piece in str(logged or "").split(","))
    return {name.strip(): value for name, _, value in pairs}


def _name_in(arguments: dict[str, Any]) -> str:
    return next((str(arguments[x]) for x in _NAMING_ARGUMENTS if arguments.get(x)), "")


def _early_name(arguments: dict[str, Any]) -> str:
    pairs = (f"{name}={x}" if x else name for name, x in public_arguments(arguments).items())
    return _name_in(arguments) or ",".join(pairs) or "model"


def _claims(path: Path, first: dict[str, Any]) -> bool:
    is_row = has(first, "doc_id", "resps") or has(first, "doc_id", "filtered_resps")
    return is_row or bool(SAMPLES_NAME.fullmatch(path.name))


READER = Reader(
    "lm-eval",
    read_lm_eval,
    _claims,
    accompanies=lambda path, first: (
        has(first, "results", "configs") or has(first, "results", "versions")
    ),
    hint="lm-eval keeps each answer only with --log_samples",
)
