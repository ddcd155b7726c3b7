"""Cells a second, and the share of memory bandwidth, on whatever device is present.

python benchmarks/bandwidth.py [SUBJECTS ITEMS] [--families]

The bare pass reads the same tiles and takes one sigmoid a cell. The bandwidth is that of reading
and adding up a float32 array of 1 GB.
"""

import statistics
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from common import machine, row, table, timed

import jirt
from jirt.data.responses import parts_of
from jirt.inference import hierarchical, seeding
from jirt.inference.jobs import make_job
from jirt.inference.joint_mode import binary_mm, cbmm
from jirt.inference.tiling.placement import Placement
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import cross, row_sums, scan_tiles


def warm(call, runs=15):
    jax.block_until_ready(call())
    return statistics.median(timed(lambda: jax.block_until_ready(call()))[1] for _ in range(runs))


@jax.jit
def bare(tiles, point):
    def visit(tile, items, _):
        chance = jax.nn.sigmoid(cross(tile, items, point.subjects))
        return None, row_sums(tile, tile[0] * chance)

    return scan_tiles(visit, tiles, point.items, None)[1]


def centre_sweep(data):
    job = make_job(data, "2pl", Placement())
    seed = seeding.named(binary_mm.joint_mode(job.model, job.table).point)
    short, long = (
        warm(lambda n=n: hierarchical.find_centre(job, seed, n).state, 1) for n in (1, 3)
    )
    return (long - short) / 2


def by_family(subjects=200, items=1000):
    """The whole fit over its sweeps, so these include the steps between sweeps."""
    table("Family | Cells | Sweeps | Warm, s | ns a cell a sweep")
    for name in ("1pl", "2pl", "4pl", "graded", "lego-cm", "lego-mb", "dualeval"):
        data, _ = jirt.simulate(
            name, subjects=subjects // (4 if name == "dualeval" else 1), items=items
        )
        cells = sum(np.prod(x.shape) for x in (data if isinstance(data, list) else [data]))
        jirt.fit(data, name, draws=8, backend="jax")
        post, seconds = timed(lambda: jirt.fit(data, name, draws=8, backend="jax"))  # noqa: B023
        sweeps = post.diagnostics["sweeps"]
        row(name, f"{cells:,}", sweeps, f"{seconds:.2f}", f"{1e9 * seconds / sweeps / cells:.0f}")


def main(subjects=2000, items=10_000):
    block = jnp.ones((2**14, 2**14))
    bandwidth = block.nbytes / warm(lambda: jax.jit(jnp.dot)(block, block[0]), 5)
    del block
    data, _ = jirt.simulate("2pl", subjects=subjects, items=items, missing=0.1)
    cells = Table(parts_of(data).cells)
    point = binary_mm.solve(True, cells.tiles, cells.real, 4.0, binary_mm.Limits.of(1e-3, 20)).point
    tuned, plain = jax.jit(binary_mm.sweep, static_argnums=0), jax.jit(cbmm.sweep)
    precision = jnp.array([[4, binary_mm.INTERCEPT_PRECISION]])
    seconds = {
        "bare pass": warm(lambda: bare(cells.tiles, point)),
        "estimate": warm(
            lambda: tuned(True, cells.tiles, cells.real, precision, point, False, 1.0)
        ),
        "cbmm": warm(lambda: plain(cells.tiles, point)),
        "fit, 2PL": centre_sweep(data),
    }
    print(f"{subjects:,} x {items:,}; {bandwidth / 1e9:.0f} GB/s")
    table("Sweep | ns a cell | Million cells a second | Bare passes | Share of bandwidth")
    for name, spent in seconds.items():
        rate = subjects * items / spent
        figures = f"{spent / seconds['bare pass']:.1f}", f"{rate / bandwidth:.1%}"
        row(name, f"{1e9 / rate:.2f}", f"{rate / 1e6:,.0f}", *figures)


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(machine())
    if "--families" in sys.argv:
        by_family()
    else:
        main(*map(int, sys.argv[1:]))
