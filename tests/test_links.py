import jax
import numpy as np
import pytest
from numpyro import distributions as dist
from scipy import stats

from jirt.models.links import Link

CASES = {
    "normal": (lambda: dist.Normal(1.0, 2.0), stats.norm(1, 2)),
    "lognormal": (lambda: dist.LogNormal(0.0, 0.5), stats.lognorm(0.5)),
    "cauchy": (lambda: dist.Cauchy(1.0, 2.0), stats.cauchy(1, 2)),
    "half cauchy": (lambda: dist.HalfCauchy(2.0), stats.halfcauchy(0, 2)),
    "arcsine": (lambda: dist.Beta(0.5, 0.5), stats.beta(0.5, 0.5)),
    "uniform": (lambda: dist.Uniform(-1.0, 3.0), stats.uniform(-1, 4)),
    "gamma": (lambda: dist.Gamma(0.5, 2.0), stats.gamma(0.5, scale=0.5)),
    "far and narrow": (lambda: dist.Laplace(30.0, 0.05), stats.laplace(30, 0.05)),
    "above": (lambda: dist.TruncatedNormal(0.0, 1.0, low=0.5), stats.truncnorm(0.5, np.inf)),
    "below": (lambda: dist.TruncatedNormal(0.0, 1.0, high=0.5), stats.truncnorm(-np.inf, 0.5)),
}
Z = np.linspace(-6, 6, 1001)
EXTREMES = np.array([-3e38, -1e4, -40, 40, 1e4, 3e38])


@pytest.mark.parametrize("name", CASES)
def test_a_link_is_the_quantile_function(name):
    build, reference = CASES[name]
    link = Link(build())
    z = np.sort(np.append(Z, EXTREMES)).astype(np.float32)
    low, high = reference.support()

    @jax.jit
    def evaluate(z):
        bend = jax.vmap(jax.value_and_grad(jax.grad(link)))(z)
        return link(z), link.inverse(link(z)), bend, link.inverse(np.array([low, high, high + 1]))

    value, back, derivatives, ends = jax.tree.map(np.float64, evaluate(z))
    np.testing.assert_allclose(reference.cdf(value)[3:-3], stats.norm.cdf(Z), atol=2e-4)
    assert (np.diff(value) >= 0).all() and low < value[0] and value[-1] < high
    assert np.isfinite(derivatives).all()
    np.testing.assert_allclose(back[abs(z) < 2.5], z[abs(z) < 2.5], atol=2e-3)
    assert list(ends) == [-5, 5, 5]


@pytest.mark.parametrize("x64", [False, True])
def test_a_link_built_in_a_trace_outlives_it(x64):
    links = []

    def apply(z):
        links.append(Link(prior))
        return links[0](z)

    with jax.enable_x64(x64):
        prior = dist.StudentT(3.0)
        z = np.linspace(-4.5, 4.5, 24).reshape(2, 3, 4)
        inside, outside = jax.jit(apply)(z), jax.jit(links[0])(z)
    assert inside.dtype == (np.float64 if x64 else np.float32)
    np.testing.assert_array_equal(inside, outside)
    np.testing.assert_allclose(inside, stats.t(3).ppf(stats.norm.cdf(z)), rtol=1e-3)
