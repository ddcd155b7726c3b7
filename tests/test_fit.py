import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import jirt
from jirt import FitWarning, Responses
from jirt.models.registry import model_for

# Without a penalty, cBMM follows the noise in a table with little signal, and says so.
CBMM_STRAYS = "ignore:Ability strayed.*jirt.estimate and jirt.fit guard"


def gap_in_sds(first, second, name="ability"):
    one, other = first.summary(name), second.summary(name)
    return ((one["mean"] - other["mean"]) / other["sd"]).abs()


@pytest.mark.parametrize(
    ("name", "subjects", "items", "replicates"),
    [
        ("2pl", 12, 3000, 40),
        ("2pl", 100, 500, 8),
        ("2pl", 1000, 20, 3),
        ("1pl", 30, 100, 20),
    ],
)
@pytest.mark.slow_for("2pl-12-3000-40", "2pl-100-500-8")
def test_intervals_cover_the_truth(name, subjects, items, replicates):
    inside = []
    for seed in range(replicates):
        data, truth = jirt.simulate(name, subjects=subjects, items=items, seed=seed)
        summary = jirt.fit(data, name, seed=seed).summary()
        inside.append(truth["ability"].to_series().between(summary["lower"], summary["upper"]))
    assert 0.92 <= np.mean(inside) <= 0.98


def test_the_seed_decides_the_draws_but_hardly_the_means(data, post):
    assert jirt.fit(data).draws.identical(post.draws)
    other = jirt.fit(data, seed=1)
    assert not other.draws["ability"].equals(post.draws["ability"])
    assert gap_in_sds(other, post).max() < 0.05


@pytest.mark.parametrize("options", [{}, {"temperature": 3.0}, {"dims": 2}])
def test_a_cbmm_seed_reaches_the_same_posterior(data, post, options):
    reordered = data.select(subjects=data.subjects[::-1], items=data.items[::-1])
    seeded = jirt.fit(data, init=jirt.cbmm(reordered, **options))
    assert seeded.provenance["init"] == "cbmm"
    for name in ("ability", "discrimination", "intercept"):
        assert gap_in_sds(seeded, post, name).max() < 0.02
        np.testing.assert_allclose(seeded.summary(name)["sd"], post.summary(name)["sd"], rtol=0.02)


def test_a_seed_for_other_subjects_is_refused(data):
    renamed = Responses.from_array(data.to_wide(), items=data.items)
    with pytest.raises(jirt.DataError, match="init: unknown subject 'subject_00'"):
        jirt.fit(data, init=jirt.estimate(renamed))


def test_the_order_of_rows_and_columns_does_not_matter(data, post):
    rng = np.random.default_rng(0)
    shuffled = data.select(
        subjects=rng.permutation(data.subjects), items=rng.permutation(data.items)
    )
    assert gap_in_sds(jirt.fit(shuffled), post).max() < 0.05


def test_an_inverted_item_gets_a_negative_slope():
    data, truth = jirt.simulate("2pl", subjects=100, items=500)
    frame, item = (
        data.to_wide(),
        truth["discrimination"].where(abs(truth["intercept"]) < 1).idxmax().item(),
    )
    frame[item] = 1 - frame[item]
    slopes = jirt.fit(Responses.from_wide(frame)).summary("discrimination")
    assert slopes.index[slopes["upper"] < 0].tolist() == [item]


def test_stopping_early_is_reported(data):
    with pytest.warns(FitWarning, match="After 1 sweeps?|simpler curvature"):
        assert not jirt.fit(data, max_sweeps=1).diagnostics["converged"]


@pytest.mark.parametrize(
    ("both", "first", "second"),
    [(200, 60, 45), (100, 70, 100), (380, 40, 25), (250, 20, 10), (250, 30, 30)],
)
def test_two_subjects_agree_with_mcnemar(both, first, second):
    rows = np.repeat(
        [[1, 1], [1, 0], [0, 1], [0, 0]], [both, first, second, 500 - both - first - second], 0
    )
    ranking = jirt.rank(jirt.fit(Responses.from_array(rows.T), draws=4000))
    paired = stats.norm.cdf((first - second) / np.sqrt(first + second))
    assert ranking.superiority.loc["0", "1"] == pytest.approx(paired, abs=0.03)


@pytest.mark.parametrize("engine", [jirt.fit, jirt.estimate])
@pytest.mark.slow_for("fit")
def test_a_contrast_between_families_is_not_taken_for_ability(engine):
    rng = np.random.default_rng(0)
    level, family = rng.normal(0, 0.25, 100), np.resize([-1, 1], 100)
    logit = level[:, None] + np.outer(family, rng.normal(0, 1.2, 500)) + rng.normal(0, 1, 500)
    data = Responses.from_array(rng.random(logit.shape) < expit(logit))
    result = engine(data)
    ability = result.summary()["mean"] if engine is jirt.fit else result.subjects["ability"]
    assert stats.spearmanr(ability, data.to_wide().mean(axis=1))[0] > 0.89
    assert result.model.slope_spread < 2
    assert "slopes are held together" in repr(result)
    assert engine(data, jirt.models.TwoPL(slope_spread=2)).model.slope_spread == 2


@pytest.mark.parametrize("runs", [1, 10])
@pytest.mark.slow
def test_a_small_field_reproduces_its_mean_scores(runs):
    """The last subject is good at other items than the rest, and far less steady between runs."""
    rng = np.random.default_rng(0)
    shared, own = rng.normal(0, 3, 800), rng.normal(0, [[3], [3], [3], [1]], (4, 800))
    logit = np.array([[-2], [-1.2], [-0.6], [-1]]) + [[1], [1], [1], [0.4]] * shared + own
    scores = pd.DataFrame(rng.binomial(runs, expit(logit)) / runs).rename_axis("model")
    long = scores.reset_index().melt("model", var_name="item", value_name="score")
    post = jirt.fit(Responses.from_long(long.assign(trials=runs)))
    np.testing.assert_allclose(post.predict().mean(axis=1), scores.mean(axis=1), atol=0.01)
    ranking = jirt.rank(post)
    for a, b in itertools.combinations(range(4), 2):
        gaps = (ranking.difference(a, b, unit=unit) for unit in ("ability", "score"))
        ability, score = (gap["mean"] / gap["sd"] for gap in gaps)
        paired = stats.ttest_rel(scores.loc[a], scores.loc[b]).statistic
        assert score == pytest.approx(paired, rel=0.02)
        # Ability pools the noise over subjects, so its z may differ, but not its verdict.
        assert np.sign(ability) == np.sign(paired)
        assert ranking.distinguishable.loc[str(a), str(b)] == (abs(paired) > 1.96)
        # One pair has 1.90 and 1.98, so close to the line that the seed would decide.
        assert (abs(ability) > 1.96) == (abs(paired) > 1.96) or abs(ability - paired) < 0.15


@pytest.mark.parametrize("model", ["2pl", "lego-mm"])
@pytest.mark.slow_for("lego-mm")
def test_the_intervals_of_held_slopes_cover_the_truth(model, tmp_path):
    trials = {"trials": 10} if model == "2pl" else {}
    data, truth = jirt.simulate(model, subjects=8, items=300, seed=3, **trials)
    post = jirt.fit(data, model)
    slopes, true = post.summary("discrimination"), truth["discrimination"].values.ravel()
    assert post.diagnostics["slopes_held"]
    assert 0.9 < slopes.assign(true=true).eval("lower <= true <= upper").mean() < 0.99
    difficulty = post.summary("difficulty").assign(true=truth["difficulty"].values.ravel())
    assert difficulty.eval("lower <= true <= upper").mean() > 0.9
    np.testing.assert_allclose(
        slopes["mean"], post.draws["discrimination"].values.mean((0, 1)).ravel(), rtol=1e-4
    )
    post.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(jirt.load(tmp_path / "fit.nc").summary("discrimination"), slopes)


def test_the_interval_of_a_held_slope_reaches_below_zero_for_a_wrong_key():
    rng = np.random.default_rng(0)
    slopes = np.r_[-1.5, np.full(299, 1.5)]
    logit = np.outer(np.linspace(-1.5, 1.5, 8), slopes) + np.r_[0, rng.normal(size=299)]
    scores = pd.DataFrame(rng.binomial(10, expit(logit)) / 10).rename_axis("model")
    long = scores.reset_index().melt("model", var_name="item", value_name="score")
    lower = jirt.fit(Responses.from_long(long.assign(trials=10))).summary("discrimination")["lower"]
    assert lower["0"] < -0.5 < lower.drop("0").min()
    assert (lower > 0).mean() > 0.95  # A nearly unanimous item leaves the sign open.


@pytest.mark.parametrize("shape", [(12, 3000), (30, 100), (1000, 20)])
def test_a_larger_field_without_a_contrast_keeps_free_slopes(shape):
    for seed in range(10):
        data, _ = jirt.simulate("2pl", subjects=shape[0], items=shape[1], seed=seed)
        assert model_for(data, None) == jirt.models.TwoPL()


@pytest.mark.filterwarnings(CBMM_STRAYS)
@pytest.mark.parametrize("seed", range(5))
def test_a_perfect_row_is_above_a_zero_row_among_coin_flips(seed):
    scores = np.random.default_rng(seed).integers(2, size=(50, 20))
    scores[0], scores[1] = 1, 0
    data = Responses.from_array(scores)
    points = [solver(data).subjects["ability"] for solver in (jirt.estimate, jirt.cbmm)]
    for ability in [jirt.fit(data, seed=seed).summary()["mean"], *points]:
        assert np.isfinite(ability).all()
        assert ability.iloc[0] > ability.iloc[1]


def test_positive_slopes_are_positive(data):
    post = jirt.fit(data, jirt.models.TwoPL(slopes="positive"))
    assert post.draws["discrimination"].min() > 0


def test_unanimous_items_are_kept_finite_and_marked(data):
    frame = data.to_wide().assign(item_00=1.0, item_01=0.0)
    unanimous = frame.columns[frame.nunique() == 1].tolist()
    data = Responses.from_wide(frame)
    post = jirt.fit(data)
    assert post.diagnostics["uninformative_items"] == unanimous
    for table in (post.summary("intercept"), jirt.estimate(data).items):
        assert np.isfinite(table.astype(float)).all(axis=None)
        assert table.index[~table["informative"]].tolist() == unanimous
    assert post.predict()["item_00"].mean() > 0.85 > 0.15 > post.predict()["item_01"].mean()


def test_a_sparse_table_gets_wide_intervals_and_names_its_empty_item(data, post):
    rng = np.random.default_rng(0)
    frame = data.to_wide().where(rng.random((30, 100)).argsort(0) < 4).assign(item_42=np.nan)
    with pytest.warns(FitWarning, match=r"No scores for 1 item \('item_42'\)"):
        sparse = jirt.fit(Responses.from_wide(frame))
    assert sparse.diagnostics["empty_items"] == ["item_42"]
    assert sparse.summary()["sd"].median() > 2 * post.summary()["sd"].median()


def test_a_subject_without_scores_stays_near_the_prior(data):
    frame = data.to_wide()
    frame.iloc[3] = np.nan
    with pytest.warns(FitWarning, match=r"No scores for 1 subject \('subject_03'\)"):
        row = jirt.rank(jirt.fit(Responses.from_wide(frame))).table.loc["subject_03"]
    assert row["lower"] < -1.5 < 1.5 < row["upper"]
    assert np.isnan(row["score"])


@pytest.mark.filterwarnings(CBMM_STRAYS)
@pytest.mark.parametrize("engine", [jirt.fit, jirt.estimate, jirt.cbmm])
def test_groups_that_share_no_item_are_reported(data, engine):
    frame = data.to_wide()
    frame.iloc[:15, 50:] = frame.iloc[15:, :50] = np.nan
    with pytest.warns(FitWarning, match="2 groups that share no item.*'subject_15'.*prior"):
        assert engine(Responses.from_wide(frame)).diagnostics["groups"] == 2
    frame.iloc[0, 50] = 1
    assert engine(Responses.from_wide(frame)).diagnostics["groups"] == 1


@pytest.mark.parametrize("shape", [(3, 3), (30, 100)])
def test_subjects_that_all_pass_everything_are_one_tier(shape):
    with pytest.warns(FitWarning, match="nothing tells the subjects apart"):
        post = jirt.fit(Responses.from_array(np.ones(shape)))
    assert post.draws["ability"].shape == (1, 1000, shape[0])
    assert (jirt.rank(post).table["tier"] == 1).all()


@pytest.mark.slow
def test_a_thousand_trials_a_cell():
    data, truth = jirt.simulate("2pl", subjects=20, items=50, trials=1000)
    post = jirt.fit(data)
    summary = post.summary()
    assert post.diagnostics["converged"]
    assert summary["sd"].max() < 0.03
    assert (abs(summary["mean"] - truth["ability"].values) < 4 * summary["sd"]).all()


@pytest.mark.slow
def test_very_many_subjects_on_three_items():
    data, truth = jirt.simulate("2pl", subjects=140_000, items=3)
    ranking = jirt.rank(jirt.fit(data, draws=200))
    table = ranking.table.loc[data.subjects]
    assert np.isfinite(table).all(axis=None)
    assert 0.92 < truth["ability"].to_series().between(table["lower"], table["upper"]).mean() < 0.98
    assert "140,000 subjects" in repr(ranking)
    assert "tables" not in vars(ranking._pairs)
