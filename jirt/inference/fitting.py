"""`fit`: from responses to a posterior."""

from functools import partial
from importlib import metadata
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jirt.data.cells import Cells
from jirt.data.ids import locate
from jirt.data.responses import Responses, parts_of
from jirt.inference import laplace, nuts, patterns, variational
from jirt.inference.axis import hold_to_scores
from jirt.inference.coordinates import Frame
from jirt.inference.expectation import Plan, make_plan, parameter_counts
from jirt.inference.hyper import constrain_draws
from jirt.inference.mm import joint_mode
from jirt.inference.review import announce, repetition_doubts, review
from jirt.inference.tiles import make_tiles
from jirt.models.base import ITEM_AXES, SUBJECT_AXES, Model
from jirt.models.program import numpyro_model
from jirt.models.registry import model_for
from jirt.models.scale import DIMS, standardise
from jirt.posterior.labelled import label
from jirt.posterior.point import Estimate
from jirt.posterior.record import Record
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
from jirt.support.text import counted
from jirt.support.version import VERSION

METHODS = ("laplace", "nuts")

_LARGEST_KEPT = 20_000  # parameters on the smaller side: a 1.6 GB matrix, held a few times over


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
    settings = check_options(method, draws, seed, chains, warmup, target_accept, max_sweeps)
    cells = parts_of(data).cells
    if min(parameter_counts(chosen, cells)) > _LARGEST_KEPT:
        raise DataError(
            f"{data.shape[0]:,} subjects by {data.shape[1]:,} items is too large on both sides for "
            f"a posterior, which takes up to {_LARGEST_KEPT:,} parameters on the smaller one; "
            "fit a selection, or use jirt.estimate."
        )

    start = None if init is None else _from_estimate(init, data)
    laplace_key, nuts_key = jax.random.split(jax.random.key(seed))
    count = settings.draws if method == "laplace" else max(2 * settings.chains, 200)
    attempt = partial(_approximate, cells, start, max_sweeps, laplace_key, count)
    chosen, found, doubts = hold_to_scores(cells, chosen, attempt)

    if method == "laplace":
        outcome = _keep_laplace(found)
    else:
        outcome = _run_nuts(data, found, settings, nuts_key)
    diagnostics: dict[str, Any] = {"method": method, "converged": not outcome.doubts}
    diagnostics |= {"sweeps": found.search.sweeps} | outcome.checks | review(data)
    provenance = _provenance(chosen, model is None, method, seed, init, settings)
    record = Record(data, chosen, outcome.values, outcome.stats, diagnostics, provenance)
    doubts += outcome.doubts + repetition_doubts(data, lambda: Posterior(record).predict().values)
    diagnostics["warnings"] += doubts
    announce(diagnostics)
    return Posterior(record)


class _Approximation(NamedTuple):
    plan: Plan
    search: variational.Search
    sample: laplace.Sample


class _Outcome(NamedTuple):
    values: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]
    checks: dict[str, Any]
    doubts: list[str]


def _approximate(
    cells: Cells,
    start: tuple[ArrayLike, ArrayLike] | None,
    max_sweeps: int,
    key: Array,
    draws: int,
    model: Model,
) -> tuple[_Approximation, np.ndarray, np.ndarray]:
    """Return the Laplace posterior, with its mean abilities and slopes."""
    plan = make_plan(model, cells)
    with stage("Finding the centre of the posterior"):
        start = start or joint_mode(model, cells, make_tiles(cells)).point
        tiles = make_tiles(cells, by_subject=plan.by_subject)
        search = variational.solve(plan, tiles, start, max_sweeps)
    with stage("Drawing from the Laplace posterior"):
        few = patterns.find_patterns(plan, cells)
        refined = few and patterns.sample(model, few, search.centre, key, draws)
        sample = refined or laplace.sample(plan, tiles, search.centre, key, draws)
    ability = sample.draws.subjects[:, 0].mean(-1)
    slopes = sample.draws.items[:, 0].mean(-1) if model._free_slopes else np.ones(1)
    return _Approximation(plan, search, sample), ability, slopes


def _keep_laplace(found: _Approximation) -> _Outcome:
    sample, doubts = found.sample, []
    if sample.curvature == "gauss-newton":
        doubts.append(
            "The posterior is far from Gaussian, so a simpler curvature stood in and the priors "
            "were held fixed. Intervals may be too narrow; use method='nuts'."
        )
    elif sample.step >= 0.5:
        doubts.append(
            f"After {counted(found.search.sweeps, 'sweep')} the centre of the posterior was still "
            f"{sample.step:.1f} SD away; raise `max_sweeps`, or use method='nuts'."
        )
    values = _standardised(found.plan.model, jax.tree.map(lambda x: x[None], sample.draws))
    return _Outcome(values, {}, {"curvature": sample.curvature}, doubts)


def _run_nuts(
    data: Responses, found: _Approximation, settings: nuts.Settings, key: Array
) -> _Outcome:
    model = found.plan.model
    frame = Frame(model, found.plan.by_subject, found.search.centre)
    sampled, stats = nuts.sample(
        numpyro_model(data, model), frame, found.sample.draws, settings, key
    )
    values = _standardised(model, sampled)
    # Where ability keeps the model's own unit, the mean slope is 1 in every draw by definition.
    sampled_values = {name: x for name, x in values.items() if name in DIMS or np.ptp(x) > 0}
    with stage("Checking the chains"):
        return _Outcome(values, stats, *nuts.diagnose(label(sampled_values, data), stats))


def check_options(
    method: str,
    draws: int,
    seed: int,
    chains: int,
    warmup: int,
    target_accept: float,
    max_sweeps: int,
) -> nuts.Settings:
    check_choice("method", method, METHODS)
    check_count("draws", draws, minimum=8)
    check_seed(seed)
    for name, count in {"chains": chains, "warmup": warmup, "max_sweeps": max_sweeps}.items():
        check_count(name, count)
    check_prob(target_accept, "target_accept")
    return nuts.Settings(int(chains), int(warmup), int(draws), float(target_accept))


def _from_estimate(init: Estimate, data: Responses) -> tuple[np.ndarray, np.ndarray]:
    """The subjects' and the items' vectors, in the order of `data`."""
    with located("init"):
        if not isinstance(init, Estimate):
            raise DataError(f"got a {type(init).__name__}; pass the result of estimate or cbmm.")
        subjects = init.subjects.iloc[locate(data.subjects, init.subjects.index)]
        items = init.items.iloc[locate(data.items, init.items.index)]
    return (
        np.stack([subjects["ability"], np.ones(len(subjects))], axis=1),
        items[list(ITEM_AXES)].to_numpy(),
    )


def _standardised(model: Model, sampled: laplace.Draws) -> dict[str, np.ndarray]:
    """Name and standardise draws with a leading chain axis, as arrays by chain, draw and unit."""
    values: dict[str, np.ndarray] = {}
    for side, names, free in zip(sampled[:2], (SUBJECT_AXES, ITEM_AXES), model._free, strict=True):
        values |= {name: side[:, :, k].mT for k, name in enumerate(names[free])}
    return standardise(model, values | jax.device_get(constrain_draws(model, sampled.hyper.mT)))


def _provenance(
    model: Model,
    by_default: bool,
    method: str,
    seed: int,
    init: Estimate | None,
    settings: nuts.Settings,
) -> dict[str, Any]:
    return {
        "model": repr(model),
        "model_chosen_by": "default" if by_default else "user",
        "method": method,
        "seed": int(seed),
        "init": "mm" if init is None else init.diagnostics["method"],
        **(settings._asdict() if method == "nuts" else {"draws": settings.draws}),
        "device": jax.devices()[0].device_kind,
        "versions": {"jirt": VERSION}
        | {x: metadata.version(x) for x in ("jax", "numpyro", "numpy")},
    }
