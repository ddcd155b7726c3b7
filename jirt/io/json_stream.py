"""JSON, a value at a time, with line numbers.

The streaming parsers on PyPI refuse the bare NaN that Inspect and Python write, so this walks the
outer arrays and objects itself and gives each inner value to the standard library.
"""

import codecs
import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from jirt.io.streams import BLOCK, open_bytes
from jirt.support.errors import DataError
from jirt.support.limits import MOST_NESTING, MOST_RECORD_CHARACTERS
from jirt.support.text import quoted

_SPACE = re.compile(r"[ \t\r\n]*")
_FENCE = re.compile(r"```(json[a-z]{0,5}|ndjson)?(?=\s|\Z)")
_DECODER = json.JSONDecoder()
_MARGIN = 32  # A token this near the end of the buffer may go on in the next block.


class JsonStream:
    def __init__(self, source: IO[bytes]) -> None:
        head = source.read(len(codecs.BOM_UTF8) + 1)
        self._source = source
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(head))()
        self._text, self._at = "", 0
        self._line, self._counted = 1, 0
        self._append(head)

    @property
    def line(self) -> int:
        """The line on which the next value starts."""
        self.peek()
        return self._line_at(self._at)

    def peek(self) -> str:
        """The next character that is no space and no Markdown fence; empty at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            mark = self._text[self._at : self._at + 1]
            if mark not in ("", "`"):
                return mark
            if len(self._text) - self._at < _MARGIN and self._read_on():
                continue
            if not (fence := _FENCE.match(self._text, self._at)):
                return mark
            self._at = fence.end()

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._text) - _MARGIN or error.msg.startswith("Unterminated")
                problem, position = error.msg.removesuffix(" at").lower(), error.pos
            except RecursionError:
                raise DataError(
                    f"line {self.line}: the JSON is nested more than {MOST_NESTING} levels deep; "
                    "flatten or remove that field."
                ) from None
            except ValueError:
                raise self._fault("a number has thousands of digits", self._at) from None
            else:
                if end < len(self._text) - _MARGIN:
                    self._at = end
                    return value
                if not self._read_on():
                    self._at = end
                    return value
                continue
            if not (cut and self._read_on()):
                raise self._fault(problem, position)

    def elements(self) -> Iterator[None]:
        """Stop at each element of an array. The caller must take or skip it."""
        return self._walk("[", "]")

    def members(self) -> Iterator[str]:
        """Give each key of an object. The caller must take or skip its value."""
        for _ in self._walk("{", "}"):
            if self.peek() != '"':
                raise self._fault("expecting a name in double quotes", self._at)
            key = self.value()
            self._expect(":")
            yield key

    def named(self, key: str) -> Iterator[bool]:
        """Stop at an object's member of this name. The caller must take or skip its value."""
        for name in self.members():
            if name == key:
                yield True
            else:
                self.skip()

    def skip(self) -> None:
        """Pass over a value, holding one of its elements or members at a time."""
        opening = self.peek()
        for _ in self.elements() if opening == "[" else self.members() if opening == "{" else [0]:
            self.value()

    def fields(self, wanted: Collection[str]) -> dict[str, Any]:
        """Some members of an object whose others may be huge."""
        found = {}
        for key in self.members():
            if key in wanted:
                found[key] = self.value()
            else:
                self.skip()
        return found

    def rows(self) -> Iterator[tuple[int, Any]]:
        """The elements of an array, or values one after another, each with its line."""
        while self.peek():
            for _ in self.elements() if self.peek() == "[" else [None]:
                yield self.line, self.value()

    def records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        return ((line, as_record(line, row)) for line, row in self.rows())

    def _walk(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        if self.peek() == closing:
            self._at += 1
            return
        yield
        while self._expect("," + closing) == ",":
            yield

    def _expect(self, marks: str) -> str:
        found = self.peek()
        if not found or found not in marks:
            raise self._fault(f"expecting {' or '.join(map(repr, marks))}", self._at)
        self._at += 1
        return found

    def _read_on(self) -> bool:
        held = len(self._text) - self._at
        if held > MOST_RECORD_CHARACTERS:
            raise DataError(
                f"line {self._line_at(self._at)}: one JSON value is over the limit of "
                f"{MOST_RECORD_CHARACTERS:,} characters; write a record a line, or shorten it."
            )
        block = self._source.read(max(BLOCK, min(held, MOST_RECORD_CHARACTERS - held)))
        if block:
            self._line, self._counted = self._line_at(self._at), 0
            self._text, self._at = self._text[self._at :], 0
            self._append(block)
        return bool(block)

    def _append(self, block: bytes) -> None:
        try:
            self._text += self._decoder.decode(block)
        except UnicodeDecodeError as error:
            line = self._line_at(len(self._text)) + error.object.count(b"\n", 0, error.start)
            raise DataError(f"line {line} is not valid text; save the JSON in UTF-8.") from None

    def _line_at(self, position: int) -> int:
        if position > self._counted:
            self._line += self._text.count("\n", self._counted, position)
            self._counted = position
        return self._line

    def _fault(self, problem: str, position: int) -> DataError:
        start, line = self._line_at(self._at), self._line_at(position)
        within = f", in the value that starts on line {start}" if line > start else ""
        mark, before = self._text[position : position + 1], self._text[:position].rstrip()[-1:]
        if mark in ("/", "#"):
            remedy = "JSON has no comments; remove it"
        elif "trailing comma" in problem or (before == "," and mark in ("]", "}")):
            remedy = "remove the comma before the closing bracket"
        else:
            remedy = "the file may be cut short. Mend or remove that record, or copy the file again"
        return DataError(f"line {line} is not valid JSON ({problem}{within}); {remedy}.")


def as_record(line: int, value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise DataError(f"line {line} holds {quoted(value)} where a JSON object belongs; mend it.")
    return value


@contextmanager
def open_json(path: Path) -> Iterator[JsonStream]:
    with open_bytes(path) as source:
        yield JsonStream(source)


def part(record: object, *keys: str | int, kind: Any) -> Any:
    """What lies under the keys, or an empty one of its kind where that is absent or different."""
    for key in keys:
        if isinstance(record, list) and isinstance(key, int):
            record = record[key] if key < len(record) else None
        else:
            record = record.get(key) if isinstance(record, dict) else None
    return record if isinstance(record, kind) else kind()
