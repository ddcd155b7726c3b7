"""What the benchmarks share: the public data, stopwatches, and printing a section of the page.

Each script prints one section of docs/performance.md, from its studies. A study's docstring is its
text there. One that returns a frame prints a table under that text. One that returns a dict prints
a bullet, whose fields are filled from the dict. Either may use the script's constants as fields.
"""

import argparse
import importlib
import multiprocessing
import os
import sys
import textwrap
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

import jirt

SHARED = Path(os.environ.get("JIRT_SHARED", Path(__file__).resolve().parents[2] / "shared"))
DATA, SEED, WIDTH = SHARED / "data", 2026, 130

if not (SHARED / "yardstick.py").exists():
    print(f"Skipped: {SHARED} has no yardstick.py; set JIRT_SHARED to the folder that does.")
    sys.exit(0)
sys.path.append(str(SHARED))
yardstick = importlib.import_module("yardstick")  # the sets by name, the split and the baselines
warnings.simplefilter("ignore", jirt.FitWarning)


def csv(name, index=0):
    return pd.read_csv(DATA / name, index_col=index)


def fitted(frame, model=None, **options):
    return jirt.fit(jirt.Responses.from_wide(frame), model, **options)


def with_benchmarks(frame):
    """The public sets' item ids are the benchmark, a dot and a number."""
    labels = frame.columns.to_series().str.rpartition(".")[0].rename("benchmark")
    return jirt.Responses.from_wide(frame).annotate(items=labels)


def folds(count, number, seed=0):
    """For each fold, a mask of what it hides."""
    return np.random.default_rng(seed).permutation(count) % number == np.arange(number)[:, None]


def standardised(values):
    return (values - values.mean()) / values.std()


def inside(truth, table, prefix=""):
    """Whether each true value lies between the columns `lower` and `upper`."""
    return (table[f"{prefix}lower"] <= truth) & (truth <= table[f"{prefix}upper"])


def auroc(truth, score):
    truth, score = np.ravel(truth), np.ravel(score)
    return mannwhitneyu(score[truth], score[~truth]).statistic / truth.sum() / (~truth).sum()


def span(values, style):
    """The least and the greatest, as text."""
    ends = (format(x, style) for x in (np.min(values), np.max(values)))
    return " to ".join(dict.fromkeys(ends))


def timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def in_fresh_process(function, *arguments):
    """So that the first call is cold, and the peak memory its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def name_of(study):
    return study.__name__.replace("_", "-")


def markdown(study, found):
    is_table, script = isinstance(found, pd.DataFrame), Path(study.__code__.co_filename).name
    text = study.__doc__.format_map(study.__globals__ | ({} if is_table else found))
    text = f"`{script} {name_of(study)}`: {' '.join(text.split())}"
    indents = {} if is_table else {"initial_indent": "- ", "subsequent_indent": "  "}
    text = textwrap.fill(text, WIDTH, break_on_hyphens=False, **indents)
    if not is_table:
        return text
    rows = [("", *found.columns), ["---"] * (found.shape[1] + 1), *found.fillna("").itertuples()]
    lines = (f"| {' | '.join(map(str, x))} |".replace("  ", " ") for x in rows)
    return "\n".join([text, "", *lines, ""])


def print_section(title, *studies):
    """Run the studies that the command line names, or all. List those with tables first."""
    by_name = {name_of(x): x for x in studies}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("study", nargs="*", help=f"any of {', '.join(by_name)}; by default, all")
    asked = parser.parse_args().study or by_name
    if unknown := [x for x in asked if x not in by_name]:
        parser.error(f"there is no study {unknown[0]!r}; choose from {', '.join(by_name)}")
    print(f"## {title}\n")
    for name in asked:
        print(markdown(by_name[name], by_name[name]()), flush=True)
