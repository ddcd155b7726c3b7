"""Preferences between two subjects."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from jirt.data.direction import as_recorded, reversed_items
from jirt.data.frames import as_frame
from jirt.data.ids import Place, locate
from jirt.data.metadata import attach
from jirt.data.responses import Responses, parts_of
from jirt.data.rewards import Rewards
from jirt.data.tables import row_number
from jirt.data.votes import BOTH_BAD, DECISIVE, TIE, VoteColumns, Votes, compacted, parse_votes
from jirt.support.errors import DataError, check_share
from jirt.support.text import counted, printable


class Contents(NamedTuple):
    """The two frames are indexed by id and hold the metadata."""

    evidence: Votes | Rewards
    subjects: pd.DataFrame
    items: pd.DataFrame
    notes: tuple[str, ...] = ()


class Comparisons:
    """Votes between two subjects, or the pairs that a table of rewards implies. Immutable.

    Build one with `from_frame`, `from_rewards` or `jirt.read`. Its length is the number of pairs.

    Examples
    --------
    >>> frame = pd.DataFrame({"model_a": "small", "model_b": "large", "winner": ["model_b", "tie"]})
    >>> Comparisons.from_frame(frame)
    Comparisons: 2 votes among 2 subjects, 1 tie
    """

    __slots__ = ("_contents",)

    def __init__(self, contents: Contents) -> None:
        if not isinstance(contents, Contents):
            raise TypeError("Use Comparisons.from_frame or from_rewards, or jirt.read.")
        self._contents = contents
        if not len(self):
            raise DataError("no two subjects are compared; give at least one pair on one prompt.")

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        a: Hashable = "model_a",
        b: Hashable = "model_b",
        winner: Hashable = "winner",
        item: Hashable | None = None,
        target: Hashable | None = None,
        weight: Hashable | None = None,
    ) -> Self:
        """Take a frame with a row a vote. A subject set against itself is left out, with a warning.

        Parameters
        ----------
        a, b
            The columns of the subjects in the first seat and in the second.
        winner
            The column of outcomes: ``model_a`` or ``left``, ``model_b`` or ``right``, ``tie`` and
            ``both_bad``, in any of LMArena's spellings. Or the winners' ids. Or numbers from 0 to
            1, each the probability that `a` wins.
        item
            The column of prompt ids.
        target
            A column of such probabilities, for the rows whose `winner` is no tie.
        weight
            The column with the number of votes that each row counts as, which may be a fraction.
        """
        columns = VoteColumns(a, b, winner, item, target, weight)
        return cls(contents_from(as_frame(frame), columns, row_number))

    @classmethod
    def from_rewards(cls, rewards: Responses, *, tie: float = 0.15, both_bad: float = 0.15) -> Self:
        """Compare every two subjects on every prompt by their rewards, as DualEval does.

        The rewards are standardised together, to ``z``. A pair's target is ``sigmoid(z_a - z_b)``.
        Only the table is held, not the pairs.

        Parameters
        ----------
        tie
            This share of the pairs, those with the least ``|z_a - z_b|``, are ties. So are all
            pairs of equal rewards, unless it is 0.
        both_bad
            This share, those with the least ``max(z_a, z_b)``, are both bad unless they are ties.
        """
        parts = parts_of(rewards)
        check_share("tie", tie)
        check_share("both_bad", both_bad)
        if parts.metrics:
            raise DataError("the rewards have several metrics; keep one with `select(metrics=)`.")
        parts = as_recorded(parts)
        scores = parts.cells.scores() * np.where(reversed_items(parts), -1.0, 1.0)[:, None]
        if not parts.cells.varied_items.any():
            raise DataError("no prompt has two rewards that differ; check the column of scores.")
        table = Rewards(
            (scores - np.nanmean(scores)) / np.nanstd(scores), tie + 0.0, both_bad + 0.0
        )
        return cls(Contents(table, parts.subjects, parts.items))

    @classmethod
    def concat(cls, parts: Iterable["Comparisons"]) -> Self:
        """Join more votes, matching subjects and prompts by id."""
        members = list(parts) if isinstance(parts, Iterable) else []
        if not members or not all(isinstance(member, Comparisons) for member in members):
            raise DataError("there is nothing to join; pass a list of one or more Comparisons.")
        contents = [member._contents for member in members]
        if len(contents) == 1:
            return cls(contents[0])
        if any(isinstance(x.evidence, Rewards) for x in contents):
            raise DataError(
                "rewards are standardised as one table; join them with Responses.concat, and then "
                "call from_rewards."
            )
        if len({len(x.items) > 0 for x in contents}) > 1:
            raise DataError("some votes have prompt ids and some have none; give all or none.")
        subjects, items = (joined([x[k] for x in contents]) for k in (1, 2))
        tables = [x._votes_among(subjects.index, items.index) for x in members]
        if not all((x.target >= 0.5).all() for x in tables):
            tables = [x.reseated() for x in tables]
        if any(x.weight is not None for x in tables):
            tables = [x._replace(weight=x.weights) for x in tables]
        votes = [None if x[0] is None else np.concatenate(x) for x in zip(*tables, strict=True)]
        notes = tuple(dict.fromkeys(note for x in contents for note in x.notes))
        return cls(Contents(Votes(*votes), subjects, items, notes))  # type: ignore[arg-type]

    @property
    def subjects(self) -> pd.Index:
        """The subject ids."""
        return self._contents.subjects.index.copy()

    @property
    def items(self) -> pd.Index:
        """The prompt ids; empty where the votes have none."""
        return self._contents.items.index.copy()

    @property
    def subject_metadata(self) -> pd.DataFrame:
        """The columns attached to subjects."""
        return self._contents.subjects.copy()

    @property
    def item_metadata(self) -> pd.DataFrame:
        """The columns attached to prompts."""
        return self._contents.items.copy()

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of subjects and of prompts."""
        return len(self._contents.subjects), len(self._contents.items)

    def annotate(
        self, *, subjects: pd.DataFrame | None = None, items: pd.DataFrame | None = None
    ) -> Self:
        """Return a copy with metadata attached by id, as `Responses.annotate` does."""
        extras = {"subjects": subjects, "items": items}
        frames = {
            role: attach(getattr(self._contents, role), extra)
            for role, extra in extras.items()
            if extra is not None
        }
        return type(self)(self._contents._replace(**frames))

    def select(
        self, *, subjects: Iterable[object] | None = None, items: Iterable[object] | None = None
    ) -> Self:
        """Keep the comparisons among the given subjects, on the given prompts.

        Rewards keep their standardisation; their ties and both-bad pairs are found anew.
        """
        evidence, subject_frame, item_frame, notes = self._contents
        rows = np.arange(self.shape[0]) if subjects is None else locate(subjects, self.subjects)
        columns = np.arange(self.shape[1]) if items is None else locate(items, self.items)
        if isinstance(evidence, Rewards):
            values = evidence.values[np.ix_(columns, rows)]
            evidence = Rewards(values, evidence.tie, evidence.both_bad)
        else:
            kept = np.isin(evidence.first, rows) & np.isin(evidence.second, rows)
            if evidence.item is not None:
                kept &= np.isin(evidence.item, columns)
            evidence, rows, columns = compacted(evidence.take(kept), *self.shape)
        frames = subject_frame.iloc[rows], item_frame.iloc[columns]
        return type(self)(Contents(evidence, *frames, notes))

    def to_frame(self) -> pd.DataFrame:
        """Return a row a comparison: ``model_a``, ``model_b``, ``winner``, ``target``, ``item``.

        ``target`` is the first seat's share of the win. From rewards, this lists every pair.
        """
        votes, ids = self._votes(), self.subjects
        columns = {"model_a": ids[votes.first], "model_b": ids[votes.second]}
        columns |= {"winner": votes.winners(), "target": votes.target.astype(float)}
        columns |= {} if votes.item is None else {"item": self.items[votes.item]}
        return pd.DataFrame(columns | ({} if votes.weight is None else {"weight": votes.weight}))

    def _votes(self) -> Votes:
        evidence = self._contents.evidence
        return evidence.pairs() if isinstance(evidence, Rewards) else evidence

    def _votes_among(self, subjects: pd.Index, items: pd.Index) -> Votes:
        """Numbered by position among other ids, with -1 for one that is not there."""
        places = subjects.get_indexer(self.subjects), items.get_indexer(self.items)
        return self._votes().renumbered(*places)

    def __len__(self) -> int:
        evidence = self._contents.evidence
        return evidence.pair_count if isinstance(evidence, Rewards) else len(evidence.kind)

    def __repr__(self) -> str:
        evidence, (subjects, items) = self._contents.evidence, self.shape
        among = f" among {counted(subjects, 'subject')}"
        among += f" on {counted(items, 'prompt')}" if items > 0 else ""
        if isinstance(evidence, Rewards):
            facts = [f"{counted(len(self), 'pair')} from rewards{among}"]
        else:
            soft = (evidence.kind == DECISIVE) & (evidence.target % 1 != 0)
            kinds = {"tie": evidence.kind == TIE, "both-bad tie": evidence.kind == BOTH_BAD}
            facts = [counted(len(self), "vote") + among] + [
                counted(rows.sum(), name)
                for name, rows in (kinds | {"soft target": soft}).items()
                if rows.any()
            ]
        return "\n  ".join([f"Comparisons: {', '.join(facts)}", *map(printable, self._notes)])

    @property
    def _notes(self) -> list[str]:
        return list(self._contents.notes)


def contents_from(frame: pd.DataFrame, columns: VoteColumns, row: Place) -> Contents:
    votes, subjects, items, notes = parse_votes(frame, columns, row)
    return Contents(votes, pd.DataFrame(index=subjects), pd.DataFrame(index=items), notes)


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Every id in order of first appearance, with the first value given for each column."""
    stacked = pd.concat([x for x in frames if len(x)] or frames[:1])
    if not len(stacked.columns):
        return stacked[~stacked.index.duplicated()]
    return stacked.groupby(level=0, sort=False).first()
