"""Batches give what a loop would, and resampling what theory does."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jirt
from jirt import DataError, FitWarning, Responses
from jirt.inference import backends, batches, batching, compiled


@pytest.fixture(scope="module")
def tables():
    shapes = [(30, 100), (26, 98), (29, 103), (31, 97)]
    return [
        jirt.simulate("2pl", subjects=n, items=j, missing=0.1 * k, seed=k)[0]
        for k, (n, j) in enumerate(shapes)
    ]


@pytest.mark.filterwarnings("ignore:.*Ability strayed")
@pytest.mark.parametrize("solver", ["estimate", "cbmm"])
def test_a_batch_of_estimates_is_the_loop(tables, solver, monkeypatch):
    wide = Responses.from_wide(
        tables[0].to_wide().iloc[:25].T.iloc[:40]
    )  # in more room than its own
    alone = [getattr(jirt, solver)(x) for x in tables]
    stacked, solved = batching._stacked, []
    monkeypatch.setattr(batching, "_stacked", lambda *x: solved.extend(y := stacked(*x)) or y)
    together = getattr(jirt, f"{solver}_many")([*tables, wide], backend="jax")
    assert sorted(solved) == [0, 1, 2, 3, 4]
    assert len({len(x.loss) for x in together}) > 1
    for one, other in zip(alone, together, strict=False):
        assert other.converged
        assert other.loss[-1] == pytest.approx(one.loss[-1], rel=1e-5)
        pd.testing.assert_frame_equal(one.subjects, other.subjects, atol=2e-3)
        np.testing.assert_allclose(one.predict(), other.predict(), atol=2e-3)


def test_a_batch_compiles_only_when_the_whole_of_it_repays_that(tables, monkeypatch):
    def chosen(datasets):
        return {x.diagnostics["backend"] for x in jirt.estimate_many(datasets)}

    for name in ("_ON_A_CPU", "_ON_AN_ACCELERATOR"):
        monkeypatch.setattr(backends, name, 2e4)
    monkeypatch.setattr(batches, "_WINDOW", 2)  # No window alone would repay it.
    assert chosen(tables[:1] * 2) == {"numpy"}
    assert chosen(tables[:1] * 8) == {"jax"}
    with pytest.raises(DataError, match="backend='torch' is unknown"):
        jirt.fit_many([], backend="torch")
    with pytest.raises(DataError, match="backend='torch' is unknown"):
        jirt.bootstrap(tables[0], backend="torch")
    with pytest.raises(DataError, match="cannot serve method='nuts'"):
        jirt.cross_validate(tables[0], "2pl", method="nuts", backend="numpy")


@pytest.mark.slow
def test_a_batch_of_posteriors_is_the_loop_draw_for_draw(tables):
    compiled = batching._centres.compiled()._cache_size()
    together = jirt.fit_many(tables, seed=3, backend="jax")
    assert batching._centres.compiled()._cache_size() == compiled + 1
    for data, other in zip(tables, together, strict=True):
        one = jirt.fit(data, seed=3)
        assert other.data.shape == data.shape
        for name in ("ability", "intercept", "discrimination_scale"):
            np.testing.assert_allclose(one.draws[name], other.draws[name], atol=0.01)


def test_a_batch_takes_any_data_and_names_the_faulty_set(tables):
    votes = jirt.simulate("bradley-terry", subjects=12, votes=1500)[0]
    found = jirt.estimate_many(iter([tables[0], votes]))
    assert [x.model.name for x in found] == ["2pl", "bradley-terry"]
    assert jirt.fit_many([]) == []
    with pytest.raises(DataError, match=r"datasets\[1\]: only one subject"):
        jirt.estimate_many([tables[0], tables[0].select(subjects=["subject_00"])])
    with pytest.raises(DataError, match="datasets is a Responses; pass a list"):
        jirt.estimate_many(tables[0])
    gap = Responses.from_wide(tables[0].to_wide().assign(blank=np.nan))
    with pytest.warns(FitWarning, match=r"1 warning under 'datasets\[1\]'.*'blank'") as caught:
        found = jirt.estimate_many([tables[1], gap, *tables[1:]])
    assert len(caught) == 1
    assert [bool(x.diagnostics["warnings"]) for x in found[:2]] == [False, True]


@pytest.mark.filterwarnings("ignore:Some of the")
def test_the_bootstrap_agrees_with_the_posterior_and_clusters_undo_copies(data, post):
    plain = jirt.bootstrap(data, replicates=100)
    assert plain.replicates.shape == (100, 30)
    assert plain.table["rank"].between(plain.table["rank_lower"], plain.table["rank_upper"]).all()
    assert (plain.table["sd"] / post.summary()["sd"]).median() == pytest.approx(1, abs=0.15)
    quarter = data.to_wide().iloc[:, :25]
    copies = Responses.from_wide(pd.concat([quarter.add_suffix(x) for x in "abcd"], axis=1))
    copies = copies.annotate(items=pd.Series(np.arange(100) % 25, copies.items, name="passage"))
    naive, clustered = (
        jirt.bootstrap(copies, replicates=100, over=x).table["sd"] for x in ("items", "passage")
    )
    assert (clustered / naive).median() == pytest.approx(2, abs=0.3)
    items = jirt.bootstrap(data, replicates=100, over="subjects").table
    assert items["intercept"].between(items["intercept_lower"], items["intercept_upper"]).all()
    with pytest.raises(DataError, match="over='topic' is unknown; use one of 'items', 'subjects'"):
        jirt.bootstrap(data, over="topic")


def test_the_command_skips_a_bad_input_and_resumes(run, tables, monkeypatch):
    for name, data in zip(("a", "=b", "c", "d"), tables, strict=True):
        data.to_wide().to_csv(f"{name}.csv")
    Path("bad.csv").write_text("model,q1,q2\nx,1,0\ny,1,maybe\n")
    line, save, saved = "batch a.csv bad.csv =b.csv c.csv d.csv -o fits", jirt.Posterior.save, []

    def interrupted(post, path):
        if len(saved) == 3:
            saved.append(None)
            raise KeyboardInterrupt
        saved.append(path.name)
        save(post, path)

    monkeypatch.setattr(jirt.Posterior, "save", interrupted)
    assert run(line)[0] == 130
    code, out, err = run(f"{line} --format json")
    assert saved == ["a.nc", "=b.nc", "c.nc", None, "d.nc"]
    assert (code, "3 of them fitted before" in err, "'maybe'" in err) == (2, True, True)
    assert [x["status"] for x in json.loads(out)] == ["ok", "failed", "ok", "ok", "ok"]
    summary = pd.read_csv("fits/summary.csv")
    assert summary["fit"][2] == "'=b.nc"
    assert summary["leader"][4] == jirt.rank(jirt.load("fits/d.nc")).table.index[0]

    tables[0].to_wide().to_csv("bad.csv")
    assert run(line)[0] == 0
    assert saved[5:] == ["bad.nc"]


def test_compiled_code_is_dropped_only_near_the_systems_cap(data, tmp_path, monkeypatch):
    cleared = []
    monkeypatch.setattr("jax.clear_caches", lambda: cleared.append(True))
    monkeypatch.setattr(compiled, "_MAPS", tmp_path / "maps")
    monkeypatch.setattr(compiled, "_CAP", tmp_path / "cap")
    (tmp_path / "maps").write_text("a map\n" * 80)
    for cap, expected in [("1000", []), ("100", [True])]:
        (tmp_path / "cap").write_text(cap)
        monkeypatch.setattr(compiled, "_next_count", 0.0)
        jirt.estimate(data)
        assert cleared == expected
