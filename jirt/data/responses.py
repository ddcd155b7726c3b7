"""The table of who answered what."""

import math
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jirt.data.codes import Coding, as_codes
from jirt.data.direction import (
    Direction,
    as_flags,
    as_recorded,
    describe_direction,
    directed,
    metric_names,
    reversed_items,
)
from jirt.data.frames import as_frame
from jirt.data.ids import locate
from jirt.data.item_columns import with_clusters
from jirt.data.long_rows import Columns
from jirt.data.long_scores import Rules
from jirt.data.meaning import usual_meaning
from jirt.data.merging import merge
from jirt.data.metadata import ID_COLUMNS, attach, new_ids
from jirt.data.metric_columns import GUESSED, metric_columns
from jirt.data.parts import Parts
from jirt.data.records import unanswered_frame, usage_frame
from jirt.data.sampling import CLUSTER, group_codes
from jirt.data.scores import roughly_numbers
from jirt.data.sparse import compact
from jirt.data.tables import (
    parse_long,
    parse_wide,
    subject_is_topic,
    with_unique_items,
)
from jirt.support.errors import DataError
from jirt.support.text import counted, listed, printable

Codes = float | Iterable[float] | None


class _Default(str):
    """A default that can be told from the same word passed on purpose."""


_SUBJECT, _SCORE = _Default("subject"), _Default("score")


class Responses:
    """Scores of subjects on items, with metadata. Immutable; a binary cell takes one byte.

    A large table with under 3% of its cells observed holds only those.

    Build one with `from_wide`, `from_long`, `from_array` or `jirt.read`. Right and wrong may be
    1 and 0, +1 and -1, or booleans. A cell's score is its mean over its trials.

    Examples
    --------
    >>> Responses.from_array([[1, 0, None], [1, 1, 0]], subjects=["small", "large"])
    Responses: 2 subjects x 3 items, binary, 16.7% missing
    """

    __slots__ = ("_parts",)

    def __init__(self, parts: Parts) -> None:
        if not isinstance(parts, Parts):
            raise TypeError("Use Responses.from_wide, from_long or from_array, or jirt.read.")
        if not parts.cells.count:
            raise DataError("the table is empty: every score is missing; give at least one.")
        self._parts = parts._replace(cells=compact(parts.cells))

    @classmethod
    def from_wide(
        cls, frame: Any, *, missing: Codes = None, lower_is_better: Direction = None
    ) -> Self:
        """Take a frame of subjects by items, with NaN or None for a missing cell.

        Subject ids come from the index, or from a first column named ``model`` or ``subject``.
        With an ``item`` column too, the other columns are metrics, as in `from_long`.
        A Polars or Arrow table has no index, so there any first column of text holds the ids.
        `missing` and `lower_is_better` are as in `jirt.read`.
        """
        has_index, frame = isinstance(frame, pd.DataFrame), as_frame(frame)
        if "item" in frame.columns and frame.columns.isin(ID_COLUMNS["subject"]).any():
            return cls.from_long(frame, missing=missing, lower_is_better=lower_is_better)
        if frame.shape[1] and (
            str(frame.columns[0]).lower() in ID_COLUMNS["subject"]
            or (not has_index and _starts_with_ids(frame))
        ):
            frame = frame.iloc[:, 1:].set_axis(frame.iloc[:, 0])
        parts = parse_wide(frame.to_numpy(), frame.index, frame.columns, Coding(as_codes(missing)))
        return cls(directed(parts, lower_is_better))

    @classmethod
    def from_long(
        cls,
        frame: Any,
        *,
        subject: Hashable = _SUBJECT,
        item: Hashable = "item",
        score: Hashable | list[Hashable] = _SCORE,
        trials: Hashable | None = None,
        metric: Hashable | None = None,
        benchmark: Hashable | None = None,
        cluster: Hashable | None = None,
        missing: Codes = None,
        lower_is_better: Direction = None,
    ) -> Self:
        """Take a pandas, Polars or Arrow table with a row a response. Repeated cells are trials.

        Parameters
        ----------
        subject, item, score
            Column names. ``model`` stands in where there is no ``subject`` column, and where
            ``subject`` is a topic, as in MMLU. `score` may be a list, with a column for each
            metric. Where there is no ``score`` column, the columns of numbers are metrics,
            apart from those named as ids, lengths, times or costs are.
        trials
            The column with the number of attempts that each row's score is the mean of.
        metric
            The column that names each row's metric.
        benchmark
            The column that groups the items.
        cluster
            The column by which items share a passage, a problem or a conversation; as in `read`.
        missing, lower_is_better
            As in `read`.

        Notes
        -----
        Columns named ``trials``, ``metric`` and ``benchmark`` are used without being asked for,
        so that the output of `to_long` reads back whole. Other columns that group the items,
        such as a topic, become their metadata. Seconds, tokens and cost become `usage`.
        """
        frame = as_frame(frame)
        rules = Rules(
            asked=[cluster],
            coding=Coding(as_codes(missing)),
            subject_is_named=subject is not _SUBJECT,
            lower_is_better=as_flags(lower_is_better),
        )
        present = frame.columns.drop_duplicates(keep=False)
        if subject is _SUBJECT and "model" in present and item in present:
            is_topic = subject not in present or subject_is_topic(
                frame["subject"], frame[item], frame["model"]
            )
            subject = "model" if is_topic else "subject"
        if pd.api.types.is_list_like(score) and not (isinstance(score, tuple) and score in frame):
            score = list(score)  # type: ignore[arg-type]
        columns = Columns(subject, item, score, trials, metric, benchmark)
        usual = {
            "trials": "trials",
            "metric": "metric",
            "benchmark": "benchmark",
            "topic": "subject",
        }
        implied = {
            role: name
            for role, name in usual.items()
            if getattr(columns, role) is None and name in frame.columns and name not in columns
        }
        columns = columns._replace(**implied)
        notes = []
        if score is _SCORE and score not in frame.columns and columns.metric is None:
            others = {x: frame[x] for x in present if x not in (*columns, cluster)}
            found = metric_columns(others, frame[item]) if item in present else []
            columns, notes = columns._replace(score=found or score), [GUESSED]
        parts, rows = parse_long(frame, columns, rules=rules)
        if notes and rows.unused:
            notes.append(f"columns not used: {listed(rows.unused)}")
        parts = directed(parts, rules.lower_is_better)
        items, clustering = with_clusters(parts.items, cluster)
        items = items.infer_objects()
        parts = parts._replace(items=items, notes=(*parts.notes, *clustering))
        return cls(*with_unique_items([parts._replace(notes=(*notes, *parts.notes))]))

    @classmethod
    def from_array(
        cls,
        array: ArrayLike,
        *,
        subjects: Iterable[object] | None = None,
        items: Iterable[object] | None = None,
        missing: Codes = None,
        lower_is_better: Direction = None,
    ) -> Self:
        """Take an array of subjects by items. NaN, None and masked cells are missing.

        `missing` and `lower_is_better` are as in `jirt.read`.
        """
        try:
            values = np.asarray(array)
        except ValueError:
            raise DataError("the rows differ in length; fill the gaps with NaN.") from None
        if values.ndim != 2:
            raise DataError(
                f"the {type(array).__name__} has shape {values.shape} as a dense array; "
                "give subjects by items, with NaN for a missing cell."
            )
        if isinstance(array, np.ma.MaskedArray):
            values = np.where(np.ma.getmaskarray(array), np.nan, values)
        parts = parse_wide(
            values,
            range(values.shape[0]) if subjects is None else subjects,
            range(values.shape[1]) if items is None else items,
            Coding(as_codes(missing)),
        )
        return cls(directed(parts, lower_is_better))

    @classmethod
    def concat(cls, parts: Iterable["Responses"], *, overlap: str | None = None) -> Self:
        """Join more subjects, items, metrics or benchmarks by id.

        Parameters
        ----------
        overlap
            What to do with a cell that several parts hold: count each as ``"trials"``, or keep
            the ``"first"`` or the ``"last"``. By default it is an error.
        """
        members = list(parts) if isinstance(parts, Iterable) else []
        if not members or not all(isinstance(member, Responses) for member in members):
            raise DataError("there is nothing to join; pass a list of one or more Responses.")
        return cls(merge([member._parts for member in members], overlap))

    @property
    def subjects(self) -> pd.Index:
        """The subject ids."""
        return self._parts.subjects.index.copy()

    @property
    def items(self) -> pd.Index:
        """The item ids."""
        return self._parts.items.index.copy()

    @property
    def metrics(self) -> pd.Index:
        """The names of the metrics that the items share; empty where the scores have no name."""
        parts = self._parts
        return pd.Index(
            parts.metrics or ([parts.metric] if parts.metric is not None else []), name="metric"
        )

    @property
    def subject_metadata(self) -> pd.DataFrame:
        """The columns attached to subjects."""
        return self._parts.subjects.copy()

    @property
    def item_metadata(self) -> pd.DataFrame:
        """The columns attached to items."""
        return self._parts.items.copy()

    @property
    def choices(self) -> pd.DataFrame | None:
        """Subjects by items: the chosen option, or None in a cell without one.

        Over several trials it is the commonest. The whole is None where no choice was logged.
        """
        if (choices := self._parts.choices) is None:
            return None
        return pd.DataFrame(choices.spelled().T, self.subjects, self.items, dtype=object)

    @property
    def usage(self) -> pd.DataFrame | None:
        """By subject and item: ``seconds``, ``input_tokens``, ``output_tokens`` and ``cost``.

        Each is a mean over the trials, and is there as far as it is known. A count that is not
        split into input and output is ``tokens``. The whole is None where nothing is known.
        """
        return usage_frame(self._parts)

    @property
    def unanswered(self) -> pd.DataFrame:
        """By subject: the samples that ``errored`` or are ``unscored``, and the items ``not_run``.

        An error counts here even where it is scored as wrong. A code for missing is unscored, as
        is a long table's blank score; an empty cell of a wide table was not run.
        """
        return unanswered_frame(self._parts)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of subjects and of items."""
        return len(self._parts.subjects), len(self._parts.items)

    @property
    def nbytes(self) -> int:
        """The memory that the cells take."""
        return self._parts.cells.nbytes

    def annotate(
        self,
        *,
        subjects: pd.DataFrame | None = None,
        items: pd.DataFrame | None = None,
        add_new: bool = False,
    ) -> Self:
        """Return a copy with metadata attached by id.

        An item column ``benchmark`` groups the items, and ``cluster`` marks those that go together.
        Ids come from each frame's index or, where that is only row numbers, from its ``model``,
        ``subject`` or ``item`` column. A column replaces an earlier one of the same name.

        Ids that the data lack are dropped. With `add_new` they join the data without scores, for a
        model with covariates to predict, and ids that a frame lacks keep their values.
        """
        parts = self._parts
        if add_new:
            parts = parts.extended(new_ids(parts.subjects, subjects), new_ids(parts.items, items))
        if subjects is not None:
            parts = parts._replace(subjects=attach(parts.subjects, subjects, add_new))
        if items is not None:
            parts = parts._replace(items=attach(parts.items, items, add_new))
        return type(self)(parts)

    def select(
        self,
        *,
        subjects: Iterable[object] | None = None,
        items: Iterable[object] | None = None,
        metrics: Iterable[object] | None = None,
    ) -> Self:
        """Return the given subjects, items and metrics, in the given order."""
        parts = self._parts
        rows = np.arange(self.shape[0]) if subjects is None else locate(subjects, self.subjects)
        columns = np.arange(self.shape[1]) if items is None else locate(items, self.items)
        names: list[str | None] = list(parts.metrics) or [parts.metric]
        if metrics is not None:
            names = [metrics] if isinstance(metrics, str) else list(map(str, metrics))
        if not names:
            raise DataError("the list of metrics is empty; name at least one.")
        return type(self)(parts.take(columns, rows, names))

    def to_wide(self, *, metric: str | None = None) -> pd.DataFrame:
        """Return mean scores as subjects by items, with NaN for a missing cell.

        Where there are several metrics, name one.
        """
        return pd.DataFrame(self._parts.layer(metric).scores().T, self.subjects, self.items)

    def to_long(self) -> pd.DataFrame:
        """Return a row a cell: subject, item, score, trials; any metric, benchmark and cluster.

        A column ``lower_is_better`` is added where the metrics' names do not tell that.
        """
        parts = as_recorded(self._parts)
        entries = parts.cells.entries()
        order = np.argsort(entries.subject, kind="stable")
        row, subject, totals, trials = (x[order] for x in entries)
        layer, item = np.divmod(row, self.shape[1])
        frame = pd.DataFrame(
            {
                "subject": self.subjects[subject],
                "item": self.items[item],
                "score": totals / trials,
                "trials": trials.astype(np.int64),
            }
        )
        if len(self.metrics):
            frame["metric"] = self.metrics[layer]
        for role in ("metric", "benchmark", CLUSTER):
            if role in parts.items.columns and role not in frame.columns:
                frame[role] = parts.items[role].array.take(item)
        lower = np.concatenate([reversed_items(parts, x) for x in parts.metrics or [None]])[row]
        usual = usual_meaning({x: x for x in metric_names(parts)}).lower_is_better
        if (lower != (frame["metric"].isin(usual) if usual else False)).any():
            frame["lower_is_better"] = lower
        return frame

    def __repr__(self) -> str:
        parts = self._parts
        facts = [f"{counted(self.shape[0], 'subject')} x {counted(self.shape[1], 'item')}"]
        if "benchmark" in parts.items.columns:
            facts.append(counted(parts.items["benchmark"].nunique(), "benchmark"))
        if CLUSTER in parts.items.columns:
            facts.append(counted(group_codes(parts.items[CLUSTER]).max() + 1, "cluster"))
        if parts.metric is not None:
            facts.append(f"metric {printable(parts.metric)}")
        if parts.metrics:
            facts.append(f"{len(parts.metrics):,} metrics ({listed(parts.metrics)})")
        facts.append(parts.cells.kind)
        if (most := parts.cells.most_trials) > 1:
            facts.append(f"up to {most:,} trials a cell")
        facts.append(f"{1 - parts.cells.count / math.prod(parts.cells.shape):.1%} missing")
        return "\n  ".join([f"Responses: {', '.join(facts)}", *map(printable, self._notes)])

    @property
    def _notes(self) -> list[str]:
        return [*self._parts.notes, *describe_direction(self._parts)]


def _starts_with_ids(frame: pd.DataFrame) -> bool:
    if not isinstance(frame.index, pd.RangeIndex):
        return False
    numbers = roughly_numbers(frame.iloc[:, 0])
    return bool(np.isinf(numbers).sum() > np.isfinite(numbers).sum())


def parts_of(data: object) -> Parts:
    """The storage behind `data`, for jirt's other layers."""
    if not isinstance(data, Responses):
        raise DataError(
            f"got a {type(data).__name__} where Responses belong; "
            "use jirt.read for a file, or jirt.Responses.from_wide or from_long for a table."
        )
    return data._parts
