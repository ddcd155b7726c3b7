"""Wide tables: a row a subject and a column an item, or the other way round."""

import numpy as np
import pandas as pd

from jirt.data.ids import unique_ids
from jirt.data.metric_columns import INDEX_NAMES, plain_name
from jirt.data.parts import Parts
from jirt.data.scores import roughly_numbers, to_numbers
from jirt.data.tables import wide_parts
from jirt.io.grid import NESTED, Grid, find_name
from jirt.io.margins import Margins, find_margins
from jirt.io.metadata_files import typed
from jirt.io.names import ROLE_NAMES
from jirt.io.options import Options
from jirt.support.errors import DataError
from jirt.support.text import listed, quoted


def interpret_wide(grid: Grid, options: Options) -> Parts:
    down, across = ("item", "subject") if options.transpose else ("subject", "item")
    grid = grid._replace(columns=[_plain(x) for x in grid.columns])
    height = len(grid.columns[0]) if grid.columns else 0
    if height == 0:
        raise DataError(
            f"the table is empty (0 rows); give a row for each {down} under the header."
        )
    at = _id_column(grid, getattr(options, down), down, across)
    labels = np.arange(height) if at is None else grid.columns[at]
    others = [k for k in range(len(grid.header)) if k != at]
    if at and plain_name(grid.header[0]) in INDEX_NAMES and _is_row_numbers(grid.columns[0]):
        others.remove(0)
    kinds = {grid.columns[k].dtype.kind for k in others}
    values = np.array([grid.columns[k] for k in others], None if kinds <= set("biuf") else object)
    values = values.reshape(len(others), height).T

    names = [grid.header[k] for k in others]
    margins = find_margins(values, labels, names, options.metadata, (down, across))
    rows, columns = (np.flatnonzero(~x) for x in (margins.rows, margins.columns))
    if not len(columns):
        raise DataError(
            f"the table is empty: no column of the header ({listed(grid.header)}) holds scores; "
            f"give a row for each {down} and a column for each {across}."
        )
    if options.layout is None and not options.given("transpose", "subject", "metadata"):
        _check_evidence(grid, at, values[:, columns], len(others) - len(columns))
    row_ids = unique_ids(labels[rows], down, lambda k: grid.row(int(rows[k])))
    column_ids = unique_ids(
        [names[k] for k in columns], across, lambda k: f"column {others[columns[k]] + 1}"
    )

    def cell(i: int, j: int) -> str:
        where = f"{down} {quoted(row_ids[i])}, {across} {quoted(column_ids[j])}"
        return f"{grid.row(int(rows[i]))}, {where}"

    scores = to_numbers(values[np.ix_(rows, columns)], cell, decimal=options.decimal)
    described = {
        _metadata_name(names[k], down): typed(grid.columns[others[k]][rows])
        for k in np.flatnonzero(margins.columns)
    }
    frames = pd.DataFrame(described, index=row_ids), pd.DataFrame(index=column_ids)
    notes = [f"no column of ids, so {down}s are numbered from 0"] if at is None else []
    notes += _describe(margins, labels, names, down, across)
    # A column that is far from the rest has had its warning, and a benchmark has its own scale.
    scales = np.where(margins.far[columns], 1 + np.arange(len(columns)), 0)[None]
    coding = options.coding._replace(strict=options.coding.strict and options.metadata is None)
    is_loss = options.lower_is_better is True
    if options.transpose:
        if "benchmark" in frames[0]:
            scales = pd.factorize(frames[0]["benchmark"])[0][:, None]
        table = scores.T, frames[1], frames[0], lambda i, j: cell(j, i)
        parts = wide_parts(*table, coding, scales.T, is_loss)
    else:
        parts = wide_parts(scores, *frames, cell, coding, scales if scales.any() else None, is_loss)
    return parts._replace(notes=(*notes, *parts.notes))


def _check_evidence(grid: Grid, at: int | None, scores: np.ndarray, described: int) -> None:
    """Any records have some numbers, so a wide table must show that it is one."""
    is_named = at is not None and plain_name(grid.header[at]) in ("", *ROLE_NAMES["subject"])
    is_log = described >= scores.shape[1] and described > 1
    if is_named:
        is_log = is_log and not pd.Index(grid.columns[at or 0]).astype(str).is_unique
    elif grid.from_records:
        numbers = roughly_numbers(pd.unique(scores[:1000].ravel()))
        is_nested = any(x[0] is NESTED for x in grid.columns) or "." in "".join(grid.header)
        has_id = at is not None and plain_name(grid.header[at]) == "name"
        is_log |= not has_id and (is_nested or described > 0 or (np.abs(numbers) > 1).any())
        # Items are many, or numbered; a few named fields are what any program logs.
        numbered = sum(any(map(str.isdigit, x)) for x in grid.header)
        is_log |= scores.shape[1] < 2 or not (has_id or numbered > 1 or scores.shape[1] >= 10)
    if is_log:
        raise DataError(
            f"these records are no table or log that jirt knows. Their fields are "
            f"{listed(grid.header, 20)}. If each is a response, name the fields with `subject=`, "
            "`item=` and `score=` (--subject, --item, --score); if each is a subject and the "
            "fields are items, set `layout='wide'` (--layout wide)."
        )


def _plain(column: np.ndarray) -> np.ndarray:
    return (
        column
        if isinstance(column, np.ndarray)
        else pd.Series(column).to_numpy(object, na_value=None)
    )


def _metadata_name(name: str, role: str) -> str:
    is_benchmark = role == "item" and plain_name(name) in ROLE_NAMES["benchmark"][:2]
    return "benchmark" if is_benchmark else name


def _describe(
    margins: Margins, labels: np.ndarray, names: list[str], down: str, across: str
) -> list[str]:
    notes = []
    if margins.columns.any():
        moved = listed(np.array(names, object)[margins.columns], 12)
        notes.append(f"columns kept as {down} metadata, not as {across}s: {moved}")
    if margins.rows.any():
        notes.append(f"rows of totals left out: {listed(labels[margins.rows], 12)}")
    return notes + margins.warnings


def _is_row_numbers(column: np.ndarray) -> bool:
    return all(str(value).strip().isdigit() for value in column)


def _id_column(grid: Grid, named: str | None, down: str, across: str) -> int | None:
    """Where the rows' ids are; None if every column holds scores."""
    if named is not None and named not in grid.header:
        raise DataError(
            f"there is no {down} column {quoted(named)}; use one of {listed(grid.header)}."
        )
    if (name := named or _usual_name(grid, down)) is not None:
        return grid.header.index(name)
    name, first = plain_name(grid.header[0]), grid.columns[0]
    if name in ROLE_NAMES["item"] and across == "item":
        raise DataError(
            f"the first column of the header, {quoted(grid.header[0])}, names items, but a wide "
            "table has a row a subject; transpose it with `transpose=True` (--transpose), or name "
            "the columns of a long one (`subject=`, `score=`)."
        )
    if name in ("", "unnamed:_0", "index", "id", "name", "#", "rank"):
        following = grid.columns[1:2]
        if following and _is_row_numbers(first) and np.isinf(roughly_numbers(following[0])).all():
            return 1
        return 0
    numbers = roughly_numbers(first)
    is_score = np.isin(numbers, (-1, 0, 1)) | np.isnan(numbers)
    others = roughly_numbers(x for column in grid.columns[1:21] for x in column[:1000])
    others = others[np.isfinite(others)]
    # Beside ratings or continuous scores, ids would be whole numbers that never repeat.
    if not np.isin(others, (-1, 0, 1)).all() and not (
        _is_row_numbers(first) and pd.Index(first).is_unique
    ):
        reach = np.ptp(others) / 2
        is_score |= (numbers >= others.min() - reach) & (numbers <= others.max() + reach)
    # A few stray values in a column of scores are faults to report, not ids.
    return None if is_score.mean() > (0.5 if len(first) > 4 else 0.99) else 0


def _usual_name(grid: Grid, role: str) -> str | None:
    """The leftmost column with one of the role's names, and no id twice if that can be had."""
    named = [x for x in grid.header if plain_name(x) in ROLE_NAMES[role]]
    unique = [x for x in named if grid.series(x).astype(str).is_unique]
    return unique[0] if unique else find_name(named, ROLE_NAMES[role])
