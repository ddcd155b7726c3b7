"""A model of scores as the engines see it: a likelihood, a predictor and two populations."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from jirt.arrays import Array, Float, as_float, jit, loops, trees, xp
from jirt.arrays.trees import STATIC
from jirt.likelihoods.base import Likelihood
from jirt.likelihoods.hyperpriors import Given, Hyperprior, Hyperpriors
from jirt.models.covariates import EffectScales
from jirt.models.populations import Population, Prior
from jirt.models.predictors import Predictor

# The hyperparameters that an analyst's prior on each subject or item takes the place of.
_GOVERNS = {
    "ability": ("ability_scale",),
    "discrimination": ("discrimination_scale", "item_correlation"),
    "intercept": ("intercept_mean", "intercept_scale", "item_correlation"),
    "guessing": ("guessing_median", "guessing_scale"),
    "ceiling": ("slip_median", "slip_scale"),
}
# With these values, a coordinate whose hyperparameters are gone is standard normal.
_STANDARD = {
    site: {"scale": 1.0, "median": 0.5}.get(site.rpartition("_")[2], 0.0)
    for sites in _GOVERNS.values()
    for site in sites
}
# Where a search starts on the real line, if not at 0.
_STARTS = {
    "discrimination_scale": -1.0,
    "gap_scale": -1.0,
    "guessing_median": -2.2,
    "guessing_scale": -0.9,
    "slip_median": -3.2,
    "slip_scale": -0.9,
    "loading_scale": -0.7,
    "subject_effect_scale": -0.5,
    "item_effect_scale": -0.5,
}


class Priors(NamedTuple):
    """What the hyperparameters set."""

    subjects: Prior
    items: Prior
    parameter: Any  # the likelihood's own, by group
    log_scales: Any = None  # of the covariates' effects


@trees.node
@dataclass(frozen=True)
class Spec:
    """Its structure is static under JIT, and its numbers are traced.

    The hyperparameters are one vector on the real line, in four parts: the subjects', the items',
    the likelihood's and the effects'. In NumPy, they and all that follows may have leading axes.
    """

    likelihood: Likelihood = field(metadata=STATIC)
    predictor: Predictor = field(metadata=STATIC)
    subjects: Population
    items: Population
    effects: EffectScales = EffectScales()  # noqa: RUF009

    def hyperpriors_by_part(self) -> list[Hyperpriors]:
        given = self.predictor.given
        replaced = {site for unit in given for site in _GOVERNS.get(unit, ())}
        return [
            {
                site: Given(given[site], shape=usual.shape) if site in given else usual
                for site, usual in part.hyperpriors().items()
                if site not in replaced
            }
            for part in (self.subjects, self.items, self.likelihood, self.effects)
        ]

    def hyperpriors(self) -> Hyperpriors:
        return {site: x for part in self.hyperpriors_by_part() for site, x in part.items()}

    def sizes(self) -> list[int]:
        """How many hyperparameters each part has."""
        return [sum(x.size for x in part.values()) for part in self.hyperpriors_by_part()]

    def part(self, number: int, hyper: Mapping[str, Any], gauge: Array | None = None) -> Any:
        """One entry of `priors`, which reads only that part's sites."""
        if number == 2:
            return self.likelihood.parameter(hyper)
        if number == 3:
            return self.effects.logs(hyper)
        prior = (self.subjects, self.items)[number].prior(_STANDARD | dict(hyper))
        return prior if gauge is None else prior.mapped(self.predictor.gauge_maps(gauge)[number])

    def priors(self, hyper: Mapping[str, Any], gauge: Array | None = None) -> Priors:
        """With a `gauge`: the priors of that new gauge, as they look from the present one."""
        subjects, items, *others = (self.part(number, hyper) for number in range(4))
        if gauge is not None:
            subjects, items = map(Prior.mapped, (subjects, items), self.predictor.gauge_maps(gauge))
        return Priors(subjects, items, *others)


def parameter_of(parameter: Array | None, group: Array) -> Array | None:
    """The likelihood's parameter for the items of a group; by cell, given each item's group."""
    if parameter is None or len(parameter) == 1:
        return None if parameter is None else as_float(parameter[0])
    return as_float(parameter[group][None, None] if group.ndim else parameter[group])


def by_site(priors: Hyperpriors, free: Array) -> Iterator[tuple[str, Hyperprior, Array]]:
    """Each site with its prior and its coordinates."""
    taken = 0
    for site, prior in priors.items():
        yield site, prior, free[..., taken : (taken := taken + prior.size)]


def constrain(priors: Hyperpriors, free: Array) -> dict[str, Any]:
    """The sites at a point on the real line."""
    return {site: prior.value(own) for site, prior, own in by_site(priors, free)}


def log_hyperprior(priors: Hyperpriors, free: Array) -> Array:
    """The log prior density there, as a term for each coordinate."""
    terms = (prior.log_density(own) for _, prior, own in by_site(priors, free))
    return xp.concatenate([free[..., :0], *terms], -1)


@jit
def hyper_start(spec: Spec) -> list[Array]:
    """Where a search starts, part by part."""

    def start(site: str, prior: Any) -> Array:
        free = _STARTS.get(site, 0.0)
        if site in spec.predictor.given:
            free = prior.inverse(spec.predictor.given.link(site)(0.0))
        return xp.full(prior.size, free, float)

    return [
        xp.concatenate([xp.zeros(0), *(start(*x) for x in part.items())])
        for part in spec.hyperpriors_by_part()
    ]


@jit
def priors_at(spec: Spec, hyper: Float[Array, " hyper"]) -> Priors:
    return spec.priors(constrain(spec.hyperpriors(), hyper))


@jit
def named_hyper(spec: Spec, draws: Float[Array, "draw hyper"]) -> dict[str, Array]:
    return loops.batched(partial(constrain, spec.hyperpriors()), draws)
