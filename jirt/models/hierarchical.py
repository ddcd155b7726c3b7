"""Models whose subjects and items are drawn from Gaussian populations with learned parameters.

A subject is the vector ``(ability, factors..., 1)`` and an item is ``(discrimination, loadings...,
intercept, asymptotes...)``. A coordinate is its site's value, unless the site has a link.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.base import Model
from jirt.models.gaussians import Gaussian
from jirt.models.priors import GOVERNS, STANDARD, level_hyperpriors

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

SUBJECTS, ITEMS = 0, 1

# The site of each free coordinate, or of each run of them, in order.
Layout = dict[str, int | slice]


@dataclass(frozen=True, kw_only=True, repr=False)
class Hierarchical(Model):
    """As it stands this is the 1PL. Other models add coordinates, hyperpriors and links."""

    @property
    def _dims(self) -> int:
        return 1

    @property
    def _layouts(self) -> tuple[Layout, Layout]:
        return {"ability": 0}, {"intercept": 1}

    @property
    def _free(self) -> tuple[slice, slice]:
        """The free coordinates of a subject and of an item."""
        last = [*self._layouts[ITEMS].values()][-1]
        assert isinstance(last, int)
        return slice(0, self._dims), slice(0 if self._free_slopes else 1, last + 1)

    @property
    def _affine(self) -> bool:
        """Whether a new origin and unit of ability are a linear map of the coordinates."""
        return not {"ability", "discrimination", "intercept"} & set(self._given)

    @property
    def _bilinear(self) -> bool:
        """Whether the log-odds are the inner product of a subject and an item."""
        return self._affine

    @property
    def _learnt_asymptotes(self) -> list[str]:
        """Those whose typical size is left to the data."""
        return [
            x for x in ("guessing", "ceiling") if x in self._layouts[ITEMS] and x not in self._given
        ]

    @property
    def _slope_bound(self) -> float:
        """The greatest SD of the slopes, as a multiple of their mean."""
        return 0.0

    def _default_hyperpriors(self) -> dict[str, "Distribution"]:
        return level_hyperpriors()

    def _hyperpriors(self) -> dict[str, "Distribution"]:
        """The prior of each hyperparameter, by site."""
        return {
            site: self._given[site].expand(usual.batch_shape) if site in self._given else usual
            for site, usual in self._default_hyperpriors().items()
            if site in self._sites()
        }

    def _sites(self) -> list[str]:
        units = [x for side in self._layouts for x, at in side.items() if isinstance(at, int)]
        removed = {site for unit in units if unit in self._given for site in GOVERNS[unit]}
        hyper = [site for site in self._default_hyperpriors() if site not in removed]
        return units + hyper + [REPEAT_SITE] * (self.repeats == "correlated")

    def _populations(self, hyper: Mapping[str, Array]) -> tuple[Gaussian, Gaussian]:
        """The priors of a subject's and an item's coordinates, given the hyperparameters."""
        known = STANDARD | dict(hyper)
        variances = [known["ability_scale"] ** 2, *[1.0] * (self._dims - 1), 0.0]
        subjects = Gaussian(jnp.eye(self._dims + 1)[-1], jnp.diag(jnp.array(variances)))
        return subjects, self._item_population(known)

    def _item_population(self, hyper: Mapping[str, Any]) -> Gaussian:
        variances = jnp.array([0.0, hyper["intercept_scale"] ** 2])
        return Gaussian(jnp.array([1.0, hyper["intercept_mean"]]), jnp.diag(variances))

    def _describe(self, subjects: Gaussian, items: Gaussian) -> dict[str, Array]:
        """Name those features of two populations that depend on the origin and unit of ability."""
        return {
            "ability_scale": jnp.sqrt(subjects.cov[..., 0, 0]),
            "intercept_mean": items.mean[..., self._dims],
            "intercept_scale": jnp.sqrt(items.cov[..., self._dims, self._dims]),
        }

    def _default_link(self, site: str, earlier: Mapping[str, Any]) -> Any:
        """The NumPyro transform from a coordinate to its site, if there is one."""
        return None

    def _constants(self) -> dict[str, float]:
        """Item parameters that are held."""
        return {}

    def _decode(self, side: int, coordinates: Any) -> dict[str, Any]:
        """Name one side's parameters, given its free coordinates along the first axis."""
        first = self._free[side].start
        values = {
            site: jnp.full_like(coordinates[0], value)
            for site, value in (self._constants() if side == ITEMS else {}).items()
        }
        for site, at in self._layouts[side].items():
            if isinstance(at, slice):
                run = coordinates[at]
                values[site] = (
                    jnp.stack(run, -1) if isinstance(run, list) else np.moveaxis(run, 0, -1)
                )
                continue
            link = (
                self._given.link(site) if site in self._given else self._default_link(site, values)
            )
            values[site] = (
                coordinates[at - first] if link is None else link(coordinates[at - first])
            )
        return values

    def _encode(self, side: int, values: Mapping[str, Any]) -> np.ndarray:
        """The reverse of `_decode`, with the coordinates last."""
        columns = []
        for site, at in self._layouts[side].items():
            value = values[site]
            if site in self._given:
                value = self._given.link(site).inverse(value)
            elif (link := self._default_link(site, self._constants() | dict(values))) is not None:
                value = jnp.clip(jnp.nan_to_num(link.inv(value), nan=-3.0), -12, 12)
            columns.append(value if isinstance(at, slice) else value[..., None])
        return np.concatenate(columns, axis=-1)
