"""What one would do without jirt: plain regressions, and other tools where they are installed.

PEER_PYTHON names a Python that has py-irt or PyPI's mirt, and RSCRIPT an Rscript that has R's mirt.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import expit

HERE, PATIENCE = Path(__file__).parent, 120  # seconds
PYTHON = os.environ.get("PEER_PYTHON", sys.executable)
RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
# For each: a command that shows whether it is installed, and one that fits.
PEERS = {
    "PyPI's mirt": ([PYTHON, "-c", "import mirt"], [PYTHON, HERE / "peer_fit.py", "mirt"]),
    "py-irt": ([PYTHON, "-c", "import py_irt"], [PYTHON, HERE / "peer_fit.py", "py-irt"]),
    "R's mirt": ([RSCRIPT, "-e", "library(mirt)"], [RSCRIPT, HERE / "peer_fit.R"]),
}


def installed_peers():
    return {
        name: command
        for name, (probe, command) in PEERS.items()
        if shutil.which(probe[0]) and not subprocess.run(probe, capture_output=True).returncode
    }


def by_peer(command, train):
    """Every cell's chance by a peer's 2PL, or None where it gives nothing in time.

    R's mirt refuses items whose answers are all alike, so no peer sees those. Their smoothed mean
    stands in, as it does for any other prediction that is NaN.
    """
    varied, means = (train.nunique() > 1).to_numpy(), (train.sum() + 0.5) / (train.count() + 1)
    predicted = np.full(train.shape, np.nan)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "training.csv"), Path(folder, "predicted.csv")
        train.loc[:, varied].to_csv(source, header=False, index=False, float_format="%g")
        try:
            done = subprocess.run([*command, source, target], capture_output=True, timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            return None
        if done.returncode:
            print(done.stderr.decode()[-400:], file=sys.stderr)
            return None
        predicted[:, varied] = np.genfromtxt(target, delimiter=",")
    is_lost = np.isnan(predicted)
    return None if is_lost.all() else np.where(is_lost, means.to_numpy(), predicted)


def ridge(features, target, new):
    """Predictions for the `new` features, with a penalty chosen by leave-one-out."""
    centre, level = features.mean(0), target.mean()
    left, sizes, right = np.linalg.svd(features - centre, full_matrices=False)
    along = left.T @ (target - level)

    def left_out_error(penalty):
        kept = sizes**2 / (sizes**2 + penalty)
        leverage = left**2 @ kept + 1 / len(target)
        return np.mean(((target - level - left @ (kept * along)) / (1 - leverage)) ** 2)

    penalty = min(np.logspace(-2, 4, 25), key=left_out_error)
    return level + (new - centre) @ right.T @ (sizes / (sizes**2 + penalty) * along)


def sigmoid_index(frame):
    """Abilities and predictions: least squares on ``sigmoid(slope * (ability - difficulty))``."""
    (subjects, items), (row, column) = frame.shape, np.nonzero(frame.notna().to_numpy())
    scores, cell = frame.to_numpy()[row, column], np.arange(len(row))
    start = np.r_[np.zeros(subjects + items), np.ones(items)]
    penalty = np.sqrt(0.1 / len(start))

    def residuals(x):
        ability, difficulty, slope = np.split(x, [subjects, subjects + items])
        fitted = expit(slope[column] * (ability[row] - difficulty[column]))
        return np.r_[fitted - scores, penalty * (x - start)]

    def jacobian(x):
        ability, difficulty, slope = np.split(x, [subjects, subjects + items])
        gap = ability[row] - difficulty[column]
        rise = expit(slope[column] * gap) * expit(-slope[column] * gap)
        found = np.zeros((len(row), len(x)))
        found[cell, row] = rise * slope[column]
        found[cell, subjects + column] = -rise * slope[column]
        found[cell, subjects + items + column] = rise * gap
        return np.r_[found, penalty * np.eye(len(x))]

    best = least_squares(residuals, start, jacobian, ftol=1e-5).x
    ability, difficulty, slope = np.split(best, [subjects, subjects + items])
    return pd.Series(ability, frame.index), expit(slope * (ability[:, None] - difficulty))


def logistic_horizons(data):
    """Log 50% horizons, by a regression for each subject that takes the tasks as independent."""
    found, logs = {}, np.log(data.item_metadata["minutes"])
    for subject, scores in data.to_wide().iterrows():
        y = scores.dropna()
        x, beta = np.column_stack([np.ones(len(y)), logs[y.index]]), np.zeros(2)
        for _ in range(30):
            p = expit(x @ beta)
            information = (x.T * p * (1 - p)) @ x + 1e-3 * np.eye(2)
            beta += np.linalg.solve(information, x.T @ (y.to_numpy() - p) - 1e-3 * beta)
        at = np.array([1, -beta[0] / beta[1]])
        error = 1.96 * np.sqrt(at @ np.linalg.solve(information, at)) / abs(beta[1])
        found[subject] = at[1], at[1] - error, at[1] + error
    return pd.DataFrame(found, ["horizon", "lower", "upper"]).T
