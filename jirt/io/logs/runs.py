"""What is kept of a log while it streams past: a few numbers for each answer."""

import math
import re
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np

from jirt.data.choices import NO_CHOICE
from jirt.data.questions import digest_of as digest_of
from jirt.io.logs.paths import Named
from jirt.io.options import Options
from jirt.support.errors import DataError
from jirt.support.text import encodable, quoted

Tally = tuple[float, int]  # a sum of scores, and how many; there are none in an unscored answer
UNSCORED: Tally = (0.0, 0)
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[+-]?\d+)?")
_BOOLEANS = {"True": 1.0, "False": 0.0}


def tally(value: object) -> Tally | None:
    """The score that a logged value stands for, or None if it is no score."""
    if isinstance(value, str):
        # A harness writes NumPy's scalars as text.
        value = float(value) if _NUMBER.fullmatch(value) else _BOOLEANS.get(value, value)
    if value is None or value != value:
        return UNSCORED
    if isinstance(value, int | float):
        return (float(value), 1) if abs(value) < 1e300 and math.isfinite(value) else None
    # A flag for each instruction, as in IFEval. A pair of numbers is a key and a prediction.
    if isinstance(value, list) and all(x is True or x is False or x in [*_BOOLEANS] for x in value):
        return float(sum(x is True or x == "True" for x in value)), len(value)
    return None


def option_label(position: int) -> str:
    return ascii_uppercase[position] if position < len(ascii_uppercase) else str(position + 1)


def with_options(question: str, options: Iterable[object]) -> str:
    lines = (f"{option_label(k)}. {str(x).strip()}" for k, x in enumerate(options))
    return "\n".join([question.strip(), *lines])


def id_of(value: object, name: str, place: str) -> str:
    if isinstance(value, float) and value.is_integer():  # as pandas rewrites a log
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise DataError(f"{place}: its {name} is {quoted(value)}; give it one, or remove it.")
    if "\0" in str(value):
        raise DataError(f"{place}: its {name} {quoted(value)} holds a NUL character; remove it.")
    return encodable(str(value))


def with_hash(item: str, digest: int | None) -> str:
    return f"{item}#{(digest or 0) % 16**8:08x}"


def time_of(logged: object) -> str:
    """A time that sorts, from ISO 8601 or seconds since 1970; empty for anything else."""
    try:
        if isinstance(logged, int | float):
            return datetime.fromtimestamp(logged, UTC).isoformat()
        return datetime.fromisoformat(str(logged)).astimezone(UTC).isoformat()
    except (ValueError, OverflowError, OSError):
        return ""


def seconds_between(start: object, end: object) -> float | None:
    times = [datetime.fromisoformat(x) for x in (time_of(start), time_of(end)) if x]
    return (times[1] - times[0]).total_seconds() if len(times) == 2 else None


def _is_amount(logged: Any) -> bool:
    return type(logged) in (int, float) and 0 <= logged < 1e300


def total_of(amounts: list[Any]) -> float | None:
    known = list(filter(_is_amount, amounts))
    return sum(known) if known else None


class Usage(NamedTuple):
    """As logged. Whatever is no number from 0 up counts as unknown."""

    seconds: Any = None
    input_tokens: Any = None
    output_tokens: Any = None
    cost: Any = None


class Total(NamedTuple):
    """The tool's own figure for a run, on the scale of the scores."""

    value: Any  # as logged; nothing is checked unless it is a number
    count: Any = None  # of the items or the samples that it covers
    why: str = ""  # it need not be their mean, where that is known: "it takes the best of 4 epochs"
    rounding: float = 0.0  # half the last digit that the tool prints


class Answer(NamedTuple):
    place: str
    item: str
    scores: Mapping[str, Any]  # by metric, as logged
    errored: bool = False
    choices: Mapping[str, str] = {}  # by metric, since each may rank the options its own way
    facts: Mapping[str, str | None] = {}  # metadata of the item
    digest: int | None = None  # of the question, to notice an id that changes its meaning
    usage: Usage | None = None
    design: Mapping[str, float] = {}  # how the item was chosen, by the name of its record


@dataclass
class Bank:
    """One task's items, which all of its runs share."""

    harness: str
    task: str | None  # the prefix of the ids, where they need one
    benchmark: str | None
    variant: Mapping[str, str] = field(default_factory=dict)  # the task's arguments
    positions: dict[str, int] = field(default_factory=dict)
    facts: dict[str, dict[int, str]] = field(default_factory=dict)
    digests: dict[int, int] = field(default_factory=dict)
    conflicts: dict[int, str] = field(default_factory=dict)  # the file that differs
    twins: list[str] = field(default_factory=list)  # ids made for a second question under one
    declares_clusters: bool = False  # The harness itself clusters its errors.

    @property
    def title(self) -> str:
        """For messages."""
        return self.task or self.harness


class Scores:
    """One metric's answers in a run."""

    def __init__(self) -> None:
        self.positions, self.totals = array("i"), array("d")
        self.trials, self.choices = array("I"), array("i")
        self.fault: str | None = None  # about the first value that is no score

    @property
    def arrays(self) -> tuple[array, ...]:
        return self.positions, self.totals, self.trials, self.choices


@dataclass(eq=False)
class Run:
    """One subject on one task, once."""

    file: str
    subject: str
    bank: Bank
    labels: dict[str, int]
    stamp: str = ""  # sorts by time; empty where that is unknown
    checkpoint: Mapping[str, str] = field(default_factory=dict)  # makes it a different subject
    settings: Mapping[str, str] = field(default_factory=dict)  # makes it a different run
    folders: tuple[str, ...] = ()  # above the file or folder that the subject is named after
    hint: str = ""  # why it has no scores, where the reader knows
    attempt_of: str | None = None  # shared by a run and its retries
    partial: bool = False  # gives way to a complete run of the same items
    filter: str | None = None
    headline: tuple[str, ...] = ()  # the harness's usual metrics, the likeliest first
    errors: str = "missing"  # how the harness counts an errored sample
    grade: Callable[[Any], Tally | None] = tally
    totals: dict[str, Total] = field(default_factory=dict)  # by metric
    lower_is_better: dict[str, bool] = field(default_factory=dict)  # by metric, where the log says
    usage: dict[str, tuple[array, array]] = field(default_factory=dict)  # positions and amounts
    changed: dict[int, int | None] = field(default_factory=dict)  # digests unlike the bank's
    scores: dict[str, Scores] = field(default_factory=dict)
    answered: array = field(default_factory=lambda: array("i"))
    errored: array = field(default_factory=lambda: array("i"))
    hashed: bytearray = field(default_factory=bytearray)  # by position: it has given a digest

    def add(self, answer: Answer) -> None:
        bank = self.bank
        position = self._position(answer.item, answer.digest)
        (self.errored if answer.errored else self.answered).append(position)
        same = (
            answer.digest is None
            or bank.digests.setdefault(position, answer.digest) == answer.digest
        )
        if not same:
            bank.conflicts.setdefault(position, self.file)
            self.changed[position] = answer.digest
        for name, fact in answer.facts.items():
            if same and fact and position not in bank.facts.setdefault(name, {}):
                bank.facts[name][position] = encodable(fact)
        for name, amount in (
            *zip(Usage._fields, answer.usage or (), strict=False),
            *answer.design.items(),
        ):
            if _is_amount(amount):
                positions, amounts = self.usage.setdefault(name, (array("i"), array("d")))
                positions.append(position)
                amounts.append(amount)
        for metric, value in answer.scores.items():
            if (scores := self.scores.get(metric)) is None:
                scores = self.scores[metric] = Scores()
            if (graded := self.grade(value)) is None:
                scores.fault = scores.fault or (
                    f"{answer.place}, item {quoted(answer.item)}: {quoted(value)} under the "
                    f"metric {quoted(metric)} is no score"
                )
            elif graded[1] and not answer.errored:
                # The options of a different question cannot be set beside the others'.
                label = answer.choices.get(metric) if same else None
                scores.positions.append(position)
                scores.totals.append(graded[0])
                scores.trials.append(graded[1])
                scores.choices.append(
                    self.labels.setdefault(label, len(self.labels)) if label else NO_CHOICE
                )

    def unscored(self, scores: Scores) -> np.ndarray:
        """By item: the samples that did not error, and are not among `scores`."""
        answered, scored = (
            np.bincount(np.asarray(x), minlength=len(self.bank.positions))
            for x in (self.answered, scores.positions)
        )
        return np.maximum(answered - scored, 0)

    def _position(self, item: str, digest: int | None) -> int:
        """A second question under one id is an item of its own, in this run and in later ones."""
        bank, hashed = self.bank, self.hashed
        position = bank.positions.setdefault(item, len(bank.positions))
        if digest is None:
            return position
        if position >= len(hashed):
            hashed.extend(bytes(max(len(bank.positions) - len(hashed), 64)))
        if self.changed.get(position, bank.digests.get(position, digest)) != digest:
            twin = with_hash(item, digest)
            if hashed[position] and twin not in bank.positions:
                bank.twins.append(twin)
            if hashed[position] or twin in bank.positions:
                return bank.positions.setdefault(twin, len(bank.positions))
        hashed[position] = True
        return position


@dataclass
class Logs:
    """All the runs of one call to `read`."""

    options: Options
    known_items: list[str] | None = None  # the ids in the file of item metadata
    runs: list[Run] = field(default_factory=list)
    banks: dict[Hashable, Bank] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    filters: set[str] = field(default_factory=set)
    summaries: dict[Path, dict[str, Any]] = field(default_factory=dict)  # files that runs share
    first_seen: dict[Hashable, Any] = field(default_factory=dict)  # for a reader's later files
    unread: list[str] = field(default_factory=list)  # why a log gave no run
    _started: dict[Hashable, Run] = field(default_factory=dict)

    def start(
        self,
        file: object,
        harness: str,
        subject: str | Named,
        task: str | None,
        benchmark: str | None = None,
        variant: Mapping[str, str] | None = None,
        **more: Any,
    ) -> Run:
        """A run, which counts once it is in `runs`."""
        name, folders = subject if isinstance(subject, Named) else Named(subject)
        name = id_of(name, "model name", "line 1")
        task = task and id_of(task, "task name", "line 1")
        bank = self.banks.setdefault(
            (harness, task, *sorted((variant or {}).items())),
            Bank(harness, task, benchmark or task, variant or {}),
        )
        return Run(str(file), name, bank, self.labels, folders=folders, **more)

    def run(
        self, file: object, harness: str, subject: str | Named, task: str | None, **more: Any
    ) -> Run:
        """A run that counts at once. Asking again for that file, or folder, gives the same run."""
        marks = (tuple(more.get(x, {}).items()) for x in ("variant", "checkpoint"))
        if (key := (str(file), harness, subject, task, *marks)) not in self._started:
            self._started[key] = self.start(file, harness, subject, task, **more)
            self.runs.append(self._started[key])
        return self._started[key]
