"""LEGO-MB's time and memory, beside NumPyro's default NUTS on the same program.

NUTS would take very long, so it stops once it has had 20 times Laplace's cold time.
"""

import time
import warnings

import jax
from common import (
    in_fresh_process,
    machine,
    peak_gigabytes,
    row,
    table,
    timed,
    with_benchmarks,
    yardstick,
)
from numpyro.infer import NUTS

import jirt

ALLOWANCE, WARMUP, DRAWS = 20, 500, 1000


def laplace(name):
    warnings.simplefilter("ignore", jirt.FitWarning)
    data = with_benchmarks(yardstick().load(name))
    _, cold = timed(lambda: jirt.fit(data, "lego-mb"))
    peak = peak_gigabytes()
    return cold, timed(lambda: jirt.fit(data, "lego-mb"))[1], peak


def transitions_within(seconds):
    """How far one chain gets, compilation included, and the time that it took."""
    began = time.perf_counter()
    kernel = NUTS(jirt.numpyro_model(with_benchmarks(yardstick().load("helm_lite")), "lego-mb"))
    state = kernel.init(jax.random.key(0), WARMUP, model_args=(), model_kwargs={})
    advance = jax.jit(lambda state: kernel.sample(state, (), {}))
    while int(state.i) < WARMUP + DRAWS and time.perf_counter() - began < seconds:
        state = advance(state)
    return int(state.i), time.perf_counter() - began


def main():
    yardstick()
    print(f"On {machine()}")
    table("Set | Cold, s | Warm, s | Peak, GB")
    runs = {name: in_fresh_process(laplace, name) for name in ("psn", "helm_lite")}
    for name, (cold, warm, peak) in runs.items():
        row(name, f"{cold:.0f}", f"{warm:.1f}", f"{peak:.2f}")
    cold = runs["helm_lite"][0]
    made, seconds = in_fresh_process(transitions_within, ALLOWANCE * cold)
    print(
        f"\nOn helm_lite, one chain of NUTS made {made:,} of its {WARMUP + DRAWS:,} transitions in "
        f"{seconds:.0f} s, which is {seconds / cold:.1f} times Laplace's cold time."
    )


if __name__ == "__main__":
    main()
