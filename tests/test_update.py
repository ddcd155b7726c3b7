"""`update` and `changes`: a fit that grows, and keeps its scale."""

import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from test_every_model import QUESTIONS

import jirt
from jirt import DataError, Responses
from jirt.models import Graded, LegoCM, ThreePL, TwoPL
from jirt.models.rescaling import Rescaling, abilities_of, rescaled
from jirt.posterior.encoding import make_encoding
from jirt.posterior.record import History

FEW = {"draws": 200}
MODELS = {
    "1pl": ("1pl", {}),
    "2pl": ("2pl", {}),
    "repeats": ("2pl", {"trials": 3}),
    "dims": (TwoPL(dims=2), {}),
    "positive": (TwoPL(slopes="positive"), {}),
    "3pl": (ThreePL(guessing=0.25), {}),
    "4pl": ("4pl", {}),
    "graded": ("graded", {}),
    "lego-cm": ("lego-cm", {}),
    "lego-mm": ("lego-mm", {}),
    "lego-mb": ("lego-mb", {"benchmarks": ["binary", "continuous"]}),
}


def means(post, name="ability"):
    return post.summary(name)["mean"]


def answers(ability, items=200, seed=0, lift=0.0):
    """A simulated 2PL's, as a frame. The items follow from their number, and not from `seed`."""
    rng = np.random.default_rng(items)
    logits = np.outer(ability, rng.lognormal(0, 0.3, items)) + rng.normal(0, 1.2, items) + lift
    right = np.random.default_rng(seed).random(logits.shape) < expit(logits)
    return pd.DataFrame(1.0 * right).rename(index="s{}".format, columns="i{}".format)


def wide(frame, **options):
    return Responses.from_wide(frame, **options)


LEVELS = np.r_[np.random.default_rng(5).normal(size=40), 2.0, 2.3, 2.6]


@pytest.fixture(scope="module")
def frame():
    return answers(LEVELS, 220)


@pytest.fixture(scope="module")
def first(frame):
    return jirt.fit(wide(frame.iloc[:40, :200]))


@pytest.fixture(scope="module")
def later(first, frame):
    return jirt.update(first, wide(frame.iloc[40:]))


def test_strong_subjects_and_more_items_leave_the_others_in_place(first, later):
    before, fresh = first.summary(), jirt.fit(later.data)
    assert later.data.shape == (43, 220)
    assert ((means(later) - before["mean"]) / before["sd"]).abs().max() < 0.5
    assert ((means(fresh) - before["mean"]) / before["sd"]).abs().max() > 1.5
    assert_allclose((later.summary()["sd"] / before["sd"]).mean(), 1, atol=0.05)
    assert jirt.rank(later).table.index.equals(jirt.rank(fresh).table.index)
    assert_allclose(later.predict(), fresh.predict(), atol=0.003)
    truth = (LEVELS[40:] - LEVELS[:40].mean()) / LEVELS[:40].std()
    new = later.summary().iloc[40:]
    assert ((new["mean"] - truth).abs() < 3 * new["sd"]).all()
    assert "on the scale of the first fit's 40 subjects" in repr(later)


@pytest.mark.parametrize("case", MODELS)
@pytest.mark.slow_for("4pl", "lego-mm")
@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
def test_every_model_of_scores_keeps_its_scale_and_agrees_with_a_fresh_fit(case):
    model, options = MODELS[case]
    data, truth = jirt.simulate(model, subjects=33, items=88, missing=0.1, seed=2, **options)
    ids = truth["ability"].to_series().sort_values().index
    items, more = data.items.delete(slice(0, None, 11)), data.items[::11]
    post = jirt.fit(data.select(subjects=ids[:30], items=items), model, **FEW)
    new = [data.select(subjects=ids[30:]), data.select(subjects=ids[5:8], items=more)]
    found = jirt.update(post, new)
    fresh, table = jirt.fit(found.data, model, **FEW), jirt.changes(found).table
    assert found.model.name == post.model.name
    assert table["move_sds"].drop(ids[5:8]).abs().max() < 0.5
    assert table["own"].drop(ids[5:8]).abs().max() == 0
    assert table["own"][ids[5:8]].abs().min() > 0
    assert means(found).corr(means(fresh)) > 0.998
    metric = data.metrics[0] if case == "lego-mm" else None
    gaps = found.predict(metric=metric) - fresh.predict(metric=metric)
    assert gaps.abs().mean(axis=None) < 0.01
    for name in {"factor", "benchmark_ability", "metric_ability"} & set(post.draws):
        before = post.summary(name)
        moves = (means(found, name) - before["mean"]) / before["sd"]
        assert (moves**2).mean() ** 0.5 < 0.4


def moved(post, origin=0.7, unit=0.6):
    """The same fit on another scale, as if it came from an update."""
    record, draws = post._record, post._record.pooled()
    shape = 1, *abilities_of(draws).shape[2:]
    change = Rescaling.of(np.full(shape, origin), np.full(shape, unit))
    trait = make_encoding(post.model, record.data, draws).trait
    values = {k: x[None] for k, x in rescaled(post.model, draws, change, trait).items()}
    history = History(pd.DataFrame({"reference": True}, post.data.subjects), pd.DataFrame())
    return jirt.Posterior(record._replace(values=values, history=history))


@pytest.mark.parametrize("case", ["1pl", "2pl", "dims", "graded", "lego-mm", "lego-mb"])
def test_the_populations_follow_the_scale(case):
    """With many items, a population's moments are close to those of its members."""
    model, options = MODELS[case]
    data, _ = jirt.simulate(model, subjects=30, items=240, seed=3, **options)
    post = jirt.fit(data, model, draws=100)
    unit = 1 if case == "1pl" else 0.6
    other = moved(post, 2.0, unit)
    metric = data.metrics[0] if case == "lego-mm" else None
    assert_allclose(other.predict(metric=metric), post.predict(metric=metric), atol=1e-4)
    draws = other.draws.squeeze("chain")
    if case == "lego-mb":
        draws = draws.isel(benchmark=0, item=slice(120))
    for name in {"discrimination", "intercept"} & set(draws):
        for moment, found in {
            "mean": draws[name].mean("item"),
            "scale": draws[name].std("item"),
        }.items():
            assert_allclose(draws[f"{name}_{moment}"].mean("draw"), found.mean("draw"), rtol=0.1)
    if "item_correlation" in draws:
        pairs = zip(draws["discrimination"].values, draws["intercept"].values, strict=True)
        own = np.mean([np.corrcoef(*x)[0, 1] for x in pairs])
        assert_allclose(draws["item_correlation"].mean(), own, atol=0.1)
    assert_allclose(means(other, "ability_scale"), means(post, "ability_scale") / unit, rtol=1e-4)


def test_an_effect_on_ability_follows_the_unit_and_other_variables_stay(post):
    more = {name: np.ones((1000, 2), "f4") for name in ("subject_effect", "item_effect")}
    change = Rescaling.of(np.ones((1, 1, 1)), np.full((1, 1, 1), 0.5))
    found = rescaled(post.model, post._record.pooled() | more, change, np.zeros((1, 100), int))
    assert (found["subject_effect"] == 2).all()
    assert (found["item_effect"] == 1).all()


# The columns that are in units of ability, or that follow from a grid of it.
IN_ABILITY = r"ability|^(lower|upper|sd|discrimination.*|difficulty.*|slope.*)$"


@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
def test_no_question_depends_on_the_scale(data):
    about = pd.DataFrame({"open": [True, False] * 15, "size": range(30)}, data.subjects)
    clusters = pd.DataFrame({"cluster": np.arange(100) // 5}, data.items)
    post = jirt.fit(data.annotate(subjects=about, items=clusters), **FEW)
    other = moved(post)
    assert_allclose(other.draws["ability"], (post.draws["ability"] - 0.7) / 0.6, atol=1e-4)
    # These do not apply, answer in units of ability, or draw a secret seed.
    skipped = {"correlation", "agreement", "changes", "information", "items_needed", "fingerprint"}
    skipped |= {"pass_at", "select"}
    lengths = np.exp(-4 * data.to_wide().mean())
    questions = QUESTIONS | {"horizon": lambda x: jirt.horizon(x, lengths)}
    for name in sorted(set(QUESTIONS) - skipped):
        one, two = (questions[name](x).table.sort_index() for x in (post, other))
        kept = one.columns.difference(one.filter(regex=IN_ABILITY).columns)
        assert_frame_equal(one[kept], two[kept], atol=0.02, rtol=0.02, obj=name)
    # Rounding changes which items a balanced draw takes, but not their chances.
    one, two = (jirt.select(x, size=60, validate=False).table for x in (post, other))
    both = one.index.intersection(two.index)
    assert len(both) >= 20
    assert_frame_equal(one.loc[both], two.loc[both], atol=0.02, rtol=0.02)
    one, two = (QUESTIONS["score"](x).table["ability"] for x in (post, other))
    assert_allclose(two, (one - 0.7) / 0.6, atol=0.01)


def test_ten_updates_end_where_one_does():
    frame = answers(np.r_[LEVELS[:20], np.linspace(0.5, 2.5, 20)], 150)
    found = post = jirt.fit(wide(frame.iloc[:20]), **FEW)
    for start in range(20, 40, 2):
        found = jirt.update(found, wide(frame.iloc[start : start + 2]))
    once = jirt.update(post, wide(frame.iloc[20:])).summary()
    assert ((means(found) - once["mean"]) / once["sd"]).abs().max() < 0.1
    assert abs(means(found)[:20].mean()) < 0.03
    assert abs(means(found)[:20].std() / means(post).std() - 1) < 0.03
    assert found.diagnostics["update"]["number"] == 10


def test_subjects_that_improve_move_and_the_others_do_not(first):
    again = answers(LEVELS + 1.5, 220, seed=1).iloc[:15, :200]
    found = jirt.changes(jirt.update(first, wide(again), overlap="last"))
    better, rest = found.table.loc[again.index], found.table.drop(again.index)
    assert (better["reason"] == "own new answers").all()
    assert_allclose(better["move"].mean(), 1.5 / LEVELS[:40].std(), atol=0.25)
    assert abs(rest["move"].mean()) < 0.02
    assert found.diagnostics["anchors"] == 25
    assert "15 subjects moved by over half an SD, through their own new answers" in repr(found)


def test_the_old_answers_hold_the_scale_where_everyone_has_new_ones(first):
    """Half of the subjects do much better on the new items, and half much worse."""

    def by_old_answers(post):
        """By quadrature, with each item's log-likelihood averaged over its draws."""
        draws = post.draws.sel(item=first.data.items).isel(chain=0, draw=slice(100))
        slope, intercept = (draws[x].values[:, None] for x in ("discrimination", "intercept"))
        grid, old = np.linspace(-4, 4, 101), first.data.to_wide().to_numpy()
        logit = grid[None, :, None] * slope + intercept
        right, wrong = (-np.logaddexp(0, x).mean(0).T for x in (-logit, logit))
        weights = old @ right + (1 - old) @ wrong - grid[None] ** 2 / 2
        weights = np.exp(weights - weights.max(1, keepdims=True))
        return weights @ grid / weights.sum(1)

    levels = LEVELS[:40] + np.where(np.arange(40) % 2, 1.5, -1.5)
    found = jirt.update(first, wide(answers(levels, 100, seed=1).add_prefix("new ")))
    table = jirt.changes(found).table.loc[first.data.subjects]
    then, now = by_old_answers(first), by_old_answers(found)
    assert_allclose([now.mean(), now.std()], [then.mean(), then.std()], atol=0.04)
    own = table["move"] - (now - then)
    assert own.abs().mean() > 0.25
    assert (table["own"] - own).abs().mean() < 0.15 * own.abs().mean()


def test_many_more_items_for_everyone_leave_the_unit_alone():
    frame = answers(np.random.default_rng(0).normal(size=100), 110)
    found = jirt.update(jirt.fit(wide(frame.iloc[:, :15]), **FEW), wide(frame.iloc[:, 15:]))
    assert_allclose(means(found), means(jirt.fit(wide(frame), **FEW)), atol=0.03)


def test_the_items_hold_the_scale_where_everyone_is_run_again(first):
    again = answers(LEVELS + 0.5, 220, seed=1).iloc[:40]
    found = jirt.update(first, wide(again.iloc[:, :200]), overlap="last", **FEW)
    assert_allclose(means(found).mean(), 0.5 / LEVELS[:40].std(), atol=0.15)
    more = jirt.update(found, wide(again.iloc[:, 200:]))
    assert_allclose(means(more).mean(), means(found).mean(), atol=0.005)


def test_a_fit_of_few_subjects_stays_in_logits(frame):
    post = jirt.fit(wide(frame.iloc[:3]), **FEW)
    found = jirt.update(post, wide(frame.iloc[3:20]))
    assert jirt.changes(found).table["move_sds"].abs().max() < 1
    assert_allclose(means(found, "discrimination").mean(), 1, atol=0.25)
    assert not found._view.in_sds
    assert found.model.slope_spread == post.model.slope_spread == 0.1
    assert "a fresh fit would have other slopes (slope_spread=None)" in repr(found)
    freed = jirt.update(post, wide(frame.iloc[3:20]), model="2pl")
    assert freed.model.slope_spread is None
    assert jirt.changes(freed).table["move_sds"].abs().max() < 1


def test_drifted_items_are_found_and_can_be_left_out():
    levels = np.random.default_rng(1).normal(size=160)
    planted = np.repeat([2.5, -2.5, 0], [20, 4, 126])
    calm, shifted = answers(levels, 150), answers(levels, 150, lift=planted)
    post = jirt.fit(wide(calm.iloc[:100]), **FEW)
    honest = jirt.update(post, wide(calm.iloc[100:]))
    assert jirt.changes(honest).diagnostics["drifted"] == []
    kept, omitted = (
        jirt.update(post, wide(shifted.iloc[100:]), drifted=x) for x in ("keep", "omit")
    )
    items = jirt.changes(kept).items.loc[calm.columns]
    assert items["drifted"][planted != 0].mean() > 0.8
    assert items["drifted"][planted == 0].sum() <= 4
    assert np.median(
        (items["shift"] / -np.where(planted, planted, np.nan)).dropna()
    ) == pytest.approx(1, abs=0.2)
    assert_allclose(items["observed"], shifted.iloc[100:].mean(), atol=1e-6)
    assert abs(jirt.changes(kept).table["move"].mean()) < 0.01
    bias = [(means(x) - means(honest))[100:].mean() for x in (kept, omitted)]
    assert bias[0] > 0.15 > 0.05 > abs(bias[1])
    flagged = jirt.changes(omitted).diagnostics["drifted"]
    assert omitted.data.to_wide().iloc[100:][flagged].isna().all(axis=None)


def test_drift_is_found_in_continuous_scores_on_which_lower_is_better():
    rng = np.random.default_rng(0)
    losses = pd.DataFrame(10 * (rng.normal(size=(60, 40)) + rng.normal(size=(60, 1))) + 100)
    losses.iloc[40:, :3] += 20
    model = LegoCM(scale="unbounded", lower_is_better=True)
    found = jirt.update(jirt.fit(wide(losses[:40]), model, **FEW), wide(losses[40:]))
    items = jirt.changes(found).items
    assert set(items.index[items["drifted"]]) == {"0", "1", "2"}
    assert (items["shift"][:3] > 2).all()
    assert_allclose((items["observed"] - items["expected"])[:3], 20, atol=7)


def test_a_slight_addition_keeps_the_draws():
    levels = np.r_[np.random.default_rng(0).normal(size=400), np.linspace(-1, 2.5, 16)]
    frame = answers(levels, 320)
    post = jirt.fit(wide(frame[:400]), draws=400)
    quick, exact = (jirt.update(post, wide(frame[400:408]), redraw=x) for x in (False, True))
    assert (quick.diagnostics["curvature"], exact.diagnostics["curvature"]) == (
        "carried",
        "variational",
    )
    for name in ("ability", "discrimination", "intercept", "ability_scale", "intercept_mean"):
        one, two = quick.summary(name), exact.summary(name)
        assert ((one["mean"] - two["mean"]) / two["sd"]).abs().max() < 0.25, name
    assert_allclose((quick.summary()["sd"] / exact.summary()["sd"])[400:].mean(), 1, atol=0.08)
    # Together, the two additions are too many.
    assert jirt.update(quick, wide(frame[408:])).diagnostics["curvature"] == "variational"


def test_cells_that_come_again(first, frame, later):
    table = frame.copy()
    table.iloc[:40, 200:] = np.nan
    whole = jirt.update(first, wide(table))
    assert_allclose(means(whole), means(later), atol=1e-5)
    assert "8,000 cells of 40 subjects came again unchanged" in repr(whole)
    with pytest.raises(DataError, match="already has all of the new data"):
        jirt.update(first, first.data)

    def trials(new, **options):
        return jirt.update(first, new, **options, **FEW).data.to_long()["trials"].sum() - 8000

    rerun = answers(LEVELS, 220, seed=1).iloc[:2, :200]
    assert trials(wide(pd.concat([rerun, frame.iloc[2:5, :200]]))) == 400
    assert trials(wide(frame.iloc[:1, :200]), overlap="trials") == 200
    mended = frame.iloc[:3, :200].copy()
    mended.iloc[1, 7] = 1 - mended.iloc[1, 7]
    with pytest.raises(DataError, match="all but 1 cell, first at subject 's1', item 'i7'"):
        jirt.update(first, wide(mended))
    found = jirt.update(first, wide(mended), overlap="last", **FEW)
    assert_frame_equal(found.data.to_wide()[:3], wide(mended).to_wide())
    assert jirt.changes(found).table["new_answers"].gt(0).sum() == 1


def test_a_table_of_few_cells_a_subject_is_not_counted_twice():
    table = jirt.simulate("lego-cm", subjects=20, items=10)[0].to_wide()
    post, mended = jirt.fit(wide(table.iloc[:18]), **FEW), table.copy()
    assert jirt.update(post, wide(table)).data.to_long()["trials"].eq(1).all()
    mended.iloc[0, 0] = 0.5
    with pytest.raises(DataError, match="all but 1 cell"):
        jirt.update(post, wide(mended))


def test_a_run_that_was_merged_is_not_merged_again(first):
    second, third = (wide(answers(LEVELS, 220, seed=x).iloc[:2, :200]) for x in (1, 2))
    twice = jirt.update(first, second, **FEW)
    with pytest.raises(DataError, match="different numbers of trials for 's0', 's1'"):
        jirt.update(twice, second)
    assert jirt.update(twice, third).data.to_long()["trials"].max() == 3


def test_corrected_metadata_and_costs_are_noted_or_taken(frame):
    def priced(rows, price):
        long = wide(frame.iloc[:rows, :200]).to_long().assign(cost=price)
        data = Responses.from_long(long)
        return data.annotate(subjects=pd.DataFrame({"size": price}, data.subjects))

    post = jirt.fit(priced(20, 1.0), **FEW)
    assert "'size' differs for 's0'" in repr(jirt.update(post, priced(21, 5.0)))
    found = jirt.update(post, priced(20, 5.0), overlap="last").data
    assert {*found.usage["cost"], *found.subject_metadata["size"]} == {5}


def test_first_answers_are_a_subjects_own(frame):
    table = frame.iloc[:30, :200].copy()
    table.iloc[:2] = np.nan
    with pytest.warns(jirt.FitWarning, match="No scores"):
        post = jirt.fit(wide(table), **FEW)
    found = jirt.changes(jirt.update(post, wide(frame.iloc[:2, :200]))).table.loc[["s0", "s1"]]
    assert_allclose(found["own"], found["move"], atol=1e-6)


def test_new_subjects_join_several_benchmarks_of_right_and_wrong_answers():
    data, _ = jirt.simulate("lego-mb", subjects=16, items=60)
    post = jirt.fit(data.select(subjects=data.subjects[:13]), "lego-mb", **FEW)
    found = jirt.changes(jirt.update(post, data.select(subjects=data.subjects[13:])))
    assert len(found.items) == 60
    assert not found.items["drifted"].any()


def test_a_file_of_one_further_benchmark_is_long(tmp_path):
    (tmp_path / "new.csv").write_text(
        "model,benchmark,score,date\na,new,0.4,2025-01-01\nb,new,0.3,\n"
    )
    assert jirt.read(tmp_path / "new.csv").to_wide().to_dict() == {"new": {"a": 0.4, "b": 0.3}}


def test_new_scores_take_the_fits_direction_and_metadata_are_kept(frame, later):
    old, new = wide(1 - frame.iloc[:40, :200]), wide(1 - frame.iloc[40:])
    old = old.annotate(items=pd.DataFrame({"topic": "old"}, old.items))
    new = new.annotate(
        subjects=pd.DataFrame({"size": 7.0}, new.subjects),
        items=pd.DataFrame({"topic": "new"}, new.items),
    )
    found = jirt.update(jirt.fit(old, TwoPL(lower_is_better=True)), new)
    assert_allclose(means(found), means(later), atol=1e-4)
    assert found.data.item_metadata["topic"].value_counts().to_dict() == {"old": 200, "new": 20}
    assert found.data.subject_metadata["size"].count() == 3


def test_a_sparse_table_stays_sparse():
    rng = np.random.default_rng(0)
    subject, item = np.arange(2000).repeat(15), rng.integers(2200, size=30_000)
    logits = rng.normal(size=2000)[subject] + rng.normal(size=2200)[item]
    rows = pd.DataFrame(
        {"subject": subject, "item": item, "score": rng.random(30_000) < expit(logits)}
    )
    rows = rows.drop_duplicates(["subject", "item"])
    is_new = (rows["subject"] >= 1980) | ((rows["subject"] < 10) & (rows["item"] < 1100))
    post = jirt.fit(Responses.from_long(rows[~is_new]), "1pl", draws=100)
    found = jirt.update(post, Responses.from_long(rows[is_new]))
    table = jirt.changes(found).table
    assert found.data.nbytes < 2000 * 2200 / 2
    assert table["move_sds"][table["new_answers"] == 0].abs().max() < 0.5
    assert jirt.changes(found).diagnostics["drifted"] == []


def test_a_new_benchmark_joins_on_the_old_scale():
    data, _ = jirt.simulate("lego-mb", subjects=30, items=120, benchmarks=["binary"] * 3)
    is_new = data.item_metadata["benchmark"].eq(data.item_metadata["benchmark"].iloc[0])
    post = jirt.fit(data.select(items=data.items[~is_new]), "lego-mb", **FEW)
    found = jirt.update(post, data.select(items=data.items[is_new]))
    by_benchmark = means(found, "benchmark_ability").unstack()
    assert by_benchmark.shape == (30, 3)
    assert by_benchmark.mean().abs().max() < 0.1
    assert jirt.changes(found).table["move_sds"].abs().mean() < 0.5


def test_votes_are_added_once_and_keep_the_origin():
    votes, truth = jirt.simulate("bradley-terry", subjects=12, votes=3000)
    rows, best = votes.to_frame(), truth["ability"].to_series().nlargest(2).index
    is_new = rows["model_a"].isin(best) | rows["model_b"].isin(best)
    old, new, whole = map(
        jirt.Comparisons.from_frame,
        (rows[~is_new], rows[is_new], pd.concat([rows[~is_new], rows[is_new]])),
    )
    post = jirt.fit(old)
    found, fresh = jirt.update(post, new), jirt.fit(votes)
    gaps = means(found) - means(fresh)
    assert gaps.std() < 0.01 < 0.1 < gaps.mean()
    assert abs(jirt.changes(found).table["move"].mean()) < 0.02
    assert len(jirt.update(post, whole).data) == len(votes)
    with pytest.raises(DataError, match="already has all"):
        jirt.update(found, new)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["dualeval", "psn", "nuts"])
@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
def test_the_other_engines_refit_onto_the_old_scale(model):
    data, truth = jirt.simulate(model if model == "dualeval" else "2pl", subjects=20, items=100)
    ids = truth["ability"].to_series().sort_values().index
    options = (
        {"method": "nuts", "chains": 2, "warmup": 200} if model == "nuts" else {"model": model}
    )
    if model == "dualeval":
        old = [x.select(subjects=x.subjects.intersection(ids[:17])) for x in data]
        new = data[0].select(subjects=ids[17:])
    else:
        old, new = data.select(subjects=ids[:17]), data.select(subjects=ids[17:])
    post = jirt.fit(old, **options, **FEW)
    found = jirt.update(post, new)
    table = jirt.changes(found).table
    assert found.draws.sizes["chain"] == post.draws.sizes["chain"]
    assert (table["move_sds"] ** 2).mean() ** 0.5 < 0.5
    assert table["ability"][ids[17:]].mean() > 1
    if model == "dualeval":
        votes = found.data[-1]
        assert_allclose(found.predict(votes), jirt.fit(found.data, **FEW).predict(votes), atol=0.03)


def test_what_cannot_be_added_is_named(first, frame):
    new = frame.iloc[40:, :200]
    rows = wide(new).to_long()
    votes, _ = jirt.simulate("bradley-terry")
    for data, options, message in [
        (wide(new.add_prefix("other ")), {}, "share no subject .'s40'.* or item .'other i0'"),
        (wide(new / 2), {}, "with the new data: .*0.5"),
        (wide(new, lower_is_better=True), {}, "lower is better .* in the new data"),
        (
            Responses.from_long(rows.assign(f1=1 - rows["score"]), score=["score", "f1"]),
            {},
            "metric 'f1'",
        ),
        (votes, {}, "new is votes data"),
        (new, {}, "got a DataFrame"),
        (wide(new), {"model": "1pl"}, "no scale in common"),
        (wide(new), {"overlap": "both"}, "overlap='both' is unknown"),
        (wide(new), {"drifted": "drop"}, "drifted='drop' is unknown"),
    ]:
        with pytest.raises(DataError, match=message):
            jirt.update(first, data, **options)
    with pytest.raises(DataError, match="no update of another"):
        jirt.changes(first)
    named = jirt.fit(Responses.from_long(first.data.to_long().assign(metric="acc")), **FEW)
    assert jirt.update(named, wide(new)).data.metrics.tolist() == ["acc"]
    with pytest.raises(DataError, match="the metric 'em', and the fit has 'acc'"):
        jirt.update(named, Responses.from_long(rows.assign(metric="em")))


def test_a_graded_fit_keeps_its_categories_unless_told():
    data, _ = jirt.simulate("graded", subjects=22, items=30)
    scores = data.to_wide()
    post, top = jirt.fit(wide(scores[:20]), **FEW), scores.max(axis=None)
    new = scores[20:].replace(top, top + 1)
    with pytest.raises(DataError, match="none of the categories"):
        jirt.update(post, wide(new))
    with pytest.raises(DataError, match="takes one score a cell"):
        jirt.update(post, wide(scores[20:].set_axis(scores.index[:2])))
    found = jirt.update(post, wide(new), model=Graded())
    assert found.model.categories[-1] == top + 1
    assert abs(jirt.changes(found).table["move"].mean()) < 0.03


def test_the_changes_survive_saving(later, frame, tmp_path):
    later.save(tmp_path / "later.nc")
    again, found = jirt.load(tmp_path / "later.nc"), jirt.changes(later)
    assert_frame_equal(jirt.changes(again).table, found.table)
    assert_frame_equal(jirt.changes(again).items, found.items)
    assert repr(jirt.changes(again)) == repr(found)
    assert found.table["reason"].tolist() == ["new subject"] * 3 + ["steady"] * 40
    old = found.table[3:]
    assert (old["rank"] - old["new_above"]).corr(old["rank_before"]) > 0.99
    assert "<table" in found._repr_html_()
    assert found.plot().has_data()
    plt.close("all")
    more = wide(frame.iloc[:2].add_prefix("copy of ", axis=0))
    assert "update 2, on the scale of the first fit's 40" in repr(jirt.update(again, more))
    saved = jirt.load(Path(__file__).parent / "saved" / "format-6.nc")
    assert jirt.changes(saved).diagnostics["new_subjects"] == 1


def test_the_command(run, first, frame, later):
    first.save("fit.nc")
    frame.iloc[40:].to_csv("new.csv")
    status, out, err = run("update fit.nc new.csv --changes subjects --format csv")
    assert (status, out.split(",")[:3]) == (0, ["subject", "before", "ability"])
    assert "Nothing was saved" in err
    assert "also an input" in run("update fit.nc new.csv -o new.csv")[2]
    status, out, err = run("update fit.nc new.csv -o fit.nc")
    assert status == 0
    assert "s42" in out
    assert "Added 3 subjects, 20 items" in err
    assert "No earlier subject moved by over half its SD" in err
    assert_allclose(means(jirt.load("fit.nc")), means(later), atol=1e-4)
    status, _, err = run("update fit.nc new.csv -o fit.nc")
    assert status
    assert "already has all" in err


def test_a_small_update_imports_no_jax():
    code = (
        "import sys, jirt, numpy as np; rng = np.random.default_rng(0);"
        "data = jirt.Responses.from_array(rng.logistic(size=(20, 50)) < rng.normal(size=(20, 1)));"
        "post = jirt.fit(data.select(subjects=data.subjects[:15]));"
        "jirt.changes(jirt.update(post, data.select(subjects=data.subjects[10:])));"
        "assert 'jax' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("name", ["math500", "swebench"])
@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
def test_public_leaderboards_keep_their_numbers(yardstick, name):
    frame = yardstick.load(name)
    best = frame.mean(axis=1).nlargest(3).index
    post = jirt.fit(wide(frame.drop(best).drop(columns=frame.columns[::11])))
    found = jirt.update(post, wide(frame.loc[best]))
    assert jirt.changes(found).table["move_sds"].abs().max() < 0.5
    assert means(found).corr(means(jirt.fit(found.data)), method="spearman") > 0.9999
