"""What Inspect computes from the samples: their reductions over epochs, and the results."""

from typing import Any

from jirt.io.json_stream import part
from jirt.io.logs.runs import Answer, Run, Total, id_of
from jirt.io.logs.tools._inspect_adaptive import METRIC
from jirt.io.logs.tools._inspect_scores import Mean, by_metric
from jirt.support.text import quoted

_MEANS = ("accuracy", "mean")
_SPREADS = ("stderr", "std", "var", "lower", "upper")
_IFEVAL = {
    "prompt_strict_acc": "prompt_level_strict",
    "prompt_loose_acc": "prompt_level_loose",
    "inst_strict_acc": "inst_level_strict",
    "inst_loose_acc": "inst_level_loose",
}


def _epochs(header: dict[str, Any]) -> int:
    return max(part(header, "eval", "config", "epochs", kind=int), 1)


def _reducer(entry: object, header: dict[str, Any]) -> str:
    """Older logs name a single reducer only in their settings."""
    configured = part(header, "eval", "config", "epochs_reducer", 0, kind=str)
    return part(entry, "reducer", kind=str) or configured or "mean"


def reduced_answers(header: dict[str, Any]) -> tuple[list[Answer], dict[str, str]]:
    """For a log without samples. Each scorer's reducer comes too: the mean, if there is one."""
    results = part(header, "results", kind=dict)
    logged = part(header, "reductions", kind=list) or part(results, "sample_reductions", kind=list)
    is_whole = results.get("completed_samples") == results.get("total_samples")
    scores: dict[str, dict[str, Any]] = {}
    reducers: dict[str, str] = {}
    for entry in sorted(logged, key=lambda x: _reducer(x, header) != "mean"):
        if (scorer := part(entry, "scorer", kind=str)) in reducers:
            continue
        reducers[scorer] = _reducer(entry, header)
        # Where some epochs failed, it is unknown how many are behind each mean.
        trials = _epochs(header) if is_whole and reducers[scorer] == "mean" else 1
        for sample in (part(x, kind=dict) for x in part(entry, "samples", kind=list)):
            values = by_metric(scorer, sample.get("value"))
            scores.setdefault(
                id_of(sample.get("sample_id"), "sample_id", "a reduction"), {}
            ).update(
                {name: Mean(x, trials) for name, x in values.items()} if trials > 1 else values
            )
    return [Answer("the reductions", item, x) for item, x in scores.items()], reducers


def headline(header: dict[str, Any], run: Run) -> tuple[str, ...]:
    """The score that the task declares as its own, or else IFEval's usual one."""
    declared = part(header, "eval", "headline_metric", kind=dict)
    scorer, key = part(declared, "scorer", kind=str), part(declared, "score", kind=str)
    ending = f".{key or 'prompt_level_strict'}"
    own = (x for x in run.scores if x.startswith(scorer) and x.endswith(ending))
    return (*own, *([scorer] if scorer else []))


def add_totals(run: Run, header: dict[str, Any], reduced: dict[str, str], invalid: int) -> None:
    """`reduced` has each scorer's reducer, where the scores are themselves reductions."""
    results = part(header, "results", kind=dict)
    for entry in (part(x, kind=dict) for x in part(results, "scores", kind=list)):
        name = part(entry, "name", kind=str)
        scorer, reducer = part(entry, "scorer", kind=str) or name, _reducer(entry, header)
        count = entry.get("scored_samples", results.get("completed_samples"))
        reasons = (
            (
                f"it reduces the epochs by {quoted(reducer)}"
                if reducer != reduced.get(scorer, "mean")
                else ""
            ),
            ("it may include invalidated samples" if invalid else ""),
            "the run did not finish" * run.partial,
        )
        for metric, value, why in _figures(entry, scorer, name, header, run):
            total = Total(value, count, " and ".join(filter(None, (why, *reasons))))
            # Of several figures, the one that must be the mean says the most.
            if metric not in run.totals or (run.totals[metric].why and not total.why):
                run.totals[metric] = total


def _figures(
    entry: dict[str, Any], scorer: str, name: str, header: dict[str, Any], run: Run
) -> list[tuple[str, Any, str]]:
    """A metric as jirt names it, a figure for it, and why that need not be its mean."""
    own = f"{scorer}.{name}" if f"{scorer}.{name}" in run.scores or name != scorer else scorer
    figures = []
    metrics = part(entry, "metrics", kind=dict)
    # Beside the figure of each group there is one for all.
    for key in sorted(metrics, key=lambda x: (x not in _MEANS, x != "all")):
        logged = part(metrics, key, kind=dict)
        if logged.get("group") == METRIC:
            continue
        metric, why = own, f"it is the task's own metric {quoted(key)}"
        if key in _IFEVAL:
            metric = f"{scorer}.{_IFEVAL[key]}"
            why = "it rounds each mean over epochs down" if _epochs(header) > 1 else ""
        elif _is_plain_mean(key, logged, header):
            why = ""
        if metric in run.scores and key.rpartition("_")[2] not in _SPREADS:
            figures.append((metric, logged.get("value"), why))
    return figures


def _is_plain_mean(key: str, logged: dict[str, Any], header: dict[str, Any]) -> bool:
    """A task may define its own accuracy, or give Inspect's another way to convert the grades."""
    spec = part(header, "eval", kind=dict)
    declared = spec.get("metrics") or [
        x.get("metrics") for x in part(spec, "scorers", kind=list) if isinstance(x, dict)
    ]
    listed = str(declared)
    is_built_in = "'name'" not in listed or f"'inspect_ai/{key}'" in listed
    return (
        key in _MEANS and is_built_in and not any(map(logged.get, ("params", "options", "group")))
    )
