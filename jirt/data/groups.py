"""Benchmarks and topics. An item id that is used in several of them is several items."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jirt.data.ids import Place, codes_of, is_blank, unique_ids
from jirt.support.errors import DataError, warn
from jirt.support.text import quoted

ROLES = ("benchmark", "topic")


def group_items(
    item_codes: np.ndarray, items: pd.DataFrame, labels: pd.Series, role: str, row: Place
) -> tuple[np.ndarray, pd.DataFrame]:
    """Split the items by each row's group, and note the group. Ids may repeat until `qualify`."""
    codes, distinct = codes_of(labels)
    names = np.array([None if is_blank(x) else str(x) for x in distinct], object)
    own = np.zeros(len(items), codes.dtype)
    own[item_codes] = codes
    if (own[item_codes] == codes).all():
        return item_codes, items.assign(**{role: names[own].tolist()})
    item_codes, blank = item_codes.astype(np.intp), pd.isna(names)[codes]
    # A row without a group is in the one that the item's other rows name.
    named = np.full(len(items), codes[blank.argmax()])
    named[item_codes[~blank]] = codes[~blank]
    several = np.isin(item_codes, item_codes[~blank & (codes != named[item_codes])])
    if (blank & several).any():
        first = int((blank & several).argmax())
        raise DataError(
            f"{row(first)} has no {role}, and the item id {quoted(items.index[item_codes[first]])} "
            "is used in several; fill it in."
        )
    pair_codes, pairs = pd.factorize(
        item_codes * len(names) + np.where(blank, named[item_codes], codes)
    )
    members, groups = np.divmod(pairs, len(names))
    return pair_codes, items.iloc[members].assign(**{role: names[groups].tolist()})


def qualify(tables: Sequence[pd.DataFrame]) -> tuple[list[pd.DataFrame], tuple[str, ...]]:
    """Where an id is in several groups, in any of the tables, prefix every id with its group."""
    tables, notes = list(tables), []
    if len(tables) == 1 and tables[0].index.is_unique:
        return tables, ()
    for role in ROLES:
        grouped = [table[role].dropna() for table in tables if role in table.columns]
        if not grouped:
            continue
        uses = pd.concat(grouped).groupby(level=0, sort=False).nunique()
        if (uses > 1).any():
            notes.append(
                f"the item id {quoted(uses.idxmax())} is used in more than one {role}, "
                f"so each item id now starts with its {role} and a slash"
            )
            warn(notes[-1], UserWarning)
            tables = [
                _prefixed(table, role) if role in table.columns else table for table in tables
            ]
    return [
        x.set_axis(unique_ids(x.index, "item", lambda k: f"item {k + 1}")) for x in tables
    ], tuple(notes)


def _prefixed(items: pd.DataFrame, role: str) -> pd.DataFrame:
    return items.set_axis(
        [x if pd.isna(group) else f"{group}/{x}" for x, group in items[role].items()]
    )
