"""A test, run in batches on one model that lm-eval has loaded."""

from collections import defaultdict
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from lm_eval.api.model import LM, CachingLM

from jirt.harness.lm_eval_answers import Answers
from jirt.harness.lm_eval_scores import AnswerKey, Scoring, scoring_of
from jirt.harness.lm_eval_tasks import LoadedTask, Row, Settings, ask
from jirt.harness.plans import Plan, Test
from jirt.support.errors import DataError
from jirt.support.progress import stage
from jirt.support.text import listed, quoted

_LEAST_BATCH, _AUTOMATIC_BATCH = 8, 32


def check_model(lm: Any) -> None:
    if not isinstance(lm, LM | CachingLM):
        raise DataError(
            f"got a {type(lm).__name__} where a loaded model belongs; pass one of lm-eval's, such "
            "as lm_eval.models.huggingface.HFLM(pretrained=...)."
        )
    if lm.world_size > 1:
        raise DataError(
            f"the model runs in {lm.world_size} processes, and one must choose the documents; "
            "start a single process, which may spread the model over several devices."
        )


def usual_batch(lm: Any) -> int:
    """Enough to keep the model busy. One behind an API has these two under private names."""
    size = getattr(lm, "_batch_size", None) or getattr(lm, "batch_size", 1)
    if not isinstance(size, Integral):
        size = _AUTOMATIC_BATCH if size == "auto" else 1
    return max(_LEAST_BATCH, int(size) * getattr(lm, "_concurrent", 1))


def name_of(lm: Any) -> str:
    names = (getattr(lm, x, None) for x in ("peft", "delta", "pretrained", "model"))
    return next((x for x in names if x and isinstance(x, str)), "new")


class Run:
    """Once made, it has passed every check that needs no request to the model."""

    def __init__(
        self,
        lm: Any,
        tasks: Mapping[str, LoadedTask],
        settings: Settings,
        plan: Plan,
        filters: list[str],
    ) -> None:
        self._lm, self._tasks, self._settings, self._plan = lm, tasks, settings, plan
        self._scorings: dict[str, Scoring] = {}
        samples = {task: item for item, (task, _) in reversed(plan.places.items())}
        found = self._ask(AnswerKey(lm, tasks), list(samples.values()))
        offered = {row["filter"] for rows in found.values() for row in rows}
        if absent := [x for x in filters if x not in offered]:
            raise DataError(
                f"no task has the filter {quoted(absent[0])}; use one of "
                f"{listed(sorted(offered), 12)}, or drop it."
            )
        trial = plan.start("new")  # which refuses a score that is not on its scale
        for task, item in samples.items():
            self._scorings[task] = scoring = scoring_of(
                plan, item, tasks[task], found[item], filters
            )
            plan.record(trial, item, scoring.tallies(item, found[item]))

    def _ask(self, lm: Any, items: list[str]) -> dict[str, list[Row]]:
        """Each item's rows, one for each filter."""
        positions, rows = defaultdict(list), defaultdict(list)
        for task, position in map(self._plan.places.__getitem__, items):
            positions[task].append(int(position))
        for task, own in ask(lm, self._tasks, positions, self._settings).items():
            for row in own:
                rows[task, str(row["doc_id"])].append(row)
        return {item: rows[self._plan.places[item]] for item in items}

    def finish(self, test: Test, batch: int, answers: Answers) -> None:
        with stage("Running lm-eval", self._plan.options["budget"]) as advance:
            while items := test.draw(batch):
                tallies = {
                    item: self._scorings[self._plan.places[item][0]].tallies(item, rows)
                    for item, rows in self._ask(self._lm, items).items()
                }
                answers.add(tallies)
                for item, own in tallies.items():
                    self._plan.record(test, item, own)
                    advance()
