"""Read the cells and ids out of wide and long tables."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.data.cells import Cells, not_counts
from jirt.data.groups import ROLES, group_items, qualify
from jirt.data.ids import Place, factorize, unique_ids
from jirt.data.scores import is_signed, to_numbers, totals_from_means
from jirt.support.errors import DataError
from jirt.support.text import counted, listed, quoted


class Parts(NamedTuple):
    """What a `Responses` is made of. The two frames are indexed by id and hold the metadata."""

    cells: Cells
    subjects: pd.DataFrame
    items: pd.DataFrame
    metric: str | None = None
    notes: tuple[str, ...] = ()


class Columns(NamedTuple):
    """Which column of a long table plays which role."""

    subject: Hashable
    item: Hashable
    score: Hashable
    trials: Hashable | None = None
    metric: Hashable | None = None
    benchmark: Hashable | None = None
    topic: Hashable | None = None


def row_number(position: int) -> str:
    return f"row {position + 1}"


def _column_number(position: int) -> str:
    return f"column {position + 1}"


def parse_wide(
    values: np.ndarray,
    subjects: Iterable[object],
    items: Iterable[object],
    row: Place = row_number,
    column: Place = _column_number,
) -> Parts:
    """Parse an array of subjects by items."""
    if values.size == 0:
        raise DataError(
            f"the table is empty ({counted(values.shape[0], 'row')}, "
            f"{counted(values.shape[1], 'score column')}); give a row a subject, a column an item."
        )
    subject_ids = unique_ids(subjects, "subject", row)
    item_ids = unique_ids(items, "item", column)
    if (len(subject_ids), len(item_ids)) != values.shape:
        raise DataError(
            f"{counted(len(subject_ids), 'subject id')} and {counted(len(item_ids), 'item id')} "
            f"do not match the shape {values.shape}; give an id for each row and each column."
        )
    scores = to_numbers(
        values,
        lambda i, j: f"{row(i)}, subject {quoted(subject_ids[i])}, item {quoted(item_ids[j])}",
    )
    return Parts(
        Cells.from_scores(scores.T), pd.DataFrame(index=subject_ids), pd.DataFrame(index=item_ids)
    )


def parse_long(frame: pd.DataFrame, columns: Columns, row: Place = row_number) -> Parts:
    """Parse a table with a row a response. Rows of one cell become repeated trials.

    An item id may still repeat across groups, so the result must pass through `with_unique_items`.
    """
    _check_columns(frame, columns)
    subject_codes, subject_ids = factorize(frame[columns.subject], "subject", row)
    item_codes, item_ids = factorize(frame[columns.item], "item", row)
    items, notes = pd.DataFrame(index=item_ids), []
    for role in ROLES:
        if (name := getattr(columns, role)) is not None:
            item_codes, items = group_items(item_codes, items, frame[name], role, row)
    if columns.topic is not None:
        notes.append(
            f"ranking the {quoted(columns.subject)} column; "
            f"{quoted(columns.topic)} is kept as each item's topic"
        )

    def cell(position: int) -> str:
        subject, item = subject_ids[subject_codes[position]], items.index[item_codes[position]]
        return f"{row(position)}, subject {quoted(subject)}, item {quoted(item)}"

    totals, trials = _row_totals(frame, columns, cell)
    shape = (len(items), len(subject_ids))
    flat = np.ravel_multi_index((item_codes, subject_codes), shape)
    cells = Cells.from_totals(
        *(np.bincount(flat, part, shape[0] * shape[1]).reshape(shape) for part in (totals, trials))
    )
    if cells.kind != "continuous" and (partial := not_counts(totals, trials)).any():
        first = int(partial.argmax())
        raise DataError(
            f"{cell(first)}: the score {totals[first] / trials[first]:g} is neither right (1) nor "
            "wrong (0), but its repeats would add up as if it were; turn the scores into 0 and 1."
        )
    if repeats := np.count_nonzero(trials) - np.count_nonzero(cells.observed):
        notes.append(f"{counted(int(repeats), 'repeated row')} merged as further trials")
    metric = None if columns.metric is None else _only_metric(frame[columns.metric], row)
    return Parts(cells, pd.DataFrame(index=subject_ids), items, metric, tuple(notes))


def with_unique_items(parts: Sequence[Parts]) -> list[Parts]:
    tables, notes = qualify([part.items for part in parts])
    return [
        x._replace(items=items, notes=x.notes + notes)
        for x, items in zip(parts, tables, strict=True)
    ]


def _check_columns(frame: pd.DataFrame, columns: Columns) -> None:
    roles: dict[Hashable, str] = {}
    for role, name in columns._asdict().items():
        if name is None:
            continue
        found = list(frame.columns).count(name)
        if found == 0:
            raise DataError(
                f"there is no {role} column {quoted(name)}; "
                f"name one of {listed(frame.columns, 12)} with `{role}=`."
            )
        if found > 1:
            raise DataError(f"{found} columns are named {quoted(name)}; rename all but one.")
        if roles.setdefault(name, role) != role:
            raise DataError(
                f"the column {quoted(name)} is both `{roles[name]}=` and `{role}=`; "
                "give each its own column."
            )
    if frame.empty:
        raise DataError("the table is empty (0 rows); give a row for each response.")


def subject_is_topic(subject: pd.Series, item: pd.Series, model: pd.Series) -> bool:
    """Whether a `subject` column beside `model` is MMLU's topic, and not, say, an agent.

    It is an agent only where there are several models, each agent has one, and agents share items.
    """
    table = pd.DataFrame({"subject": subject, "item": item, "model": model})
    one_model_each = table.groupby("subject", observed=True)["model"].nunique().max() == 1
    share_items = table.groupby("item", observed=True)["subject"].nunique().max() > 1
    return not (model.nunique() > 1 and one_model_each and share_items)


def _row_totals(
    frame: pd.DataFrame, columns: Columns, cell: Place
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sum of scores and number of trials; both are 0 where the score is missing."""
    scores = to_numbers(frame[columns.score].to_numpy(), cell).astype(np.float64)
    seen = ~np.isnan(scores)
    scores = np.where(seen, scores > 0 if is_signed(scores) else scores, 0.0)
    if columns.trials is None:
        return scores, seen
    given = frame[columns.trials].to_numpy()
    trials = np.where(seen, to_numbers(given, cell, "number of trials"), 0)
    if (unusable := seen & ~((trials >= 1) & (trials < 2**31) & (trials == trials.round()))).any():
        first = int(np.argmax(unusable))
        raise DataError(
            f"{cell(first)}: {quoted(given[first])} is not a number of trials; "
            "give a whole number from 1 to 2 billion."
        )
    return totals_from_means(scores, trials), trials


def _only_metric(labels: pd.Series, row: Place) -> str:
    _, names = factorize(labels, "metric", row)
    if len(names) > 1:
        raise DataError(
            f"the column {quoted(labels.name)} holds several metrics ({listed(names)}), which are "
            "not trials of one another; keep the rows of one (`metric=` in `read`, or --metric)."
        )
    return str(names[0])
