"""The `SampleSource` of an adaptive task, and one attempt of it on one model."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging import getLogger
from typing import Any

from inspect_ai import SampleSource
from inspect_ai._eval.task.enqueue import creator_attempt
from inspect_ai._eval.task.images import capture_task_input_media, materialize_sample_input
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSample
from inspect_ai.solver import TaskState
from inspect_ai.util._concurrency import task_sample_semaphore

from jirt.harness.driving import Driver
from jirt.harness.inspect_metric import RUNS, current_run
from jirt.harness.inspect_samples import answer_of, tallies_of
from jirt.harness.plans import Plan
from jirt.harness.reports import figures, outcome, result_of, summary
from jirt.io.json_stream import part
from jirt.io.logs.runs import Tally
from jirt.io.logs.tools._inspect_adaptive import KEY
from jirt.support.errors import DataError

_JOURNAL = "jirt_journal"  # in a sample's metadata


class AdaptiveSource(SampleSource):
    """It holds no scores. Those are in the `Run` of whichever attempt calls."""

    def __init__(self, plan: Plan, samples: dict[str, Sample], record: dict[str, Any]) -> None:
        self.plan, self.record = plan, record
        self.samples = {item: samples[x] for item, (_, x) in plan.places.items()}
        self.items = {x: item for item, (_, x) in plan.places.items()}
        self.media = capture_task_input_media([*self.samples.values()])

    async def next_samples(self) -> list[Sample] | None:
        if current_run() is not None:  # Each completion starts what it can, so nothing is left.
            return None
        options = creator_attempt().record.options
        with _plain_errors():
            _check_run(options)
            RUNS[options.logger] = run = Run(self, await _earlier_journal(options.logger))
        return await run.advance() or None

    async def sample_complete(self, sample: EvalSample) -> list[Sample] | None:
        with _plain_errors():
            return await current_run().complete(sample.id, sample.epoch, sample)

    async def sample_abandoned(self, sample: Sample, epoch: int) -> list[Sample] | None:
        return await current_run().complete(sample.id, epoch, None)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Inspect logs an error's `message`, and without one its repr, with every quote escaped."""
    try:
        yield
    except DataError as error:
        vars(error)["message"] = str(error)
        raise


def _check_run(options: Any) -> None:
    if options.config.sample_id is not None:
        raise DataError(
            "jirt chooses this task's samples, so --sample-id does not apply; drop it, or run the "
            "task that was wrapped."
        )
    if not options.score:
        raise DataError("jirt chooses this task's samples by their scores; drop --no-score.")


async def _earlier_journal(logger: Any) -> list[int]:
    """From the samples that a retry starts with, which outlive even a process that was killed."""
    pieces, journal = [], list[int]()
    for found in await logger.recorder.sample_summaries(logger.eval) or []:
        if not isinstance(found.metadata.get(_JOURNAL, []), list):  # too long for a summary
            found = await logger.read_prior_sample(found.id, found.epoch)
        pieces.append(_piece(found))
    for start, *steps in sorted(pieces):
        if start <= len(journal):
            journal += steps[len(journal) - start :]
    return journal


def _piece(sample: Any) -> list[int]:
    """Where in the journal it starts, and then its steps."""
    piece = part(sample.metadata, _JOURNAL, kind=list)
    return piece if piece and all(type(x) is int for x in piece) else [0]


def with_journal(cleanup: Any) -> Any:
    """A task's cleanup comes after its solver and its scorers, so they never see the entry."""

    async def stamped(state: TaskState) -> None:
        state.metadata[_JOURNAL] = current_run().unlogged()
        if cleanup is not None:
            await cleanup(state)

    return stamped


class Run:
    def __init__(self, source: AdaptiveSource, earlier: list[int]) -> None:
        options = creator_attempt().record.options
        self.eval_id, self._source = options.logger.eval.eval_id, source
        self._epochs, limit = options.config.epochs or 1, options.config.limit
        self._test = source.plan.start(options.logger.eval.model, limit)
        self._driver = Driver(source.plan, self._test, earlier)
        self._tallies: dict[str, dict[int, list[Tally]]] = defaultdict(dict)  # by item and epoch
        self._running = self._logged = 0
        self._has_scores = False
        self._write(None)

    def unlogged(self) -> list[int]:
        return [self._logged, *self._driver.journal[self._logged :]]

    async def complete(self, name: Any, epoch: int, sample: EvalSample | None) -> list[Sample]:
        item = self._source.items[str(name)]
        if len(own := self._tallies[item]) == self._epochs:  # An operator has run it again.
            return []
        metrics, self._running = self._source.record["metrics"], self._running - (epoch not in own)
        own[epoch] = [(0.0, 0)] * len(metrics)
        if sample is not None:
            is_first = not (self._has_scores or sample.error)
            own[epoch] = tallies_of(answer_of(sample), metrics, is_first)
            self._has_scores |= any(trials for _, trials in own[epoch])
            if not sample.error:  # or a retry would replace it
                start, *steps = _piece(sample)
                self._logged = max(self._logged, min(start + len(steps), len(self._driver.journal)))
        if len(own) == self._epochs:
            by_metric = zip(*(own[k] for k in sorted(own)), strict=True)
            sums = [(sum(x[0] for x in y), sum(x[1] for x in y)) for y in by_metric]
            self._driver.receive(item, sums)
        return await self.advance()

    async def advance(self) -> list[Sample]:
        """The samples to start now. The limit is read anew, since Inspect adapts it."""
        record = creator_attempt().record
        room = math.ceil(
            (task_sample_semaphore(record.task_id).limit - self._running) / self._epochs
        )
        is_ending = record.attempt_cancel is not None and record.attempt_cancel.cancel_type
        items = self._driver.advance(room, not is_ending)
        self._running += len(items) * self._epochs
        if not self._running:
            self._finish()
        return [await self._prepared(self._source.samples[x]) for x in items]

    async def _prepared(self, sample: Sample) -> Sample:
        """Inspect loads the media only of a fixed data set. Without them the sample errors."""
        is_trusted = creator_attempt().record.options.input_media_policy == "trusted_pre_run"
        if is_trusted and sample.id in self._source.media:
            with suppress(OSError):
                return await materialize_sample_input(sample, self._source.media)
        return sample

    def figures(self) -> dict[str, float]:
        return figures(self._source.plan, self._test, self._driver.skipped)

    def _finish(self) -> None:
        plan, skipped = self._source.plan, self._driver.skipped
        found = result_of(plan, self._test, skipped)
        self._write(outcome(plan, self._test, found, skipped))
        getLogger(__name__).warning(summary(found, skipped))

    def _write(self, found: dict[str, Any] | None) -> None:
        """Inspect writes the header again when the task ends."""
        spec = creator_attempt().record.options.logger.eval
        spec.metadata = (spec.metadata or {}) | {KEY: self._source.record | {"outcome": found}}
