"""How long does an answer take? Run this on a quiet machine."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, in_fresh_process, print_section, timed, yardstick

import jirt

RUNS = 3
SWEBENCH, METABENCH = DATA / "swebench_agents/swebench_verified", DATA / "metabench"
MATH500, REPORT = DATA / "math500/cbmm_math500.csv.gz", ["--report", "report.html"]
COMMANDS = {
    "`jirt fit` on math500": ["fit", MATH500],
    "The same with `--report`": ["fit", MATH500, *REPORT],
    "With `--report` on swebench, and both sides' metadata": [
        *("fit", f"{SWEBENCH}.csv.gz", *REPORT),
        *("--subjects", f"{SWEBENCH}_models.csv", "--items", f"{SWEBENCH}_items.csv"),
    ],
    "With `--report` on metabench, and its subjects' metadata": [
        *("fit", METABENCH / "all.csv.gz", *REPORT, "--subjects", METABENCH / "models.csv.gz")
    ],
    "`jirt fit` on epoch's benchmark scores, which samples": [
        *("fit", DATA / "epoch/scores.csv", "--item", "benchmark")
    ],
    "`jirt versus` on 10,000 simulated items": ["versus", "pair.csv", "--baseline", "a"],
}


def whole_process(arguments):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "jirt", *arguments]
        options = {"env": os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}, "capture_output": True}
        return timed(lambda: subprocess.run(command, check=True, **options))[1]


def first_answer():
    """the whole process, with an empty cache of compiled code, as the median of {RUNS} runs.
    metabench has one.
    """
    found, scores = {}, np.random.default_rng(0).integers(2, size=(2, 10_000))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        jirt.Responses.from_array(scores, subjects="ab").to_long().to_csv("pair.csv", index=False)
        for name, arguments in COMMANDS.items():
            runs = 1 if "metabench" in name else RUNS
            seconds = statistics.median(whole_process(arguments) for _ in range(runs))
            size = f"{Path(REPORT[1]).stat().st_size / 1e6:.1f}" if REPORT[0] in arguments else ""
            found[name] = {"Seconds": f"{seconds:.1f}", "Report, MB": size}
    return pd.DataFrame(found).T


def peak_gigabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def measured(call, warm_runs):
    """A row of times and memory, and the call's result."""
    result, cold = timed(call)
    warm = [timed(call)[1] for _ in range(warm_runs)]
    warm = f"{statistics.median(warm):.2f}" if warm else ""
    return {
        "Cold, s": f"{cold:.1f}",
        "Warm, s": warm,
        "Peak, GB": f"{peak_gigabytes():.1f}",
    }, result


def on_standard_matrix(method, warm_runs):
    scores, _ = yardstick.simulate()
    if method == "lbfgsb":
        row, chances = measured(lambda: yardstick.lbfgsb(scores), warm_runs)
    else:
        data = jirt.Responses.from_array(scores)
        row, result = measured(lambda: getattr(jirt, method)(data), warm_runs)
        chances = result.predict().to_numpy()
    seen = ~np.isnan(scores)
    return row | {"Training log loss": f"{yardstick.log_loss(scores[seen], chances[seen]):.4f}"}


def on_huge_table(method, subjects, items, missing):
    data, _ = jirt.simulate("2pl", subjects=subjects, items=items, missing=missing)
    return measured(lambda: getattr(jirt, method)(data), 0)[0]


def large():
    """simulated 2PL tables, of 2,000 x 10,000 with 10% missing unless stated. `fit` is the whole
    posterior, with 1,000 draws; the rest are point estimates. Memory includes the simulation's.
    """
    cases = {  # The warm runs are enough for their median to outlast a burst of other work.
        "`fit`": (on_standard_matrix, "fit", 3),
        "`estimate`": (on_standard_matrix, "estimate", 21),
        "`cbmm`": (on_standard_matrix, "cbmm", 11),
        "SciPy's L-BFGS-B": (on_standard_matrix, "lbfgsb", 0),
        "`estimate`, 10,000 x 100,000": (on_huge_table, "estimate", 10_000, 100_000, 0.1),
        "`fit`, 50,000 x 50,000 with 99.8% missing": (on_huge_table, "fit", 50_000, 50_000, 0.998),
    }
    return pd.DataFrame([in_fresh_process(*x) for x in cases.values()], list(cases))


def cold_fit(subjects, items, backend):
    data = jirt.Responses.from_array(yardstick.simulate(subjects, items)[0])
    return timed(lambda: jirt.fit(data, backend=backend))[1]


def backends():
    """a cold `fit` of a million cells takes {small[0]:.1f} s in NumPy and {small[1]:.1f} s in JAX.
    One of ten million, where the default changes over, takes {large[0]:.1f} s and {large[1]:.1f} s.
    """
    shapes = {"small": (500, 2000), "large": (1000, 10_000)}
    return {
        k: [in_fresh_process(cold_fit, *x, y) for y in ("numpy", "jax")] for k, x in shapes.items()
    }


def sampled():
    data = jirt.Responses.from_wide(yardstick.load("math500"))
    post, seconds = timed(lambda: jirt.fit(data, method="nuts"))
    exact, quick = post.summary(), jirt.fit(data).summary()
    gap = ((quick["mean"] - exact["mean"]) / exact["sd"]).abs().quantile(0.95)
    return {"seconds": seconds, "gap": gap, "ratio": (quick["sd"] / exact["sd"]).median()}


def nuts():
    """NUTS takes {seconds:.0f} s on math500, cold. Of the default fit's abilities, 95% are within
    {gap:.2f} SD of its own, and their SDs are {ratio:.2f} times as large at the median.
    """
    return in_fresh_process(sampled)


def write_long_table(path, subjects=1000, items=10_000):
    names = [f"org/model-{k}" for k in range(subjects)], [f"question_{k}" for k in range(items)]
    index = pd.MultiIndex.from_product(names, names=["model", "item"])
    scores = np.random.default_rng(0).integers(2, size=len(index))
    pd.DataFrame({"score": scores}, index).to_csv(path)


def read_by(reader, path):
    return timed(lambda: reader(path).shape)[1], peak_gigabytes()


def reading():
    """`jirt.read` takes {jirt[0]:.1f} s and {jirt[1]:.1f} GB for a CSV of 10 million rows, and
    `pandas.read_csv` {pandas[0]:.1f} s.
    """
    with tempfile.TemporaryDirectory() as folder:
        path, readers = Path(folder, "long.csv"), {"jirt": jirt.read, "pandas": pd.read_csv}
        in_fresh_process(write_long_table, path)  # A child's peak memory starts from its parent's.
        return {name: in_fresh_process(read_by, x, path) for name, x in readers.items()}


if __name__ == "__main__":
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    print_section("Speed", first_answer, large, backends, nuts, reading)
