"""Where the solvers start: a 1PL's or 2PL's parameters, widened to those of any model."""

from collections.abc import Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jirt.inference.joint_mode import binary_mm
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import Tiles, dot, scan_tiles
from jirt.models.hierarchical import ITEMS, SUBJECTS, Hierarchical
from jirt.models.rasch import Rasch
from jirt.models.sites import on_model_scale
from jirt.models.sloped import Sloped
from jirt.models.two_pl import TwoPL

Values = Mapping[str, np.ndarray]


def plain(model: Hierarchical) -> Hierarchical:
    """The nearest model that the tuned MM solver takes."""
    return TwoPL(slope_spread=model.slope_spread) if isinstance(model, Sloped) else Rasch()


def named(point: binary_mm.Point) -> dict[str, np.ndarray]:
    subjects, items = (np.asarray(x, float) for x in point)
    return {"ability": subjects[:, 0], "discrimination": items[:, 0], "intercept": items[:, 1]}


def plain_values(model: Hierarchical, table: Table) -> dict[str, np.ndarray]:
    return named(binary_mm.joint_mode(plain(model), table).point)


@partial(jax.jit, static_argnames="count")
def residual_axes(tiles: Tiles, point: binary_mm.Point, count: int) -> binary_mm.Point:
    """The main directions of a 2PL's residuals, with SD 1, and each item's loadings on them."""
    family, subjects = TwoPL.likelihood, len(point.subjects)

    def iterate(_: int, state: binary_mm.Point) -> binary_mm.Point:
        basis = state.subjects

        def visit(tile: Tiles, rows: Array, _: Array) -> tuple[Array, Array]:
            residual, weight = family.derivatives(family.decode(tile), dot(rows, point.subjects.T))
            pull = dot(residual, basis)
            return dot(pull.T, residual).T, pull / (dot(weight, basis**2) + 4)

        image, loadings = scan_tiles(visit, tiles, point.items, jnp.zeros_like(basis))
        axes, triangle = jnp.linalg.qr(jnp.concatenate([point.subjects, image], axis=1))
        axes = axes * jnp.where(jnp.diag(triangle) < 0, -1, 1)[None]
        return binary_mm.Point(axes[:, 2:] * np.sqrt(subjects), loadings)

    basis = jnp.asarray(np.random.default_rng(0).normal(size=(subjects, count)))
    return lax.fori_loop(
        0, 10, iterate, binary_mm.Point(basis, jnp.zeros((len(point.items), count)))
    )


def _tamed(model: Hierarchical, table: Table, values: Values) -> dict[str, np.ndarray]:
    """Give the slopes a typical size of 1, and rein in what an unpenalised seed lets run away."""
    ability, slope = values["ability"], values["discrimination"]
    typical = max(np.abs(np.median(table.of_all_items(slope))), 0.05)
    stretch = min(typical, 2 / max(ability.std(), 1e-3))
    # The seed counts each trial as evidence. From so far out, a learnt prior can widen for ever.
    reach = 3 if model._correlates(table.cells) else 6
    return dict(values) | {
        "ability": np.clip((ability - ability.mean()) * stretch, -6, 6),
        "discrimination": np.clip(slope / typical, -2, 3),
        "intercept": np.clip(values["intercept"], -reach, reach),
    }


def coordinates(model: Hierarchical, table: Table, seed: Values) -> tuple[np.ndarray, np.ndarray]:
    """The free coordinates of the subjects and of the items."""
    values, further = _tamed(model, table, seed), model._dims - 1
    if further and ("factor" not in values or values["factor"].shape[1] != further):
        ones = np.ones_like(values["ability"])
        point = binary_mm.Point(
            jnp.asarray(np.c_[values["ability"], ones]),
            jnp.asarray(np.c_[values["discrimination"], values["intercept"]]),
        )
        values["factor"], values["loading"] = jax.device_get(
            residual_axes(table.tiles, point, further)
        )
    values = on_model_scale(model, values, table.of_all_items(values["discrimination"]).mean())
    return model._encode(SUBJECTS, values), model._encode(ITEMS, values)
