"""Work out whether a table is wide or long, and which column means what."""

from collections.abc import Mapping
from difflib import get_close_matches

import numpy as np
import pandas as pd

from jirt.data.metric_columns import (
    GUESSED,
    INDEX_NAMES,
    metric_columns,
    numbers_trials,
    plain_name,
)
from jirt.data.parts import Parts
from jirt.data.scores import as_number
from jirt.data.tables import Columns, parse_long, parse_wide, subject_is_topic
from jirt.io.grid import Grid
from jirt.support.errors import DataError, warn
from jirt.support.text import listed, quoted

LAYOUTS = ("wide", "long")

# The names that each role goes by, the likeliest first.
_NAMES = {
    "subject": ("subject", "model", "subject_id", "model_id", "model_name", "agent", "system"),
    "item": (
        "item",
        "item_id",
        "question_id",
        "instance_id",
        "doc_id",
        "task_id",
        "prompt_id",
        "qid",
        "question",
    ),
    "score": ("score", "correct", "is_correct", "resolved", "passed", "acc", "accuracy"),
    "trials": ("trials",),
    "metric": ("metric",),
    "benchmark": ("benchmark", "dataset", "task"),
}


def interpret(
    grid: Grid, layout: str | None, named: Mapping[str, str | None], metrics: list[str] | None
) -> Parts:
    """`named` holds the columns that the user chose, by role."""
    grid = _without_padding(grid)
    free = [name for name in grid.header if name not in named.values()]
    found = {role: named.get(role) or _find(free, names) for role, names in _NAMES.items()}
    asked = any(name for role, name in named.items() if role != "subject") or metrics is not None
    if layout == "wide" and asked:
        raise DataError("a wide table has only a `subject` column to name; drop the other options.")
    if named.get("score") and metrics is not None and found["metric"] is None:
        raise DataError("this table has no `metric` column; give `score` or `metric`, not both.")
    if layout == "long" or (layout is None and (asked or _looks_long(grid, found))):
        parts = _long(grid, found | _topic(grid, free, found), metrics)
    else:
        parts = _wide(grid, named.get("subject"), found)
    return parts._replace(notes=grid.notes + parts.notes)


def _find(header: list[str], names: tuple[str, ...]) -> str | None:
    by_plain_name = {plain_name(name): name for name in reversed(header)}
    return next((by_plain_name[name] for name in names if name in by_plain_name), None)


def _column(grid: Grid, name: str | None) -> pd.Series:
    return pd.Series(grid.columns[grid.header.index(name)] if name in grid.header else [])


def _looks_long(grid: Grid, found: Mapping[str, str | None]) -> bool:
    if found["item"]:
        return bool(found["subject"] or found["score"])
    return bool(found["score"] and _column(grid, found["subject"]).duplicated().any())


def _topic(grid: Grid, free: list[str], found: Mapping[str, str | None]) -> dict[str, str | None]:
    """The roles that change where a `subject` column turns out to be the item's topic."""
    topic = _find(free, ("subject",))
    if topic != found["subject"]:
        return {"topic": topic}
    model = _find(free, tuple(name for name in _NAMES["subject"] if "subject" not in name))
    if (
        topic
        and model
        and subject_is_topic(*(_column(grid, x) for x in (topic, found["item"], model)))
    ):
        return {"subject": model, "topic": topic}
    return {}


def _without_padding(grid: Grid) -> Grid:
    """Drop the columns that have neither a name nor a value."""
    kept = [
        (name, column)
        for name, column in zip(grid.header, grid.columns, strict=True)
        if name.strip() or any(str(value).strip() for value in column)
    ]
    return grid._replace(header=[name for name, _ in kept], columns=[column for _, column in kept])


def _score_columns(
    grid: Grid, found: Mapping[str, str | None], metrics: list[str] | None
) -> list[str]:
    """The columns that each hold a metric, if that is how the table is laid out."""
    if found["metric"] is not None or (metrics is None and found["score"] is not None):
        return []
    if metrics is None:
        unused = [name for name in grid.header if name not in found.values()]
        return [str(x) for x in metric_columns({name: _column(grid, name) for name in unused})]
    if absent := [name for name in metrics if name not in grid.header]:
        raise DataError(
            f"there is no `metric` column, and no column {quoted(absent[0])}; "
            f"use one of {listed(get_close_matches(absent[0], grid.header, 12, 0), 12)}."
        )
    return metrics


def _long(grid: Grid, found: Mapping[str, str | None], metrics: list[str] | None) -> Parts:
    chosen, scores = {}, _score_columns(grid, found, metrics)
    for role, name in found.items():
        if (name is None and role not in ("subject", "item", "score")) or (
            role == "score" and scores
        ):
            continue
        if name is None or name not in grid.header:
            raise DataError(
                f"this long table has no {role} column {quoted(name or role)}; if it is one of "
                f"{listed(grid.header, 12)}, name it with `{role}=` (--{role})."
            )
        chosen[role] = name
    used = [*chosen.values(), *scores]
    for name in used:
        if grid.header.count(name) > 1:
            raise DataError(f"several columns are named {quoted(name)}; rename all but one.")

    frame = pd.DataFrame({name: _column(grid, name) for name in used})
    positions = np.arange(len(frame))
    if metrics is not None and not scores:
        labels = frame[chosen["metric"]].astype(str)
        for name in set(metrics) - set(labels):
            present = listed(labels.unique(), 12)
            raise DataError(f"there is no metric {quoted(name)}; use one of {present}.")
        positions = np.flatnonzero(labels.isin(metrics))
    columns = Columns(**({"score": scores} | chosen))  # type: ignore[arg-type]
    parts = parse_long(frame.iloc[positions], columns, lambda row: grid.row(int(positions[row])))

    notes = [GUESSED] * (bool(scores) and metrics is None)
    if guessed := [
        f"{role} from {quoted(x)}"
        for role, x in chosen.items()
        if plain_name(x) not in (role, "model", "subject")
    ]:
        notes.append(", ".join(guessed))
    if unused := [x for x in grid.header if plain_name(x) not in INDEX_NAMES and x not in used]:
        notes.append(f"columns not used: {listed(unused)}")
        repeats = any("repeated row" in note for note in parts.notes)
        if repeats and not any(numbers_trials(name) for name in unused):
            warn(
                f"Rows of one subject and item were merged as repeated trials. If {listed(unused)} "
                "tells different systems or scorings apart, name it as the subject or keep one.",
                UserWarning,
            )
    return parts._replace(notes=(*notes, *parts.notes))


def _is_row_numbers(column: np.ndarray) -> bool:
    return all(str(value).strip().isdigit() for value in column)


def _id_column(grid: Grid, named: str | None, found: Mapping[str, str | None]) -> int | None:
    """Where the subject ids are; None if every column holds scores."""
    if named is not None and named not in grid.header:
        raise DataError(
            f"there is no subject column {quoted(named)}; use one of {listed(grid.header)}."
        )
    if (name := found["subject"]) is not None:
        return grid.header.index(name)
    name, first = plain_name(grid.header[0]), grid.columns[0]
    if name in _NAMES["item"]:
        raise DataError(
            f"the first column, {quoted(grid.header[0])}, names items, but a wide table has a row "
            "a subject; transpose it, or name the columns of a long one (`subject=`, `score=`)."
        )
    numbers = np.array([as_number(value) for value in first])
    if name in ("", "unnamed:_0", "id", "name"):
        following = grid.columns[1:2]
        if (
            following
            and _is_row_numbers(first)
            and all(np.isinf(as_number(x)) for x in following[0])
        ):
            return 1
        return 0
    is_score = np.isin(numbers, (-1, 0, 1)) | np.isnan(numbers)
    others = np.array([as_number(x) for column in grid.columns[1:21] for x in column[:1000]])
    others = others[np.isfinite(others)]
    # Beside ratings or continuous scores, ids would be whole numbers that never repeat.
    if not np.isin(others, (-1, 0, 1)).all() and not (
        _is_row_numbers(first) and pd.Index(first).is_unique
    ):
        reach = np.ptp(others) / 2
        is_score |= (numbers >= others.min() - reach) & (numbers <= others.max() + reach)
    # A few stray values in a column of scores are faults to report, not ids.
    return None if is_score.mean() > (0.5 if len(first) > 4 else 0.99) else 0


def _wide(grid: Grid, named: str | None, found: Mapping[str, str | None]) -> Parts:
    rows = len(grid.columns[0]) if grid.columns else 0
    if rows == 0:
        raise DataError(
            "the table is empty (0 rows); give a row for each subject under the header."
        )
    ids = _id_column(grid, named, found)
    kept = [k for k in range(len(grid.header)) if k != ids]
    notes = ["no column of ids, so subjects are numbered from 0"] * (ids is None)
    if ids and plain_name(grid.header[0]) in INDEX_NAMES and _is_row_numbers(grid.columns[0]):
        kept.remove(0)
    kinds = {grid.columns[k].dtype.kind for k in kept}
    values = np.array([grid.columns[k] for k in kept], None if kinds <= set("biuf") else object)
    parts = parse_wide(
        values.reshape(len(kept), rows).T,
        range(rows) if ids is None else grid.columns[ids],
        [grid.header[k] for k in kept],
        grid.row,
        lambda position: f"column {kept[position] + 1}",
    )
    return parts._replace(notes=tuple(notes))
