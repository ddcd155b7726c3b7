"""`horizon`: against simulated truth, direct integration and a published study."""

import io
import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit

import jirt
from jirt import DataError, FitWarning, Responses
from jirt.analysis.doubling import record_setters, release_dates, trend
from jirt.analysis.length_regression import Shapes
from jirt.models import ThreePL, TwoPL
from jirt.models.registry import model_for
from jirt.posterior.record import Record

ABILITY = np.linspace(-1.5, 1.5, 10)
NAMES = [f"s{k}" for k in range(10)]
RISE, SLOPE = 0.6, 1.8


def tasks(seed, count=300, families=0, family_sd=0.0, guessing=0.0, trials=1):
    """Data, and the true log horizons."""
    rng = np.random.default_rng(seed)
    family = np.arange(count) % (families or count)
    logs = rng.normal(3, 1.2, count)[family] + rng.normal(0, 1.6, count)
    hard = RISE * (logs - 3) + rng.normal(0, family_sd, count)[family] + rng.normal(0, 0.7, count)
    chance = guessing + (1 - guessing) * expit(SLOPE * (ABILITY[:, None] - hard))
    long = pd.DataFrame(rng.binomial(trials, chance) / trials, NAMES).stack().rename("score")
    long = long.rename_axis(["subject", "item"]).reset_index().assign(trials=trials)
    about = pd.DataFrame({"minutes": np.exp(logs), "family": family})
    dates = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=10, freq="100D")}, NAMES)
    data = Responses.from_long(long).annotate(items=about, subjects=dates)
    noise = stats.norm(0, np.hypot(family_sd, 0.7)).ppf((np.arange(2000) + 0.5) / 2000)

    def excess(lead, wanted):
        return guessing + (1 - guessing) * expit(SLOPE * (lead - noise)).mean() - wanted

    leads = {p: optimize.brentq(excess, -9, 9, p) for p in (0.5, 0.8)}
    truth = pd.DataFrame({p: 3 + (ABILITY - x) / RISE for p, x in leads.items()}, NAMES)
    return data, truth.stack().rename_axis(["subject", "success"])


def known_abilities(data, model="2pl", **items):
    """A fit with the true abilities, and item draws that say nothing of length."""
    values = {"ability": np.tile(ABILITY, (1, 64, 1))}
    items = {"discrimination": SLOPE, "intercept": 0.0} | items
    values |= {k: np.full((1, 64, data.shape[1]), x) for k, x in items.items()}
    about = {"warnings": [], "empty_subjects": [], "empty_items": [], "method": "truth"}
    return jirt.Posterior(Record(data, model_for(data, model), values, {}, about, {}))


def errors(found, truth):
    return np.log(found.table[["horizon", "lower", "upper"]].clip(1e-99)).sub(truth, axis=0)


@pytest.fixture(scope="module")
def timed():
    data, truth = tasks(0, families=10, family_sd=0.3)
    return jirt.fit(data), truth


@pytest.mark.parametrize("model", ["2pl", "1pl", TwoPL(item_covariates=["log(minutes)"])], ids=str)
def test_a_fit_recovers_the_horizons_of_a_random_task_without_attenuation(model):
    data, truth = tasks(1, count=1000)
    wide = data.to_wide().mask(np.random.default_rng(0).random(data.shape) < 0.3)
    post = jirt.fit(Responses.from_wide(wide).annotate(items=data.item_metadata), model, draws=200)
    found = errors(jirt.horizon(post, "minutes"), truth)
    assert found["horizon"].groupby("success").mean().abs().max() < 0.15
    assert abs(np.polyfit(truth[found.index], found["horizon"], 1)[0]) < 0.08
    assert ((found["lower"] < 0) & (found["upper"] > 0)).mean() >= 0.85


def test_intervals_cover_only_if_they_allow_for_families():
    inside = {"family": [], None: []}
    for seed in range(16):
        data, truth = tasks(seed, count=150, families=6, family_sd=0.5)
        for cluster, held in inside.items():
            found = errors(jirt.horizon(known_abilities(data), "minutes", cluster=cluster), truth)
            held.append(((found["lower"] < 0) & (found["upper"] > 0)).mean())
    assert np.mean(inside["family"]) > 0.88 > 0.75 > np.mean(inside[None])


def test_guessing_and_repeated_trials():
    data, truth = tasks(2, count=1500, guessing=0.25, trials=3)
    post = known_abilities(data, ThreePL(repeats="independent"), guessing=0.25)
    found = jirt.horizon(post, "minutes")
    assert errors(found, truth)["horizon"].abs().max() < 0.2
    assert found.diagnostics["residual_sd"] == pytest.approx(0.7, abs=0.07)
    assert found.diagnostics["rise"] == pytest.approx(RISE * np.log(2), rel=0.08)
    with pytest.raises(DataError, match=r"success=0\.2 is never reached"):
        jirt.horizon(post, "minutes", success=0.2)


def test_families_that_are_hard_because_they_are_long_count_for_a_random_task():
    rng, family = np.random.default_rng(0), np.arange(1600) % 40
    middle = rng.normal(0, 1.5, 40)[family]
    logs = middle + rng.normal(0, 1.5, 1600)
    hard = 0.2 * logs + 0.6 * middle + rng.normal(0, 0.5, 1600)
    right = rng.random((10, 1600)) < expit(SLOPE * (ABILITY[:, None] - hard))
    about = pd.DataFrame({"minutes": np.exp(logs), "cluster": family})
    post = known_abilities(Responses.from_array(right).annotate(items=about))
    rise = jirt.horizon(post, "minutes").diagnostics["rise"] / np.log(2)
    assert rise == pytest.approx(np.polyfit(logs, hard, 1)[0], rel=0.1)


def test_the_lead_for_a_chance_agrees_with_integration():
    shapes = Shapes(1.0, np.array([0.5, 2.0]), np.array([0.1, 0.2]), np.array([1.0, 0.95]))
    sds = np.array([0.3, 1.1, 4.0])
    for sd, lead in zip(sds, shapes.lead_for(0.8, sds), strict=True):
        chance = stats.norm(lead, sd).expect(lambda x: shapes.chances(np.array(x)).mean())
        assert chance == pytest.approx(0.8, abs=0.002)


def test_the_doubling_time_is_least_squares_where_horizons_are_exact():
    days = np.arange(8) * 100.0
    logs = days / 300 + np.random.default_rng(0).normal(0, 0.3, 8)
    line, found = (
        stats.linregress(days, logs),
        trend(days, np.tile(logs, (40_000, 1)), np.arange(8), 0.95),
    )
    rates = line.slope + np.array([0, 1, -1]) * stats.t(6).ppf(0.975) * line.stderr
    assert found[1:4] == pytest.approx(np.log(2) / rates, rel=0.02)
    assert trend(days, -logs[None], np.arange(8), 0.95).days == np.inf
    assert np.isnan(trend(days, logs[None], np.arange(2), 0.95).days)
    assert record_setters(np.array([0, 1, 1, 2, 3]), np.array([1, 2, 3, 2, 4])).tolist() == [
        0,
        2,
        4,
    ]
    written = pd.Series(["2024-03-01", 2024, "2024-03-01T00:00Z", 2024.5], name="date")
    assert release_dates(written).dt.month.tolist() == [3, 1, 3, 7]


def test_dates_give_the_doubling_time_and_the_plots_keep_names_as_text(timed):
    post, _ = timed
    post = post.annotate(items=post.data.item_metadata[["minutes"]].add_suffix(" $\\x$"))
    found = jirt.horizon(post, "minutes $\\x$", cluster="family", dates="date")
    true = 100 * np.log(2) * RISE / np.diff(ABILITY)[0]
    assert (found.doubling["lower"] < true).all() and (found.doubling["upper"] > true).all()
    assert "the horizon doubles every" in repr(found)
    assert found.table.index[0] == ("s9", 0.5)
    later = jirt.horizon(post, "minutes", dates="date", since="2025-01-01")
    assert later.doubling.loc["all", "subjects"] == 6
    for result in (found, plain := jirt.horizon(post, "minutes $\\x$", success=0.5)):
        result.plot().figure.savefig(io.BytesIO())
    plt.close("all")
    with pytest.raises(DataError, match="needs dates"):
        _ = plain.doubling


def test_what_the_tasks_cannot_show_is_said(timed):
    post, _ = timed
    minutes = post.data.item_metadata["minutes"]
    with pytest.warns(FitWarning, match="not clearly harder"):
        found = jirt.horizon(post, 1 / minutes, dates="date")
    assert found.table["horizon"].isna().all() and found.doubling["days"].isna().all()

    data = post.data.select(items=minutes.index[minutes.between(5, 60)])
    wide = data.to_wide()
    wide.loc["s9"] = 1
    post = known_abilities(Responses.from_wide(wide).annotate(items=data.item_metadata))
    with pytest.warns(FitWarning, match="No horizon for 's9'"):
        found = jirt.horizon(post, "minutes")
    best, worst = found.table.loc["s9", 0.5], found.table.loc["s0", 0.8]
    assert np.isnan(best["horizon"]) and best["upper"] == np.inf
    assert (worst["lower"], worst["upper"]) == (0, data.item_metadata["minutes"].min())
    assert worst["extrapolated"] and not found.table.loc[("s5", 0.5), "extrapolated"]


def test_bad_requests_get_a_clear_message(timed):
    post, _ = timed
    minutes, dates = post.data.item_metadata["minutes"], post.data.subject_metadata["date"]
    for options, message in [
        ({"length": "hours"}, "no column 'hours' in the item metadata"),
        ({"length": minutes.mask(minutes.index == "7", 0)}, "item '7': the length 0.0 is not a"),
        ({"length": minutes.iloc[1:]}, "'minutes', item '0': the length is missing"),
        ({"length": minutes * 0 + 5}, "'minutes' is 5 for every item"),
        ({"success": 50}, "success=50 must lie between"),
        ({"success": []}, r"success=\[\] must lie between"),
        ({"cluster": "topic"}, "no column 'topic'"),
        ({"cluster": minutes * 0}, "in one cluster"),
        ({"dates": dates.iloc[1:]}, "subject 's0' has no date"),
        ({"dates": pd.Series("spring", NAMES)}, "'spring', which is no date"),
        ({"dates": pd.Series("2024-01-01", NAMES)}, "2024-01-01 for every subject"),
        ({"dates": "date", "since": "then"}, "since='then' is no date"),
        ({"since": 2024}, "needs dates"),
    ]:
        with pytest.raises(DataError, match=message):
            jirt.horizon(post, **{"length": "minutes"} | options)


def test_the_command(timed, run, tmp_path):
    post, _ = timed
    post.save("fit.nc")
    status, out, err = run(
        "horizon fit.nc --cluster family --dates date --format json --plot h.svg"
    )
    table = jirt.horizon(post, "minutes", cluster="family").table
    assert [x["horizon"] for x in json.loads(out)] == pytest.approx(table["horizon"].tolist())
    assert status == 0 and "doubles every" in err and (tmp_path / "h.svg").exists()
    assert "90%" in run("horizon fit.nc minutes --success 0.9")[1]
    assert "no column 'hours'" in run("horizon fit.nc hours")[2]


def test_the_published_horizons(shared):
    folder = shared / "data/horizons"
    study, about = (pd.read_csv(folder / f"{x}.csv", index_col=0) for x in ("published", "items"))
    post = jirt.fit(jirt.read(folder / "runs.csv.gz").annotate(items=about))
    half = jirt.horizon(post, "minutes", cluster="task_family").table.xs(0.5, level="success")
    assert half["horizon"][study.index].between(study["p50q0.025"], study["p50q0.975"]).sum() >= 13
