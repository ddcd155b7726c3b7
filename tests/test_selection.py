"""Fixed subsets, adaptive tests and fingerprints."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from exact_fits import exact_fit
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import jirt
from jirt import AdaptiveTest, DataError, Responses
from jirt.analysis.scoring import cube
from jirt.analysis.scoring.assessment import Assessment
from jirt.analysis.scoring.bank import bank_of
from jirt.analysis.scoring.locating import Answers
from jirt.cli.app import main
from jirt.models import TwoPL

pytestmark = pytest.mark.filterwarnings("ignore:Beyond the range")

SAVED = Path(__file__).parent / "saved"


@pytest.fixture(scope="module")
def bank():
    """600 items in benchmarks of 60, 180 and 360, with costs; new subjects; and their scores."""
    post, new, _ = exact_fit("2pl", items=600)
    columns = {
        "benchmark": np.repeat(["a", "b", "c"], [60, 180, 360]),
        "cost": np.tile([1, 5], 300),
    }
    data = post.data.annotate(items=pd.DataFrame(columns, post.data.items))
    return jirt.Posterior(post._record._replace(data=data)), new, new.to_wide()


def test_the_cube_method_keeps_the_probabilities_and_balances():
    rng = np.random.default_rng(0)
    strata, column = np.arange(40) % 2, rng.normal(size=(40, 1))
    chances = cube.capped(rng.lognormal(0, 1, 40), 12)
    drawn = np.array(
        [np.isin(np.arange(40), cube.draw(chances, strata, column, rng)) for _ in range(600)]
    )
    assert (drawn.sum(1) == 12).all()
    assert (np.abs(drawn @ strata - chances @ strata) < 1).all()
    assert (np.abs(drawn.mean(0) - chances) <= 4 * np.sqrt(chances * (1 - chances) / 600)).all()
    assert (drawn @ (column[:, 0] / chances)).var() < 0.7 * (
        column[:, 0] ** 2 * (1 / chances - 1)
    ).sum()


@given(st.integers(1, 600), st.sampled_from(["balanced", "random", "discrimination", "expected"]))
def test_a_subset_has_its_size_and_each_benchmarks_share(bank, size, strategy):
    table = jirt.select(bank[0], size=size, strategy=strategy, seed=size).table
    assert len(table) == table.index.nunique() == size
    counts = table["benchmark"].value_counts().reindex(["a", "b", "c"], fill_value=0)
    assert (np.abs(counts - size * np.array([0.1, 0.3, 0.6])) <= 1.5).all()


def test_the_textbook_strategies_take_the_best_and_a_budget_holds(bank):
    post = bank[0]
    for strategy, worth in {
        "discrimination": post.summary("discrimination")["mean"],
        "point": jirt.information(post, kind="point").table["information"],
    }.items():
        subset = jirt.select(post, size=20, strategy=strategy, balance=False)
        assert set(subset.items) == set(worth.nlargest(20).index)
    for seed, strategy in enumerate(["balanced"] * 5 + ["random", "expected"]):
        costs = jirt.select(post, budget=150, strategy=strategy, seed=seed).table["cost"]
        assert 135 <= costs.sum() <= 150
        assert strategy == "random" or costs.mean() < 2.7


def test_a_budget_is_spent_on_logged_usage_unless_an_item_column_has_its_name(data):
    size = pd.Series(np.linspace(1, 9, 100), data.items)
    rate = pd.Series(np.linspace(1, 3, 30), data.subjects)
    long = data.to_long()
    long["seconds"] = long["item"].map(size) * long["subject"].map(rate)
    long.loc[long["item"] == size.index[0], "seconds"] = 0
    post = jirt.fit(Responses.from_long(long), "1pl", draws=100)
    with pytest.warns(jirt.FitWarning, match="No 'seconds' was logged for 'item_00'"):
        subset = jirt.select(post, budget=200, cost="seconds", validate=False)
    costs = subset.table["cost"]
    assert 180 < costs.sum() <= 200 and len(subset.diagnostics["warnings"]) == 1
    assert np.allclose((costs / size).drop("item_00").dropna(), rate.mean(), rtol=1e-4)
    post = post.annotate(items=pd.DataFrame({"seconds": 10}, data.items))
    assert len(jirt.select(post, budget=200, cost="seconds", validate=False).items) == 20


def test_the_default_beats_a_plain_mean_and_survives_a_subject_unlike_the_model(bank):
    post, _, wide = bank
    odd = (post.summary("intercept")["mean"].abs() > 1.3).astype(float).rename("odd")
    wide, errors, inside = pd.concat([wide.head(10), odd.to_frame().T]), [], []
    for seed in range(40):
        subset = jirt.select(post, size=50, seed=seed)
        table = jirt.score(post, Responses.from_wide(wide[subset.items]), subset=subset).table
        errors.append(table["score"] - wide.mean(axis=1))
        inside.append(wide.mean(axis=1).between(table["score_lower"], table["score_upper"]))
    errors, inside = pd.DataFrame(errors), pd.DataFrame(inside)
    plain = wide.head(10).var(axis=1).mean() * (1 / 50 - 1 / 600)
    assert (errors.drop(columns="odd") ** 2).mean(axis=None) < 0.85**2 * plain
    assert inside.mean(axis=None) > 0.92
    assert inside["odd"].mean() >= 0.9


def from_few_items(post, wide, seeds, size=40):
    """The results of fixed subsets and of adaptive tests, beside the truth."""
    fixed, new = [], Responses.from_wide(wide)
    for seed in range(seeds):
        subset = jirt.select(post, size=size, seed=seed)
        fixed.append(jirt.score(post, new.select(items=subset.items), subset=subset).table)
    adaptive = [
        AdaptiveTest(post, seed=k, budget=size).replay(new, subject=x, batch=10).table
        for k, x in enumerate(new.subjects)
    ]
    for table in map(pd.concat, (fixed, adaptive)):
        truth = wide.mean(axis=1)[table.index]
        plain = wide.var(axis=1).mean() * (1 / size - 1 / wide.shape[1])
        covered = truth.between(table["score_lower"], table["score_upper"])
        yield table["score"] - truth, covered, np.sqrt(plain)


def two_skills(count, seed):
    """Simulated subjects, from the weakest, whose second skill a fit of one trait misses."""
    rng = np.random.default_rng(seed)
    general, special = rng.normal(size=(2, count, 1))
    logits = general + special * rng.choice([-1, 1.5], 300) + rng.normal(-0.5, 1.5, 300)
    wide = Responses.from_array(rng.random(logits.shape) < expit(logits)).to_wide()
    return wide.loc[wide.mean(axis=1).sort_values().index]


def test_scores_near_full_marks_or_zero_are_not_pulled_towards_the_fitted_subjects(bank):
    post, _, wide = bank
    shares = np.repeat([0, 0.03, 0.9, 0.97, 1], 4)[:, None]
    answers = np.random.default_rng(0).random((20, 600)) < shares
    new = Responses.from_array(answers, items=wide.columns).to_wide()
    for errors, covered, _ in from_few_items(post, new, 5):
        assert covered.mean() >= 0.9
        assert covered[new.index[np.isin(shares[:, 0], (0, 1))]].all()
        assert abs(errors[new.index[-8:]].mean()) < 0.035


def test_a_damaged_copy_of_a_fitted_subject_is_covered(bank):
    wide = bank[0].data.to_wide().head(30)
    wide *= np.random.default_rng(0).random(wide.shape) > 0.05
    for _, covered, _ in from_few_items(bank[0], wide, 5):
        assert covered.mean() >= 0.92


def test_fifteen_fitted_subjects_cover_stronger_ones():
    wide = two_skills(100, 0)
    post = jirt.fit(Responses.from_wide(wide.iloc[:45:3]), draws=128)
    for errors, covered, plain in from_few_items(post, wide.tail(30), 6):
        assert covered.mean() >= 0.92
        assert np.sqrt((errors**2).mean()) < plain


def test_what_the_fitted_subjects_share_beyond_ability_predicts_unseen_items():
    wide = two_skills(100, 1)
    fitted = bank_of(jirt.fit(Responses.from_wide(wide.drop(wide.index[2::5])), draws=128))
    errors = []
    for merits in wide.iloc[2::5].to_numpy():
        answers = Answers(np.arange(100), merits[None, :100], np.ones((1, 100)))
        found = Assessment(fitted, answers)
        by_model = fitted.predictions(found.belief.draws(64)).mean
        errors.append(
            [((x - merits)[100:] ** 2).mean() for x in (by_model, found.regression.predicted)]
        )
    by_model, with_peers = np.mean(errors, 0)
    assert with_peers < 0.97 * by_model


def test_the_regression_is_the_gaussian_process_with_its_features(bank):
    fitted, items = bank_of(bank[0]), np.arange(0, 600, 20)
    merits = bank[2].iloc[0].to_numpy()[items]
    found = Assessment(fitted, Answers(items, merits[None], np.ones((1, 30))))
    prior, regression = found.prior(64, 128), found.regression
    kernel = prior.features() @ prior.features().T + np.diag(prior.noise)
    residuals = merits - prior.mean()[items]
    expected = prior.mean() + kernel[:, items] @ np.linalg.solve(
        kernel[np.ix_(items, items)], residuals
    )
    assert np.allclose(np.delete(regression.predicted, items), np.delete(expected, items))
    weights = np.linalg.solve(kernel[np.ix_(items[1:], items[1:])], kernel[items[1:], 0])
    assert regression.left_out[0] == pytest.approx(residuals[0] - weights @ residuals[1:])
    assert regression.left_out_variance[0] == pytest.approx(
        kernel[0, 0] - weights @ kernel[items[1:], 0]
    )


@pytest.mark.slow
def test_validation_leaves_subjects_out_and_a_target_is_reached(post, tmp_path):
    subset = jirt.select(post, size=30)
    found = subset.validation
    assert found["subjects"].tolist() == [30, 9]
    assert 0 < found.loc["typical", "error"] < found.loc["typical", "plain_error"]
    assert (found["coverage"] > 0.88).all()
    assert "with random items" in repr(subset)
    subset.save(tmp_path / "subset.json")
    back = jirt.load(tmp_path / "subset.json")
    assert back.table.equals(subset.table)
    assert repr(back) == repr(subset)
    assert back.plot().get_legend() is not None
    plt.close("all")
    aimed = jirt.select(post, target=0.9)
    assert 10 < len(aimed) < 100
    assert aimed.validation.loc["typical", "spearman"] >= 0.9


def test_bad_requests_get_a_clear_message(bank, post, data):
    for options, message in [
        ({"size": 601}, "size=601 is more than the bank's 600 items"),
        ({"size": 5, "target": 0.9}, "give one"),
        ({"budget": 0.5}, "buys no item"),
        ({"budget": 9, "cost": "tokens"}, "needs the item column 'tokens'"),
        ({"strategy": "best"}, "strategy='best' is unknown"),
    ]:
        with pytest.raises(DataError, match=message):
            jirt.select(bank[0], **options)
    with pytest.raises(DataError, match="drawn from another set of 600 items"):
        jirt.score(post, data, subset=jirt.select(bank[0], size=5))


def test_an_adaptive_test_beats_a_plain_mean_and_covers(bank):
    post, new, wide = bank
    tests = {
        x: AdaptiveTest(post, seed=k, budget=50, subject=x) for k, x in enumerate(new.subjects)
    }
    table = pd.concat(x.replay(new, batch=10).table for x in tests.values())
    truth, plain = wide.mean(axis=1), wide.var(axis=1).mean() * (1 / 50 - 1 / 600)
    assert ((table["score"] - truth) ** 2).mean() < 0.8**2 * plain
    assert truth.between(table["score_lower"], table["score_upper"]).mean() >= 0.92
    assert all(x.items.is_unique and x.reason == "budget" for x in tests.values())


def test_a_harder_item_follows_passes_than_failures():
    post = exact_fit("1pl")[0]
    difficulty = post.summary("difficulty")["mean"]
    for seed in range(8):
        sixth = []
        for answer in (1, 0):
            test = AdaptiveTest(post, seed=seed)
            for _ in range(5):
                test.record(test.next(), answer)
            assert test.next() not in test.items
            sixth.append(difficulty[test.next()])
        assert sixth[0] > sixth[1]


def test_one_answer_on_two_traits_leaves_the_prior():
    test = AdaptiveTest(exact_fit(TwoPL(dims=2))[0], precision=0.05)
    test.record(test.next(), 1)
    row = test.result().table.iloc[0]
    assert 3 < row["upper"] - row["lower"] < 5.5
    assert not test.done


def test_it_stops_at_a_precision_a_cost_or_a_decision(bank):
    post, new, wide = bank
    best, median = wide.mean(axis=1).idxmax(), post.summary()["mean"].sort_values().index[30]
    precise = AdaptiveTest(post, precision=0.08)
    row = precise.replay(new, subject=best, batch=5).table.iloc[0]
    assert precise.reason == "precision"
    assert 0.13 < row["score_upper"] - row["score_lower"] <= 0.16
    thrifty = AdaptiveTest(post, budget=60, cost="cost")
    thrifty.replay(new, subject=best, batch=7)
    assert post.data.item_metadata["cost"][thrifty.items].sum() == 60
    with pytest.raises(DataError, match="nothing left to ask"):
        thrifty.next()
    duel = AdaptiveTest(post, rival=median)
    duel.replay(new, subject=best)
    assert (duel.reason, duel.decision) == ("decision", "above")
    assert len(duel.items) < 60

    # Against its equal, a subject is seldom called, however often one looks.
    rival = post.draws.sel(subject=median).isel(chain=0, draw=0)
    chance = expit((rival["ability"] * rival["discrimination"] + rival["intercept"]).values)
    twins = Responses.from_array(
        np.random.default_rng(0).random((25, 600)) < chance, items=new.items
    )
    duels = [AdaptiveTest(post, seed=k, rival=median, budget=100, subject=k) for k in range(25)]
    for duel in duels:
        duel.replay(twins, batch=10)
    assert sum(x.decision is not None for x in duels) <= 2


def test_exposure_and_exclusion(bank):
    post, asked = bank[0], {}
    for exposure in (1.0, 0.2):
        tests = (
            AdaptiveTest(post, seed=k, exposure=exposure, exclude=["item_005"]) for k in range(60)
        )
        asked[exposure] = (
            pd.Series([x for test in tests for x in test.next(10)]).value_counts() / 60
        )
    assert asked[0.2].max() < 0.38 < 0.8 < asked[1.0].max()
    assert "item_005" not in asked[1.0]


def test_a_saved_test_resumes_as_it_would_have_gone_on(bank, post, tmp_path):
    answers, test = bank[2].iloc[0], AdaptiveTest(bank[0], seed=3, budget=30)
    test.record(answers[test.next(8)])
    test.record(test.next(), np.nan)
    pending = test.next(3)
    test.save(tmp_path / "test.json")
    resumed = AdaptiveTest.load(tmp_path / "test.json", bank[0])
    assert resumed.next(3) == pending
    for own in (test, resumed):
        while not own.done:
            own.record(own.next(), answers[own.next()])
    assert resumed.result().table.equals(test.result().table)
    for call, message in [
        (lambda: test.record(pending[0], 1), "already has a score"),
        (lambda: resumed.record("mystery", 1), "unknown item 'mystery'"),
        (lambda: AdaptiveTest(post).record("item_00", 0.5), "neither right"),
        (lambda: AdaptiveTest(post).result(), "no score has been recorded"),
        (lambda: AdaptiveTest.load(tmp_path / "test.json", post), "another set of items"),
        (lambda: jirt.load(tmp_path / "test.json"), "AdaptiveTest.load"),
    ]:
        with pytest.raises(DataError, match=message):
            call()


def test_fingerprints_are_disjoint_representative_and_not_guessable(bank):
    marks = jirt.fingerprint(bank[0], ["north", "south"], private=100)
    assert marks.table.index.is_unique
    everything = jirt.select(bank[0], size=600).table["easiness"]
    for items in (marks.anchor, *marks.private.values()):
        assert len(items) == 100
        assert everything[items].mean() == pytest.approx(everything.mean(), abs=0.02)
        assert everything[items].min() < everything.quantile(0.05)
    again = jirt.fingerprint(bank[0], ["north", "south"], private=100, seed=marks.seed)
    assert again.table.equals(marks.table)
    assert not jirt.fingerprint(bank[0], 2, private=100).anchor.equals(marks.anchor)
    with pytest.raises(DataError, match="take 650 items, and the bank has 600"):
        jirt.fingerprint(bank[0], 11)


def test_a_saved_fingerprint_finds_the_holder_that_leaked(bank, tmp_path):
    post, new, wide = bank
    marks = jirt.fingerprint(post, ["north", "south"], private=100, seed=1)
    marks.save(tmp_path / "marks.nc")
    back = jirt.load(tmp_path / "marks.nc")
    assert back.check("north", new).table.equals(marks.check("north", new).table)
    leaky = wide[wide.mean(axis=1) < 0.7].copy()
    leaky[marks.private["north"][::2]] = 1
    north, south = (back.check(x, Responses.from_wide(leaky)) for x in ("north", "south"))
    assert north.table["flagged"].mean() > 0.9
    assert south.table["flagged"].mean() <= 0.06
    assert north.table["leak_share"].mean() == pytest.approx(0.5, abs=0.07)
    assert back.plot() is not north.plot()
    plt.close("all")
    with pytest.raises(DataError, match="scores on 0 of the 100 private items"):
        back.check("south", new.select(items=back.anchor))


def test_files_of_format_one_still_open():
    marks = jirt.load(SAVED / "format-1-fingerprint.nc")
    post, subset = marks._post, jirt.load(SAVED / "format-1-subset.json")
    assert (len(marks.anchor), list(marks.private), marks.seed) == (10, ["north"], 2**100)
    assert len(marks.check("north", post.data).table) == 8
    assert len(jirt.score(post, post.data.select(items=subset.items), subset=subset).table) == 8
    assert subset.validation.shape == (2, 7)
    assert (
        AdaptiveTest.load(SAVED / "format-1-adaptive.json", post).result().table["items"].item()
        == 3
    )


def test_an_adaptive_test_of_format_two_opens_whole():
    path = SAVED / "format-2-adaptive.json"
    test = AdaptiveTest.load(path, jirt.load(SAVED / "format-1-fingerprint.nc")._post)
    assert test.next(2) == ["item_12", "item_03"]
    assert test.result().table["items"].item() == 5
    saved = json.loads(path.read_text())
    assert test.state()["recorded"] == saved["recorded"]
    assert test.state()["chances"] == pytest.approx(saved["chances"])


def test_the_commands(bank, tmp_path, monkeypatch, capsys):
    def run(line, status=0):
        with pytest.raises(SystemExit) as stopped:
            main(line.split())
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return out or err

    monkeypatch.chdir(tmp_path)
    bank[0].save("fit.nc")
    run("select fit.nc --size 30 --no-validate -o subset.json --ids ids.txt")
    new = bank[2].head(2)
    new[Path("ids.txt").read_text().split()].to_csv("few.csv")
    found = json.loads(run("score fit.nc few.csv --subset subset.json --format json"))
    expected = jirt.score(bank[0], jirt.read("few.csv"), subset=jirt.load("subset.json")).table
    assert [x["score"] for x in found] == pytest.approx(expected["score"].tolist())
    assert len(run("score fit.nc few.csv --by benchmark --format csv").splitlines()) == 7
    assert "north" in run("fingerprint fit.nc north south -o marks.nc")
    new.to_csv("all.csv")
    assert "p_value" in run("fingerprint marks.nc north --check all.csv")
    assert "exists" in run("fingerprint fit.nc west -o marks.nc", 2)
    assert "is a saved fingerprint" in run("rank marks.nc", 2)
    assert "also an input" in run("select fit.nc -o fit.nc", 2)
