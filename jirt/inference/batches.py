"""`estimate_many`, `cbmm_many` and `fit_many`: one result for each of many data sets."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from jirt.arrays.backend import JAX, NUMPY, using
from jirt.data.comparisons import Comparisons
from jirt.data.responses import Responses
from jirt.data.sources import Data
from jirt.inference import batching
from jirt.inference.backends import Work, choose_backend
from jirt.inference.estimation import find_mode
from jirt.inference.fitting import check_options, find_posterior
from jirt.inference.jobs import Job, make_job
from jirt.inference.joint_mode import binary_mm, cbmm
from jirt.inference.tiling.placement import Devices, Placement
from jirt.models.base import Model
from jirt.models.hierarchical import Hierarchical
from jirt.posterior.point import Estimate
from jirt.posterior.result import Posterior
from jirt.support.errors import DataError, check_count, check_positive, located, warn
from jirt.support.progress import stage
from jirt.support.text import counted, listed

Named = Iterable[tuple[str, Data]]  # each data set, after the words that place it in a message

_WINDOW = 256  # data sets that are prepared together
_CELLS_OF_A_CALL = 150_000  # what a table costs NumPy however small it is, as `Work` counts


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

    def heads(prepared: list[tuple]) -> dict:
        tables = {k: (1, x) for k, (_, x) in enumerate(prepared) if dims == 1}
        return batching.block_modes(tables, placement, float(tol), int(max_sweeps))

    steps = _Steps(
        lambda data: cbmm.prepare(data, *options, placement),
        lambda prepared: cbmm.work(prepared[1], dims),
        heads,
        lambda prepared, head: cbmm.finish(prepared[0], prepared[1], head, *options),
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
    but PSN.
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
) -> Iterator[Estimate]:
    """One at a time, and with no warning raised; as is the next."""
    placement, sweeps = (
        _in_one_process(devices),
        binary_mm.MAX_SWEEPS if max_sweeps is None else max_sweeps,
    )
    check_positive("tol", tol)
    check_count("max_sweeps", sweeps)
    steps = _Steps(
        lambda data: make_job(data, model, placement),
        lambda job: job.work("mm"),
        lambda jobs: batching.modes(_plain(jobs), placement, float(tol), int(sweeps)),
        lambda job, head: find_mode(job, tol, max_sweeps, head),
    )
    return _in_windows(named, steps, placement, backend)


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
        lambda jobs: batching.centres(_with_specs(jobs), placement, int(max_sweeps)),
        lambda job, head: find_posterior(job, method, settings, seed, max_sweeps, head=head),
    )
    return _in_windows(named, steps, placement, backend)


def _plain(jobs: list[Job]) -> batching.Tables:
    return {k: (job.model, job.table) for k, job in enumerate(jobs) if job.is_plain}


def _with_specs(jobs: list[Job]) -> dict[int, Job]:
    return {
        k: job
        for k, job in enumerate(jobs)
        if isinstance(job.model, Hierarchical) and getattr(job.model, "dims", None) != "auto"
    }


def _in_one_process(devices: Devices) -> Placement:
    if (placement := Placement.of(devices)).shared:
        raise DataError("a batch runs in one process; give each its own data sets and `devices`.")
    return placement


class _Steps(NamedTuple):
    prepare: Callable[[Any], Any]  # one data set
    work: Callable[[Any], Work]
    heads: Callable[[list], dict]  # solves together those that it can
    finish: Callable[[Any, Any], Any]


def _in_windows(named: Named, steps: _Steps, placement: Placement, backend: str) -> Iterator:
    """A window of data sets is checked before any is solved, and only a window is held."""
    remaining = iter(named)
    while True:
        places, prepared, backends, size, cells = [], [], [], 0, 0.0
        for place, data in islice(remaining, _WINDOW):
            with located(place):
                prepared.append(steps.prepare(data))
                backends.append(
                    choose_backend(backend, placement, work := steps.work(prepared[-1]))
                )
            cells += work.cells + _CELLS_OF_A_CALL
            places.append(place)
            if (size := size + getattr(data, "nbytes", 0)) > 2**27:
                break
        if not places:
            return
        found, together = {}, choose_backend(backend, placement, Work(cells))
        if together != NUMPY or (len(prepared) > 1 and all(x == JAX for x in backends)):
            with using(JAX):
                found = steps.heads(prepared)
        for number, place in enumerate(places):
            with located(place), using(backends[number]):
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
