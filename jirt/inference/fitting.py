"""`fit`: from responses to a posterior."""

from importlib import metadata
from typing import Any

import jax
import numpy as np

from jirt.data.ids import locate
from jirt.data.responses import Responses, parts_of
from jirt.inference import laplace, nuts, patterns, variational
from jirt.inference.axis import hold_to_scores
from jirt.inference.coordinates import Frame
from jirt.inference.expectation import make_plan, parameter_counts
from jirt.inference.hyper import constrain_draws
from jirt.inference.mm import joint_mode
from jirt.inference.review import announce, repetition_doubts, review
from jirt.inference.tiles import make_tiles
from jirt.models.base import ITEM_AXES, SUBJECT_AXES, Model
from jirt.models.program import numpyro_model
from jirt.models.registry import model_for
from jirt.models.scale import standardise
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

    plan = make_plan(chosen, cells)
    tiles = make_tiles(cells, by_subject=plan.by_subject)
    given = None if init is None else _from_estimate(init, data)

    few = patterns.find_patterns(plan, cells)
    laplace_key, nuts_key = jax.random.split(jax.random.key(seed))
    count = settings.draws if method == "laplace" else max(2 * settings.chains, 200)

    def attempt(candidate: Model) -> tuple[tuple, np.ndarray, np.ndarray]:
        steps = plan._replace(model=candidate)
        with stage("Finding the centre of the posterior"):
            start = (
                given
                or joint_mode(
                    candidate, cells, make_tiles(cells) if plan.by_subject else tiles
                ).point
            )
            search = variational.solve(steps, tiles, start, max_sweeps)
        with stage("Drawing from the Laplace posterior"):
            refined = few and patterns.sample(candidate, few, search.centre, laplace_key, count)
            sample = refined or laplace.sample(steps, tiles, search.centre, laplace_key, count)
        ability, slope = (side[:, 0].mean(-1) for side in sample.draws[:2])
        return (search, sample), ability, slope if candidate._free_slopes else np.ones(1)

    chosen, (search, sample), doubts = hold_to_scores(cells, chosen, attempt)
    found: dict[str, Any] = {"method": method, "sweeps": search.sweeps}
    stats: dict[str, np.ndarray] = {}
    if method == "laplace":
        failures = _laplace_doubts(search.sweeps, sample)
        found |= {"converged": not failures, "curvature": sample.curvature}
        doubts += failures
        values = standardise(
            chosen, _by_site(chosen, jax.tree.map(lambda x: x[None], sample.draws))
        )
    else:
        program = numpyro_model(data, chosen)
        sampled, stats = nuts.sample(
            program, Frame(chosen, plan.by_subject, search.centre), sample.draws, settings, nuts_key
        )
        values = standardise(chosen, _by_site(chosen, sampled))
        with stage("Checking the chains"):
            mixing, mixing_doubts = nuts.diagnose(label(values, data), stats)
        found |= mixing
        doubts += mixing_doubts

    diagnostics = found | review(data)
    diagnostics["warnings"] += doubts
    provenance = _provenance(chosen, model is None, method, seed, init, settings)
    post = Posterior(Record(data, chosen, values, stats, diagnostics, provenance))
    diagnostics["warnings"] += repetition_doubts(data, lambda: post.predict().to_numpy())
    announce(diagnostics)
    return post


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


def _by_site(model: Model, sampled: laplace.Draws) -> dict[str, np.ndarray]:
    """Name draws that have a leading chain axis, as arrays by chain, draw and unit."""
    values: dict[str, np.ndarray] = {}
    for side, names, free in zip(sampled[:2], (SUBJECT_AXES, ITEM_AXES), model._free, strict=True):
        values |= {name: side[:, :, k].mT for k, name in enumerate(names[free])}
    return values | jax.device_get(constrain_draws(model, sampled.hyper.mT))


def _laplace_doubts(sweeps: int, sample: laplace.Sample) -> list[str]:
    if sample.curvature == "gauss-newton":
        return [
            "The posterior is far from Gaussian, so a simpler curvature stood in and the priors "
            "were held fixed. Intervals may be too narrow; use method='nuts'."
        ]
    if sample.step >= 0.5:
        return [
            f"After {counted(sweeps, 'sweep')} the centre was {sample.step:.1f} SD away; "
            "raise `max_sweeps`, or use method='nuts'."
        ]
    return []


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
