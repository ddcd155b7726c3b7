"""The four-parameter logistic model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jax.scipy.special import logit

from jirt.models.gaussians import Gaussian
from jirt.models.hierarchical import Layout
from jirt.models.three_pl import ThreePL

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


@dataclass(frozen=True, kw_only=True, repr=False)
class FourPL(ThreePL):
    """The 4PL, ``"4pl"``: ``P(right) = guessing + (ceiling - guessing) * sigmoid(logit)``.

    A subject that knows the answer may slip, and is then left to guess; so the ceiling is always
    above the floor. It has the sites and the options of `ThreePL`, and also::

        slip_median  ~ Beta(1.5, 15)
        slip_scale   ~ LogNormal(-1, 0.6)
        ceiling      ~ 1 - (1 - guessing) * sigmoid(Normal(logit(slip_median), slip_scale))
    """

    name = "4pl"

    @property
    def _layouts(self) -> tuple[Layout, Layout]:
        subjects, items = super()._layouts
        return subjects, items | {"ceiling": len(items)}

    def _default_hyperpriors(self) -> dict[str, "Distribution"]:
        from numpyro import distributions as dist

        pooled = {"slip_median": dist.Beta(1.5, 15.0), "slip_scale": dist.LogNormal(-1, 0.6)}
        return super()._default_hyperpriors() | pooled

    def _item_population(self, hyper: Mapping[str, Any]) -> Gaussian:
        items = super()._item_population(hyper)
        return items.extended(-logit(hyper["slip_median"]), hyper["slip_scale"])

    def _default_link(self, site: str, earlier: Mapping[str, Any]) -> Any:
        from numpyro.distributions import constraints, transforms

        if site != "ceiling":
            return super()._default_link(site, earlier)
        floor = earlier["guessing"]
        above = transforms.AffineTransform(floor, 1 - floor, constraints.unit_interval)
        return transforms.ComposeTransform([transforms.SigmoidTransform(), above])
