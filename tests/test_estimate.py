import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import jirt
from jirt.data.responses import parts_of
from jirt.inference.joint_mode import binary_mm
from jirt.inference.tiling import tiles
from jirt.models.registry import MODELS


def scipy_optimum(scores, trials, free_slopes):
    """The documented loss, minimised in float64. Return it and the fitted probabilities."""
    n, j = scores.shape
    right, wrong = np.nan_to_num(scores) * trials, np.nan_to_num(1 - scores) * trials

    def logits(x):
        return np.outer(x[:n], x[n : n + j]) + x[n + j :]

    def objective(x):
        (ability, slope, intercept), logit = np.split(x, [n, n + j]), logits(x)
        loss = -(right * log_expit(logit) + wrong * log_expit(-logit)).sum()
        loss += (ability @ ability + 4 * (slope - 1) @ (slope - 1) + intercept @ intercept / 9) / 2
        pull = (right + wrong) * expit(logit) - right
        by_slope = (ability @ pull + 4 * (slope - 1)) * free_slopes
        return loss, np.r_[pull @ slope + ability, by_slope, pull.sum(0) + intercept / 9]

    start = np.r_[np.nanmean(scores, 1) - 0.5, np.ones(j), np.zeros(j)]
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-14})
    return best.fun, expit(logits(best.x))


@pytest.mark.parametrize("name", ["1pl", "2pl"])
@pytest.mark.parametrize("trials", [1, 5])
def test_it_reaches_the_optimum_that_scipy_finds(name, trials, monkeypatch):
    monkeypatch.setattr(tiles, "tile_cells", lambda: 1)  # several tiles, the last one padded
    data, _ = jirt.simulate(name, subjects=30, items=100, missing=0.2, trials=trials)
    loss, probabilities = scipy_optimum(data.to_wide().to_numpy(), trials, name == "2pl")
    point = jirt.estimate(data, MODELS[name](repeats="independent"))
    assert point.converged
    assert len(point.loss) < 20
    assert point.loss[-1] == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(point.predict(), probabilities, atol=2e-3)
    items = point.items
    logit = np.outer(point.subjects["ability"], items["discrimination"]) + items["intercept"].values
    np.testing.assert_allclose(expit(logit), probabilities, atol=2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_safe_sweep_never_raises_the_loss(seed):
    """From a wild start, where the fast sweep does, and without the solver's guard."""
    rng = np.random.default_rng(seed)
    data, _ = jirt.simulate("2pl", subjects=30, items=100, missing=0.3, seed=seed)
    cells, sweep = (
        tiles.make_tiles(parts_of(data).cells),
        jax.jit(binary_mm.sweep, static_argnums=0),
    )
    point = jax.device_put(
        binary_mm.Point(np.c_[rng.normal(0, 5, 30), np.ones(30)], rng.normal(0, 5, (100, 2)))
    )
    losses, real = [], (jnp.ones(30, bool), jnp.ones(100, bool))
    for _ in range(12):
        loss, point = sweep(True, cells, real, jnp.array([[4, 1 / 9]]), point, True, 1.0)
        losses.append(np.concatenate(loss, dtype=float).sum())
    assert (np.diff(losses) < 0).all()


def test_it_recovers_from_steps_that_overshoot():
    # Perfectly ordered answers with many trials: the local curvature is nearly 0 everywhere.
    scores = (np.arange(30)[:, None] > np.linspace(0, 29, 100)).astype(float)
    frame = jirt.Responses.from_array(scores).to_long().assign(trials=50)
    point = jirt.estimate(jirt.Responses.from_long(frame), MODELS["2pl"](repeats="independent"))
    assert point.converged
    assert point.loss[-1] == pytest.approx(scipy_optimum(scores, 50, True)[0], rel=1e-4)


def test_stopping_early_is_reported(data):
    with pytest.warns(
        jirt.FitWarning, match="After 2 sweeps the estimate was still moving"
    ) as caught:
        point = jirt.estimate(data, max_sweeps=2)
    assert caught[0].filename == __file__
    assert not point.converged
    assert point.diagnostics["warnings"] == [str(caught[0].message)]
    assert "NOT converged" in repr(point)


def test_a_few_items_do_not_hand_one_of_them_all_the_slope():
    data, _ = jirt.simulate("1pl", subjects=3000, items=4)
    slopes = jirt.estimate(data).items["discrimination"]
    assert slopes.max() / slopes.min() < 1.5


def test_new_data_and_tolerance_compile_nothing_new(data):
    jirt.estimate(data, backend="jax")
    compiled = binary_mm.solve.compiled()._cache_size()
    other, _ = jirt.simulate("2pl", subjects=25, items=125, seed=9)
    jirt.estimate(
        other, jirt.models.TwoPL(slope_spread=0.7), tol=1e-5, max_sweeps=90, backend="jax"
    )
    assert binary_mm.solve.compiled()._cache_size() == compiled
