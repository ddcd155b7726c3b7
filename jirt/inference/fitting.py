"""`fit`: from responses to a posterior."""

from typing import Any

import numpy as np

from jirt.arrays.backend import using
from jirt.data.ids import locate
from jirt.data.responses import Responses
from jirt.data.sampling import check_clusters
from jirt.data.sources import Data, Sources
from jirt.inference.backends import choose_backend
from jirt.inference.engines import engine_for
from jirt.inference.jobs import Job, check_room, check_spread, make_job
from jirt.inference.outcomes import Outcome, Request
from jirt.inference.sampling import nuts
from jirt.inference.tiling.placement import Devices, Placement
from jirt.models.base import Model
from jirt.models.standardise import slopes
from jirt.models.variables import DIMS, of_units
from jirt.posterior.chains import diagnose
from jirt.posterior.corrections import recentred
from jirt.posterior.dependence import dependence_warnings
from jirt.posterior.point import Estimate
from jirt.posterior.record import Record, provenance
from jirt.posterior.result import Posterior, of_answers
from jirt.posterior.review import announced, repetition_warnings, review
from jirt.support.errors import (
    DataError,
    check_choice,
    check_count,
    check_prob,
    check_seed,
    located,
)
from jirt.support.progress import stage

METHODS = ("laplace", "nuts")


def fit(
    data: Data,
    model: Model | str | None = None,
    *,
    method: str = "laplace",
    draws: int = 1000,
    seed: int = 0,
    init: Estimate | None = None,
    chains: int = 4,
    warmup: int = 500,
    target_accept: float = 0.8,
    thin: int | None = None,
    max_sweeps: int = 500,
    devices: Devices = None,
    backend: str = "auto",
) -> Posterior:
    """Fit an item response model, and return its posterior.

    Parameters
    ----------
    data
        `Responses`, `Comparisons`, or a list of them.
    model
        A model or its name; by default the 2PL for right and wrong answers, and for other scores
        the model that fits their kind. The result's repr says which.
    method
        ``"laplace"`` integrates the thin side out and takes the rest as Gaussian, in seconds.
        Where that would mislead, as with learnt asymptotes, it runs a short sampler instead.
        ``"nuts"`` samples `numpyro_model` exactly, in coordinates that the Laplace fit whitens.
    draws
        Draws for each chain. Laplace has one chain.
    init
        An estimate of the same subjects and items to start from; by default the tuned MM's.
    chains, warmup, target_accept
        For NUTS: the number of chains, the tuning steps in each, and the acceptance rate to aim at.
    thin
        For NUTS: keep one draw in so many. By default 2 where there are over 1,000 parameters.
    max_sweeps
        The most passes over the data in the search for the posterior's centre.
    devices
        A number, ``"all"`` or a list of JAX's devices, to spread the table and NUTS's chains over.
        After ``jax.distributed.initialize``, ``"all"`` spans the processes: each passes the same
        subjects with its own items, and gets back all the abilities and those items.
    backend
        ``"numpy"`` compiles nothing. ``"jax"`` compiles first, and is then quicker on a large table
        or an accelerator. ``"auto"`` takes whichever should finish sooner, and ``provenance`` says
        which. NUTS, PSN, DualEval, `devices` and `priors` of your own need JAX.

    Warns
    -----
    FitWarning
        Where the result is doubtful. ``diagnostics["warnings"]`` keeps the text.

    Examples
    --------
    >>> import jirt
    >>> data, _ = jirt.simulate("2pl")
    >>> jirt.fit(data)
    Posterior: 2pl by laplace, 50 subjects x 500 items, 1 chain of 1,000 draws
    """
    settings = check_options(method, draws, seed, chains, warmup, target_accept, max_sweeps, thin)
    placement = Placement.of(devices)
    with placement.watched():
        job = make_job(data, model, placement)
        with using(choose_backend(backend, placement, job.work(method))):
            return announced(find_posterior(job, method, settings, seed, max_sweeps, init))


def find_posterior(
    job: Job,
    method: str,
    settings: nuts.Settings,
    seed: int,
    max_sweeps: int,
    init: Estimate | None = None,
    head: Any = None,
) -> Posterior:
    """`fit`, without raising its warnings."""
    data, model, chosen = job.data, job.asked, job.model
    check_spread(job, method)
    check_clusters(data.item_metadata)
    start = None if init is None else _from_estimate(init, data)
    settings = settings._replace(devices=tuple(job.placement.local))
    request = Request(method, settings, int(seed), int(max_sweeps), start)
    check_room(job, settings.draws * request.chains)
    is_drawn = isinstance(head, Outcome)  # by an update that keeps the earlier draws
    outcome = head if is_drawn else engine_for(chosen).posterior(job, request, head)
    if init is not None:
        outcome.options["init"] = init.diagnostics["method"]
    if outcome.stats:
        with stage("Checking the chains"):
            checks, warnings = diagnose(outcome.model, outcome.values, outcome.stats)
        outcome.checks.update(checks, converged=not warnings)
        outcome.warnings.extend(warnings)

    diagnostics: dict[str, Any] = (
        {"method": method} | outcome.checks | review(data, outcome.model, model, job.reason)
    )
    options = {"seed": int(seed)} | outcome.options
    ran_nuts = "nuts" in (method, outcome.checks.get("curvature"))
    origin = provenance(outcome.model, model is None, method, options, ran_nuts)
    record = Record(data, outcome.model, outcome.values, outcome.stats, diagnostics, origin)
    record = record._replace(values=recentred(record))
    diagnostics["dependence"] = dependence_warnings(record)
    diagnostics["warnings"] += outcome.warnings + diagnostics["dependence"]
    answered = "static" in data._members if isinstance(data, Sources) else chosen._counts_only
    if chosen.repeats == "independent" and answered:
        answers = of_answers(Posterior(record))
        diagnostics["warnings"] += repetition_warnings(
            answers.data, lambda: answers.predict().values
        )
    return Posterior(record)


def check_options(
    method: str,
    draws: int,
    seed: int,
    chains: int = 4,
    warmup: int = 500,
    target_accept: float = 0.8,
    max_sweeps: int = 500,
    thin: int | None = None,
) -> nuts.Settings:
    check_choice("method", method, METHODS)
    check_count("draws", draws, minimum=8)
    check_seed(seed)
    for name, count in {"chains": chains, "warmup": warmup, "max_sweeps": max_sweeps}.items():
        check_count(name, count)
    check_prob(target_accept, "target_accept")
    if thin is not None:
        check_count("thin", thin)
    return nuts.Settings(
        int(chains), int(warmup), int(draws), float(target_accept), thin and int(thin)
    )


def _from_estimate(init: Estimate, data: Responses | Sources) -> dict[str, np.ndarray]:
    """The subjects' and the items' parameters, in the order of `data`."""
    with located("init"):
        if not isinstance(init, Estimate):
            raise DataError(f"got a {type(init).__name__}; pass the result of estimate or cbmm.")
        order = {"subject": locate(data.subjects, init.subjects.index)}
        if isinstance(data, Sources):
            return {"ability": init._values["ability"][order["subject"]]}
        order["item"] = locate(data.items, init.items.index)
    values = init._values | {"discrimination": slopes(init._values)}
    if values["intercept"].ndim > 1:  # by metric
        values |= {name: values[name].mean(1) for name in ("discrimination", "intercept")}
    return {name: x[order[DIMS[name][0]]] for name, x in values.items() if of_units(name)}
