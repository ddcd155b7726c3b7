"""What every test that asks items one by one keeps track of: those asked, and their scores."""

import zlib
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from functools import partial
from itertools import takewhile
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd

from jirt.analysis.scoring import documents
from jirt.data.ids import locate
from jirt.data.responses import Responses
from jirt.data.scores import as_number
from jirt.support.errors import (
    DataError,
    check_choice,
    check_count,
    check_positive,
    check_prob,
    check_seed,
    located,
)
from jirt.support.files import PathLike
from jirt.support.progress import tracked
from jirt.support.text import counted, printable, quoted

Answer = tuple[list[float], int]  # the scores by metric, as recorded, and the trials

R = TypeVar("R")


def _packed(flags: np.ndarray) -> str:
    return b64encode(zlib.compress(np.packbits(flags).tobytes())).decode()


def _unpacked(text: str, count: int) -> np.ndarray:
    try:
        raw = zlib.decompressobj().decompress(b64decode(text), count)
    except zlib.error as error:
        raise ValueError(error) from None
    return np.unpackbits(np.frombuffer(raw, np.uint8))[:count]


class SequentialTest(ABC, Generic[R]):
    """A subclass chooses the items, says when to stop, and gives the result.

    Items are known by their positions among the `ids`.
    """

    _KIND: ClassVar[str]  # of its saved form
    _MISMATCH: ClassVar[str]  # what to say where that is resumed on other data

    _digest: str

    def __init__(
        self,
        ids: pd.Index,
        metrics: tuple[str, ...],
        costs: np.ndarray,
        *,
        seed: int,
        subject: str,
        precision: float | None,
        exclude: Iterable[object],
        prob: float,
    ) -> None:
        check_seed(seed)
        check_prob(prob)
        if precision is not None:
            check_positive("precision", precision)
        with located("exclude"):
            self._eligible = ~np.isin(np.arange(len(ids)), locate(exclude, ids))
        self._options: dict[str, Any] = {
            "seed": int(seed),
            "subject": str(subject),
            "precision": precision and float(precision),
            "prob": float(prob),
        }
        self._ids, self._metrics, self._costs = ids, metrics, costs
        self._unused, self._spent = np.ones(len(ids), bool), 0.0
        self._asked: dict[int, int] = {}  # with the number of scores that were in by then
        self._pending: dict[int, None] = {}
        self._recorded: dict[int, Answer] = {}
        self._stopped: str | None = None

    @abstractmethod
    def _plan(self) -> None:
        """Prepare to choose among the eligible items."""

    @abstractmethod
    def _choose(self) -> int | None:
        """The next item to ask, if there is one. It changes nothing."""

    @abstractmethod
    def _check(self, answers: dict[int, Answer]) -> None:
        """Refuse scores that are not on the scale."""

    @abstractmethod
    def _rule_met(self, skipped: Collection[int] = ()) -> str | None:
        """A reason to stop, by the scores in the order drawn, were these items skipped."""

    @abstractmethod
    def _exhausted(self) -> str | None:
        """With no score outstanding: why no more can be asked, if so."""

    @abstractmethod
    def _answers_in(self, responses: Responses) -> dict[int, Answer]:
        """Those of the only subject."""

    @abstractmethod
    def result(self) -> R:
        """Return what the scores so far show."""

    def next(self, count: int | None = None) -> Any:
        """Return the id of the next item; or with a `count`, a list of up to so many.

        Items that were asked and not yet recorded come first, so asking again is safe.
        """
        if count is not None:
            check_count("count", count)
        self._ask_more((count or 1) - len(self._pending))
        if not (pending := list(self._pending)[: count or 1]):
            raise DataError(f"there is nothing left to ask ({self.reason}); see `result`.")
        return self._ids[pending[0]] if count is None else self._ids[pending].tolist()

    def draw(self, count: int) -> list[str]:
        """Return up to `count` ids that were not handed out before; none while there are `enough`.

        This suits a driver that keeps several items running.
        """
        check_count("count", count, 0)
        return [] if self.enough else self._ids[self._ask_more(count)].tolist()

    def _ask_more(self, count: int) -> list[int]:
        found: list[int] = []
        while len(found) < count and (place := self._choose()) is not None:
            self._ask(place)
            found.append(place)
        return found

    def _ask(self, place: int) -> None:
        self._asked[place], self._pending[place] = len(self._recorded), None
        self._use(place)

    def _use(self, place: int) -> None:
        self._spent += self._costs[place] * self._unused[place]
        self._unused[place] = False

    @property
    def _left(self) -> float:
        """What remains of the budget."""
        return (self._options["budget"] or np.inf) - self._spent + 1e-9

    def record(self, item: Any, score: Any = None, *, trials: int = 1) -> None:
        """Take the `score` on one item, or a mapping or Series from items to scores.

        NaN skips an item that could not be run. With several metrics, a score is a mapping by
        metric. Any known item may be recorded, asked or not and in any order, but only once.
        """
        check_count("trials", trials)
        batch = dict(item.items()) if isinstance(item, Mapping | pd.Series) else {item: score}
        if score is None and not isinstance(item, Mapping | pd.Series):
            raise DataError(f"item {quoted(item)} has no score; give one, or NaN to skip it.")
        answers = {}
        for place, (name, own) in zip(locate(batch, self._ids), batch.items(), strict=True):
            if place in self._recorded:
                raise DataError(
                    f"the item {quoted(name)} already has a score; each is recorded once."
                )
            answers[int(place)] = self._scores(name, own), int(trials)
        if answers:
            self._check(answers)
        for place, answer in answers.items():
            self._store(place, answer)

    def _scores(self, item: object, score: Any) -> list[float]:
        metrics = self._metrics
        if metrics and isinstance(score, Mapping | pd.Series):
            for name in dict(score):
                check_choice("metric", name, metrics)
            values = [as_number(score.get(name)) for name in metrics]
        else:
            value = as_number(score)
            values = [value if np.isnan(value) or not metrics else np.inf] * max(len(metrics), 1)
        if np.isinf(values).any():
            remedy = "a mapping from metrics to numbers" if metrics else "a number"
            raise DataError(
                f"item {quoted(item)}: the score {quoted(score)} is not {remedy}; correct it."
            )
        return values

    def _store(self, place: int, answer: Answer) -> None:
        self._recorded[place] = answer
        self._pending.pop(place, None)
        self._use(place)

    @property
    def reason(self) -> str | None:
        """Why the test is done: ``"decision"``, ``"precision"``, ``"budget"`` or ``"bank"``.

        Once given, it stays, whatever scores come later.
        """
        if self._stopped is None:
            self._stopped = self._rule_met() or (None if self._pending else self._exhausted())
        return self._stopped

    @property
    def done(self) -> bool:
        """Whether a rule to stop is met. `next` still gives more, within the budget."""
        return self.reason is not None

    @property
    def enough(self) -> bool:
        """Whether the test is `done`, or would be without the slow items that it is waiting for."""
        if self.done:
            return True
        is_waiting = len(self._unsettled()) > len(self._pending)
        return is_waiting and self._rule_met(self._pending) is not None

    def _unsettled(self) -> list[int]:
        """The items asked since the first that is outstanding, and that one."""
        if (first := next(iter(self._pending), None)) is None:
            return []
        return [first, *takewhile(lambda x: x != first, reversed(self._asked))]

    @property
    def items(self) -> pd.Index:
        """The ids that have been recorded, in that order."""
        return self._ids[list(self._recorded)]

    def replay(
        self,
        responses: Responses,
        *,
        subject: str | None = None,
        batch: int = 1,
        concurrency: int | None = None,
    ) -> R:
        """Run the test to its end on recorded answers, and return the result.

        `subject` picks one of several in `responses`. Items that it lacks are skipped at no cost.
        They are asked a `batch` at a time; or with a `concurrency`, so many are kept running, and
        finish in the order drawn.
        """
        check_count("batch", batch)
        if concurrency is not None:
            check_count("concurrency", concurrency)
            if batch > 1:
                raise DataError("`batch` and `concurrency` are two ways to run; give one.")
        if isinstance(responses, Responses) and (subject is not None or responses.shape[0] > 1):
            responses = responses.select(
                subjects=[self._options["subject"] if subject is None else subject]
            )
        known = self._answers_in(responses)
        self._eligible &= np.isin(np.arange(len(self._ids)), list(known)) | ~self._unused
        self._options["subject"] = responses.subjects[0]
        self._plan()
        skipped = [np.nan] * max(len(self._metrics), 1), 1
        while not self.done or self._pending:
            if not self.done:
                self._ask_more((concurrency or batch) - len(self._pending))
            for place in list(self._pending)[:batch]:
                self._store(place, known.get(place, skipped))
        return self.result()

    def state(self) -> dict[str, Any]:
        """Return the test as it stands, for JSON and for `resume`. It grows with the items used."""
        recorded = [
            {
                "item": self._ids[k],
                "scores": [None if np.isnan(x) else x for x in scores],
                "trials": trials,
            }
            for k, (scores, trials) in self._recorded.items()
        ]
        content = {
            "bank": self._digest,
            "options": deepcopy(self._options),
            "eligible": _packed(self._eligible[np.argsort(self._ids)]),
            "asked": self._ids[list(self._asked)].tolist(),
            "asked_after": list(self._asked.values()),
            "recorded": recorded,
            "stopped": self._stopped,
        }
        return documents.stamped(self._KIND, content)

    @classmethod
    def resume(cls, state: dict[str, Any], source: Any) -> Self:
        """Go on from a `state`, with the fit or the baseline that the test began with."""
        return documents.rebuild(state, cls._KIND, partial(cls._rebuilt, source))

    def save(self, path: PathLike) -> None:
        """Write the test as it stands to a JSON file. It does not hold the fit or the baseline."""
        documents.write(path, self._KIND, self.state())

    @classmethod
    def load(cls, path: PathLike, post: Any) -> Self:
        """Resume a saved test, on the fit or the baseline that it began with."""
        return documents.read(path, cls._KIND, partial(cls._rebuilt, post))

    @classmethod
    def _rebuilt(cls, source: Any, state: dict[str, Any]) -> Self:
        test = cls(source, **state["options"])
        if state["bank"] != test._digest:
            raise DataError(cls._MISMATCH)
        test._restore(state)
        return test

    def _restore(self, state: dict[str, Any]) -> None:
        """Ask and record again, in the same order."""
        if "eligible" in state:  # Format 1 has `exclude` among the options.
            self._eligible[np.argsort(self._ids)] = _unpacked(state["eligible"], len(self._ids))
            self._plan()
        rows, asked = state["recorded"], locate(state["asked"], self._ids).tolist()
        after = state.get("asked_after", [0] * len(asked))  # Format 1 has the chances without it.

        def record_until(count: int) -> None:
            for row in rows[len(self._recorded) : count]:
                scores = row["scores"][0]
                if self._metrics:
                    scores = dict(zip(self._metrics, row["scores"], strict=True))
                self.record({row["item"]: scores}, trials=row["trials"])

        for place, count in tracked("Resuming", zip(asked, after, strict=True), len(asked)):
            record_until(count)
            self._ask(place)
        record_until(len(rows))
        self._stopped = state.get("stopped")

    def __repr__(self) -> str:
        status = f"done by {self.reason}" if self.done else "not done"
        name, count = printable(self._options["subject"]), counted(len(self._recorded), "item")
        return f"{type(self).__name__}: {name}, {count} recorded, {status}"
