"""Formulas over columns, such as ``log(minutes)`` or ``llm:scaffold``.

Formulaic would run any Python in a formula, and a formula can come from a saved fit. So it is
given only what has been checked here to be a little arithmetic on columns.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.support.errors import DataError
from jirt.support.text import quoted

_FUNCTIONS = {x: getattr(np, x) for x in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")}
_TRANSFORMS = ("C", "I", "poly")  # formulaic's own
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub)
_LONGEST, _MOST_FACTORS, _HIGHEST_POWER = 300, 4, 8
SYNTAX = (
    f"a term takes {', '.join([*_FUNCTIONS, *_TRANSFORMS])} and arithmetic within them, joins up "
    f"to {_MOST_FACTORS} factors by : or *, and has odd names in backticks"
)


class Formula(NamedTuple):
    text: str  # with a plain name for each one in backticks
    columns: dict[str, str]  # by their names in the text
    categorical: set[str]  # the names that stand in C()

    def evaluate(self, frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each term with its columns, from a frame with the text's names."""
        import formulaic

        def restored(name: object) -> str:
            return re.sub(r"_column_\d+", lambda x: self.columns.get(x[0], x[0]), str(name))

        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                matrix = formulaic.Formula(f"0 + {self.text}").get_model_matrix(
                    frame, context=_FUNCTIONS, ensure_full_rank=False, na_action="ignore"
                )
        except formulaic.errors.FormulaicError as error:
            cause = restored(error).split("\n")[0]
            raise DataError(f"{quoted(cause)}; give each function numbers.") from None
        for term, place in matrix.model_spec.term_slices.items():
            yield restored(term), pd.DataFrame(matrix).iloc[:, place].rename(columns=restored)


def parse(term: str) -> Formula | None:
    """None for anything but the `SYNTAX`."""
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    quoted_names: dict[str, str] = {}

    def plain(found: re.Match[str]) -> str:
        quoted_names[name := f"_column_{len(quoted_names)}"] = found[1]
        return name

    text = re.sub(r"\bnp\.(?=\w+\()", "", re.sub(r"`([^`]*)`", plain, term[: _LONGEST + 1]))
    if len(term) > _LONGEST or not re.fullmatch(r"[\w .,:*/+()-]+", text):
        return None
    names, categorical = list[str](), set[str]()
    try:
        tokens = [(x.kind and x.kind.value, x.token) for x in tokenize(text)]
        factors, joints = tokens[::2], {x for _, x in tokens[1::2]}
        if len(tokens) % 2 == 0 or len(factors) > _MOST_FACTORS or joints - {":", "*", "+"}:
            return None
        for kind, token in factors:
            if kind == "python":
                names += _names(ast.parse(token, mode="eval").body, categorical)
            elif kind == "name":
                names.append(token)
            else:
                return None
    except (FormulaicError, SyntaxError):
        return None
    return Formula(text, {x: quoted_names.get(x, x) for x in names}, categorical) if names else None


def _names(node: ast.expr, categorical: set[str]) -> list[str]:
    """The columns that an expression reads. Anything but arithmetic on them is a SyntaxError."""
    match node:
        case ast.Name(name):
            return [name]
        case ast.Constant(int() | float()):
            return []
        case ast.Call(ast.Name("C"), [ast.Name(name)], []):
            categorical.add(name)
            return [name]
        case ast.Call(ast.Name(name), [inner], []) if name in _FUNCTIONS or name == "I":
            return _names(inner, categorical)
        case ast.UnaryOp(operator, inner) if isinstance(operator, _OPERATORS):
            return _names(inner, categorical)
        case ast.BinOp(left, operator, right) if isinstance(operator, _OPERATORS):
            return _names(left, categorical) + _names(right, categorical)
        case ast.BinOp(inner, ast.Pow(), ast.Constant(int() | float() as power)) | ast.Call(
            ast.Name("poly"), [inner, ast.Constant(int() as power)], []
        ) if power <= _HIGHEST_POWER and (names := _names(inner, categorical)):
            return names
    raise SyntaxError
