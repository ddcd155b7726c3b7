import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jirt
from jirt.models import TwoPL
from jirt.models.gaussians import cholesky, inverse, inverse_root
from jirt.models.standardise import standardise


def logits(values):
    general = values["ability"][:, :, None] * values["discrimination"][:, None]
    return general + values["intercept"][:, None] + values["factor"] @ values["loading"].mT


def as_values(traits, loadings, intercept):
    values = {"ability": traits[..., 0], "factor": traits[..., 1:], "intercept": intercept}
    return values | {"discrimination": loadings[..., 0], "loading": loadings[..., 1:]}


@given(st.integers(2, 5), st.integers(0, 2**16))
def test_orientation_undoes_any_change_of_axes(dims, seed):
    rng = np.random.default_rng(seed)
    traits, loadings = rng.gamma(2, size=(20, dims)), rng.normal(0.5, 1, (30, dims))
    intercept, shift = rng.normal(size=30), rng.normal(size=(4, 1, dims))
    mixing = np.linalg.qr(rng.normal(size=(4, dims, dims)))[0] * rng.uniform(0.5, 2, (4, 1, dims))
    raw = as_values(
        (traits + shift) @ mixing,
        loadings @ np.linalg.inv(mixing).mT,
        intercept - (shift @ loadings.T)[:, 0],
    )
    found = standardise(TwoPL(dims=dims), raw)
    np.testing.assert_allclose(logits(found), logits(raw), atol=1e-8)
    for draws in found.values():
        np.testing.assert_allclose(draws, draws[[0] * 4], atol=1e-6)

    # The score rises along ability alone, for normally spread subjects.
    crowd = rng.normal(size=(20_000, dims))
    crowd = np.vstack([crowd, -crowd])
    slopes = np.c_[found["discrimination"][0], found["loading"][0]]
    scores = (1 / (1 + np.exp(-crowd @ slopes.T - found["intercept"][0][None]))).mean(1)
    rise = np.linalg.lstsq(crowd, scores)[0]
    assert rise[0] > 0.99 * np.linalg.norm(rise)
    both = np.c_[found["ability"][0], found["factor"][0]]
    np.testing.assert_allclose(np.cov(both.T, bias=True), np.eye(dims), atol=1e-8)
    assert (np.diff((found["loading"][0] ** 2).sum(0)) <= 0).all()


@pytest.mark.parametrize("size", [1, 2, 3, 9])
def test_the_small_matrix_routines_match_lapack(size):
    factors = np.random.default_rng(0).normal(size=(7, size, 3 * size)).astype(np.float32)
    matrices = factors @ factors.mT + np.eye(size, dtype=np.float32)
    root = np.linalg.cholesky(matrices)
    np.testing.assert_allclose(inverse(matrices), np.linalg.inv(matrices), atol=1e-5)
    np.testing.assert_allclose(cholesky(matrices), root, atol=1e-5)
    np.testing.assert_allclose(inverse_root(matrices), np.linalg.inv(root), atol=1e-5)
    assert np.isnan(inverse_root(-matrices)[:, 0, 0]).all()


@pytest.mark.slow
def test_auto_finds_the_dimensions_and_stable_factors():
    data, truth = jirt.simulate(TwoPL(dims=3), subjects=150, items=300)
    post = jirt.fit(data, TwoPL(dims="auto"))
    assert post.model == TwoPL(dims=3)
    assert post.draws["factor"].dims == ("chain", "draw", "subject", "dim")
    assert post.summary()["mean"].corr(data.to_wide().mean(axis=1)) > 0.98
    factors = post.summary("factor")["mean"].unstack("dim")
    other = jirt.fit(data, post.model, seed=1).summary("factor")["mean"].unstack("dim")
    for dim in (2, 3):
        assert abs(factors[dim].corr(truth["factor"].sel(dim=dim).to_series())) > 0.9
        assert factors[dim].corr(other[dim]) > 0.999

    one, _ = jirt.simulate("2pl", subjects=150, items=300)
    assert jirt.estimate(one, TwoPL(dims="auto")).model == TwoPL()


@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
@pytest.mark.slow
def test_three_subjects_items_and_chains_keep_their_axes():
    data = jirt.Responses.from_array([[1, 1, 1], [1, 0, 0], [0, 0, 0]], items=list("abc"))
    post = jirt.fit(data, TwoPL(dims=2), method="nuts", chains=3, warmup=100, draws=100)
    assert dict(post.draws["loading"].sizes) == {"chain": 3, "draw": 100, "item": 3, "dim": 1}
    assert jirt.rank(post).table.index.tolist() == ["0", "1", "2"]
    assert post.summary("intercept")["mean"].idxmax() == "a"
    values = post._record.pooled()
    np.testing.assert_allclose(
        post.predict(), (1 / (1 + np.exp(-logits(values)))).mean(0), atol=1e-5
    )
