"""What a `Responses` is made of."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.choices import NO_CHOICE, Choices
from jirt.data.meaning import UNNAMED, Meaning
from jirt.data.sparse import SparseCells, from_entries
from jirt.support.errors import DataError
from jirt.support.text import listed, quoted


class Parts(NamedTuple):
    """The two frames are indexed by id and hold the metadata.

    Where the same items have several metrics, `metrics` names them, and `cells` has all the items
    under the first metric, then all under the second, and so on.
    """

    cells: Cells
    subjects: pd.DataFrame
    items: pd.DataFrame
    metric: str | None = None  # the name of the only one
    notes: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    choices: Choices | None = None
    records: Mapping[str, Cells] = {}  # of usage, errors and design, whatever the metric
    questions: np.ndarray | None = None  # a hash for each item
    meaning: Meaning = Meaning()

    def take(self, items: np.ndarray, subjects: np.ndarray, metrics: list[Any]) -> "Parts":
        """The items and the subjects at these positions, under these metrics."""
        return self._replace(
            subjects=self.subjects.iloc[subjects],
            items=self.items.iloc[items],
            choices=self.choices and self.choices.take(items, subjects),
            records={name: x.take(items, subjects) for name, x in self.records.items()},
            questions=None if self.questions is None else self.questions[items],
        ).with_layers({name: self.layer(name).take(items, subjects) for name in metrics})

    def extended(self, subjects: pd.Index, items: pd.Index) -> "Parts":
        """With further subjects and items, which have no scores."""
        old, more = (len(self.items), len(self.subjects)), (len(items), len(subjects))
        height, width = np.add(old, more).tolist()

        def longer(cells: Cells) -> Cells:
            row, subject, totals, trials = cells.entries()
            flat = (row // old[0] * np.int64(height) + row % old[0]) * width + subject
            return from_entries(flat, totals, trials, (cells.shape[0] // old[0] * height, width))

        choices, padding = self.choices, [(0, x) for x in more]
        if choices is not None:
            choices = Choices(
                np.pad(choices.codes, padding, constant_values=NO_CHOICE), choices.labels
            )
        return self._replace(
            cells=longer(self.cells),
            subjects=self.subjects.reindex(self.subjects.index.append(subjects)),
            items=self.items.reindex(self.items.index.append(items)),
            choices=choices,
            records={name: longer(x) for name, x in self.records.items()},
            questions=None if self.questions is None else np.pad(self.questions, padding[0]),
        )

    def cell_name(self, subject: Any, item: Any) -> str:
        """The cell at these positions, for a message."""
        return (
            f"subject {quoted(self.subjects.index[subject])}, item {quoted(self.items.index[item])}"
        )

    def unstacked(self, array: np.ndarray) -> np.ndarray:
        """Give an array along the rows of `cells` a leading axis for the metric."""
        return array.reshape(-1, len(self.items), *array.shape[1:])

    @property
    def observed(self) -> np.ndarray:
        """Items by subjects: whether there is a score under any metric."""
        seen = self.cells.observed
        return np.asarray(self.unstacked(seen).any(0)) if self.metrics else seen

    @property
    def answered(self) -> tuple[np.ndarray, np.ndarray]:
        """Which items have any score, and which subjects."""
        by_item, by_subject = self.cells.answers
        return np.asarray(self.unstacked(by_item).any(0)), by_subject > 0

    def linked_groups(self) -> list[int]:
        if not self.metrics:
            return self.cells.linked_groups()
        (item, subject, *_), shape = self.cells.entries(), (len(self.items), len(self.subjects))
        flat = np.unique(item % shape[0] * np.int64(shape[1]) + subject)
        return from_entries(flat, np.ones(len(flat)), np.ones(len(flat)), shape).linked_groups()

    @property
    def varied_items(self) -> np.ndarray:
        return np.asarray(self.unstacked(self.cells.varied_items).any(0))

    def layer(self, metric: str | None) -> Cells:
        """One metric's cells. None will do where there is only one."""
        names = self.metrics or (self.metric,) * (self.metric is not None)
        if metric is None and self.metrics:
            raise DataError(
                f"there are several metrics; name one of {listed(names, 12)} with `metric=`."
            )
        if metric is not None and metric not in names:
            remedy = f"use one of {listed(names, 12)}" if names else "the items share none by name"
            raise DataError(f"there is no metric {quoted(metric)}; {remedy}.")
        if not self.metrics:
            return self.cells
        at = names.index(metric)
        if isinstance(self.cells, SparseCells):
            rows = at * len(self.items) + np.arange(len(self.items))
            return self.cells.take(rows, np.arange(len(self.subjects)))
        return Cells.from_totals(
            *(self.unstacked(x)[at] for x in (self.cells.totals, self.cells.trials))
        )

    def layers(self) -> dict[str | None, Cells]:
        """The cells under each metric, also where each item has a metric of its own."""
        if self.metrics or self.metric is not None or "metric" not in self.items.columns:
            return {name: self.layer(name) for name in self.metrics or [self.metric]}
        codes, names = pd.factorize(self.items["metric"], use_na_sentinel=False)
        return {
            None if pd.isna(name) else str(name): Cells.from_totals(
                *(x * (codes == number)[:, None] for x in (self.cells.totals, self.cells.trials))
            )
            for number, name in enumerate(names)
        }

    def with_layers(self, layers: Mapping[Any, Cells]) -> "Parts":
        """Put these cells in place of the present ones.

        Metrics that share no item, as when each benchmark has its own, make a single table.
        """
        if len(layers) == 1:
            ((name, cells),) = layers.items()
            return self._replace(cells=cells, metric=name, metrics=())
        totals, trials = (
            np.array([getattr(x, y) for x in layers.values()]) for y in ("totals", "trials")
        )
        scored = trials.any(2)
        if scored.sum(0).max() > 1:
            if None in layers:
                raise DataError(
                    "some scores have no metric, beside those of "
                    f"{listed(x for x in layers if x is not None)}; name theirs too."
                )
            cells = Cells.from_totals(np.concatenate(totals), np.concatenate(trials))
            items = self.items.drop(columns="metric", errors="ignore")
            return self._replace(
                cells=cells, items=items, metric=None, metrics=tuple(map(str, layers))
            )
        names = [*layers, None]
        own = [names[k] for k in np.where(scored.any(0), scored.argmax(0), -1)]
        cells = Cells.from_totals(totals.sum(0), trials.sum(0))
        items = self.items.assign(metric=own)
        if "benchmark" not in items.columns:  # Each metric then keeps a scale of its own.
            items["benchmark"] = [UNNAMED if x is None else x for x in own]
        return self._replace(cells=cells, items=items, metric=None, metrics=())
