"""Draws of a NumPyro program's sites: from the analyst's own run, or from the prior."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array

from jirt.data.responses import Responses, parts_of
from jirt.data.sources import Data, Sources, inside
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.base import Model
from jirt.models.design import make_design
from jirt.models.grouped.base import Grouped
from jirt.models.hierarchical import Hierarchical
from jirt.models.offset import offsets_of
from jirt.models.pairwise import reporting_scale
from jirt.models.pairwise.base import PairwiseModel
from jirt.models.program import numpyro_model, with_program
from jirt.models.registry import settle
from jirt.models.standardise import standardise
from jirt.models.variables import DIMS, of_units
from jirt.posterior.chains import STATS, diagnose
from jirt.posterior.observations import Draws
from jirt.posterior.offset import Offset, compress
from jirt.posterior.record import Record, end_to_end, provenance
from jirt.posterior.review import announce, review
from jirt.support.errors import DataError
from jirt.support.text import counted, listed

if TYPE_CHECKING:
    from numpyro.infer import MCMC

_KEPT = REPEAT_SITE, "subject_effect", "item_effect"
_STEP = 1024  # logits; a large one is not lost to rounding


def standardised(
    model: Model, data: Responses | Sources, sites: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """From the sites of `numpyro_model` to a posterior's values, both by chain and draw."""
    if not isinstance(model, PairwiseModel):
        model = with_program(model)
        held = {k: np.full_like(sites["intercept"], x) for k, x in model._constants().items()}
        return standardise(model, sites | held, make_design(model, parts_of(data)))
    pooled = reporting_scale.report(model, {name: end_to_end(x) for name, x in sites.items()})
    lead = sites["ability"].shape[:2]
    return {name: x.reshape(*lead, *x.shape[1:]) for name, x in pooled.items()}


def from_prior(given: Data, model: Model | str | None, count: int, seed: int) -> Record:
    """Draws from the prior, in the form of a fit."""
    data, chosen, _ = settle(given, model)
    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), 1), count)
    with jax.numpy_rank_promotion("allow"):  # NumPyro relies on it.
        sites = jax.jit(jax.vmap(partial(_sites, numpyro_model(given, model))))(keys)
    values = standardised(chosen, data, {name: np.array(x)[None] for name, x in sites.items()})
    return Record(data, chosen, values, {}, {}, {})


def _sites(program: Callable[[], None], key: Array) -> dict[str, Array]:
    from numpyro import handlers

    trace = handlers.trace(handlers.seed(program, key)).get_trace().items()
    return {k: x["value"] for k, x in trace if x["type"] == "sample" and not x["is_observed"]}


def from_sampler(mcmc: "MCMC", given: Data, model: Model | str | None) -> Record:
    from numpyro.infer import MCMC

    data, chosen, reason = settle(given, model)
    if not isinstance(chosen, PairwiseModel):
        with_program(chosen)
    if not isinstance(mcmc, MCMC):
        raise DataError(f"got a {type(mcmc).__name__}; pass the numpyro.infer.MCMC that you ran.")
    if mcmc.last_state is None:
        raise DataError("the MCMC has no draws yet; call its `run` first.")
    sampled = _checked(chosen, data, jax.device_get(mcmc.get_samples(group_by_chain=True)))
    fields = jax.device_get(mcmc.get_extra_fields(group_by_chain=True))
    stats = {name: fields[field] for field, name in STATS.items() if field in fields}

    values, offset = standardised(chosen, data, sampled), None
    checks, warnings = diagnose(chosen, values, stats)
    if (program := getattr(mcmc.sampler, "model", None)) is not None:
        offset = _offset(partial(program, *mcmc._args, **mcmc._kwargs), chosen, data, sampled)
    else:
        warnings.append(
            "The sampler holds a potential and no program, so any `offset` counts as 0 in "
            "predictions and checks. Give the kernel the program itself."
        )
    if mirrored := int(sum(chain.mean() < 0 for chain in values.get("discrimination", ()))):
        warnings.append(
            f"In {counted(mirrored, 'chain')} the slopes are negative on average, so the ranking "
            "is upside down. Start the sampler from `jirt.estimate(data, model).init_values()`."
        )
    diagnostics: dict[str, Any] = {"method": "numpyro", "converged": not warnings}
    diagnostics |= checks | review(data, chosen, model, reason)
    diagnostics["warnings"] += warnings
    announce(diagnostics)
    chains, draws = values["ability"].shape[:2]
    options = {"sampler": type(mcmc.sampler).__name__, "chains": chains, "draws": draws}
    origin = provenance(chosen, model is None, "numpyro", options)
    return Record(data, chosen, values, stats, diagnostics, origin, offset)


def _offset(
    program: Callable[[], None], model: Model, data: Responses | Sources, sites: Draws
) -> Offset | None:
    """Run the analyst's program again at each draw. Only its offset is computed."""
    from numpyro import handlers

    pooled = {name: end_to_end(x) for name, x in sites.items()}
    at_draw = jax.jit(lambda x: offsets_of(handlers.substitute(handlers.seed(program, 0), x)))

    def tables(draw: int) -> list[Array]:
        with jax.numpy_rank_promotion("allow"):
            return at_draw({name: x[draw] for name, x in pooled.items()})

    if not (found := len(tables(0))):
        return None
    if found > 1:
        raise DataError(f"the program runs {found} models with an offset; sample each by itself.")
    # An offset is in the unit of the program's intercepts, which reporting may change.
    one = {name: x[:1, :1] for name, x in sites.items()}
    before, after = (
        standardised(model, data, one | {"intercept": one["intercept"] + x})["intercept"]
        for x in (0, _STEP)
    )
    unit = (after - before).reshape(data.shape[1], -1).T / _STEP
    return compress(lambda draw: np.asarray(tables(draw)[0]), len(pooled["ability"]), unit)


def _shapes(model: Model, data: Responses | Sources) -> dict[str, tuple[int, ...]]:
    """The sites that the draws must have."""
    with jax.numpy_rank_promotion("allow"):
        sites = jax.eval_shape(partial(_sites, numpyro_model(data, model)), jax.random.key(0))
    shapes = {name: x.shape for name, x in sites.items()}
    if isinstance(model, Grouped | PairwiseModel):
        return shapes
    return {name: x for name, x in shapes.items() if of_units(name) or name in _KEPT}


def _checked(model: Model, data: Responses | Sources, sampled: Any) -> dict[str, np.ndarray]:
    """The sites, once it is clear that they belong to this model and these data."""
    values, needed = dict(sampled) if isinstance(sampled, dict) else {}, _shapes(model, data)
    held = model._constants() if isinstance(model, Hierarchical) else {}
    remedy = "pass the data and the model that jirt.numpyro_model was given."
    if missing := [site for site in needed if site not in values]:
        raise DataError(f"the draws lack {listed(missing)}, which {model} has; {remedy}")
    for site in ("difficulty", "score", *held):  # These follow from the rest.
        values.pop(site, None)
    if foreign := [
        x for x in values if x in (*DIMS, REPEAT_SITE) and x not in [*needed, *model._sites()]
    ]:
        raise DataError(f"the draws have {listed(foreign)}, which {model} lacks; {remedy}")
    reserved = ("chain", "draw", "subject", "item", "dim", *model._coords(inside(data)))
    for site, draws in values.items():
        if site in needed and draws.shape[2:] != needed[site]:
            raise DataError(
                f"a draw of {site!r} has shape {draws.shape[2:]}, not {needed[site]}; {remedy}"
            )
        if not np.isfinite(draws).all():
            raise DataError(f"some draws of {site!r} are not finite; check the program's priors.")
        if site in reserved or "/" in site:
            raise DataError(f"the site name {site!r} cannot be stored with the draws; rename it.")
    return values
