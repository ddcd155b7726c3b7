"""Add later results to the data of a fit, and tell what in them is new."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.comparisons import Comparisons
from jirt.data.direction import as_recorded, metric_names
from jirt.data.meaning import UNNAMED
from jirt.data.merging import OVERLAP_RULES, merge
from jirt.data.parts import Parts
from jirt.data.responses import Responses, parts_of
from jirt.data.sparse import from_entries
from jirt.support.errors import DataError, check_choice
from jirt.support.text import counted, listed, quoted

# So many equal scores, or equal votes in a row, are no coincidence.
_FEWEST_RESENT = 20
# Of a subject's cells that the fit has: if so few differ, it may be a correction and no new run.
_NEARLY_ALIKE = 0.02


class Addition(NamedTuple):
    whole: Any  # the old data with the new
    fresh: Any  # the part of the new that counts, or None
    counts: pd.Series  # of those cells or votes, by subject
    notes: list[str]
    trials: int = 0  # cells that were counted as further trials


def add(old: Any, new: Any, overlap: str | None, own_scales: bool = False) -> Addition:
    """Both are `Responses`, or both votes. With `own_scales`, each benchmark has its own."""
    if overlap is not None:
        check_choice("overlap", overlap, OVERLAP_RULES)
    if isinstance(old, Comparisons):
        return _add_votes(old, new, overlap)
    return _add_scores(as_recorded(parts_of(old)), as_recorded(parts_of(new)), overlap, own_scales)


def _add_scores(old: Parts, new: Parts, overlap: str | None, own_scales: bool) -> Addition:
    new = _in_same_terms(old, new, own_scales)
    row, subject, totals, trials = new.cells.entries()
    held = _held(old, new, row, subject)
    is_shared = held[1] > 0
    differs = is_shared & ((held[1] != trials) | ~np.isclose(held[0], totals, 1e-9, 0))
    shared, differing = (np.bincount(subject, x, len(new.subjects)) for x in (is_shared, differs))
    is_resent = (shared > 0) & (differing == 0) & (overlap != "trials")
    if overlap is None:
        # A subject with few cells tells little by itself, so the rest of the table speaks for it.
        is_table = 2 * is_resent.sum() >= (shared > 0).sum()
        is_resent &= (shared >= _FEWEST_RESENT) | is_table
        is_corrected = differing <= _NEARLY_ALIKE * shared
        is_corrected |= is_table & (_NEARLY_ALIKE * shared < 1)
        _refuse_corrections(new, row, subject, differs & is_corrected[subject])
        _refuse_nested(new, subject[is_shared], (held - [totals, trials])[:, is_shared])
    is_fresh = ~is_shared | ~(is_resent[subject] | (overlap == "first"))

    whole, notes = old, []
    if is_resent.any():
        whole = merge([whole, _of_subjects(new, is_resent)], overlap or "first")
        notes.append(
            f"{counted(int(shared[is_resent].sum()), 'cell')} of "
            f"{counted(int(is_resent.sum()), 'subject')} came again unchanged, and count once"
        )
    if not is_resent.all():
        whole = merge([whole, _of_subjects(new, ~is_resent)], overlap or "trials")
    again, are_trials = int(shared[~is_resent].sum()), overlap in (None, "trials")
    if again:
        fate = "count as further trials" if are_trials else f"keep the {overlap} scores"
        hint = "; overlap='last' (--overlap last) would replace them" if overlap is None else ""
        notes.append(f"{counted(again, 'cell')} that the fit had {fate}{hint}")
    whole = whole._replace(notes=tuple(dict.fromkeys(old.notes + new.notes)))
    for role in ("subjects", "items"):
        frame, changes = _reconciled(getattr(whole, role), getattr(new, role), overlap == "last")
        whole, notes = whole._replace(**{role: frame}), notes + changes

    fresh = None
    if is_fresh.any():
        flat = row * np.int64(len(new.subjects)) + subject
        cells = from_entries(flat[is_fresh], totals[is_fresh], trials[is_fresh], new.cells.shape)
        fresh = Responses(new._replace(cells=cells, choices=None, records={}))
    counts = pd.Series(np.bincount(subject[is_fresh], None, len(shared)), new.subjects.index)
    return Addition(Responses(whole), fresh, counts, notes, again * are_trials)


def _of_subjects(parts: Parts, which: np.ndarray) -> Parts:
    if which.all():
        return parts
    metrics: list[Any] = list(parts.metrics) or [parts.metric]
    return parts.take(np.arange(len(parts.items)), np.flatnonzero(which), metrics)


def _held(old: Parts, new: Parts, row: np.ndarray, subject: np.ndarray) -> np.ndarray:
    """The old totals and trials, in these cells of the new."""
    rows = old.items.index.get_indexer(new.items.index)
    if old.metrics:
        layers = pd.Index(old.metrics).get_indexer(metric_names(new))[:, None]
        rows = np.where(rows < 0, -1, layers * len(old.items) + rows).ravel()
    columns, held = old.subjects.index.get_indexer(new.subjects.index), np.zeros((2, len(row)))
    known = np.flatnonzero(rows >= 0), np.flatnonzero(columns >= 0)
    if len(known[0]) and len(known[1]):
        found, width = old.cells.take(rows[known[0]], columns[known[1]]).entries(), len(columns)
        keys = known[0][found.item] * np.int64(width) + known[1][found.subject]
        at = pd.Index(keys).get_indexer(row * np.int64(width) + subject)
        held[:, at >= 0] = found.totals[at[at >= 0]], found.trials[at[at >= 0]]
    return held


def _refuse_corrections(new: Parts, row: np.ndarray, subject: np.ndarray, odd: np.ndarray) -> None:
    if odd.any():
        first = odd.argmax()
        raise DataError(
            f"the new data repeat the fit's scores in all but {counted(int(odd.sum()), 'cell')}, "
            f"first at {new.cell_name(subject[first], row[first] % len(new.items))}; set "
            "`overlap` to 'last' if they correct them, or to 'trials' if they are another run."
        )


def _refuse_nested(new: Parts, subject: np.ndarray, excess: np.ndarray) -> None:
    """Where one side's trials could all be among the other's, they may have come before.

    `excess` is the fit's totals and trials less the new ones, in the cells that both have.
    """
    totals, trials = excess
    could_be = (totals * trials >= 0) & (np.abs(totals) <= np.abs(trials))
    if new.cells.kind == "continuous":
        could_be = (trials != 0) | (totals == 0)
    is_nested = np.bincount(subject, ~could_be) == 0
    if (is_nested := is_nested & (np.bincount(subject, trials != 0) > 0)).any():
        raise DataError(
            f"the fit and the new data have different numbers of trials for "
            f"{listed(new.subjects.index[np.flatnonzero(is_nested)], 3)}, and one may include the "
            "other; set `overlap` to 'trials' if they are another run, or else to 'first' or "
            "'last'."
        )


def _reconciled(
    merged: pd.DataFrame, new: pd.DataFrame, replaces: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The metadata, with a note on each column in which the new values differ from the old."""
    merged, notes = merged.copy(), []
    for name in new.columns.intersection(merged.columns):
        given = new[name].dropna()
        differs = [
            not np.array_equal(*x) for x in zip(merged[name][given.index], given, strict=True)
        ]
        if not len(ids := given.index[np.array(differs, bool)]):
            continue
        fate = "the earlier values stand, and overlap='last' (--overlap last) would replace them"
        if replaces:
            fate = "the new values stand"
            merged[name] = pd.concat([merged[name].drop(ids), given[ids]]).reindex(merged.index)
        notes.append(f"{quoted(name)} differs for {listed(ids, 3)}; {fate}")
    return merged, notes


def _in_same_terms(old: Parts, new: Parts, own_scales: bool) -> Parts:
    """The new scores, under the old ones' metric and direction; or why they cannot be."""
    known, given = metric_names(old), metric_names(new)
    is_single = len(known) == len(given) == 1 and not old.metrics and "metric" not in old.items
    lower = new.meaning.lower_is_better
    if is_single and UNNAMED in (*known, *given):
        lower = frozenset(known[0] if x == given[0] else x for x in lower)
        items = new.items.drop(columns="metric", errors="ignore")
        new, given = new._replace(metric=old.metric, items=items), known
    # A further benchmark may have a metric of its own, unless that would mix two scales.
    may_differ = own_scales or "continuous" not in (old.cells.kind, new.cells.kind)
    for name, cells in new.layers().items():
        if (name or UNNAMED) in known:
            continue
        is_old = new.items.index[cells.answers[0] > 0].isin(old.items.index).any()
        if is_old or old.metrics or new.metrics or not may_differ:
            raise DataError(
                f"the new data have the metric {listed([name or UNNAMED])}, and the fit has "
                f"{listed(known)}; give the same, with `select(metrics=[...])` or --metric, or fit "
                "all the data afresh."
            )
    if new.metrics and not old.metrics:
        raise DataError(
            f"the new data have the metrics {listed(given)} on one item, and the fit has one an "
            "item; keep that, with `select(metrics=[...])` or --metric."
        )
    settled = {*known, *map(str, old.items.get("benchmark", ()))} - old.meaning.lower_is_better
    if odd := sorted(lower & settled):
        raise DataError(
            f"lower is better for {listed(odd)} in the new data, and higher in the fit; read them "
            "with lower_is_better=False (--higher-is-better), or fit all the data afresh."
        )
    lower |= old.meaning.lower_is_better
    return new._replace(meaning=new.meaning._replace(lower_is_better=lower))


def _add_votes(old: Comparisons, new: Comparisons, overlap: str | None) -> Addition:
    if overlap in ("first", "last"):
        raise DataError(f"votes have no cells to replace; leave out overlap={overlap!r}.")
    whole, notes = Comparisons.concat([old, new]), []
    before, later = (_keys(x, whole) for x in (old, new))
    again = 0
    # Single votes recur by chance, so only an unbroken run shows a file that came again.
    if overlap is None and len(later) >= min(_FEWEST_RESENT, len(before)):
        if np.array_equal(later[: len(before)], before):
            again = len(before)
        elif later.tobytes() in before.tobytes():
            again = len(later)
    votes = new._votes().take(np.arange(again, len(later)))
    if again:
        notes.append(f"{counted(again, 'vote')} came again unchanged, and count once")
    seats = np.bincount(np.r_[votes.first, votes.second], None, new.shape[0])
    counts = pd.Series(seats, new.subjects)
    if again == len(later):
        return Addition(old, None, counts, notes)
    if again:
        new = Comparisons(new._contents._replace(evidence=votes))
        whole = Comparisons.concat([old, new])
    return Addition(whole, new, counts, notes)


def _keys(part: Comparisons, whole: Comparisons) -> np.ndarray:
    """A hash of each vote, whichever way round its seats are."""
    votes = part._votes_among(whole.subjects, whole.items)
    columns = {
        "low": np.minimum(votes.first, votes.second),
        "high": np.maximum(votes.first, votes.second),
        "share": np.where(votes.first < votes.second, votes.target, 1 - votes.target).round(5),
        "kind": votes.kind,
        "item": 0 if votes.item is None else votes.item,
    }
    return pd.util.hash_pandas_object(pd.DataFrame(columns).astype(float), index=False).to_numpy()
