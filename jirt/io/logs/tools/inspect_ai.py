"""Inspect: ``.eval`` archives and ``.json`` logs."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jirt.io.json_stream import JsonStream, as_record, open_json, part
from jirt.io.logs.archive import Archive, open_archive
from jirt.io.logs.arguments import shown_arguments, split_arguments
from jirt.io.logs.reader import Reader, has
from jirt.io.logs.runs import Logs, Run, id_of, time_of
from jirt.io.logs.tools._inspect_adaptive import note_on, record_of, with_design
from jirt.io.logs.tools._inspect_samples import FIELDS, Samples, declared, samples_of
from jirt.io.logs.tools._inspect_scores import grade, refuse_strays
from jirt.io.logs.tools._inspect_solvers import separate_solvers, solver_settings
from jirt.io.logs.tools._inspect_totals import add_totals, headline, reduced_answers
from jirt.io.logs.tools._shuffling import in_first_order
from jirt.io.logs.variants import SOURCE
from jirt.io.options import Options
from jirt.support.errors import DataError
from jirt.support.text import counted, quoted

HEADERS = ("header.json", "_journal/start.json")

_HEADER = ("status", "eval", "plan", "results", "invalidated", "error")
_JOURNAL = re.compile(r"_journal/summaries/(\d{1,9})\.json")


def read_inspect(path: Path, logs: Logs) -> None:
    header, samples = (_read_archive if _is_archive(path) else _read_json)(path, logs.options)
    record = record_of(header)
    run = _start(path, header, record, logs)
    answers = [in_first_order(x.answer, x.options, run.bank.task, logs) for x in samples if x]
    reducers: dict[str, str] = {}
    if not samples:
        answers, reducers = reduced_answers(header)
    if record:
        answers = with_design(answers, record)
        logs.notes.append(
            f"for {quoted(run.subject)} on {quoted(run.bank.task)}, {note_on(record)}"
        )
    for answer in answers:
        run.add(answer)
    refuse_strays(run, answers)
    add_totals(run, header, reducers, invalid := samples.count(None))
    run.headline = (*map(str, part(record, "metrics", kind=list)), *headline(header, run))
    run.bank.declares_clusters |= bool(declared(header))
    logs.runs.append(run)
    alike = (x for x in logs.runs if x.bank is run.bank and x.subject == run.subject)
    separate_solvers([x for x in alike if x.scores])
    if run.partial:
        logs.notes.append(f"{path.name} has the status {quoted(header.get('status', 'started'))}")
    if invalid:
        logs.notes.append(f"{counted(invalid, 'invalidated sample')} of {path.name} left out")
    for name in reducers.values():
        logs.notes.append(f"a log without samples gives its reductions, by {quoted(name)}")


def _start(path: Path, header: dict[str, Any], record: dict[str, Any], logs: Logs) -> Run:
    spec = part(header, "eval", kind=dict)
    arguments = split_arguments(
        part(spec, "model_generate_config", kind=dict)
        | part(header, "plan", "config", kind=dict)
        | part(spec, "model_args", kind=dict)
    )
    # Not the data set's location, which differs from machine to machine.
    about = {
        "version": spec.get("task_version") or None,
        SOURCE: part(spec, "dataset", "name", kind=str),
    }
    variant = shown_arguments(about | part(spec, "task_args", kind=dict))
    if record.get("arguments") is not None:  # of the task that was wrapped
        wrapped = part(record, "arguments", kind=dict)
        variant = shown_arguments(about) | {k: str(x) for k, x in wrapped.items()}
    return logs.start(
        path,
        "Inspect",
        id_of(spec.get("model"), "eval.model", "the header at line 1"),
        id_of(spec.get("task"), "eval.task", "the header at line 1"),
        variant=variant,
        stamp=time_of(spec.get("created")),
        attempt_of=None if is_shard(path) else part(spec, "task_id", kind=str) or None,
        partial=header.get("status") != "success",
        grade=grade,
        checkpoint=arguments["checkpoint"],
        settings=arguments["settings"] | solver_settings(header),
    )


def is_shard(path: Path) -> bool:
    return path.parent.parent.suffix == ".shards"


def read_header(path: Path) -> dict[str, Any]:
    if _is_archive(path):
        with open_archive(path) as archive:
            return _archived_header(archive)
    with open_json(path) as stream:
        return stream.fields(_HEADER) if stream.peek() == "{" else {}


def _is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK" or path.suffix == ".eval"


def _read_json(path: Path, options: Options) -> tuple[dict[str, Any], Samples]:
    header: dict[str, Any] = {}
    samples: Samples = []
    with open_json(path) as stream:
        for key in stream.members():
            if key in _HEADER or (key == "reductions" and not samples):
                header[key] = stream.value()
            elif key == "samples" and stream.peek() == "[":
                samples = samples_of(_samples_in(stream), header, options)
            else:
                stream.skip()
    return header, samples


def _read_archive(path: Path, options: Options) -> tuple[dict[str, Any], Samples]:
    with open_archive(path) as archive:
        header = _archived_header(archive)
        samples = _archived_samples(archive, header, options)
        if not samples and "reductions.json" in archive.members:
            with archive.json("reductions.json") as stream:
                header["reductions"] = stream.value()
        return header, samples


def _archived_header(archive: Archive) -> dict[str, Any]:
    name = next((x for x in HEADERS if x in archive.members), None)
    if name is None:
        raise DataError("this archive has no header.json, so it is no log of Inspect; name one.")
    with archive.json(name) as stream:
        return stream.fields(_HEADER)


def _archived_samples(archive: Archive, header: dict[str, Any], options: Options) -> Samples:
    # Summaries spare the transcripts, but shorten the questions and omit invalidation. Older ones
    # also omit the options.
    if not options.text and not header.get("invalidated"):
        samples = samples_of(_summaries(archive), header, options)
        if (
            len(samples) >= sum(name.startswith("samples/") for name in archive.members)
            and any(x and x.answer.scores for x in samples)
            and not any(x and x.lacks_options for x in samples)
        ):
            return samples
    samples = samples_of(_transcripts(archive), header, options)
    return samples or samples_of(_summaries(archive), header, options)


def _samples_in(stream: JsonStream) -> Iterator[tuple[str, dict[str, Any]]]:
    for _ in stream.elements():
        line = stream.line
        sample = stream.fields(FIELDS) if stream.peek() == "{" else as_record(line, stream.value())
        yield f"line {line}", sample


def _summaries(archive: Archive) -> Iterator[tuple[str, dict[str, Any]]]:
    journal = sorted(
        filter(None, map(_JOURNAL.fullmatch, archive.members)), key=lambda x: int(x[1])
    )
    names = ["summaries.json"] if "summaries.json" in archive.members else [x[0] for x in journal]
    for name in names:
        with archive.json(name) as stream:
            yield from ((f"{name}: line {line}", sample) for line, sample in stream.records())


def _transcripts(archive: Archive) -> Iterator[tuple[str, dict[str, Any]]]:
    for name in archive.members:
        if name.startswith("samples/") and name.endswith(".json"):
            with archive.json(name) as stream:
                sample = stream.fields(FIELDS)
            yield f"{name}: line 1", sample


def _claims(path: Path, first: dict[str, Any]) -> bool:
    return has(first.get("eval"), "task", "model") or has(first, "version", "status", "eval")


READER = Reader("inspect", read_inspect, _claims)
