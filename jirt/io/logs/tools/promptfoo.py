"""promptfoo: what ``promptfoo eval -o`` writes as JSON or JSON Lines."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jirt.io.json_stream import JsonStream, as_record, open_json, part
from jirt.io.logs.arguments import public_arguments, split_arguments
from jirt.io.logs.reader import Reader, has
from jirt.io.logs.runs import Answer, Logs, Run, Total, Usage, digest_of, id_of, time_of, total_of
from jirt.io.logs.tools._questions import question_facts, short_id
from jirt.support.errors import DataError

_TOOL = "promptfoo"
_ERROR = 2  # as a `failureReason`; 1 is a failed assertion
_COUNTS = ("testPassCount", "testFailCount", "testErrorCount")
_COMPARING = ("select-best", "max-score")
_LONGEST_LABEL = 40
# The tool adds these to a test's variables as it runs.
_RUNTIME = ("sessionId", "_conversation", "__evalId", "__evalStepId", "__repeatIndex")
_ASSERTION = ("type", "value", "threshold", "weight", "transform", "config")

Row = tuple[str, dict[str, Any]]  # with its place


def read_promptfoo(path: Path, logs: Logs) -> None:
    about: dict[str, Any] = {}
    runs: dict[tuple[str, str, int], Run] = {}
    compared = False
    bare: list[tuple[Run, Answer]] = []
    for place, row in _rows(path, about):
        provider, prompt = _provider(place, row), _prompt(row)
        if (key := (provider, prompt, part(row, "promptIdx", kind=int))) not in runs:
            runs[key] = logs.start(
                path, _TOOL, provider, _TOOL, headline=("success",), errors="wrong"
            )
        if (answer := _answer(place, row, runs[key], logs)).digest:
            runs[key].add(answer)
        else:
            bare.append((runs[key], answer))
        compared |= any(x in _COMPARING for x, *_ in _assertions(row.get("testCase")))
    if not runs:
        raise DataError("line 1: there are no results; run `promptfoo eval -o` again.")
    prompts = sorted({prompt for _, prompt, _ in runs})
    for run, answer in bare:  # Without variables, the prompts are the question.
        item = short_id(answer.item, prompts)
        run.add(answer._replace(item=item, digest=digest_of(item)))
    why = "the tool may count before it compares the outputs" if compared else ""
    seen: Counter[object] = Counter()
    for (provider, prompt, column), run in sorted(runs.items(), key=lambda x: x[0][2]):
        # Providers that differ only in their config have one name.
        configs = _configs(about.get("providers"), provider) or [{}]
        arguments = split_arguments(configs[seen[provider, prompt] % len(configs)])
        marks = {"prompt": prompt} | arguments["checkpoint"]
        seen.update([(provider, prompt), marked := (provider, *marks.items())])
        run.checkpoint = marks | ({"config": str(seen[marked])} if seen[marked] > 1 else {})
        run.settings = arguments["settings"]
        run.stamp = time_of(about.get("timestamp"))
        metrics = part(about, "prompts", max(column, 0), "metrics", kind=dict)
        counts = [part(metrics, x, kind=int) for x in _COUNTS]
        if 0 <= counts[0] <= sum(counts) > 0:
            run.totals["success"] = Total(counts[0] / sum(counts), sum(counts), why)
        logs.runs.append(run)


def _rows(path: Path, about: dict[str, Any]) -> Iterator[Row]:
    """Stream the results, and put what stands beside them into `about`."""
    with open_json(path) as stream:
        is_summary = stream.peek() == "{" and any(stream.named("results"))
    with open_json(path) as stream:
        rows = ((f"line {line}", row) for line, row in stream.records())
        yield from _summary(stream, about) if is_summary else rows


def _summary(stream: JsonStream, about: dict[str, Any]) -> Iterator[Row]:
    for key in stream.members():
        if key == "results" and stream.peek() == "{":
            yield from _summary(stream, about)
        elif key == "results":
            for _ in stream.elements():
                line = stream.line
                # Before version 3 a result does not say which test it is of; the table does.
                if "testIdx" in (row := as_record(line, stream.value())):
                    yield f"line {line}", row
        elif key == "table":
            place, table = f"line {stream.line}", stream.value()
            about["prompts"] = part(table, "head", "prompts", kind=list)
            yield from ((place, row) for row in _from_table(table, about["prompts"]))
        elif key == "config" and stream.peek() == "{":
            about |= stream.fields(["providers"])
        elif key in ("timestamp", "prompts"):
            about[key] = stream.value()
        else:
            stream.skip()


def _from_table(table: object, prompts: list[Any]) -> Iterator[dict[str, Any]]:
    for number, test in enumerate(part(table, "body", kind=list)):
        for column, output in enumerate(part(test, "outputs", kind=list)):
            if has(output, "pass"):
                head = part(prompts, column, kind=dict)
                yield output | {
                    "provider": {"id": head.get("provider", output.get("provider"))},
                    "prompt": head,
                    "testIdx": number,
                    "promptIdx": column,
                    "testCase": test.get("test"),
                    "success": output["pass"],
                    "error": not output["pass"],
                    "response": {"tokenUsage": output.get("tokenUsage")},
                }


def _provider(place: str, row: dict[str, Any]) -> str:
    provider = part(row, "provider", kind=dict)
    return _public(id_of(provider.get("label") or provider.get("id"), "provider", place))


def _public(name: object) -> str:
    return public_arguments({"id": name})["id"]  # It may be a URL with a password.


def _configs(providers: object, name: str) -> list[dict[str, Any]]:
    """Of the providers of this name. Each is an id, an object with one, or ``{id: object}``."""
    configs = []
    for entry in part(providers, kind=list):
        if isinstance(entry, dict) and len(entry) == 1 and "id" not in entry:
            ((key, inner),) = entry.items()
            entry = {"id": key} | part(inner, kind=dict)
        given = entry if isinstance(entry, dict) else {"id": entry}
        if _public(given.get("label") or given.get("id")) == name:
            configs.append(part(given, "config", kind=dict))
    return configs


def _prompt(row: dict[str, Any]) -> str:
    """Its label, which by default is the whole template."""
    label = part(row, "prompt", "label", kind=str) or part(row, "prompt", "display", kind=str)
    shown = "".join(x if x.isprintable() else " " for x in label[:_LONGEST_LABEL]).strip()
    return shown if shown == label else f"{shown}... #{short_id(label)[:6]}"


def _assertions(test: object) -> Iterator[tuple[Any, ...]]:
    """Without their graders, which hold state."""
    for x in part(test, "assert", kind=list):
        if isinstance(x, dict):
            yield *map(x.get, _ASSERTION), *_assertions(x)


def _answer(place: str, row: dict[str, Any], run: Run, logs: Logs) -> Answer:
    test = part(row, "testCase", kind=dict)
    given = part(test, "vars", kind=dict) or part(row, "vars", kind=dict)
    inputs = {k: x for k, x in given.items() if k not in _RUNTIME}
    # Each repeat has a `testIdx` of its own, so a test is known by its content.
    options = {k: x for k, x in part(test, "options", kind=dict).items() if k != "provider"}
    own = map(test.get, ("description", "threshold", "providerOutput"))
    if inputs or test:
        item = short_id(inputs, options, *own, list(_assertions(test)))
    else:
        item = id_of(row.get("repeatGroupId") or row.get("testIdx"), "testIdx", place)
    is_ungraded = bool(row.get("error")) and not row.get("gradingResult")
    response = part(row, "response", kind=dict)
    tokens, waited = part(response, "tokenUsage", kind=dict), total_of([row.get("latencyMs")])
    seconds = waited and waited / 1000
    usage = Usage(seconds, tokens.get("prompt"), tokens.get("completion"), row.get("cost"))
    fields = inputs | part(test, "metadata", kind=dict) | {"description": test.get("description")}
    text = json.dumps(inputs, ensure_ascii=False) if inputs else ""
    return Answer(
        place,
        item,
        part(row, "namedScores", kind=dict) | {x: row.get(x) for x in ("success", "score")},
        row["failureReason"] == _ERROR if "failureReason" in row else is_ungraded,
        facts=question_facts(logs, run, fields, text),
        digest=digest_of(item) if inputs else None,
        usage=None if response.get("cached") else usage,
    )


def _is_result(row: object) -> bool:
    marks = has(row, "testIdx", "promptIdx") or has(row, "namedScores", "latencyMs", "prompt")
    return marks and has(row, "success") and bool(part(row, "provider", kind=dict))


def _claims(path: Path, first: dict[str, Any]) -> bool:
    results = part(first, "results", "results", kind=list) or part(first, "results", kind=list)
    return _is_result(first) or any(map(_is_result, results))


READER = Reader(_TOOL, read_promptfoo, _claims)
