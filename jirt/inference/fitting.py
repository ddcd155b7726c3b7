"""`fit`: from responses to a posterior."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jirt.data.ids import locate
from jirt.data.responses import Responses, parts_of
from jirt.data.sampling import check_clusters
from jirt.data.sources import Data, Sources
from jirt.inference import nuts
from jirt.inference.approximation import Approximation, approximate, named_draws, narrowness
from jirt.inference.coordinates import decode, make_frame, potential
from jirt.inference.grouped import engines
from jirt.inference.grouped.centre import TOLERANCE
from jirt.inference.jobs import Job, check_room, check_spread, make_job
from jirt.inference.laplace import Draws
from jirt.inference.pairwise import engines as arena
from jirt.inference.psn import last_layer, training
from jirt.inference.tiling.placement import Devices, Placement
from jirt.inference.tiling.table import Table
from jirt.models.base import Model
from jirt.models.grouped.base import Grouped
from jirt.models.hierarchical import Hierarchical
from jirt.models.pairwise.base import Arena
from jirt.models.psn import PSN
from jirt.models.scale import slopes, standardise
from jirt.models.variables import DIMS, of_units
from jirt.posterior.chains import diagnose
from jirt.posterior.corrections import recentred
from jirt.posterior.dependence import dependence_warnings
from jirt.posterior.pairwise_review import disagreement_warnings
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

# Among more parameters, the worst R-hat of unthinned chains passes 1.01 by chance.
_THIN_ABOVE = 1000
_FEWEST_ITEMS = 10  # for which a grouped model's Laplace intervals of item parameters are right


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
        return announced(find_posterior(job, method, settings, seed, max_sweeps, init))


def find_posterior(
    job: Job,
    method: str,
    settings: nuts.Settings,
    seed: int,
    max_sweeps: int,
    init: Estimate | None = None,
    head: Approximation | None = None,
) -> Posterior:
    """`fit`, without raising its warnings."""
    data, model, chosen = job.data, job.asked, job.model
    check_spread(job, method)
    check_clusters(data.item_metadata)
    check_room(job, settings.draws * (settings.chains if method == "nuts" else 1))
    settings = settings._replace(devices=tuple(job.placement.local))
    start = None if init is None else _from_estimate(init, data)
    if isinstance(chosen, PSN):
        if method == "nuts" or init is not None:
            raise DataError("model 'psn' takes neither method='nuts' nor `init`; '4pl' does.")
        outcome = _fit_network(chosen, data, settings.draws, seed)  # type: ignore[arg-type]
    else:
        engine = next(x for kind, x in _ENGINES.items() if isinstance(chosen, kind))
        if isinstance(chosen, Hierarchical):
            engine = partial(engine, table=job.table, head=head)
        outcome = engine(chosen, data, method, settings, start, max_sweeps, seed)
        if init is not None:
            outcome.options["init"] = init.diagnostics["method"]
        if outcome.stats:
            with stage("Checking the chains"):
                checks, doubts = diagnose(outcome.model, outcome.values, outcome.stats)
            outcome.checks.update(checks, converged=not doubts)
            outcome.doubts.extend(doubts)

    diagnostics: dict[str, Any] = (
        {"method": method} | outcome.checks | review(data, outcome.model, model)
    )
    origin = provenance(outcome.model, model is None, method, {"seed": int(seed)} | outcome.options)
    record = Record(data, outcome.model, outcome.values, outcome.stats, diagnostics, origin)
    record = record._replace(values=recentred(record))
    diagnostics["dependence"] = dependence_warnings(record)
    diagnostics["warnings"] += outcome.doubts + diagnostics["dependence"]
    answered = "static" in data._members if isinstance(data, Sources) else chosen._counts_only
    if chosen.repeats == "independent" and answered:
        answers = of_answers(Posterior(record))
        diagnostics["warnings"] += repetition_warnings(
            answers.data, lambda: answers.predict().values
        )
    return Posterior(record)


class _Outcome(NamedTuple):
    model: Model
    values: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]
    checks: dict[str, Any]
    doubts: list[str]
    options: dict[str, Any]


def _fit_network(model: PSN, data: Responses, draws: int, seed: int) -> _Outcome:
    trained = training.train(model, data, seed)
    values, checks, doubts = last_layer.sample(model, data, trained, jax.random.key(seed), draws)
    checks, doubts = {"converged": trained.converged} | checks, trained.doubts + doubts
    return _Outcome(model, standardise(model, values), {}, checks, doubts, {"draws": draws})


def _fit_hierarchy(
    model: Hierarchical,
    data: Responses,
    method: str,
    settings: nuts.Settings,
    start: dict[str, np.ndarray] | None,
    max_sweeps: int,
    seed: int,
    table: Table,
    head: Approximation | None,
) -> _Outcome:
    cells = table.cells
    laplace_key, nuts_key = jax.random.split(jax.random.key(seed))
    count = settings.draws if method == "laplace" else 0
    found = approximate(model, table, start, max_sweeps, laplace_key, count, head)
    model, notes = found.plan.model, []

    checks: dict[str, Any]
    stats: dict[str, np.ndarray]
    if found.sample is not None:
        values = named_draws(model, jax.tree.map(lambda x: x[None], found.sample.draws))
        stats, options = {}, {"draws": settings.draws}
        checks, doubts = {"curvature": found.sample.curvature}, found.doubts()
        notes += narrowness(model, cells)
        checks["narrow"] = _of_items(values) if model._learnt_asymptotes else []
    else:
        centre = found.search.centre.fetched(found.table)
        settings = _thinned(settings, sum(sites.shift.size for sites in centre.sites))
        with stage("Preparing the sampler"):
            frame = make_frame(found.plan, cells, centre)
        target = nuts.Target(potential, decode, static=(found.plan,))
        point, stats = nuts.sample(target, frame, settings, nuts_key)
        sampled = Draws(*(part.swapaxes(1, -1) for part in point))
        values, options = named_draws(model, sampled), settings.recorded()
        checks, doubts = {}, []
    checks = {"converged": not doubts, "sweeps": found.search.sweeps} | checks
    return _Outcome(model, values, stats, checks, notes + doubts, options | {"init": "mm"})


def _fit_groups(
    model: Grouped,
    data: Responses,
    method: str,
    settings: nuts.Settings,
    start: dict[str, np.ndarray] | None,
    max_sweeps: int,
    seed: int,
) -> _Outcome:
    ability, key = None if start is None else start["ability"], jax.random.key(seed)
    found = engines.find_centre(model, parts_of(data), ability, TOLERANCE, max_sweeps)
    checks: dict[str, Any]
    stats: dict[str, np.ndarray]
    if method == "laplace":
        with stage("Drawing from the Laplace posterior"):
            values, doubts = engines.by_laplace(found, key, settings.draws)
        stats, checks, options = {}, {"curvature": "alternating"}, {"draws": settings.draws}
        few = np.bincount(np.asarray(found.design.item_groups())).max() < _FEWEST_ITEMS
        checks["narrow"] = _of_items(values) if few else []
    else:
        settings = _thinned(settings, sum(side.mean.size for side in found.search.centre.units))
        values, stats = engines.by_nuts(found, key, settings)
        options, checks, doubts = settings.recorded(), {}, []
    checks = {"converged": not doubts, "sweeps": found.search.sweeps} | checks
    return _Outcome(model, values, stats, checks, doubts, options | {"init": "scores"})


def _fit_comparisons(
    model: Arena,
    data: Sources,
    method: str,
    settings: nuts.Settings,
    start: dict[str, np.ndarray] | None,
    max_sweeps: int,
    seed: int,
) -> _Outcome:
    exact, keys = method == "nuts", jax.random.split(jax.random.key(seed))
    lead = (settings.chains if exact else 1, settings.draws)
    arena.check_size(model, data, lead[0] * lead[1])
    found = arena.find_centre(model, data, None if start is None else start["ability"], max_sweeps)
    settings = _thinned(settings, data.shape[0] + 2 * data.shape[1] * model._has_items)
    values, stats = arena.sample(found, data, keys[0], settings.draws, settings if exact else None)
    doubts = [] if exact else found.doubts()
    checks: dict[str, Any] = {"converged": not doubts, "sweeps": found.marginal.passes}
    checks |= {} if exact else {"curvature": "marginal"}
    if len(data) > 1:
        alone, notes = arena.each_alone(model, data, values["ability"], keys[1], max_sweeps)
        values["source_ability"] = alone
        doubts += notes + disagreement_warnings(data, alone)
    values = {name: x.reshape(*lead, *x.shape[1:]) for name, x in values.items()}
    options: dict[str, Any] = settings.recorded() if exact else {"draws": settings.draws}
    options["init"] = "paper" if model._has_items else "scores"
    return _Outcome(model, values, stats, checks, doubts, options)


_ENGINES: dict[type, Any] = {
    Hierarchical: _fit_hierarchy,
    Grouped: _fit_groups,
    Arena: _fit_comparisons,
}


def _of_items(values: dict[str, np.ndarray]) -> list[str]:
    return [x for x in DIMS if DIMS[x][0] == "item" and (x in values or x == "difficulty")]


def _thinned(settings: nuts.Settings, parameters: int) -> nuts.Settings:
    return settings._replace(thin=settings.thin or 1 + (parameters > _THIN_ABOVE))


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
