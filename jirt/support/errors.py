"""What jirt raises and warns, and the checks that options share."""

import inspect
import math
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[1]


class DataError(ValueError):
    """Bad input. The message names the place, the value and the remedy."""


class FitWarning(UserWarning):
    """A doubtful result. The same text is kept in the result's ``diagnostics``."""


def warn(message: str, category: type[Warning] = FitWarning) -> None:
    """Warn at the first line outside jirt, however deep the call."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Prefix the message of any `DataError` with the place where it arose."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{place}: {error}") from None


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise DataError(f"{name}={value!r} is unknown; use one of {', '.join(map(repr, choices))}.")


def check_count(name: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise DataError(f"{name}={value!r} must be a whole number, at least {minimum}.")


def as_counts(name: str, given: Any) -> list[int]:
    """One count or several, distinct and in order."""
    counts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for count in counts or [given]:
        check_count(name, count)
    return sorted(set(map(int, counts)))


def check_seed(value: int) -> None:
    check_count("seed", value, minimum=0)
    if value >= 2**32:  # JAX would drop the higher bits, so that two seeds gave one result.
        raise DataError(f"seed={value!r} is too large; use a number below 2**32.")


def check_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise DataError(f"{name}={value!r} must be a finite number above 0.")


def check_finite(name: str, value: object) -> None:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise DataError(f"{name}={value!r} must be a finite number.")


def check_prob(value: object, name: str = "prob") -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise DataError(f"{name}={value!r} must lie between 0 and 1; write 95% as 0.95.")


def check_share(name: str, value: object, *, whole: bool = False) -> None:
    """A share may be 0 and, if `whole`, 1."""
    if not isinstance(value, Real) or not (0 <= float(value) < 1 or (whole and value == 1)):
        upper = "to 1" if whole else "up to, but not including, 1"
        raise DataError(f"{name}={value!r} must be a share from 0 {upper}.")
