"""`frontier`: against a paired bootstrap, simulated truth and the definition."""

import io
import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jirt
from jirt import DataError, FitWarning, Responses
from jirt.analysis.dominance import frontier_chances, undominated

NAMES = ["tiny", "small", "twin", "wasteful", "$\\large$"]
ABILITY, RATE = np.array([-1, 0, 0.05, -0.5, 1]), np.array([0.1, 1, 1.02, 3, 9])


def runs(seed=0, items=400, clusters=400):
    """Hard items cost more, and a cluster's items are alike."""
    rng, cluster = np.random.default_rng(seed), np.arange(items) % clusters
    hard = rng.normal(size=clusters)[cluster]
    right = rng.random((5, items)) < expit(ABILITY[:, None] - 1.5 * hard)
    cost = RATE[:, None] * np.exp(0.6 * hard + rng.normal(0, 0.3, right.shape))
    index = pd.MultiIndex.from_product([NAMES, range(items)], names=["subject", "item"])
    columns = {"score": right.ravel() * 1, "cost": cost.ravel()}
    return pd.DataFrame(columns, index).reset_index().assign(hard=np.tile(hard, 5))


def fitted(long, **options):
    return jirt.fit(Responses.from_long(long.drop(columns="hard"), **options), "1pl", draws=200)


def by_definition(score, cost):
    no_worse = (score[None] >= score[:, None]) & (cost[None] <= cost[:, None])
    return ~(no_worse & ~no_worse.T).any(1)


def bootstrap(long, unit="item"):
    """Intervals, and each subject's share of the resamples on the frontier."""
    score, cost = (long.pivot_table(x, unit, "subject") for x in ("score", "cost"))
    counts = np.random.default_rng(0).multinomial(len(score), [1 / len(score)] * len(score), 4000)
    a, b = (counts @ x.to_numpy() / len(x) for x in (score, cost))
    found = {"p_frontier": np.mean(list(map(by_definition, a, b)), 0)}
    for name, x in {"score": a, "cost": b, "per_success": b / a}.items():
        found[f"{name}_lower"], found[f"{name}_upper"] = np.quantile(x, [0.025, 0.975], axis=0)
    return pd.DataFrame(found, score.columns)


@pytest.fixture(scope="module")
def priced():
    return fitted(runs())


def test_it_agrees_with_a_paired_bootstrap(priced):
    table, long = jirt.frontier(priced).table, runs()
    means, other = long.groupby("subject")[["score", "cost"]].mean(), bootstrap(long)
    means, other = means.loc[table.index], other.loc[table.index]
    assert table["cost"].is_monotonic_increasing
    assert np.allclose(table[["expected_score", "cost"]], means, rtol=1e-5)
    assert np.allclose(table["per_success"], means["cost"] / means["score"], rtol=1e-5)
    assert (table["on_frontier"] == by_definition(*means.to_numpy().T)).all()
    assert np.allclose(table["p_frontier"], other.pop("p_frontier"), atol=0.04)
    assert np.allclose(table[other.columns], other, rtol=0.025)
    ranked = jirt.rank(priced).table.loc[table.index]
    assert np.allclose(table["score_lower"], ranked["score_lower"])


def test_clusters_widen_it_as_they_do_the_bootstrap():
    long = runs(1, 600, 60).assign(cluster=lambda x: x["item"] % 60)
    table, other = jirt.frontier(fitted(long)).table, bootstrap(long, "cluster")
    for name in ("cost", "per_success"):
        ours, theirs = (x[f"{name}_upper"] - x[f"{name}_lower"] for x in (table, other))
        assert (ours / theirs).between(0.95, 1.3).all()
    assert (table["p_frontier"] - other["p_frontier"]).abs().max() < 0.06


def test_a_subject_that_ran_only_the_cheap_items_does_not_look_cheap():
    long = runs(items=1000, clusters=1000)
    whole = long.groupby("subject")["cost"].mean()
    part = long[(long["subject"] != "wasteful") | (long["hard"] < 0)]
    own = jirt.frontier(fitted(part)).table.loc["wasteful"]
    assert part.groupby("subject")["cost"].mean()["wasteful"] < 0.65 * whole["wasteful"]
    assert own["cost"] == pytest.approx(whole["wasteful"], rel=0.04)
    assert own["cost_lower"] < whole["wasteful"] < own["cost_upper"]


def test_zeros_are_not_logged_unless_they_are_free():
    long = runs()
    whole = long.groupby("subject")["cost"].mean()
    long.loc[long["subject"] == "wasteful", "cost"] = 0
    long.loc[(long["subject"] == "small") & (long["item"] < 200), "cost"] = 0
    long.loc[(long["subject"] == "twin") & (long["item"] > 300), "cost"] = np.nan
    post = fitted(long)
    with (
        pytest.warns(FitWarning, match="Left off the frontier.*'wasteful'"),
        pytest.warns(FitWarning, match="0 in 200 cells of 'small'"),
    ):
        table = jirt.frontier(post).table
    assert table.loc["wasteful", ["cost", "per_success", "p_frontier"]].isna().all()
    assert (table["cost"] / whole).dropna().between(0.95, 1.05).all()
    free = jirt.frontier(post, zero_is_free=True)
    assert free.table.loc["wasteful", ["cost", "cost_upper", "p_frontier"]].tolist() == [0, 0, 1]
    assert free.table.loc["small", "cost"] < 0.6 * whole["small"]
    free.plot().figure.savefig(io.BytesIO())
    plt.close("all")


def test_tokens_add_up_and_lower_may_be_better(priced):
    long = runs().assign(score=lambda x: 1 - x["score"], output_tokens=lambda x: 3 * x["cost"])
    post = fitted(long.rename(columns={"cost": "input_tokens"}), lower_is_better=True)
    table, plain = jirt.frontier(post, "tokens").table, jirt.frontier(priced).table
    assert np.allclose(table["expected_score"], 1 - plain["expected_score"])
    assert np.allclose(table["score_lower"], 1 - plain["score_upper"])
    assert np.allclose(table[["cost", "per_success"]], 4 * plain[["cost", "per_success"]])
    assert np.allclose(table["p_frontier"], plain["p_frontier"])


def test_a_subject_column_is_exact_and_a_tie_goes_to_the_better(priced):
    post = priced.annotate(subjects=pd.DataFrame({"price": [0, 2, 2, 2, 5]}, NAMES))
    table = jirt.frontier(post, "price").table
    assert table["cost_lower"].equals(table["cost_upper"])
    assert table.loc[table["cost"] == 2, "p_frontier"].sum() == pytest.approx(1)
    assert table["p_frontier"].idxmin() == "wasteful"


def test_the_chance_is_calibrated_where_score_follows_cost():
    rng, said, true = np.random.default_rng(0), [], []
    for _ in range(300):
        cost = rng.lognormal(size=12)
        merit = 0.5 + 0.1 * np.log(cost) + rng.normal(0, 0.02, 12)
        draws = rng.normal(merit, 0.03)[:, None] + rng.normal(0, 0.03, (12, 300))
        said += [*frontier_chances(draws, np.tile(cost[:, None], 300))]
        true += [*by_definition(merit, cost)]
        assert undominated(merit, cost).tolist() == true[-12:]
    gaps = (pd.Series(true) - said).groupby(pd.qcut(said, 4), observed=True).mean()
    assert gaps.abs().max() < 0.06


def test_costs_on_no_common_item_are_refused():
    long = runs(items=40)
    apart = (pd.factorize(long["subject"])[0] + pd.factorize(long["item"])[0]) % 2 == 0
    with pytest.raises(DataError, match="logged on no common item"):
        jirt.frontier(fitted(long.assign(cost=long["cost"].where(apart))))


def test_a_subject_without_scores_is_left_off(priced):
    ids = [*priced.data.subjects, "unrun"]
    prices = pd.DataFrame({"price": np.arange(len(ids), 0, -1)}, ids)
    model = jirt.models.TwoPL(subject_covariates="price")
    post = jirt.fit(priced.data.annotate(subjects=prices, add_new=True), model, draws=200)
    with pytest.warns(FitWarning, match="with no scores: 'unrun'"):
        found = jirt.frontier(post, "price").table
    assert not found.loc["unrun", "on_frontier"]


def test_bad_requests_get_a_clear_message(priced, post):
    for fit, options, message in [
        (post, {}, r"no column 'cost' in the usage \(it has none\)"),
        (priced, {"cost": "seconds"}, r"no column 'seconds' in the usage \(it has 'cost'\)"),
        (priced, {"cost": pd.Series(1, NAMES)}, "is 1 for every subject"),
        (priced, {"cost": pd.Series([1, 2], NAMES[:2])}, "subject 'twin': the cost is missing"),
        (priced, {"cost": pd.Series([1, -2, 1, 1, 1], NAMES)}, "'small': the cost -2 is not"),
        (priced, {"metric": "f1"}, "metric='f1' is unknown"),
        (fitted(runs(items=20).assign(cost=0)), {}, "no subject has 'cost' above 0"),
    ]:
        with pytest.raises(DataError, match=message):
            jirt.frontier(fit, **options)


def test_the_command(priced, run, tmp_path):
    priced.save("fit.nc")
    status, out, err = run("frontier fit.nc --format json --plot f.png")
    assert [x["cost"] for x in json.loads(out)] == pytest.approx(
        [*jirt.frontier(priced).table["cost"]]
    )
    assert status == 0 and "costs least with 'tiny'" in err and (tmp_path / "f.png").exists()
    assert "the ending of --plot" in run("frontier fit.nc --plot f.txt")[2]


def test_coding_agents_against_the_bootstrap(shared):
    path = shared / "data/swebench_agents/swebench_bash_only_costs.csv.gz"
    table = jirt.frontier(jirt.fit(jirt.read(path), "1pl", draws=200)).table
    other = bootstrap(pd.read_csv(path).set_axis(["subject", "item", "score", "cost", ""], axis=1))
    assert (table["p_frontier"] - other["p_frontier"]).abs().max() < 0.06
    assert (table["cost_upper"] / other["cost_upper"]).between(0.98, 1.05).all()
