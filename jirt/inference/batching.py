"""Solve many small tables at once: pad them to a few shapes, and map a solver over each stack."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jirt.arrays import jit, loops, to_host, trees
from jirt.arrays.backend import JAX, jax
from jirt.inference import seeding
from jirt.inference.jobs import Job
from jirt.inference.joint_mode import binary_mm, cbmm
from jirt.inference.laplace.draws import Centre
from jirt.inference.plan import Plan, make_plan, padded_units
from jirt.inference.tiling.placement import Placement
from jirt.inference.tiling.table import Table
from jirt.inference.variational import loop
from jirt.models.blocking import tile_cells

Tables = Mapping[int, tuple[Any, Table]]  # by position: what is static, and the table

_MOST_WASTE, _TINY = 3.0, 2**14  # a table's padded size over its size; cells that cost nothing
_LARGEST_BATCH = 256


def is_small(table: Table) -> bool:
    """Whether it is one tile in JAX, as a table in a stack must be."""
    return bool(np.prod(table.shape) <= tile_cells(JAX))


def _buckets(tables: dict[int, Table]) -> list[tuple[tuple[int, int], list[int]]]:
    """Greedily, from the largest: a table joins a bucket if no member is then mostly padding."""
    buckets: list[tuple[Any, list[int]]] = []
    for key in sorted(tables, key=lambda k: -np.prod(tables[k].shape)):
        own = tables[key].bucketed
        for number, (shape, members) in enumerate(buckets):
            wider = np.maximum(shape, own)
            if wider.prod() <= max(_MOST_WASTE * np.prod(own), _TINY):
                buckets[number] = tuple(wider.tolist()), [*members, key]
                break
        else:
            buckets.append((own, [key]))
    return buckets


def _stacked(
    tables: Tables,
    placement: Placement,
    inputs: Callable[[int, Table], Any],
    solve: Callable[..., Any],
) -> dict[int, tuple[Table, Any]]:
    """Each small table, padded, and its result. One that is alone of its kind is left out."""
    kinds: dict[Hashable, dict[int, Table]] = {}
    for key, (static, table) in tables.items():
        layout = tuple((x.dtype, x.shape[:-2]) for x in table.arrays or table.cells.arrays)
        if table.is_listed or (table.group is not None and table.group.any()):
            # Of a copy, since a table that is left out may yet be tiled for NumPy.
            layout += table.bucketed, tuple(x.shape for x in replace(table).host_tiles())
        kinds.setdefault((static, layout), {})[key] = table
    launched: list[tuple[dict[int, Table], Any]] = []
    devices = placement.local or [None]
    for (static, _), alike in kinds.items():  # type: ignore[misc]
        for shape, members in _buckets(alike):
            most = min(max(2 * tile_cells() // (shape[0] * shape[1]), 2), _LARGEST_BATCH)
            stacks = np.array_split(members, -(-len(members) // most)) if len(members) > 1 else []
            for keys in stacks:
                padded = {
                    int(k): replace(alike[k], placement=Placement(), least_room=shape) for k in keys
                }
                batch = [inputs(*x) for x in padded.items()]
                batch += batch[:1] * (len(stacks[0]) - len(batch))  # so that one shape compiles
                stack = trees.map(lambda *x: np.stack(x), *batch)
                device = devices[len(launched) % len(devices)]
                launched.append((padded, solve(static, *jax().device_put(stack, device))))
    found = {}
    for padded, results in launched:
        results = to_host(results)
        for index, (key, table) in enumerate(padded.items()):
            found[key] = table, trees.map(lambda x, index=index: x[index], results)
    return found


@jit(static="has_slopes")
def _modes(has_slopes: bool, *stacks: Any, limits: binary_mm.Limits) -> binary_mm.Solution:
    return jax().vmap(lambda *x: binary_mm.solve(has_slopes, *x, limits))(*stacks)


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

    kinds = {key: (model._free_slopes, table) for key, (model, table) in tables.items()}
    found = _stacked(
        kinds, placement, inputs, partial(_modes, limits=binary_mm.Limits.of(tol, max_sweeps))
    )
    return {key: solution.fetched(table) for key, (table, solution) in found.items()}


@jit(static="dims")
def _block_modes(dims: int, tiles: Any, real: Any, limits: binary_mm.Limits) -> binary_mm.Solution:
    return jax().vmap(lambda x: cbmm.solve(x, real[1].shape[1], dims, limits))(tiles)


def block_modes(
    tables: Tables, placement: Placement, tol: float, max_sweeps: int
) -> dict[int, binary_mm.Solution]:
    """The same for cBMM, where a table comes with its number of dimensions."""
    solve = partial(_block_modes, limits=binary_mm.Limits.of(tol, max_sweeps))
    found = _stacked(tables, placement, lambda _, x: (x.host_tiles(), x.host_real()), solve)
    return {key: solution.fetched(table) for key, (table, solution) in found.items()}


@jit(static="plan")
def _centres(plan: Plan, *stacks: Any) -> loop.VariationalState:
    """One compiled loop, in which each table stops by itself."""
    return jax().vmap(partial(loop.solve, plan, loop=loops.while_loop))(*stacks)


def centres(jobs: Mapping[int, Job], placement: Placement, max_sweeps: int) -> dict[int, Centre]:
    """`hierarchical.find_centre`, for the jobs that can share a loop."""
    nearest = {key: (seeding.plain(job.model), job.table) for key, job in jobs.items()}
    seeds = modes({key: x for key, x in nearest.items() if x[0] is not None}, placement)
    tables, problems = {}, {}
    for key, job in jobs.items():
        plan, design = make_plan(job.design, job.table), job.design
        covariates = tuple(side.covariates.shape[1] for side in design.units)
        tables[key] = (plan, jax().tree.structure(design.spec), covariates), plan.arrange(job.table)

    def inputs(key: int, table: Table) -> tuple:
        job, seed = jobs[key], seeding.named(seeds[key].point) if key in seeds else None
        start, held_sweeps = seeding.coordinates(job.design, job.parts, job.table, seed)
        problem = loop.Problem(job.design.spec, table.host_tiles(), padded_units(job.design, table))
        problems[key], options = problem, loop.Options(max_sweeps, held_sweeps=held_sweeps)
        return problem, tuple(map(table.pad, range(2), start)), options

    found = _stacked(tables, placement, inputs, lambda static, *x: _centres(static[0], *x))
    return {
        key: Centre(jobs[key].design, tables[key][0][0], table, problems[key], state)
        for key, (table, state) in found.items()
    }
