"""Draws around the mode: Laplace's, and NUTS in the coordinates that whiten them."""

from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, as_float, jit, loops, random, to_host, trees, xp
from jirt.arrays.backend import JAX, jax, using
from jirt.arrays.functions import at, dot
from jirt.arrays.random import Key
from jirt.data.sources import Sources
from jirt.inference.pairwise import item
from jirt.inference.pairwise.blocks import Block
from jirt.inference.pairwise.item import Message
from jirt.inference.pairwise.marginal import SCALARS, Marginal, Spec, centred, log_prior, to_raw
from jirt.inference.pairwise.mode import Laplace
from jirt.inference.sampling import nuts
from jirt.inference.sampling.brief import sample_briefly
from jirt.models.gaussians import apply
from jirt.models.pairwise.hyperpriors import SITES, constrain
from jirt.posterior.record import end_to_end

Values = dict[str, np.ndarray]
_BRIEF_WARMUP, _BRIEF_DEPTH = 150, 5
Part = tuple[Block, Message, Array]  # and the gain of `NodeWeights`

_JITTER = 0.4  # the SD of the noise that smooths a draw from the nodes


class FitState(NamedTuple):
    sources: Sources
    marginal: Marginal
    laplace: Laplace

    def parts(self) -> list[Part]:
        gains = (x.gain for x in self.laplace.posteriors)
        return list(zip(self.marginal.blocks, self.laplace.messages, gains, strict=True))


class Whitening(NamedTuple):
    """From standard normal noise to a position."""

    centre: Any
    root: Any
    stretch: Any  # how the logarithm of the abilities' spread follows the scalar sites

    def position(self, noise: Array) -> tuple[Array, Array]:
        """Also the log Jacobian, less a constant.

        The abilities' spread follows the scalar sites by a factor, since that ridge is curved.
        """
        shift = dot(noise, self.root.T)
        log_spread, ability = (
            dot(shift[..., :SCALARS], self.stretch)[..., None],
            self.centre[SCALARS:],
        )
        moved = self.centre + shift
        stretched = xp.exp(log_spread) * (moved[..., SCALARS:] - log_spread * ability)
        return at(moved)[..., SCALARS:].set(stretched), len(ability) * log_spread[..., 0]


def whiten(fit: FitState) -> Whitening:
    """Subjects take their noise by id, and `position` last, so that their order changes no draw."""
    sources, marginal, laplace = fit
    learnt, last = marginal.spec.learnt, SITES.index("position")
    scalars = [SITES.index(x) for x in learnt if x != "position"]
    order = [*scalars, *SCALARS + np.argsort(sources.subjects)] + (
        [last] if "position" in learnt else []
    )
    root = np.zeros((marginal.size, len(order)))
    root[order] = np.linalg.cholesky(laplace.cov[np.ix_(order, order)])
    stretch, ability = np.zeros(SCALARS), laplace.position[SCALARS:]
    if marginal.spec.model._has_items and "ability" not in marginal.spec.model._given:
        radial = ability / (ability @ ability + np.trace(laplace.cov[SCALARS:, SCALARS:]))
        stretch[scalars] = np.linalg.solve(
            laplace.cov[np.ix_(scalars, scalars)], laplace.cov[scalars, SCALARS:] @ radial
        )
    return Whitening(laplace.position, root, stretch)


@jit(static="spec")
def _raw(spec: Spec, whitening: Whitening, noise: Array) -> tuple[Array, Array]:
    raw = loops.batched(lambda x: to_raw(spec, whitening.position(x)[0]), noise)
    return as_float(raw), loops.batched(centred, raw)


def _item_values(part: Part, reference: Array, point: Array, noise: Array) -> tuple:
    """One item's values, its density against the noise, and that noise once it has followed."""
    (block, message, gain), places = part, item.addresses(part[0])
    noise = at(noise)[:2].add(apply(gain, point[places] - reference[places]))
    return *item.noise_to_parameters(block, message, point[places], noise), noise


@jit
def _draw_tile(part: Part, weights: Array, reference: Array, points: Array, key: Key) -> Array:
    """Items by draws by values."""
    block, keys = part[0], random.split(key)
    nodes, shape = item.hermite_grid(block)[0], (len(block.items), len(points))
    share = random.uniform(keys[0], (*shape, 1))
    picked = nodes[(share > weights.cumsum(1)[:, None, :-1]).sum(2)]
    noise = random.normal(keys[1], (*shape, 2 + block.spec.repeated))
    noise = noise.at[..., :2].set(_JITTER * noise[..., :2] + np.sqrt(1 - _JITTER**2) * picked)
    each = jax().vmap(jax().vmap(_item_values, (None, None, 0, 0)), (0, None, None, 0))
    return each(part, reference, points, noise)[0]


def _name(fit: FitState, raw: np.ndarray, tiles: Any) -> Values:
    """The sites, from pairs of a block and its values as items by draws."""
    sites = {x: constrain(x, raw[:, SITES.index(x)], np) for x in fit.marginal.spec.learnt}
    sites["ability"] = raw[:, SCALARS:]
    if tiles is None or not fit.marginal.spec.model._has_items:
        return sites
    items = np.empty((2, len(raw), fit.sources.shape[1]), raw.dtype)
    if "interaction_scale" in sites:
        sites["interaction"] = np.empty((len(raw), len(fit.sources._repeated)), raw.dtype)
    for block, drawn in tiles:
        rows, drawn = np.asarray(block.items), np.asarray(drawn)
        items[..., rows[rows >= 0]] = drawn[rows >= 0, :, :2].T
        if block.spec.repeated:
            rows = np.asarray(block.answers)
            sites["interaction"][:, rows[rows >= 0]] = drawn[..., 2:].swapaxes(0, 1)[:, rows >= 0]
    return sites | {"discrimination": np.exp(items[0]), "intercept": items[1]}


def by_laplace(fit: FitState, key: Key, count: int, items: bool) -> Values:
    """The second half of the subjects' noise mirrors the first."""
    whitening, rng = whiten(fit), random.generator(key)
    noise = rng.normal(size=(-(-count // 2), whitening.root.shape[1]))
    noise = np.vstack([noise, -noise])[:count]
    raw, points = to_host(_raw(fit.marginal.spec, whitening, noise))
    reference, points = fit.laplace.reference, fit.marginal.padded(points)
    weights = [x.weights for x in fit.laplace.posteriors]
    tiles = (
        (
            x[0],
            _draw_tile(
                x, weights[k], reference, points, random.for_backend(random.fold_in(key, k))
            ),
        )
        for k, x in enumerate(fit.parts())
        if x[0].spec.prefix is not None
    )
    return _name(fit, raw, tiles if items else None)


class Coordinates(NamedTuple):
    whitening: Whitening
    reference: Array
    groups: list[Part]  # the tiles of one shape, joined
    axes: Any  # `Marginal`'s

    def shapes(self) -> list[tuple[int, int]]:
        return [
            (len(x.items), (2 + x.spec.repeated) * (x.spec.prefix is not None))
            for x, *_ in self.groups
        ]

    def size(self) -> int:
        return self.whitening.root.shape[1] + sum(rows * columns for rows, columns in self.shapes())


def _transform(spec: Spec, coords: Coordinates, noise: Array) -> tuple[Array, list[Array], Array]:
    """The raw sites, each group's values, and the exact log density of `noise`."""
    start = coords.whitening.root.shape[1]
    position, density = coords.whitening.position(noise[:start])
    raw, values = to_raw(spec, position), []
    density += log_prior(position, raw, coords.axes)
    for group, (rows, columns) in zip(coords.groups, coords.shapes(), strict=True):
        own = noise[start : start + rows * columns].reshape(rows, columns)
        own, start = own if columns else xp.zeros((rows, 2)), start + rows * columns
        each = jax().vmap(_item_values, (0, None, None, 0))
        drawn, terms, followed = each(group, coords.reference, centred(raw), own)
        density += (terms - (followed[:, :columns] ** 2).sum(1) / 2).sum()
        values.append(drawn[:, :columns])
    return raw, values, density


def potential(spec: Spec, coords: Coordinates, noise: Array) -> Array:
    return -_transform(spec, coords, noise)[2]


def decode(spec: Spec, coords: Coordinates, noise: Array, _: Array) -> tuple[Array, list[Array]]:
    return _transform(spec, coords, noise)[:2]


@using(JAX)
def make_coordinates(fit: FitState) -> Coordinates:
    def shape(tile: Any) -> Any:
        return jax().tree.structure(tile), [x.shape for x in trees.leaves(tile)]

    alike = groupby(to_host(fit.parts()), shape)
    groups = [trees.map(lambda *x: np.concatenate(x), *parts) for _, parts in alike]
    return Coordinates(whiten(fit), fit.laplace.reference, groups, fit.marginal.axes)


def name_draws(fit: FitState, coords: Coordinates, decoded: Any) -> Values:
    """From what `decode` gave, with the draw first."""
    raw, values = decoded
    pairs = zip(coords.groups, values, strict=True)
    tiles = ((group[0], x.swapaxes(0, 1)) for group, x in pairs if x.size)
    return _name(fit, raw, tiles)


def by_nuts(fit: FitState, key: Key, settings: nuts.Settings) -> tuple[Values, Values]:
    """The sites with the chains end to end, and the sampler's statistics."""
    coords = make_coordinates(fit)
    target = nuts.Target(potential, decode, static=(fit.marginal.spec,))
    decoded, stats = nuts.sample(target, coords, settings, key)
    return name_draws(fit, coords, trees.map(end_to_end, decoded)), stats


def by_brief_nuts(fit: FitState, key: Key, count: int) -> tuple[Values, list[str]]:
    coords = make_coordinates(fit)
    target = nuts.Target(potential, decode, static=(fit.marginal.spec,), depth=_BRIEF_DEPTH)
    run = partial(nuts.sample, target, coords, key=key)
    decoded, warnings = sample_briefly(
        run, count, 2, _BRIEF_WARMUP, lambda x: np.diff(x[0][..., SCALARS:])
    )
    return name_draws(fit, coords, decoded), warnings
