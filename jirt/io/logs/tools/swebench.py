"""SWE-bench: the reports of the harness and of sb-cli, and the leaderboard's submissions."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jirt.io.json_stream import as_record, open_json, part
from jirt.io.logs.paths import Named, named_after
from jirt.io.logs.reader import Reader, has
from jirt.io.logs.runs import Answer, Logs, Run, Total, Usage, id_of
from jirt.io.logs.tools._summaries import name_of, summary
from jirt.support.errors import DataError
from jirt.support.text import counted, quoted

Members = dict[str, tuple[int, Any]]  # each with its line

_ERRORS = ("error_ids", "infra_failure_ids", "failed_ids", "no_logs")
_FAILURES = ("completed_ids", "unresolved_ids", "empty_patch_ids", "no_generation")
_DETAILS = "per_instance_details"
_PLAIN_NAMES = ("report", "results", _DETAILS)
_INSTANCE = re.compile(r".+__.+-\w+")
_HOSTED = re.compile(r"(?:Subset\.)?swe[-_]bench\w*?(?:-m|_m)?__(?:dev|test)__(.+)")
_SPLIT = re.compile(r"^(lite|verified|test|dev|multimodal|multilingual|bash-only)$")
_DOT = re.compile(r"(?<!\d)\.|\.(?!\d\d?(?!\d))")  # but not that of a version, as in gpt-4.1


def read_swebench(path: Path, logs: Logs) -> None:
    with open_json(path) as stream:
        members = {key: (stream.line, stream.value()) for key in stream.members()}
    folder, name = path.absolute().parent, name_of(path)
    resolved = members.get("resolved", (0, None))[1]
    if "resolved_ids" in members:
        run = _run(path, logs, folder) if name in _PLAIN_NAMES else _run(path, logs, *_names(name))
        answers = _from_report(members, run, logs)
    elif isinstance(resolved, list):
        home = folder.parent if folder.name == "results" else folder
        details = summary(home / f"{_DETAILS}.json", logs)
        run = _run(path, logs, home, partial=bool(details))
        answers = _from_lists(members, "resolved", _all_instances(members, details, logs))
    elif "resolved" in members or folder.name in members:
        # The harness leaves a report in each instance's folder, but none for an empty patch.
        logs.notes.append(
            "reports of single instances omit empty patches; a run's report is fuller"
        )
        run = _run_above(folder.parent, logs)
        flat = {folder.name: (1, {key: value for key, (_, value) in members.items()})}
        answers = _from_instances(flat if "resolved" in members else members)
    else:
        run = _run(path, logs, folder if name in _PLAIN_NAMES else name)
        answers = _from_instances(members)
    for answer in answers:
        run.add(answer)


def _names(stem: str) -> tuple[str, str]:
    """The model and the run id in a report's name, either of which may hold dots."""
    if hosted := _HOSTED.fullmatch(stem):
        return hosted[1], ""
    dots = [x.start() for x in _DOT.finditer(stem)]
    cut = dots[-1] if dots else stem.rfind(".") * (stem.count(".") > 1)
    return (stem[:cut], stem[cut + 1 :]) if cut else (stem, "")


def _run_above(folder: Path, logs: Logs) -> Run:
    """From ``<submission>/logs``, or ``logs/run_evaluation/<run id>/<model>``."""
    if folder.name == "logs":
        return _run(folder, logs, folder.parent, partial=True)
    has_id = folder.parent.parent.name in ("run_evaluation", "evaluation")
    return _run(folder, logs, folder.name, folder.parent.name * has_id, partial=True)


def _run(file: Path, logs: Logs, name: str | Path, run_id: str = "", partial: bool = False) -> Run:
    subject = named_after(name, _SPLIT) if isinstance(name, Path) else Named(name)
    known = len(logs.runs)
    settings = {"run id": run_id} if run_id else {}
    # SWE-bench divides by every instance, so an error is a failure.
    run = logs.run(
        file, "SWE-bench", subject, None, errors="wrong", partial=partial, settings=settings
    )
    for other in logs.runs[:known] if len(logs.runs) > known else []:
        if other.bank is run.bank and other.partial != partial:
            _link(*((run, other) if partial else (other, run)))
    return run


def _link(pieces: Run, report: Run) -> None:
    """Let a run's report replace the other files of that run, whatever `overlap` says."""
    names = [".".join([x.subject, *x.settings.values()]) for x in (pieces, report)]
    # A report that lies in the folder of its run is known by the run id alone.
    is_inside = Path(report.file).absolute().parent == Path(pieces.file).parent
    run_id = Path(report.file).absolute().parent.name if report.folders else report.subject
    is_same = names[0] in (names[1], report.subject) or (
        is_inside and run_id == pieces.settings.get("run id")
    )
    if is_same and pieces.attempt_of is None:
        pieces.attempt_of = report.attempt_of = report.file
        report.subject, report.settings = pieces.subject, pieces.settings or report.settings
        report.folders = pieces.folders


def _ids(members: Members, *keys: str) -> set[str]:
    found = set()
    for key in keys:
        line, ids = members.get(key, (0, []))
        if not isinstance(ids, list):
            raise DataError(
                f"line {line}: {quoted(key)} is {quoted(ids)}; give a list of instances."
            )
        found |= {id_of(x, "instance id", f"the list at line {line}") for x in ids}
    return found


def _from_report(members: Members, run: Run, logs: Logs) -> Iterator[Answer]:
    if run.settings:
        logs.notes.append("a report's subject is its file name without the run id")
    if unsent := len(_ids(members, "incomplete_ids")):
        logs.notes.append(f"{counted(unsent, 'instance')} not submitted in {Path(run.file).name}")
    size, passed, pending = (
        members.get(f"{x}_instances", (0, None))[1] for x in ("total", "resolved", "pending")
    )
    ran = _ids(members, "resolved_ids", *_ERRORS, *_FAILURES)
    submitted = ran | _ids(members, "submitted_ids")
    if type(size) is int:
        # Under --instance_ids, the predictions that were left out are still listed as submitted.
        ran = submitted if len(submitted) + unsent <= size and not pending else ran
        if type(passed) is int and 0 <= passed <= size > 0:
            why = "it counts the instances that were not run as failures" if len(ran) < size else ""
            run.totals["resolved"] = Total(passed / size, size, why)
    return _from_lists(members, "resolved_ids", sorted(ran))


def _all_instances(members: Members, details: dict[str, Any], logs: Logs) -> list[str]:
    line, instances = members["resolved"][0], logs.known_items or list(details)
    if not instances:
        raise DataError(
            f"line {line} lists the resolved instances, and nothing lists the failed ones; give a "
            "file with all of the split's instance ids as `items=` (--items)."
        )
    if strangers := sorted(_ids(members, "resolved").difference(instances)):
        raise DataError(
            f"line {line}: the resolved instance {quoted(strangers[0])} is not among `items`; "
            "give the instances of the split that this submission ran."
        )
    return instances


def _from_lists(members: Members, resolved: str, instances: list[str]) -> Iterator[Answer]:
    passed = _ids(members, resolved)
    errored = _ids(members, *_ERRORS) - passed
    for item in instances:
        place = f"line {members[resolved][0]}"
        yield Answer(place, item, {"resolved": item in passed}, item in errored)


def _from_instances(members: Members) -> Iterator[Answer]:
    for key, (line, logged) in members.items():
        place, report = f"line {line}", as_record(line, logged)
        yield Answer(
            place,
            id_of(key, "instance id", place),
            {"resolved": report.get("resolved")},
            errored=report.get("infra_failure") is True,
            usage=Usage(cost=report.get("cost")),
        )


def _claims(path: Path, first: dict[str, Any]) -> bool:
    """A table may have a column `resolved` too, so that alone is no evidence."""
    if isinstance(first.get("resolved"), list):
        is_instance = _INSTANCE.fullmatch(part(first, "resolved", 0, kind=str))
        return bool(is_instance) or has(first, "no_generation") or has(first, "no_logs")
    if has(first, "resolved", "patch_exists"):
        return name_of(path) == "report"
    key, report = next(iter(first.items()), ("", None))
    if isinstance(report, dict) and isinstance(report.get("resolved"), bool):
        is_named = name_of(path) == _DETAILS or key == path.parent.name or _INSTANCE.fullmatch(key)
        return bool(is_named) or "patch_exists" in report or "api_calls" in report
    return has(first, "resolved_ids", "total_instances")


READER = Reader("swebench", read_swebench, _claims)
