"""Columns that group the items: which of a long table's to keep, and which make the clusters."""

import hashlib
import re
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from jirt.data.ids import Place, is_blank
from jirt.data.metric_columns import INDEX_NAMES, is_bookkeeping, numbers_trials, plain_name
from jirt.data.sampling import CLUSTER, group_codes
from jirt.support.errors import DataError
from jirt.support.text import listed, quoted

_SHARED = ("conversation", "conv", "dialogue", "dialog", "passage", "context", "paragraph")
_SHARED += ("article", "story", "narrative", "document")  # type: ignore[assignment]
# The likeliest first.
CLUSTER_NAMES = (
    *(CLUSTER, "cluster_id"),
    *(f"{name}_{end}" for name in _SHARED for end in ("id", "hash")),
    *("passage", "flores_passage", "context", "paragraph", "article", "story", "narrative"),
    "conversation",
)
TURN_NAMES = ("turn", "turn_id", "turn_index", "turn_number")
QUESTION_NAMES = ("question_id", "qid")
_TOPIC_NAMES = ("topic", "category", "domain", "subset", "level", "difficulty", "language", "repo")
_GROUP_WORDS = ("benchmark", "subject", *_TOPIC_NAMES, "family", "skill", "type", "source", "time")
_ANSWER_WORDS = {
    "answer",
    "correct",
    "expected",
    "gold",
    "key",
    "label",
    "solution",
    "target",
    "true",
}
_CONTENT = re.compile(
    r"text|question|problem|prompt|input|key|solution|expected|reference|(ground_)?truth"
)
_LONGEST_ID, _LONGEST_PHRASE, _LONGEST_TOPIC, _SHORTEST_CONTEXT = 80, 20, 50, 40
_SLIPS = 0.05  # the share of the rows, or of the cells, that may break a rule
_MANY_CLUSTERS, _LARGE_CLUSTER, _FIRST_ITEMS = 20, 50, 64


def as_label(value: object) -> str | None:
    """A cluster's name. A text stands as its digest, so that a saved fit does not hold it."""
    if is_blank(value):
        return None
    text = _plain_number(value).strip()
    if len(text) <= (
        _LONGEST_PHRASE if re.search(r"\s", text) or not text.isascii() else _LONGEST_ID
    ):
        return text
    return f"text {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"


def _plain_number(value: object) -> str:
    """A blank in a column of whole numbers makes floats of them."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def is_context(value: object) -> bool:
    """A column ``context`` may also be a length, or a word such as "long"."""
    return isinstance(value, str) and (len(value) >= _SHORTEST_CONTEXT or value[:5] == "text ")


def are_clusters(labels: pd.Series) -> bool:
    """Whether a guessed column groups the items as passages do. A few large groups are topics."""
    sizes = np.bincount(group_codes(labels))
    return 1 < len(sizes) < len(labels) and (
        len(sizes) >= _MANY_CLUSTERS or sizes.mean() <= _LARGE_CLUSTER
    )


def may_group(name: Hashable, one_subject: bool) -> bool:
    """With one subject, nothing but its name tells an item's column from a response's."""
    plain = plain_name(name)
    if plain in (*CLUSTER_NAMES, *TURN_NAMES, *QUESTION_NAMES, *_TOPIC_NAMES):
        return True
    if one_subject or plain in INDEX_NAMES or numbers_trials(name) or _CONTENT.fullmatch(plain):
        return False
    return plain.endswith("_id") or not is_bookkeeping(name)


def _by_item(column: pd.Series, item_codes: np.ndarray, items: int) -> tuple[list, np.ndarray]:
    """Each item's first value, without spaces around it; and the rows that have another."""
    codes, distinct = pd.factorize(column)
    values = [None if is_blank(x) else x.strip() if isinstance(x, str) else x for x in distinct]
    same, values = pd.factorize(np.fromiter([*values, None], object))
    rows = np.flatnonzero((codes := same[codes]) >= 0)
    first = np.full(items, -1)
    first[item_codes[rows[::-1]]] = codes[rows[::-1]]
    return [values[k] if k >= 0 else None for k in first], rows[
        codes[rows] != first[item_codes[rows]]
    ]


def item_column(
    column: pd.Series, item_codes: np.ndarray, ids: pd.Index, row: Place, asked: bool
) -> list | None:
    """Each item's value. Unless it was `asked` for, a column that groups no items gives None."""
    plain, early = plain_name(column.name), item_codes < _FIRST_ITEMS
    try:
        faults = _by_item(column[early], item_codes[early], len(ids))[1]
        if not asked and len(faults) > _SLIPS * early.sum():  # It describes the responses.
            return None
        values, faults = _by_item(column, item_codes, len(ids))
    except TypeError:  # Lists and dicts cannot be hashed.
        return None
    if len(faults) and asked:
        item = item_codes[faults[0]]
        raise DataError(
            f"{row(faults[0])}: the item {quoted(ids[item])} has both "
            f"{listed([values[item], column.iloc[faults[0]]])} in the column "
            f"{quoted(column.name)}; give each item one value, or different items different ids."
        )
    if plain in CLUSTER_NAMES:
        return list(map(as_label, values)) if len(faults) <= _SLIPS * len(column) else None
    distinct = set(values) - {None}
    if asked:
        return values
    if len(faults) or not distinct or max(len(str(x)) for x in distinct) > _LONGEST_TOPIC:
        return None
    return values if plain in _TOPIC_NAMES or 1 < len(distinct) <= len(ids) / 2 else None


def without_conflicts(
    tables: list[pd.DataFrame], asked: Iterable[str]
) -> tuple[list[pd.DataFrame], list[str]]:
    """A column on which files disagree describes their responses, and not the items."""
    names, conflicts = {plain_name(x) for x in asked}, []
    for name in dict.fromkeys(x for table in tables for x in table.columns):
        if plain_name(name) in names or may_group(name, one_subject=True):
            labels = pd.concat([x[name].dropna().map(_plain_number) for x in tables if name in x])
            if (labels.groupby(level=0).nunique() > 1).mean() > _SLIPS:
                conflicts.append(name)
    return [x.drop(columns=conflicts, errors="ignore") for x in tables], conflicts


def column_named(items: pd.DataFrame, name: object) -> str | None:
    """The item column of this name; or failing that, of this name in any case."""
    alike = (x for x in items.columns if plain_name(x) == plain_name(str(name)))
    return str(name) if str(name) in items else next(alike, None)


def topic_columns(items: pd.DataFrame) -> list[str]:
    """Those that are named as groups of items, the likeliest first. Any other might be the key."""
    found = []
    for name, values in items.items():
        parts, labels = set(plain_name(name).split("_")), values.dropna().astype(str)
        places = [k for k, x in enumerate(_GROUP_WORDS) if x in parts]
        is_few = 1 < labels.nunique() <= len(items) / 2 and labels.str.len().max() <= _LONGEST_ID
        if places and is_few and values.dtype.kind != "f" and not parts & _ANSWER_WORDS:
            found.append((places[0], str(name)))
    return [name for _, name in sorted(found)]


def split_turns(
    item_codes: np.ndarray,
    items: pd.DataFrame,
    subject_codes: np.ndarray,
    turns: pd.Series,
    trials: list[pd.Series],
) -> tuple[np.ndarray, pd.DataFrame] | None:
    """Where a subject has several turns on an item, each turn is an item, in that cluster.

    A column that counts the turns of an episode is no such thing: its cells lack a first turn, or
    their `trials` tell the rows apart already.
    """
    codes, names = pd.factorize(
        turns.astype(str).str.strip().str.removesuffix(".0").where(turns.notna(), "")
    )
    cells = pd.factorize(
        item_codes.astype(np.int64) * (int(subject_codes.max()) + 1) + subject_codes
    )[0]
    attempts = pd.DataFrame({k: np.asarray(x) for k, x in enumerate([cells, *trials])}).astype(str)
    present = np.bincount(pd.unique(cells * len(names) + codes) % len(names))
    is_counted = present.max() < (1 - _SLIPS) * (cells.max() + 1) or not attempts.duplicated().any()
    if is_counted or present.sum() == cells.max() + 1:
        return None
    item_codes, pairs = pd.factorize(item_codes.astype(np.int64) * len(names) + codes)
    whole, turn = items.iloc[pairs // len(names)], np.asarray(names, object)[pairs % len(names)]
    ids = [f"{x}/{k}" if k else x for x, k in zip(whole.index, turn, strict=True)]
    split = whole.set_axis(pd.Index(ids, name="item"))
    return item_codes, split.assign(question_id=whole.index.to_numpy(), turn=turn)


def _guesses(items: pd.DataFrame) -> Iterable[str]:
    names = {plain_name(x): x for x in items.columns}
    for plain in (*CLUSTER_NAMES, *(QUESTION_NAMES if names.keys() & TURN_NAMES else ())):
        labels = items[names[plain]].dropna() if plain in names else []
        if len(labels) and (plain != "context" or any(map(is_context, labels))):
            yield names[plain]


def with_clusters(items: pd.DataFrame, asked: Hashable | None) -> tuple[pd.DataFrame, list[str]]:
    """Set ``cluster`` from the column `asked` for, or from a usual one. "" asks for none."""
    if asked == "":
        return items.drop(columns=CLUSTER, errors="ignore"), []
    if asked is not None and column_named(items, asked) is None:
        raise DataError(
            f"cluster={quoted(asked)} is no column or field of the items, which have "
            f"{listed(items.columns, 12) or 'none'}; name one, or attach it with `items=`."
        )
    usable = (
        x for x in _guesses(items) if plain_name(x) == CLUSTER or are_clusters(_labels(items, x))
    )
    name = next(usable, None) if asked is None else column_named(items, asked)
    if name is None or name == CLUSTER:
        return items, []
    way_out = "; cluster='' turns them off" if asked is None else ""
    return items.assign(**{CLUSTER: _labels(items, name)}), [
        f"clusters from {quoted(name)}{way_out}"
    ]


def _labels(items: pd.DataFrame, name: str) -> pd.Series:
    """Each benchmark numbers its own passages and turns. Other columns may link benchmarks."""
    labels = items[name].astype(object).map(as_label)
    has_turns = name in QUESTION_NAMES and "turn" in items
    if "benchmark" not in items or not (plain_name(name) in CLUSTER_NAMES[2:] or has_turns):
        return labels
    own = zip(items["benchmark"], labels, strict=True)
    return pd.Series([None if pd.isna(y) else f"{x}/{y}" for x, y in own], items.index, object)
