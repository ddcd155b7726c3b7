"""Read the cells and ids out of wide and long tables."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.data.cells import Cells, not_counts
from jirt.data.groups import ROLES, group_items, qualify
from jirt.data.ids import Place, factorize, unique_ids
from jirt.data.parts import Parts
from jirt.data.scores import is_signed, to_numbers, totals_from_means
from jirt.support.errors import DataError
from jirt.support.text import counted, listed, quoted


class Columns(NamedTuple):
    """Which column of a long table plays which role."""

    subject: Hashable
    item: Hashable
    score: Hashable | list[Hashable]  # or a column for each metric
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

    benchmarks = pd.factorize(items.get("benchmark", pd.Series(0, items.index)))[0][item_codes]
    shape = (len(items), len(subject_ids))
    flat = np.ravel_multi_index((item_codes, subject_codes), shape)
    layers, repeats, several = {}, 0, isinstance(columns.score, list)
    for metric, score, rows in _metric_rows(frame, columns, row):

        def place(position: int, rows: np.ndarray = rows, score: Hashable = score) -> str:
            return cell(int(rows[position])) + f", metric {quoted(score)}" * several

        counts = None if columns.trials is None else frame[columns.trials].to_numpy()[rows]
        totals, trials = _row_totals(frame[score].to_numpy()[rows], counts, benchmarks[rows], place)
        layers[metric] = cells = Cells.from_totals(
            *(
                np.bincount(flat[rows], x, shape[0] * shape[1]).reshape(shape)
                for x in (totals, trials)
            )
        )
        if cells.kind != "continuous" and (partial := not_counts(totals, trials)).any():
            first = int(partial.argmax())
            raise DataError(
                f"{place(first)}: the score {totals[first] / trials[first]:g} is neither right (1) "
                "nor wrong (0), but its repeats would add up as if it were; give one row a cell."
            )
        repeats = max(repeats, int(np.count_nonzero(trials) - np.count_nonzero(cells.observed)))
    if repeats:
        notes.append(f"{counted(repeats, 'repeated row')} merged as further trials")
    return Parts(cells, pd.DataFrame(index=subject_ids), items, notes=tuple(notes)).with_layers(
        layers
    )


def _metric_rows(
    frame: pd.DataFrame, columns: Columns, row: Place
) -> list[tuple[str | None, Hashable, np.ndarray]]:
    """Each metric's name, the column with its scores, and its rows."""
    every = np.arange(len(frame))
    if isinstance(columns.score, list):
        if columns.metric is not None or not columns.score:
            raise DataError(
                f"score={columns.score!r} must name a column for each metric, in a table "
                "without a `metric` column; otherwise name one column."
            )
        return [(str(name), name, every) for name in columns.score]
    if columns.metric is None:
        return [(None, columns.score, every)]
    codes, names = factorize(frame[columns.metric], "metric", row)
    return [(name, columns.score, every[codes == k]) for k, name in enumerate(names)]


def with_unique_items(parts: Sequence[Parts]) -> list[Parts]:
    tables, notes = qualify([part.items for part in parts])
    return [
        x._replace(items=items, notes=x.notes + notes)
        for x, items in zip(parts, tables, strict=True)
    ]


def _check_columns(frame: pd.DataFrame, columns: Columns) -> None:
    roles: dict[Hashable, str] = {}
    chosen = columns._asdict().items()
    for role, name in [
        (role, y) for role, x in chosen for y in (x if isinstance(x, list) else [x])
    ]:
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
    values: np.ndarray, counts: np.ndarray | None, benchmarks: np.ndarray, cell: Place
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sum of scores and number of trials; both are 0 where the score is missing."""
    scores = to_numbers(values, cell).astype(np.float64)
    trials = seen = ~np.isnan(scores)
    if counts is not None:
        trials = np.where(seen, to_numbers(counts, cell, "number of trials"), 0)
        whole = (trials >= 1) & (trials < 2**31) & (trials == trials.round())
        if (unusable := seen & ~whole).any():
            first = int(np.argmax(unusable))
            raise DataError(
                f"{cell(first)}: {quoted(counts[first])} is not a number of trials; "
                "give a whole number from 1 to 2 billion."
            )
    for rows in pd.Series(benchmarks).groupby(benchmarks).indices.values():  # Codings may differ.
        own = np.where(
            seen[rows], scores[rows] > 0 if is_signed(scores[rows]) else scores[rows], 0.0
        )
        scores[rows] = own if counts is None else totals_from_means(own, trials[rows])
    return scores, trials
