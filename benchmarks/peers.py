"""Time and held-out log loss against py-irt, girth and both mirts, where they are installed.

python benchmarks/peers.py [SECONDS [SET...]]

PEER_PYTHON names a Python that has py-irt, girth or PyPI's mirt, and RSCRIPT an Rscript that has
R's. Each fits a 2PL with its default settings, less any standard errors. R's mirt refuses items
whose answers are all alike, so no peer sees those, and their smoothed mean stands in; as does the
item's mean for a prediction that is NaN.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from common import held_out_loss, in_fresh_process, machine, row, table, timed, yardstick

import jirt

HERE = Path(__file__).parent
PYTHON, RSCRIPT = (
    os.environ.get("PEER_PYTHON", sys.executable),
    os.environ.get("RSCRIPT", "Rscript"),
)
# For each: a command that shows whether it is installed, and one that fits.
PEERS = {
    "py-irt": ([PYTHON, "-c", "import py_irt"], [PYTHON, HERE / "peer_fit.py", "py-irt"]),
    "girth": ([PYTHON, "-c", "import girth"], [PYTHON, HERE / "peer_fit.py", "girth"]),
    "PyPI's mirt": ([PYTHON, "-c", "import mirt"], [PYTHON, HERE / "peer_fit.py", "mirt"]),
    "R's mirt": ([RSCRIPT, "-e", "library(mirt)"], [RSCRIPT, HERE / "peer_fit.R"]),
}


def split(name):
    frame = yardstick().load(name)
    return frame, *yardstick().hold_out(frame)


def ours(name):
    warnings.simplefilter("ignore", jirt.FitWarning)
    frame, train, hidden = split(name)
    data, fit = jirt.Responses.from_wide(train), jirt.fit  # Imports are not timed, for any tool.
    (_, cold), (post, warm) = (timed(lambda: fit(data)) for _ in range(2))
    return f"{held_out_loss(post, frame, hidden):.4f}, {cold:.2f} s cold, {warm:.2f} warm"


def theirs(command, name, patience):
    frame, train, hidden = split(name)
    varied, means = (train.nunique() > 1).to_numpy(), (train.sum() + 0.5) / (train.count() + 1)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "training.csv"), Path(folder, "predicted.csv")
        train.loc[:, varied].to_csv(source, header=False, index=False, float_format="%g")
        try:
            done = subprocess.run([*command, source, target], capture_output=True, timeout=patience)
        except subprocess.TimeoutExpired:
            return f"over {patience} s"
        if done.returncode:
            print(done.stderr.decode()[-400:], file=sys.stderr)
            return "failed"
        predicted = np.full(frame.shape, np.nan)
        predicted[:, varied] = np.genfromtxt(target, delimiter=",")
    lost = np.isnan(predicted[:, varied]).mean()
    predicted = np.where(np.isnan(predicted), means.to_numpy(), predicted)
    loss = yardstick().log_loss(frame.to_numpy()[hidden], predicted[hidden])
    return f"{loss:.4f}, {float(done.stdout.split()[-1]):.2f} s" + f", {lost:.0%} NaN" * bool(lost)


def installed(probe):
    return shutil.which(probe[0]) and not subprocess.run(probe, capture_output=True).returncode


def main(patience=300, *names):
    peers = {name: command for name, (probe, command) in PEERS.items() if installed(probe)}
    print(f"{machine()}; not installed: {', '.join(sorted({*PEERS} - {*peers})) or 'none'}")
    table(" | ".join(["Set", "jirt", *peers]))
    for name in names or yardstick().BINARY_SETS:
        own = in_fresh_process(ours, name)
        row(name, own, *(theirs(x, name, int(patience)) for x in peers.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
