"""`estimate_many`, `cbmm_many` and `fit_many`: one result for each of many data sets."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from operator import length_hint
from typing import Any, NamedTuple

import pandas as pd

from jirt.arrays.backend import JAX, NUMPY, using
from jirt.data.comparisons import Comparisons
from jirt.data.responses import Responses
from jirt.data.sources import Data
from jirt.inference import batching
from jirt.inference.backends import BACKENDS, Work, choose_backend
from jirt.inference.estimation import find_mode
from jirt.inference.fitting import check_options, find_posterior
from jirt.inference.jobs import Job, make_job
from jirt.inference.joint_mode import binary_mm, cbmm
from jirt.inference.tiling.placement import Devices, Placement
from jirt.models.base import Model
from jirt.models.hierarchical import Hierarchical
from jirt.posterior.point import Estimate
from jirt.posterior.result import Posterior
from jirt.support.errors import DataError, check_choice, check_count, check_positive, located, warn
from jirt.support.progress import stage
from jirt.support.text import counted, listed

Named = Iterable[tuple[str, Data]]  # each data set, after the words that place it in a message

_WINDOW = 256  # data sets that are prepared together
_CELLS_OF_A_TABLE = 5000  # what a table costs NumPy however small it is, as `Work` counts
_OF_AN_ESTIMATE = 0.4  # what stacking saves on a cell, against a fit's


def estimate_many(
    datasets: Iterable[Data],
    model: Model | str | None = None,
    *,
    tol: float = binary_mm.TOLERANCE,
    max_sweeps: int | None = None,
    devices: Devices = None,
    backend: str = "auto",
) -> list[Estimate]:
    """Return `jirt.estimate` of each data set, in order.

    In JAX, small tables for the 1PL and 2PL are padded to a few shapes and solved together, each
    until it has converged. Any other is solved by itself. One warning sums up those of all.

    Examples
    --------
    >>> import jirt
    >>> tables = [jirt.simulate("2pl", subjects=n, items=100)[0] for n in (27, 30)]
    >>> [len(x.subjects) for x in jirt.estimate_many(tables)]
    [27, 30]
    """
    named = _numbered(datasets)
    return _collected(named, estimates(named, model, tol, max_sweeps, devices, backend))


def cbmm_many(
    datasets: Iterable[Responses],
    *,
    temperature: float = 1.0,
    dims: int = 1,
    tol: float = 1e-4,
    max_sweeps: int = 1000,
    devices: Devices = None,
    backend: str = "auto",
) -> list[Estimate]:
    """Return `jirt.cbmm` of each data set, in order. With one factor they are solved together."""
    named, placement = _numbered(datasets), _in_one_process(devices)
    options = temperature, dims, tol, max_sweeps

    def heads(prepared: dict[int, tuple]) -> dict:
        tables = {k: (1, x) for k, (_, x) in prepared.items()}
        return batching.block_modes(tables, placement, float(tol), int(max_sweeps))

    steps = _Steps(
        lambda data: cbmm.prepare(data, *options, placement),
        lambda prepared: cbmm.work(prepared[1], dims),
        lambda prepared: dims == 1 and batching.is_small(prepared[1]),
        heads,
        lambda prepared, head: cbmm.finish(prepared[0], prepared[1], head, *options),
        _OF_AN_ESTIMATE,
    )
    found = _in_windows(named, steps, placement, backend)
    return _collected(named, found)


def fit_many(
    datasets: Iterable[Data],
    model: Model | str | None = None,
    *,
    method: str = "laplace",
    draws: int = 1000,
    seed: int = 0,
    chains: int = 4,
    warmup: int = 500,
    target_accept: float = 0.8,
    thin: int | None = None,
    max_sweeps: int = 500,
    devices: Devices = None,
    backend: str = "auto",
) -> list[Posterior]:
    """Return `jirt.fit` of each data set, in order, and all with the same `seed`.

    In JAX, the centres of small tables' posteriors are found together, for every model of scores
    but PSN and those with covariates.
    """
    settings = check_options(method, draws, seed, chains, warmup, target_accept, max_sweeps, thin)
    named = _numbered(datasets)
    return _collected(
        named, posteriors(named, model, method, settings, seed, max_sweeps, devices, backend)
    )


def estimates(
    named: Named,
    model: Model | str | None,
    tol: float = binary_mm.TOLERANCE,
    max_sweeps: int | None = None,
    devices: Devices = None,
    backend: str = "auto",
    count: int = 0,
) -> Iterator[Estimate]:
    """One at a time, and with no warning raised; as is the next. A generator needs its `count`."""
    placement, sweeps = (
        _in_one_process(devices),
        binary_mm.MAX_SWEEPS if max_sweeps is None else max_sweeps,
    )
    check_positive("tol", tol)
    check_count("max_sweeps", sweeps)

    def heads(jobs: dict[int, Job]) -> dict:
        tables = {k: (job.model, job.table) for k, job in jobs.items()}
        return batching.modes(tables, placement, float(tol), int(sweeps))

    steps = _Steps(
        lambda data: make_job(data, model, placement),
        lambda job: job.work("mm"),
        lambda job: job.is_plain and batching.is_small(job.table),
        heads,
        lambda job, head: find_mode(job, tol, max_sweeps, head),
        _OF_AN_ESTIMATE,
    )
    return _in_windows(named, steps, placement, backend, count)


def posteriors(
    named: Named,
    model: Model | str | None,
    method: str,
    settings: Any,
    seed: int,
    max_sweeps: int = 500,
    devices: Devices = None,
    backend: str = "auto",
) -> Iterator[Posterior]:
    placement = _in_one_process(devices)
    steps = _Steps(
        lambda data: make_job(data, model, placement),
        lambda job: job.work(method),
        lambda job: _has_centre(job) and batching.is_small(job.table),
        lambda jobs: batching.centres(jobs, placement, int(max_sweeps)),
        lambda job, head: find_posterior(job, method, settings, seed, max_sweeps, head=head),
    )
    return _in_windows(named, steps, placement, backend)


def _has_centre(job: Job) -> bool:
    if not isinstance(job.model, Hierarchical):
        return False
    # Covariates would need a batched factorisation, which can deadlock a CPU.
    return getattr(job.model, "dims", None) != "auto" and not any(job.model._covariates)


def _in_one_process(devices: Devices) -> Placement:
    if (placement := Placement.of(devices)).shared:
        raise DataError("a batch runs in one process; give each its own data sets and `devices`.")
    return placement


class _Steps(NamedTuple):
    prepare: Callable[[Any], Any]  # one data set
    work: Callable[[Any], Work]
    stacks: Callable[[Any], bool]  # whether it can be solved with others, in JAX
    heads: Callable[[dict], dict]  # solves those, by position
    finish: Callable[[Any, Any], Any]
    share: float = 1.0  # of the time that this saves a fit


def _in_windows(
    named: Named, steps: _Steps, placement: Placement, backend: str, count: int = 0
) -> Iterator:
    """A window of data sets is checked before any is solved, and only a window is held."""
    check_choice("backend", backend, BACKENDS)
    remaining, count, seen, cells = iter(named), length_hint(named, count), 0, 0.0
    while True:
        places, prepared, backends, stackable, size = [], [], [], {}, 0
        for number, (place, data) in enumerate(islice(remaining, _WINDOW)):
            with located(place):
                prepared.append(one := steps.prepare(data))
                backends.append(choose_backend(backend, placement, work := steps.work(one)))
                if steps.stacks(one):
                    stackable[number] = steps.share * (work.cells + _CELLS_OF_A_TABLE)
            places.append(place)
            if (size := size + getattr(data, "nbytes", 0)) > 2**27:
                break
        if not places:
            return
        # Compiling is repaid over the whole batch, and the rest of it is taken to be like this.
        seen, cells = seen + len(places), cells + sum(stackable.values())
        together, found = choose_backend(backend, placement, Work(cells * max(count / seen, 1))), {}
        if len(in_jax := [k for k in stackable if {together, backends[k]} != {NUMPY}]) > 1:
            with using(JAX):
                found = steps.heads({k: prepared[k] for k in in_jax})
        for number, place in enumerate(places):
            own = together if number in found and backends[number] == NUMPY else backends[number]
            with located(place), using(own):
                result = steps.finish(prepared[number], found.pop(number, None))
            prepared[number] = None
            yield result


def _numbered(datasets: Iterable[Data]) -> list[tuple[str, Data]]:
    lone = Responses | Comparisons | Mapping | str | pd.DataFrame
    if isinstance(datasets, lone) or not isinstance(datasets, Iterable):
        raise DataError(f"datasets is a {type(datasets).__name__}; pass a list of data sets.")
    return [(f"datasets[{number}]", data) for number, data in enumerate(datasets)]


def _collected(named: list[tuple[str, Data]], found: Iterator) -> list:
    results, raised = [], []
    with stage(f"Fitting {counted(len(named), 'data set')}", len(named)) as advance:
        for (place, _), result in zip(named, found, strict=True):
            results.append(result)
            raised += [(place, text) for text in result.diagnostics["warnings"]]
            advance()
    for doubt in summed_up(raised, len(named)):
        warn(doubt)
    return results


def summed_up(raised: list[tuple[str, str]], fits: int) -> list[str]:
    """One text, with the first warning of each kind. Kinds differ in their opening words."""
    kinds: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for name, text in raised:
        opening = re.findall("[A-Za-z]+", text.partition("(")[0])[:4]
        kinds.setdefault(tuple(word.rstrip("s") for word in opening), []).append((name, text))
    parts = [
        f"{counted(len(alike), 'warning')} under {listed(dict(alike))}, the first: {alike[0][1]}"
        for alike in kinds.values()
    ]
    return [f"Some of the {fits} fits were doubtful. {' '.join(parts)}"] if parts else []
