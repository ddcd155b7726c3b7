"""Tell slips in a table of right and wrong answers from real graded or continuous scores."""

import numpy as np

from jirt.data.cells import not_counts
from jirt.data.parts import Parts
from jirt.models.families import Binomial, likely_slip
from jirt.models.grouped.base import Trait, observed_scores
from jirt.support.text import counted, quoted

_RARE, _FEW = 0.02, 0.2
_MOST_CODES = 21


def refuse_slips(parts: Parts, trait: Trait) -> None:
    if trait.cells.kind == "continuous" and likely_slip(trait.cells):
        Binomial().check(Parts(trait.cells, parts.subjects, parts.items.iloc[trait.items]))


def oddities(parts: Parts, trait: Trait) -> list[str]:
    """A warning, where a few scores stand apart as totals or codes for missing would."""
    cells = trait.cells
    if cells.kind != "continuous":
        return []
    table, scores = cells.scores(), observed_scores(cells)
    odd, kind = not_counts(cells.totals, cells.trials), "among right and wrong answers"
    outside = ((table < 0) | (table > 1)).any()
    if odd.sum() >= (_FEW if outside else _RARE) * len(scores):
        values = np.unique(scores)
        steps = np.diff(values)
        if not 2 < len(values) <= _MOST_CODES or (values != values.round()).any():
            return []
        if steps.max() < 3 * np.median(np.sort(steps)[:-1]):
            return []
        above = table > values[steps.argmax()]
        odd = above if 2 * steps.argmax() + 2 >= len(values) else cells.observed & ~above
        kind = "far from the others"
    subject, item = np.unravel_index(odd.T.argmax(), odd.T.shape)
    return [
        f"Taken at face value: {counted(odd.sum(), 'odd score')} {kind}, first "
        f"{table[item, subject]:g} at subject {quoted(parts.subjects.index[subject])}, item "
        f"{quoted(parts.items.index[trait.items[item]])}. Remove any totals, and leave missing "
        "cells empty; or if the scores are right, declare the model's `scale` or `categories`."
    ]
