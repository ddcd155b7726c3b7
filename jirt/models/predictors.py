"""How a subject's and an item's coordinates make the logit.

A subject's coordinates are its traits. An item's are its discrimination if it has one, then its
intercepts, then any loadings, gaps or asymptotes. A coordinate is its site's value, unless the
site has a link.

===========  ==========  ========  ======================
Model        Groups      Layers    Traits that a cell reads
===========  ==========  ========  ======================
1PL to 4PL   1           1         dims
LEGO-CM      1           1         1
LEGO-MM      1           metrics   one for each layer
LEGO-MB      benchmarks  1         its group's
Graded       1           splits    1
===========  ==========  ========  ======================
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.likelihoods.base import hermite_points, two_derivatives
from jirt.likelihoods.ordinal import Ordinal, gap_signs
from jirt.models.curves import linear_predictor, with_asymptotes
from jirt.models.gaussians import (
    Gaussian,
    GradientAndCurvature,
    apply,
    diagonal,
    dot,
    inverse,
    product,
)
from jirt.models.user_priors import UserPriors

SUBJECTS, ITEMS = 0, 1
Layout = dict[str, int | slice]  # the site of each coordinate, or of each run of them, in order


class Affine(NamedTuple):
    linear: Float[Array, "group coordinate coordinate"]
    offset: Float[Array, "group coordinate"]

    def inverted(self) -> "Affine":
        linear = inverse(self.linear)
        return Affine(linear, -apply(linear, self.offset))


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """``logit = discrimination * ability + loading . factor + intercept``."""

    slopes: Literal["signed", "positive"] | None = "signed"
    dims: int = 1
    groups: int = 1
    layers: int = 1
    ability: str = "ability"  # the site of the traits
    given: UserPriors = field(default_factory=UserPriors)

    @property
    def intercepts(self) -> int:
        return self.layers

    @property
    def reads(self) -> int:
        """How many traits the items of one group read."""
        return self.dims * self.intercepts

    @property
    def traits(self) -> int:
        return self.groups * self.reads

    @property
    def first_intercept(self) -> int:
        return int(self.slopes is not None)

    @property
    def layouts(self) -> tuple[Layout, Layout]:
        subjects: Layout = {self.ability: 0 if self.traits == self.dims else slice(0, self.traits)}
        items: Layout = {"discrimination": 0} if self.slopes else {}
        items["intercept"] = len(items) if self.intercepts == 1 else slice(1, 1 + self.intercepts)
        if self.dims > 1:
            subjects["factor"], items["loading"] = slice(1, self.dims), slice(2, 1 + self.dims)
        return subjects, items

    @property
    def sizes(self) -> tuple[int, int]:
        """How many coordinates a subject has, and how many an item."""
        last = [*self.layouts[ITEMS].values()][-1]
        return self.traits, last.stop if isinstance(last, slice) else last + 1

    @property
    def constants(self) -> dict[str, float]:
        """Item parameters that are held."""
        return {}

    @property
    def is_affine(self) -> bool:
        """Whether a new origin and unit of ability are an affine map of the coordinates."""
        linked = {"ability", "discrimination", "intercept"} & set(self.given)
        return not linked and self.slopes != "positive"

    @property
    def is_bilinear(self) -> bool:
        """Whether each logit is the inner product of a subject's vector and an item's."""
        return self.is_affine

    @property
    def is_plain(self) -> bool:
        """Whether a logit is just ``discrimination * ability + intercept``, in one group."""
        return self.is_bilinear and self.traits == self.layers == 1

    @property
    def learns_asymptotes(self) -> bool:
        """Whether the typical size of some asymptote is left to the data."""
        return bool({"guessing", "ceiling"} & set(self.layouts[ITEMS]) - set(self.given))

    def transform(self, site: str, earlier: Mapping[str, Any]) -> Any:
        """The NumPyro transform from a coordinate to its site, if there is one."""
        if site != "discrimination" or self.slopes != "positive":
            return None
        from numpyro.distributions.transforms import ExpTransform

        return ExpTransform()

    def decode(self, side: int, coordinates: Any) -> dict[str, Any]:
        """Name one side's parameters, given its coordinates along the first axis."""
        held = self.constants if side == ITEMS else {}
        values = {site: jnp.full_like(coordinates[0], value) for site, value in held.items()}
        for site, at in self.layouts[side].items():
            value = coordinates[at]
            if isinstance(at, slice):
                value = value.transpose(*range(1, value.ndim), 0)
            link = self.given.link(site) if site in self.given else self.transform(site, values)
            values[site] = value if link is None else link(value)
        return values

    def encode(self, side: int, values: Mapping[str, Any]) -> np.ndarray:
        """The reverse of `decode`, with the coordinates last."""
        columns = []
        for site, at in self.layouts[side].items():
            value = values[site]
            if site in self.given:
                value = self.given.link(site).inverse(value)
            elif (link := self.transform(site, self.constants | dict(values))) is not None:
                value = jnp.clip(jnp.nan_to_num(link.inv(value), nan=-3.0), -12, 12)
            columns.append(value if isinstance(at, slice) else value[..., None])
        return np.concatenate(columns, axis=-1)

    def layer_intercepts(self, values: Mapping[str, Any]) -> Float[Array, "*item layer"]:
        return values["intercept"] if self.layers > 1 else values["intercept"][..., None]

    def table(
        self, values: Mapping[str, Array], group: Array, offset: Array | None = None
    ) -> Float[Array, "layer subject item"]:
        """Every cell's log-odds, given the sites and each item's group."""
        own = self.broadcast(values, group)
        return with_asymptotes(linear_predictor(own) + (0 if offset is None else offset[None]), own)

    def broadcast(self, values: Mapping[str, Array], group: Array) -> dict[str, Array]:
        """The sites, along the axes of `table`."""
        own = {name: values[name][None, None] for name in (*self.layouts[ITEMS], *self.constants)}
        own["intercept"] = self.layer_intercepts(values).T[:, None]
        traits = values[self.ability].reshape(len(values[self.ability]), -1)
        if self.groups > 1:
            own["ability"] = dot(traits, jax.nn.one_hot(group, self.groups, dtype=float).T)[None]
        else:
            own["ability"] = traits.T[..., None]
        if self.dims > 1:
            own["factor"] = values["factor"][None, :, None]
        return own

    def vector_index(self, side: int) -> np.ndarray:
        """By layer: where the entries of a side's vector are, among `linearised` coordinates.

        The vectors are ``(traits, 1)`` and ``(slopes, intercept)``, and -1 stands for a constant 1.
        """
        layer = np.arange(self.layers)[:, None]
        if side == SUBJECTS:
            traits = layer % self.intercepts + np.arange(self.dims)[None]
            return np.c_[traits, np.full(self.layers, -1)]
        slopes = np.r_[self.first_intercept - 1, 2 : 1 + self.dims]
        return np.c_[np.tile(slopes, (self.layers, 1)), self.first_intercept + layer]

    def linearised(self, items: Gaussian) -> Gaussian:
        """The items in coordinates in which the logits are linear."""
        return items

    def jacobian(self, items: Gaussian) -> Float[Array, "item linear coordinate"] | None:
        """Of `linearised`; None for the identity."""
        return None

    def item_derivatives(
        self, linear: GradientAndCurvature, items: Gaussian, counts: Any
    ) -> GradientAndCurvature:
        """From those in the `linearised` coordinates. The `counts` are the design's."""
        return linear

    @property
    def gauge_size(self) -> int:
        """The likelihood is flat along the *gauge*: each trait's origin, then each group's unit."""
        units = self.groups * self.dims**2 if self.slopes else 0
        return self.traits + units if self.is_affine else 0

    def gauge_maps(self, gauge: Array) -> tuple[Affine, Affine]:
        """The maps of subjects and of items back from a new gauge, whose missing entries are 0.

        There the traits are ``A (traits + shift)``, and no logit has changed. The gauge holds the
        shift, and then the logarithm of each group's A.
        """
        (traits, size), groups, dims = self.sizes, self.groups, self.dims
        # Not by padding: JAX 0.12.2 miscompiles any `lgamma` beside a pad of an empty array.
        gauge = jnp.concatenate([gauge, jnp.zeros(traits + groups * dims**2 - len(gauge))])
        shift, log = (
            gauge[:traits].reshape(groups, -1, dims),
            gauge[traits:].reshape(-1, dims, dims),
        )
        stretch = jnp.exp(log) if dims == 1 else jnp.eye(dims)[None] + log + product(log, log) / 2
        back = jnp.repeat(inverse(stretch), self.intercepts, 0)
        blocks = back[:, :, None] * np.eye(len(back))[:, None, :, None]
        subjects = Affine(blocks.reshape(1, traits, traits), -gauge[None, :traits])
        linear, offset = jnp.tile(jnp.eye(size), (groups, 1, 1)), jnp.zeros((groups, size))
        if self.slopes is None:
            return subjects, Affine(linear, shift[:, 0])
        slopes = self.vector_index(ITEMS)[0, :-1]
        moved = np.r_[slopes, 1 : 1 + self.intercepts]
        rates = jnp.concatenate([stretch.mT, product(shift, stretch.mT)], axis=1)
        return subjects, Affine(linear.at[:, moved[:, None], slopes[None]].set(rates), offset)


@dataclass(frozen=True, kw_only=True)
class WithAsymptotes(Predictor):
    """``P(right) = guessing + (ceiling - guessing) * sigmoid(logit)``."""

    guessing: float | None = None  # held at this, if given
    ceiling: bool = False

    @property
    def layouts(self) -> tuple[Layout, Layout]:
        subjects, items = super().layouts
        if self.guessing is None:
            items["guessing"] = len(items)
        if self.ceiling:
            items["ceiling"] = len(items)
        return subjects, items

    @property
    def constants(self) -> dict[str, float]:
        return {} if self.guessing is None else {"guessing": self.guessing}

    @property
    def is_bilinear(self) -> bool:
        return False

    def transform(self, site: str, earlier: Mapping[str, Any]) -> Any:
        from numpyro.distributions import constraints, transforms

        if site == "guessing":
            return transforms.SigmoidTransform()
        if site != "ceiling":
            return super().transform(site, earlier)
        floor = earlier["guessing"]
        above = transforms.AffineTransform(floor, 1 - floor, constraints.unit_interval)
        return transforms.ComposeTransform([transforms.SigmoidTransform(), above])


@dataclass(frozen=True, kw_only=True)
class Thresholds(Predictor):
    """Each layer has the `middle` one's intercept, less the gaps between them."""

    middle: int = 0

    @property
    def intercepts(self) -> int:
        return 1

    @property
    def layouts(self) -> tuple[Layout, Layout]:
        subjects, items = super().layouts
        return subjects, items | ({"gap": slice(2, 1 + self.layers)} if self.layers > 1 else {})

    def transform(self, site: str, earlier: Mapping[str, Any]) -> Any:
        from numpyro.distributions.transforms import ExpTransform

        return ExpTransform() if site == "gap" else None

    def layer_intercepts(self, values: Mapping[str, Any]) -> Any:
        intercept = values["intercept"][..., None]
        if self.layers == 1:
            return intercept
        return intercept + dot(values["gap"], gap_signs(self.layers, self.middle).T)

    def _mean_gaps(self, items: Gaussian) -> Array:
        return jnp.exp((items.mean + diagonal(items.cov) / 2)[:, 2:])

    def linearised(self, items: Gaussian) -> Gaussian:
        levels = self.layer_intercepts(
            {"intercept": items.mean[:, 1], "gap": self._mean_gaps(items)}
        )
        rates = self.jacobian(items)
        cov = product(product(rates, items.cov), rates.mT)
        return Gaussian(jnp.column_stack([items.mean[:, 0], levels]), cov)

    def jacobian(self, items: Gaussian) -> Array:
        pattern = np.eye(1 + self.layers)
        pattern[1:, 1:] = np.c_[np.ones(self.layers), gap_signs(self.layers, self.middle)]
        rates = jnp.column_stack([jnp.ones((len(items.mean), 2)), self._mean_gaps(items)])
        return rates[:, None] * pattern[None]

    def item_derivatives(
        self, linear: GradientAndCurvature, items: Gaussian, counts: Any
    ) -> GradientAndCurvature:
        """The chain rule, and the likelihood's term in the gaps alone; see `Ordinal`."""
        rates = self.jacobian(items)
        gradient = apply(rates.mT, linear.gradient)
        curvature = product(product(rates.mT, linear.curvature), rates)
        nodes, weights = hermite_points(7)
        logs = items.mean[:, 2:, None] + diagonal(items.cov)[:, 2:, None] ** 0.5 * nodes[None, None]
        first, second = (
            counts * apply(x, weights)
            for x in two_derivatives(lambda x: Ordinal.log_gap_term(jnp.exp(x)), logs)
        )
        # A wider gap is also a less certain one.
        spread = diagonal(product(curvature, items.cov))[:, 2:]
        gaps = np.arange(2, 1 + self.layers)
        return GradientAndCurvature(
            gradient.at[:, 2:].add(first - spread),
            curvature.at[:, gaps, gaps].add(jnp.maximum(-gradient[:, 2:] - second, 0)),
        )
