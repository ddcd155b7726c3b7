"""Which runs are of one subject, and which are replaced by others."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from jirt.io.logs.runs import Run
from jirt.support.text import counted, encodable, listed

Key = TypeVar("Key", bound=Hashable)

SHA = "sha"
# Only these arguments go into an id: others may be a matter of hardware, or a secret.
_WEIGHTS = re.compile(
    r"revision|pretrained|peft|delta|subfolder|gguf_file|lora\w*_path|adapter\w*|dtype|torch_dtype"
    r"|quantization|load_in_\dbit|autogptq|gptqmodel|\w*(checkpoint|ckpt)\w*|step|iteration"
    r"|enable_thinking|reasoning_effort|reasoning_tokens|effort"
)
_PLUMBING = re.compile(
    r"\w*(batch|device|parallel|memory|cache|concurren|retries|timeout|connections)\w*"
    r"|trust_remote_code|base_url|\w*token|api_key"
)
_DEFAULTS = ("", "None", "main", "auto")


def split_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Sort a model's arguments into a run's `checkpoint` and its `settings`."""
    texts = {name: encodable(str(value)) for name, value in arguments.items()}
    given = {name: text for name, text in texts.items() if text not in _DEFAULTS}
    weights = {name: x for name, x in given.items() if name == SHA or _WEIGHTS.fullmatch(name)}
    rest = {k: x for k, x in given.items() if k not in weights and not _PLUMBING.fullmatch(k)}
    return {"checkpoint": weights, "settings": rest}


def grouped(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def differences(descriptions: list[Mapping[str, str]]) -> list[str]:
    names = dict.fromkeys(name for x in descriptions for name in x)
    return [name for name in names if len({x.get(name) for x in descriptions}) > 1]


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
    return [f"checkpoints that share a name are kept apart: {listed(renamed)}"] * bool(renamed)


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
