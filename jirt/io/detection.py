"""Tell a file's format from its content, and from its name where the content is damaged."""

import re
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

from jirt.io.json_stream import open_json, part
from jirt.io.logs.helm import SPEC_NAME, STATS_NAME
from jirt.io.logs.inspect_ai import HEADERS
from jirt.io.logs.lighteval import DETAILS_NAME
from jirt.io.logs.lm_eval import SAMPLES_NAME
from jirt.io.streams import encoding_of, open_bytes
from jirt.support.errors import DataError

TOTALS = "totals"  # a harness's summary or index, which its logs come with

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonlines")
SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".xlsm", ".eval", *_JSON_SUFFIXES)

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])')
_MOST_KEYS = 40
_OLD_EXCEL, _HDF5 = b"\xd0\xcf\x11\xe0", b"\x89HDF"


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def detect(path: Path) -> str:
    suffix = suffix_of(path)
    with open_bytes(path) as stream:
        head = stream.read(1024)
    if path.name.removesuffix(".gz") == STATS_NAME:
        return "helm"
    if head.startswith(b"PAR1") or suffix == ".parquet":
        return "lighteval" if DETAILS_NAME.fullmatch(path.name) else "parquet"
    if suffix == ".eval" or head.startswith(b"PK\x03\x04"):
        return _archive_format(path, suffix)
    if head.startswith(_OLD_EXCEL):
        raise DataError(
            "this workbook is in the old .xls format or has a password; save it as .xlsx."
        )
    if head.startswith(_HDF5):
        raise DataError("this is a saved fit or other HDF5; name a table or a log of results.")
    if suffix in _JSON_SUFFIXES or _JSON_START.match(head.decode(encoding_of(head), "ignore")):
        return _json_format(path)
    return "excel" if suffix in (".xlsx", ".xlsm") else "csv"


def _archive_format(path: Path, suffix: str) -> str:
    if suffix in (".eval", ".xlsx", ".xlsm"):
        return "inspect" if suffix == ".eval" else "excel"
    try:
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return "csv"  # Its reader says that this is no text.
    if "xl/workbook.xml" in names:
        return "excel"
    if names.isdisjoint(HEADERS):
        raise DataError(
            "this archive is no Excel workbook and no Inspect log; unpack it, or save as CSV."
        )
    return "inspect"


def _json_format(path: Path) -> str:
    if SAMPLES_NAME.fullmatch(path.name):
        return "lm-eval"
    if path.with_name(SPEC_NAME).is_file():
        return TOTALS
    first = _first_members(path)
    values = list(first.values())
    if "eval" in first and (
        {"version", "status"} & set(first) or part(first, "eval", "task", kind=str)
    ):
        return "inspect"
    if "doc_id" in first and ("resps" in first or "filtered_resps" in first):
        return "lm-eval"
    if "subject_id" in first and isinstance(first.get("responses"), dict):
        return "py-irt"
    if "resolved_ids" in first or isinstance(first.get("resolved"), list):
        return "swebench"
    if values and all(isinstance(x, dict) and isinstance(x.get("resolved"), bool) for x in values):
        return "swebench"
    if isinstance(first.get("results"), dict) and {"configs", "config_general", "versions"} & set(
        first
    ):
        return TOTALS
    return "json"


def _first_members(path: Path) -> dict[str, Any]:
    """The start of the first object, as far as it is sound."""
    found: dict[str, Any] = {}
    try:
        with open_json(path) as stream:
            if stream.peek() == "[":
                next(stream.elements(), None)
            for key in islice(stream.members(), _MOST_KEYS):
                found[key] = None
                if stream.peek() == "[" and key != "resolved":
                    stream.skip()
                else:
                    found[key] = stream.value()
                if key == "eval":  # What follows is the whole log.
                    break
    except DataError:
        pass  # The format's reader will name the fault.
    return found
