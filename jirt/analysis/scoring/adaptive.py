"""`AdaptiveTest`: each next item chosen for the answers so far."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from jirt.analysis.scoring import documents
from jirt.analysis.scoring.assessment import Assessment, answers_in
from jirt.analysis.scoring.bank import bank_of
from jirt.analysis.scoring.choosing import Chooser, spread_order
from jirt.analysis.scoring.locating import Answers
from jirt.analysis.scoring.rivals import DECISIONS, Rival
from jirt.analysis.scoring.scores import Scores, tabulate
from jirt.analysis.scoring.selection import costs_of
from jirt.analysis.sequential_test import Answer, SequentialTest
from jirt.analysis.verdicts.monitoring import Monitor, Schedule
from jirt.analysis.verdicts.versus import check_size
from jirt.data.responses import Responses
from jirt.data.sampling import Sampling
from jirt.posterior.result import Posterior
from jirt.support.errors import DataError, check_count, check_positive, check_share, located
from jirt.support.files import PathLike
from jirt.support.text import printable

_USUAL_LENGTH, _FEWEST_TO_STOP = 100, 10


class AdaptiveTest(SequentialTest[Scores]):
    """Ask one new subject the items whose answers are least certain, until enough is known.

    Most items are the best by the model. A quarter are drawn with known probabilities, to check
    it, and more for a subject beyond the fitted ones. The test is `done` when any of its rules is
    met; with none, at 100 items.

    Parameters
    ----------
    subject
        The name in the result.
    precision
        Stop when the score's interval reaches no further than this on either side, on average.
        Benchmarks of which no item may be asked are left out of that score.
    budget, cost
        Ask at most so many items; or, given a `cost` as in `jirt.select`, spend at most so much.
    rival, margin
        Stop when the mean score on items like these is clearly better or worse than this fitted
        subject's, or within the `margin` of it. The chance of a wrong call stays under
        ``1 - prob``, however early the test stops and whether or not the model is right. For
        that, the rival's items come in random order, in whole clusters. Scores without bounds are
        judged only once, when the budget or the bank is used up.
    exposure
        The greatest chance that any one item is asked, over tests with different seeds.
    exclude
        Items never to ask. The score on them rests on the model.

    Examples
    --------
    >>> import jirt
    >>> data, _ = jirt.simulate("2pl")
    >>> test = jirt.AdaptiveTest(jirt.fit(data), budget=20)
    >>> while not test.done:
    ...     test.record(item := test.next(), data.to_wide().loc["subject_00", item])
    >>> test.result().table["items"].item()
    20
    """

    _KIND = "adaptive test"
    _MISMATCH = "the test began on another set of items; pass the fit that it began with."

    def __init__(
        self,
        post: Posterior,
        *,
        seed: int = 0,
        subject: str = "new",
        precision: float | None = None,
        budget: float | None = None,
        cost: str | None = None,
        rival: str | None = None,
        margin: float = 0.0,
        exposure: float = 1.0,
        exclude: Iterable[object] = (),
        prob: float = 0.95,
    ) -> None:
        self._bank = bank = bank_of(post)
        check_positive("exposure", exposure)
        check_share("exposure", exposure, whole=True)
        check_size("margin", margin, bank.encoding.overall.bounds if margin else "")
        if margin and rival is None:
            raise DataError(f"margin={margin!r} is a difference from a rival; give `rival` too.")
        costs = np.ones(len(bank.items))
        if cost is not None:
            costs = costs_of(bank, cost, budget)[0]  # type: ignore[arg-type]
        elif budget is not None:
            check_count("budget", budget)
        with located("rival"):
            self._rival = None if rival is None else Rival(bank, rival)
        shared: dict[str, Any] = {"seed": seed, "subject": subject, "precision": precision}
        metrics = bank.parts.metrics if bank.parts else ()
        super().__init__(bank.items, metrics, costs, exclude=exclude, prob=prob, **shared)
        if self._rival is not None:
            self._eligible &= self._rival.answered
        self._options |= {
            "budget": budget and (float(budget) if cost else int(budget)),
            "cost": cost,
            "rival": None if rival is None else str(rival),
            "margin": float(margin),
            "exposure": float(exposure),
        }
        self._digest, self._span = bank.digest, float(np.ptp(bank.encoding.overall.bounds))
        order, rng = spread_order(bank), np.random.default_rng(seed)
        self._chooser = Chooser(order, costs, rng.random())
        self._exposed = np.zeros(len(order), bool)
        self._exposed[order] = (rng.random() + exposure * np.arange(len(order))) % 1 < exposure
        if not self._open.any():
            raise DataError("`exposure` and `exclude` leave no item to ask; allow more.")
        self._answered: list[int] = []  # the recorded items that have a score
        self._assessment = lru_cache(2)(self._assess)
        self._monitor: Monitor | None = None
        self._plan()

    @property
    def _open(self) -> np.ndarray:
        return self._eligible & self._exposed & self._unused

    @property
    def _is_unruled(self) -> bool:
        return all(self._options[x] is None for x in ("precision", "budget", "rival"))

    def _plan(self) -> None:
        if self._rival is None:
            return
        options, sampling = self._options, Sampling.of(self._bank.metadata)
        allowed = self._eligible & self._exposed
        schedule = Schedule.random(self._ids, sampling, allowed, options["seed"])
        schedule = schedule.within(options["budget"], self._costs)
        margin, is_bounded = options["margin"] / self._span, self._bank.encoding.bounded
        self._monitor = Monitor(schedule, margin, options["prob"], is_bounded=is_bounded)
        for place, (scores, _) in self._recorded.items():
            self._monitor.add(place, self._rival.gain(place, scores))

    def _affordable(self) -> np.ndarray:
        return self._open & (self._costs <= self._left)

    def _choose(self) -> int | None:
        if self._monitor:
            place = self._monitor.upcoming(self._unused)
            return None if place is None or self._costs[place] > self._left else place
        is_full = self._is_unruled and 0 < _USUAL_LENGTH - len(self._answered) <= len(self._pending)
        if is_full or not (allowed := self._affordable()).any():
            return None
        return self._chooser.pick(self._latest(), allowed, ~self._unused)

    def _ask(self, place: int) -> None:
        if self._monitor:
            self._chooser.note_drawn(place, self._eligible)
        else:
            self._chooser.note(place, self._latest(), self._eligible)
        super()._ask(place)

    def _check(self, answers: dict[int, Answer]) -> None:
        self._bank.encoding.encode(*self._as_fitted(answers))

    def _store(self, place: int, answer: Answer) -> None:
        super()._store(place, answer)
        if np.isfinite(answer[0]).any():
            self._answered.append(place)
        if self._monitor and self._rival:
            self._monitor.add(place, self._rival.gain(place, answer[0]))

    def _as_fitted(self, answers: dict[int, Answer]) -> Answers:
        encoding, items = self._bank.encoding, np.array(list(answers), int)
        scores = np.reshape([x[0] for x in answers.values()], (-1, len(encoding.trait))).T
        trials = np.isfinite(scores) * np.array([x[1] for x in answers.values()], float)[None]
        return Answers(items, encoding.as_fitted(items, scores), trials)

    def _assess(self, items: frozenset[int]) -> Assessment:
        answers = {k: self._recorded[k] for k in sorted(items)}
        return Assessment(self._bank, self._as_fitted(answers))

    def _latest(self) -> Assessment:
        return self._assessment(frozenset(self._answered))

    def _is_precise(self, items: frozenset[int]) -> bool:
        if len(items) < _FEWEST_TO_STOP:
            return False
        benchmark = self._bank.groups[0]
        members = np.isin(benchmark, benchmark[self._eligible])
        found = self._assessment(items).under(self._chooser.chances())
        _, lower, upper = found.merit(self._options["prob"], members)
        span = np.ptp(self._bank.encoding.scale_of(members).bounds)
        return (upper - lower) * span <= 2 * self._options["precision"]

    def _rule_met(self, skipped: Collection[int] = ()) -> str | None:
        if self._monitor and self._monitor.skipping(skipped).verdict in DECISIONS:
            return "decision"
        if self._is_unruled and len(self._answered) >= _USUAL_LENGTH and self._open.any():
            return "budget"
        if not self._options["precision"]:
            return None
        # Scores that overtook an outstanding one wait for it, since quick items may be easy ones.
        settled = frozenset(self._answered).difference(() if skipped else self._unsettled())
        return "precision" if self._is_precise(settled) else None

    def _exhausted(self) -> str | None:
        has_more = self._choose() is not None if self._monitor else self._affordable().any()
        return None if has_more else "budget" if self._open.any() else "bank"

    def _answers_in(self, responses: Responses) -> dict[int, Answer]:
        ((items, scores, trials),) = answers_in(self._bank, responses).values()
        recorded = self._bank.encoding.as_fitted(items, scores).T.tolist()
        answers = zip(recorded, trials.max(0).astype(int).tolist(), strict=True)
        return dict(zip(items.tolist(), answers, strict=True))

    @property
    def decision(self) -> str | None:
        """``"above"`` (better than) the rival, ``"below"`` or ``"equivalent"``, once it's clear."""
        return DECISIONS.get(self._monitor.verdict) if self._monitor else None

    def result(self) -> Scores:
        """Return the subject's ability and score so far, as `jirt.score` does, and any decision."""
        if not self._answered:
            raise DataError("no score has been recorded yet; call `next` and `record` first.")
        subject, prob = self._options["subject"], self._options["prob"]
        found = self._latest().under(self._chooser.chances())
        scores = tabulate(self._bank, [(subject, found)], prob, [])
        if not (self._monitor and self._rival):
            return scores
        findings = [*scores._findings, self._rival.finding(subject, self._monitor, prob)]
        return Scores(scores.table, findings, **scores.diagnostics, decision=self.decision)

    def state(self) -> dict[str, Any]:
        """Return the test as it stands, for JSON and for `resume`. It grows with the items used."""
        chances = self._chooser.chances()[list(self._asked)].tolist()
        return super().state() | {"chances": [None if np.isnan(x) else x for x in chances]}

    def save(self, path: PathLike) -> None:
        """Write the test as it stands to a JSON file. It does not hold the fit."""
        pressure = self._chooser.pressure[np.argsort(self._ids)].tolist()
        documents.write(path, self._KIND, self.state() | {"pressure": pressure})

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        if "pressure" in state:  # A file has it, so that the chances do not depend on the version.
            self._chooser.pressure[np.argsort(self._ids)] = state["pressure"]

    def __repr__(self) -> str:
        word = "equivalent to" if self.decision == "equivalent" else self.decision
        return super().__repr__() + (
            f", {word} {printable(self._options['rival'])}" if word else ""
        )
