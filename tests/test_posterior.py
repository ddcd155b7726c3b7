import numpy as np
import pytest
from scipy.special import expit

import jirt
from jirt.posterior import score_observations
from jirt.posterior.arviz_adapter import import_arviz


def test_draws_are_labelled_and_standardised(data, post):
    draws = post.draws
    assert draws["ability"].dims == ("chain", "draw", "subject")
    assert draws["subject"].values.tolist() == data.subjects.tolist()
    np.testing.assert_allclose(draws["ability"].mean("subject"), 0, atol=1e-5)
    np.testing.assert_allclose(draws["ability"].std("subject"), 1, atol=1e-5)
    np.testing.assert_allclose(draws["difficulty"], -draws["intercept"] / draws["discrimination"])
    # The priors are reported on the same scale as the items.
    for name in ("discrimination", "intercept"):
        assert draws[f"{name}_mean"].values.mean() == pytest.approx(
            draws[name].values.mean(), abs=0.05
        )
        assert draws[f"{name}_scale"].values.mean() == pytest.approx(
            draws[name].values.std(-1).mean(), rel=0.1
        )


@pytest.mark.parametrize("name", ["ability", "difficulty", "intercept_scale"])
def test_summary_matches_xarray(post, name):
    draws, over = post.draws[name].astype(float), ["chain", "draw"]
    expected = [
        draws.mean(over),
        draws.median(over),
        draws.std(over, ddof=1),
        *draws.quantile([0.1, 0.9], over),
    ]
    found = post.summary(name, prob=0.8)[["mean", "median", "sd", "lower", "upper"]]
    np.testing.assert_allclose(found, np.column_stack([x.values for x in expected]), atol=1e-9)


def test_bad_summaries_are_named(post):
    with pytest.raises(jirt.DataError, match=r"'theta'.*'ability'"):
        post.summary("theta")
    with pytest.raises(jirt.DataError, match="prob=95"):
        post.summary("ability", prob=95)


@pytest.mark.parametrize("block", [700, 10**6])
def test_predict_is_the_mean_over_draws(data, post, block, monkeypatch):
    monkeypatch.setattr(score_observations, "tile_cells", lambda: block)
    draws = post.draws
    expected = expit(draws["ability"] * draws["discrimination"] + draws["intercept"])
    found = post.predict()
    np.testing.assert_allclose(found, expected.astype(float).mean(["chain", "draw"]), atol=1e-5)
    assert found.index.equals(data.subjects)
    assert found.columns.equals(data.items)


def test_arviz_can_use_it(data, post):
    tree = post.to_arviz()
    table = import_arviz().summary(tree, var_names=["ability"], kind="stats", round_to="none")
    np.testing.assert_allclose(table["mean"], post.summary()["mean"], atol=1e-5)
    np.testing.assert_array_equal(tree.observed_data["score"], data.to_wide())


def test_it_cannot_be_changed(post):
    with pytest.raises(ValueError, match="read-only"):
        post.draws["ability"].values[0] = 0
    post.diagnostics["warnings"].append("mine")
    assert post.diagnostics["warnings"] == []
    with pytest.raises(AttributeError):
        post.model = None


def test_it_records_how_it_was_made(post):
    made = post.provenance
    assert post.model == jirt.models.TwoPL()
    assert (made["model_chosen_by"], made["method"], made["seed"]) == ("default", "laplace", 0)
    assert made["versions"]["jirt"] == jirt.__version__
