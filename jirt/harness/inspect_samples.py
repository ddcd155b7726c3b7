"""A task's samples and scores, as `jirt.read` would find them in its log."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from inspect_ai import Task
from inspect_ai._eval.task.task import task_score_names
from inspect_ai._util.registry import registry_info, registry_params
from inspect_ai.dataset import Sample
from inspect_ai.scorer._scorer import scorer_metrics, unique_scorer_name

from jirt.harness.plans import ANY_SHARE, PARTIAL_CREDIT, RIGHT_OR_WRONG, Plan
from jirt.io.logs.runs import UNSCORED, Answer, Tally
from jirt.io.logs.tools._inspect_samples import samples_of
from jirt.io.logs.tools._inspect_scores import grade
from jirt.io.options import Options
from jirt.support.errors import DataError
from jirt.support.text import listed, quoted

_QUESTION = {"id", "input", "choices", "target"}
_SCALES = {
    **dict.fromkeys(("match", "includes", "pattern", "answer"), RIGHT_OR_WRONG),
    **dict.fromkeys(("exact", "choice", "math"), RIGHT_OR_WRONG),
    **dict.fromkeys(("model_graded_qa", "model_graded_fact"), RIGHT_OR_WRONG),
    "f1": ANY_SHARE,
}


def numbered(task: Task) -> dict[str, Sample]:
    """By id. A sample without one gets its position from 1, as Inspect would give it."""
    samples: dict[str, Sample] = {}
    for position, sample in enumerate(task.dataset, 1):
        sample = sample.model_copy(update={"id": position if sample.id is None else sample.id})
        if samples.setdefault(str(sample.id), sample) is not sample:
            raise DataError(
                f"two samples of {quoted(task.name)} have the id {quoted(sample.id)}; give each "
                "its own."
            )
    return samples


def answer_of(sample: Any) -> Answer:
    """Of a `Sample`, or of the `EvalSample` that it gave."""
    record = sample.model_dump(include=_QUESTION | {"error"})
    scores = getattr(sample, "scores", None) or {}
    record["scores"] = {name: {"value": deepcopy(x.value)} for name, x in scores.items()}
    (found,) = samples_of([(f"sample {quoted(sample.id)}", record)], {}, Options())
    assert found is not None
    return found.answer


def scorers_of(task: Task) -> dict[str, Any]:
    """By the name that their scores have in a log."""
    if not task.scorer:
        raise DataError(
            f"the task {quoted(task.name)} has no scorer, and samples are chosen by their scores; "
            "give it one."
        )
    names = task_score_names(task) or []
    for scorer in task.scorer[len(names) :]:
        names = [*names, unique_scorer_name(scorer, names)]
    return dict(zip(names, task.scorer, strict=True))


def owner_of(metric: str, scorers: Iterable[str]) -> str | None:
    """The members of a scorer's dictionary are ``scorer.key``."""
    return next((x for x in scorers if f"{metric}.".startswith(f"{x}.")), None)


def checked_metrics(plan: Plan, task: Task, named: str | None) -> list[str]:
    """The scores to record. What a scorer's dictionary holds shows only once it has run."""
    scorers, offered = scorers_of(task), []
    for name, scorer in scorers.items():
        declared = scorer_metrics(scorer)
        declared = declared if isinstance(declared, list) else [declared]
        keys = [f"{name}.{key}" for x in declared if isinstance(x, dict) for key in x]
        offered += [x for x in keys if "*" not in x] or [name]
    hoped = [named] if named else plan.wanted(task.name)
    offered += [x for x in hoped if owner_of(x, scorers) not in (None, x) and x not in offered]
    declared = task.headline_metric
    usual = [f"{declared.scorer}.{declared.score}", declared.scorer] if declared else []
    metrics = plan.metrics(task.name, offered, usual)
    for name in metrics:
        if name in scorers and (possible := _possible_scores(scorers[name])):
            plan.check_scale(task.name, name, possible)
    return metrics


def _possible_scores(scorer: Any) -> tuple[float, ...]:
    """Known only of Inspect's own scorers."""
    package, _, name = registry_info(scorer).name.rpartition("/")
    arguments = registry_params(scorer)
    if package != "inspect_ai" or arguments.get("grade_pattern"):
        return ()
    return PARTIAL_CREDIT if arguments.get("partial_credit") else _SCALES.get(name, ())


def tallies_of(answer: Answer, metrics: list[str], is_first: bool) -> list[Tally]:
    """Once some sample has had the metrics, one that lacks them is unscored, as in `jirt.read`."""
    given = [name for name, x in answer.scores.items() if grade(x) != UNSCORED]
    for name in metrics:
        alike = [x for x in given if x.partition(".")[0] == name.partition(".")[0]]
        if is_first and alike and name not in answer.scores:
            raise DataError(
                f"{answer.place} has the scores {listed(alike, 12)}, and not {quoted(name)}; "
                "name the one to use with `metric=`."
            )
        if grade(answer.scores.get(name)) is None:
            raise DataError(
                f"{answer.place}: {quoted(answer.scores[name])} under the metric {quoted(name)} is "
                "no score; have the scorer give a number or one of Inspect's grades."
            )
    return [grade(answer.scores.get(name)) or UNSCORED for name in metrics]
