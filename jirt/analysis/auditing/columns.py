"""Metadata that an analysis is asked about: by the name of a column, or given outright."""

from collections.abc import Mapping

import pandas as pd

from jirt.data.metadata import attach
from jirt.support.errors import DataError
from jirt.support.text import listed, quoted


def column_of(metadata: pd.DataFrame, asked: object) -> pd.Series:
    role = metadata.index.name
    if isinstance(asked, Mapping | pd.Series):
        given = pd.Series(asked)
        name = "group" if given.name is None else str(given.name)
        return attach(metadata[[]], given.rename(name).rename_axis(role))[name]
    if not isinstance(asked, str):
        raise DataError(f"got a {type(asked).__name__}; name a column, or pass a Series by {role}.")
    if asked not in metadata.columns:
        present = f"it has {listed(metadata.columns, 12)}" if metadata.shape[1] else "it is empty"
        raise DataError(
            f"there is no column {quoted(asked)} in the {role} metadata ({present}); attach it "
            f"with annotate({role}s=...), or with --{role}s FILE."
        )
    return metadata[asked]
