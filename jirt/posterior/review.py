"""What the data cannot support, said in words. Every engine reports these."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from jirt.data.entry_errors import oddities
from jirt.data.responses import Responses, parts_of
from jirt.data.sources import Sources, inside
from jirt.models.base import Model
from jirt.models.choice import undeclared
from jirt.models.registry import resolve
from jirt.posterior.intervals import interval
from jirt.posterior.pairwise_review import review_sources
from jirt.support.errors import warn
from jirt.support.text import counted, listed, printable

T = TypeVar("T")

UNSCORED = "No scores for"


def review(
    data: Responses | Sources, model: Model, asked: Model | str | None, reason: str | None = None
) -> dict[str, Any]:
    """Start the diagnostics of a fit with what the data alone show.

    `asked` is the model as the analyst gave it, and `model` as it was fitted, for that `reason`.
    """
    if isinstance(data, Sources):
        found = review_sources(model, data)  # type: ignore[arg-type]
    else:
        found = _review_responses(data, model, asked)
    reading = model._reading(inside(data))
    if reason:
        reading.insert(0, f"{model.name} was chosen because {reason}")
    if getattr(model, "abilities", None) == "skewed":
        reading.append("the population of abilities is skewed")
    bound = getattr(model, "slope_spread", None)
    if bound is not None and bound != getattr(resolve(asked), "slope_spread", None):
        found["slopes_held"] = True
        reading.append(
            f"slopes are held together (slope_spread={bound}), so that ability is the subjects' "
            "general level and no contrast between them"
        )
    unscored = []
    for role in ("subject", "item"):
        if not (ids := found[f"empty_{role}s"]):
            continue
        which = f"{counted(len(ids), role)} ({listed(ids)})"
        if getattr(model, f"{role}_covariates", None):
            reading.append(f"predicted from covariates alone: {which}")
        else:
            unscored.append(f"{UNSCORED} {which}; what is reported there is only the prior.")
    return {"reading": data._notes + reading} | found | {"warnings": unscored + found["warnings"]}


def _review_responses(data: Responses, model: Model, asked: Model | str | None) -> dict[str, Any]:
    parts = parts_of(data)
    answered, varied, groups = parts.answered, parts.varied_items, parts.linked_groups()
    empty_items, empty_subjects = data.items[~answered[0]], data.subjects[~answered[1]]
    warnings = []
    if len(groups) > 1:
        warnings.append(
            f"The subjects fall into {len(groups):,} groups that share no item (those of "
            f"{listed(data.subjects[groups])}), so ranks across groups rest on the prior. "
            "Run some items in every group to link them."
        )
    if not varied.any():
        kinds = (
            "scores that differ"
            if parts.cells.kind == "continuous"
            else "both a right and a wrong answer"
        )
        warnings.append(f"No item has {kinds}, so nothing tells the subjects apart.")
    for trait in undeclared(parts, model, None if asked is None else resolve(asked)):
        warnings += oddities(trait)
    return {
        "empty_subjects": empty_subjects.tolist(),
        "empty_items": empty_items.tolist(),
        "uninformative_items": data.items[~varied].tolist(),
        "groups": len(groups),
        "warnings": warnings,
    }


def announce(diagnostics: dict[str, Any]) -> None:
    for text in diagnostics["warnings"]:
        warn(text)


def announced(result: T) -> T:
    """Raise the warnings of an estimate or a posterior."""
    announce(result.diagnostics)  # type: ignore[attr-defined]
    return result


def extent(subjects: int, items: int) -> str:
    return counted(subjects, "subject") + (f" x {counted(items, 'item')}" if items else "")


def explained(draws: Mapping[str, np.ndarray], prob: float = 0.95) -> list[str]:
    """How much each side's covariates explain."""
    found = []
    for role, what in {"subject": "ability", "item": "difficulty"}.items():
        if (shares := draws.get(f"{role}_variance_explained")) is not None:
            lower, upper = interval(shares[:, 0], prob)
            found.append(
                f"{role} covariates explain {shares[:, 0].mean():.0%} of the variance in {what} "
                f"({lower:.0%} to {upper:.0%})"
            )
    return found


def summary_lines(head: str, diagnostics: dict[str, Any]) -> str:
    """A fit's repr: how the scores were read, and every warning."""
    warnings = [f"warning: {text}" for text in diagnostics["warnings"]]
    notes = diagnostics.get("reading", [])
    if narrow := diagnostics.get("narrow"):
        notes = [*notes, f"too large to sample, so intervals of {', '.join(narrow)} are too narrow"]
    return "\n  ".join([head, *map(printable, notes + warnings)])


def repetition_warnings(data: Responses, predict: Callable[[], np.ndarray]) -> list[str]:
    """Warn where repeated trials vary more between cells than independent ones would."""
    cells = parts_of(data).cells
    if cells.kind != "counts":
        return []
    repeated = cells.trials > 1
    successes, trials = (x[repeated].astype(float) for x in (cells.totals, cells.trials))
    expected = predict().T[repeated]
    variance = trials * expected * (1 - expected)
    excess = (successes - trials * expected) ** 2 - variance
    inflation = 1 + excess.sum() / variance.sum()
    if inflation < 1.25 or excess.sum() < 3 * np.sqrt(len(excess)) * excess.std():
        return []
    return [
        "Repeated trials of a cell agree more than independent ones would: counts vary "
        f"{inflation:.1f} times as much as the model expects. It takes each trial as new evidence, "
        f"so intervals may be {np.sqrt(inflation):.1f} times too narrow. Use repeats='correlated'."
    ]
