"""Tests that stop early: the confidence sequence, `SequentialVersus` and a rival."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import jirt
from jirt import AdaptiveTest, DataError, Responses
from jirt.analysis.scoring.assessment import Assessment, answers_in
from jirt.analysis.scoring.bank import bank_of
from jirt.analysis.verdicts.betting import ConfidenceSequence
from jirt.analysis.verdicts.sequential import SequentialVersus
from jirt.data.direction import directed
from jirt.data.responses import parts_of

JUDGED = ["lower", "upper", "verdict"]


def pair(gap=0.2, items=400, seed=0, **columns):
    chances = np.array([[0.5], [0.5 + gap]])
    return responses(np.random.default_rng(seed).random((2, items)) < chances, **columns)


def responses(scores, **columns):
    data = Responses.from_array(np.array(scores, float), subjects="ab")
    return data.annotate(items=pd.DataFrame(columns, data.items)) if columns else data


def start(data, **options):
    return SequentialVersus(data.select(subjects=["a"]), subject="b", **options)


def through_json(test, source):
    return type(test).resume(json.loads(json.dumps(test.state(), allow_nan=False)), source)


def test_the_chance_of_ever_excluding_the_truth_is_held_exactly():
    """By every path of a walk. Large clusters gain and small ones lose; over items, that is 0."""
    kinds, error, steps = [((3, 3), 0.25), ((-1, 1), 0.75)], 0.1, 60
    alive, stopped = {0: 1.0}, 0.0
    for step in range(1, steps + 1):
        reached = {
            k: alive.get(k - 1, 0) * kinds[0][1] + alive.get(k, 0) * kinds[1][1]
            for k in range(step + 1)
        }
        alive = {}
        for large, chance in reached.items():
            sequence = ConfidenceSequence(steps, 3, error, (0.0,))
            for k in range(step):
                sequence.add(*kinds[k >= large][0])
            if sequence.excludes().any():
                stopped += chance
            else:
                alive[large] = chance
    assert error / 10 < stopped <= error


@pytest.mark.parametrize("seed", range(5))
def test_the_interval_holds_the_means_that_are_not_excluded(seed):
    rng, means = np.random.default_rng(seed), np.linspace(-0.99, 0.99, 199)
    sequence = ConfidenceSequence(80, 4, 0.05, tuple(means))
    for size in rng.integers(1, 5, 80):
        sequence.add(np.clip(rng.normal(seed / 2 - 1, 0.6, size), -1, 1).sum(), size)
    lower, upper = sequence.interval()
    assert (sequence.excludes() == np.c_[means < lower, means > upper]).all()
    assert upper - lower < 0.8


def test_real_pairs_are_decided_early_and_seldom_wrongly(shared):
    rates = jirt.read(shared / "data/repeats/cruxeval_output.csv.gz").to_wide().to_numpy()
    rng, gaps = np.random.default_rng(0), rates.mean(1) - rates.mean(1)[:, None]

    def run(subjects, seed):
        data = responses(rng.random((2, 800)) < rates[subjects][:, rng.integers(0, 800, 800)])
        return start(data, seed=seed).replay(data).table.iloc[0]

    wide = rng.choice(np.argwhere(gaps >= 0.1), 30)
    wide = pd.DataFrame([run(x, k) for k, x in enumerate(wide)])
    assert (wide["verdict"] == "better").all()
    assert wide["items"].mean() < 0.4 * 800
    assert sum(run([k % 31] * 2, k)["verdict"] != "undecided" for k in range(100)) <= 5


def test_clusters_come_whole_and_count_by_their_items():
    sizes = np.tile([4, 1, 1], 400)
    cluster = np.repeat(range(len(sizes)), sizes)
    large = (sizes == 4)[cluster]  # The mean over clusters is -1/3, and over items +1/3.
    data = responses([~large, large], cluster=cluster)
    test = start(data)
    row = test.replay(data).table.iloc[0]
    assert row["verdict"] == "better" and row["lower"] < 1 / 3 < row["upper"]
    thrifty = start(data, budget=31)
    for items in (test.items, thrifty.draw(100)):
        counts = data.item_metadata["cluster"][items].value_counts()
        assert (counts == sizes[counts.index]).all()
    assert 28 <= counts.sum() <= 31


def test_a_full_run_ends_with_the_ordinary_test_at_its_share_of_the_error():
    data = pair(0, benchmark=np.arange(400) % 3, cluster=np.arange(400) // 2)
    test = start(data)
    found, whole = test.replay(data).table, jirt.versus(data, "a", prob=0.97).table
    pd.testing.assert_frame_equal(found, whole)
    assert test.reason == "bank"
    short = start(data, budget=100)
    found = short.replay(data).table
    pooled = pair(0, cluster=np.arange(400) // 2).select(items=short.items)
    whole = jirt.versus(pooled, "a", prob=0.97).table
    pd.testing.assert_frame_equal(found, whole)
    assert (short.reason, len(short.items)) == ("budget", 100)


def test_a_budget_allows_for_the_chance_mix_of_benchmarks():
    """The candidate gains on one benchmark what it loses on the other."""
    half = np.arange(400) % 2
    data = responses([half, 1 - half], benchmark=half)
    tests = [start(data, budget=60, seed=k) for k in range(40)]
    assert sum(x.replay(data).table["verdict"].item() != "undecided" for x in tests) <= 2


def test_equivalence_and_precision():
    same = responses([[0, 1] * 500] * 2)
    found = start(same, margin=0.03).replay(same)
    assert found.table["verdict"].item() == "equivalent" and found.meets("not-worse").item()
    assert 100 < found.table["items"].item() < 300
    test = start(data := pair(0, 2000), precision=0.1)
    row = test.replay(data).table.iloc[0]
    assert test.reason == "precision" and 0.19 < row["upper"] - row["lower"] <= 0.2


def test_the_order_of_finishing_changes_nothing_and_a_verdict_stays():
    data = pair()
    answers, expected = data.to_wide().loc["b"], start(data).replay(data).table
    test = start(data)
    first, *rest = test.draw(5)
    test.record(answers[rest])
    test.record(answers[test.draw(300)].sort_values(ascending=False))
    assert test.enough
    assert not test.done and test.draw(5) == [] and test.next() == first
    test.record(first, answers[first])
    assert test.result().table[JUDGED].equals(expected[JUDGED])

    test = start(data)
    running = test.draw(400)
    while not test.done:
        test.record(item := running.pop(0), answers[item])
    test.record(dict.fromkeys(running, 0))
    assert test.reason == "decision" and test.result().table[JUDGED].equals(expected[JUDGED])
    busy = start(data).replay(data, concurrency=8).table
    assert busy["items"].item() == expected["items"].item() + 7


def test_scales_directions_and_trials():
    data = pair()
    wide, expected = data.to_wide(), start(data).replay(data).table.iloc[0]
    losses = responses(10 - 9 * wide)
    row = start(losses, scale=(1, 10), lower_is_better=True).replay(losses).table.iloc[0]
    assert (row["verdict"], row["items"]) == ("better", expected["items"])
    assert [row["lower"], row["upper"]] == pytest.approx(-9 * expected[["upper", "lower"]].values)

    half = np.arange(400) % 2
    flipped = responses(abs(wide - half), benchmark=np.where(half, "errors", "answers"))
    mixed = Responses(directed(parts_of(flipped), ["errors"]))
    test = start(mixed, scale=(0, 1))
    assert test.replay(mixed).table.iloc[0].drop("superiority").tolist() == pytest.approx(
        expected.drop("superiority").tolist()
    )
    assert through_json(test, mixed.select(subjects=["a"])).done

    test = start(data)
    test.record(dict.fromkeys(test.draw(60), 2 / 3), trials=3)
    assert test.result().table["score"].item() == pytest.approx(2 / 3)


def test_skipped_items_holes_and_groups():
    wide = pair(0.3, 600).to_wide()
    wide.iloc[0, :50] = np.nan
    data = responses(wide, topic=np.where(np.arange(600) == 99, "rare", np.arange(600) % 2))
    test = SequentialVersus(data.select(subjects=["a"]), subject="a", by="topic", exclude=["60"])
    test.record(test.next(), np.nan)
    test.record(test.next(), 1)
    assert test.result().table["verdict"].item() == "undecided"
    test.record(wide.loc["b", test.draw(600)])
    found = test.result()
    assert found.table["items"].item() == 548
    assert found.groups["verdict"]["a"].to_dict() == {
        "0": "better",
        "1": "better",
        "rare": "undecided",
    }
    for text in (repr(found), found.to_markdown("better")):
        assert "hold however early" in text and "1 item left out" in text
        assert "a (baseline)" in text
    assert found.plot().get_xlabel().startswith("difference")
    plt.close("all")


def test_a_comparison_resumes_on_its_baseline_in_any_order(tmp_path):
    data = pair(0.15, cluster=np.arange(400) // 2)
    answers, test = data.to_wide().loc["b"], start(data, seed=5, margin=0.01, scale=(0, 1))
    test.record(answers[test.draw(9)[:1:-1]])
    test.save(tmp_path / "test.json")
    baseline = data.select(subjects=["a"], items=data.items[::-1])
    others = through_json(test, baseline), SequentialVersus.load(tmp_path / "test.json", baseline)
    expected = test.replay(data, concurrency=4).table
    for other in others:
        pd.testing.assert_frame_equal(other.replay(data, concurrency=4).table, expected)
        assert other.items.equals(test.items)
    with pytest.raises(DataError, match="pass the baseline that it began with"):
        through_json(test, data.select(subjects=["b"]))


def test_bad_input_is_refused():
    data = pair()
    for call, message in [
        (lambda: SequentialVersus(data), "there are 2 subjects"),
        (
            lambda: start(data, scale="unbounded"),
            "no known bounds",
        ),
        (lambda: start(data, margin=2), "write one point as 0.01"),
        (lambda: start(data, budget=1), "budget=1"),
        (lambda: start(data, by="topic"), "no item column"),
        (lambda: start(data, exclude=data.items[1:]), "at least two"),
        (lambda: start(pair(cluster=np.zeros(400))), "in one cluster"),
        (lambda: start(data).record("3", 7), "item '3': the score 7 is outside"),
        (lambda: start(data).replay(responses(data.to_wide() * 5)), "the score 5 is outside"),
        (lambda: start(data).replay(data, batch=2, concurrency=2), "give one"),
        (lambda: start(data).result(), "no score has been recorded"),
        (lambda: SequentialVersus.resume({"jirt_format": "subset"}, data), "a saved subset"),
    ]:
        with pytest.raises(DataError, match=message):
            call()


@pytest.fixture(scope="module")
def fitted():
    """The fit, and the scores of a middling subject, of which the fit lacks a tenth."""
    wide = jirt.simulate("2pl", subjects=30, items=300)[0].to_wide()
    name = wide.mean(axis=1).sort_values().index[15]
    wide = wide.rename({name: "rival"})
    rival = wide.loc["rival"].copy()
    wide.loc["rival", wide.columns[::10]] = np.nan
    return jirt.fit(Responses.from_wide(wide)), rival


def as_new(scores):
    return Responses.from_wide(scores.to_frame("new").T)


def test_a_rival_is_judged_by_scores_even_where_ability_says_otherwise(fitted):
    post, rival = fitted
    # This subject gains only on the items that tell least, and loses fewer that tell most.
    by_slope = rival[post.summary("discrimination")["mean"].sort_values().index]
    new = rival.copy()
    new[by_slope.index[by_slope == 0][:40]] = 1
    new[by_slope.index[by_slope == 1][-8:]] = 0
    for seed in range(5):
        test = AdaptiveTest(post, rival="rival", seed=seed)
        found = test.replay(as_new(new))
        plain = SequentialVersus(post.data.select(subjects=["rival"]), seed=seed)
        row = plain.replay(as_new(new)).table.iloc[0]
        assert (test.decision, row["verdict"]) == ("above", "better")
        assert "new is above rival" in repr(found) and found.diagnostics["decision"] == "above"
        assert test.items[:20].difference(rival.index[::10]).isin(plain.items[:20]).all()


def test_a_rival_with_a_margin_exposure_and_exclusion(fitted):
    post, rival = fitted
    options = {"margin": 0.08, "exposure": 0.5, "exclude": rival.index[:40]}
    test = AdaptiveTest(post, rival="rival", **options)
    row = test.replay(as_new(rival), concurrency=3).table.iloc[0]
    assert (test.reason, test.decision) == ("decision", "equivalent")
    assert not test.items.isin(rival.index[:40]).any() and len(test.items) < 100
    assert row["score_lower"] < rival.mean() < row["score_upper"]
    assert test.state()["chances"] == pytest.approx([len(test.items) / 234] * len(test.items))
    assert repr(through_json(test, post)) == repr(test)
    with pytest.raises(DataError, match="give `rival` too"):
        AdaptiveTest(post, margin=0.1)


def test_only_items_that_the_rival_answered_are_asked():
    wide = jirt.simulate("2pl", subjects=12, items=100)[0].to_wide()
    wide.iloc[0, 30:] = np.nan
    test = AdaptiveTest(jirt.fit(Responses.from_wide(wide), draws=64), rival=wide.index[0])
    assert sorted(test.next(100)) == sorted(wide.columns[:30])


def test_a_rival_where_lower_is_better(fitted):
    errors = 1 - fitted[0].data.to_wide()
    post = jirt.fit(Responses.from_wide(errors, lower_is_better=True))
    test = AdaptiveTest(post, rival=errors.mean(axis=1).idxmax())
    found = test.replay(as_new(1 - fitted[1]))
    by_hand = AdaptiveTest(post, rival=errors.mean(axis=1).idxmax())
    by_hand.record(1 - fitted[1][by_hand.next(len(test.items))])
    assert found.table.equals(by_hand.result().table)
    assert test.decision == "above" and "differs by -" in repr(found)


@pytest.mark.filterwarnings("ignore:Beyond the range")
def test_a_rival_without_bounds_is_judged_once_at_the_end():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 5, (12, 1)) + rng.normal(0, 5, 80) + rng.normal(0, 5, (12, 80))
    wide = pd.DataFrame(scores, [f"s{k}" for k in range(12)]).rename(columns=str)
    post = jirt.fit(Responses.from_wide(wide))
    new = wide.loc["s0"] + rng.normal(100, 30, 80)  # far beyond the fitted range
    test = AdaptiveTest(post, rival="s0", budget=40)
    test.record(new[test.next(39)])
    assert not test.done and "-inf to +inf" in repr(test.result())
    test.record(new[test.next(1)])
    both = Responses.from_wide(pd.DataFrame({"s0": wide.loc["s0"], "new": new}).T[test.items])
    row = jirt.versus(both, "s0").table.iloc[0]
    assert test.decision == "above"
    assert f"{row['lower']:+.3f} to {row['upper']:+.3f}" in " ".join(repr(test.result()).split())


def test_a_rival_on_several_metrics():
    data = jirt.simulate("lego-mm", subjects=12, items=120)[0]
    post, means = jirt.fit(data, "lego-mm"), data.to_long().groupby("subject")["score"].mean()
    test = AdaptiveTest(post, rival=means.idxmax())
    test.replay(data, subject=means.sort_values().index[2])
    assert test.decision == "below"


def test_an_adaptive_state_is_small_and_resumes_exactly(fitted):
    post, new = fitted
    test = AdaptiveTest(post, seed=2, precision=0.07)
    running = test.draw(4)
    for turn in range(12):
        test.record(item := running.pop(turn % 3), np.nan if turn == 5 else new[item])
        running += test.draw(1)
    assert max(len(x) for x in test.state().values() if isinstance(x, list)) == 16
    resumed = through_json(test, post)
    found = test.replay(as_new(new), concurrency=4).table
    assert resumed.replay(as_new(new), concurrency=4).table.equals(found)

    bank = bank_of(post)
    answers = answers_in(bank, as_new(new[test.items.delete(5)]))["new"]
    state = test.state()
    chances = pd.Series(state["chances"], state["asked"], float).reindex(bank.items).to_numpy()
    again = Assessment(bank, answers).under(chances).row(0.95)
    assert again == pytest.approx(found.iloc[0].to_dict())


def test_a_stop_by_precision_waits_for_slow_items_and_then_stays(fitted):
    post, new = fitted
    test = AdaptiveTest(post, precision=0.08)
    test.record(new[test.draw(150)[1:]])
    assert test.enough and not test.done

    test = AdaptiveTest(post, precision=0.1)
    running = test.draw(70)
    while not test.done:
        test.record(item := running.pop(0), new[item])
    test.record(1 - new[running])
    assert test.reason == through_json(test, post).reason == "precision"
    assert test.draw(3) == []


def test_precision_is_of_the_benchmarks_that_can_be_asked(fitted):
    post, new = fitted
    post = post.annotate(items=pd.DataFrame({"benchmark": np.arange(300) // 150}, new.index))
    test = AdaptiveTest(post, precision=0.05, exclude=new.index[150:])
    row = test.replay(as_new(new), batch=2).by_benchmark.iloc[0]
    assert test.reason == "precision" and 0.09 < row["score_upper"] - row["score_lower"] <= 0.1
    resumed = through_json(test, post)
    assert len(rest := resumed.next(300)) == 150 - len(test.items) and rest[0] in new.index[:150]
    with pytest.raises(DataError, match="is damaged"):
        AdaptiveTest.resume(test.state() | {"eligible": "AAAA"}, post)


def test_without_a_rule_a_hundred_items_are_asked_however_they_run(fitted):
    for way in ({"batch": 30}, {"concurrency": 30}):
        found = AdaptiveTest(fitted[0]).replay(as_new(fitted[1]), **way)
        assert found.table["items"].item() == 100
