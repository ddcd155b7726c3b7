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

import numpy as np

from jirt.arrays import Array, Float, xp
from jirt.arrays.functions import at, dot, one_hot, sigmoid
from jirt.likelihoods.base import hermite_points
from jirt.likelihoods.ordinal import Ordinal, gap_signs
from jirt.models.curves import linear_predictor, with_asymptotes
from jirt.models.gaussians import (
    Gaussian,
    GradientAndCurvature,
    apply,
    diagonal,
    diagonal_matrix,
    inverse,
    product,
)
from jirt.models.links import Above, Exp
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

    def link(self, site: str, earlier: Mapping[str, Any]) -> Any:
        """The map from a coordinate to its site, if there is one."""
        if site in self.given:
            return self.given.link(site)
        return Exp() if site == "discrimination" and self.slopes == "positive" else None

    def decode(self, side: int, coordinates: Any) -> dict[str, Any]:
        """Name one side's parameters, given its coordinates along the first axis."""
        held = self.constants if side == ITEMS else {}
        values = {site: xp.full_like(coordinates[0], value) for site, value in held.items()}
        for site, place in self.layouts[side].items():
            value = coordinates[place]
            if isinstance(place, slice):
                value = value.transpose(*range(1, value.ndim), 0)
            link = self.link(site, values)
            values[site] = value if link is None else link(value)
        return values

    def pull_back(
        self, side: int, coordinates: Any, values: Mapping[str, Any], by_site: Mapping[str, Any]
    ) -> list[Array]:
        """From derivatives in the sites to those in each coordinate. `values` are `decode`'s."""
        found = []
        for site, place in self.layouts[side].items():
            own = xp.moveaxis(by_site[site], -1, 0) if isinstance(place, slice) else by_site[site]
            if (link := self.link(site, values)) is not None:
                own = own * link.rate(coordinates[place])
            found += list(own) if isinstance(place, slice) else [own]
        return found

    def encode(self, side: int, values: Mapping[str, Any]) -> np.ndarray:
        """The reverse of `decode`, with the coordinates last."""
        columns = []
        for site, place in self.layouts[side].items():
            value = values[site]
            if (link := self.link(site, self.constants | dict(values))) is not None:
                value = link.inverse(value)
            columns.append(value if isinstance(place, slice) else value[..., None])
        return np.concatenate(columns, axis=-1)

    def layer_intercepts(self, values: Mapping[str, Any]) -> Float[Array, "*item layer"]:
        return values["intercept"] if self.layers > 1 else values["intercept"][..., None]

    def by_intercepts(self, gradient: Float[Array, "*item layer"]) -> dict[str, Array]:
        """From a gradient in `layer_intercepts` to those in the sites."""
        return {"intercept": gradient if self.layers > 1 else gradient[..., 0]}

    def table(
        self, values: Mapping[str, Array], group: Array, offset: Array | None = None
    ) -> Float[Array, "layer subject item"]:
        """Every cell's log-odds, given the sites and each item's group."""
        own = self.broadcast(values, group)
        return with_asymptotes(linear_predictor(own) + (0 if offset is None else offset[None]), own)

    def broadcast(self, values: Mapping[str, Array], group: Array) -> dict[str, Array]:
        """The sites, along the axes of `table`. Any leading axes of theirs follow the layer."""
        scalars = (x for x in ("discrimination", "guessing", "ceiling") if x in values)
        own = {name: values[name][None, ..., None, :] for name in scalars}
        own["intercept"] = xp.moveaxis(self.layer_intercepts(values), -1, 0)[..., None, :]
        traits = values[self.ability]
        if self.groups > 1:
            own["ability"] = dot(traits, one_hot(group, self.groups).T.astype(traits.dtype))[None]
        else:
            by_layer = xp.moveaxis(traits, -1, 0) if self.intercepts > 1 else traits[None]
            own["ability"] = by_layer[..., None]
        if self.dims > 1:
            own["factor"] = values["factor"][None, ..., None, :]
            own["loading"] = values["loading"][None, ..., None, :, :]
        return own

    def vector_index(self, side: int) -> np.ndarray:
        """By layer: where the entries of a side's vector are, among `linearised` coordinates.

        The vectors are ``(traits, 1)`` and ``(slopes, intercept)``, and -1 stands for a constant 1.
        """
        if side == SUBJECTS:
            firsts = (layer % self.intercepts for layer in range(self.layers))
            return np.array([[*range(x, x + self.dims), -1] for x in firsts])
        slopes = self.first_intercept - 1, *range(2, 1 + self.dims)
        return np.array([[*slopes, self.first_intercept + x] for x in range(self.layers)])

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
        lead, missing = gauge.shape[:-1], traits + groups * dims**2 - gauge.shape[-1]

        def eye(size: int, *axes: int) -> Array:
            return xp.broadcast_to(np.eye(size), (*lead, *axes, size, size))

        # Not by padding: JAX 0.12.2 miscompiles any `lgamma` beside a pad of an empty array.
        gauge = xp.concatenate([gauge, xp.zeros((*lead, missing))], -1)
        shift = gauge[..., :traits].reshape(*lead, groups, -1, dims)
        log = gauge[..., traits:].reshape(*lead, groups, dims, dims)
        stretch = xp.exp(log)
        if dims > 1:  # To second order, but exact along an axis, which a sampler's pin needs.
            rest = eye(dims, 1) * (stretch - log - log**2 / 2)
            stretch = rest + log + product(log, log) / 2
        back = inverse(stretch)  # Several dimensions have one group, and one intercept.
        if dims == 1:
            back = diagonal_matrix(xp.repeat(back[..., None, :, 0, 0], self.intercepts, -1))
        subjects = Affine(back, -gauge[..., None, :traits])
        if self.slopes is None:
            return subjects, Affine(eye(size, groups), shift[..., 0, :])
        slopes = self.vector_index(ITEMS)[0, :-1]
        moved = np.concatenate([slopes, np.arange(1, 1 + self.intercepts)])
        rates = xp.concatenate([stretch.mT, product(shift, stretch.mT)], axis=-2)
        linear = at(eye(size, groups))[..., moved[:, None], slopes[None]].set(rates)
        return subjects, Affine(linear, xp.zeros((*lead, groups, size)))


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

    def link(self, site: str, earlier: Mapping[str, Any]) -> Any:
        if site in self.given or site not in ("guessing", "ceiling"):
            return super().link(site, earlier)
        return Above(0.0 if site == "guessing" else earlier["guessing"])

    def pull_back(
        self, side: int, coordinates: Any, values: Mapping[str, Any], by_site: Mapping[str, Any]
    ) -> list[Array]:
        if side == ITEMS and self.ceiling and "ceiling" not in self.given:  # It follows the floor.
            follows = sigmoid(-coordinates[self.layouts[ITEMS]["ceiling"]])
            by_site = {**by_site, "guessing": by_site["guessing"] + follows * by_site["ceiling"]}
        return super().pull_back(side, coordinates, values, by_site)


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

    def link(self, site: str, earlier: Mapping[str, Any]) -> Any:
        return Exp() if site == "gap" else super().link(site, earlier)

    def layer_intercepts(self, values: Mapping[str, Any]) -> Any:
        intercept = values["intercept"][..., None]
        if self.layers == 1:
            return intercept
        gaps = values["gap"]
        return intercept + dot(gaps, gap_signs(self.layers, self.middle).T.astype(gaps.dtype))

    def by_intercepts(self, gradient: Array) -> dict[str, Array]:
        gaps = dot(gradient, gap_signs(self.layers, self.middle))
        return {"intercept": gradient.sum(-1), "gap": gaps}

    def _mean_gaps(self, items: Gaussian) -> Array:
        return xp.exp((items.mean + diagonal(items.cov) / 2)[:, 2:])

    def linearised(self, items: Gaussian) -> Gaussian:
        levels = self.layer_intercepts(
            {"intercept": items.mean[:, 1], "gap": self._mean_gaps(items)}
        )
        rates = self.jacobian(items)
        cov = product(product(rates, items.cov), rates.mT)
        return Gaussian(xp.column_stack([items.mean[:, 0], levels]), cov)

    def jacobian(self, items: Gaussian) -> Array:
        pattern = np.eye(1 + self.layers)
        pattern[1:, 1:] = np.c_[np.ones(self.layers), gap_signs(self.layers, self.middle)]
        rates = xp.column_stack([xp.ones((len(items.mean), 2)), self._mean_gaps(items)])
        return rates[:, None] * pattern[None]

    def item_derivatives(
        self, linear: GradientAndCurvature, items: Gaussian, counts: Any
    ) -> GradientAndCurvature:
        """The chain rule, and the likelihood's term in the gaps alone; see `Ordinal`."""
        rates = self.jacobian(items)
        gradient = apply(rates.mT, linear.gradient)
        curvature = product(product(rates.mT, linear.curvature), rates)
        nodes, weights = hermite_points(7)
        sd = xp.sqrt(diagonal(items.cov)[:, 2:, None])
        rates_in_log = Ordinal.gap_derivatives(
            xp.exp(items.mean[:, 2:, None] + sd * nodes[None, None])
        )
        first, second = (counts * dot(x, weights) for x in rates_in_log)
        # A wider gap is also a less certain one.
        spread = diagonal(product(curvature, items.cov))[:, 2:]
        gaps = np.arange(2, 1 + self.layers)
        return GradientAndCurvature(
            at(gradient)[:, 2:].add(first - spread),
            at(curvature)[:, gaps, gaps].add(xp.maximum(-gradient[:, 2:] - second, 0)),
        )
