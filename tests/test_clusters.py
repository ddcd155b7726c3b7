"""Clusters of items: in a fit, in scoring, and as the readers find them."""

import json

import harness_logs as logs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import jirt
from jirt import DataError, FitWarning, Responses
from jirt.data.sampling import Sampling

RUNS = "ignore:Neighbouring items"
PASSAGE = np.arange(400) // 10
TEXT = "It was a dark and stormy night, and the rain fell in torrents. " * 4


def passages(spread=1.0, seed=0):
    """30 subjects, in equal pairs, on 40 passages; and their standardised abilities."""
    rng = np.random.default_rng(seed)
    ability = np.repeat(rng.normal(size=15), 2)
    logit = np.outer(ability, rng.lognormal(0, 0.25, 400)) + rng.normal(size=400)
    logit += rng.normal(0, spread, (30, 40))[:, PASSAGE]
    data = Responses.from_array(rng.random(logit.shape) < expit(logit))
    return data, (ability - ability.mean()) / ability.std()


def marked(data, name="cluster", labels=PASSAGE):
    return data.annotate(items=pd.DataFrame({name: labels}))


@pytest.fixture(scope="module")
def clustered():
    return jirt.fit(marked(passages()[0]))


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 1)), min_size=12, max_size=40))
def test_the_variance_and_its_degrees_of_freedom_match_a_dense_cr2(labels):
    cluster, stratum = np.array([(2 * x + y, y) for x, y in labels]).T
    sampling = Sampling.of(pd.DataFrame({"cluster": cluster, "benchmark": stratum}))
    if len(sampling.sizes) < 2:
        return
    count, design = len(labels), np.eye(sampling.stratum.max() + 1)[sampling.stratum]
    maker, columns = np.eye(count) - design @ np.linalg.pinv(design), []
    for own in sampling.cluster == np.arange(len(sampling.sizes))[:, None]:
        sizes, axes = np.linalg.eigh(maker[np.ix_(own, own)])
        columns.append(maker[:, own] @ (axes / sizes**0.5) @ axes.T.sum(1) / count)
    values, gram = np.random.default_rng(0).normal(size=count), np.inner(columns, columns)
    assert sampling.variance(values) == pytest.approx(np.sum(np.inner(columns, values) ** 2))
    df = np.trace(gram) ** 2 / np.sum(gram**2)
    assert sampling.degrees_of_freedom(np.zeros(count)) == pytest.approx(max(df, 1))


@pytest.mark.filterwarnings(RUNS)
@pytest.mark.slow
def test_intervals_cover_and_equal_subjects_stay_together():
    found = []
    for seed in range(10):
        data, truth = passages(seed=seed)
        for post in (jirt.fit(data), jirt.fit(marked(data))):
            summary, apart = post.summary(), jirt.rank(post, by="ability").distinguishable
            equal = np.diag(apart.loc[data.subjects[::2], data.subjects[1::2]])
            found.append(
                [np.mean((summary["lower"] <= truth) & (truth <= summary["upper"])), equal.mean()]
            )
    (ignored, _), (covered, told_apart) = np.reshape(found, (-1, 2, 2)).mean(0)
    assert ignored < 0.88 < 0.92 < covered < 0.98
    assert told_apart < 0.07


def test_clusters_without_an_effect_cost_little():
    data = passages(spread=0)[0]
    plain = jirt.fit(marked(data, "passage_number"))
    assert 1 <= (marked(plain).summary()["sd"] / plain.summary()["sd"]).mean() < 1.06


def test_copies_of_an_item_count_once(data, post):
    frame = data.to_wide()
    copies = Responses.from_wide(pd.concat([frame.add_suffix(x) for x in "abcd"], axis=1))
    labels = pd.DataFrame({"cluster": np.tile(frame.columns, 4)}, copies.items)
    tables = [
        jirt.rank(x).table.loc[data.subjects]
        for x in (jirt.fit(copies.annotate(items=labels)), post)
    ]
    for lower, upper in (("lower", "upper"), ("score_lower", "score_upper")):
        fourfold, once = (x[upper] - x[lower] for x in tables)
        assert (fourfold / once).median() == pytest.approx(1, abs=0.1)


def test_undeclared_dependence_is_named(clustered):
    data = passages()[0]
    with pytest.warns(FitWarning, match=r"runs of about 10 \(such as '\d*0' to '\d*9'\)"):
        plain = jirt.fit(data)
    shuffled = marked(marked(data, "story_no"), "noise", np.arange(400) % 37)
    with pytest.warns(FitWarning, match="same 'story_no' err together"):
        jirt.fit(shuffled.select(items=np.random.default_rng(0).permutation(400)))
    pd.testing.assert_frame_equal(marked(plain).summary(), clustered.summary())
    pd.testing.assert_frame_equal(plain.predict(), clustered.predict())
    assert "40 clusters of items" in repr(clustered)
    assert not marked(plain).diagnostics["warnings"]


@pytest.mark.slow
def test_items_sorted_by_difficulty_are_not_taken_for_passages():
    """Each subject departs from the model at some difficulties, so neighbours share a misfit."""
    rng, ease = np.random.default_rng(0), np.linspace(3, -3, 480)
    logit = ease + rng.normal(size=(60, 1)) + np.cos(4 * (ease - rng.uniform(-3, 3, (60, 1))))
    post = jirt.fit(Responses.from_array(rng.random(logit.shape) < expit(logit)))
    assert not post.diagnostics["warnings"]


def test_one_cluster_is_refused(data, post):
    with pytest.raises(DataError, match="100 items are in one cluster, 'all'"):
        jirt.fit(data.annotate(items=pd.DataFrame({"cluster": "all"}, data.items)))
    with pytest.raises(DataError, match="in one cluster"):
        post.annotate(items=pd.DataFrame({"cluster": "all"}, data.items))


def test_a_saved_fit_keeps_both_kinds_of_draws(clustered, tmp_path):
    import xarray as xr

    clustered.save(tmp_path / "fit.nc")
    again = jirt.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(again.summary(), clustered.summary(), atol=1e-5)
    pd.testing.assert_frame_equal(again.predict(), clustered.predict())
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as tree:
        np.testing.assert_array_equal(tree["posterior/ability"], clustered.draws["ability"])


def test_a_new_subjects_whole_passages_say_less_than_scattered_items(clustered):
    def widths(post, items):
        table = jirt.score(post, clustered.data.select(subjects=range(4, 10), items=items)).table
        return np.mean(
            [table["upper"] - table["lower"], table["score_upper"] - table["score_lower"]], 1
        )

    plain = marked(clustered, labels=np.arange(400))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jirt.analysis.scoring.scores.warn", lambda _: None)
        whole, scattered = (
            widths(clustered, x) / widths(plain, x) for x in (range(40), range(0, 400, 10))
        )
    assert (whole > 1.25).all()
    assert (scattered < 1.05).all()
    needed = [jirt.items_needed(x, gap=0.5).table["random"].item() for x in (clustered, plain)]
    assert needed[0] > 1.3 * needed[1]


def test_the_bootstrap_draws_clusters(data):
    labels = pd.DataFrame({"cluster": np.arange(100) // 4}, data.items)
    assert "25 clusters by 'cluster'" in repr(
        jirt.bootstrap(data.annotate(items=labels), replicates=2)
    )


@pytest.mark.slow
def test_nuts_honours_clusters(clustered):
    exact = jirt.fit(clustered.data, method="nuts")
    assert (exact.summary()["sd"] / clustered.summary()["sd"]).median() == pytest.approx(
        1, abs=0.05
    )


@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
@pytest.mark.parametrize("model", ["lego-cm", "graded", "lego-mb"])
@pytest.mark.slow
def test_copies_count_once_on_any_scale(model):
    data = jirt.simulate(model, subjects=30, items=50)[0]
    long = data.to_long().assign(cluster=lambda x: x["item"])
    twice = Responses.from_long(pd.concat([long, long.assign(item=long["item"] + "b")]))
    post, name = jirt.fit(twice, model), "benchmark_ability" if model == "lego-mb" else "ability"
    alone = post.annotate(items=pd.DataFrame({"cluster": twice.items}, twice.items))
    assert 1.2 < (post.summary(name)["sd"] / alone.summary(name)["sd"]).median() < 1.55


def test_votes_on_copies_of_a_prompt_count_once():
    rng, rows = np.random.default_rng(0), []
    for prompt in range(400):
        a, b = rng.choice(8, 2, replace=False)
        winner = "model_a" if rng.random() < expit((a - b) / 4) else "model_b"
        rows += [(f"s{a}", f"s{b}", winner, f"{prompt}.{k}", prompt) for k in range(4)]
    frame = pd.DataFrame(rows, columns=["model_a", "model_b", "winner", "item", "cluster"])
    post = jirt.fit(jirt.Comparisons.from_frame(frame, item="item"), "bradley-terry")
    wider = post.annotate(items=frame.set_index("item")[["cluster"]])
    assert (wider.summary()["sd"] / post.summary()["sd"]).median() == pytest.approx(2, abs=0.2)


def test_a_benchmark_of_one_item_is_undecided_and_stops_nothing(data):
    frame = data.to_wide().assign(item_99=1.0)
    labels = pd.DataFrame({"benchmark": ["a"] * 50 + ["b"] * 49 + ["lone"]}, frame.columns)
    post = jirt.fit(Responses.from_wide(frame).annotate(items=labels), "lego-mb")
    assert not jirt.rank(post, benchmark="lone").distinguishable.any(axis=None)
    assert "too few items to tell" in repr(jirt.rank(post, benchmark="lone"))
    assert jirt.rank(post).table["tier"].max() > 1


def long_table(tmp_path, **columns):
    frame = pd.DataFrame({"item": list("uvwxyz"), "score": [1, 0, 1, 1, 0, 0]} | columns)
    pd.concat([frame.assign(model=x) for x in "ab"]).to_csv(tmp_path / "in.csv", index=False)
    return tmp_path / "in.csv"


def groups(data):
    labels = data.item_metadata.get("cluster")
    return None if labels is None else pd.factorize(labels)[0].tolist()


PAIRS = [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"cluster": PAIRS}, {}, PAIRS),
        ({"Passage ID": ["007", "007", "7", "7", "NA", "NA"]}, {}, PAIRS),
        ({"conversation_id": PAIRS}, {}, PAIRS),
        ({"context": [f"{x} {TEXT}" for x in PAIRS]}, {}, PAIRS),
        ({"family": PAIRS}, {"cluster": "family"}, PAIRS),
        ({"passage_id": [10**18 + x for x in PAIRS]}, {}, PAIRS),
        ({"part": ["1.1", "1.1", "1.10", "1.10", "2", "2"]}, {"cluster": "part"}, PAIRS),
        ({"family": PAIRS}, {}, None),
        ({"context": ["short", "short", "long", "long", "long", "long"]}, {}, None),
        ({"passage_id": range(6)}, {}, None),
        ({"passage_id": [1] * 6}, {}, None),
        ({"cluster": PAIRS}, {"cluster": ""}, None),
    ],
)
def test_a_table_shows_its_clusters(tmp_path, run, columns, options, expected):
    data = jirt.read(long_table(tmp_path, **columns), **options)
    assert groups(data) == expected
    assert TEXT not in data.item_metadata.to_csv()
    assert groups(Responses.from_long(data.to_long())) == expected
    if not options:
        assert run("convert in.csv -o out.csv")[0] == 0
        assert groups(jirt.read("out.csv")) == expected


def test_a_file_of_metadata_shows_them_too(tmp_path):
    items = pd.DataFrame({"family": PAIRS, "passage_id": [0, 0, 0, 1, 1, 1]}, list("uvwxyz"))
    assert groups(jirt.read(long_table(tmp_path), items=items)) == [0, 0, 0, 1, 1, 1]
    assert groups(jirt.read(long_table(tmp_path), items=items, cluster="family")) == PAIRS
    with pytest.raises(DataError, match=r"cluster='famly' is no column.*'family'"):
        jirt.read(long_table(tmp_path), items=items, cluster="famly")


def test_turns_are_items_in_one_cluster_and_no_trials(tmp_path):
    data = jirt.read(long_table(tmp_path, item=list("uuvvww"), turn=[1, 2] * 3))
    assert data.items.tolist() == ["u/1", "u/2", "v/1", "v/2", "w/1", "w/2"]
    assert (groups(data), data.to_long()["trials"].max()) == (PAIRS, 1)


def test_only_columns_that_group_items_are_kept(tmp_path):
    frame = pd.read_csv(long_table(tmp_path, area=list("ppqqqq"), answer=list("AABBBB")))
    frame = frame.assign(verdict=list("ggghhhhhhggg"), conversation_id=range(12))
    assert list(Responses.from_long(frame).item_metadata) == ["area"]
    with pytest.raises(
        DataError, match="row 7: the item 'u' has both 'g', 'h' in the column 'verdict'"
    ):
        Responses.from_long(frame, cluster="verdict")


def test_a_slip_in_a_column_of_passages_is_named_and_spaces_are_none(tmp_path):
    frame = pd.DataFrame({"model": np.repeat(["a", "b"], 30), "item": [*range(30)] * 2, "score": 1})
    frame["Passage_ID"] = [f"p{k // 3}" + " " * (k % 2) for k in frame["item"]]
    assert groups(Responses.from_long(frame, cluster="passage id")) == [k // 3 for k in range(30)]
    frame.loc[59, "Passage_ID"] = "p0"
    assert groups(Responses.from_long(frame)) == [k // 3 for k in range(30)]
    with pytest.raises(DataError, match="row 60: the item '29' has both 'p9', 'p0'"):
        Responses.from_long(frame, cluster="Passage_ID")


def test_a_count_of_turns_splits_no_item():
    rng = np.random.default_rng(0)
    model, item, trial = np.indices((2, 30, 4)).reshape(3, -1)
    frame = pd.DataFrame({"model": model, "item": item, "trial": trial, "score": trial % 2})
    frame["turn"] = np.where(frame["score"], rng.integers(1, 8, len(frame)), 10)
    assert Responses.from_long(frame).shape == (2, 30)
    frame["turn"] = rng.integers(1, 8, len(frame))
    assert Responses.from_long(frame.drop(columns="trial")).shape == (2, 30)


def test_columns_of_the_responses_are_no_clusters_or_topics(tmp_path):
    for name, labels in (("a", PAIRS), ("b", PAIRS[::-1])):
        columns = {"item": range(6), "score": 1, "category": labels, "passage_id": labels}
        pd.DataFrame(columns).to_csv(tmp_path / f"{name}.csv", index=False)
    assert jirt.read(tmp_path).item_metadata.columns.empty
    frame = pd.read_csv(long_table(tmp_path))
    assert groups(Responses.from_long(frame.assign(cluster=frame["model"]))) is None


def test_passage_ids_count_within_a_benchmark(tmp_path):
    path = long_table(tmp_path, passage_id=[0, 0, 1, 0, 0, 1], benchmark=list("mmmnnn"))
    for options in ({}, {"cluster": "passage_id"}):
        assert groups(jirt.read(path, **options)) == [0, 0, 1, 2, 2, 3]


def test_logs_show_their_clusters(tmp_path):
    docs = [{"context": f"{x} {TEXT}", "kind": k // 3} for k, x in enumerate(PAIRS)]
    path = logs.lm_eval(
        tmp_path / "lm", [logs.written_row(k, doc=x, exact_match=k % 2) for k, x in enumerate(docs)]
    )
    assert groups(jirt.read(path)) == PAIRS
    assert groups(jirt.read(path, cluster="kind")) == [0, 0, 0, 1, 1, 1]
    assert TEXT not in jirt.read(path).item_metadata.to_csv()

    asked = [f"{x} {TEXT}\nQuestion: {k}?" for k, x in enumerate(PAIRS)]
    samples = [
        logs.sample(k, "C", input=x, metadata={"family": k // 3}) for k, x in enumerate(asked)
    ]
    path = logs.inspect_json(tmp_path / "inspect.json", samples)
    assert groups(jirt.read(path)) == PAIRS
    content = json.loads(path.read_text())
    content["eval"]["metrics"] = [{"name": "inspect_ai/stderr", "options": {"cluster": "family"}}]
    assert groups(jirt.read(logs.write(path, content))) == [0, 0, 0, 1, 1, 1]

    path = logs.helm(
        tmp_path / "helm", [logs.helm_record(f"id{k}", exact_match=1) for k in range(6)]
    )
    instances = [{"id": f"id{k}", "input": {"text": x}} for k, x in enumerate(asked)]
    logs.write(path.with_name("instances.json"), instances)
    assert groups(jirt.read(path.parent)) == PAIRS


def test_shared_examples_in_a_prompt_are_no_passage(tmp_path):
    asked = [f"Question: {x} {TEXT}\nAnswer: 1\nQuestion: {k}?" for k, x in enumerate(PAIRS)]
    samples = [logs.sample(k, "C", input=x) for k, x in enumerate(asked)]
    assert groups(jirt.read(logs.inspect_json(tmp_path / "inspect.json", samples))) is None
