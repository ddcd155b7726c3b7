"""Wrong keys, leaks, group differences, lineage and covariates, against planted truth."""

import json
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from exact_fits import CASES, exact_fit
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit

import jirt
from jirt import DataError, FitWarning, Responses
from jirt.analysis.auditing import regression
from jirt.support.false_discovery import surest

SUBJECTS, ITEMS = 200, 100
FOCAL = pd.Series(np.where(np.arange(SUBJECTS) % 2, "open", "closed"), name="weights")


def simulated(seed, lead=0.0, gap=0.0):
    """Answers, their abilities and their logits. The first ten items have the `gap`."""
    rng, focal = np.random.default_rng(seed), (FOCAL == "open").to_numpy()
    ability = rng.normal(size=SUBJECTS) - lead * (focal - 0.5)
    logit = np.outer(ability, rng.lognormal(0.3, 0.3, ITEMS)) + rng.normal(0, 1.2, ITEMS)[None]
    logit[focal, :10] -= gap
    return pd.DataFrame(rng.random(logit.shape) < expit(logit)).astype(float), ability, logit


def fitted(frame):
    return jirt.fit(Responses.from_wide(frame), "2pl")


@pytest.fixture(autouse=True)
def no_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def clean():
    frame, ability, logit = simulated(0)
    return frame, ability, logit, fitted(frame)


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.2]))
def test_the_regression_is_scipys(seed, floor):
    rng = np.random.default_rng(seed)
    design, offset = rng.normal(size=(60, 2)), rng.normal(size=(1, 60))
    observed, worth = 1.0 * (rng.random((1, 60)) < expit(offset)), rng.random((1, 60))

    def loss(at):
        chance = floor + (1 - floor) * expit(offset + (design @ at)[None])
        return at @ at / 8 - (worth * stats.bernoulli.logpmf(observed, chance)).sum()

    problems = regression.Problems(observed, worth, offset, True)
    found = regression.solve(problems, design, [2, 2], floor=floor)
    best = optimize.minimize(loss, np.zeros(2))
    assert -found.log_density[0] == pytest.approx(best.fun, abs=0.06)
    assert loss(found.coefficients[0]) == pytest.approx(best.fun, abs=0.03)


@given(st.lists(st.floats(0, 1), min_size=1), st.floats(0.01, 0.5))
def test_flags_keep_the_expected_share_of_false_ones(chances, fdr):
    chances = np.array(chances)
    flagged = surest(chances, fdr)
    assert (1 - chances[flagged]).sum() <= fdr * flagged.sum() + 1e-9
    assert chances[flagged].min(initial=2) > chances[~flagged].max(initial=-1)
    assert flagged[chances > 1 - fdr + 1e-9].all()


def test_planted_faults_get_their_verdicts(clean):
    frame, _, logit, post = clean
    assert set(jirt.audit(post).table["verdict"]) <= {"informative", "saturated", "unclear"}
    frame, middling = frame.copy(), np.argsort(np.abs(logit.mean(0)))
    (first, second), (original, copy) = middling[:2], np.sort(middling[2:4])
    noise, easy, hard = middling[4:7]
    frame[[first, second]] = 1 - frame[[first, second]]
    frame[copy], frame[noise], frame[easy], frame[hard] = frame[original], frame.index % 2, 1, 0
    found = jirt.audit(post := fitted(frame))
    table = found.table.rename(int)
    assert set(table.index[:2]) == set(table.index[table["verdict"] == "likely miskeyed"])
    assert set(table.index[:2]) == {first, second}
    verdicts = table["verdict"][[copy, noise, easy, hard]].tolist()
    assert verdicts == ["redundant", "noisy", "saturated", "unsolved"]
    assert table["twin"].dropna().to_dict() == {copy: str(original)}
    negative = (post.draws["discrimination"] < 0).mean(("chain", "draw")).to_series()
    assert np.allclose(found.table["p_negative"], negative[found.table.index])
    assert "only reading the item proves" in repr(found)


def test_a_model_without_signed_slopes_still_shows_a_wrong_key(clean):
    frame = clean[0].copy()
    item = np.abs(clean[2].mean(0)).argmin()
    frame[item] = 1 - frame[item]

    top = jirt.audit(jirt.fit(Responses.from_wide(frame), "1pl")).table.iloc[0]
    assert (top.name, top["verdict"]) == (str(item), "likely miskeyed")
    assert top["p_negative"] > 0.99


def test_choices_name_the_right_key(clean):
    rng, right = np.random.default_rng(1), clean[0].to_numpy(bool)
    truth = rng.integers(4, size=ITEMS)[None]
    chosen = pd.DataFrame(np.where(right, truth, (truth + rng.integers(1, 4, right.shape)) % 4))
    key = (truth + (np.arange(ITEMS) < 3)) % 4
    post = fitted(chosen == key)
    table = jirt.audit(post, choices=chosen.mask(rng.random(right.shape) < 0.05)).table
    assert table["suggested_key"].dropna().to_dict() == {str(k): str(truth[0, k]) for k in range(3)}
    assert table["key"][post.data.items].tolist() == list(map(str, key[0]))
    with pytest.warns(FitWarning, match="choice and score disagree"):
        jirt.audit(post, choices=chosen[::-1].reset_index(drop=True))
    with pytest.raises(DataError, match=r"choices: none of its item ids"):
        jirt.audit(post, choices=chosen.add_prefix("q"))


def test_a_judge_has_its_own_column_and_its_failure_loses_nothing(post):
    post = post.annotate(items=pd.DataFrame({"text": "why?"}, post.data.items))
    plain = jirt.audit(post).table

    def judge(row):
        if row.name == plain.index[1]:
            raise TimeoutError("no answer")
        if row.name == plain.index[3]:
            raise KeyboardInterrupt
        return f"{row['text']} {row['verdict']}"

    with pytest.warns(FitWarning) as caught:
        table = jirt.audit(post, verify=judge).table
    assert [str(x.message).split()[1] for x in caught] == ["failed", "was"]
    assert table[plain.columns].equals(plain)
    assert table["verification"].dropna().tolist() == list("why? " + plain["verdict"].iloc[[0, 2]])
    assert table["verification_error"].dropna().tolist() == ["TimeoutError: no answer"]


def test_a_leak_and_a_broken_run_are_flagged_and_clean_subjects_are_not(clean):
    frame, ability, logit, post = clean
    assert jirt.anomalies(post).table[["leaked", "erratic"]].mean().max() <= 0.01
    rng, changed = np.random.default_rng(0), frame.copy()
    (leaky, *others), broken = np.argsort(ability)[5:65:10], np.argsort(ability)[-20]
    for subject in (*others, leaky):
        changed.iloc[subject, leak := rng.choice(ITEMS, 40, replace=False)] = 1
    changed.iloc[broken] = rng.integers(2, size=ITEMS)
    table = jirt.anomalies(fitted(changed)).table
    planted = table.index.astype(int).isin([leaky, *others])
    assert table["leak_evidence"][planted].mean() > 1.3
    # The likelihood ratio of one who knows the items, over a grid of abilities and shares.
    slope, level = np.polyfit(ability, logit, 1)
    fail = expit(-np.outer(np.linspace(-5, 5, 101), slope) - level[None])
    best = [
        (changed @ np.log1p(-x * fail).T + (1 - changed) @ np.log(x * fail).T).max(axis=1)
        for x in np.linspace(1, 0.3, 15)
    ]
    oracle = np.sqrt(2 * (np.max(best, 0) - best[0])).rename(str)
    assert table["leak_evidence"].clip(0).corr(oracle) > 0.85
    assert table.loc[str(broken), "erratic"]
    assert table.loc[str(broken), "person_fit"] < -4

    later = jirt.anomalies(post, new=Responses.from_wide(changed.loc[[leaky, 0]]))
    assert later.table["leaked"].to_dict() == {str(leaky): True, "0": False}
    chance = post.predict().loc[later.residuals.index].to_numpy()
    formula = (changed.loc[[leaky, 0]] - chance) / np.sqrt(chance * (1 - chance))
    assert np.allclose(later.residuals, formula, rtol=0.05, atol=0.02)
    cells = later.cells.query(f"subject == '{leaky}' and kind == 'success'")
    assert len(cells) > 10
    assert cells["item"].astype(int).isin(leak).mean() > 0.8
    stranger = Responses.from_wide(changed.loc[[leaky]].set_axis(["stranger"]))
    evidence = jirt.anomalies(post, new=stranger).table.loc["stranger", "leak_evidence"]
    assert evidence == pytest.approx(oracle[str(leaky)], abs=0.6)


def test_gaps_are_found_and_covered_and_a_difference_in_ability_is_none():
    found = [
        jirt.dif(fitted(simulated(x, gap=1.5)[0]), FOCAL, reference="closed") for x in range(6)
    ]
    table = pd.concat(x.table for x in found)
    planted = table.index.astype(int) < 10
    assert table["flagged"][planted].mean() >= 0.8
    assert planted[table["flagged"]].mean() >= 0.85
    assert table["gap"][planted].mean() == pytest.approx(1.5, abs=0.15)
    assert pd.Series(1.5 * planted, table.index).between(*table.iloc[:, 1:3].T.values).mean() > 0.92
    assert np.log(table["mh_odds_ratio"][planted]).median() == pytest.approx(1.5, abs=0.35)
    curves = found[0].curves("0")
    assert (curves["closed"] > curves["open"]).mean() > 0.7
    for seed in range(3):
        assert jirt.dif(fitted(simulated(seed, lead=1.2)[0]), FOCAL).table["flagged"].sum() <= 1


def test_purifying_keeps_the_gaps_of_some_items_out_of_the_others():
    post = fitted(simulated(0, gap=3)[0])
    pure, raw = (
        jirt.dif(post, FOCAL, reference="closed", purify=x).table["gap"].rename(int).drop(range(10))
        for x in (True, False)
    )
    assert raw.mean() < -0.15 < pure.mean() < 0.15


def test_relatives_cluster_and_strangers_stand_alone(clean):
    assert jirt.lineage(clean[3]).table["related"].sum() == 0
    frame, _, logit = simulated(1)
    rng, shared = np.random.default_rng(0), np.random.default_rng(1).random((2, ITEMS))
    middle = np.argsort(np.abs(logit.mean(1)))[:8].reshape(2, 4)
    for family, luck in zip(middle, shared, strict=True):
        frame.iloc[family] = 1.0 * (luck[None] < expit(logit[family]))
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    found = jirt.lineage(post := fitted(frame))
    kin, clusters = found.table.loc[middle.ravel().astype(str)], found.clusters
    assert {*map(frozenset, clusters["members"][:2])} == {*map(frozenset, middle.astype(str))}
    assert clusters["size"][2:].max() <= 2
    assert kin["related"].all()
    assert kin["stability"].min() > 0.9
    assert np.ptp(found.order.get_indexer(middle[0].astype(str))) == 3
    error = (post.data.to_wide() - post.predict()).loc[kin.index[:2]].dropna(axis=1).to_numpy()
    cosine = error[0] @ error[1] / np.linalg.norm(error, axis=1).prod()
    assert found.correlation.loc[tuple(kin.index[:2])] == pytest.approx(cosine, abs=0.01)


def test_slopes_on_metadata_are_least_squares_with_more_room(clean):
    _, ability, logit, post = clean
    rng = np.random.default_rng(1)
    size = np.exp(ability + rng.normal(size=SUBJECTS))
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.log(size) * 365.25, "D")
    about = pd.DataFrame({"size": size, "date": dates.strftime("%Y-%m-%d"), "weights": FOCAL})
    post = post.annotate(subjects=about, items=pd.DataFrame({"level": -logit.mean(0)}))
    table = jirt.explain(post, subjects=["log(size)", "date", "weights"], items="level").table
    plain, row = stats.linregress(np.log(size), post.summary()["mean"]), table.loc["log(size)"]
    assert row["slope"] == pytest.approx(plain.slope, abs=0.005)
    assert 1 < (row["upper"] - row["lower"]) / (3.92 * plain.stderr) < 1.3
    assert row["spearman"] == pytest.approx(
        stats.spearmanr(size, post.summary()["median"])[0], 0.01
    )
    assert table.loc["date (years)", "slope"] == pytest.approx(row["slope"], abs=0.002)
    assert table["flagged"].tolist() == [True, True, False, True]
    assert table.loc["level", "spearman"] > 0.9
    assert len(jirt.explain(post).table) == 4
    twice = pd.DataFrame({"true": ability, "proxy": np.log(size)})
    assert jirt.explain(post, subjects=twice, joint=True).table["flagged"].tolist() == [True, False]


def test_the_items_behind_a_move_add_up_to_it(clean):
    post, found = clean[3], jirt.explain(clean[3])
    ranking, movers = jirt.rank(post).table, found.movers
    assert (movers["move"] == (ranking["score_rank"] - ranking["rank"])[movers.index]).all()
    totals = pd.Series({x: found.behind(x)["contribution"].sum() for x in movers.index[:40]})
    assert totals.corr(movers["move"]) > 0.8
    assert movers["items"].iloc[0] == ", ".join(found.behind(movers.index[0]).index[:3])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow_for("graded", "metrics")
def test_every_audit_is_quiet_on_clean_data_of_every_model(case):
    post, new, _ = exact_fit(CASES[case][0], subjects=80, **CASES[case][1])
    halves = dict(zip(post.data.subjects, np.arange(60) % 2, strict=True))
    results = jirt.audit(post), jirt.anomalies(post), jirt.dif(post, halves), jirt.lineage(post)
    items, subjects, gaps, kin = (x.table for x in results)
    assert items["verdict"].isin(["likely miskeyed", "redundant"]).mean() <= 0.01
    assert max(subjects["leaked"].mean(), subjects["erratic"].mean(), kin["related"].mean()) <= 0.05
    assert gaps["flagged"].mean() <= 0.01
    assert 0.9 < (gaps["lower"] * gaps["upper"] < 0)[gaps["gap"].notna()].mean() < 0.995
    assert jirt.anomalies(post, new=new).table["leaked"].mean() <= 0.05


def test_what_cannot_be_told_is_said(post, data):
    ids = data.subjects
    few = jirt.Posterior(
        post._record._replace(
            diagnostics=post.diagnostics | {"empty_subjects": ids[4:].tolist()},
        )
    )
    post = post.annotate(subjects=pd.DataFrame({"lab": ["a"] * 29 + ["b"], "size": range(30)}, ids))
    for ask, message in [
        (lambda: jirt.dif(post, "team"), "no column 'team' in the subject metadata .it has 'lab'"),
        (lambda: jirt.dif(post, "lab"), "the group 'b' has 1 subject: too few to tell"),
        (lambda: jirt.dif(post, "lab", reference="c"), "reference='c' is no group"),
        (lambda: jirt.dif(post, dict.fromkeys(ids, 1)), "has 1 group"),
        (lambda: jirt.explain(post, subjects="log(size)"), "'subject_00' has 0, which has no log"),
        (lambda: jirt.explain(post, items="level"), "no column 'level' in the item metadata"),
        (lambda: jirt.explain(post, subjects="lab"), "neither numbers, dates"),
        (lambda: jirt.explain(post, subjects=["size", "size"], joint=True, fdr=2), "fdr=2"),
        (lambda: jirt.anomalies(post, new=data.select(items=data.items[:5])), "at least 20 items"),
        (lambda: jirt.anomalies(post, new=data.to_wide()), "new is a DataFrame"),
        (lambda: jirt.audit(post, source="votes"), "source='votes' is unknown"),
        (lambda: jirt.audit(post, verify="gpt"), "verify is a str"),
        *(
            (lambda x=x: x(few), "at least 5 subjects with scores, and there are 4")
            for x in (jirt.audit, jirt.anomalies, jirt.lineage)
        ),
    ]:
        with pytest.raises(DataError, match=message):
            ask()


def test_the_commands(run, post, tmp_path):
    post.save(fit := tmp_path / "fit.nc")
    about = pd.DataFrame({"open": [True, False] * 15, "size": range(1, 31)}, post.data.subjects)
    about.to_csv(models := tmp_path / "models.csv")
    (script := tmp_path / "judge.py").write_text(
        "import json, sys; print('=' + json.load(sys.stdin)['item'])"
    )

    def rows(*arguments):
        code, out, _ = run([*arguments, "--format", "json"])
        assert code == 0
        return json.loads(out)

    first = rows("audit", fit, "--verify", f"{sys.executable} {script}", "--suspects", 1)[0]
    assert first["verification"] == f"={jirt.audit(post).table.index[0]}"
    assert len(rows("anomalies", fit, "--top", 3)) == 3
    assert abs(rows("anomalies", fit, "--cells")[0]["residual"]) > 3
    gaps = rows("dif", fit, "open", "--subjects", models, "--reference", "false")
    assert gaps[0]["gap"] == jirt.dif(post, about["open"], reference=False).table["gap"].iloc[0]
    assert rows("lineage", fit)[0]["nearest"] in post.data.subjects
    assert rows("explain", fit, "--subjects", models, "--ability", "log(size)")[0]["count"] == 30
    assert len(rows("explain", fit, "--movers")) == 30
    code, _, message = run("audit fit.nc --verify no-such-judge")
    assert (code, "no such program" in message) == (2, True)


def test_mantel_haenszel_is_the_published_table(shared):
    frame = pd.read_csv(shared / "data/classic/verbal_aggression.csv")
    published = pd.read_csv(shared / "data/classic/verbal_aggression_mh_published.csv", index_col=0)
    table = jirt.dif(fitted(frame.iloc[:, 2:]), frame["gender"], reference="female").table
    assert np.allclose(table["mh_odds_ratio"][published.index], published["alpha_mh"], atol=1e-4)
    clear = published[published["mh_chi2"] > 0.1]
    assert np.allclose(table["mh_p"][clear.index], clear["p"], atol=1e-3)


def test_the_known_wrong_key_of_sat12(shared):
    chosen = pd.read_csv(shared / "data/classic/sat12_choices.csv")
    key = pd.read_csv(shared / "data/classic/sat12_key.csv", index_col=0)["key"]
    top = jirt.audit(fitted(chosen == key), choices=chosen).table.iloc[0]
    assert (top.name, top["key"], top["suggested_key"]) == ("Item.32", "5", "3")


def test_full_marks_on_a_whole_benchmark_are_named(data):
    scores = data.to_wide()
    labels = pd.DataFrame({"benchmark": ["kept"] * 25 + ["seen"] * 75}, data.items)
    post = jirt.fit(data.annotate(items=labels))
    assert "Full marks" not in repr(jirt.anomalies(post))
    weakest = scores.mean(axis=1).idxmin()
    scores.loc[weakest, data.items[25:]] = 1
    found = jirt.anomalies(post, new=jirt.Responses.from_wide(scores))
    assert f"misses were due: '{weakest}' on 'seen'." in repr(found)
