"""An analyst's own priors, and draws from an analyst's own program."""

import jax
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_value

import jirt
from jirt.models import PSN, FourPL, Rasch, ThreePL, TwoPL


def test_a_hyperprior_moves_the_posterior(data, post):
    tight = jirt.fit(data, Rasch(priors={"intercept_scale": dist.LogNormal(np.log(0.3), 0.01)}))
    assert tight.summary("intercept_scale")["mean"].item() == pytest.approx(0.3, abs=0.05)
    assert tight.summary("intercept")["mean"].std() < post.summary("intercept")["mean"].std() / 2


@pytest.mark.slow
def test_priors_on_every_unit_leave_no_hyperparameter_and_match_numpyro(data):
    model = Rasch(priors={"ability": dist.Normal(0, 1), "intercept": dist.Uniform(-1, 1)})
    quick = jirt.fit(data, model)
    assert list(quick.draws) == ["ability", "intercept", "difficulty"]
    mcmc = MCMC(
        NUTS(jirt.numpyro_model(data, model)), num_warmup=300, num_samples=4000, progress_bar=False
    )
    mcmc.run(jax.random.key(0))
    exact = jirt.Posterior.from_numpyro(mcmc, data, model)
    for name in ("ability", "intercept"):
        one, other = quick.summary(name), exact.summary(name)
        assert ((one["mean"] - other["mean"]) / other["sd"]).abs().max() < 0.3
        assert 0.85 < (one["sd"] / other["sd"]).median() < 1.15


@pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:Low effective")
def test_an_extended_program_comes_back_as_a_posterior(data, post, tmp_path):
    wave = np.sin(np.arange(data.shape[0] * data.shape[1], dtype=np.float32)).reshape(data.shape)

    def offset():
        return numpyro.sample("effect", dist.Normal(0, 1).expand([2]))[0] * wave

    start = init_to_value(values=jirt.estimate(data).init_values())
    kernel = NUTS(jirt.numpyro_model(data, offset=offset), init_strategy=start)
    mcmc = MCMC(kernel, num_warmup=200, num_samples=400, progress_bar=False)
    with pytest.raises(jirt.DataError, match="call its `run` first"):
        jirt.Posterior.from_numpyro(mcmc, data)
    mcmc.run(jax.random.key(0))
    own = jirt.Posterior.from_numpyro(mcmc, data, "2pl")

    assert set(own.draws) == {*post.draws, "effect"}
    assert own.summary("effect")["sd"].tolist() == pytest.approx([0.065, 1], rel=0.25)
    assert jirt.rank(own).table["ability"].corr(post.summary()["mean"]) > 0.995
    own.save(tmp_path / "fit.nc")
    assert jirt.load(tmp_path / "fit.nc").draws.identical(own.draws)

    for arguments, message in [
        ((mcmc, data, "3pl"), "lack 'guessing'"),
        ((mcmc, data, "1pl"), "have 'discrimination'"),
        ((mcmc, data.select(items=data.items[:5])), r"shape \(100,\), not \(5,\)"),
        ((mcmc.get_samples(), data), "got a dict"),
    ]:
        with pytest.raises(jirt.DataError, match=message):
            jirt.Posterior.from_numpyro(*arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: Rasch(priors={"discrimination": dist.Normal()}), "no such site"),
        (lambda data: TwoPL(priors={"ability_scale": dist.Normal()}), "lies between 0 and inf"),
        (lambda data: FourPL(priors={"ceiling": dist.HalfNormal()}), "lies between 0 and 1"),
        (lambda data: ThreePL(guessing=0.2, priors={"guessing": dist.Beta(2, 8)}), "no such site"),
        (lambda data: TwoPL(slopes="positive", priors={"discrimination": dist.Normal()}), "lies"),
        (lambda data: TwoPL(slope_spread=1, priors={"discrimination": dist.Normal()}), "keep one"),
        (lambda data: PSN(priors={"ability": dist.Normal()}), "no sites"),
        (lambda data: ThreePL(guessing=25), "guessing=25"),
        (lambda data: TwoPL(slopes="up"), "slopes='up'"),
        (lambda data: TwoPL(repeats=5), "repeats=5"),
        (lambda data: TwoPL(dims=0), "dims=0"),
        (lambda data: TwoPL(dims=2, slopes="positive"), "needs signed slopes"),
        (lambda data: jirt.fit(data, TwoPL), r"as in TwoPL\(\)"),
        (lambda data: jirt.fit(data, TwoPL(dims=30)), "at most 29"),
        (lambda data: jirt.fit(data, thin=0), "thin=0"),
        (lambda data: jirt.numpyro_model(data, TwoPL(dims="auto")), "give a number"),
        (lambda data: jirt.numpyro_model(data, "psn"), "no NumPyro program"),
        (lambda data: jirt.simulate("2pl", guessing=0.2), "has none"),
        (lambda data: jirt.simulate("4pl", guessing=0.9, ceiling=0.2), "not above"),
    ],
)
def test_bad_options_are_named(data, call, message):
    with pytest.raises(jirt.DataError, match=message):
        call(data)
