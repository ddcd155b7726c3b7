"""The models as plain NumPyro programs."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jirt.data.responses import parts_of
from jirt.data.sources import Data, Sources
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.base import Model
from jirt.models.curves import log_odds
from jirt.models.gaussians import Gaussian, cholesky
from jirt.models.grouped.base import Grouped
from jirt.models.grouped.program import grouped_program
from jirt.models.hierarchical import ITEMS, SUBJECTS, Hierarchical
from jirt.models.offset import sample_offset
from jirt.models.pairwise.program import arena_program
from jirt.models.registry import data_for, model_for
from jirt.support.errors import DataError


def with_program(chosen: Model) -> Hierarchical:
    """Refuse a model that has no NumPyro program."""
    if not isinstance(chosen, Hierarchical):
        raise DataError(f"model {chosen.name!r} has no NumPyro program; '4pl' has the same curve.")
    if getattr(chosen, "dims", None) == "auto":
        raise DataError("dims='auto' is settled by a fit; give a number, or that fit's `model`.")
    return chosen


def numpyro_model(
    data: Data,
    model: Model | str | None = None,
    *,
    offset: Callable[[], Array] | None = None,
) -> Callable[[], None]:
    """Return the posterior that `fit` approximates or samples, as a function of no arguments.

    The model's docstring lists the sites. The observed site ``score`` holds the successes, as
    subjects by items; in the LEGO and graded models, and with comparisons, it is a factor. The
    draws are on the model's own scale, not standardised.

    Parameters
    ----------
    offset
        A function that samples sites of its own, and returns what to add to the logits, as an
        array that broadcasts to subjects by items.

    Examples
    --------
    >>> import jirt, numpyro
    >>> data, _ = jirt.simulate("2pl", subjects=4, items=6)
    >>> program = numpyro.handlers.seed(jirt.numpyro_model(data), 0)
    >>> numpyro.handlers.trace(program).get_trace()["ability"]["value"].shape
    (4,)
    """
    import numpyro

    from jirt.models.likelihood import Scores

    data = data_for(data, model)
    settled = model_for(data, model)
    if isinstance(data, Sources):
        return arena_program(settled, data, offset)  # type: ignore[arg-type]
    if isinstance(settled, Grouped):
        return grouped_program(settled, parts_of(data), offset)
    chosen = with_program(settled)
    family, cells = chosen.likelihood, parts_of(data).cells
    successes, trials, _ = family.decode(tuple(jnp.asarray(x.T) for x in cells.arrays))

    def program() -> None:
        hyper = {site: numpyro.sample(site, prior) for site, prior in chosen._hyperpriors().items()}
        subject_prior, item_prior = chosen._populations(hyper)
        with numpyro.plate("subject", data.shape[0]):
            values = _sample_side(chosen, SUBJECTS, subject_prior)
        with numpyro.plate("item", data.shape[1]):
            values |= _sample_side(chosen, ITEMS, item_prior)
        correlation = None
        if chosen._correlates(cells):
            correlation = numpyro.sample(REPEAT_SITE, chosen._repeat_prior())
        shift = sample_offset(offset, data.shape)
        logit = log_odds(values, 0.0 if shift is None else shift)
        scores = Scores(family, logit, trials, cells.kind != "binary", correlation)
        numpyro.sample("score", scores, obs=successes)

    return program


def _sample_side(model: Hierarchical, side: int, prior: Gaussian) -> dict[str, Array]:
    """Sample each free coordinate as its own site, given those before it."""
    import numpyro
    from numpyro import distributions as dist

    free = model._free[side]
    root = jnp.pad(cholesky(prior.restrict(free).cov), (free.start, 0))
    values: dict[str, Array] = {}
    held = model._constants() if side == ITEMS else {}
    surprises: dict[int, Array] = {}
    for site, at in model._layouts[side].items():
        if site in model._given:
            values[site] = numpyro.sample(site, model._given[site])
        elif isinstance(at, slice):  # independent of every other coordinate
            scales = jnp.diag(root)[None, at]
            values[site] = numpyro.sample(site, dist.Normal(0.0, scales).to_event(1))
        else:
            mean = prior.mean[at] + sum(root[at, k] * z for k, z in surprises.items())
            normal = dist.Normal(mean, root[at, at])
            link = model._default_link(site, held | values)
            linked = normal if link is None else dist.TransformedDistribution(normal, link)
            value = values[site] = numpyro.sample(site, linked)
            if site == "discrimination":  # The only site that a later one is correlated with.
                surprises[at] = ((value if link is None else link.inv(value)) - mean) / root[at, at]
    return values | {site: jnp.full_like(values["intercept"], x) for site, x in held.items()}
