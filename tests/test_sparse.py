"""A table kept as a list of its cells behaves as the whole table does."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import jirt
from jirt import DataError, Responses
from jirt.data import sparse
from jirt.data.responses import parts_of
from jirt.data.sparse import SparseCells


def as_list(build):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse, "_FEWEST_CELLS", 0)
        patch.setattr(sparse, "_GREATEST_SHARE", 99)
        return build()


ROWS = st.tuples(st.sampled_from("abcde"), st.sampled_from("vwxyz"), st.integers(0, 1))


@given(
    st.lists(ROWS, min_size=1),
    st.lists(ROWS, min_size=1),
    st.sampled_from(["trials", "first", "last"]),
)
def test_both_storages_hold_the_same(first, second, overlap):
    def build():
        frames = (pd.DataFrame(x, columns=["subject", "item", "score"]) for x in (first, second))
        data = Responses.concat(map(Responses.from_long, frames), overlap=overlap)
        return data, data.select(subjects=data.subjects[::-1], items=data.items[::-2])

    for dense, listed in zip(build(), as_list(build), strict=True):
        ours, theirs = parts_of(listed).cells, parts_of(dense).cells
        assert isinstance(ours, SparseCells)
        assert ours.linked_groups() == theirs.linked_groups()
        np.testing.assert_array_equal(ours.varied_items, theirs.varied_items)
        np.testing.assert_allclose(ours.subject_scores(), theirs.subject_scores())
        assert listed.to_long().equals(dense.to_long())
        assert listed.to_wide().equals(dense.to_wide())
        assert repr(listed) == repr(dense)


def test_the_solvers_give_the_dense_result(data, post):
    listed = as_list(lambda: Responses(parts_of(data)))
    for solver in (jirt.estimate, jirt.cbmm):
        np.testing.assert_allclose(solver(listed).predict(), solver(data).predict(), atol=2e-3)
    fitted = jirt.fit(listed)
    assert fitted.diagnostics["curvature"] == "linked"
    assert "dense" not in vars(parts_of(listed).cells)
    for name in ("ability", "intercept"):
        one, other = fitted.summary(name), post.summary(name)
        assert ((one["mean"] - other["mean"]) / other["sd"]).abs().max() < 0.15
        assert (one["sd"] / other["sd"]).median() == pytest.approx(1, abs=0.07)


def test_groups_that_share_few_items_are_as_uncertain_as_in_the_exact_posterior():
    rng = np.random.default_rng(0)
    scores = 1.0 * (
        rng.random((30, 100)) < expit(np.add.outer(*map(rng.normal, (0, 0), (1, 1), (30, 100))))
    )
    scores[:15, 51:] = scores[15:, :49] = np.nan
    dense, gaps = Responses.from_array(scores), []
    for data in (dense, as_list(lambda: Responses(parts_of(dense)))):
        ability = jirt.fit(data, "2pl").draws["ability"].values[0]
        gaps.append(ability @ np.repeat([1, -1], 15) / 15)
    assert gaps[0].std() > 1.5 * np.sqrt(2 / 15 * ability.var(0).min())
    assert gaps[1].std() == pytest.approx(gaps[0].std(), rel=0.15)


def test_a_huge_sparse_table_is_never_laid_out(tmp_path, monkeypatch):
    data, _ = jirt.simulate("2pl", subjects=60_000, items=60_000, missing=1 - 1e-5)
    data.to_long().to_csv(tmp_path / "long.csv", index=False)
    read = jirt.read(tmp_path / "long.csv")
    assert 30_000 < len(read.to_long()) == len(data.to_long()) < 42_000
    assert read.nbytes < 10**6
    monkeypatch.setenv("JIRT_MEMORY_GB", "1")
    with pytest.raises(DataError, match=r"needs about 57.6 GB of memory, and there is 1.0 GB"):
        data.to_wide()
    with pytest.raises(DataError, match=r"needs about 2.2 GB.*ask for fewer `draws`"):
        jirt.fit(data)


def test_predictions_come_in_parts(post, monkeypatch):
    whole = post.predict()
    monkeypatch.setenv("JIRT_MEMORY_GB", "0.00001")
    with pytest.raises(DataError, match="pass `subjects=` or `items=`"):
        post.predict()
    part = post.predict(subjects=["subject_07", "subject_02"], items=whole.columns[5:9])
    pd.testing.assert_frame_equal(part, whole.loc[part.index, part.columns], atol=1e-6)


def test_a_saved_list_opens(tmp_path):
    saved = Path(__file__).parent / "saved"
    post = jirt.load(saved / "format-1-sparse.nc")
    assert isinstance(parts_of(post.data).cells, SparseCells)
    assert post.data.to_long().equals(jirt.load(saved / "format-1.nc").data.to_long())
    post.save(tmp_path / "again.nc")
    assert jirt.load(tmp_path / "again.nc").data.to_long().equals(post.data.to_long())
