"""The sources as arrays, numbered among all the subjects and items."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.sources import Places, Sources
from jirt.data.votes import Votes
from jirt.models.pairwise.base import PairwiseModel


class SourceTable(NamedTuple):
    places: Places
    arrays: tuple[Any, ...]  # items by subjects

    def cut(self, array: Any, items: np.ndarray, subjects: np.ndarray, absent: float) -> np.ndarray:
        """One of the arrays at the given positions, which broadcast together; -1 is no position."""
        row, column = (
            pd.Index(own).get_indexer(wanted.ravel()).reshape(wanted.shape)
            for own, wanted in ((self.places.items, items), (self.places.subjects, subjects))
        )
        return np.where((row >= 0) & (column >= 0), array[row, column], array.dtype.type(absent))


class VoteCounts(NamedTuple):
    """The votes, with a row for each ordered pair of subjects on each prompt."""

    first: Any
    second: Any
    item: Any  # None where the prompts play no part
    outcomes: Any  # as `Votes.outcomes`, summed


class Design(NamedTuple):
    static: SourceTable | None
    rewards: SourceTable | None
    votes: VoteCounts | None


def distinct(votes: Votes, subjects: int, prompted: bool) -> tuple[np.ndarray, tuple]:
    """Each vote's row among the distinct ones; and their first and second subjects and prompts."""
    keys = votes.first.astype(np.int64) * subjects + votes.second
    if prompted:
        keys += votes.item.astype(np.int64) * subjects**2  # type: ignore[union-attr]
    if not prompted and subjects**2 < len(keys):  # Counting is then quicker than hashing.
        met = np.bincount(keys) > 0
        rows, keys = (met.cumsum() - 1)[keys], np.flatnonzero(met)
    else:
        rows, keys = pd.factorize(keys)
    item, pair = np.divmod(keys, subjects**2)
    return rows, (*np.divmod(pair, subjects), item if prompted else None)


def make_design(model: PairwiseModel, sources: Sources) -> Design:
    static = rewards = tally = None
    if sources._static is not None:
        static = SourceTable(sources._places["static"], sources._static.arrays)
    if sources._rewards is not None:
        rewards = SourceTable(sources._places["rewards"], (sources._rewards.values,))
    if (votes := sources._votes) is not None:
        rows, pairs = distinct(votes, sources.shape[0], model._prompted(sources))
        tally = VoteCounts(*pairs, np.array([np.bincount(rows, x) for x in votes.outcomes()]))  # type: ignore[call-arg]
    return Design(static, rewards, tally)
