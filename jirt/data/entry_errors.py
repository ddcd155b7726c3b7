"""Tell slips in a table of right and wrong answers from real graded or continuous scores."""

import numpy as np

from jirt.data.cells import Cells, not_counts
from jirt.data.codes import outlier_error, sort_out
from jirt.data.direction import has_log_scale, reversed_items
from jirt.data.parts import Parts
from jirt.support.errors import DataError
from jirt.support.text import counted

_RARE, _FEW = 0.02, 0.2
_MOST_CODES = 21


def _likely_slip(cells: Cells) -> str | None:
    """The remedy, where scores that are no counts of successes look like a slip in such counts."""
    entries, (items, subjects) = cells.entries(), cells.shape
    unfit = not_counts(entries.totals, entries.trials)
    item, subject, totals, trials = (x[unfit] for x in entries)
    scores = totals / trials
    if ((scores == scores.round()) & (scores > 1) & (scores <= trials)).all():
        return "a score is the mean over its trials, so divide a count of successes by them"
    if (scores == -1).all():
        return (
            "write every wrong answer as 0 or every one as -1, and leave missing cells empty; "
            "or for a win, a tie and a loss, use model 'graded'"
        )
    if len(item) > subjects / 2 and (item == item[0]).all() and items > 1:
        return "if that column holds totals or metadata, remove it"
    if len(subject) > 1 and (subject == subject[0]).all():
        return "if that row holds totals, remove it"
    return None


def check_binary(parts: Parts) -> None:
    """Name the first cell that is no count of successes."""
    cells = parts.cells
    if cells.kind != "continuous":
        return
    totals, trials = cells.totals.T, cells.trials.T
    unfit = not_counts(totals, trials)
    subject, item = np.unravel_index(np.argmax(unfit), unfit.shape)
    score = totals[subject, item] / trials[subject, item]
    remedy = _likely_slip(cells) or (
        "if it is a mean over attempts, give their number as `trials` in a long table; "
        "otherwise use model 'graded' for a few levels of credit, or 'lego-cm' for any score"
    )
    raise DataError(
        f"{parts.cell_name(subject, item)}: the score {score:g} is neither right (1) nor "
        f"wrong (0), as a binary model needs; {remedy}."
    )


def refuse_slips(parts: Parts) -> None:
    if parts.cells.kind != "continuous" or has_log_scale(parts):
        return
    if _likely_slip(parts.cells):
        check_binary(parts)
    item, subject, totals, trials = parts.cells.entries()
    scores = totals / trials
    _, doubtful, scale = sort_out(scores, open_ended=bool(reversed_items(parts).any()))
    if (odd := np.isin(scores, doubtful)).any():
        at = np.flatnonzero(odd)[subject[odd].argmin()]
        raise outlier_error(parts.cell_name(subject[at], item[at]), scores[at], odd.sum(), scale)


def oddities(parts: Parts) -> list[str]:
    """A warning, where a few scores stand apart as totals or codes for missing would."""
    cells = parts.cells
    if cells.kind != "continuous" or has_log_scale(parts):
        return []
    item, subject, totals, trials = cells.entries()
    scores, odd, kind = totals / trials, not_counts(totals, trials), "among right and wrong answers"
    outside = ((scores < 0) | (scores > 1)).any()
    if odd.sum() >= (_FEW if outside else _RARE) * len(scores):
        values = np.unique(scores)
        steps = np.diff(values)
        if not 2 < len(values) <= _MOST_CODES or (values != values.round()).any():
            return []
        if steps.max() < 3 * np.median(np.sort(steps)[:-1]):
            return []
        above = scores > values[steps.argmax()]
        odd = above if 2 * steps.argmax() + 2 >= len(values) else ~above
        kind = "far from the others"
    at = np.flatnonzero(odd)[subject[odd].argmin()]
    return [
        f"Taken at face value: {counted(odd.sum(), 'odd score')} {kind}, first "
        f"{scores[at]:g} at {parts.cell_name(subject[at], item[at])}. Remove any totals, and "
        "leave missing cells empty; or if the scores are right, declare their `scale` or "
        "`categories`."
    ]
