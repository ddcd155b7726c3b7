"""simple-evals: ``*_allresults.json``, where only HealthBench keeps a score for each example."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jirt.io.json_stream import JsonStream, open_json, part
from jirt.io.logs.paths import named_after
from jirt.io.logs.reader import Reader, has
from jirt.io.logs.runs import Answer, Logs, Total, Usage, digest_of, id_of, time_of
from jirt.io.logs.tools._questions import last_question, question_facts
from jirt.io.logs.tools._summaries import name_of
from jirt.support.errors import DataError

_NAME = re.compile(
    r"(healthbench(?:_hard|_consensus|_meta)?|[^_]+)_(.+?)(?:_(\d{8}_\d{4,6}))?(?:_DEBUG)?_allresults"
)
_HINT = (
    "simple-evals keeps each example's score only inside HTML, except on HealthBench; "
    "write a table of model, item and score from its SingleEvalResult objects"
)


def read_simple_evals(path: Path, logs: Logs) -> None:
    named = _NAME.fullmatch(name_of(path))
    task, subject, stamp = named.groups() if named else ("healthbench", "", None)
    own = subject or named_after(path.parent / name_of(path).removesuffix("allresults").strip("_"))
    run = logs.run(path, "simple-evals", own, task, stamp=time_of(stamp))
    with open_json(path) as stream:
        for key in stream.members():
            if key == "score":
                total = stream.value()
                why = "the tool clips the mean to between 0 and 1" if total in (0, 1) else ""
                run.totals["score"] = Total(total, why=why)
            elif key == "metadata" and stream.peek() == "{":
                for place, row in _examples(stream):
                    item = id_of(row["prompt_id"], "prompt_id", place)
                    used = part(row, "usage", kind=dict)
                    question = last_question(row.get("prompt"))
                    answer = Answer(
                        place,
                        item,
                        {"score": row["score"]},
                        facts=question_facts(logs, run, row, question),
                        digest=digest_of(question) if question else None,
                        usage=Usage(None, used.get("input_tokens"), used.get("output_tokens")),
                    )
                    run.add(answer)
            else:
                stream.skip()
    if not run.answered:
        raise DataError(f"{_HINT}.")


def _examples(stream: JsonStream) -> Iterator[tuple[str, dict[str, Any]]]:
    for _ in stream.named("example_level_metadata"):
        if stream.peek() != "[":
            stream.skip()
            continue
        for _ in stream.elements():
            place, row = f"line {stream.line}", stream.value()
            if has(row, "prompt_id", "score"):
                yield place, row


def _accompanies(path: Path, first: dict[str, Any]) -> bool:
    full = path.with_name(f"{name_of(path)}_allresults.json")
    return has(first, "score", "score:std") or ("score" in first and full.is_file())


READER = Reader(
    "simple-evals",
    read_simple_evals,
    claims=lambda path, first: has(first, "score", "metrics", "htmls"),
    accompanies=_accompanies,
    hint=_HINT,
)
