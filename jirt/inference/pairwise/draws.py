"""Draws around the centre: Laplace's, and NUTS in the coordinates that whiten them."""

from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jirt.data.sources import Sources
from jirt.inference import nuts
from jirt.inference.pairwise import item
from jirt.inference.pairwise.blocks import Block
from jirt.inference.pairwise.centre import Centre
from jirt.inference.pairwise.item import Guess
from jirt.inference.pairwise.marginal import SCALARS, Chart, Marginal, centred, log_prior, on_line
from jirt.inference.pairwise.passes import Posture
from jirt.inference.tiling.placement import host_generator
from jirt.inference.tiling.tiles import dot
from jirt.models.gaussians import apply
from jirt.models.pairwise.hyperpriors import SITES, from_line

Values = dict[str, np.ndarray]

_JITTER = 0.4  # the SD of the noise that smooths a draw from the nodes


class Whitening(NamedTuple):
    """From standard normal noise to a position."""

    centre: Any
    root: Any
    stretch: Any  # how the logarithm of the abilities' spread follows the scalar sites

    def position(self, noise: Array) -> tuple[Array, Array]:
        """Also the log Jacobian, less a constant. A ridge of scale is bent, so this bends too."""
        shift = dot(self.root, noise)
        log_spread, ability = dot(self.stretch, shift[:SCALARS]), self.centre[SCALARS:]
        moved = self.centre + shift
        bent = jnp.exp(log_spread) * (moved[SCALARS:] - log_spread * ability)
        return moved.at[SCALARS:].set(bent), len(ability) * log_spread


def whiten(marginal: Marginal, centre: Centre, sources: Sources) -> Whitening:
    """Subjects take their noise by id, and `position` last, so that seating changes no draw."""
    learnt, seat = marginal.chart.learnt, SITES.index("position")
    scalars = [SITES.index(x) for x in learnt if x != "position"]
    order = [*scalars, *SCALARS + np.argsort(sources.subjects)] + [seat] * ("position" in learnt)
    root = np.zeros((marginal.size, len(order)))
    root[order] = np.linalg.cholesky(centre.cov[np.ix_(order, order)])
    stretch, ability = np.zeros(SCALARS), centre.position[SCALARS:]
    if marginal.chart.model._has_items and "ability" not in marginal.chart.model._given:
        radial = ability / (ability @ ability + np.trace(centre.cov[SCALARS:, SCALARS:]))
        stretch[scalars] = np.linalg.solve(
            centre.cov[np.ix_(scalars, scalars)], centre.cov[scalars, SCALARS:] @ radial
        )
    return Whitening(centre.position, root, stretch)


@partial(jax.jit, static_argnames="chart")
def _lines(chart: Chart, whitening: Whitening, noise: Array) -> tuple[Array, Array]:
    lines = jax.vmap(lambda x: on_line(chart, whitening.position(x)[0]))(noise)
    return lines, jax.vmap(centred)(lines)


@partial(jax.jit, static_argnames="chart")
def _scalars(chart: Chart, lines: Array) -> dict[str, Array]:
    return {x: from_line(x, lines[:, SITES.index(x)]) for x in chart.learnt}


def _realise(
    block: Block, guess: Guess, response: Array, surveyed: Array, point: Array, noise: Array
) -> tuple[Array, Array, Array]:
    """One item's values, its density against the noise, and that noise once it has followed."""
    at = item.addresses(block)
    noise = noise.at[:2].add(apply(response, point[at] - surveyed[at]))
    return *item.realise(block, guess, point[at], noise), noise


@jax.jit
def _draw_tile(
    block: Block, guess: Guess, posture: Posture, surveyed: Array, points: Array, key: Array
) -> Array:
    """Items by draws by values."""
    nodes, keys = jnp.asarray(item.rule(*block.kind.nodes)[0]), jax.random.split(key)
    shape = len(block.items), len(points)
    share = jax.random.uniform(keys[0], (*shape, 1))
    picked = nodes[(share > posture.weights.cumsum(1)[:, None, :-1]).sum(2)]
    noise = jax.random.normal(keys[1], (*shape, 2 + block.kind.repeated))
    noise = noise.at[..., :2].set(_JITTER * noise[..., :2] + np.sqrt(1 - _JITTER**2) * picked)
    each = jax.vmap(jax.vmap(_realise, (None, None, None, None, 0, 0)), (0, 0, 0, None, None, 0))
    return each(block, guess, posture.response, surveyed, points, noise)[0]


def _name(marginal: Marginal, sources: Sources, lines: np.ndarray, tiles: Any) -> Values:
    """The sites, from pairs of a block and its values as items by draws."""
    sites = jax.device_get(_scalars(marginal.chart, lines[:, :SCALARS]))
    sites["ability"] = lines[:, SCALARS:]
    if tiles is None or not marginal.chart.model._has_items:
        return sites
    items = np.empty((2, len(lines), sources.shape[1]), lines.dtype)
    if "interaction_scale" in sites:
        sites["interaction"] = np.empty((len(lines), len(sources._repeated)), lines.dtype)
    for block, drawn in tiles:
        at, drawn = np.asarray(block.items), np.asarray(drawn)
        items[..., at[at >= 0]] = drawn[at >= 0, :, :2].T
        if block.kind.repeated:
            at = np.asarray(block.answers)
            sites["interaction"][:, at[at >= 0]] = drawn[..., 2:].swapaxes(0, 1)[:, at >= 0]
    return sites | {"discrimination": np.exp(items[0]), "intercept": items[1]}


def by_laplace(
    marginal: Marginal, centre: Centre, sources: Sources, key: Array, count: int, items: bool = True
) -> Values:
    """The second half of the subjects' noise mirrors the first."""
    whitening = whiten(marginal, centre, sources)
    rng = host_generator(key)
    noise = rng.normal(size=(-(-count // 2), whitening.root.shape[1]))
    lines, points = jax.device_get(
        _lines(marginal.chart, whitening, np.vstack([noise, -noise])[:count])
    )
    surveyed, points = marginal.point(marginal.line(centre.surveyed)[0]), marginal.padded(points)
    tiles = (
        (x[0], _draw_tile(*x, surveyed, points, jax.random.fold_in(key, number)))
        for number, x in enumerate(
            zip(marginal.blocks, centre.guesses, centre.postures, strict=True)
        )
        if x[0].kind.prefix is not None
    )
    return _name(marginal, sources, lines, tiles if items else None)


class Frame(NamedTuple):
    whitening: Whitening
    surveyed: Array
    groups: list[tuple[Block, Guess, Array]]  # the tiles of one shape, joined

    def shapes(self) -> list[tuple[int, int]]:
        return [
            (len(x.items), (2 + x.kind.repeated) * (x.kind.prefix is not None))
            for x, *_ in self.groups
        ]

    def size(self) -> int:
        return self.whitening.root.shape[1] + sum(rows * columns for rows, columns in self.shapes())


def _unfold(chart: Chart, frame: Frame, noise: Array) -> tuple[Array, list[Array], Array]:
    """The sites on the line, each group's values, and the exact log density of `noise`."""
    start = frame.whitening.root.shape[1]
    position, density = frame.whitening.position(noise[:start])
    line, values = on_line(chart, position), []
    density += log_prior(position, line)
    for group, (rows, columns) in zip(frame.groups, frame.shapes(), strict=True):
        own = noise[start : start + rows * columns].reshape(rows, columns)
        own, start = own if columns else jnp.zeros((rows, 2)), start + rows * columns
        each = jax.vmap(_realise, (0, 0, 0, None, None, 0))
        drawn, terms, followed = each(*group, frame.surveyed, centred(line), own)
        density += (terms - (followed[:, :columns] ** 2).sum(1) / 2).sum()
        values.append(drawn[:, :columns])
    return line, values, density


def potential(chart: Chart, frame: Frame, noise: Array) -> Array:
    return -_unfold(chart, frame, noise)[2]


def decode(chart: Chart, frame: Frame, noise: Array, _: Array) -> tuple[Array, list[Array]]:
    return _unfold(chart, frame, noise)[:2]


def make_frame(marginal: Marginal, centre: Centre, sources: Sources) -> Frame:
    responses = (x.response for x in centre.postures)
    tiles = jax.device_get(list(zip(marginal.blocks, centre.guesses, responses, strict=True)))

    def shape(tile: Any) -> Any:
        return jax.tree.structure(tile), [x.shape for x in jax.tree.leaves(tile)]

    groups = [
        jax.tree.map(lambda *x: np.concatenate(x), *alike) for _, alike in groupby(tiles, shape)
    ]
    surveyed = marginal.point(marginal.line(centre.surveyed)[0])
    return Frame(whiten(marginal, centre, sources), surveyed, groups)


def name_draws(marginal: Marginal, frame: Frame, sources: Sources, decoded: Any) -> Values:
    """From what `decode` gave, with the draw first."""
    lines, values = decoded
    pairs = zip(frame.groups, values, strict=True)
    tiles = ((group[0], x.swapaxes(0, 1)) for group, x in pairs if x.size)
    return _name(marginal, sources, lines, tiles)


def by_nuts(
    marginal: Marginal, centre: Centre, sources: Sources, key: Array, settings: nuts.Settings
) -> tuple[Values, Values]:
    """The sites with the chains end to end, and the sampler's statistics."""
    frame = make_frame(marginal, centre, sources)
    target = nuts.Target(potential, decode, static=(marginal.chart,))
    decoded, stats = nuts.sample(target, frame, settings, key)
    pooled = jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), decoded)
    return name_draws(marginal, frame, sources, pooled), stats
