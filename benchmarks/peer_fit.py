"""One fit by a peer, for peers.py. It needs no jirt, so that it can have its own Python.

python benchmarks/peer_fit.py PEER TRAINING.csv PREDICTED.csv
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit


def py_irt():
    from py_irt.config import IrtConfig
    from py_irt.dataset import Dataset
    from py_irt.training import IrtModelTrainer

    def fit(scores):
        config = IrtConfig(model_type="2pl", priors="hierarchical", seed=0)
        frame = pd.DataFrame(scores).rename(columns=str)
        trainer = IrtModelTrainer(
            data_path=None, config=config, dataset=Dataset.from_pandas(frame), verbose=False
        )
        trainer.train()
        return [np.array(trainer.best_params[x]) for x in ("ability", "disc", "diff")]

    return fit


def girth():
    from girth import INVALID_RESPONSE, twopl_mml

    def fit(scores):
        found = twopl_mml(np.nan_to_num(scores.T, nan=INVALID_RESPONSE).astype(int))
        return [found[x] for x in ("Ability", "Discrimination", "Difficulty")]

    return fit


def pypi_mirt():
    from mirt import fit_mirt, fscores

    def fit(scores):
        answers = np.nan_to_num(scores, nan=-1).astype(int)
        found = fit_mirt(answers, "2PL", compute_standard_errors=False)
        items = found.model.parameters
        return fscores(found, answers).theta.ravel(), items["discrimination"], items["difficulty"]

    return fit


if __name__ == "__main__":
    peer, source, target = sys.argv[1:]
    peers = {"py-irt": py_irt, "girth": girth, "mirt": pypi_mirt}
    fit, scores = peers[peer](), np.genfromtxt(source, delimiter=",")
    began = time.perf_counter()
    ability, slope, difficulty = fit(scores)
    seconds = time.perf_counter() - began
    np.savetxt(target, expit(slope * (ability[:, None] - difficulty)), "%.6g", ",")
    print(f"\n{seconds}")
