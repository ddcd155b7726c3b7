"""What the data cannot support, said in words. Every engine reports these."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jirt.data.responses import Responses, parts_of
from jirt.support.errors import warn
from jirt.support.text import counted, listed


def review(data: Responses) -> dict[str, Any]:
    """Start the diagnostics of a fit with what the data alone show."""
    cells = parts_of(data).cells
    observed, varied = cells.observed, cells.varied_items
    empty_subjects = data.subjects[~observed.any(axis=0)]
    empty_items = data.items[~observed.any(axis=1)]
    groups = linked_groups(observed)
    doubts = [
        f"No scores for {counted(len(ids), ids.name)} ({listed(ids)}); "
        "what is reported there is only the prior."
        for ids in (empty_subjects, empty_items)
        if len(ids)
    ]
    if len(groups) > 1:
        doubts.append(
            f"The subjects fall into {len(groups):,} groups that share no item (those of "
            f"{listed(data.subjects[groups])}), so ranks across groups rest on the prior. "
            "Run some items in every group to link them."
        )
    if not varied.any():
        doubts.append(
            "No item has both a right and a wrong answer, so nothing tells the subjects apart."
        )
    return {
        "empty_subjects": empty_subjects.tolist(),
        "empty_items": empty_items.tolist(),
        "uninformative_items": data.items[~varied].tolist(),
        "groups": len(groups),
        "warnings": doubts,
    }


def announce(diagnostics: dict[str, Any]) -> None:
    for doubt in diagnostics["warnings"]:
        warn(doubt)


def linked_groups(observed: np.ndarray) -> list[int]:
    """The first subject of each group that shared items connect, from items by subjects."""
    waiting, unused = np.array(observed.any(axis=0)), np.ones(len(observed), bool)
    firsts = []
    while waiting.any():
        firsts.append(int(waiting.argmax()))
        reached = np.array(firsts[-1:])
        waiting[reached] = False
        while len(reached) and waiting.any():
            items = unused & observed[:, reached].any(axis=1)
            unused &= ~items
            reached = np.flatnonzero(waiting & observed[items].any(axis=0))
            waiting[reached] = False
    return firsts


def repetition_doubts(data: Responses, predict: Callable[[], np.ndarray]) -> list[str]:
    """Warn where repeated trials vary more between cells than independent ones would."""
    cells = parts_of(data).cells
    if cells.repeats is None:
        return []
    repeated = cells.repeats > 1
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
