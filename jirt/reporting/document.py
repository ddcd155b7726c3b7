"""What a page is made of, and writing it as one file."""

import base64
import hashlib
import json
import zlib
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from jirt.reporting.figures import Figure
from jirt.reporting.tables import Table
from jirt.reporting.words import Words
from jirt.support.files import write_atomically
from jirt.support.text import FORMULA_START, encodable, printable

_SCRIPTS = ("address", "tables", "picker", "comparer", "page")


@dataclass
class Section:
    anchor: str
    title: str
    sentences: list[str]
    tables: list[Table] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    terms: dict[str, str] = field(default_factory=dict)  # the verdicts in it, and their meanings
    svgs: list[str] = field(default_factory=list)  # the figures, once they are drawn


@dataclass
class Document:
    title: str
    subtitle: str
    answer: list[str]  # the first sentence is the headline
    warnings: list[str]
    sections: list[Section]  # the first is on the first screen
    findings: list[tuple[str, str]] = field(default_factory=list)  # with their sections' anchors
    statistics: list[Section] = field(default_factory=list)  # folded
    omissions: list[str] = field(default_factory=list)
    comparer: dict[str, Any] | None = None

    def write(self, target: Path, words: Words) -> None:
        import jinja2

        folder = resources.files("jirt.reporting") / "assets"
        page, style = ((folder / f"page.{x}").read_text("utf-8") for x in ("html", "css"))
        script = "\n".join((folder / f"{x}.js").read_text("utf-8") for x in _SCRIPTS)
        tables = [x.packed(words) for own in self.sections + self.statistics for x in own.tables]
        data = {"tables": tables, "comparer": self.comparer, "formula": FORMULA_START}
        options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True}
        template = jinja2.Template(
            page, autoescape=True, undefined=jinja2.StrictUndefined, **options
        )
        content = vars(self) | {
            "title": printable(self.title),
            "words": words,
            "anchors": {x.anchor for x in self.sections + self.statistics},
            "style": style,
            "script": script,
            "digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            "data": deflated(json.dumps(data, separators=(",", ":"), allow_nan=False).encode()),
        }
        write_atomically(target, encodable(template.render(content)).encode())


def deflated(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()
