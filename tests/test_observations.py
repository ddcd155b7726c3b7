"""The view of the observations, for every kind of score, against SciPy and simulated truth."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.special import gammaln
from scipy import special, stats

import jirt
from jirt.analysis import psis
from jirt.analysis.features import vote_features
from jirt.inference import cross_validation
from jirt.likelihoods.base import Likelihood
from jirt.likelihoods.censored_normal import ContinuousScore
from jirt.models import Graded, LegoCM, TwoPL
from jirt.models.registry import data_for, model_for
from jirt.posterior.record import Record

DRAWS, SHAPE = 64, (40, 60)
NOTES = {"warnings": [], "empty_subjects": [], "empty_items": [], "method": "truth"}


def known(data, model, truth, jitter=0.0):
    """A posterior whose draws lie about the truth, which is given without the draw."""
    rng = np.random.default_rng(0)
    values = {k: np.asarray(x, float) for k, x in truth.items() if k != "difficulty"}
    values = {
        k: np.float32(x * rng.normal(1, jitter * (x.ndim == 1), (1, DRAWS, *x.shape)))
        for k, x in values.items()
    }
    return jirt.Posterior(
        Record(data_for(data, model), model_for(data, model), values, {}, NOTES, {})
    )


def simulated(model, **options):
    data, truth = jirt.simulate(model, subjects=SHAPE[0], items=SHAPE[1], missing=0.1, **options)
    return data, {name: x.values for name, x in truth.items()}


def line(truth):
    return np.outer(truth["ability"], truth["discrimination"]) + truth["intercept"]


def log_likelihood(post):
    """Of the first draw, as subjects by items."""
    found = post.to_arviz(log_likelihood="cell").log_likelihood["score"][0, 0]
    table = pd.Series(found.values, [found["subject"].values, found["item"].values]).unstack()
    return table.reindex(index=post.data.subjects, columns=post.data.items).to_numpy()


def passes(post, **options):
    """Whether each statistic of the predictive check is within about four SDs of its replicates."""
    table = jirt.posterior_predictive_check(post, replicates=DRAWS, **options).table
    return (
        (table["observed"] - table["replicated"]).abs() <= table["upper"] - table["lower"]
    ).all()


def elpd(post):
    return jirt.compare(post).table["elpd"].item()


CASES = {
    "graded": (Graded(lower_is_better=True), {}),
    "censored": (LegoCM(scale=(0, 10), resolution=1, lower_is_better=True), {}),
    "unbounded": (LegoCM(scale="unbounded"), {}),
    "log": (LegoCM(scale="log", lower_is_better=True), {}),
    "metrics": (jirt.models.LegoMM(scale="unbounded"), {"metrics": 2}),
    "benchmarks": ("lego-mb", {"benchmarks": ["binary", "continuous"], "trials": 3}),
}


def scipys(case, data, truth):
    """Each cell's log density, on the recorded scale."""
    if case == "metrics":
        scores = np.stack([data.to_wide(metric=x) for x in data.metrics], -1)
        mean = truth["metric_ability"][:, None] * truth["discrimination"] + truth["intercept"]
        cov = np.outer(truth["noise"], truth["noise"]) * truth["residual_correlation"]
        errors = scores - mean
        alone = stats.norm.logpdf(errors, 0, truth["noise"])
        both = stats.multivariate_normal(cov=cov).logpdf(errors)
        return np.where(np.isnan(both), np.fmax.reduce(alone, -1), both)
    scores = data.to_wide().to_numpy()
    if case == "graded":
        above = special.expit((line(truth) - truth["intercept"])[..., None] + truth["threshold"])
        chances = -np.diff(above, prepend=1, append=0)
        is_it = scores[..., None] == np.unique(scores[scores == scores])[::-1]
        return np.where(is_it.any(2), np.log(chances * is_it + ~is_it).sum(2), np.nan)
    if case == "benchmarks":
        second = (data.item_metadata["benchmark"] == "benchmark_1").to_numpy(int)
        mean = truth["benchmark_ability"][:, second] * truth["discrimination"] + truth["intercept"]
        counts = stats.binom.logpmf((3 * scores).round(), 3, special.expit(mean))
        density = stats.norm.logpdf(special.logit(scores), mean, truth["noise"][1])
        with np.errstate(all="ignore"):
            return np.where(second, density - np.log(scores * (1 - scores)), counts)
    latent = stats.norm(line(truth), truth["noise"])
    if case == "unbounded":
        return latent.logpdf(scores)
    if case == "log":
        return stats.lognorm.logpdf(scores, truth["noise"], scale=np.exp(-line(truth)))
    share, edge = (1 - scores / 10).clip(0.05, 0.95), special.logit(0.95)
    inside = latent.logpdf(special.logit(share)) - np.log(10 * share * (1 - share))
    return np.select(
        [scores == 0, scores == 10], [latent.logsf(edge), latent.logcdf(-edge)], inside
    )


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_score_has_scipys_density_and_passes_its_checks(case):
    model, options = CASES[case]
    data, truth = simulated(model, **options)
    if case == "benchmarks":  # Nothing is censored.
        model = jirt.models.LegoMB(resolution=1e-12, repeats="independent")
    post, expected = known(data, model, truth), scipys(case, data, truth)
    np.testing.assert_allclose(log_likelihood(post), expected, atol=2e-3)
    assert elpd(post) == pytest.approx(np.nansum(expected), abs=0.1)

    fit = jirt.item_fit(post, replicates=DRAWS).table
    if case == "log":  # Its squares have too heavy a tail for a typical value near 1.
        exact = stats.lognorm(truth["noise"], scale=np.exp(-line(truth)))
        outfit = ((data.to_wide() - exact.mean()) ** 2 / exact.var()).mean()
        np.testing.assert_allclose(fit["outfit"][data.items], outfit, rtol=0.02)
    else:
        np.testing.assert_allclose(fit[["infit", "outfit"]].median(), 1, atol=0.1)
    assert stats.kstest(fit["outfit_p"], "uniform").pvalue > 0.01
    curve = jirt.calibration(post, prob=0.999).table
    assert curve["predicted"].between(curve["lower"], curve["upper"]).all()
    assert passes(post)

    tree = post.to_arviz(posterior_predictive=True)
    real, drawn = tree.observed_data["score"], tree.posterior_predictive["score"]
    assert (drawn.isnull() == real.isnull()).all()
    above = (1 + np.sign(drawn - real)).mean(["chain", "draw"]) / 2
    assert above.mean().item() == pytest.approx(0.5, abs=0.02)
    assert (drawn.median(["chain", "draw"]) - real.mean()).pipe(
        lambda x: x * (real - real.mean())
    ).mean() > 0


def test_a_score_that_is_nearly_always_censored_still_varies():
    scale = {"noise": 1.0, "margin": 0.05, "phase": 0.5, "origin": 0.0, "span": 1.0}
    edge, latent = special.logit(0.95), stats.norm(6, 1)
    exact = latent.expect(lambda x: special.expit(-x) ** 2, lb=-edge, ub=edge)
    assert 0.4 * exact < ContinuousScore().moments(1, jnp.array(6.0), scale)[1] < exact


def test_item_fit_and_calibration_find_planted_faults_in_continuous_scores():
    data, truth = simulated(model := LegoCM(scale="unbounded"))
    wide = data.to_wide()
    wide.iloc[:, :3] += np.random.default_rng(0).normal(0, 2, (SHAPE[0], 3))
    fit = jirt.item_fit(known(jirt.Responses.from_wide(wide), model, truth), replicates=DRAWS).table
    assert set(fit.index[:3]) == set(wide.columns[:3])
    later = jirt.Responses.from_wide(data.to_wide() + 1)
    found = jirt.calibration(known(data, model, truth), later)
    assert not found.in_sample
    assert found.error == pytest.approx(1 / np.ptp(data.to_long()["score"]), rel=0.1)


def test_a_density_is_integrated_where_a_rival_has_categories():
    data, truth = simulated(model := Graded(categories=range(1, 6)))
    scores, graded = data.to_wide().to_numpy(), known(data, model, truth)
    lower, upper = (
        np.where(scores > 1, scores - 0.5, -np.inf),
        np.where(scores < 5, scores + 0.5, np.inf),
    )
    own = {k: truth[k] for k in ("ability", "discrimination", "intercept")} | {"noise": 1.5}
    rivals = {
        "line": known(data, LegoCM(scale="unbounded"), own | {"intercept": own["intercept"] + 3}),
        "logit": known(data, LegoCM(scale=(1, 5), lower_is_better=False), own),
    }
    table = jirt.compare(rivals | {"graded": graded}).table["elpd"]
    assert table.index[0] == "graded"
    assert table["graded"] == pytest.approx(elpd(graded))
    latent, seen = stats.norm(line(own), 1.5), scores == scores
    for name, to_line in [
        ("line", lambda x: x - 3),
        ("logit", lambda x: special.logit(((x - 1) / 4).clip(0, 1))),
    ]:
        mass = latent.cdf(to_line(upper)) - latent.cdf(to_line(lower))
        assert table[name] == pytest.approx(np.log(mass[seen]).sum(), rel=1e-3)


def test_what_one_model_censors_is_censored_for_all():
    data, truth = simulated(model := CASES["censored"][0])
    scores, censored = data.to_wide().to_numpy(), known(data, model, truth)
    own = {"ability": -truth["ability"], "intercept": 5 - 1.5 * truth["intercept"], "noise": 2.0}
    own["discrimination"] = 1.5 * truth["discrimination"]
    table = jirt.compare({"a": censored, "b": known(data, LegoCM(scale="unbounded"), own)}).table
    latent = stats.norm(line(own), 2)
    ends = [latent.logcdf(0.5), latent.logsf(9.5)]
    expected = np.select([scores == 0, scores == 10], ends, latent.logpdf(scores))
    assert table.loc["b", "elpd"] == pytest.approx(np.nansum(expected), rel=1e-4)
    assert table.loc["a", "elpd"] == pytest.approx(elpd(censored), rel=1e-4)


def test_psis_judges_an_event_by_the_weights_of_the_likelihood():
    rng = np.random.default_rng(0)
    y = rng.normal(size=20)
    mean = rng.normal(y.mean(), 20**-0.5, 20_000)
    judged = stats.norm.logcdf(np.sign(y)[:, None] * mean)
    exact = stats.norm.logcdf(np.sign(y) * (y.sum() - y) / 19 / np.sqrt(1 + 1 / 19))
    found = psis.leave_one_out(stats.norm.logpdf(y[:, None], mean), judged)
    np.testing.assert_allclose(found[0], exact, atol=0.005)


@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
@pytest.mark.parametrize("case", ["graded", "log", "metrics"])
@pytest.mark.slow
def test_the_true_model_wins_when_fitted(case):
    true, options = CASES[case]
    data, _ = simulated(true, **options)
    rival = LegoCM(scale="unbounded", lower_is_better=True)
    if case == "metrics":
        ends = data.to_long()["score"].agg(["min", "max"]) + np.array([-0.1, 0.1])
        rival = jirt.models.LegoMM(scale=tuple(ends))
    models = {"rival": rival, "true": true}
    once = jirt.compare({name: jirt.fit(data, x) for name, x in models.items()}).table
    refitted = jirt.cross_validate(data, models, folds=3, draws=200).table
    for table in (once, refitted):
        assert table.loc["rival", "elpd_diff"] < -2 * table.loc["rival", "elpd_diff_se"] < 0
    assert 0 < refitted.loc["true", "log_loss"] - once.loc["true", "log_loss"] < 0.1


@pytest.mark.parametrize("model", ["graded", "lego-mm", "dualeval"])
@pytest.mark.slow_for("lego-mm")
def test_the_prior_check_judges_any_data(model):
    data, _ = simulated(model)
    table = jirt.prior_predictive_check(data, model, replicates=40).table
    assert np.isfinite(table.iloc[:, :4]).all(axis=None)
    assert not table.loc[["mean_score", "subject_spread", "item_spread"], "flagged"].any()
    assert table.loc["mean_score", "upper"] - table.loc["mean_score", "lower"] > 0.3


def test_a_narrow_prior_gives_known_votes():
    from numpyro import distributions as dist

    votes, _ = jirt.simulate("bradley-terry", subjects=8, votes=2000)
    priors = {"ability_scale": dist.LogNormal(-9, 0.01), "tie_weight": dist.LogNormal(0, 1e-3)}
    model = jirt.models.BradleyTerry(priors=priors, position=False)
    table = jirt.prior_predictive_check(votes, model, replicates=40).table
    assert table.loc["ties", "replicated"] == pytest.approx(1 / 3, abs=0.01)
    assert table.loc["subject_spread", "flagged"]


@pytest.fixture(scope="module")
def voted():
    """DualEval's truth, with answers and votes."""
    data, truth = simulated(model := jirt.models.DualEval(interaction=False), votes=3000)
    return known(data, model, truth), truth


def vote_chances(post, truth):
    """Of each outcome, by vote; and the outcome that came."""
    frame = post.data[1].to_frame()
    chance = pd.DataFrame(special.expit(line(truth)), post.data.subjects, post.data.items).stack()
    a, b = (
        chance[list(zip(frame[x], frame["item"], strict=True))].values
        for x in ("model_a", "model_b")
    )
    gap = truth["gamma"] * (a - b) + truth["position"]
    odds = [np.exp(gap / 2), np.exp(-gap / 2), 0 * gap + truth["tie_weight"]]
    odds.append(truth["both_bad_weight"] * (1 - a) * (1 - b))
    return odds / np.sum(odds, 0), pd.Index(["model_a", "model_b", "tie", "both_bad"]).get_indexer(
        frame["winner"]
    )


def test_votes_have_davidsons_probabilities_and_a_both_bad_vote_is_judged_as_a_tie(voted):
    post, truth = voted
    chances, outcome = vote_chances(post, truth)
    found, each = post.to_arviz(log_likelihood="cell").log_likelihood, np.arange(len(outcome))
    np.testing.assert_allclose(found["target"][0, 0], np.log(chances[outcome, each]), atol=1e-4)
    chances[2:] = chances[2:].sum(0)
    of_votes = np.log(chances[outcome, each]).sum()
    assert elpd(post) == pytest.approx(of_votes + found["score"][0, 0].sum().item(), abs=0.1)

    plain = {"ability": 0.8 * truth["ability"], "tie_weight": 0.8, "position": 0.2}
    result = jirt.compare([known(post.data[1], "bradley-terry", plain), post])
    assert result.table.index[0] == "dualeval"
    assert result.table["elpd"].iloc[0] == pytest.approx(of_votes, abs=0.1)
    assert "3,000 votes. Only the votes data are in every fit" in repr(result)
    fewer = jirt.Comparisons.from_frame(post.data[1].to_frame().iloc[1:], item="item")
    with pytest.raises(jirt.DataError, match="their comparisons differ"):
        jirt.compare([post, known(fewer, "bradley-terry", plain)])


def test_the_checks_pass_true_votes_and_flag_a_wrong_tie_weight(voted):
    post, truth = voted
    options = {"source": "votes", "replicates": DRAWS}
    assert passes(post, source=options["source"])
    fit = jirt.item_fit(post, **options).table
    assert fit.index.sort_values().equals(post.data[1].items.sort_values())
    assert fit["infit"].mean() == pytest.approx(1, abs=0.05)
    assert jirt.calibration(post, source="votes").error < 0.02
    with pytest.warns(jirt.FitWarning, match="3,000 of the 3,000 votes"):
        jirt.calibration(post, post.data[1])
    wrong = known(list(post.data), post.model, truth | {"tie_weight": 1.0})
    assert not passes(wrong, source="votes")


def test_cycles_are_what_no_ranking_explains():
    first, second = np.array([0, 1, 2]), np.array([1, 2, 0])
    assert vote_features(first, second, np.ones(3))["cycles"] == pytest.approx(1)
    ordered = vote_features(first, second, np.array([0.6, 0.7, 0.2]))
    assert ordered["cycles"] == pytest.approx(0, abs=1e-9)


def test_rewards_have_the_densities_of_a_multivariate_normal():
    data, truth = simulated("dualeval")
    truth["reward_level_scale"], truth["reward_mean"] = (
        0.7 * truth["reward_noise"],
        -truth["gamma"] / 2,
    )
    post = known(data, "dualeval", truth)
    worth = truth["gamma"] * special.expit(line(truth)[:, SHAPE[1] :]) + truth["reward_mean"]
    errors = data[1]._contents.evidence.values - worth.T

    def joint(own):
        cov = truth["reward_noise"] ** 2 * np.eye(len(own)) + truth["reward_level_scale"] ** 2
        return stats.multivariate_normal(cov=cov).logpdf(own)

    rows = [x[x == x] for x in errors]
    by = {
        x: post.to_arviz(log_likelihood=x).log_likelihood["reward"][0, 0] for x in ("item", "cell")
    }
    np.testing.assert_allclose(by["item"], list(map(joint, rows)), rtol=1e-4)
    left_out = [joint(rows[0]) - joint(np.delete(rows[0], k)) for k in range(len(rows[0]))]
    np.testing.assert_allclose(by["cell"][: len(left_out)], left_out, atol=1e-4)
    options = {"source": "rewards", "replicates": DRAWS}
    assert passes(post, source=options["source"])
    assert jirt.item_fit(post, **options).table["infit"].mean() == pytest.approx(1, abs=0.08)


@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
@pytest.mark.parametrize("kind", ["votes", "rewards"])
@pytest.mark.slow_for("rewards")
def test_refitting_comparisons_agrees_with_leave_one_out(kind):
    data, models = jirt.simulate("bradley-terry", subjects=12, votes=1500)[0], ["bradley-terry"]
    if kind == "rewards":
        data, models = simulated("dualeval")[0][1], ["dualeval", "bradley-terry"]
    once = jirt.compare([jirt.fit(data, x) for x in models]).table
    refitted = jirt.cross_validate(data, models, draws=200).table
    assert once.index.tolist() == refitted.index.tolist() == models
    np.testing.assert_allclose(refitted["log_loss"], once["log_loss"], atol=0.015)


@dataclass(frozen=True)
class Poisson(Likelihood):
    def log_density(self, cells, logit):
        return cells.totals * logit - cells.trials * jnp.exp(logit)

    def log_constant(self, cells):
        return cells.totals * jnp.log(jnp.maximum(cells.trials, 1)) - gammaln(cells.totals + 1)

    def mean(self, logit):
        return jnp.exp(logit)

    def variance(self, cells, logit):
        return cells.trials * jnp.exp(logit)

    def sample(self, key, trials, logit, parameter=None):
        return jax.random.poisson(key, trials * jnp.exp(logit))


class Counts(TwoPL):
    name = "poisson"
    likelihood = Poisson()


def test_a_new_likelihood_ranks_predicts_compares_and_cross_validates(monkeypatch):
    rng, (subjects, items) = np.random.default_rng(0), SHAPE
    truth = {"ability": rng.normal(size=subjects), "discrimination": rng.uniform(0.2, 0.8, items)}
    truth["intercept"] = rng.normal(1, 0.5, items)
    rate = np.exp(line(truth))
    counts = np.where(rng.random(SHAPE) < 0.1, np.nan, rng.poisson(rate))
    post = known(data := jirt.Responses.from_array(counts), Counts(), truth)
    np.testing.assert_allclose(post.predict(), rate, rtol=1e-5)

    table = jirt.rank(known(data, Counts(), truth, 0.01)).table.loc[data.subjects]
    filled = np.where(counts == counts, counts, rate).mean(1)
    np.testing.assert_allclose(table["expected_score"], filled, rtol=2e-3)
    np.testing.assert_allclose(table["score"], np.nanmean(counts, 1))
    best = np.nan_to_num(counts, nan=np.nanmax(counts)).mean(1)
    np.testing.assert_allclose(table["score_max"], best)
    assert table["score"].between(table["score_lower"], table["score_upper"]).all()

    exact = np.nansum(stats.poisson.logpmf(counts, rate))
    own = truth | {"intercept": rate.mean(0), "discrimination": rate.std(0), "noise": 2.0}
    normal = stats.norm(line(own), 2)
    rounded = np.nansum(np.log(normal.sf(counts - 0.5) - normal.sf(counts + 0.5)))
    table = jirt.compare([known(data, LegoCM(scale="unbounded"), own), post]).table
    np.testing.assert_allclose(table["elpd"], [exact, rounded], rtol=1e-3)
    assert jirt.item_fit(post, replicates=DRAWS).table["infit"].mean() == pytest.approx(1, abs=0.08)
    assert passes(post)

    def fits(named, model, *_, **__):
        return (known(training, model, truth) for _, training in named)

    monkeypatch.setattr(cross_validation, "posteriors", fits)
    row = jirt.cross_validate(data, Counts(), folds=2).table.loc["poisson"]
    assert row["elpd"] == pytest.approx(exact, rel=1e-5)
    assert row["rmse"] == pytest.approx(np.sqrt(np.nanmean((counts - rate) ** 2)), rel=1e-5)
