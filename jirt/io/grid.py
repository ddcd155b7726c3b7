"""A table as a reader found it, before anything is known of its meaning."""

from typing import NamedTuple

import numpy as np

from jirt.data.ids import Place


class Grid(NamedTuple):
    header: list[str]  # names may be blank, or repeat
    columns: list[np.ndarray]
    row: Place
    notes: tuple[str, ...] = ()
