"""DualEval: right and wrong answers, rewards and votes on one scale."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

from jirt.models.pairwise.base import PairwiseModel
from jirt.models.pairwise.hyperpriors import COHORT_SITES, SITES
from jirt.support.errors import DataError, check_choice, check_positive

_WEIGHTS = ("static_weight", "pair_weight", "both_bad_weight")

PAPER_SWEEPS = 2000


@dataclass(frozen=True, kw_only=True, repr=False)
class DualEval(PairwiseModel):
    """DualEval, ``"dualeval"``: ``p = sigmoid(discrimination * ability + intercept)`` for all data.

    It takes `Responses` of right and wrong answers, `Comparisons`, or a list of them. An id that is
    in several is one subject, or one item. The likelihood sees ability less its mean::

        score   ~ Binomial(trials, p)
        reward  ~ Normal(gamma * p + level, reward_noise)
        level   ~ Normal(reward_mean, reward_level_scale)   one a prompt, integrated out

        gap = vote_weight * gamma * (p[a] - p[b]) + interaction[a] - interaction[b] + position
        a wins : b wins : tie : both bad
            = exp(gap / 2) : exp(-gap / 2) : tie_weight : both_bad_weight * (1 - p[a]) * (1 - p[b])

    For votes without prompt ids, ``p`` is the tangent at the middle of a typical prompt's curve.
    A fit has those of these sites that its data call for::

        ability                       ~ Normal(0, ability_scale)              one a subject
        discrimination                ~ LogNormal(0, discrimination_scale)    one an item
        intercept                     ~ Normal(intercept_mean, intercept_scale)
        interaction                   ~ Normal(0, interaction_scale)   one a repeated answer
        ability_scale                 ~ LogNormal(0, 0.75)
        discrimination_scale          ~ LogNormal(-0.9, 0.5)
        intercept_mean                ~ Normal(0, 2.5)
        intercept_scale               ~ LogNormal(0.5, 0.75)
        prompt_discrimination_median  ~ LogNormal(0, 0.5)      these four are for the prompts,
        prompt_discrimination_scale   ~ LogNormal(-0.9, 0.4)   the items that have no right
        prompt_intercept_mean         ~ Normal(0, 1.5)         and wrong answers
        prompt_intercept_scale        ~ LogNormal(0.2, 0.4)
        gamma                         ~ LogNormal(log 4, 0.6)
        reward_mean                   ~ Normal(-1, 3)
        reward_level_scale            ~ LogNormal(-1, 1)
        reward_noise                  ~ LogNormal(-0.5, 1)
        vote_weight                   ~ LogNormal(0, 1)        1 unless there are rewards too
        position                      ~ Normal(0, 0.5)
        tie_weight, both_bad_weight   ~ LogNormal(0, 2)
        interaction_scale             ~ LogNormal(-0.7, 0.75)

    Where cohorts answered different items, both sides' means depend on the cohort; the items' by
    ``item_cohort_effect_1`` and onwards, each Normal(0, 2).

    A posterior of several sources also holds ``source_ability``, from a fit of each alone.

    Parameters
    ----------
    position
        As for `BradleyTerry`.
    interaction
        Whether a subject's answer to a prompt has an effect of its own, where that answer was
        voted on more than once. By default yes, if there is such an answer.
    static_weight, pair_weight, both_bad_weight, penalty
        For `jirt.estimate`: the weights of the four terms in the paper's loss.
    priors
        NumPyro distributions for ``ability`` and for any of the scalar sites.
    repeats
        As for every model; see `Rasch`.
    """

    interaction: bool | None = None
    static_weight: float = 1.0
    pair_weight: float = 1.0
    both_bad_weight: float = 0.2
    penalty: float = 0.001

    name = "dualeval"
    _free_slopes = True
    _has_items = True

    def __post_init__(self) -> None:
        check_choice("interaction", self.interaction, (None, True, False))
        for option in (*_WEIGHTS, "penalty"):
            value = getattr(self, option)
            if option == "penalty" or not (isinstance(value, Real) and value == 0):
                check_positive(option, value)
            object.__setattr__(self, option, float(value))
        super().__post_init__()

    @property
    def _interacts(self) -> bool:
        return bool(self.interaction)

    def _sites(self) -> list[str]:
        return self._without_replaced(("ability", *(x for x in SITES if x not in COHORT_SITES)))

    def _settled(self, parts: Any) -> Self:
        if not parts.shape[1]:
            raise DataError(
                "model 'dualeval' needs prompt ids or right and wrong answers, and these votes "
                "have neither; name the prompts' column with `item=`, or use 'bradley-terry'."
            )
        settled = super()._settled(parts)
        if self.interaction is None and self._prompted(parts):
            return replace(settled, interaction=len(parts._repeated) > 0)
        return settled
