"""What every model beyond the plain 1PL and 2PL must do, in every engine."""

import jax
import numpy as np
import pytest
from numpyro import distributions as dist
from numpyro.infer.util import log_density

import jirt
from jirt.models import FourPL, ThreePL, TwoPL

pytestmark = pytest.mark.filterwarnings("ignore:NUTS had [1-3] div")

CASES = {
    "4pl": (FourPL(), {}),
    "fixed floor, own priors": (
        ThreePL(
            guessing=0.2,
            priors={"discrimination": dist.LogNormal(0, 0.5), "intercept_mean": dist.Normal(0, 1)},
        ),
        {},
    ),
    "two dimensions": (TwoPL(dims=2), {"subjects": 80, "items": 200}),
    "repeats": (TwoPL(), {"trials": 5, "repeat_correlation": 0.7}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    model, options = CASES[request.param]
    data, truth = jirt.simulate(model, **{"subjects": 40, "items": 100} | options, missing=0.1)
    return model, data, truth, jirt.fit(data, model)


@pytest.mark.slow_for("repeats")
def test_the_loss_never_rises_and_the_estimate_is_near_the_posterior(case):
    model, data, _, post = case
    point = jirt.estimate(data, model)
    assert point.converged
    assert point.loss[-1] < point.loss[0]
    assert (np.diff(point.loss) <= 0).all()
    assert point.subjects["ability"].corr(post.summary()["mean"]) > 0.99
    assert (point.predict() - post.predict()).abs().mean(axis=None) < 0.04

    # Its start values cover the program's sites, and beat the same items with equal subjects.
    program, start = jirt.numpyro_model(data, model), point.init_values()
    with jax.numpy_rank_promotion("allow"):
        density, trace = log_density(program, (), {}, start)
        level, _ = log_density(program, (), {}, start | {"ability": 0 * start["ability"]})
    assert {x for x, site in trace.items() if site["type"] == "sample"} == {*start, "score"}
    assert density > level + 50

    seeded = jirt.fit(data, model, init=point).summary()
    assert ((seeded["mean"] - post.summary()["mean"]) / seeded["sd"]).abs().max() < 0.1


def test_ability_intervals_cover_the_truth(case):
    model, data, _, _ = case
    options = next(options for known, options in CASES.values() if known == model)
    options = dict(zip(("subjects", "items"), data.shape, strict=True)) | options
    inside = []
    for seed in range(1, 13):
        data, truth = jirt.simulate(model, **options, missing=0.1, seed=seed)
        summary = jirt.fit(data, model).summary()
        inside.append(truth["ability"].to_series().between(summary["lower"], summary["upper"]))
    assert 0.92 <= np.mean(inside) <= 0.98


@pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:Low effective")
@pytest.mark.slow_for("4pl", "two dimensions", "repeats")
def test_laplace_agrees_with_nuts(case):
    model, data, _, post = case
    exact = jirt.fit(data, model, method="nuts", chains=2, warmup=200, draws=500)
    assert list(exact.draws) == list(post.draws)
    assert exact.diagnostics["by_variable"]["ability"]["rhat"] < 1.03
    names = {"ability", "intercept", "repeat_correlation"} & set(post.draws)
    if model == FourPL():  # Its items' intervals are too narrow, and it must say so.
        with pytest.warns(jirt.FitWarning, match="intervals of intercept are too narrow"):
            post.summary("intercept")
        names.remove("intercept")
    for name in names:
        one, other = post.summary(name), exact.summary(name)
        assert ((one["mean"] - other["mean"]) / other["sd"]).abs().quantile(0.9) < 0.35, name
        assert 0.85 < (one["sd"] / other["sd"]).median() < 1.15, name


def test_the_order_of_rows_and_columns_does_not_matter(case):
    model, data, _, post = case
    reordered = data.select(subjects=data.subjects[::-1], items=data.items[::-1])
    one, other = post.summary(), jirt.fit(reordered, model).summary()
    assert ((one["mean"] - other["mean"]) / one["sd"]).abs().max() < 0.1


def test_it_saves_and_loads(case, tmp_path):
    model, _, truth, post = case
    assert set(truth) <= set(post.draws)
    post.save(tmp_path / "fit.nc")
    back = jirt.load(tmp_path / "fit.nc")
    assert back.model == model
    assert back.draws.identical(post.draws)
    assert back.predict().equals(post.predict())
