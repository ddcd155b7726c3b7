"""NeMo Skills: ``eval-results/[<group>/]<benchmark>/output-rs*.jsonl``, a file for each trial."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from jirt.io.json_stream import open_json, part
from jirt.io.logs.paths import named_after
from jirt.io.logs.reader import Reader, has
from jirt.io.logs.runs import Answer, Logs, Run, Total, Usage, digest_of, id_of, time_of
from jirt.io.logs.tools._questions import question_facts, short_id
from jirt.io.logs.tools._summaries import name_of, summary
from jirt.support.errors import DataError

_NAME = re.compile(r"output(?P<seed>-rs\d+)?(-greedy)?(_chunk_\d+)?\.jsonl(\.gz)?")
_RESULTS, _UNJUDGED, _TOTALS = "eval-results", "tmp-eval-results", "metrics.json"
_JUDGED = "judge_correct"
_HEADLINE = (_JUDGED, "passing_plus_tests", "prompt_strict_accuracy", "symbolic_correct")
_IDS = ("id", "task_id", "instance_id", "question_id", "key")
_QUESTIONS = ("problem", "question", "prompt", "problem_statement")
_USAGE = ("generation_time", "num_input_tokens", "num_generated_tokens")
_JUDGEMENT = re.compile(r"judgement\**\s*:[\s*]*(yes|no)", re.IGNORECASE)
_AVERAGE = re.compile(r"pass@1\[(?:avg-of-)?(\d{1,6})\]")


def read_nemo_skills(path: Path, logs: Logs) -> None:
    folder, named = path.absolute().parent, _NAME.fullmatch(path.name)
    results = _results_above(folder)
    own = path.with_name(name_of(path, ".jsonl") or path.name)
    benchmark = re.compile(f"^{re.escape(folder.name)}$")
    subject = named_after((results or folder).parent, benchmark) if named else named_after(own)
    is_sampled = bool(named and named["seed"])
    is_second = not is_sampled and _has_both_decodings(results or folder, logs)
    run = logs.run(
        path.parent if is_sampled else path,
        "NeMo Skills",
        subject,
        folder.name,
        checkpoint={"decoding": "greedy"} if is_second else {},
        headline=_HEADLINE,
    )
    answers = list(_answers(path, run, logs))
    # The tool counts a garbled judgement as wrong. If all are, they are of another kind.
    is_judged = any(x.scores.get(_JUDGED) is not None for x in answers)
    for answer in answers:
        scores = {k: x for k, x in answer.scores.items() if k != _JUDGED}
        judged = {_JUDGED: bool(answer.scores.get(_JUDGED))} if is_judged else {}
        run.add(answer._replace(scores=scores | judged))
    if named and answers:
        _add_totals(run, folder, len(run.answered) // len(answers), is_sampled, logs)


def _results_above(folder: Path) -> Path | None:
    """A benchmark's folder lies in it, or in that of its group."""
    return next((x for x in folder.parents[:2] if x.name in (_RESULTS, _UNJUDGED)), None)


def _has_both_decodings(root: Path, logs: Logs) -> bool:
    """Whether some benchmark was both sampled and decoded greedily."""
    if (key := (root, "decodings")) not in logs.first_seen:
        names = ((x.parent, _NAME.fullmatch(x.name)) for x in root.rglob("output*"))
        kinds = {(folder, bool(x["seed"])) for folder, x in names if x}
        logs.first_seen[key] = len(kinds) > len({folder for folder, _ in kinds})
    return bool(logs.first_seen[key])


def _answers(path: Path, run: Run, logs: Logs) -> Iterator[Answer]:
    seen: Counter[str] = Counter()
    with open_json(path) as stream:
        for number, (line, row) in enumerate(stream.records()):
            place = f"line {line}"
            question = next(filter(None, (part(row, x, kind=str) for x in _QUESTIONS)), "")
            name = next((x for x in _IDS if type(row.get(x)) in (str, int)), None)
            item = id_of(row[name], name, place) if name else question and short_id(question)
            seen[item := item or str(number)] += 1
            run.stamp = run.stamp or time_of(row.get("generation_end_time"))
            yield Answer(
                place,
                # A file holds each problem once, though their texts may agree and their audio not.
                item if seen[item] == 1 else f"{item}#{seen[item]}",
                _scores(row),
                facts=question_facts(logs, run, row, question, row.get("expected_answer")),
                digest=digest_of(question) if question else None,
                usage=Usage(*map(row.get, _USAGE)),
            )


def _scores(row: dict[str, Any]) -> dict[str, Any]:
    """Under the names that the tool's totals have."""
    names = {"symbolic_correct": "symbolic_correct", "is_passed": "accuracy"}
    if "is_correct-plus" in row:
        names |= {"is_correct": "passing_base_tests", "is_correct-plus": "passing_plus_tests"}
    elif "symbolic_correct" not in row:
        names["is_correct"] = "symbolic_correct" if "predicted_answer" in row else "accuracy"
    scores = {name: row[field] for field, name in names.items() if field in row}
    if "judgement" in row and "expected_judgement" not in row:
        verdict = _JUDGEMENT.search(part(row, "judgement", kind=str))
        scores[_JUDGED] = verdict and verdict[1].lower() == "yes"
    if graded := part(row, "graded_list", kind=list):
        scores["accuracy"] = graded[0]
    if has(row, "task_id", "status"):
        scores["accuracy"] = row["status"] == "pass"
    if "proof_status" in row:
        scores["lean4_correct"] = row["proof_status"] == "completed"
    if report := part(row, "swe-bench-metrics", kind=dict):
        scores["issues_resolved"] = report.get("resolved") is True
    for rule in ("strict", "loose"):
        if followed := part(row, f"{rule}_eval", kind=dict):
            scores[f"prompt_{rule}_accuracy"] = followed.get("follow_all_instructions")
            scores[f"instruction_{rule}_accuracy"] = followed.get("follow_instruction_list")
    return scores


def _add_totals(run: Run, folder: Path, seeds: int, is_sampled: bool, logs: Logs) -> None:
    stated = (summary(x / _TOTALS, logs) for x in (folder, folder.parent))
    modes: Any = next(filter(None, (part(x, folder.name, kind=dict) for x in stated)), {})
    averages = {int(x[1]): x[0] for x in map(_AVERAGE.fullmatch, modes) if x}
    covered = max(averages, default=1)
    mode = averages.get(covered, "pass@1") if is_sampled or "greedy" not in modes else "greedy"
    figures = part(modes, mode, kind=dict)
    why = (
        f"the total is of {covered} seeds, not {seeds}"
        if mode != "greedy" and covered != seeds
        else ""
    )
    run.totals = {
        name: Total(value / 100, figures.get("num_entries"), why)
        for name, value in figures.items()
        if type(value) in (int, float) and abs(value) <= 100
    }


def _first_output(path: Path, first: dict[str, Any]) -> dict[str, Any]:
    """The whole first row, since the scores come last. It is read once, before the outline."""
    if first or not (named := _NAME.fullmatch(path.name)):
        return {}
    row: dict[str, Any] = {}
    with suppress(DataError), open_json(path) as stream:
        _, row = next(stream.records(), (0, {}))
    is_placed = _results_above(path.absolute().parent)
    is_own = "symbolic_correct" in row or has(row, "generation", "num_generated_tokens")
    return row if is_own or is_placed or ("generation" in row and named["seed"]) else {}


def _claims(path: Path, first: dict[str, Any]) -> bool:
    if "_chunk_" in path.name or not _scores(_first_output(path, first)):
        return False
    results = _results_above(path.absolute().parent)
    return results is None or results.name == _RESULTS


def _accompanies(path: Path, first: dict[str, Any]) -> bool:
    modes = part(next(iter(first.values()), None), kind=dict)
    is_totals = any(has(modes.get(x), "num_entries") for x in ("pass@1", "greedy"))
    return is_totals or bool(_first_output(path, first))


READER = Reader(
    "nemo-skills",
    read_nemo_skills,
    _claims,
    _accompanies,
    hint="NeMo Skills has each verdict in eval-results/<benchmark>/output*.jsonl, once the "
    "generations are merged and evaluated",
)
