"""jirt's figures among a task's metrics. Inspect imports this to rebuild a log's metrics."""

from typing import Any
from weakref import WeakKeyDictionary

from inspect_ai._eval.task.enqueue import creator_attempt
from inspect_ai.scorer import Metric, SampleScore, metric

# By logger, of which each task has one for each model: the run of its latest attempt.
RUNS: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def current_run() -> Any:
    """A task may run on several models at once, and Inspect's hooks do not say which calls."""
    if (attempt := creator_attempt()) is None:
        return None
    logger = attempt.record.options.logger
    run = RUNS.get(logger)
    return run if run and run.eval_id == logger.eval.eval_id else None


@metric
def jirt_estimate() -> Metric:
    """Outside a run there is no fit, and so no figure."""

    def figures(scores: list[SampleScore]) -> dict[str, float]:
        return run.figures() if (run := current_run()) else {}

    return figures
