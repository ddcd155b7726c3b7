"""An index from the scores of whole benchmarks, with most cells missing."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit, logit

import jirt
from jirt.models import LegoCM, slope_prior
from jirt.models.registry import model_for


def leaderboard(subjects=60, items=20, taken=7, second=0.0, difficulty=1.2, seed=0):
    """The whole table, the part that was run, and the abilities. The strong took hard items."""
    rng = np.random.default_rng(seed)
    ability, hardness = np.sort(rng.normal(size=subjects)), np.linspace(-1.7, 1.7, items)
    logits = rng.lognormal(0, 0.4, items)[None] * ability[:, None] - difficulty * hardness[None]
    logits += np.outer(rng.normal(size=subjects), np.resize([second, -second], items))
    whole = pd.DataFrame(expit(rng.normal(logits, 0.25)))
    distance = np.abs(np.subtract.outer(np.linspace(0, 1, subjects), np.linspace(0, 1, items)))
    places = rng.normal(distance, 0.15).argsort(1).argsort(1)
    return whole, whole.where(places < taken), ability


def responses(frame):
    return jirt.Responses.from_wide(frame)


def test_levels_are_those_of_least_squares():
    scores = logit(leaderboard()[1].to_numpy().T)
    item, subject = np.nonzero(seen := np.isfinite(scores))
    design = np.c_[np.eye(60)[subject], np.eye(20)[item]]
    expected = np.linalg.lstsq(design, scores[seen])[0][:60]
    np.testing.assert_allclose(slope_prior._levels(scores), expected - expected.mean(), atol=1e-4)


def test_cohorts_are_not_taken_for_a_contrast():
    for seed in range(5):
        kept = leaderboard(140, 36, second=0.5, seed=seed)[1]
        assert model_for(responses(kept), "lego-cm").slope_spread is None


@pytest.mark.parametrize(
    ("shape", "unit", "dims"),
    [
        ((60, 20, 7), 1, 2),
        ((60, 20, 7), 100, 2),
        ((60, 20, 7), 1000, 1),  # no known range
        ((60, 20, 12), 1, 1),
        ((60, 20, 3), 1, 1),
        ((60, 12, 5), 1, 1),
        ((20, 60, 7), 1, 1),
        ((200, 150, 7), 1, 1),
    ],
)
def test_the_default_has_two_dimensions_only_on_a_sparse_table_of_benchmarks(shape, unit, dims):
    data = responses(leaderboard(*shape)[1] * unit)
    assert model_for(data, None).dims == dims
    assert model_for(data, "lego-cm").dims == 1


@pytest.mark.parametrize("seed", range(4))
def test_hard_benchmarks_for_strong_subjects_do_not_mirror_ability(seed):
    """The subjects differ far less than the items."""
    _, kept, ability = leaderboard(100, 20, difficulty=0, seed=seed)
    kept = expit(logit(kept) / 4 - np.linspace(-5, 5, 20))
    assert np.corrcoef(kept.mean(axis=1), ability)[0, 1] < -0.5
    reverse = bool(seed % 2)
    point = jirt.estimate(responses(1 - kept if reverse else kept), LegoCM(lower_is_better=reverse))
    assert np.corrcoef(point.subjects["ability"], ability)[0, 1] > 0.95


def test_the_second_dimension_fills_the_holes_and_is_saved(tmp_path):
    whole, kept, ability = leaderboard(second=0.5)
    post, holes = jirt.fit(responses(kept), draws=400), kept.isna().to_numpy()
    plain = jirt.fit(post.data, "lego-cm", draws=400)
    two, one = (((x.predict().values - whole.values)[holes] ** 2).mean() for x in (post, plain))
    assert two < 0.7 * one
    assert "dims=2" in repr(post)
    assert not post.diagnostics["warnings"]
    assert np.corrcoef(post.summary()["mean"], ability)[0, 1] > 0.98
    assert post.summary("noise")["mean"].item() == pytest.approx(0.25, rel=0.15)
    for fit in (post, plain):
        fit.save(tmp_path / "fit.nc")
        assert jirt.load(tmp_path / "fit.nc").model == fit.model
        with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as tree:
            header = json.loads(tree["documents"]["header"].values.tobytes())
        assert ("dims" in header["model"]["options"]) == (fit is post)


def test_unbounded_scores_in_two_dimensions_give_their_mean_whatever_the_unit():
    scores = logit(leaderboard(second=0.8)[0]) + np.arange(20) / 2
    model = LegoCM(dims=2, scale="unbounded")
    plain, other = (jirt.estimate(responses(x), model) for x in (scores, 1000 + 50 * scores))
    np.testing.assert_allclose(other.subjects["ability"], plain.subjects["ability"], atol=0.01)
    np.testing.assert_allclose(other.predict(), 1000 + 50 * plain.predict(), atol=1)
    assert np.corrcoef(plain.subjects["ability"], scores.mean(axis=1))[0, 1] > 0.999
    assert (plain.predict().values - scores.values).std() < 0.25


def test_bad_dimensions_are_named():
    with pytest.raises(jirt.DataError, match="dims='auto' must be a whole number"):
        LegoCM(dims="auto")
    with pytest.raises(jirt.DataError, match=r"dims=4 is too many.*at most 3"):
        jirt.fit(responses(leaderboard(items=3)[0]), LegoCM(dims=4))


def test_the_default_fit_gives_the_published_index(shared):
    data = jirt.read(shared / "data/epoch/scores.csv")
    published = pd.read_csv(shared / "data/epoch/published_index.csv", index_col=0)["eci"]
    post = jirt.fit(data)
    assert not post.diagnostics["warnings"]
    index = jirt.rank(post, anchors=published[published.index.isin(data.subjects)]).table["ability"]
    assert index.corr(published, "spearman") >= 0.985
    assert (index - published).abs().mean() < 2


@pytest.mark.slow
def test_the_default_fit_predicts_hidden_benchmark_scores(shared):
    frame = jirt.read(shared / "data/epoch/scores.csv").to_wide()
    fold, errors = np.random.default_rng(0).integers(5, size=frame.shape), []
    for hidden in (frame.notna().to_numpy() & (fold == k) for k in range(5)):
        with warnings.catch_warnings():  # One benchmark has a single score.
            warnings.filterwarnings("ignore", "No scores for")
            post = jirt.fit(responses(frame.mask(hidden)))
        errors += [*(post.predict() - frame).to_numpy()[hidden]]
    assert 1 - np.mean(np.square(errors)) / np.nanvar(frame) >= 0.83
