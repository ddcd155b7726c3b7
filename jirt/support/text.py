"""Users' text, made fit for messages, terminals and spreadsheets."""

import re
from collections.abc import Callable, Collection, Iterable

# Control characters, line separators, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Text that already looks guarded is guarded again, so that it too reads back as it was.
FORMULA_START = r"'*[=+\-@\t\r]"
_FORMULA = re.compile(FORMULA_START)


def printable(text: object) -> str:
    """Spell out the characters that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def inert(text: str) -> str:
    """Keep a spreadsheet from taking the text for a formula. `unguarded` undoes it."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def encodable(text: str) -> str:
    """Replace the half characters that JSON can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def quoted(value: object, width: int = 80) -> str:
    """Show one value in a message."""
    shown = repr(str(value)) if isinstance(value, str) else printable(value)
    return shown if len(shown) <= width else f"{shown[: width - 3]}..."


def listed(values: Iterable[object], most: int = 5, quote: Callable[[object], str] = quoted) -> str:
    """Show the first few values in a message."""
    everything = list(values)
    rest = f" and {len(everything) - most:,} more" if len(everything) > most else ""
    return ", ".join(map(quote, everything[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(prob: float) -> str:
    return f"{100 * prob:g}%"


def more_rows(count: int) -> str:
    """The last line of a table that was cut short."""
    return f"... and {count:,} more"


def aligned(rows: list[list[str]], left: Collection[int] = ()) -> list[str]:
    """Pad columns to one width on a terminal: flush right, apart from those numbered in `left`."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad(number: int, text: str) -> str:
        space = " " * (widths[number] - cell_len(text))
        return text + space if number in left else space + text

    return ["  ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in rows]
