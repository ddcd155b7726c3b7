"""lm-eval's tasks, loaded once and set up as in a full run, and then asked a few documents."""

import hashlib
import io
import json
import logging
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, fields
from types import SimpleNamespace
from typing import Any, Self
from unittest.mock import patch

import numpy as np
from lm_eval import evaluator, utils
from lm_eval.api.group import Group
from lm_eval.api.task import Task
from lm_eval.defaults import DEFAULT_OTHER_SEED, DEFAULT_RANDOM_SEED
from lm_eval.tasks import TaskManager
from tqdm import tqdm

from jirt.io.logs.tools._lm_eval_options import question_digest
from jirt.support.errors import DataError, check_count, warn
from jirt.support.progress import on_terminal
from jirt.support.text import listed, quoted

Row = dict[str, Any]  # of a samples file: one document under one filter

_REFUSED = {
    "limit": "jirt chooses the documents; use `budget=`",
    "samples": "jirt chooses the documents; use `exclude=` to keep some out",
    "cache_requests": "lm-eval would score an earlier batch's prompts; drop it",
    "use_cache": "it belongs to the model; pass lm_eval.api.model.CachingLM(lm, path)",
}


@dataclass(frozen=True)
class Settings:
    """The options of `lm_eval.simple_evaluate` that apply, with its defaults."""

    task_manager: Any = None
    include_path: Any = None
    num_fewshot: int | None = None
    gen_kwargs: str | Mapping[str, Any] | None = None
    system_instruction: str | None = None
    apply_chat_template: bool | str = False
    fewshot_as_multiturn: bool = True
    confirm_run_unsafe_code: bool = False
    random_seed: int | None = DEFAULT_RANDOM_SEED
    numpy_random_seed: int | None = DEFAULT_OTHER_SEED
    torch_random_seed: int | None = DEFAULT_OTHER_SEED
    fewshot_random_seed: int | None = DEFAULT_OTHER_SEED

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        names = [x.name for x in fields(cls)]
        for name in options.keys() - names:
            remedy = _REFUSED.get(name, f"of lm-eval's, it takes {listed(names, len(names))}")
            raise DataError(f"run_lm_eval has no option `{name}`: {remedy}.")
        settings = cls(**options)
        if settings.task_manager is not None and settings.include_path is not None:
            raise DataError("a `task_manager` has its own `include_path`; give one of the two.")
        if settings.num_fewshot is not None:
            check_count("num_fewshot", settings.num_fewshot, 0)
        return settings


class LoadedTask:
    """A copy of a task, whose documents and examples are those of a full run in any batch."""

    def __init__(self, name: str, task: Any, settings: Settings) -> None:
        self.task = task = _configured(task, settings)
        self.docs = docs = list(task.eval_docs)
        # lm-eval would prepare the whole split again for each batch, and may shuffle it anew.
        setattr(task, "test_docs" if task.has_test_docs() else "validation_docs", lambda: docs)
        # A batch's totals are of no use, and some fail on a few documents.
        task.aggregation = lambda: defaultdict(lambda: len)
        self._examples = self._draw_examples(name)

    def _draw_examples(self, name: str) -> list[Any]:
        """One generator serves all documents in turn, so each one's depend on its position."""
        task, shots = self.task, self.task.config.num_fewshot
        if not shots:
            return []
        if not hasattr(task, "sampler"):
            warn(f"The task {quoted(name)} has no sampler, so its examples are not a full run's.")
            return []
        is_own = task.fewshot_cfg.split == task.config.test_split
        return [task.sampler.sample(n=shots, eval_doc=x if is_own else None) for x in self.docs]

    def prepared(self, positions: list[int]) -> Any:
        """The task, ready to build the prompts of these documents in this order."""
        if self._examples:
            examples = (self._examples[k] for k in positions)
            self.task.sampler = SimpleNamespace(sample=lambda *_, **__: next(examples))
        return self.task

    def digests(self) -> dict[str, int | None]:
        """By ``doc_id``, as `jirt.read` would find them in a log."""
        texts = (_as_json(doc, indent=2) for doc in self.docs)
        return {
            str(k): question_digest(json.loads(x), hashlib.sha256(x.encode()).hexdigest())
            for k, x in enumerate(texts)
        }


def _as_json(value: object, indent: int | None = None) -> str:
    default = utils.handle_non_serializable
    return json.dumps(value, indent=indent, default=default, ensure_ascii=False)


def _configured(given: Any, settings: Settings) -> Any:
    """As `simple_evaluate` does it, but to a copy."""
    task = copy(given)
    task._config = copy(given.config)
    if hasattr(given, "sampler"):
        task.sampler = copy(given.sampler)
    if (more := settings.gen_kwargs) and task.get_config("output_type") == "generate_until":
        more = utils.simple_parse_args_string(more) if isinstance(more, str) else more
        task.set_config("generation_kwargs", {**task.config.generation_kwargs, **more})
    # A task that sets 0 examples keeps that.
    if (own := task.get_config("num_fewshot")) != 0:
        wanted = own if settings.num_fewshot is None else settings.num_fewshot
        task.set_config("num_fewshot", wanted or 0)
    task.set_fewshot_seed(seed=settings.fewshot_random_seed)
    return task


def load(tasks: Any, settings: Settings) -> dict[str, LoadedTask]:
    # Some tasks shuffle their options with the global generators.
    for seed, set_seed in (
        (settings.random_seed, random.seed),
        (settings.numpy_random_seed, np.random.seed),
        (settings.torch_random_seed, utils.set_torch_seed),
    ):
        if seed is not None:
            set_seed(seed)
    with nullcontext() if on_terminal() else _quiet():  # A download may take long.
        found = dict(_tasks_in(tasks)) or _from_specs(tasks, settings)
        return {name: LoadedTask(name, task, settings) for name, task in found.items()}


def _tasks_in(given: Any) -> Iterator[tuple[str, Any]]:
    """Those of a task dict, whether flat, nested by group, or from `TaskManager.load`."""
    for name, value in given.items() if isinstance(given, Mapping) else ():
        yield from [(name, value)] if isinstance(value, Task) else _tasks_in(value)


def _from_specs(given: Any, settings: Settings) -> dict[str, Any]:
    specs = list(given) if isinstance(given, list | tuple) else [given]
    specs = [x for y in specs for x in (y.split(",") if isinstance(y, str) else [y])]
    if not specs or not all(x and isinstance(x, str | dict | Task | Group) for x in specs):
        raise DataError(
            f"tasks={quoted(given)} names no tasks; give lm-eval's names of tasks, groups or "
            "tags, or the result of TaskManager.load."
        )
    manager = settings.task_manager or TaskManager(
        include_path=settings.include_path,
        include_defaults=not all(isinstance(x, Task | Group) for x in specs),
    )
    return manager.load([x for spec in specs for x in _expanded(spec, manager)])["tasks"]


def _expanded(spec: Any, manager: Any) -> list[Any]:
    if not isinstance(spec, str) or spec.endswith(".yaml"):
        return [spec]
    if not (names := manager.match_tasks([spec])):
        raise DataError(
            f"lm-eval has no task, group or tag {quoted(spec)}; see `lm-eval ls tasks`, or give "
            "the folder of your own as `include_path=`."
        )
    return names


def ask(
    lm: Any, tasks: Mapping[str, LoadedTask], positions: Mapping[str, list[int]], settings: Settings
) -> dict[str, list[Row]]:
    """Run these documents. Each row's scores are as a log would have them."""
    # Unsorted positions get each other's doc_id, and a task without any runs in full.
    samples = {name: sorted(own) for name, own in positions.items() if own}
    with _quiet():
        results = evaluator.evaluate(
            lm=lm,
            task_dict={"tasks": {name: tasks[name].prepared(x) for name, x in samples.items()}},
            samples=samples,
            bootstrap_iters=0,
            system_instruction=settings.system_instruction,
            apply_chat_template=settings.apply_chat_template,
            fewshot_as_multiturn=settings.fewshot_as_multiturn,
            confirm_run_unsafe_code=settings.confirm_run_unsafe_code,
        )
    return json.loads(_as_json(results["samples"]))


@contextmanager
def _quiet() -> Iterator[None]:
    """Without lm-eval's bars and notices, which would come with every batch. Warnings stay."""
    logger, start = logging.getLogger("lm_eval"), tqdm.__init__
    level = logger.level

    def start_unseen(bar: Any, *arguments: Any, **options: Any) -> None:
        # Not disabled, since some models read the time from their bars.
        start(bar, *arguments, **options | {"file": io.StringIO()})

    if logger.getEffectiveLevel() == logging.INFO:
        logger.setLevel(logging.WARNING)
    try:
        with patch.object(tqdm, "__init__", start_unseen):
            yield
    finally:
        logger.setLevel(level)
