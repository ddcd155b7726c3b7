"""Numbers that cover the unit interval more evenly than random ones."""

from typing import Any

_GOLDEN = (5**0.5 - 1) / 2


def golden_sequence(index: Any, start: float = 0.5) -> Any:
    """These terms of the golden ratio's low-discrepancy sequence, from 0 to 1."""
    return (start + _GOLDEN * index) % 1
