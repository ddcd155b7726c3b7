"""OpenCompass: the ``details`` in ``results/<model>/<dataset>.json``."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jirt.io.json_stream import JsonStream, open_json, part
from jirt.io.logs.paths import model_folder
from jirt.io.logs.reader import Reader, has
from jirt.io.logs.runs import Answer, Logs, Run, Total, digest_of, id_of, time_of
from jirt.io.logs.tools._questions import question_facts
from jirt.io.logs.tools._summaries import name_of
from jirt.io.streams import open_bytes

_METRIC = "correct"
_VERDICTS = ("cascade_correct", "correct", "is_correct")
_OTHER_SCORES = ("is_loose_correct", "score")
_KEYS = ("references", "answer", "answers", "refr", "ref")
_TOTALS = ("accuracy", "Prompt-level-strict-accuracy", "humaneval_pass@1", "pass@1", "score")
_RUNS = re.compile(r" \(\d+ runs average\)$")
_STAMP = r"\d{8}_\d{6}"
_SUMMARY = re.compile(rf"summary_{_STAMP}\.csv")
_LONGEST_TOTALS = 4096  # bytes


def read_opencompass(path: Path, logs: Logs) -> None:
    folder = path.absolute().parent
    stamp = time_of(folder.parent.parent.name)
    subject = model_folder(folder, "results")
    run = logs.run(path, "OpenCompass", subject, name_of(path), stamp=stamp, headline=(_METRIC,))
    stated: dict[str, float] = {}
    graded: list[Answer] = []
    ungraded: list[tuple[Answer, int]] = []
    with open_json(path) as stream:
        for key in stream.members():
            if key != "details":
                if type(value := stream.value()) in (int, float) and abs(value) <= 100:
                    stated[_RUNS.sub("", key)] = value
                continue
            for place, item, detail in _details(stream):
                answer = _answer(place, item, detail, run, logs)
                if answer.scores or not has(detail, "predictions", "references"):
                    graded.append(answer)
                else:
                    scores = {_METRIC: detail["predictions"] == detail["references"]}
                    question = digest_of(detail.get("prompt"), detail["references"])
                    ungraded.append((answer._replace(scores=scores), question))
    for answer in _numbered(graded):
        run.add(answer)
    if ungraded:
        _add_matches(run, ungraded, stated.get("accuracy"))
    elif (name := next((x for x in _TOTALS if x in stated), None)) and _METRIC in run.scores:
        why = "each evaluator defines its own `score`" if name == "score" else ""
        read = run.scores[_METRIC]
        # A few evaluators give a share, not a percentage.
        is_share = math.isclose(stated[name] * sum(read.trials), sum(read.totals), rel_tol=1e-3)
        run.totals[_METRIC] = Total(stated[name] / (1 if is_share else 100), None, why, 5e-5)


def _details(stream: JsonStream) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each answer. They are numbered by their place in the data set, in a list or an object."""
    if (opening := stream.peek()) not in ("[", "{"):
        stream.skip()
        return
    keys = stream.members() if opening == "{" else (k for k, _ in enumerate(stream.elements()))
    for key in keys:
        place, detail = f"line {stream.line}", stream.value()
        if not isinstance(detail, dict):  # such as the `type`
            continue
        if not (label := part(detail, "example_abbr", kind=str)):
            yield place, id_of(key, "key", place), detail
            continue
        # In recent versions each field is a list, with a value for each of the `n` runs.
        item = id_of(label, "example_abbr", place)
        fields = {k: x for k, x in detail.items() if isinstance(x, list)}
        for trial in range(max(map(len, fields.values()), default=1)):
            yield (
                place,
                item,
                detail | {k: x[trial] if trial < len(x) else None for k, x in fields.items()},
            )


def _numbered(answers: list[Answer]) -> list[Answer]:
    """A label is ``<subdivision>_<number>``. The number is enough, unless it restarts in each."""
    numbers = {x.item: x.item.rpartition("_")[2] or x.item for x in answers}
    if len(set(numbers.values())) < len(numbers):
        return answers
    return [x._replace(item=numbers[x.item]) for x in answers]


def _answer(place: str, item: str, detail: dict[str, Any], run: Run, logs: Logs) -> Answer:
    scores = {x: detail[x] for x in _OTHER_SCORES if x in detail}
    if verdict := next((x for x in _VERDICTS if x in detail), None):
        scores[_METRIC] = detail[verdict]
    key = next((detail[x] for x in _KEYS if x in detail), None)
    prompt = detail.get("prompt") or detail.get("origin_prompt")
    return Answer(place, item, scores, facts=question_facts(logs, run, detail, prompt, key))


def _add_matches(run: Run, answers: list[tuple[Answer, int]], accuracy: float | None) -> None:
    """Some evaluators give no verdicts. Equality is theirs only if it gives their accuracy."""
    questions = [x for _, x in answers]
    # Several runs follow one another, and the accuracy is that of the last.
    size = len(questions) // questions.count(questions[0])
    if size < 2 or questions != questions[:size] * (len(questions) // size):
        size = len(questions)
    right = [x.scores[_METRIC] for x, _ in answers]
    means = (100 * sum(x) / len(x) for x in (right, right[-size:]))
    if accuracy is None or all(abs(x - accuracy) > 0.005 for x in means):
        run.hint = (
            "its details have no verdicts, and equal answers do not give a stated accuracy, so "
            "grade them into a table of model, item and score"
        )
        return
    numbered = _numbered([x for x, _ in answers])
    for number, answer in enumerate(numbered):
        run.add(answer._replace(item=numbered[number % size].item))
    why = "the tool reports only the last of its runs" if size < len(answers) else ""
    run.totals[_METRIC] = Total(accuracy / 100, None, why, 5e-5)


def _is_in_run(path: Path) -> bool:
    folder = path.absolute().parent
    root, is_result = folder.parent.parent, folder.parent.name == "results"
    is_placed = is_result and ".json" in path.suffixes and bool(re.fullmatch(_STAMP, root.name))
    return is_placed and (root / "predictions" / folder.name).is_dir()


def _has_only_totals(path: Path) -> bool:
    with open_bytes(path) as stream:
        head = stream.read(_LONGEST_TOTALS)
    return len(head) < _LONGEST_TOTALS and head.startswith(b"{") and b'"details"' not in head


def _claims(path: Path, first: dict[str, Any]) -> bool:
    details = first.get("details")
    numbered, listed = part(details, "0", kind=dict), part(details, 0, kind=dict)
    is_plain = "pred" in listed and "id" not in listed
    return (
        part(details, "type", kind=str) in ("GEN", "PPL")
        or "example_abbr" in listed
        or any("/G-Pass@" in x for x in first)  # So many may come first that the outline ends.
        or any(x in numbered or (is_plain and x in listed) for x in _VERDICTS)
        or (next(iter(first), "0") != "0" and _is_in_run(path) and not _has_only_totals(path))
    )


def _accompanies(path: Path, first: dict[str, Any]) -> bool:
    row = first.get("0")
    is_prediction = has(row, "prediction", "origin_prompt") or has(row, "prediction", "gold")
    is_result = len(first) == 1 and (
        _is_in_run(path)
        or (
            isinstance(first.get("accuracy"), float)
            and path.suffix == ".json"
            and path.absolute().parent.parent.name == "results"
        )
    )
    is_summary = bool(_SUMMARY.fullmatch(path.name)) and path.absolute().parent.name == "summary"
    return is_prediction or is_summary or (is_result and _has_only_totals(path))


READER = Reader(
    "opencompass",
    read_opencompass,
    _claims,
    _accompanies,
    hint="OpenCompass keeps each verdict under results/, and only with --dump-eval-details",
    sums_up=lambda totals, log: False,  # Each data set's total is in the file of its details.
)
