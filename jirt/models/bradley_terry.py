"""The Bradley-Terry model, with ties."""

from dataclasses import dataclass
from typing import Any, Self

from jirt.models.pairwise.base import REWARD_SITES, PairwiseModel
from jirt.support.errors import DataError


@dataclass(frozen=True, kw_only=True, repr=False)
class BradleyTerry(PairwiseModel):
    """Bradley-Terry, ``"bradley-terry"``, with Davidson's ties. Abilities are in logits.

    Prompts play no part, and a both-bad vote is a tie. Sites::

        ability_scale  ~ LogNormal(0, 0.75)
        position       ~ Normal(0, 0.5)             the advantage of being `a`
        tie_weight     ~ LogNormal(0, 2)            if there are ties
        ability        ~ Normal(0, ability_scale)   one a subject

        gap = ability[a] - ability[b] + position
        a wins : b wins : tie = exp(gap / 2) : exp(-gap / 2) : tie_weight

    A reward is the ability plus a level and noise, with the sites that `DualEval` lists.

    Parameters
    ----------
    position
        Whether to learn a position effect. By default yes, unless one side always wins or the
        pairs cannot tell it from ability, as when no subject ever changes sides.
    priors
        NumPyro distributions by site, in place of the defaults.
    """

    name = "bradley-terry"
    _free_slopes = False
    _has_items = False

    def _sites(self) -> list[str]:
        scalars = ("ability_scale", "position", "tie_weight", "vote_weight", *REWARD_SITES)
        return self._without_replaced(("ability", *scalars))

    def _settled(self, parts: Any) -> Self:
        if "static" in parts._members:
            raise DataError(
                "model 'bradley-terry' takes only Comparisons, and got Responses; use 'dualeval' "
                "to fit both, or Comparisons.from_rewards if those are rewards."
            )
        return super()._settled(parts)
