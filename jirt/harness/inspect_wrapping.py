"""A copy of an Inspect task, whose samples jirt chooses."""

from copy import copy
from functools import wraps
from typing import Any

from inspect_ai import Task
from inspect_ai._eval.loader import load_tasks
from inspect_ai._eval.registry import task_register
from inspect_ai._eval.task.constants import TASK_ALL_PARAMS_ATTR
from inspect_ai._eval.task.task import task_score_names
from inspect_ai._util.registry import registry_info, set_registry_info
from inspect_ai.dataset import MemoryDataset
from inspect_ai.log import HeadlineMetric
from inspect_ai.scorer._scorer import SCORER_METRICS, scorer_metrics

from jirt.data.questions import digest_of
from jirt.harness.inspect_metric import jirt_estimate
from jirt.harness.inspect_samples import answer_of, checked_metrics, numbered, owner_of, scorers_of
from jirt.harness.inspect_source import AdaptiveSource, with_journal
from jirt.harness.plans import Plan
from jirt.harness.reports import CAVEAT, DIFFERENCE, ESTIMATE
from jirt.io.logs.arguments import shown_arguments
from jirt.io.logs.tools._inspect_adaptive import ADAPTIVE, FORMAT_VERSION, KEY, SEQUENTIAL
from jirt.support.errors import DataError
from jirt.support.text import counted, quoted


def wrap(given: Any, post: Any, options: dict[str, Any]) -> Task:
    task = _resolved(given)
    samples = numbered(task)
    questions = {name: answer_of(x).digest for name, x in samples.items()}
    plan = Plan("Inspect", {task.name: questions}, post, is_named=_is_named(task), **options)
    arguments = getattr(task, TASK_ALL_PARAMS_ATTR, None)
    record = {
        "jirt_format_version": FORMAT_VERSION,
        "note": CAVEAT,
        "design": ADAPTIVE if options["baseline"] is None else SEQUENTIAL,
        "options": plan.options,
        "metrics": checked_metrics(plan, task, options["metric"]),
        "arguments": None if arguments is None else shown_arguments(arguments),
    }
    wrapped = copy(task)
    wrapped.dataset = MemoryDataset([], task.dataset.name, task.dataset.location)
    wrapped.sample_source = AdaptiveSource(plan, samples, record)
    wrapped.cleanup = with_journal(task.cleanup)
    wrapped.metadata = (task.metadata or {}) | {KEY: record}
    wrapped.description = "\n\n".join(filter(None, [task.description, CAVEAT]))
    _show_estimate(wrapped, record)
    if _is_named(task):
        # An enclosing @task would otherwise rename the task, and with it the items.
        wrapped._name, wrapped._display_name = task.name, task.display_name
        _register(wrapped, digest_of(record, plan.reference.digest, plan.places, questions))
    return wrapped


def _resolved(given: Any) -> Task:
    if isinstance(given, str):
        if len(tasks := load_tasks([given])) != 1:
            raise DataError(
                f"{quoted(given)} names {counted(len(tasks), 'task')}; name one, as 'file.py@name'."
            )
        given = tasks[0]
    task = given() if callable(given) else given
    if not isinstance(task, Task):
        raise DataError(
            f"got a {type(task).__name__} where a task belongs; pass Inspect's Task, a @task "
            "function, or its name."
        )
    if task.sample_source is not None or task.early_stopping is not None:
        raise DataError(
            f"the task {quoted(task.name)} chooses its own samples; wrap one with a fixed data set "
            "and without `early_stopping`."
        )
    return task


def _is_named(task: Task) -> bool:
    return task._name is not None or task.registry_name is not None


def _show_estimate(task: Task, record: dict[str, Any]) -> None:
    """Lead the metrics of the scorer whose scores are recorded, on a copy of it."""
    scorers = scorers_of(task)
    original = scorers[name := owner_of(record["metrics"][0], scorers) or ""]

    @wraps(original)
    async def score(state: Any, target: Any) -> Any:
        return await original(state, target)

    own, info = scorer_metrics(original), registry_info(original)
    metrics = [jirt_estimate(), *(own if isinstance(own, list) else [own])]
    metadata = info.metadata | {SCORER_METRICS: metrics}
    set_registry_info(score, info.model_copy(update={"metadata": metadata}))
    scorers[name] = score
    task.scorer = scorers if task_score_names(task) else list(scorers.values())
    shown = ESTIMATE if record["design"] == ADAPTIVE else DIFFERENCE
    task.headline_metric = HeadlineMetric(scorer=name, metric=shown)


def _register(task: Task, digest: int) -> None:
    """A retry builds a task anew by its registered name, which must not be the whole task's."""
    name = f"{task.registry_name or task.name}_adaptive_{digest % 16**8:08x}"
    kept = copy(task)

    def rebuild(**arguments: Any) -> Task:
        return copy(kept)

    task_register(rebuild, name, task.attribs, [])
    for each in (task, kept):
        set_registry_info(each, registry_info(rebuild))
