import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

from jirt.posterior import mixing as module
from jirt.posterior.arviz_adapter import import_arviz
from jirt.posterior.mixing import mixing


def chains(shape):
    rng = np.random.default_rng(0)

    def autoregressive(weight):
        return lfilter([1], [1, -weight], rng.normal(size=shape))

    stuck, wide = autoregressive(0.3), autoregressive(0)
    stuck[0] = 0.4
    wide[0] *= 4
    return {
        "autocorrelated": autoregressive(0.95),
        "antithetic": autoregressive(-0.7),
        "heavy-tailed": rng.standard_cauchy(shape).astype(np.float32),
        "tied": np.round(autoregressive(0.5)),
        "offset": 1e9 + autoregressive(0.5),
        "wide": wide,
    } | ({"stuck": stuck} if shape[0] > 1 else {})


@pytest.mark.parametrize("shape", [(4, 500), (3, 101), (2, 8), (1, 200)])
def test_mixing_agrees_with_arviz(shape):
    arviz, values = import_arviz(), chains(shape)
    for name, found in mixing(values).items():
        draws = values[name]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            bulk = arviz.ess(draws, method="bulk")
            tail = arviz.ess(draws, method="tail", prob=(0.05, 0.95))
            assert found["ess_bulk"] == pytest.approx(float(bulk), rel=1e-3), name
            assert found["ess_tail"] == pytest.approx(float(tail), rel=1e-3), name
            if shape[0] > 1:  # ArviZ declines one chain.
                assert found["rhat"] == pytest.approx(float(arviz.rhat(draws)), abs=1e-5), name


def test_one_chain_is_judged_by_its_halves():
    steady = np.random.default_rng(0).normal(size=(1, 400))
    found = mixing({"steady": steady, "drifting": steady + np.linspace(0, 5, 400)})
    assert found["steady"]["rhat"] < 1.02 and found["drifting"]["rhat"] > 1.3


def test_the_worst_unit_is_reported_across_chunks(monkeypatch):
    monkeypatch.setattr(module, "_CHUNK_VALUES", 4 * 200)
    values = dict(list(chains((2, 100)).items())[:6])
    values = {name: draws.astype(float) for name, draws in values.items()}
    each = mixing(values).values()
    found = mixing({"all": np.stack(list(values.values()), axis=-1).reshape(2, 100, 2, 3)})["all"]
    for key, worst in (("rhat", max), ("ess_bulk", min), ("ess_tail", min)):
        assert found[key] == pytest.approx(worst(one[key] for one in each), rel=1e-5)


def test_what_cannot_be_judged_is_nan():
    still, broken = np.random.default_rng(0).normal(size=(2, 2, 50, 3))
    still[..., 1], broken[0, 0, 0] = 0.3, np.nan
    values = {"still": still, "broken": broken, "short": broken[:, 1:4], "empty": still[..., :0]}
    assert np.isnan([list(found.values()) for found in mixing(values).values()]).all()
