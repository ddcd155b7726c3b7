"""A billion responses, a sparse table, and a batch of small ones.

python benchmarks/scale.py [billion] [sparse] [batch]
"""

import statistics
import sys
import warnings

import numpy as np
from common import covered, in_fresh_process, machine, peak_gigabytes, row, table, timed, yardstick

import jirt


def one(method, subjects, items, missing, runs):
    """Seconds, cold and warm; sweeps; peak memory, which includes the simulation's; coverage."""
    warnings.simplefilter("always", jirt.FitWarning)
    data, truth = jirt.simulate("2pl", subjects=subjects, items=items, missing=missing)
    found, cold = timed(lambda: getattr(jirt, method)(data))
    peak, sweeps = peak_gigabytes(), found.diagnostics["sweeps"]
    coverage = f"{covered(found, truth, 'ability'):.1%}" if method == "fit" else ""
    del found
    warm = statistics.median(
        [timed(lambda: getattr(jirt, method)(data))[1] for _ in range(runs)] or [np.nan]
    )
    each = 1e9 * warm / (subjects * items * (1 - missing))
    return f"{cold:.1f}", f"{warm:.2f}", f"{each:.1f}", sweeps, f"{peak:.1f} GB", coverage


def sizes(*cases):
    table("Call | Shape | Observed | Cold, s | Warm, s | ns a response | Sweeps | Peak | Coverage")
    for method, subjects, items, missing, runs in cases:
        figures = in_fresh_process(one, method, subjects, items, missing, runs)
        row(method, f"{subjects:,} x {items:,}", f"{1 - missing:.1%}", *figures)


def billion():
    large = 10_000, 100_000, 0.1
    sizes(("estimate", 2000, 10_000, 0.1, 15), ("estimate", *large, 1), ("fit", *large, 0))


def sparse():
    sizes(("estimate", 50_000, 50_000, 0.998, 1), ("fit", 50_000, 50_000, 0.998, 0))


def many(name, together):
    warnings.simplefilter("ignore", jirt.FitWarning)
    rng, count = np.random.default_rng(0), 1000 if name == "estimate" else 50
    shapes = zip(rng.integers(40, 61, count), rng.integers(400, 601, count), strict=True)
    tables = [
        jirt.Responses.from_array(yardstick().simulate(*x, seed=k)[0]) for k, x in enumerate(shapes)
    ]

    def run():
        if together:
            return getattr(jirt, f"{name}_many")(tables, backend="jax")
        return [getattr(jirt, name)(x) for x in tables]

    (found, cold), warm = timed(run), timed(run)[1]
    ability = (x.subjects["ability"] if name == "estimate" else x.summary()["mean"] for x in found)
    return cold, warm, np.concatenate(list(ability))


def batch(names=("estimate",)):
    table("About 50 x 500 | NumPy loop: cold, s | warm | JAX batch: cold | warm | Greatest gap")
    for name in names:
        loop, both = (in_fresh_process(many, name, x) for x in (False, True))
        times = (f"{x:.1f}" for x in (*loop[:2], *both[:2]))
        row(name, *times, f"{np.abs(loop[2] - both[2]).max():.0e}")


if __name__ == "__main__":
    print(machine())
    for part in sys.argv[1:] or ["billion", "sparse", "batch"]:
        globals()[part]()
