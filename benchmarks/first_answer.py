"""The time to a first answer, and where compiling begins to pay.

python benchmarks/first_answer.py [commands] [break-even] [memory]

Each command is a new process with an empty cache of compiled code. T is the time of
``python -c "import jax, pandas"``, taken in turn with the commands.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pandas as pd
from common import SHARED, in_fresh_process, machine, row, table, timed, yardstick

import jirt

DATA, RUNS = SHARED / "data", 3
MATH500 = DATA / "math500/cbmm_math500.csv.gz"


def seconds(folder, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        options = {"cwd": folder, "env": os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}}
        command = [sys.executable, *map(str, arguments)]
        return timed(lambda: subprocess.run(command, check=True, capture_output=True, **options))[1]


def commands():
    contests = [
        pd.read_csv(DATA / f"math500/lart_{name}_accuracy.csv.gz", index_col=0)
        .rename_axis(index="subject", columns="item")
        .add_prefix(f"{name}.")
        .stack()
        .reset_index(name="score")
        .assign(benchmark=name)
        for name in ("aime24", "aime25", "amc23", "math500")
    ]
    fits = {
        "math500, 2PL": [MATH500],
        "The same with `--report`": [MATH500, "--report", "report.html"],
        "wildbench, graded": ["wildbench.csv", "--model", "graded"],
        "alpaca_eval, LEGO-CM": [DATA / "alpaca_eval/v2_p_win.csv.gz", "--model", "lego-cm"],
        "Four maths contests, LEGO-MB": ["contests.csv", "--model", "lego-mb"],
        "llmfao, Bradley-Terry": [
            DATA / "llmfao/crowd-comparisons.csv.gz",
            "--model",
            "bradley-terry",
        ],
        "epoch, LEGO-CM, sampled": [
            DATA / "epoch/scores.csv",
            "--item",
            "benchmark",
            "--model",
            "lego-cm",
        ],
        "Science, graded, sampled": ["science.csv", "--model", "graded"],
    }
    table("`jirt fit` on | Seconds | T, s | Ratio")
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(contests).to_csv(Path(folder, "contests.csv"), index=False)
        judged = pd.read_csv(DATA / "wildbench/scores_long.csv.gz")[["model", "item", "score"]]
        judged.drop_duplicates(["model", "item"]).to_csv(Path(folder, "wildbench.csv"), index=False)
        science = pd.read_csv(DATA / "classic/science.csv").rename(index="s{}".format)
        science.rename_axis("subject").to_csv(Path(folder, "science.csv"))
        for name, arguments in fits.items():
            calls = ["-m", "jirt", "fit", *arguments], ["-c", "import jax, pandas"]
            runs = [[seconds(folder, *x) for x in calls] for _ in range(RUNS)]
            own, unit = map(statistics.median, zip(*runs, strict=True))
            row(name, f"{own:.2f}", f"{unit:.2f}", f"{own / unit:.2f}")


def first_fit(subjects, items, backend):
    data = jirt.Responses.from_array(yardstick().simulate(subjects, items)[0])
    return timed(lambda: jirt.fit(data, backend=backend))[1]


def break_even():
    table("Cells | NumPy, s | JAX, s")
    for shape in [(500, 2000), (1000, 10_000), (2000, 10_000), (2000, 25_000)]:
        times = (in_fresh_process(first_fit, *shape, x) for x in ("numpy", "jax"))
        row("{:,} x {:,}".format(*shape), *(f"{x:.1f}" for x in times))


def resident_after(backend):
    """In GB, on Linux."""
    warnings.simplefilter("ignore", jirt.FitWarning)
    found = []
    for k in range(60):
        scores = yardstick().simulate(20 + k * 37 % 60 * 2, 100 + k * 23 % 60 * 10, seed=k)[0]
        jirt.rank(jirt.fit(jirt.Responses.from_array(scores), backend=backend))
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        found.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e9)
    return found[4], found[29], found[59]


def memory():
    table("Resident GB, in tables of different shapes | After 5 | After 30 | After 60")
    for backend in ("auto", "jax"):
        row(backend, *(f"{x:.2f}" for x in in_fresh_process(resident_after, backend)))


if __name__ == "__main__":
    yardstick()
    for study in sys.argv[1:] or ["commands", "break-even", "memory"]:
        globals()[study.replace("-", "_")]()
    print(f"\nOn {machine()}")
