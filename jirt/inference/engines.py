"""Which engine fits a model."""

from importlib import import_module
from typing import Any, Protocol

from jirt.inference import hierarchical
from jirt.inference.jobs import Job
from jirt.inference.outcomes import Mode, Outcome, Request
from jirt.models.base import Model
from jirt.models.hierarchical import Hierarchical
from jirt.models.psn import PSN


class Engine(Protocol):
    """A batch may give a `head` start, which only the hierarchical engine takes."""

    def posterior(self, job: Job, request: Request, head: Any) -> Outcome: ...

    def point(self, job: Job, tol: float, max_sweeps: int, head: Any) -> Mode: ...


def engine_for(model: Model) -> Engine:
    if isinstance(model, Hierarchical):
        return hierarchical
    # PSN's imports JAX.
    return import_module(f"jirt.inference.{'psn' if isinstance(model, PSN) else 'pairwise'}.engine")
