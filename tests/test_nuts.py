import jax
import numpy as np
import pytest
from numpyro.infer import MCMC, NUTS

import jirt
from jirt.posterior.arviz_adapter import import_arviz
from jirt.posterior.chains import diagnose
from jirt.posterior.from_numpyro import standardised


def width_ratio(quick, exact, name):
    """Of two posteriors whose means agree."""
    one, other = quick.summary(name), exact.summary(name)
    assert ((one["mean"] - other["mean"]) / other["sd"]).abs().max() < 0.3, name
    return (one["sd"] / other["sd"]).median()


def assert_alike(quick, exact, narrowest, widest, names=("ability", "discrimination", "intercept")):
    for name in names:
        assert narrowest < width_ratio(quick, exact, name) < widest, name


@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
@pytest.mark.slow
def test_slopes_are_as_uncertain_as_by_nuts():
    """Their spread is barely known, so one table's ratio strays; mean field gives 0.95 here."""
    ratios = []
    for seed in range(1, 7):
        data, _ = jirt.simulate("2pl", subjects=30, items=100, missing=0.1, seed=seed)
        ratios.append(width_ratio(jirt.fit(data), jirt.fit(data, method="nuts"), "discrimination"))
    assert np.mean(ratios) == pytest.approx(1, abs=0.035)
    assert min(ratios) > 0.95


def test_laplace_agrees_with_nuts_at_its_defaults(data, post, tmp_path):
    exact = jirt.fit(data, method="nuts")
    assert exact.draws["ability"].shape == (4, 1000, 30)
    assert list(exact.draws) == list(post.draws)
    assert_alike(post, exact, 0.9, 1.1, ("ability", "intercept"))

    found, arviz = exact.diagnostics, import_arviz()
    assert found["converged"]
    assert found["divergences"] == 0
    rhat = arviz.rhat(exact.to_arviz(), var_names=["ability"])["ability"]
    assert found["by_variable"]["ability"]["rhat"] == pytest.approx(float(rhat.max()))
    exact.save(tmp_path / "fit.nc")
    energies = [
        x.to_arviz().sample_stats["energy"].values for x in (exact, jirt.load(tmp_path / "fit.nc"))
    ]
    np.testing.assert_array_equal(*energies)


@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
@pytest.mark.parametrize(("subjects", "items", "trials"), [(5, 40, 2), (40, 6, 1)])
@pytest.mark.slow
def test_the_change_of_coordinates_keeps_the_density(subjects, items, trials):
    """Against NumPyro's NUTS run directly on the public program. Few items use the grid."""
    data, _ = jirt.simulate("2pl", subjects=subjects, items=items, trials=trials)
    fitted = jirt.fit(data, method="nuts", draws=1500, chains=2, target_accept=0.9)
    kernel = NUTS(jirt.numpyro_model(data), target_accept_prob=0.95)
    mcmc = MCMC(kernel, num_warmup=500, num_samples=6000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    sites = jax.device_get(mcmc.get_samples())
    for name, plain in standardised(fitted.model, data, sites).items():
        lower, middle, upper = np.quantile(plain, [0.16, 0.5, 0.84], axis=0)
        found = fitted.draws[name].quantile([0.16, 0.5, 0.84], ["chain", "draw"]).values
        assert np.abs((found - [lower, middle, upper]) / (upper - lower)).max() < 0.2, name


@pytest.mark.slow
def test_the_grid_for_few_subjects_agrees_with_nuts():
    data, _ = jirt.simulate("2pl", subjects=3, items=100, missing=0.1, seed=2)
    quick, exact = (
        jirt.fit(data, draws=4000),
        jirt.fit(data, method="nuts", draws=1500, target_accept=0.98),
    )
    assert quick.diagnostics["curvature"] == "quadrature"
    assert exact.diagnostics["converged"]
    assert_alike(quick, exact, 0.85, 1.15)


def test_a_short_run_warns_unprompted():
    data, _ = jirt.simulate("1pl", subjects=5, items=40)
    with pytest.warns(jirt.FitWarning) as caught:
        post = jirt.fit(data, "1pl", method="nuts", draws=21, warmup=20, chains=1)
    assert any("Low effective sample size" in str(warning.message) for warning in caught)
    assert post.diagnostics["warnings"] == [str(warning.message) for warning in caught]
    assert not post.diagnostics["converged"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda draws, diverging: None, None),
        (lambda draws, diverging: np.add(draws[0], 1, out=draws[0]), "The chains disagree"),
        (lambda draws, diverging: draws.fill(0), "R-hat is inf"),
        (lambda draws, diverging: diverging[0, :3].fill(True), "3 divergences"),
    ],
)
def test_each_fault_is_diagnosed(spoil, message):
    draws, diverging = np.random.default_rng(0).normal(size=(4, 1000)), np.zeros((4, 1000), bool)
    spoil(draws, diverging)
    _, doubts = diagnose(
        jirt.models.Rasch(), {"ability": draws[..., None]}, {"diverging": diverging}
    )
    assert doubts == [] if message is None else message in doubts[0]
