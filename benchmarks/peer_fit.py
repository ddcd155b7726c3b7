"""One fit by a peer, for rivals.py. It needs no jirt, so that it can have its own Python.

python benchmarks/peer_fit.py PEER TRAINING.csv PREDICTED.csv
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit


def py_irt(scores):
    from py_irt.config import IrtConfig
    from py_irt.dataset import Dataset
    from py_irt.training import IrtModelTrainer

    config = IrtConfig(model_type="2pl", priors="hierarchical", seed=0)
    dataset = Dataset.from_pandas(pd.DataFrame(scores).rename(columns=str))
    trainer = IrtModelTrainer(data_path=None, config=config, dataset=dataset, verbose=False)
    trainer.train()
    return [np.array(trainer.best_params[x]) for x in ("ability", "disc", "diff")]


def pypi_mirt(scores):
    from mirt import fit_mirt, fscores

    answers = np.nan_to_num(scores, nan=-1).astype(int)
    found = fit_mirt(answers, "2PL", compute_standard_errors=False)
    items = found.model.parameters
    return fscores(found, answers).theta.ravel(), items["discrimination"], items["difficulty"]


if __name__ == "__main__":
    peer, source, target = sys.argv[1:]
    fit = {"py-irt": py_irt, "mirt": pypi_mirt}[peer]
    ability, slope, difficulty = fit(np.genfromtxt(source, delimiter=","))
    np.savetxt(target, expit(slope * (ability[:, None] - difficulty)), "%.6g", ",")
