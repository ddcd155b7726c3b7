import io
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jirt
from jirt.analysis import pairs


def with_abilities(post, ability, ids=None):
    """A posterior whose ability draws, as draws by subjects, are chosen by the test."""
    data = jirt.Responses.from_array(np.eye(ability.shape[1]), subjects=ids)
    return jirt.Posterior(post._record._replace(data=data, values={"ability": ability[None]}))


def test_the_table_follows_the_draws(data, post):
    table = jirt.rank(post).table
    assert list(table) == [
        "ability",
        "lower",
        "upper",
        "rank",
        "rank_lower",
        "rank_upper",
        "tier",
        "score",
        "score_rank",
        *("expected_score", "score_lower", "score_upper", "answered"),
        *("score_min", "score_max", "many_blanks"),
    ]
    assert table["ability"].is_monotonic_decreasing
    assert table["rank"].tolist() == list(range(1, 31))
    np.testing.assert_array_equal(
        table.iloc[:, :3], post.summary().loc[table.index, ["mean", "lower", "upper"]]
    )
    score = data.to_wide().mean(axis=1)[table.index]
    np.testing.assert_allclose(table["score"], score)
    np.testing.assert_array_equal(table["score_rank"], stats.rankdata(-score, "min"))
    ranks = stats.rankdata(-post.draws["ability"].sel(subject=table.index.tolist())[0], axis=1)
    np.testing.assert_array_equal(table["rank_lower"], np.quantile(ranks, 0.025, 0, method="lower"))
    np.testing.assert_array_equal(
        table["rank_upper"], np.quantile(ranks, 0.975, 0, method="higher")
    )


@pytest.mark.filterwarnings("ignore:prob=.*needs at least")
@given(st.integers(0, 10**6), st.integers(5, 80), st.sampled_from([0.5, 0.8, 0.9, 0.95]))
def test_pairs_and_tiers_follow_their_definitions(post, seed, draws, prob):
    rng = np.random.default_rng(seed)
    ability = rng.normal(rng.normal(0, 2, 8), rng.uniform(0.2, 1.5, 8), (draws, 8))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pairs, "_BLOCK", 3)
        ranking = jirt.rank(with_abilities(post, ability), by="ability", prob=prob)
        superiority, apart = ranking.superiority, ranking.distinguishable
    for a, b in itertools.permutations(ranking.table.index, 2):
        gap = ability[:, int(a)] - ability[:, int(b)]
        lower, upper = np.quantile(gap, [(1 - prob) / 2, (1 + prob) / 2])
        assert superiority.loc[a, b] == pytest.approx((gap > 0).mean())
        assert apart.loc[a, b] == (lower > 0 or upper < 0)
    np.testing.assert_allclose(
        ranking.difference(a, b)[["mean", "lower", "upper"]], [gap.mean(), lower, upper]
    )

    leader, tier = ranking.table.index[0], 1
    for subject, found in ranking.table["tier"].items():
        if apart.loc[leader, subject]:
            leader, tier = subject, tier + 1
        assert found == tier


def test_adjustments_match_scipy_and_tighten_in_turn(post):
    apart = {
        x: jirt.rank(post, by="ability", adjust=x).distinguishable
        for x in (None, "fdr", "holm", "bonferroni")
    }
    ability = post.draws["ability"].sel(subject=apart[None].index.tolist()).values[0]
    above, below = np.triu_indices(30, 1)
    gaps = ability[:, above] - ability[:, below]
    areas = 2 * stats.norm.sf(abs(gaps.mean(0)) / gaps.std(0, ddof=1))
    order = areas.argsort()
    holm = np.maximum.accumulate(areas[order] * np.arange(len(areas), 0, -1))[order.argsort()]
    adjusted = {
        "fdr": stats.false_discovery_control(areas),
        "holm": holm,
        "bonferroni": areas * len(areas),
    }
    for name, values in adjusted.items():
        expected = (values <= 0.05) & apart[None].values[above, below]
        np.testing.assert_array_equal(apart[name].values[above, below], expected)
    assert (np.diff([table.values.sum() for table in apart.values()]) < 0).all()


def test_a_level_beyond_the_draws_is_not_claimed_quietly(post):
    for question in (jirt.rank, jirt.Posterior.summary):
        with pytest.warns(jirt.FitWarning, match="needs at least 20,000 draws"):
            question(post, prob=0.9999)


def test_bad_questions_are_named(post):
    with pytest.raises(jirt.DataError, match="unknown subject 'nobody'"):
        jirt.rank(post).difference("subject_00", "nobody")
    with pytest.raises(jirt.DataError, match="adjust='sidak'"):
        jirt.rank(post, adjust="sidak")


def test_names_stay_text(post):
    ids = ["<script>alert(1)</script>", "\x1b[31mred", "$\\oops{$"]
    ranking = jirt.rank(
        with_abilities(post, np.random.default_rng(0).normal([9, 5, 1], size=(50, 3)), ids)
    )
    assert "<script>" not in ranking._repr_html_()
    assert "\x1b" not in repr(ranking)
    assert "\\x1b[31mred" in repr(ranking)
    axes = ranking.plot()
    axes.figure.canvas.draw()
    assert [label.get_text() for label in axes.get_yticklabels()] == [
        ids[0],
        "\\x1b[31mred",
        ids[2],
    ]
    np.testing.assert_allclose(axes.lines[0].get_xdata(), ranking.table["ability"])
    plt.close(axes.figure)


@pytest.mark.parametrize("places", [[20], [20, 2], [0, 9, 20, 29]])
def test_anchors_are_one_linear_map_that_changes_no_verdict(post, places):
    plain = jirt.rank(post)
    abilities = plain.table["ability"].iloc[places].astype(float)
    values = 150.0 - pd.Series(places, abilities.index)
    line = np.polyfit(abilities, values, 1) if len(places) > 1 else [1, (values - abilities).item()]
    ranking, moved = jirt.rank(post, anchors=values.to_dict()), ["ability", "lower", "upper"]
    np.testing.assert_allclose(ranking.table[moved], np.polyval(line, plain.table[moved]), 1e-6)
    assert ranking.table.drop(columns=moved).equals(plain.table.drop(columns=moved))
    assert ranking.distinguishable.equals(plain.distinguishable)
    assert ranking.superiority.equals(plain.superiority)
    assert jirt.rank(post, anchors=values).table.equals(ranking.table)
    pair = plain.table.index[[3, 7]]
    expected = plain.difference(*pair) * [*[line[0]] * 4, 1]
    np.testing.assert_allclose(ranking.difference(*pair), expected, 1e-5)
    assert ranking.difference(*pair, unit="score").equals(plain.difference(*pair, unit="score"))

    text, axes = repr(ranking), ranking.plot()
    np.testing.assert_allclose(axes.lines[0].get_xdata(), ranking.table["ability"])
    plt.close(axes.figure)
    assert "mean of 0" not in text
    assert ("on 4 anchors" if len(places) > 2 else f"{values.index[0]} at 130") in text
    assert ("furthest from its value" in text) == (len(places) > 2)
    assert ("the anchors' units" in text) == (len(places) > 1)


def test_anchors_say_how_well_they_set_the_unit(post):
    ability = np.random.default_rng(0).normal([2, 0.02, 0], 0.1, (4000, 3))
    known = with_abilities(post, ability, ["a", "b", "c"])
    # A gap of 2 with an SD of 0.141.
    assert "known to 14% either way" in repr(jirt.rank(known, anchors={"a": 1, "c": 0}))
    with pytest.warns(jirt.FitWarning, match="'b', 'c' cannot be told apart"):
        ranking = jirt.rank(known, anchors={"b": 1, "c": 0})
    assert "unstable" in ranking.diagnostics["warnings"][-1]
    np.testing.assert_allclose(ranking.table["ability"][1:], [1, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("anchors", "message"),
    [
        ({"lama": 1, "qwen": 0}, "anchor 'lama' is not in the fit.* nearest are 'llama'"),
        ({"llama": 0, "qwen": 1}, "put 'qwen' above 'llama', but the fit does not"),
        ({"llama": 0, "qwen": 1, "7": 9}, "put '7' above 'llama'"),
        ({"llama": 1, "qwen": 1}, "all have the value 1"),
        ({"llama": np.nan}, r"anchors\['llama'\]=nan must be a finite number"),
        ({"llama": "130"}, "must be a finite number"),
        ({7: 1, "7": 2}, "'7' appears twice"),
        ({}, "gives no subject a value"),
        (["llama"], "map ids to values"),
    ],
)
def test_bad_anchors_are_named(post, anchors, message):
    ability = np.random.default_rng(0).normal([2, 1, 0], 0.1, (50, 3))
    with pytest.raises(jirt.DataError, match=message):
        jirt.rank(with_abilities(post, ability, ["llama", "qwen", "7"]), anchors=anchors)


def test_a_subject_without_scores_is_no_anchor(data):
    scores = data.to_wide()
    scores.loc["subject_03"] = np.nan
    with pytest.warns(jirt.FitWarning, match="No scores"):
        post = jirt.fit(jirt.Responses.from_wide(scores), draws=100)
    with pytest.raises(jirt.DataError, match="anchor 'subject_03' has no scores"):
        jirt.rank(post, anchors={"subject_03": 100})


def test_anchors_on_votes_and_on_elo():
    post = jirt.fit(jirt.simulate("bradley-terry", subjects=12, votes=1500)[0])
    plain = jirt.rank(post, elo=True).table
    anchors = {plain.index[0]: 150, plain.index[-1]: 100}
    np.testing.assert_allclose(
        jirt.rank(post, anchors=anchors).table["ability"].iloc[[0, -1]], [150, 100], 1e-6
    )
    ranking = jirt.rank(post, elo=True, anchors={plain.index[4]: 1114})
    elo = ["elo", "elo_lower", "elo_upper"]
    np.testing.assert_allclose(ranking.table[elo], plain[elo] + 1114 - plain["elo"].iloc[4], 1e-6)
    assert f"{plain.index[4]} at 1,114" in repr(ranking)
    with pytest.raises(jirt.DataError, match="keep one anchor"):
        jirt.rank(post, elo=True, anchors=anchors)


def test_anchors_on_the_command_line(run, data):
    scores = data.to_wide().rename(index=lambda x: x.replace("_", "="))
    post = jirt.fit(jirt.Responses.from_wide(scores), draws=200)
    post.save("fit.nc")
    best, worst = jirt.rank(post).table.index[[0, -1]]
    line = f"rank fit.nc --anchor {best}=150 --anchor {worst}=-1e2"
    table = pd.read_csv(io.StringIO(run(f"{line} --format csv")[1]), index_col=0)
    np.testing.assert_allclose(table["ability"].iloc[[0, -1]], [150, -100], 1e-6)
    assert f"with {best} at 150 and {worst} at -100" in run(line)[1]
    _, out, err = run(f"{line} --difference {best} {worst}")
    assert "250.0" in out
    assert "the anchors' units" in err
    for text, message in {
        "nobody=1": "'nobody' is not in the fit",
        "nobody": "is no ID=VALUE",
        "a=high": "is no ID=VALUE",
        "a=": "is no ID=VALUE",
        "a=1 --anchor a=2": "names 'a' twice",
    }.items():
        code, _, err = run(f"rank fit.nc --anchor {text}")
        assert code == 2
        assert message in err
