"""A table as a reader found it, before anything is known of its meaning."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.data.ids import Place
from jirt.support.errors import DataError
from jirt.support.text import quoted


class Grid(NamedTuple):
    header: list[str]  # names may be blank, or repeat
    columns: list[np.ndarray]
    row: Place
    notes: tuple[str, ...] = ()

    def series(self, name: str) -> pd.Series:
        if self.header.count(name) > 1:
            raise DataError(f"several columns are named {quoted(name)}; rename all but one.")
        return pd.Series(self.columns[self.header.index(name)])
