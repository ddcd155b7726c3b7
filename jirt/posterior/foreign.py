"""Draws that the analyst's own NumPyro run made."""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jirt.data.responses import Responses, parts_of
from jirt.models.base import REPEAT_SITE, Model
from jirt.models.hierarchical import Hierarchical
from jirt.models.program import with_program
from jirt.models.registry import model_for
from jirt.models.scale import DIMS, slopes, standardise
from jirt.posterior.chains import STATS, diagnose
from jirt.posterior.record import Record, provenance
from jirt.posterior.review import announce, review
from jirt.support.errors import DataError
from jirt.support.text import counted, listed

if TYPE_CHECKING:
    from numpyro.infer import MCMC


def from_sampler(mcmc: "MCMC", data: Responses, model: Model | str | None) -> Record:
    from numpyro.infer import MCMC

    chosen = with_program(model_for(data, model))
    if not isinstance(mcmc, MCMC):
        raise DataError(f"got a {type(mcmc).__name__}; pass the numpyro.infer.MCMC that you ran.")
    if mcmc.last_state is None:
        raise DataError("the MCMC has no draws yet; call its `run` first.")
    sampled = _checked(chosen, data, jax.device_get(mcmc.get_samples(group_by_chain=True)))
    fields = jax.device_get(mcmc.get_extra_fields(group_by_chain=True))
    stats = {name: fields[field] for field, name in STATS.items() if field in fields}

    values = standardise(chosen, sampled)
    checks, doubts = diagnose(chosen, values, stats)
    if mirrored := int((slopes(values).mean((1, 2)) < 0).sum()):
        doubts.append(
            f"In {counted(mirrored, 'chain')} the slopes are negative on average, so the ranking "
            "is upside down. Start the sampler from `jirt.estimate(data, model).init_values()`."
        )
    diagnostics: dict[str, Any] = {"method": "numpyro", "converged": not doubts}
    diagnostics |= checks | review(data)
    diagnostics["warnings"] += doubts
    announce(diagnostics)
    chains, draws = values["ability"].shape[:2]
    options = {"sampler": type(mcmc.sampler).__name__, "chains": chains, "draws": draws}
    origin = provenance(chosen, model is None, "numpyro", options)
    return Record(data, chosen, values, stats, diagnostics, origin)


def _checked(model: Hierarchical, data: Responses, sampled: Any) -> dict[str, np.ndarray]:
    """The sites, once it is clear that they belong to this model and these data."""
    values = dict(sampled) if isinstance(sampled, dict) else {}
    sizes = {"subject": data.shape[0], "item": data.shape[1], "dim": model._dims - 1}
    needed = [site for layout in model._layouts for site in layout]
    needed += [REPEAT_SITE] * model._correlates(parts_of(data).cells)
    remedy = "pass the data and the model that jirt.numpyro_model was given."
    if missing := [site for site in needed if site not in values]:
        raise DataError(f"the draws lack {listed(missing)}, which {model} has; {remedy}")
    for site in ("difficulty", "score", *model._constants()):  # These follow from the rest.
        values.pop(site, None)
    if foreign := [
        x for x in values if x in (*DIMS, REPEAT_SITE) and x not in [*needed, *model._sites()]
    ]:
        raise DataError(f"the draws have {listed(foreign)}, which {model} lacks; {remedy}")
    for site, draws in values.items():
        shape = tuple(sizes[dim] for dim in DIMS.get(site, ()))
        if site in needed and draws.shape[2:] != shape:
            raise DataError(
                f"a draw of {site!r} has shape {draws.shape[2:]}, not {shape}; {remedy}"
            )
        if not np.isfinite(draws).all():
            raise DataError(f"some draws of {site!r} are not finite; check the program's priors.")
        if site in ("chain", "draw", *sizes) or "/" in site:
            raise DataError(f"the site name {site!r} cannot be stored with the draws; rename it.")
    held = model._constants().items()
    return values | {site: np.full_like(values["intercept"], x) for site, x in held}
