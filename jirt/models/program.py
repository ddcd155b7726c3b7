"""The models as plain NumPyro programs."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jirt.arrays.backend import to_device
from jirt.arrays.functions import dot
from jirt.data.responses import parts_of
from jirt.data.sources import Data, Sources
from jirt.models.base import Model
from jirt.models.covariates import ROLES, Columns
from jirt.models.design import make_design
from jirt.models.gaussians import cholesky
from jirt.models.hierarchical import Hierarchical
from jirt.models.irt import Logistic
from jirt.models.joint_density import log_likelihood
from jirt.models.offset import sample_offset
from jirt.models.populations import GeneralPlusOffsets, Hyper, Prior, Units
from jirt.models.predictors import ITEMS, SUBJECTS, Predictor
from jirt.models.registry import settle
from jirt.models.skew import SKEW_SITE
from jirt.models.spec import parameter_of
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

    A fit may find that abilities are skewed; for its exact model, pass the result's `model`.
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

    from jirt.models.distributions import ScoreDistribution, Skewed

    data, settled, _ = settle(data, model)
    if isinstance(data, Sources):
        from jirt.models.pairwise.program import arena_program

        return arena_program(settled, data, offset)  # type: ignore[arg-type]
    design = make_design(with_program(settled), parts_of(data))
    spec, (arrays, known) = design.spec, to_device((design.dense(), design.units))
    predictor, group = spec.predictor, known[ITEMS].group
    columns = to_device([own and own.columns for own in design.covariates])

    def program() -> None:
        sites = {
            site: numpyro.sample(site, prior.distribution().to_event())
            for site, prior in spec.hyperpriors().items()
        }
        priors, population = spec.priors(sites), spec.subjects.residual
        units = [_regressed(*x, priors.log_scales) for x in zip(ROLES, known, columns, strict=True)]
        mean = priors.subjects.of(units[SUBJECTS]).mean
        with numpyro.plate("subject", data.shape[0]):
            if isinstance(population, GeneralPlusOffsets):
                sites[predictor.ability] = _sample_traits(population, predictor, sites, mean)
            elif population.is_skewed:
                skewed = Skewed(mean[:, 0], sites["ability_scale"], sites[SKEW_SITE])
                sites["ability"] = numpyro.sample("ability", skewed)
            else:
                sites |= _sample_side(predictor, SUBJECTS, priors.subjects, units[SUBJECTS])
        with numpyro.plate("item", data.shape[1]):
            sites |= _sample_side(predictor, ITEMS, priors.items, units[ITEMS])
        shift = sample_offset(offset, data.shape)
        if not isinstance(settled, Logistic):
            numpyro.factor("score", log_likelihood(spec, arrays, group, sites, shift).sum())
            return
        totals, trials = spec.likelihood.decode(tuple(x[0] for x in arrays))[:2]
        logit, parameter = predictor.table(sites, group, shift)[0], priors.parameter
        scores = ScoreDistribution(spec.likelihood, logit, trials, parameter_of(parameter, group))
        numpyro.sample("score", scores, obs=totals)

    return program


def _regressed(role: str, units: Units, columns: Columns | None, log_scales: Array) -> Units:
    """Sample the effects of any covariates, which are centred and scaled."""
    import numpyro
    from numpyro import distributions as dist

    if columns is None:
        return units
    prior = dist.Normal(0.0, jnp.exp(log_scales[0, columns.scale_of]))
    effects = numpyro.sample(f"{role}_effect", prior.to_event())
    return units.with_fitted(dot(columns.values, effects))


def _sample_traits(
    population: GeneralPlusOffsets, predictor: Predictor, hyper: Hyper, mean: Array
) -> Array:
    import numpyro
    from numpyro import distributions as dist

    level, loadings = population.general(hyper, mean, mean)[0], population.loadings(hyper)
    general = numpyro.sample("ability", dist.Normal(level, 1.0))
    cov = jnp.outer(loadings, loadings) * population.offset_covariance(hyper)
    centre = mean + jnp.outer(general - level, loadings)
    return numpyro.sample(predictor.ability, dist.MultivariateNormal(centre, cov))


def _sample_side(predictor: Predictor, side: int, prior: Prior, units: Units) -> dict[str, Array]:
    """Sample each run of coordinates as its own site, given the first: the slope, if any."""
    import numpyro
    from numpyro import distributions as dist

    mean, root = prior.of(units).mean, units.own(cholesky(prior.cov))
    held = predictor.constants if side == ITEMS else {}
    values = {site: jnp.full(len(mean), x) for site, x in held.items()}
    for site, at in predictor.layouts[side].items():
        if site in predictor.given:
            values[site] = numpyro.sample(site, predictor.given[site])
            continue
        if isinstance(at, slice):
            normal = dist.MultivariateNormal(mean[:, at], scale_tril=root[0, at, at])
        else:
            normal = dist.Normal(mean[:, at], root[:, at, at])
        link = predictor.link(site, values)
        link = None if link is None else link.transform()
        linked = normal if link is None else dist.TransformedDistribution(normal, link)
        value = values[site] = numpyro.sample(site, linked)
        if site == "discrimination":  # The only site that later ones are correlated with.
            residual = ((value if link is None else link.inv(value)) - mean[:, 0]) / root[:, 0, 0]
            mean += residual[:, None] * root[..., 0]
    return values
