"""The three-parameter logistic model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jax.scipy.special import logit

from jirt.models.gaussians import Gaussian
from jirt.models.hierarchical import Layout
from jirt.models.sloped import Sloped
from jirt.support.errors import check_share

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


@dataclass(frozen=True, kw_only=True, repr=False)
class ThreePL(Sloped):
    """The 3PL, ``"3pl"``: ``P(right) = guessing + (1 - guessing) * sigmoid(logit)``.

    It has the sites and the options of `TwoPL`, `dims` aside, and also::

        guessing_median  ~ Beta(1.5, 7)
        guessing_scale   ~ LogNormal(-1, 0.6)
        guessing         ~ sigmoid(Normal(logit(guessing_median), guessing_scale))  one an item

    Parameters
    ----------
    guessing
        Hold every item's floor at this chance, such as 0.25 for four options. By default each
        item has its own, pooled with the others.
    """

    guessing: float | None = None

    name = "3pl"

    def __post_init__(self) -> None:
        if self.guessing is not None:
            check_share("guessing", self.guessing)
            object.__setattr__(self, "guessing", float(self.guessing))
        super().__post_init__()

    @property
    def _layouts(self) -> tuple[Layout, Layout]:
        subjects, items = super()._layouts
        return subjects, items | ({} if self._constants() else {"guessing": len(items)})

    @property
    def _bilinear(self) -> bool:
        return False

    def _constants(self) -> dict[str, float]:
        return {} if self.guessing is None else {"guessing": self.guessing}

    def _default_hyperpriors(self) -> dict[str, "Distribution"]:
        from numpyro import distributions as dist

        pooled = {"guessing_median": dist.Beta(1.5, 7.0), "guessing_scale": dist.LogNormal(-1, 0.6)}
        return super()._default_hyperpriors() | ({} if self._constants() else pooled)

    def _item_population(self, hyper: Mapping[str, Any]) -> Gaussian:
        items = super()._item_population(hyper)
        if self._constants():
            return items
        return items.extended(logit(hyper["guessing_median"]), hyper["guessing_scale"])

    def _default_link(self, site: str, earlier: Mapping[str, Any]) -> Any:
        from numpyro.distributions.transforms import SigmoidTransform

        return SigmoidTransform() if site == "guessing" else super()._default_link(site, earlier)
