"""Draws that the analyst's own NumPyro run made."""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jirt.data.responses import Responses, parts_of
from jirt.data.sources import Data, Sources, inside
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.base import Model
from jirt.models.design import make_design
from jirt.models.grouped.base import Grouped
from jirt.models.hierarchical import Hierarchical
from jirt.models.pairwise import program as arena
from jirt.models.pairwise.base import Arena
from jirt.models.program import numpyro_model, with_program
from jirt.models.registry import data_for, model_for
from jirt.models.standardise import standardise
from jirt.models.variables import DIMS, of_units
from jirt.posterior.chains import STATS, diagnose
from jirt.posterior.record import Record, provenance
from jirt.posterior.review import announce, review
from jirt.support.errors import DataError
from jirt.support.text import counted, listed

if TYPE_CHECKING:
    from numpyro.infer import MCMC


def from_sampler(mcmc: "MCMC", given: Data, model: Model | str | None) -> Record:
    from numpyro.infer import MCMC

    data = data_for(given, model)
    chosen = model_for(data, model)
    if not isinstance(chosen, Grouped | Arena):
        chosen = with_program(chosen)
    if not isinstance(mcmc, MCMC):
        raise DataError(f"got a {type(mcmc).__name__}; pass the numpyro.infer.MCMC that you ran.")
    if mcmc.last_state is None:
        raise DataError("the MCMC has no draws yet; call its `run` first.")
    sampled = _checked(chosen, data, jax.device_get(mcmc.get_samples(group_by_chain=True)))
    fields = jax.device_get(mcmc.get_extra_fields(group_by_chain=True))
    stats = {name: fields[field] for field, name in STATS.items() if field in fields}

    if isinstance(chosen, Grouped | Arena):
        pooled = {name: x.reshape(-1, *x.shape[2:]) for name, x in sampled.items()}
        if isinstance(chosen, Arena):
            pooled = arena.report(chosen, pooled)
        else:
            pooled = standardise(chosen, pooled, make_design(chosen, parts_of(data)))
        lead = sampled["ability"].shape[:2]
        values = {name: x.reshape(*lead, *x.shape[1:]) for name, x in pooled.items()}
    else:
        values = standardise(chosen, sampled, make_design(chosen, parts_of(data)))
    checks, doubts = diagnose(chosen, values, stats)
    if mirrored := int(sum(chain.mean() < 0 for chain in values.get("discrimination", ()))):
        doubts.append(
            f"In {counted(mirrored, 'chain')} the slopes are negative on average, so the ranking "
            "is upside down. Start the sampler from `jirt.estimate(data, model).init_values()`."
        )
    diagnostics: dict[str, Any] = {"method": "numpyro", "converged": not doubts}
    diagnostics |= checks | review(data, chosen, model)
    diagnostics["warnings"] += doubts
    announce(diagnostics)
    chains, draws = values["ability"].shape[:2]
    options = {"sampler": type(mcmc.sampler).__name__, "chains": chains, "draws": draws}
    origin = provenance(chosen, model is None, "numpyro", options)
    return Record(data, chosen, values, stats, diagnostics, origin)


def _shapes(model: Model, data: Responses | Sources) -> dict[str, tuple[int, ...]]:
    """The sites that the draws must have."""
    from numpyro import handlers

    program = handlers.seed(numpyro_model(data, model), 0)

    def sites() -> dict[str, Any]:
        trace = handlers.trace(program).get_trace().items()
        return {name: x["value"] for name, x in trace if x["type"] == "sample" and name != "score"}

    with jax.numpy_rank_promotion("allow"):  # NumPyro relies on it.
        shapes = {name: x.shape for name, x in jax.eval_shape(sites).items()}
    if isinstance(model, Grouped | Arena):
        return shapes
    return {name: x for name, x in shapes.items() if of_units(name) or name == REPEAT_SITE}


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
    return values | {site: np.full_like(values["intercept"], x) for site, x in held.items()}
