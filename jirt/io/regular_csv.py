"""pandas' parser, for the large CSV file in which every row is an ordinary one."""

import io
from typing import Any

import numpy as np
import pandas as pd

from jirt.io.grid import arrow_text
from jirt.io.streams import BLOCK
from jirt.support.text import FORMULA_START

_FIELDS_AT_ONCE = 2**22
_PROBED = 20
_LONGEST_ID = 100


def regular_columns(
    raw: bytes, start: int, delimiter: str, header: list[str], sample: list[list[str]]
) -> list[Any] | None:
    """The columns of the rows from byte `start` on, or None if any row needs a closer look."""
    if not sample or any(len(row) != len(header) for row in sample):
        return None
    coded = [not _seldom_repeats(values) for values in zip(*sample, strict=True)]
    try:
        pieces = _parse(raw, start, delimiter, coded)
    except ValueError:
        return None
    columns, quoted_delimiters = list(map(_as_column, pieces)), 0
    if raw.find(b'"', start) >= 0:
        # pandas lets an unclosed quote swallow the rows after it.
        texts = list(map(_entries, pieces))
        if any(_holds(x, "\r\n") for x in texts):
            return None
        holders = (x for x, y in zip(columns, texts, strict=True) if _holds(y, delimiter))
        quoted_delimiters = sum(_count_inside(x, delimiter) for x in holders)
    # It also fills up a row that is short.
    expected = len(columns[0]) * (len(header) - 1) + quoted_delimiters
    if _count_bytes(raw, start, delimiter) != expected:
        return None
    repeats_header = header[0] and (_texts(columns[0]) == header[0]).any()
    return None if repeats_header or _has_bare_row(columns) else columns


def _parse(raw: bytes, start: int, delimiter: str, coded: list[bool]) -> list[Any]:
    """Arrow columns, of which the `coded` have a dictionary for each block of rows."""
    import pyarrow as pa

    source = io.BytesIO(raw)
    source.seek(start)
    pieces: list[list[Any]] = [[] for _ in coded]
    with pd.read_csv(
        source,
        sep=delimiter,
        header=None,
        dtype=pd.ArrowDtype(pa.large_string()),
        na_filter=False,
        chunksize=_FIELDS_AT_ONCE // len(coded),
    ) as blocks:
        for block in blocks:
            for own, (_, texts), is_coded in zip(pieces, block.items(), coded, strict=True):
                column = pa.chunked_array(pa.array(texts.array))
                own += map(_coded, column.chunks) if is_coded else column.chunks
    return list(map(pa.chunked_array, pieces))


def _coded(texts: Any) -> Any:
    """A table is usually sorted by some column, and there only each run's text is hashed."""
    import pyarrow as pa
    from pyarrow import compute

    if len(texts[:_PROBED].unique()) > 1:
        return texts.dictionary_encode()
    runs = compute.run_end_encode(texts)
    coded = runs.values.dictionary_encode()
    codes = np.repeat(coded.indices, np.diff(runs.run_ends, prepend=0))
    return pa.DictionaryArray.from_arrays(codes, coded.dictionary, safe=False)


def _count_bytes(raw: bytes, start: int, character: str) -> int:
    codes = np.frombuffer(raw, np.uint8)
    blocks = (codes[k : k + BLOCK] for k in range(start, len(codes), BLOCK))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def _holds(texts: Any, characters: str) -> bool:
    """Searching all the bytes of Arrow's texts at once is far quicker than searching each."""
    blocks = (bytes(chunk.buffers()[2] or b"") for chunk in texts.chunks)
    return any(x.encode() in block for block in blocks for x in characters)


def _count_inside(column: Any, character: str) -> int:
    counts = _texts(column).str.count(f"\\x{ord(character):02x}").to_numpy(int)
    if isinstance(column, pd.Categorical):
        counts = counts[column.codes]
    return int(counts.sum())


def _seldom_repeats(values: tuple[str, ...]) -> bool:
    """Continuous scores and answers would make dictionaries as long as their columns."""
    fractions = {x for x in values if "." in x and x.lstrip("-").replace(".", "", 1).isdigit()}
    return 2 * len(fractions) > len(values) or sum(map(len, values)) > _LONGEST_ID * len(values)


def _entries(column: Any) -> Any:
    """The texts of an Arrow column, or of its blocks' dictionaries."""
    import pyarrow as pa

    return pa.chunked_array([getattr(chunk, "dictionary", chunk) for chunk in column.chunks])


def _as_column(column: Any) -> Any:
    from pyarrow import compute, types

    def unguarded(texts: Any) -> Any:
        if _holds(texts, "'"):
            return compute.replace_substring_regex(texts, f"^'({FORMULA_START})", r"\1")
        return texts

    if not types.is_dictionary(column.type):
        return arrow_text(unguarded(column))
    # Each block has a dictionary of its own; one pass over those joins them.
    places, texts = pd.factorize(arrow_text(unguarded(_entries(column))))
    places = places.astype(np.min_scalar_type(-len(texts) - 1))
    starts = np.cumsum([0, *(len(chunk.dictionary) for chunk in column.chunks)])
    codes = [places[k:].take(x.indices) for k, x in zip(starts, column.chunks, strict=False)]
    return pd.Categorical.from_codes(np.concatenate(codes), pd.Index(texts), validate=False)


def _texts(column: Any) -> pd.Series:
    return pd.Series(getattr(column, "categories", column), copy=False)


def _has_bare_row(columns: list[Any]) -> bool:
    """Whether some row is blank, or has only its first field."""
    bare = np.True_
    for column in sorted(columns[1:] or columns, key=lambda x: len(_texts(x))):
        texts = _texts(column)
        blank = ((texts == "") | texts.str.isspace()).to_numpy(bool)
        if not blank.any():
            return False
        bare = bare & (blank[column.codes] if isinstance(column, pd.Categorical) else blank)
    return bool(bare.any())
