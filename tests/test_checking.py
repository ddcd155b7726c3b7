"""Model checks, against SciPy, ArviZ, brute force and planted misfit."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import jirt
from jirt.analysis import psis
from jirt.analysis.features import features
from jirt.data.cells import Cells
from jirt.data.responses import parts_of
from jirt.inference import cross_validation
from jirt.posterior import observations
from jirt.posterior.arviz_adapter import import_arviz
from jirt.posterior.calibration import calibration_error
from jirt.posterior.observations import thinned
from jirt.posterior.record import Record

SHAPE = SUBJECTS, ITEMS = 30, 100


def responses(successes, trials):
    parts = parts_of(jirt.Responses.from_array(np.ones(successes.shape)))
    trials = np.broadcast_to(trials, successes.shape).astype(int)
    return jirt.Responses(parts._replace(cells=Cells.from_totals(successes.T * 1, trials.T)))


def by_hand(data, values, chains=1, doubts=()):
    """A posterior with the given draws, each array with the draw first."""
    values = {k: np.float32(x).reshape(chains, -1, *x.shape[1:]) for k, x in values.items()}
    diagnostics = {"method": "laplace", "warnings": list(doubts)}
    return jirt.Posterior(Record(data, jirt.models.TwoPL(), values, {}, diagnostics, {}))


def parameters(post):
    """The pooled draws of all that the likelihood depends on."""
    pooled = post._record.pooled().items()
    return {name: x for name, x in pooled if x.ndim > 1 or name == "repeat_correlation"}


def without(post, *names):
    return by_hand(post.data, {k: x for k, x in parameters(post).items() if k not in names})


def chances(values):
    """Draws by subjects by items, written apart from the library."""
    v = {name: x.astype(float) for name, x in values.items()}
    logit = v["ability"][:, :, None] * v["discrimination"][:, None] + v["intercept"][:, None]
    if "factor" not in v:
        return special.expit(logit)
    logit += np.einsum("dsk,dik->dsi", v["factor"], v["loading"])
    return v["guessing"][:, None] + (v["ceiling"] - v["guessing"])[:, None] * special.expit(logit)


def beta_binomial(trials, chance, correlation):
    size = 1 / correlation.astype(float)[:, None, None] - 1
    return stats.betabinom(trials, size * chance, size * (1 - chance))


def counts(data):
    cells = parts_of(data).cells
    return cells.totals.T.astype(int), cells.trials.T.astype(int)


@pytest.fixture(scope="module")
def rich():
    """Asymptotes, three dimensions and correlated repeats: two chains close around the truth."""
    rng = np.random.default_rng(0)
    truth = {
        "ability": rng.normal(size=SUBJECTS),
        "discrimination": rng.uniform(0.8, 2, ITEMS),
        "intercept": rng.normal(size=ITEMS),
        "factor": rng.normal(size=(SUBJECTS, 2)),
        "loading": rng.normal(size=(ITEMS, 2)),
        "guessing": rng.uniform(0.05, 0.2, ITEMS),
        "ceiling": rng.uniform(0.85, 0.95, ITEMS),
        "repeat_correlation": np.array(0.4),
    }
    values = {k: x * rng.normal(1, 0.01, (200, *x.shape)) for k, x in truth.items()}
    trials = rng.integers(0, 5, SHAPE)
    trials[:, 7] = trials[3] = 0
    cells = beta_binomial(trials, chances(values)[:1], values["repeat_correlation"][:1])
    return by_hand(responses(cells.rvs((1, *SHAPE), rng)[0], trials), values, chains=2)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_log_likelihood_is_scipys_on_observed_cells_only(rich, monkeypatch):
    monkeypatch.setattr(observations, "tile_cells", lambda: 200 * 67)  # Items straddle chunks.
    values, (successes, trials) = parameters(rich), counts(rich.data)
    expected = beta_binomial(trials, chances(values), values["repeat_correlation"])
    expected = expected.logpmf(successes)
    cell = rich.to_arviz(log_likelihood="cell").log_likelihood["score"]
    assert cell.shape == (2, 100, np.count_nonzero(trials))
    places = [cell[dim].values.astype(int) for dim in ("subject", "item")]
    np.testing.assert_allclose(cell.values.reshape(200, -1), expected[:, *places], atol=5e-5)
    item = rich.to_arviz(log_likelihood="item").log_likelihood["score"]
    assert item["item"].values.tolist() == [str(x) for x in range(ITEMS) if x != 7]
    np.testing.assert_allclose(item.values.reshape(200, -1), np.delete(expected.sum(1), 7, 1), 1e-5)


@pytest.mark.slow
def test_the_predictive_group_has_the_familys_mean_and_variance(rich):
    drawn = rich.to_arviz(posterior_predictive=True).posterior_predictive["score"].values
    values, (_, trials) = parameters(rich), counts(rich.data)
    drawn = drawn.reshape(200, *SHAPE)
    np.testing.assert_array_equal(np.isnan(drawn[0]), trials == 0)
    family = beta_binomial(np.maximum(trials, 1), chances(values), values["repeat_correlation"])
    surprise = (drawn - family.mean()) / family.std()
    assert np.nanmean(surprise) == pytest.approx(0, abs=0.01)
    assert np.nanvar(surprise) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("by", ["cell", "item"])
def test_compare_agrees_with_arviz(post, by):
    few = post.data.select(items=post.data.items[:40])
    values = {k: x if k == "ability" else x[:, :40] for k, x in parameters(post).items()}
    # The tail has 3 sqrt(draws) of them, which ArviZ 0.23 rounds up and 1.x down; 900 give 90.
    fit = by_hand(few, {k: x[:900] for k, x in values.items()})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loo = import_arviz().loo(fit.to_arviz(log_likelihood=by), pointwise=True)
        row = jirt.compare([fit], by=by).table.loc["2pl"]
    elpd, p_loo = (loo.elpd_loo, loo.p_loo) if hasattr(loo, "elpd_loo") else (loo.elpd, loo.p)
    np.testing.assert_allclose(row[["elpd", "p_loo"]], [elpd, p_loo], atol=0.01)
    assert row["elpd_se"] == pytest.approx(loo.se, rel=0.015)  # ArviZ 1.x divides by n - 1.
    assert row["high_k"] == pytest.approx((loo.pareto_k.values > 2 / 3).mean(), abs=0.03)
    assert row["log_loss"] == pytest.approx(-elpd / len(few.to_long()), rel=1e-3)


def test_psis_recovers_an_exact_leave_one_out_and_a_known_tail():
    rng = np.random.default_rng(0)
    y = rng.normal(size=20)
    mean = rng.normal(y.mean(), 20**-0.5, 20_000)
    exact = stats.norm.logpdf(y, (y.sum() - y) / 19, np.sqrt(1 + 1 / 19))
    found = psis.leave_one_out(stats.norm.logpdf(y[:, None], mean))
    np.testing.assert_allclose(found[0], exact, atol=0.01)
    for k in (0.2, 0.9):
        found = psis.leave_one_out(k * np.log(rng.random((50, 4000))))
        assert found[2].mean() == pytest.approx(k, abs=0.06)


@given(st.sampled_from([8, 24, 200]), st.sampled_from([0, 1e-7, 1, 1e4]), st.integers(0, 99))
def test_psis_stays_within_the_draws_however_flat_or_wild(draws, spread, seed):
    values = np.float32(-1 - spread * np.random.default_rng(seed).exponential(size=(5, draws)))
    held_out, in_sample, k = psis.leave_one_out(values)
    assert (held_out >= values.min(1) - 1e-3).all()
    assert (held_out <= in_sample + 1e-3).all()
    if spread in (0, 1e4):
        assert ((k > 0.7) == (spread > 0)).all()


def test_compare_prefers_the_truth_with_a_paired_error(rich):
    plain = without(rich, "repeat_correlation")
    result = jirt.compare([plain, rich, rich])
    table = result.table
    assert table.index.tolist() == ["2pl (2)", "2pl (3)", "2pl"]
    assert (table.iloc[1][["elpd_diff", "elpd_diff_se"]] == 0).all()
    values, (successes, trials) = parameters(rich), counts(rich.data)
    chance = chances(values).mean(0, keepdims=True)
    gap = stats.binom.logpmf(successes, trials, chance)
    gap -= beta_binomial(trials, chance, np.array([0.4])).logpmf(successes)
    gap = gap[0][trials > 0]
    expected = gap.sum(), gap.std() * np.sqrt(gap.size)
    np.testing.assert_allclose(table.iloc[2][["elpd_diff", "elpd_diff_se"]], expected, 0.02)
    assert "2pl (2) leads, but cannot be told apart from 2pl (3)." in repr(result)


def test_a_subsample_is_shared_seeded_and_honest(post):
    whole = jirt.compare(post).table.iloc[0]
    results = [jirt.compare([post, post], max_cells=300, seed=seed) for seed in (0, 0, 1)]
    first, again, other = (result.table for result in results)
    pd.testing.assert_frame_equal(first, again)
    assert first["elpd"].iloc[0] != other["elpd"].iloc[0]
    assert (first["elpd_diff"] == 0).all()
    assert first["elpd_se"].iloc[0] == pytest.approx(whole["elpd_se"] * (2708 / 300) ** 0.5, 0.15)
    assert abs(first["elpd"].iloc[0] - whole["elpd"]) < 3 * first["elpd_se"].iloc[0]
    assert "from 300 of them" in repr(results[0])


def test_compare_matches_by_id_and_warns_by_item(post):
    data = post.data.select(subjects=post.data.subjects[::-1], items=post.data.items[::-1])
    fits = {"a": post, "b": by_hand(data, {k: x[:, ::-1] for k, x in parameters(post).items()})}
    with pytest.warns(jirt.FitWarning, match="Pareto k.*cross_validate") as caught:
        by_item = jirt.compare(fits, by="item")
    assert by_item.diagnostics["warnings"] == [str(caught[0].message)]
    assert "leads" not in repr(by_item)
    for result in (by_item, jirt.compare(fits)):
        assert result.table["elpd_diff_se"].max() < 1e-3


def test_compare_names_where_the_data_differ(post):
    wide = post.data.to_wide()
    wide.iloc[2, 5] = 1 - np.nan_to_num(wide.iloc[2, 5])
    for frame, place in ((wide, "'subject_02', item 'item_05'"), (wide.iloc[1:], "'subject_00'")):
        other = by_hand(jirt.Responses.from_wide(frame), parameters(post))
        with pytest.raises(jirt.DataError, match=f"different data.*{place}"):
            jirt.compare([post, other])


def test_cross_validation_hides_whole_cells_once_and_scores_them(rich, monkeypatch):
    seen = []

    def fit(data, model):
        seen.append(counts(data)[1])
        doubt = f"No scores for {len(seen)} items ('x{len(seen)}')."
        draws = rich if model == "2pl" else without(rich, "repeat_correlation")
        return by_hand(data, parameters(draws), doubts=[doubt])

    monkeypatch.setattr(
        cross_validation,
        "posteriors",
        lambda named, model, *_, **__: (fit(x, model) for _, x in named),
    )
    with pytest.warns(jirt.FitWarning, match="6 warnings under '1pl', '2pl'") as caught:
        table = jirt.cross_validate(rich.data, ["1pl", "2pl"], folds=3).table
    assert len(caught) == 1
    values, (successes, trials) = parameters(rich), counts(rich.data)
    np.testing.assert_array_equal(seen[:3], seen[3:])
    np.testing.assert_array_equal(sum(seen[:3]), 2 * trials)
    assert all(((x == 0) | (x == trials)).all() for x in seen)
    assert np.ptp([(x > 0).sum(0) for x in seen], axis=0).max() == 1

    assert table.index.tolist() == ["2pl", "1pl"]
    family = beta_binomial(trials, chances(values), values["repeat_correlation"])
    chance = np.repeat(chances(values).mean(0).ravel(), trials.ravel())
    right = np.concatenate(
        [np.arange(n) < k for k, n in zip(successes.flat, trials.flat, strict=True)]
    )
    expected = {
        "log_loss": -np.log(family.pmf(successes).mean(0))[trials > 0].mean(),
        "accuracy": ((chance > 0.5) == right).mean(),
        "brier": ((chance - right) ** 2).mean(),
        "calibration_error": calibration_error(chance, right, np.ones(len(right))),
    }
    np.testing.assert_allclose(table.loc["2pl", list(expected)], list(expected.values()), 1e-3)


@pytest.mark.slow
def test_refitting_agrees_with_leave_one_out(data, post):
    refitted = jirt.cross_validate(data, "2pl").table.loc["2pl", "log_loss"]
    row = jirt.compare(post).table.loc["2pl"]
    assert row["p_loo"] / 2708 > 0.03  # A leak of hidden cells would lower the loss by this much.
    assert refitted == pytest.approx(row["log_loss"] + 0.005, abs=0.012)


def test_features_follow_their_definitions():
    rng = np.random.default_rng(0)
    table = rng.random((20, 9)) < special.expit(rng.normal(size=(20, 1)))
    table[:, 0] = True
    found, total = features(table * 1, np.ones(table.shape, int)), table.mean(1)
    correlations = [stats.pearsonr(column * 1.0, total)[0] for column in table.T[1:]]
    residual = table - np.vander(total, 3) @ np.polyfit(total, table * 1.0, 2)
    power = np.linalg.svd(residual, compute_uv=False) ** 2
    expected = [table.mean(), total.std(), table.mean(0).std(), 1 / 9]
    expected += [np.mean(correlations), np.std(correlations), power[0] / power.sum(), np.nan]
    np.testing.assert_allclose(list(found.values()), expected, 5e-3)
    repeats = features(np.array([[3, 1], [1, 0]]), np.array([[3, 3], [2, 1]]))
    assert repeats["repeat_agreement"] == pytest.approx((3 + 1 + 0) / (3 + 3 + 1))


def test_the_posterior_check_passes_the_truth_and_names_what_is_missing(post, rich):
    def flagged(fit):
        return jirt.posterior_predictive_check(fit, prob=0.98, replicates=100).table["flagged"]

    assert not flagged(post).any()
    assert "repeat_agreement" not in flagged(post)
    assert not flagged(rich).any()
    assert flagged(without(rich, "factor", "loading"))["residual_dependence"]
    assert flagged(without(rich, "repeat_correlation"))["repeat_agreement"]


def test_a_large_table_is_checked_on_a_seeded_selection(post):
    first, again = (jirt.posterior_predictive_check(post, max_cells=400) for _ in range(2))
    pd.testing.assert_frame_equal(first.table, again.table)
    assert "20 subjects x 20 items chosen at random" in repr(first)
    # Replicates follow the data only if both are of the same items.
    assert first.table["p_value"].between(0.02, 0.98).all()


def test_the_prior_check_ignores_the_scores_but_judges_them(data, rich):
    from numpyro import distributions as dist

    # Narrow priors, whose tables are known: every chance is about one half.
    narrow = jirt.models.Rasch(priors=dict.fromkeys(["ability", "intercept"], dist.Normal(0, 1e-3)))
    table = jirt.prior_predictive_check(data, narrow).table
    ends = stats.binom.ppf([0.025, 0.975], 2708, 0.5) / 2708
    np.testing.assert_allclose(table.loc["mean_score", ["lower", "upper"]].tolist(), ends, 0.012)
    assert table.loc["item_spread", "observed"] == pytest.approx(data.to_wide().mean().std(ddof=0))
    assert table.loc["item_spread", ["p_value", "flagged"]].tolist() == [0, True]
    repeats = jirt.prior_predictive_check(rich.data, narrow, replicates=40).table
    assert repeats.loc["mean_score", "replicated"] == pytest.approx(0.5, abs=0.01)
    assert "repeat_agreement" in repeats.index


@given(st.integers(8, 500), st.integers(1, 600))
def test_thinning_avoids_mirrored_pairs(available, wanted):
    chosen = thinned(available, wanted)
    assert len(chosen) == wanted
    assert 0 <= chosen.min() <= chosen.max() < available
    assert len(set(chosen)) == min(available, wanted)
    if wanted <= available // 2:
        assert len(set(chosen % ((available + 1) // 2))) == wanted


@pytest.mark.slow
def test_item_fit_follows_its_definition_and_is_uniform_at_the_truth(rich):
    table = jirt.item_fit(rich, replicates=50).table
    assert table.index[-1] == "7"
    assert table.iloc[-1, :4].isna().all()
    values = {name: x[thinned(200, 50)] for name, x in parameters(rich).items()}
    successes, trials = counts(rich.data)
    family = beta_binomial(np.maximum(trials, 1), chances(values), values["repeat_correlation"])
    squares = np.ma.masked_array((successes - family.mean()) ** 2, [trials == 0] * 50)
    table = table.loc[rich.data.items].dropna()
    infit = squares.sum(1) / (family.var() * (trials > 0)).sum(1)
    np.testing.assert_allclose(table["infit"], infit.mean(0).compressed(), 1e-4)
    outfit = (squares / family.var()).mean(1)
    np.testing.assert_allclose(table["outfit"], outfit.mean(0).compressed(), 1e-4)
    table = jirt.item_fit(rich, replicates=400).table.dropna()
    assert all(stats.kstest(table[x], "uniform").pvalue > 0.01 for x in ("infit_p", "outfit_p"))


def test_item_fit_is_not_shrunk_and_puts_planted_items_first(post):
    table = jirt.item_fit(post).table
    assert table["infit"].mean() == pytest.approx(1, abs=0.025)
    assert table["flagged"].sum() <= 5
    wide = post.data.to_wide()
    planted = post.summary("intercept")["mean"].abs().nlargest(3).index
    wide[planted] = 1 - wide[planted]
    found = jirt.item_fit(by_hand(jirt.Responses.from_wide(wide), parameters(post))).table
    assert set(found.index[:3]) == set(planted)
    assert found["flagged"].iloc[:3].all()


def test_calibration_error_weighs_bins_by_trials():
    predicted, trials = np.array([0.0, 0.1, 0.9, 1.0, np.nan]), np.array([1, 3, 2, 2, 0])
    error = calibration_error(predicted, np.array([1, 0, 1, 2, 0]), trials, bins=2)
    assert error == pytest.approx((abs(1 - 0.3) + abs(3 - 3.8)) / 8)


def test_calibration_matches_new_cells_by_id(post):
    chance = post.predict().iloc[::-1, :0:-1]
    luck = np.random.default_rng(0).random(chance.shape)
    fair, harder = (
        jirt.calibration(post, jirt.Responses.from_wide(x > luck)) for x in (chance, chance**2)
    )
    assert not fair.in_sample
    assert fair.error < 0.03
    assert harder.error == pytest.approx((chance - chance**2).values.mean(), abs=0.02)
    row, inside = fair.table.loc["0.2-0.3"], (chance >= 0.2) & (chance < 0.3)
    right, trials = (inside & (chance > luck)).values.sum(), inside.values.sum()
    ends = stats.beta.interval(0.95, right + 0.5, trials - right + 0.5)
    np.testing.assert_allclose(row.iloc[1:], [right / trials, *ends, trials])


def test_calibration_says_when_it_is_in_sample(post):
    own = jirt.calibration(post)
    assert own.in_sample
    assert "in sample" in repr(own)
    with pytest.warns(jirt.FitWarning, match="2,708 of the 2,708 cells"):
        assert jirt.calibration(post, post.data).error == own.error


def test_reliability_is_that_of_a_normal_model_whose_draws_are_standardised():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=2000)
    measured = truth + rng.normal(0, 0.5, 2000)  # a reliability of 1 / (1 + 0.25)
    draws = stats.zscore(0.8 * measured + rng.normal(0, 0.2**0.5, (200, 2000)), axis=1)
    data = jirt.Responses.from_array(np.ones((2000, 1)))
    for unit in (1, 3):
        result = jirt.reliability(by_hand(data, {"ability": unit * draws}))
        assert result.marginal == pytest.approx(0.8, abs=0.015)
        assert result.separation == pytest.approx(2, abs=0.1)
        assert result.table["reliability"].mean() == pytest.approx(result.marginal)
    draws[:, :1000] = rng.normal(size=(200, 1000))
    half = jirt.Responses.from_array(np.repeat([[np.nan], [1]], 1000, axis=0))
    assert jirt.reliability(by_hand(half, {"ability": draws})).marginal == pytest.approx(0.8, 0.03)


def test_results_show_ids_as_text_and_cannot_be_changed(post):
    odd = "<b>$\\nope$\x1b[2J"
    wide = post.data.to_wide().rename(index={"subject_00": odd}, columns=lambda x: x + odd)
    wide.iloc[:, :20] = 1 - wide.iloc[:, :20]
    fit = by_hand(jirt.Responses.from_wide(wide), parameters(post))
    naming = [jirt.compare({odd: post, "b": post}), jirt.item_fit(fit), jirt.reliability(fit)]
    assert all("&lt;b&gt;" in result._repr_html_() for result in naming)
    for result in [*naming, jirt.calibration(fit), jirt.posterior_predictive_check(fit)]:
        assert "\x1b" not in repr(result)
        assert "<b>" not in result._repr_html_()
        ax = plt.subplots()[1]
        assert result.plot(ax=ax) is ax
        ax.figure.canvas.draw()
        table = result.table
        table.iloc[0, 0] = -7
        assert result.table.iloc[0, 0] != -7


def test_a_table_without_variation_gives_results_and_no_stray_warning():
    values = {"ability": np.zeros((50, 6)), "intercept": np.full((50, 3), 40.0)}
    fit = by_hand(jirt.Responses.from_array(np.ones((6, 3))), values)
    assert jirt.compare(fit).table["elpd"].item() == pytest.approx(0, abs=1e-4)
    assert not jirt.posterior_predictive_check(fit).table["flagged"].any()
    assert not jirt.item_fit(fit).table["flagged"].any()
    assert jirt.reliability(fit).marginal == 0
    assert jirt.calibration(fit).error == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda post: post.to_arviz(log_likelihood=True), "use one of None, 'cell', 'item'"),
        (lambda post: post.to_arviz(log_likelihood="cell", max_gigabytes=0.01), "0.0108 GB"),
        (lambda post: post.to_arviz(posterior_predictive=True, max_gigabytes=0.01), "0.012 GB"),
        (lambda post: jirt.compare([]), "empty"),
        (lambda post: jirt.compare({"a": post.data}), "where a Posterior belongs"),
        (lambda post: jirt.compare(post, by="subject"), "by='subject'"),
        (lambda post: jirt.cross_validate(post, "2pl"), "where Responses belong"),
        (lambda post: jirt.cross_validate(post.data, {"a": "9pl"}), "9pl"),
        (lambda post: jirt.cross_validate(post.data, "2pl", folds=1), "folds=1"),
        (lambda post: jirt.cross_validate(post.data, "2pl", folds=9999), "2,708 observed"),
        (lambda post: jirt.item_fit(post, replicates=10), "at least 40"),
        (lambda post: jirt.calibration(post, jirt.Responses.from_array([[1]])), "new: unknown"),
        (lambda post: jirt.calibration(post, jirt.Responses.from_array([[0.3]])), "new: .*0.3"),
    ],
)
def test_bad_input_is_named(post, call, message):
    with pytest.raises(jirt.DataError, match=message):
        call(post)
