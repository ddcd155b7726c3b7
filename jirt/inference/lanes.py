"""Solve many small tables at once: pad them to a few shapes, and map a solver over each stack."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jirt.inference import repeats, seeding, variational
from jirt.inference.approximation import Approximation
from jirt.inference.hyper import no_step
from jirt.inference.joint_mode import binary_mm, cbmm
from jirt.inference.plan import Plan, make_plan
from jirt.inference.tiling.placement import Placement
from jirt.inference.tiling.table import Table
from jirt.models.blocking import tile_cells
from jirt.models.hierarchical import Hierarchical

Tables = Mapping[int, tuple[Any, Table]]  # by position: what is static, and the table

_MOST_WASTE, _TINY = 3.0, 2**14  # a table's room over its size; cells that cost nothing
_MOST_LANES = 256


def _rooms(tables: dict[int, Table]) -> list[tuple[tuple[int, int], list[int]]]:
    """Greedily, from the largest: a table joins a room if no member is then mostly padding."""
    rooms: list[tuple[Any, list[int]]] = []
    for key in sorted(tables, key=lambda k: -np.prod(tables[k].shape)):
        own = tables[key].bucketed
        for number, (room, members) in enumerate(rooms):
            wider = np.maximum(room, own)
            if wider.prod() <= max(_MOST_WASTE * np.prod(own), _TINY):
                rooms[number] = tuple(wider.tolist()), [*members, key]
                break
        else:
            rooms.append((own, [key]))
    return rooms


def _stacked(
    tables: Tables,
    placement: Placement,
    inputs: Callable[[int, Table], Any],
    solve: Callable[..., Any],
) -> dict[int, tuple[Table, Any]]:
    """Each padded table and its result. One that is large, or alone of its kind, is left out."""
    kinds: dict[Hashable, dict[int, Table]] = {}
    for key, (static, table) in tables.items():
        if np.prod(table.shape) <= tile_cells():
            layout = tuple(x.dtype for x in table.cells.arrays)
            kinds.setdefault((static, layout), {})[key] = table
    launched: list[tuple[dict[int, Table], Any]] = []
    devices = placement.local or [None]
    for (static, _), alike in kinds.items():  # type: ignore[misc]
        for room, members in _rooms(alike):
            most = min(max(2 * tile_cells() // (room[0] * room[1]), 2), _MOST_LANES)
            stacks = np.array_split(members, -(-len(members) // most)) if len(members) > 1 else []
            for keys in stacks:
                padded = {
                    int(k): Table(
                        alike[k].cells, by_subject=alike[k].by_subject, padded=True, least_room=room
                    )
                    for k in keys
                }
                lanes = [inputs(*x) for x in padded.items()]
                lanes += lanes[:1] * (len(stacks[0]) - len(lanes))  # so that one shape compiles
                stack = jax.tree.map(lambda *x: np.stack(x), *lanes)
                device = devices[len(launched) % len(devices)]
                launched.append((padded, solve(static, *jax.device_put(stack, device))))
    found = {}
    for padded, results in launched:
        results = jax.device_get(results)
        for lane, (key, table) in enumerate(padded.items()):
            found[key] = table, jax.tree.map(lambda x, lane=lane: x[lane], results)
    return found


@partial(jax.jit, static_argnames=("model", "max_sweeps"))
def _modes(model: Hierarchical, *stacks: Any, tol: float, max_sweeps: int) -> binary_mm.Solution:
    return jax.vmap(lambda *x: binary_mm.solve(model, *x, tol, max_sweeps))(*stacks)


def modes(
    tables: Tables,
    placement: Placement,
    tol: float = binary_mm.TOLERANCE,
    max_sweeps: int = binary_mm.MAX_SWEEPS,
) -> dict[int, binary_mm.Solution]:
    """`binary_mm.joint_mode`, for tables that each come with a model."""

    def inputs(key: int, table: Table) -> tuple:
        return (
            table.host_tiles(),
            table.host_real(),
            binary_mm.slope_precision(tables[key][0], table),
        )

    found = _stacked(tables, placement, inputs, partial(_modes, tol=tol, max_sweeps=max_sweeps))
    return {key: solution.fetched(table) for key, (table, solution) in found.items()}


@partial(jax.jit, static_argnames=("dims", "max_sweeps"))
def _block_modes(
    dims: int, tiles: Any, real: Any, tol: float, max_sweeps: int
) -> binary_mm.Solution:
    return jax.vmap(lambda x: cbmm.solve(x, real[1].shape[1], dims, tol, max_sweeps))(tiles)


def block_modes(
    tables: Tables, placement: Placement, tol: float, max_sweeps: int
) -> dict[int, binary_mm.Solution]:
    """The same for cBMM, where a table comes with its number of dimensions."""
    solve = partial(_block_modes, tol=tol, max_sweeps=max_sweeps)
    found = _stacked(tables, placement, lambda _, x: (x.host_tiles(), x.host_real()), solve)
    return {key: solution.fetched(table) for key, (table, solution) in found.items()}


@partial(jax.jit, static_argnames="plan")
def _centres(plan: Plan, *stacks: Any, max_sweeps: int) -> variational.Search:
    """`variational.solve` as one compiled loop, in which each table stops by itself."""

    def solve(tiles: Any, real: Any, sides: Any, step: Any) -> variational.Search:
        def sweep(now: tuple) -> tuple:
            state = variational.advance(plan, tiles, now[0])
            return state, now[1] + 1, variational.distance(plan, real, now[0], state)

        first = variational.begin(plan, sides, step, repeats.start(False))
        state, sweeps, left = lax.while_loop(
            lambda now: (now[2] > variational.TOLERANCE) & (now[1] < max_sweeps),
            sweep,
            (first, 0, jnp.inf),
        )
        return variational.Search(state.centre(), sweeps, left <= variational.TOLERANCE)

    return jax.vmap(solve)(*stacks)


def centres(tables: Tables, placement: Placement, max_sweeps: int) -> dict[int, Approximation]:
    """The centres of the posteriors, for tables that each come with a model."""
    seeds = modes({k: (seeding.plain(model), x) for k, (model, x) in tables.items()}, placement)
    plans = {key: make_plan(*tables[key]) for key in seeds}

    def inputs(key: int, table: Table) -> tuple:
        model = plans[key].model
        start = seeding.coordinates(model, table, seeding.named(seeds[key].point))
        sides = tuple(map(table.pad, range(2), variational.first_sides(model, start)))
        return table.host_tiles(), table.host_real(), sides, no_step(model)

    turned = {key: (plan, plan.arrange(tables[key][1])) for key, plan in plans.items()}
    found = _stacked(turned, placement, inputs, partial(_centres, max_sweeps=max_sweeps))
    return {
        key: Approximation(plans[key], table, variational.Search(x[0], int(x[1]), bool(x[2])), None)
        for key, (table, x) in found.items()
    }
