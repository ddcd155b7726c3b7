"""Tables that describe subjects or items."""

import numpy as np
import pandas as pd

from jirt.data.comparisons import Comparisons
from jirt.data.ids import unique_ids
from jirt.data.item_columns import CLUSTER_NAMES
from jirt.data.metric_columns import INDEX_NAMES, plain_name
from jirt.data.responses import Responses, parts_of
from jirt.data.scores import as_number, to_numbers
from jirt.data.sources import annotate_each
from jirt.io.grid import Grid, find_name
from jirt.io.names import ROLE_NAMES
from jirt.support.errors import DataError
from jirt.support.text import counted, encodable, listed

Data = Responses | Comparisons

_FLAGS = {"true": True, "false": False}
_TEXT_COLUMNS = ("benchmark", "topic", "cluster", "text", "key")


def holds_ids(name: str, cluster: str | None) -> bool:
    """Those of clusters stay text: as numbers, long ones would merge, and 1.1 with 1.10."""
    return plain_name(name) in (*CLUSTER_NAMES, plain_name(cluster or ""))


def interpret_metadata(grid: Grid, role: str, cluster: str | None = None) -> pd.DataFrame:
    """Index the table by the column with the role's name, or else by its first."""
    if not grid.header:
        raise DataError(f"the table is empty; give a column of {role} ids.")
    usual = [x for x in ROLE_NAMES[role] if x != "question"]
    name = find_name(grid.header, [*usual, "id", "name"])
    if name is None and len(grid.header) == 1:  # A bare list, whose first line is an id too.
        labels = [grid.header[0], *grid.columns[0]]
        return pd.DataFrame(index=unique_ids(labels, role, lambda k: f"entry {k + 1}"))
    name = grid.header[0] if name is None else name
    columns = {
        plain_name(x) if plain_name(x) in _TEXT_COLUMNS else x: grid.series(x).to_numpy()
        for x in grid.header
        if x != name and plain_name(x) not in INDEX_NAMES
    }
    return pd.DataFrame(
        {
            x: _texts(y) if x in _TEXT_COLUMNS or holds_ids(x, cluster) else typed(y)
            for x, y in columns.items()
        },
        index=unique_ids(grid.series(name), role, grid.row),
    )


def annotated(sources: list[Data], frames: dict[str, pd.DataFrame]) -> list[Data]:
    """Attach each frame wherever its ids are, and say which ids it lacks."""
    sources = annotate_each(sources, dict(frames))
    for role, frame in frames.items():
        for k, source in enumerate(sources):
            ids = getattr(source, role)
            if 0 < len(absent := ids[~ids.isin(frame.index)]) < len(ids):
                lacking = counted(len(absent), role.removesuffix("s"))
                sources[k] = changed(source, f"no metadata for {lacking}: {listed(absent, 3)}")
    return sources


def changed(data: Data, *notes: str, **fields: pd.DataFrame) -> Data:
    """With more notes, and any new frames of metadata."""
    contents = parts_of(data) if isinstance(data, Responses) else data._contents
    notes = (*contents.notes, *map(encodable, notes))
    return type(data)(contents._replace(notes=notes, **fields))  # type: ignore[arg-type]


def typed(column: np.ndarray) -> object:
    """Numbers or booleans where every value is one, and otherwise text. Vectors stay."""
    if column.dtype != object or any(isinstance(x, np.ndarray) for x in column):
        return column
    texts = _texts(column)
    missing = [x is None or np.isnan(as_number(x)) for x in texts]
    present = [str(x) for x, gap in zip(texts, missing, strict=True) if not gap]
    if present and all(x.strip().lower() in _FLAGS for x in present):
        return pd.array([_FLAGS.get(str(x).strip().lower()) for x in texts], "boolean")
    # Words such as "yes" stay words, and codes such as 007 stay codes.
    if present and all(_has_digits(x) for x in present):
        try:
            numbers = to_numbers(np.array(texts, object), str)
        except DataError:
            return texts
        whole = not any(missing) and all(x.strip().isdigit() and len(x) < 16 for x in present)
        return numbers.astype(np.int64) if whole else numbers
    return texts


def _has_digits(text: str) -> bool:
    return any(map(str.isdigit, text)) and not (text[0] == "0" and text[1:2].isdigit())


def _texts(column: np.ndarray) -> list[str | None]:
    return [None if pd.isna(x) is True or not str(x).strip() else str(x) for x in column]
