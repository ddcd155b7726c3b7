"""`fit`: from responses to a posterior."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jirt.data.cells import Cells
from jirt.data.ids import locate
from jirt.data.responses import Responses, parts_of
from jirt.inference import nuts
from jirt.inference.approximation import Approximation, approximate, named_draws
from jirt.inference.coordinates import make_frame
from jirt.inference.review import announce, repetition_doubts, review
from jirt.models.base import Model
from jirt.models.hierarchical import Hierarchical
from jirt.models.registry import model_for
from jirt.models.scale import DIMS, of_units, slopes
from jirt.posterior.point import Estimate
from jirt.posterior.record import Record, provenance
from jirt.posterior.result import Posterior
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


def fit(
    data: Responses,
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
) -> Posterior:
    """Fit a hierarchical item response model, and return its posterior.

    Parameters
    ----------
    model
        A model or its name; by default the 2PL.
    method
        ``"laplace"`` integrates the thin side out and takes the rest as Gaussian, in seconds.
        ``"nuts"`` samples `numpyro_model` exactly, starting each chain from its own Laplace draw.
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
    chosen = model_for(data, model)
    settings = check_options(method, draws, seed, chains, warmup, target_accept, max_sweeps, thin)
    start = None if init is None else _from_estimate(init, data)
    cells = parts_of(data).cells
    laplace_key, nuts_key = jax.random.split(jax.random.key(seed))
    assert isinstance(chosen, Hierarchical)
    count = settings.draws if method == "laplace" else 0
    found, doubts = approximate(chosen, cells, start, max_sweeps, laplace_key, count)
    chosen = found.plan.model

    options: dict[str, Any] = {"seed": int(seed), "draws": settings.draws}
    if method == "laplace":
        assert found.sample is not None
        values = named_draws(chosen, jax.tree.map(lambda x: x[None], found.sample.draws))
        outcome = _Outcome(values, {}, {"curvature": found.sample.curvature}, found.doubts())
    else:
        size = sum(sites.shift.size for sites in found.search.centre.sites)
        settings = settings._replace(thin=settings.thin or 1 + (size > _THIN_ABOVE))
        outcome = _run_nuts(cells, found, settings, nuts_key)
        options |= settings._asdict()

    diagnostics: dict[str, Any] = {"method": method, "converged": not outcome.doubts}
    diagnostics |= {"sweeps": found.search.sweeps} | outcome.checks | review(data)
    options["init"] = "mm" if init is None else init.diagnostics["method"]
    origin = provenance(chosen, model is None, method, options)
    record = Record(data, chosen, outcome.values, outcome.stats, diagnostics, origin)
    doubts += outcome.doubts
    if not chosen._correlates(cells):
        doubts += repetition_doubts(data, lambda: Posterior(record).predict().values)
    diagnostics["warnings"] += doubts
    announce(diagnostics)
    return Posterior(record)


class _Outcome(NamedTuple):
    values: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]
    checks: dict[str, Any]
    doubts: list[str]


def _run_nuts(cells: Cells, found: Approximation, settings: nuts.Settings, key: Array) -> _Outcome:
    model = found.plan.model
    frame = make_frame(found.plan, cells, found.search.centre)
    sampled, stats = nuts.sample(found.plan, frame, settings, key)
    values = named_draws(model, sampled)
    with stage("Checking the chains"):
        return _Outcome(values, stats, *nuts.diagnose(model, values, stats))


def check_options(
    method: str,
    draws: int,
    seed: int,
    chains: int,
    warmup: int,
    target_accept: float,
    max_sweeps: int,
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
    return nuts.Settings(int(chains), int(warmup), int(draws), float(target_accept), thin and int(thin))


def _from_estimate(init: Estimate, data: Responses) -> dict[str, np.ndarray]:
    """The subjects' and the items' parameters, in the order of `data`."""
    with located("init"):
        if not isinstance(init, Estimate):
            raise DataError(f"got a {type(init).__name__}; pass the result of estimate or cbmm.")
        order = {
            "subject": locate(data.subjects, init.subjects.index),
            "item": locate(data.items, init.items.index),
        }
    values = init._values | {"discrimination": slopes(init._values)}
    return {name: x[order[DIMS[name][0]]] for name, x in values.items() if of_units(name)}
