"""Work out whether a table is wide or long, and which column means what."""

import numpy as np
import pandas as pd

from jirt.data.item_columns import CLUSTER_NAMES, TURN_NAMES
from jirt.data.long_rows import LongRows
from jirt.data.metric_columns import (
    is_metric,
    numbers_trials,
    plain_name,
)
from jirt.data.parts import Parts
from jirt.data.repeats import run_columns
from jirt.data.scores import roughly_numbers
from jirt.data.tables import subject_is_topic
from jirt.io.grid import Grid, find_name
from jirt.io.long import Roles, interpret_long
from jirt.io.names import (
    COUNT_NAMES,
    LAST_ITEM_NAMES,
    LAST_SCORE_NAMES,
    OUT_OF_NAMES,
    ROLE_NAMES,
    SUCCESS_NAMES,
)
from jirt.io.options import Options
from jirt.io.wide import interpret_wide
from jirt.support.errors import DataError
from jirt.support.text import quoted

_NAMED_ROLES = ("subject", "item", "score", "trials", "benchmark")


def interpret(grid: Grid, options: Options, owner: str | None) -> tuple[Parts, LongRows | None]:
    """`owner` is the subject of a table that names none, if its file has a name."""
    grid = without_padding(grid)
    asked = options.given("item", "score", "successes", "trials", "benchmark", "metric")
    if options.transpose and asked == ["item"]:
        asked = []
    if (options.layout == "wide" or options.transpose) and asked:
        raise DataError(f"a wide table has no `{asked[0]}` column to name; drop that option.")
    named = {role: getattr(options, role) for role in _NAMED_ROLES}
    named["score"] = options.score or options.successes
    free = [name for name in grid.header if name not in named.values()]
    found = {role: named.get(role) or find_name(free, names) for role, names in ROLE_NAMES.items()}
    if options.score and options.metric is not None and found["metric"] is None:
        raise DataError("this table has no `metric` column; give `score` or `metric`, not both.")
    guessing = options.layout is None and not options.transpose
    if options.layout == "long" or asked or (guessing and _looks_long(grid, found)):
        found["item"] = found["item"] or find_name(free, LAST_ITEM_NAMES)
        if find_name(free, TURN_NAMES):
            found["item"] = found["item"] or find_name(free, CLUSTER_NAMES)
        if options.metric is None or found["metric"]:
            found["score"] = found["score"] or find_name(free, LAST_SCORE_NAMES)
        is_count = not options.score and _find_successes(grid, free, found, options)
        by_benchmark = found["item"] is None and _scores_benchmarks(grid, found, options)
        if by_benchmark:
            found["item"], found["benchmark"] = found["benchmark"], None
        if found["score"] is None:  # Among columns of metrics, Inspect has one named "choice".
            found["choice"] = None
        if not options.text or found["text"] == found["item"]:
            found["text"] = None
        if not options.text and not found["choice"]:
            found["key"] = None
        rules = options.rules._replace(successes=is_count, item_scales=by_benchmark)
        parts, rows = interpret_long(grid, found | _topic(grid, free, found), options, rules, owner)
    else:
        parts, rows = interpret_wide(grid, options), None
    return parts._replace(notes=grid.notes + parts.notes), rows


def _looks_long(grid: Grid, found: Roles) -> bool:
    scored = found["score"] or find_name(grid.header, (*LAST_SCORE_NAMES, *SUCCESS_NAMES))
    if found["item"]:
        return bool(found["subject"] or scored or any(map(is_metric, grid.header)))
    if found["subject"] is None and found["benchmark"] and scored:
        return True
    if found["subject"] is None:  # Beside right and wrong answers, ids are those of items.
        ids = find_name(grid.header, LAST_ITEM_NAMES)
        return bool(ids and scored and np.isin(_first_numbers(grid, scored), (0, 1)).all())
    if found["benchmark"] and scored:  # as where each subject has one further benchmark
        others = (x for x in grid.header if x not in (*found.values(), scored))
        if not any(grid.header.count(x) > 1 or _holds_numbers(grid, x) for x in others):
            return True
    repeats = grid.column(found["subject"]).duplicated().any()
    return bool(repeats and (scored or found["benchmark"] or find_name(grid.header, ("id",))))


def _scores_benchmarks(grid: Grid, found: Roles, options: Options) -> bool:
    """Whether a row is a whole benchmark, and no item under some unknown heading."""
    keys = [found[x] for x in ("subject", "benchmark", "metric")] + run_columns(grid.header)
    keys += filter(numbers_trials, grid.header)
    if found["benchmark"] not in grid.header:
        return False
    frame = pd.DataFrame({x: grid.series(str(x)) for x in keys if x in grid.header})
    return options.overlap is not None or not frame.astype(str).duplicated().any()


def _holds_numbers(grid: Grid, name: str) -> bool:
    return bool(pd.to_numeric(grid.column(name).iloc[:100].astype(str), errors="coerce").count())


def _first_numbers(grid: Grid, name: str) -> np.ndarray:
    numbers = roughly_numbers(grid.column(name).iloc[:10_000].drop_duplicates())
    return numbers[~np.isnan(numbers)]


def _find_successes(
    grid: Grid, free: list[str], found: dict[str, str | None], options: Options
) -> bool:
    """Whether the scores are successes out of trials; if so, both go into `found`."""
    name = options.successes or (None if found["score"] else find_name(free, SUCCESS_NAMES))
    trials = found["trials"] or find_name(free, OUT_OF_NAMES)
    if name is None and trials and plain_name(score := found["score"]) in COUNT_NAMES:
        numbers = _first_numbers(grid, score or "")
        is_whole = (numbers == numbers.round()).all()
        name = score if is_whole and (numbers > 1).any() else None
        is_doubtful = is_whole and name is None and 1 in numbers and found["trials"]
        if is_doubtful and (_first_numbers(grid, trials) > 1).any():
            raise DataError(
                f"a 1 under {quoted(score)} could be one of the {quoted(trials)}, or all of them; "
                "name that column with `successes=` (--successes) for a count, or with `score=` "
                "(--score) for a mean."
            )
    if options.successes and trials is None:
        raise DataError("successes need the number of their trials; name it with `trials=`.")
    if name is None or trials is None:
        return False
    found.update(score=name, trials=trials)
    return True


def _topic(grid: Grid, free: list[str], found: Roles) -> dict[str, str | None]:
    """The roles that change where a `subject` column turns out to be the item's topic."""
    topic = find_name(free, ("subject",))
    if topic != found["subject"]:
        return {"topic": topic}
    model = find_name(free, (name for name in ROLE_NAMES["subject"] if "subject" not in name))
    if (
        topic
        and model
        and subject_is_topic(*(grid.column(x) for x in (topic, found["item"], model)))
    ):
        return {"subject": model, "topic": topic}
    return {}


def without_padding(grid: Grid) -> Grid:
    """Drop the columns that have neither a name nor a value."""
    kept = [
        (name, column)
        for name, column in zip(grid.header, grid.columns, strict=True)
        if name.strip() or _has_values(column[:10]) or _has_values(pd.unique(column))
    ]
    return grid._replace(header=[name for name, _ in kept], columns=[column for _, column in kept])


def _has_values(values: np.ndarray) -> bool:
    return any(str(value).strip() for value in values)
