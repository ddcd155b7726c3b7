"""Covariates from metadata: numbers, dates, categories, vectors, and formulas over them."""

import re
from collections.abc import Collection, Container, Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from jirt.data import formulas
from jirt.data.features import vectors
from jirt.data.metadata import as_numbers, column_of, present
from jirt.support.errors import DataError, located
from jirt.support.text import counted, listed, quoted

MOST_COLUMNS = 4096
_MANY_LEVELS = 10
_NO_CATEGORY = (
    "every {} has its own value, so none says anything of another. Write dates as YYYY-MM-DD; "
    "embed text, and attach it as a column of arrays."
)
_VECTOR = re.compile(r"\[[\d\s.,eE+-]*\]")  # as pandas writes a list or an array to CSV


class Term(NamedTuple):
    name: str
    kind: Literal["number", "category", "vector"]
    labels: list[str]
    values: np.ndarray  # units by labels; a category has a column of 0 and 1 for each level


def terms_of(
    metadata: pd.DataFrame, asked: Collection[str], known: Container[str] = ()
) -> list[Term]:
    """Each is the name of a column, which is then never parsed, or else a formula.

    A `known` term has been checked on all the data, and in a part of them may tell nothing.
    """
    found: dict[str, Term] = {}
    width = 0
    # A header written as "a, b" leaves a space before each name.
    metadata = metadata.rename(
        columns=lambda x: x if x in asked or x.strip() in metadata else x.strip()
    )
    for text in asked:
        with located(f"{metadata.index.name} covariate {quoted(text)}"):
            for term in _read(metadata, text):
                if term.name not in known:
                    _check_use(term, str(metadata.index.name))
                width += 0 if term.name in found else len(term.labels)
                _check_width(width)
                found[term.name] = term
    return list(found.values())


def _check_use(term: Term, role: str) -> None:
    if (term.values == term.values[:1]).all():
        raise DataError(f"every {role} has the same value, so it explains nothing; leave it out.")
    if term.kind == "category" and len(term.labels) == len(term.values):
        raise DataError(_NO_CATEGORY.format(role))


def _check_width(width: float) -> None:
    if width > MOST_COLUMNS:
        raise DataError(
            f"that makes {width:,.0f} columns, and the limit is {MOST_COLUMNS:,}; merge rare "
            "categories, or keep a vector's principal components."
        )


def _read(metadata: pd.DataFrame, text: str) -> Iterator[Term]:
    if text in metadata.columns:
        yield _from_column(metadata[text])
        return
    if (formula := formulas.parse(text)) is None:
        raise DataError(
            f"there is no such column (there are {listed(metadata.columns, 12) or 'none'}), nor "
            f"is it a term: {formulas.SYNTAX}."
        )
    given = {name: _complete(column_of(metadata, x)) for name, x in formula.columns.items()}
    for column in filter(_holds_vectors, given.values()):
        raise DataError(f"the column {quoted(column.name)} holds vectors; name it by itself.")
    frame = pd.DataFrame({k: _typed(x, k in formula.categorical) for k, x in given.items()})
    for name in formula.numeric:
        if frame[name].dtype == "category":
            raise DataError(
                f"the column {quoted(given[name].name)} has {listed(frame[name].cat.categories, 3)}"
                ", where the term needs numbers; recode it."
            )
    _check_width(np.prod(frame.select_dtypes("category").nunique().to_numpy(float)))
    for name, columns in formula.evaluate(frame):
        values = columns.to_numpy(float)
        if (bad := ~np.isfinite(values).all(1)).any():
            own = " and ".join(f"{x.name} = {quoted(x[bad].iloc[0])}" for x in given.values())
            raise DataError(
                f"{metadata.index.name} {quoted(metadata.index[bad][0])} has {own}, for which the "
                "term has no finite value; correct it, or shift the term, as in log(x + 1)."
            )
        used = values.any(0) | (values.shape[1] == 1)  # Not every pair of levels occurs.
        values, labels = values[:, used], list(columns.columns[used])
        is_category = np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all()
        kind = "number" if len(labels) == 1 else "category" if is_category else "vector"
        yield Term(name, kind, labels, values)  # type: ignore[arg-type]


def _from_column(column: pd.Series) -> Term:
    name, column = str(column.name), _complete(column)
    if all(isinstance(x, str) and _VECTOR.fullmatch(x) for x in column):
        column = _written_vectors(column)
    if _holds_vectors(column):
        values = vectors(column)
        _refuse_gaps(column, np.isnan(values).any(1))
        return Term(name, "vector", [f"{name}[{k}]" for k in range(values.shape[1])], values)
    if (typed := _typed(column)).dtype != "category":
        return Term(name, "number", [str(typed.name)], typed.to_numpy()[:, None])
    if len(typed.cat.categories) == len(typed) > MOST_COLUMNS:
        raise DataError(_NO_CATEGORY.format(column.index.name))
    _check_width(len(typed.cat.categories))
    levels = pd.get_dummies(typed)
    return Term(name, "category", [f"{name}[{x}]" for x in levels], levels.to_numpy(np.float32))


def _written_vectors(column: pd.Series) -> pd.Series:
    try:
        return column.astype(object).map(
            lambda x: np.array(x[1:-1].replace(",", " ").split(), float)
        )
    except ValueError:
        raise DataError(
            f"its vectors were cut short or not read, as in {quoted(column.iloc[0], 30)}; save "
            "them as lists of floats, in Parquet or CSV."
        ) from None


def _holds_vectors(column: pd.Series) -> bool:
    return any(map(pd.api.types.is_list_like, column)) if column.dtype.kind == "O" else False


def _complete(column: pd.Series) -> pd.Series:
    is_text = column.dtype.kind == "O" and not _holds_vectors(column)
    _refuse_gaps(column, (present(column) if is_text else column).isna().to_numpy())
    return column


def _refuse_gaps(column: pd.Series, gaps: np.ndarray) -> None:
    if gaps.any():
        which = counted(int(gaps.sum()), str(column.index.name))
        raise DataError(
            f"the column {quoted(column.name)} has no value for {which} "
            f"({listed(column.index[gaps], 3)}); fill them in, numbers with their median "
            "and words with 'unknown', say, or leave them out."
        )


def _typed(column: pd.Series, is_categorical: bool = False) -> pd.Series:
    """Floats, or categories in the order of their names."""
    is_declared = is_categorical or column.dtype == "category"
    remedy = f"correct it, or write C({column.name}) if those are categories"
    if not is_declared and (numbers := as_numbers(column, remedy)) is not None:
        return numbers
    levels = column.astype(str).str.normalize("NFKC").str.strip().astype(object).astype("category")
    names = levels.cat.categories
    numerals = names[names.str.fullmatch(r"[-+$]?\d[\d\s.,/:%-]*")]
    if not is_declared and len(numerals) > max(_MANY_LEVELS, len(names) / 2):
        odd = names[pd.to_numeric(names, errors="coerce").isna()]
        raise DataError(
            f"the column {quoted(column.name)} looks like numbers or dates, but has "
            f"{listed(odd, 3)}, and numbers are written as 1234.5 and dates as YYYY-MM-DD; "
            f"{remedy}."
        )
    return levels
