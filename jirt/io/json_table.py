"""Tables as a JSON array of objects, or as JSON Lines."""

import json
from pathlib import Path

import pandas as pd

from jirt.data.tables import row_number
from jirt.io.delimited import _decode, _unzip
from jirt.io.grid import Grid
from jirt.support.errors import DataError


def read_json_table(path: Path) -> Grid:
    text, notes = _decode(_unzip(path.read_bytes()))
    is_array = text.lstrip().startswith("[")
    rows: list[object] = []
    for number, piece in enumerate([text] if is_array else text.split("\n")):
        try:
            rows += json.loads(piece) if is_array else [json.loads(piece)] if piece.strip() else []
        except json.JSONDecodeError as error:
            raise DataError(f"line {number + error.lineno}: {error.msg}; mend the JSON.") from None
    if not rows or not all(isinstance(row, dict) for row in rows):
        raise DataError("this JSON is no table; give an object for each row.")
    frame = pd.DataFrame(rows, dtype=object)
    return Grid(list(frame), [frame[x].to_numpy() for x in frame], row_number, tuple(notes))
