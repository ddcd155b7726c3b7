import jax
import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.special import expit, log_expit

import jirt
from jirt.data.responses import parts_of
from jirt.inference.joint_mode import cbmm
from jirt.inference.tiling import tiles
from jirt.inference.tiling.placement import Placement
from jirt.inference.tiling.table import Table

SUBJECTS, ITEMS = 300, 400


def naive_cbmm(signs, factors, loadings, offsets, temperature, sweeps):
    """The paper's updates, one row at a time. Return the loss and X at each sweep."""
    seen, path = signs != 0, []
    for _ in range(sweeps):
        x = factors @ loadings.T + offsets
        path.append((-log_expit(signs * x / temperature)[seen].sum(), x))
        z = x + 4 * temperature * signs * expit(-signs * x / temperature)
        for j, rows in enumerate(seen.T):
            loadings[j] = nnls(factors[rows], z[rows, j] - offsets[j])[0]
            offsets[j] = np.mean(z[rows, j] - factors[rows] @ loadings[j])
        for i, columns in enumerate(seen):
            factors[i] = np.linalg.lstsq(loadings[columns], (z[i] - offsets)[columns])[0]
    return path


def paper_matrix(point):
    factors, loadings = point.subjects.filter(like="factor_"), point.items.filter(like="loading_")
    return factors.to_numpy() @ loadings.to_numpy().T + point.items["offset"].to_numpy()


@pytest.mark.parametrize(("dims", "temperature"), [(1, 1.0), (1, 0.4), (3, 2.5)])
def test_it_follows_a_naive_twin(data, dims, temperature, monkeypatch):
    monkeypatch.setattr(tiles, "tile_cells", lambda: 1)  # several tiles, the last one padded
    table = Table(parts_of(data).cells, Placement())
    start = cbmm.start(table.tiles, len(table.real[1]), dims)
    subjects, items = (table.get(side, x).astype(float) for side, x in enumerate(start))
    signs, items = np.nan_to_num(2 * data.to_wide().to_numpy() - 1), temperature * items
    path = naive_cbmm(signs, subjects[:, :-1], items[:, :-1], items[:, -1], temperature, 8)
    with pytest.warns(jirt.FitWarning, match="After 8 sweeps the estimate was still moving"):
        point = jirt.cbmm(data, dims=dims, temperature=temperature, max_sweeps=8)
    assert not point.converged
    np.testing.assert_allclose(point.loss, [loss for loss, _ in path], rtol=1e-4)
    np.testing.assert_allclose(paper_matrix(point), path[-1][1], atol=0.01)
    np.testing.assert_allclose(point.predict(), expit(path[-1][1] / temperature), atol=0.002)


@pytest.mark.parametrize("seed", range(4))
def test_the_algorithm_itself_never_raises_the_loss(seed):
    """From a wild start, and without the solver's guard against rounding."""
    rng = np.random.default_rng(seed)
    data, _ = jirt.simulate("2pl", subjects=30, items=100, missing=0.5, seed=seed)
    cells, sweep = tiles.make_tiles(parts_of(data).cells), jax.jit(cbmm.sweep)
    point = cbmm.binary_mm.Point(
        np.c_[rng.normal(0, 3, (30, 2)), np.ones(30)], rng.exponential(2, (100, 3))
    )
    losses = []
    for _ in range(60):
        loss, point = sweep(cells, jax.device_put(point))
        losses.append(np.asarray(loss, float).sum())
    assert (np.diff(losses) < 0).all()


def draw(rng, temperature=1.0):
    ability, slope, offset = (
        rng.normal(size=SUBJECTS),
        rng.uniform(0.5, 2, ITEMS),
        rng.normal(size=ITEMS),
    )
    logit = (np.outer(ability, slope) + offset) / temperature
    return (rng.random(logit.shape) < expit(logit)).astype(float), ability, slope, offset


def assert_recovered(point, ability, slope, offset):
    assert point.converged
    assert np.corrcoef(point.subjects["ability"], ability)[0, 1] > 0.96
    assert np.corrcoef(point.items["loading_1"], slope)[0, 1] > 0.75
    assert np.corrcoef(point.items["offset"], offset)[0, 1] > 0.92
    assert point.items["loading_1"].mean() == pytest.approx(slope.mean() * ability.std(), rel=0.15)


@pytest.mark.parametrize("temperature", [0.5, 1.0, 2.0])
def test_recovery_at_each_temperature(temperature):
    scores, *truth = draw(np.random.default_rng(0), temperature)
    point = jirt.cbmm(jirt.Responses.from_array(scores), temperature=temperature)
    assert_recovered(point, *truth)
    items = point.items
    logit = np.outer(point.subjects["ability"], items["discrimination"]) + items["intercept"].values
    np.testing.assert_allclose(point.predict(), expit(logit), atol=1e-5)


@pytest.mark.parametrize("mechanism", ["at random", "by covariate", "by outcome"])
def test_recovery_with_missing_cells(mechanism):
    rng = np.random.default_rng(1)
    scores, ability, slope, offset = draw(rng)
    chance = {
        "at random": 0.3,
        "by covariate": expit(-1 - 0.7 * np.outer(ability, offset)),  # the weak skip easy items
        "by outcome": np.where(scores == 1, 0.15, 0.35),
    }[mechanism]
    scores[rng.random(scores.shape) < chance] = np.nan
    assert_recovered(jirt.cbmm(jirt.Responses.from_array(scores)), ability, slope, offset)


def test_duplicated_items_get_the_same_parameters():
    scores, ability, slope, offset = draw(np.random.default_rng(2))
    source = np.r_[np.arange(300), np.arange(100)]
    point = jirt.cbmm(jirt.Responses.from_array(scores[:, source]))
    assert_recovered(point, ability, slope[source], offset[source])
    columns = point.items[["discrimination", "intercept"]].to_numpy()
    np.testing.assert_allclose(columns[300:], columns[:100], atol=1e-5)


def test_an_inverted_item_gets_a_slope_of_exactly_zero():
    scores, *_ = draw(np.random.default_rng(3))
    scores[:, 7] = 1 - scores[:, 7]
    items = jirt.cbmm(jirt.Responses.from_array(scores)).items
    assert items.index[items["discrimination"] <= 0].tolist() == ["7"]
    assert items.loc["7", "discrimination"] == 0
    assert not items.loc["7", "informative"]


def test_a_second_factor_is_found_and_predicts_hidden_cells():
    rng = np.random.default_rng(4)
    factors, loadings = rng.normal(size=(SUBJECTS, 2)), 2 * np.eye(2)[rng.integers(2, size=ITEMS)]
    chance = expit(factors @ loadings.T)
    hidden = rng.random(chance.shape) < 0.2
    data = jirt.Responses.from_array(np.where(hidden, np.nan, rng.random(chance.shape) < chance))
    with pytest.warns(jirt.FitWarning, match="strayed from the scores"):
        one = jirt.cbmm(data)  # A single factor settles on one of the two.
    two = jirt.cbmm(data, dims=2)
    errors = [np.mean((point.predict().to_numpy() - chance)[hidden] ** 2) for point in (one, two)]
    assert errors[1] < errors[0] / 5
    assert (two.items.filter(like="loading_") >= 0).all(axis=None)
    assert np.corrcoef(two.subjects["ability"], factors @ loadings.mean(0))[0, 1] > 0.97
