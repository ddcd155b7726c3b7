"""The folder that batches share: a fit and a receipt for each input, and one summary.

A receipt says which input a name belongs to, by its real path. Once the fit is saved, it also holds
the summary's row, a digest of all that the fit was made from, and the fit's checksum.
"""

import hashlib
import json
import os
import re
import secrets
import unicodedata
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

import jirt
from jirt.cli.inputs import Reading
from jirt.cli.output import as_csv, tell
from jirt.io.discovery import STANDARD_INPUT, candidates
from jirt.support.errors import DataError
from jirt.support.files import locked, remove_abandoned, write_atomically
from jirt.support.text import encodable, unguarded

_COLUMNS = ["input", "status", "fit", "model", "subjects", "items", "leader", "tiers", "message"]

Receipt = dict[str, Any]


class Folder:
    def __init__(self, path: Path, inputs: list[Path], reading: Reading, options: list) -> None:
        self.path, self.table, self.kept = path, path / "summary.csv", 0
        self._home = path / ".receipts"
        self._check(inputs)
        self._home.mkdir(parents=True, exist_ok=True)
        remove_abandoned(path)
        remove_abandoned(self._home)
        described = [x for x in (reading.subjects, reading.items) if x is not None]
        self._options = _digest(described, repr([reading, options, jirt.__version__]))
        self._digests: dict[Path, str] = {}
        self._receipts: dict[Path, Receipt] = {}
        self._rows: dict[Path, dict[str, Any]] = {}
        self.names: dict[Path, str] = {}
        with locked(self._home / "lock"):
            self._claim(list(dict.fromkeys(inputs)))

    def has(self, path: Path) -> bool:
        self._digests[path], receipt = self._digest(path), self._receipts[path]
        if receipt.get("digest") != self._digests[path]:
            return False
        if receipt.pop("failure", None):
            self._write(self.names[path], receipt)
        self._rows[path], self.kept = receipt["row"], self.kept + 1
        return True

    def keep(self, path: Path, post: "jirt.Posterior") -> None:
        name, claim = self.names[path], _claim_of(self._receipts[path])
        self._receipts[path] = claim
        self._write(name, claim)
        post.save(file := self._fit(name))
        table, warnings = jirt.rank(post).table, post.diagnostics["warnings"]
        values = ["doubtful" if warnings else "ok", file.name, post.model.name, *post.data.shape]
        values += [table.index[0], int(table["tier"].max()), " ".join(warnings)]
        self._rows[path] = row = dict(zip(_COLUMNS[1:], values, strict=True))
        made = {"digest": self._digests[path], "checksum": _checksum(file), "row": row}
        self._write(name, claim | made)
        for doubt in warnings:
            tell(f"warning: {path}: {doubt}")

    def fail(self, path: Path, error: Exception) -> None:
        self._rows[path] = {"status": "failed", "message": str(error)}
        if path.exists():  # Otherwise another batch may have taken over the name.
            self._write(self.names[path], self._receipts[path] | {"failure": self._rows[path]})
        tell(f"error: {error}" if str(path) in str(error) else f"error: {path}: {error}")

    def summary(self) -> pd.DataFrame:
        """Write the rows of every batch so far, and return those of this one."""
        rows = [{"input": str(x)} | self._rows.get(x, {"status": "waiting"}) for x in self.names]
        with locked(self._home / "lock"):
            earlier = list(map(_row_of, self._read(but=set(self.names.values())).values()))
            frame = pd.DataFrame(earlier + rows, columns=_COLUMNS)
            frame = frame.astype(dict.fromkeys(("subjects", "items", "tiers"), "Int64"))
            write_atomically(self.table, encodable(as_csv(frame)).encode())
        return frame.iloc[len(earlier) :]

    def _check(self, inputs: list[Path]) -> None:
        if any(x.resolve() in (self.path.resolve(), *self.path.resolve().parents) for x in inputs):
            raise DataError(f"{self.path} is in an input; choose a folder outside the inputs.")
        if any(x.resolve() == self.table.resolve() for x in inputs):
            raise DataError(f"{self.table} is also an input; choose another folder.")
        if self.path.exists() and not self.path.is_dir():
            raise DataError(f"{self.path} is a file; name a folder for the fits.")
        if self.table.exists() and not self._home.exists() and not self._inputs_by_fit():
            raise DataError(f"{self.table} is not from a batch; move it, or choose another folder.")

    def _claim(self, inputs: list[Path]) -> None:
        """Give each input the name that it had, or one that no file and no other input has."""
        receipts = self._current()
        owned = {x["source"]: name for name, x in receipts.items()}
        taken = set(map(_folded, [*receipts, *(x.stem for x in self.path.glob("*.[nN][cC]"))]))
        paths = {_source(x): x for x in reversed(inputs)}  # One input may be spelt in two ways.
        stems = Counter(_folded(_stem(x)) for x in paths.values())
        gone = {name: x for name, x in receipts.items() if not os.path.lexists(x["source"])}
        for source, path in reversed(paths.items()):
            name = owned.get(source) or self._moved(path, gone)
            receipt = receipts[name] if name else {}
            if name and not self._is_intact(name, receipt):
                receipt = {}
                if _is_fit(self._fit(name)):  # It was saved over this input's.
                    self._receipt(name).unlink()
                    name = None
            if name is None:
                name = stem = _stem(path)
                if stems[_folded(stem)] > 1 or _folded(stem) in taken or _is_stream(path):
                    others = (f"{stem}-{_digest([], f'{source} {k}')[:8]}" for k in count())
                    name = next(x for x in others if _folded(x) not in taken)
                if _folded(stem) in taken:
                    tell(f"{path} is saved as {name}.nc, since the name {stem}.nc is taken.")
                taken.add(_folded(name))
            self.names[path] = name
            self._receipts[path] = receipt | {"input": str(path), "source": source}
            if self._receipts[path] != receipt:
                self._write(name, self._receipts[path])

    def _current(self) -> dict[str, Receipt]:
        """The receipts, without those whose fit was deleted, or that have no fit and no input."""
        receipts = self._read()
        inputs = self._inputs_by_fit() if any("source" not in x for x in receipts.values()) else {}
        for name, receipt in list(receipts.items()):
            if "source" not in receipt:
                # Format 1 did not record it. A relative path might have been from any folder.
                typed = inputs.get(self._fit(name).name, "")
                source = os.path.realpath(typed) if Path(typed).is_absolute() else ""
                receipts[name] = receipt = receipt | {"input": typed, "source": source}
                self._write(name, receipt)
            is_awaited = "row" not in receipt and os.path.lexists(receipt["source"])
            if not (is_awaited or self._fit(name).exists()):
                self._receipt(name).unlink()
                del receipts[name]
        return receipts

    def _moved(self, path: Path, gone: dict[str, Receipt]) -> str | None:
        """The name of this very content's fit, if the input has left the place where it was."""
        with suppress(OSError):
            for name, receipt in gone.items():
                if receipt["input"] == str(path) and receipt.get("digest") == self._digest(path):
                    del gone[name]
                    return name
        return None

    def _is_intact(self, name: str, receipt: Receipt) -> bool:
        if "checksum" in receipt:
            return receipt["checksum"] == _checksum(self._fit(name))
        return "size" not in receipt or receipt["size"] == self._fit(name).stat().st_size

    def _digest(self, path: Path) -> str:
        unseen = secrets.token_hex() if _is_stream(path) else ""
        return _digest(candidates(path), self._options + unseen)

    def _inputs_by_fit(self) -> dict[str, str]:
        with suppress(OSError, ValueError, LookupError):
            table = pd.read_csv(self.table, dtype=str, na_filter=False).map(unguarded)
            return dict(zip(table["fit"], table["input"], strict=True))
        return {}

    def _fit(self, name: str) -> Path:
        return self.path / f"{name}.nc"

    def _receipt(self, name: str) -> Path:
        return self._home / f"{name}.json"

    def _read(self, but: set[str] | None = None) -> dict[str, Receipt]:
        """A damaged receipt is passed over, and its fit then counts as a stranger's."""
        receipts = {}
        for file in sorted(self._home.glob("*.json")):
            with suppress(OSError, ValueError, TypeError):
                if file.stem not in (but or ()):
                    receipts[file.stem] = {**json.loads(file.read_bytes())}
        return receipts

    def _write(self, name: str, receipt: Receipt) -> None:
        content = json.dumps(receipt | {"jirt_format_version": 2})
        write_atomically(self._receipt(name), content.encode())


def _claim_of(receipt: Receipt) -> Receipt:
    return {"input": receipt["input"], "source": receipt["source"]}


def _row_of(receipt: Receipt) -> dict[str, Any]:
    """With the input's whole path, where the one that was typed now means another file."""
    typed, source = receipt.get("input", ""), receipt.get("source")
    shown = source if source and os.path.realpath(typed) != source else typed
    return {"input": shown} | (receipt.get("failure") or receipt.get("row", {"status": "waiting"}))


def _is_stream(path: Path) -> bool:
    return str(path) == STANDARD_INPUT or path.is_fifo() or path.is_char_device()


def _source(path: Path) -> str:
    """What comes through a pipe is another input each time."""
    return f"{path} ({secrets.token_hex(4)})" if _is_stream(path) else os.path.realpath(path)


def _stem(path: Path) -> str:
    if _is_stream(path):
        return "piped"
    return re.sub(r"(\.[a-zA-Z]+)?(\.gz)?$", "", path.resolve().name) or "fit"


def _folded(name: str) -> str:
    """Some file systems tell neither case apart, nor the ways to write an accent."""
    return unicodedata.normalize("NFD", name).casefold()


def _is_fit(file: Path) -> bool:
    try:
        jirt.load(file)
    except DataError:
        return False
    return True


def _checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _digest(files: list[Path], text: str) -> str:
    digest = hashlib.sha256(encodable(text).encode())
    for file in sorted(x for x in files if x.is_file()):
        digest.update(encodable(str(file)).encode() + bytes.fromhex(_checksum(file)))
    return digest.hexdigest()
