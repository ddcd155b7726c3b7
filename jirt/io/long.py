"""Long tables: a row a response, once it is known which column plays which role."""

from collections.abc import Hashable, Mapping
from difflib import get_close_matches

import numpy as np
import pandas as pd

from jirt.data.item_columns import QUESTION_NAMES, TURN_NAMES
from jirt.data.long_rows import Columns, LongRows
from jirt.data.long_scores import Rules
from jirt.data.metric_columns import (
    GUESSED,
    INDEX_NAMES,
    metric_columns,
    numbers_trials,
    plain_name,
)
from jirt.data.parts import Parts
from jirt.data.repeats import item_qualifiers, trial_columns
from jirt.data.tables import parse_long
from jirt.io.grid import Grid, find_name
from jirt.io.margins import total_rows
from jirt.io.metadata_files import holds_ids, typed
from jirt.io.options import Options
from jirt.support.errors import DataError, warn
from jirt.support.text import counted, listed, quoted

Roles = Mapping[str, str | None]

_OTHER_REMEDIES = {
    "score": ", or a count with `successes=` and `trials=`",
    "subject": ", or set overlap='trials' if the file holds numbered runs of one subject",
}


class OtherSplitError(DataError):
    """The table holds none of the splits that were asked for; a file beside it may."""


def _score_columns(
    grid: Grid, found: Roles, metrics: list[str] | None, described: list[str]
) -> list[str]:
    """The columns that each hold a metric, if that is how the table is laid out."""
    if found["metric"] is not None or (metrics is None and found["score"] is not None):
        return []
    if metrics is None:
        unused = [x for x in grid.header if x not in (*found.values(), *described) and x.strip()]
        columns: dict[Hashable, pd.Series] = {name: grid.series(name) for name in unused}
        return list(map(str, metric_columns(columns, grid.column(found["item"]))))
    if absent := [name for name in metrics if name not in grid.header]:
        raise DataError(
            f"there is no `metric` column, and no column {quoted(absent[0])}; "
            f"use one of {listed(get_close_matches(absent[0], grid.header, 12, 0), 12)}."
        )
    return metrics


def _is_one_subject(grid: Grid, found: Roles, overlap: str | None) -> bool:
    """Whether no item comes twice, as it would for subjects under some unknown heading."""
    keys = {x: grid.column(found[x]) for x in ("item", "benchmark", "metric") if found[x]}
    # A run, a seed or an epoch may well stand for a subject.
    repeats = [x for x in grid.header if plain_name(x) in TURN_NAMES]
    numbers = pd.DataFrame({x: grid.series(x) for x in filter(numbers_trials, grid.header)})
    for name in map(str, trial_columns(numbers, numbers)):
        is_doubtful = plain_name(name).startswith(("run", "seed", "epoch"))
        repeats += [name] if overlap == "trials" or not is_doubtful else []
    repeats += map(str, item_qualifiers(grid.header))
    keys |= {name: grid.series(name) for name in repeats if name not in found.values()}
    return "item" in keys and not pd.DataFrame(keys).astype(str).duplicated().any()


def _wanted_rows(
    frame: pd.DataFrame, columns: Columns, options: Options, notes: list[str]
) -> np.ndarray | slice:
    """Those of the metrics and the splits that were asked for, apart from any totals."""
    masks = []
    score = columns.score[0] if isinstance(columns.score, list) else columns.score
    totals = total_rows(frame[columns.subject], frame[columns.item], frame[score])
    if totals is not None:
        masks.append(~totals)
        notes.append(f"{counted(totals.sum(), 'row')} of totals left out")
    splits = find_name(list(frame.columns), ("split",))
    if options.split and splits is None:
        raise DataError("this table has no column 'split'; drop `split` (--split).")
    for role, name in (("metric", columns.metric), ("split", splits)):
        if name is not None and (wanted := getattr(options, role)) is not None:
            labels = frame[name].astype("category").map(str)
            for absent in set(wanted) - set(labels.unique()):
                present = listed(labels.unique(), 12)
                is_other = role == "split" and not labels.isin(wanted).any()
                fault = OtherSplitError if is_other else DataError
                raise fault(f"there is no {role} {quoted(absent)}; use one of {present}.")
            masks.append(labels.isin(wanted).to_numpy())
    return np.flatnonzero(np.all(masks, 0)) if masks else slice(None)


def interpret_long(
    grid: Grid, found: Roles, options: Options, rules: Rules, owner: str | None
) -> tuple[Parts, LongRows]:
    metrics, notes = options.metric, []
    chosen, scores = {}, _score_columns(grid, found, metrics, options.item_columns)
    if (
        found["subject"] is None
        and owner is not None
        and _is_one_subject(grid, found, options.overlap)
    ):
        owners = np.full(len(grid.columns[0]), owner, object)
        grid = grid._replace(header=[*grid.header, "subject"], columns=[*grid.columns, owners])
        found = {**found, "subject": "subject"}
        notes.append("no subject column, so each file is a subject, named by its path")
    for role, name in found.items():
        if (name is None and role not in ("subject", "item", "score")) or (
            role == "score" and scores
        ):
            continue
        if name is None or name not in grid.header:
            raise DataError(
                f"the header of this long table has no {role} column {quoted(name or role)}; if it "
                f"is one of {listed(grid.header, 12)}, name it with `{role}=` (--{role})"
                f"{_OTHER_REMEDIES.get(role, '')}."
            )
        chosen[role] = name
    used = [*chosen.values(), *scores]
    others = [x for x in grid.header if x not in used and grid.header.count(x) == 1 and x.strip()]
    frame = pd.DataFrame({name: grid.series(name) for name in used + others}, copy=False)
    columns = Columns(**({"score": scores} | chosen))  # type: ignore[arg-type]
    positions = _wanted_rows(frame, columns, options, notes)
    frame, place = frame.iloc[positions], grid.row
    if not isinstance(positions, slice):
        place = lambda row: grid.row(int(positions[row]))  # noqa: E731
    parts, rows = parse_long(frame, columns, place, rules)
    used += [x for x in others if x not in rows.unused]
    if kept := [x for x in others if x in parts.items]:
        values = {
            x: typed(parts.items[x].to_numpy(object))
            for x in kept
            if not holds_ids(x, options.cluster) and plain_name(x) not in QUESTION_NAMES
        }
        parts = parts._replace(items=parts.items.assign(**values))
        notes.append(f"columns kept as item metadata: {listed(kept)}")

    notes += [GUESSED] if bool(scores) and metrics is None else []
    if guessed := [
        f"{role} from {quoted(x)}"
        for role, x in chosen.items()
        if plain_name(x) not in (role, "model", "subject")
    ]:
        notes.append(", ".join(guessed))
    if unused := [x for x in grid.header if plain_name(x) not in INDEX_NAMES and x not in used]:
        notes.append(f"columns not used: {listed(unused)}")
        repeats = any("repeated row" in note for note in parts.notes)
        if repeats and not rows.has_trial_numbers:
            warn(
                f"Rows of one subject and item were merged as repeated trials. If {listed(unused)} "
                "tells different systems or scorings apart, name it as the subject or keep one.",
                UserWarning,
            )
    return parts._replace(notes=(*notes, *parts.notes)), rows
