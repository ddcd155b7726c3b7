"""A model of comparisons as a NumPyro program."""

from collections.abc import Callable

import numpy as np
import numpyro
from numpyro import distributions as dist

from jirt.arrays import Array, xp
from jirt.arrays.functions import at
from jirt.data.sources import Sources
from jirt.likelihoods import comparisons
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.cohorts import COHORT_SD
from jirt.models.curves import linear_predictor
from jirt.models.offset import sample_offset
from jirt.models.pairwise.base import PairwiseModel
from jirt.models.pairwise.design import make_design
from jirt.models.pairwise.hyperpriors import cohort_shift
from jirt.support.errors import DataError


def arena_program(
    model: PairwiseModel, sources: Sources, offset: Callable[[], Array] | None
) -> Callable[[], None]:
    if offset is not None and not model._has_items:
        raise DataError(f"model {model.name!r} has no items' logits to offset; use 'dualeval'.")
    design, learnt = make_design(model, sources), model._learnt(sources)
    (subjects, items), is_prompt = sources.shape, sources._is_prompt[:, None]
    of_subjects, of_items = model._cohorts(sources)
    prefixes = [x for x in ("", "prompt_") if f"{x}intercept_mean" in learnt]

    def program() -> None:
        hyper = {site: numpyro.sample(site, model._prior(site)) for site in learnt}
        usual = dist.Normal(0.0, comparisons.held(hyper, "ability_scale"))
        if of_subjects.size:
            factor, variance = COHORT_SD * usual.scale * of_subjects, usual.variance
            linked = dist.LowRankMultivariateNormal(
                xp.zeros(subjects), factor, xp.full(subjects, variance)
            )
            ability = numpyro.sample("ability", linked)
        else:
            with numpyro.plate("subject", subjects):
                ability = numpyro.sample("ability", model._given.get("ability", usual))
        ability = ability - ability.mean()
        if prefixes:
            own, other = (xp.array(comparisons.item_prior(hyper, prefixes[k])) for k in (-1, 0))
            mean, sd = xp.where(is_prompt[None], own[:, None], other[:, None])
            mean = at(mean)[:, 1].add(cohort_shift(hyper, of_items))
            with numpyro.plate("item", items):
                slope = numpyro.sample("discrimination", dist.LogNormal(mean[:, 0], sd[:, 0]))
                intercept = numpyro.sample("intercept", dist.Normal(mean[:, 1], sd[:, 1]))
        shift = sample_offset(offset, sources.shape)

        def logit(item: np.ndarray | None, subject: np.ndarray) -> Array | None:
            if item is None or not prefixes:
                return None
            curve = {"discrimination": slope[item], "intercept": intercept[item]}
            plain = linear_predictor(curve | {"ability": ability[subject]})
            return plain if shift is None else plain + shift[subject, item]

        def utility(item: np.ndarray | None, subject: np.ndarray) -> Array:
            return comparisons.utility(hyper, ability[subject], logit(item, subject))

        total = xp.zeros(())
        if design.static is not None:
            (columns, rows), arrays = design.static
            cells = model.likelihood.decode(tuple(map(xp.asarray, arrays)))
            cells = cells._replace(correlation=hyper.get(REPEAT_SITE))
            total += model.likelihood.log_density(cells, logit(*np.ix_(rows, columns))).sum()
            total += model.likelihood.log_constant(cells).sum()
        if design.rewards is not None:
            (columns, rows), (rewards,) = design.rewards
            utilities = utility(*np.ix_(rows, columns))
            total += comparisons.reward_log_density(hyper, xp.asarray(rewards), utilities).sum()
        if design.votes is not None:
            first, second, item, outcomes = design.votes
            gap, fail = (
                comparisons.vote_gap(hyper, utility(item, first) - utility(item, second)),
                None,
            )
            if "interaction_scale" in hyper:
                with numpyro.plate("answer", len(sources._repeated)):
                    own = numpyro.sample("interaction", dist.Normal(0, hyper["interaction_scale"]))
                own = xp.append(own, 0)
                gap += own[sources._answer_of(item, first)] - own[sources._answer_of(item, second)]
            if "both_bad_weight" in hyper:
                fail = comparisons.log_both_fail(logit(item, first), logit(item, second))
            total += comparisons.vote_log_density(hyper, xp.asarray(outcomes), gap, fail).sum()
        numpyro.factor("score", total)

    return program
