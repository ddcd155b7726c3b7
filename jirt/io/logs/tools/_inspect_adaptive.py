"""What `jirt.harness.adaptive_task` keeps in a log's metadata."""

from typing import Any

from jirt.data.records import CHANCE, FITTED_ID, STOPPED
from jirt.io.json_stream import part
from jirt.io.logs.runs import Answer
from jirt.support.errors import DataError

KEY, FORMAT_VERSION = "jirt", 1
ADAPTIVE, SEQUENTIAL = "adaptive", "sequential"
METRIC = "jirt_estimate"  # the group of jirt's own figures among the results

_NOTES = {
    ADAPTIVE: "items were chosen adaptively, so their plain mean is not the benchmark's score; "
    "jirt.score and jirt.harness.result estimate that",
    SEQUENTIAL: "items were chosen at random until the verdict was clear, so their plain mean is "
    "not the benchmark's score; jirt.harness.result gives the verdict",
}


def record_of(header: dict[str, Any]) -> dict[str, Any]:
    """Empty for any other log."""
    record = part(header, "eval", "metadata", KEY, kind=dict)
    if "jirt_format_version" not in record:
        return {}
    if part(record, "jirt_format_version", kind=int) > FORMAT_VERSION:
        raise DataError("a newer jirt chose this log's samples. Upgrade jirt.")
    if part(record, "design", kind=str) not in _NOTES:
        raise DataError("jirt's record in this log's metadata is damaged; copy the log again.")
    # A retry starts with the metadata of the attempt before it.
    return record if header.get("status") == "success" else record | {"outcome": None}


def note_on(record: dict[str, Any]) -> str:
    return _NOTES[record["design"]]


def with_design(answers: list[Answer], record: dict[str, Any]) -> list[Answer]:
    """Each answer with how its item was chosen. One that was cancelled unlogged has errored."""
    asked = part(record, "outcome", "asked", kind=dict)
    logged = {x.item for x in answers}
    lost = [Answer("the metadata", x, {}, errored=True) for x in asked if x not in logged]
    return [_marked(x, record, part(asked, x.item, kind=dict)) for x in answers + lost]


def _marked(answer: Answer, record: dict[str, Any], asked: dict[str, Any]) -> Answer:
    if record["design"] == SEQUENTIAL:
        return answer._replace(design={STOPPED: 1})
    chance = asked.get("chance")
    known = chance if isinstance(chance, int | float) and 0 < chance <= 1 else 0
    facts = {**answer.facts, FITTED_ID: part(asked, "item", kind=str)}
    return answer._replace(design={CHANCE: known}, facts=facts)
