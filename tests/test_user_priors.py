import json
import math
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpyro import distributions as dist
from numpyro.distributions import constraints, transforms
from scipy import stats

from jirt.likelihoods.hyperpriors import Beta
from jirt.models.user_priors import UserPriors
from jirt.support.errors import DataError


class Shifted(dist.Distribution):
    support = constraints.real

    def __init__(self, shift):
        self.shift = shift
        super().__init__()

    def log_prob(self, value):
        return dist.Normal(self.shift).log_prob(value)


def reload(priors):
    return UserPriors.from_json(json.loads(json.dumps(priors.to_json(), allow_nan=False)))


def test_priors_are_equal_by_value():
    first = UserPriors({"b": dist.LogNormal(0.1), "a": dist.Normal(0, 1)})
    second = UserPriors({"a": dist.Normal(0.0, 1.0), "b": dist.LogNormal(np.float32(0.1))})
    assert first == second == UserPriors(first) and hash(first) == hash(second)
    assert first != UserPriors({"a": dist.Normal(0, 2), "b": dist.LogNormal(0.1)})
    assert repr(first) == "{'a': Normal(loc=0, scale=1), 'b': LogNormal(loc=0.1, scale=1)}"
    assert first.link("a") is first.link("a")


def test_no_priors_need_no_numpyro():
    code = (
        "import sys; from jirt.models.user_priors import UserPriors as U;"
        "assert not U() and U({}) == U.from_json(U().to_json()) and 'numpyro' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "build",
    [
        lambda: dist.TruncatedNormal(0.0, 1.0, low=0.0, high=math.inf),
        lambda: dist.FoldedDistribution(dist.Normal(1.0, 2.0)),
        lambda: Beta(2.0, 3.0, 0.05, 0.3).distribution(),
        lambda: dist.MixtureGeneral(
            dist.Categorical(np.array([0.3, 0.7])), [dist.Normal(-2.0), dist.Cauchy(1.0)]
        ),
    ],
)
def test_priors_survive_json(build):
    given = build()
    priors = UserPriors({"a": given})
    loaded = reload(priors)
    assert loaded == priors and hash(loaded) == hash(priors) and repr(loaded) == repr(priors)
    with jax.numpy_rank_promotion("allow"):  # NumPyro's own densities promote.
        logs = jax.jit(lambda x: (loaded["a"].log_prob(x), given.log_prob(x)))(0.2)
    np.testing.assert_allclose(*logs, rtol=1e-5)


def test_a_sharp_prior_is_not_lost_to_rounding():
    assert UserPriors({"a": dist.Beta(50_000, 150_000)}).to_json()["a"]["class"] == "Beta"


def test_a_subclass_is_usable_and_saved_as_text():
    priors = UserPriors({"a": Shifted(1.0)})
    assert priors["a"].shift == 1 and priors != UserPriors({"a": Shifted(2.0)})
    loaded = UserPriors(reload(priors))
    assert loaded == priors and hash(loaded) == hash(priors) and reload(loaded) == priors
    assert "a" in loaded and list(loaded) == ["a"] and repr(loaded) == "{'a': Shifted(...)}"
    loaded.check_support("a", -math.inf, math.inf)
    with pytest.raises(DataError, match="pass the prior again"):
        loaded["a"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: dist.Normal, "not a NumPyro distribution"),
        (lambda: stats.norm(), "not a NumPyro distribution"),
        (lambda: 1.0, "not a NumPyro distribution"),
        (lambda: dist.Normal(np.zeros(2)), r"shape is \(2,\)"),
        (lambda: dist.Poisson(1.0), "continuous"),
        (lambda: dist.Delta(0.0), "no spread"),
        (lambda: dist.ImproperUniform(constraints.positive, (), ()), "proper"),
        (lambda: dist.Normal(0.0, -1.0, validate_args=False), "invalid scale"),
        (lambda: dist.Normal(math.nan, validate_args=False), "invalid loc"),
        (lambda: dist.Normal(0.0, math.inf), "parameters"),
        (lambda: dist.Uniform(1.0, 0.0, validate_args=False), "lower bound first"),
        (
            lambda: dist.TransformedDistribution(dist.Uniform(), transforms.AffineTransform(0, 2)),
            "its domain",
        ),
    ],
)
def test_bad_priors_are_refused(build, message):
    with pytest.raises(DataError, match=rf"priors\['a'\].*{message}"):
        UserPriors({"a": build()})


def test_bad_containers_are_refused():
    with pytest.raises(DataError, match="must map site names"):
        UserPriors([dist.Normal()])
    with pytest.raises(DataError, match="the key 1"):
        UserPriors({1: dist.Normal()})
    for node in ({"class": "biject_to", "arguments": []}, {"class": "Normal"}, None, 1.0):
        with pytest.raises(DataError, match="cannot rebuild"):
            UserPriors.from_json({"a": node})


def test_sites_and_supports_are_checked():
    priors = UserPriors({"scale": dist.LogNormal(), "guessing": dist.Normal()})
    priors.check_sites(["scale", "guessing", "ability"], "3pl")
    priors.check_support("scale", 0, math.inf)
    priors.check_support("absent", 0, 1)
    with pytest.raises(DataError, match=r"'guessing'.*2pl.*'scale', 'ability'"):
        priors.check_sites(["scale", "ability"], "2pl")
    with pytest.raises(DataError, match=r"Normal\(loc=0, scale=1\).*between 0 and 1.*Beta"):
        priors.check_support("guessing", 0, 1)
