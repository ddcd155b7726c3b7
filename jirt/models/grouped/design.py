"""A grouped model's data as tiles, each of which holds items of one group."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.likelihoods import censored_normal, ordinal
from jirt.likelihoods.binomial import Binomial
from jirt.likelihoods.censored_normal import CensoredNormal
from jirt.likelihoods.ordinal import Ordinal
from jirt.models.blocking import tile_cells
from jirt.models.graded import Graded
from jirt.models.grouped.base import Continuous, Grouped, Trait
from jirt.models.grouped.options import pick
from jirt.models.grouped.structure import STATIC, Structure
from jirt.models.slope_prior import FREE

Family = Binomial | CensoredNormal | Ordinal

# Continuous scores get about the spread of a binary item's logits, so that one prior suits both.
_LATENT_SD = 2.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Panel:
    """The tiles of one family."""

    arrays: tuple[Array, ...]  # by tile, layer, row and subject
    group: Array  # of each tile
    family: Family = field(metadata=STATIC)

    def decode(self, arrays: tuple[Array, ...], noise: Array, correlation: Array | None) -> Any:
        """One tile's cells, along with the parameter that the family needs."""
        if isinstance(self.family, CensoredNormal):
            return self.family.decode((*arrays, noise))
        return self.family.decode(arrays)._replace(correlation=correlation)


class Design(NamedTuple):
    """A group's last tile is filled with rows that have no scores."""

    structure: Structure
    panels: tuple[Panel, ...]
    item_at: Array  # by tile and row; -1 for filling
    row_of: Array  # each item's place among all the rows
    origin: Float[Array, " trait"]  # a latent score is origin + unit * what the tiles hold
    unit: Float[Array, " trait"]

    @property
    def subjects(self) -> int:
        return self.panels[0].arrays[0].shape[-1]

    def tile_groups(self) -> Array:
        return jnp.concatenate([panel.group for panel in self.panels])

    def item_groups(self) -> Array:
        return self.tile_groups()[self.row_of // self.item_at.shape[1]]

    def by_item(self, rows: Any) -> Any:
        """From arrays by tile and row."""
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[self.row_of], rows)

    def split(self, by_tile: Any) -> list[tuple[Panel, Any]]:
        """Give each panel its share of arrays by tile."""
        ends = np.cumsum([0, *(len(panel.group) for panel in self.panels)])
        return [
            (panel, jax.tree.map(lambda x, share=slice(*ends[k : k + 2]): x[share], by_tile))
            for k, panel in enumerate(self.panels)
        ]


class _Block(NamedTuple):
    """One group's arrays, by layer, item and subject."""

    items: np.ndarray
    arrays: tuple[np.ndarray, ...]
    noisy: bool


def _continuous(model: Continuous, trait: Trait) -> tuple[tuple[np.ndarray, ...], float, float]:
    """One layer's arrays, with its origin and unit."""
    scale = model._scale(trait.name)
    assert scale is not None
    value, side = scale.latent(trait.cells.scores())
    beyond = value + side  # Scores of only 0 and 1 are all censored at one point.
    origin, unit = float(np.nanmean(beyond)), max(float(np.nanstd(beyond)), 1e-30) / _LATENT_SD
    return censored_normal.encode((value - origin) / unit, side), origin, unit


def _counted(cells: Cells, reverse: bool, repeated: bool) -> tuple[np.ndarray, ...]:
    if not repeated:
        return (-cells.values if reverse else cells.values,)
    return cells.trials - cells.totals if reverse else cells.totals, cells.trials


def _blocks(model: Grouped, traits: list[Trait]) -> tuple[list[_Block], np.ndarray, int | None]:
    """The groups, the traits' origins and units (as rows), and a graded model's middle split."""
    moves = np.tile([[0.0], [1.0]], len(traits))
    if isinstance(model, Graded):
        name, items, cells = traits[0]
        category, count = model._category(name, cells), len(model._worst_first(name))
        block = _Block(items, (ordinal.encode(category, count),), False)
        return [block], moves, ordinal.middle_split(category, count)
    assert isinstance(model, Continuous)
    counted = [model._scale(trait.name) is None for trait in traits]
    repeated = any(x.cells.kind == "counts" for x, c in zip(traits, counted, strict=True) if c)
    blocks = []
    for number, trait in enumerate(traits):
        if counted[number]:
            arrays = _counted(trait.cells, model._reverses(trait.name), repeated)
        else:
            arrays, *moves[:, number] = _continuous(model, trait)
        blocks.append(_Block(trait.items, tuple(x[None] for x in arrays), not counted[number]))
    if model._across == "metric":
        stacked = map(np.concatenate, zip(*(block.arrays for block in blocks), strict=True))
        blocks = [blocks[0]._replace(arrays=tuple(stacked))]
    return blocks, moves, None


def _height(blocks: list[_Block]) -> int:
    """Rows in a tile: few enough for the cache, and for little filling among many groups."""
    layers, _, subjects = blocks[0].arrays[0].shape
    items = sum(len(block.items) for block in blocks)
    most = max(tile_cells() // 4 // max(subjects * layers**2, 64), 1)
    tiles = max(-(-items // most), 1 if len(blocks) == 1 else 6 * len(blocks))
    return -(-items // tiles)


def _cut(array: np.ndarray, height: int, filling: int = 0) -> np.ndarray:
    """From layer, item and subject to tile, layer, row and subject."""
    padded = np.pad(array, [(0, 0), (0, -array.shape[1] % height), (0, 0)], constant_values=filling)
    return padded.reshape(len(array), -1, height, array.shape[2]).swapaxes(0, 1)


def _slope_bounds(model: Grouped, names: list[str]) -> np.ndarray:
    groups = names if model._across == "benchmark" else names[:1]
    return np.array([pick(model.slope_spread, name) or FREE for name in groups])


def make_design(model: Grouped, parts: Parts) -> Design:
    """The model must be settled."""
    traits = model._traits(parts)
    blocks, (origin, unit), middle = _blocks(model, traits)
    height, panels, item_at = _height(blocks), [], []
    for noisy in sorted({block.noisy for block in blocks}):
        members = {k: block for k, block in enumerate(blocks) if block.noisy == noisy}
        arrays = tuple(
            np.concatenate([_cut(x, height) for x in same])
            for same in zip(*(block.arrays for block in members.values()), strict=True)
        )
        rows = [_cut(x.items[None, :, None], height, -1)[:, 0, :, 0] for x in members.values()]
        family: Family = Binomial() if middle is None else Ordinal()
        if noisy:
            family = CensoredNormal(tuple(np.flatnonzero((arrays[1] % 2).any((0, 2, 3))).tolist()))
        panels.append(Panel(arrays, np.repeat(list(members), [len(x) for x in rows]), family))  # type: ignore[arg-type]
        item_at += rows

    places = np.concatenate(item_at)
    repeated = any(isinstance(x.family, Binomial) and len(x.arrays) == 2 for x in panels)
    structure = Structure(
        _slope_bounds(model, [trait.name for trait in traits]),  # type: ignore[arg-type]
        tuple(block.noisy for block in blocks),
        len(blocks[0].arrays[0]),
        middle,
        repeated and model.repeats == "correlated",
        getattr(model, "concentration", 2.0),
        model._given,
    )
    row_of = np.argsort(places.ravel())[-len(parts.items) :]
    return jax.device_put(Design(structure, tuple(panels), places, row_of, origin, unit))  # type: ignore[arg-type]


def logits(
    traits: Float[Array, "read subject"], items: Float[Array, "row coordinate"]
) -> Float[Array, "layer row subject"]:
    """Of one tile, from `Structure.linear` items."""
    return items[None, :, :1] * traits[:, None] + items.T[1:, :, None]


def log_likelihood(
    design: Design,
    subjects: Float[Array, "subject trait"],
    items: Float[Array, "item coordinate"],
    noise: Array,
    correlation: Array | None,
    offset: Float[Array, "subject item"] | None = None,
) -> Float[Array, "tile row"]:
    """Up to a constant."""
    from jirt.models.likelihood import log_density

    structure = design.structure
    traits = subjects.T.reshape(structure.groups, structure.reads, -1)
    by_tile = (
        structure.linear(items)[design.item_at],
        None if offset is None else offset.T[design.item_at],
    )

    def of_panel(panel: Panel, share: Any) -> Array:
        def of_tile(arrays: tuple[Array, ...], group: Array, rows: Array, added: Any) -> Array:
            logit = logits(traits[group], rows) + (0 if added is None else added[None])
            cells, family = panel.decode(arrays, noise[group], correlation), panel.family
            if isinstance(family, Binomial):
                return log_density(family, cells, logit).sum((0, 2))
            return family.log_density(cells, logit).sum((0, 2))

        return jax.lax.map(lambda tile: of_tile(*tile), (panel.arrays, panel.group, *share))

    return jnp.concatenate([of_panel(*pair) for pair in design.split(by_tile)])
