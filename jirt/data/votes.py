"""Votes between two subjects, from the labels that people write."""

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.data.ids import Place, factorize
from jirt.data.scores import as_number, to_numbers
from jirt.support.errors import DataError, warn
from jirt.support.text import counted, listed, quoted

DECISIVE, TIE, BOTH_BAD = 0, 1, 2

_MOST_VOTES = 10**8  # that weights may stand for
_FEWEST_UNSEATED = 10  # The first seat may win fewer votes in a row by chance.

# Labels in lower case, without spaces or punctuation; each with its target and its kind.
_LABELS = {
    **dict.fromkeys(["modela", "a", "left", "leftvote", "first", "winnermodela"], (1.0, DECISIVE)),
    **dict.fromkeys(
        ["modelb", "b", "right", "rightvote", "second", "winnermodelb"], (0.0, DECISIVE)
    ),
    **dict.fromkeys(
        ["tie", "tieinconsistent", "tievote", "draw", "bothgood", "winnertie"], (0.5, TIE)
    ),
    **dict.fromkeys(["bothbad", "tiebothbad", "bothbadvote"], (0.5, BOTH_BAD)),
}


class Votes(NamedTuple):
    """A row a comparison. Subjects and prompts are positions among their ids."""

    first: np.ndarray
    second: np.ndarray
    item: np.ndarray | None
    target: np.ndarray  # the first seat's share of the win
    kind: np.ndarray  # DECISIVE, TIE or BOTH_BAD
    weight: np.ndarray | None = None  # up to 1; a greater weight is spread over several rows

    def take(self, rows: np.ndarray) -> "Votes":
        return Votes(*(None if x is None else x[rows] for x in self))  # type: ignore[arg-type]

    def renumbered(self, subjects: np.ndarray, items: np.ndarray) -> "Votes":
        """Give each subject and prompt its new position."""
        item = None if self.item is None else items.astype(np.int32)[self.item]
        first, second = (subjects.astype(np.int32)[x] for x in (self.first, self.second))
        return self._replace(first=first, second=second, item=item)

    def reseated(self) -> "Votes":
        """Winners and losers have no seats; beside votes that have, they must favour neither."""
        if (self.target < 0.5).any() or len(self.kind) < _FEWEST_UNSEATED:
            return self
        odd = np.arange(len(self.kind)) % 2 == 1
        return self._replace(
            first=np.where(odd, self.second, self.first),
            second=np.where(odd, self.first, self.second),
            target=np.where(odd, 1 - self.target, self.target),
        )

    def outcomes(self) -> np.ndarray:
        """Rows of first wins, second wins, ties and both-bad ties. A soft target splits a vote."""
        decisive = self.kind == DECISIVE
        won = decisive * self.target
        rows = np.array([won, decisive - won, self.kind == TIE, self.kind == BOTH_BAD], np.float32)
        return rows if self.weight is None else rows * self.weight

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.kind), np.float32) if self.weight is None else self.weight

    def winners(self) -> np.ndarray:
        """Each row's label. A soft target goes to the side that it favours."""
        names = np.array(["model_b", "tie", "model_a", "both_bad"], object)
        return names[np.where(self.kind == BOTH_BAD, 3, 1 + np.sign(self.target - 0.5).astype(int))]


class VoteColumns(NamedTuple):
    a: Hashable
    b: Hashable
    winner: Hashable
    item: Hashable | None = None
    target: Hashable | None = None
    weight: Hashable | None = None


class Parsed(NamedTuple):
    votes: Votes
    subjects: pd.Index
    items: pd.Index
    notes: tuple[str, ...]


def parse_votes(frame: pd.DataFrame, columns: VoteColumns, row: Place) -> Parsed:
    """Validate a table of comparisons. `row` words a position in the user's terms."""
    _check_columns(frame, columns)
    seats = pd.concat([frame[columns.a], frame[columns.b]], ignore_index=True)
    codes, ids = factorize(seats, "subject", lambda position: row(position % len(frame)))
    first, second = codes.astype(np.int32).reshape(2, -1)
    target, kind, notes = _outcomes(frame[columns.winner], first, second, ids, row)
    if columns.target is not None:
        target = np.where(kind == DECISIVE, _shares(frame[columns.target], row), target)
    item, prompts = None, pd.Index([], dtype=str, name="item")
    if columns.item is not None:
        item, prompts = factorize(frame[columns.item], "item", row)

    votes = Votes(first, second, item, target.astype(np.float32), kind)
    if (alone := first == second).any():
        names = listed(ids[pd.unique(first[alone])])
        if alone.all():
            raise DataError(
                f"every row has one subject in both seats ({names}); check `a` and `b`."
            )
        notes.append(
            f"{counted(alone.sum(), 'self-battle')} left out, of {names}, "
            f"the first at {row(int(alone.argmax()))}"
        )
        warn(f"{notes[-1]}: a subject cannot be compared with itself.")
    if columns.weight is None:
        votes = votes.take(~alone) if alone.any() else votes
    else:
        votes = _weighted(votes, _weights(frame[columns.weight], row) * ~alone)
    votes, subjects, items = compacted(votes, len(ids), len(prompts))
    return Parsed(votes, ids[subjects], prompts[items], tuple(notes))


def _weights(column: pd.Series, row: Place) -> np.ndarray:
    weights = to_numbers(column.array, row, "weight").astype(float)
    if (unfit := ~(weights >= 0)).any() or weights.sum() > _MOST_VOTES:
        at = int(unfit.argmax() if unfit.any() else weights.argmax())
        raise DataError(
            f"{row(at)}: {quoted(column.iloc[at])} in the column {quoted(column.name)} is no "
            f"number of votes; give numbers from 0 up, which add up to {_MOST_VOTES:,} at most."
        )
    return weights


def _weighted(votes: Votes, weights: np.ndarray) -> Votes:
    """A row for each vote, so that a weight of 3 is the same as three rows."""
    counts = np.ceil(weights).astype(int)
    rows = np.repeat(np.arange(len(counts)), counts)
    shares = (weights[rows] / counts[rows]).astype(np.float32)
    return votes.take(rows)._replace(weight=None if (shares == 1).all() else shares)


def compacted(votes: Votes, subjects: int, items: int) -> tuple[Votes, np.ndarray, np.ndarray]:
    """Renumber by first appearance. Also return the old positions of those that appear."""
    seen = pd.unique(np.stack([votes.first, votes.second], axis=1).ravel())
    asked = np.zeros(0, int) if votes.item is None else pd.unique(votes.item)
    places = np.zeros(subjects, int), np.zeros(items, int)
    places[0][seen], places[1][asked] = np.arange(len(seen)), np.arange(len(asked))
    return votes.renumbered(*places), seen, asked


def _check_columns(frame: pd.DataFrame, columns: VoteColumns) -> None:
    for role, name in columns._asdict().items():
        if name is None and role in ("item", "target", "weight"):
            continue
        if (count := list(frame.columns).count(name)) > 1:
            raise DataError(f"several columns are named {quoted(name)}; rename all but one.")
        if not count:
            raise DataError(
                f"there is no column {quoted(name)}; if it is one of {listed(frame.columns, 12)}, "
                f"name it with `{role}=`."
            )
    if frame.empty:
        raise DataError("the table is empty (0 rows); give a row for each comparison.")


def _outcomes(
    winner: pd.Series, first: np.ndarray, second: np.ndarray, ids: pd.Index, row: Place
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Read seats' names, subjects' names, or the first seat's chance of winning."""
    if winner.dtype == object:
        winner = winner.map(str, na_action="ignore")
    codes, distinct = pd.factorize(winner, use_na_sentinel=False)
    if pd.api.types.is_float_dtype(winner) and len(distinct) > len(ids) + 3:
        return _shares(winner, row), np.zeros(len(winner), np.int8), []
    labels = [str(x) for x in distinct]
    known = np.array([_LABELS.get(re.sub(r"[\W_]", "", x.lower()), (np.nan, 0)) for x in labels])
    target, kind = known[codes, 0], known[codes, 1].astype(np.int8)

    named = ids.get_indexer(labels)[codes]
    seated = (named == first) | (named == second)
    if (seated | (kind != DECISIVE)).all():
        return np.where(seated, named == first, target), kind * ~seated, []
    numbers = np.array([as_number(x) for x in labels])[codes]
    if np.isfinite(numbers).sum() > max(np.isfinite(target).sum(), seated.sum()):
        shares = _shares(winner, row)
        hard = np.isin(shares, (0, 0.5, 1)).all()
        kind = np.where(hard & (shares == 0.5), TIE, DECISIVE).astype(np.int8)
        return shares, kind, (["a winner of 1 is the first seat, and 0 the second"] if hard else [])
    by_name = seated.sum() > (np.isfinite(target) & (kind == DECISIVE)).sum()
    unknown = ~seated & (kind == DECISIVE) if by_name else np.isnan(target)
    if unknown.any():
        at = int(unknown.argmax())
        raise DataError(
            f"{row(at)}: the winner {quoted(winner.iloc[at])} is unknown "
            f"({counted(unknown.sum(), 'such row')}); write 'model_a', 'model_b', 'tie' or "
            "'both_bad' in every row, or the winning subject's id, or remove the row."
        )
    return target, kind, []


def _shares(column: pd.Series, row: Place) -> np.ndarray:
    numeric = pd.api.types.is_numeric_dtype(column)
    shares = (column if numeric else column.map(as_number)).to_numpy(float, na_value=np.nan)
    if (unfit := ~((shares >= 0) & (shares <= 1))).any():
        at = int(unfit.argmax())
        raise DataError(
            f"{row(at)}: {quoted(column.iloc[at])} in the column {quoted(column.name)} is no "
            "probability; give the chance from 0 to 1 that the first seat wins, or remove the row."
        )
    return shares
