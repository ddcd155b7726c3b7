"""NumPy and JAX run the same kernels; and a small table needs only NumPy."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.distributions import Normal, biject_to
from scipy import stats
from scipy.special import expit
from threadpoolctl import threadpool_info, threadpool_limits

import jirt
from jirt.arrays import derivatives, xp
from jirt.arrays.backend import JAX, JAX_KERNELS, NUMPY, using
from jirt.arrays.functions import log_sums
from jirt.inference import backends
from jirt.inference.tiling.placement import Placement
from jirt.inference.tiling.table import bucket
from jirt.likelihoods import hyperpriors
from jirt.likelihoods.binomial import Binomial
from jirt.models import LegoCM, TwoPL

CASES = {
    "1pl": ("1pl", {}),
    "2pl": ("2pl", {}),
    "many subjects": ("2pl", {"subjects": 300, "items": 30}),
    "two dimensions": (TwoPL(dims=2), {"subjects": 80, "items": 200}),
    "repeats": ("2pl", {"trials": 5, "repeat_correlation": 0.7}),
    "graded": ("graded", {}),
    "lego-cm": (LegoCM(scale=(1, 10), resolution=1), {}),
    "lego-mb": ("lego-mb", {"items": 180, "benchmarks": ["binary", "continuous", "binary"]}),
    "bradley-terry": ("bradley-terry", {"subjects": 12, "votes": 1500}),
}


def simulated(name):
    model, options = CASES[name]
    return jirt.simulate(model, **{"subjects": 30, "items": 100, "missing": 0.1} | options)[
        0
    ], model


def assert_agree(one, other):
    # Metropolis chains draw the traits' covariance, and two such part ways after any rounding.
    most = 0.15 if one.model.name == "lego-mb" else 0.02
    for name in one.draws.drop_vars("difficulty", errors="ignore"):  # which has no mean
        ours, theirs = one.summary(name), other.summary(name)
        gap = (ours["mean"] - theirs["mean"]).abs() / (theirs["sd"] + 1e-4)
        assert gap.max() < most, name


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow_for("1pl", "many subjects", "repeats")
def test_the_backends_give_one_posterior(name):
    one, other = (jirt.fit(*simulated(name), backend=x) for x in ("auto", "jax"))
    assert (one.provenance["backend"], other.provenance["backend"]) == ("numpy", "jax")
    assert_agree(one, other)


@pytest.mark.parametrize("name", ["2pl", "lego-cm"])
@pytest.mark.slow_for("lego-cm")
def test_so_does_an_accelerators_way_of_compiling_everything(name, monkeypatch):
    one = jirt.fit(*simulated(name))
    monkeypatch.setattr(backends, "has_accelerator", lambda: True)
    assert_agree(one, jirt.fit(*simulated(name), backend="jax"))


@pytest.mark.parametrize("solver", [jirt.estimate, jirt.cbmm])
def test_the_backends_give_one_estimate(data, solver):
    one, other = (solver(data, backend=x) for x in ("numpy", "jax"))
    assert (one.diagnostics["backend"], other.diagnostics["backend"]) == ("numpy", "jax")
    np.testing.assert_allclose(one.predict(), other.predict(), atol=1e-3)


WITHOUT_JAX = """
import sys, warnings
import numpy as np, pandas as pd, jirt
from jirt.cli.app import main

warnings.simplefilter("ignore", jirt.FitWarning)

def run(line):
    try:
        main(line.split())
    except SystemExit as stopped:
        assert not stopped.code

run("fit results.csv -o fit.nc")
post, rng = jirt.load("fit.nc"), np.random.default_rng(0)
data, subset = post.data, jirt.select(post, size=20)
new = data.select(subjects=["subject_03"])
jirt.score(post, new), jirt.AdaptiveTest(post).replay(new), jirt.item_fit(post)
jirt.compare({"2pl": post, "1pl": jirt.fit(data, "1pl")})
jirt.estimate(data, "4pl").predict(), jirt.cbmm(data), jirt.fit_many([data, data])
jirt.fit(data.select(items=data.items[:30]), "3pl", draws=50)
marks = data.to_wide() + rng.integers(1, 4, data.shape)
topics = pd.Series(np.arange(100) % 2, data.items, name="benchmark")
for model in ("graded", jirt.models.LegoCM(scale=(1, 4))):
    jirt.rank(jirt.fit(jirt.Responses.from_wide(marks), model))
jirt.correlation(jirt.fit(data.annotate(items=topics), "lego-mb"))
seats = {"model_a": list("abc") * 20, "model_b": list("bca") * 20}
votes = pd.DataFrame(seats | {"winner": rng.choice(["model_a", "model_b", "tie"], 60)})
arena = jirt.fit(jirt.Comparisons.from_frame(votes))
jirt.rank(arena)
assert not {"jax", "numpyro", "arviz"} & set(sys.modules)
run("fit results.csv --report report.html")
assert not {"jaxlib", "numpyro.distributions", "arviz"} & set(sys.modules)
# ArviZ 1.x has now left a lazy stand-in named jax, which SciPy's sparse solvers would load.
has_stand_in = "jax" in sys.modules
jirt.report(arena, "votes.html")
assert has_stand_in or "jax" not in sys.modules
"""


def test_small_tables_are_fitted_loaded_and_analysed_without_jax(data, tmp_path):
    data.to_wide().to_csv(tmp_path / "results.csv")
    done = subprocess.run([sys.executable, "-c", WITHOUT_JAX], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-2000:]


@pytest.mark.parametrize(
    ("cells", "accelerator", "expected"),
    [(1e5, False, NUMPY), (1e5, True, NUMPY), (1e8, False, JAX_KERNELS), (1e8, True, JAX)],
)
def test_the_size_and_the_device_choose(cells, accelerator, expected, monkeypatch):
    monkeypatch.setattr(backends, "has_accelerator", lambda: accelerator)
    assert backends.choose_backend("auto", Placement(), backends.Work(cells)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "torch"}, "backend='torch' is unknown; use one of 'auto', 'numpy', 'jax'"),
        ({"method": "nuts"}, "cannot serve method='nuts'; leave out `backend`"),
        ({"devices": 1}, "cannot serve `devices`"),
        ({"model": "psn"}, "cannot serve model 'psn'"),
        ({"model": TwoPL(priors={"ability": Normal(0.0, 2.0)})}, "cannot serve `priors`"),
    ],
)
def test_a_backend_that_cannot_serve_is_refused(data, options, message):
    with pytest.raises(jirt.DataError, match=message):
        jirt.fit(data, **{"backend": "numpy"} | options)


def test_a_fit_gives_back_the_callers_settings(data):
    with threadpool_limits(2, "blas"):
        before = threadpool_info(), np.geterr()
        jirt.fit(data)
        assert (threadpool_info(), np.geterr()) == before


def test_few_shapes_serve_all_tables():
    sizes = np.arange(2, 10_000)
    rooms = np.array([bucket(x) for x in sizes])
    assert (sizes <= rooms).all() and (rooms <= np.maximum(1.5 * sizes, 16)).all()
    assert len(set(rooms)) <= 20


@pytest.mark.parametrize(
    "prior",
    [
        hyperpriors.Normal(0.5, 2.0, shape=(2,)),
        hyperpriors.StudentT(3.0, 2.5),
        hyperpriors.LogNormal(0.5, 0.75),
        hyperpriors.LogLogistic(0.5),
        hyperpriors.HalfNormal(1.5),
        hyperpriors.InverseGamma(2.0, 3.0),
        hyperpriors.Beta(2.0, 5.0, -1.0, 3.0),
        hyperpriors.LKJ(4, 2.0),
    ],
    ids=lambda prior: type(prior).__name__,
)
def test_a_hyperprior_is_numpyros(prior):
    points, below = np.random.default_rng(0).normal(size=(5, prior.size)), np.tril_indices(4, -1)

    def theirs(free):
        entries = lambda x: y[below] if (y := prior.value(x)).ndim == 2 else y.ravel()  # noqa: E731
        volume = jax.numpy.linalg.slogdet(jax.jacfwd(entries)(free))[1]
        bijection = biject_to((distribution := prior.distribution()).support)
        value = bijection(free if isinstance(prior, hyperpriors.LKJ) else free.reshape(prior.shape))
        return value, distribution.log_prob(value).sum() + volume

    with jax.numpy_rank_promotion("allow"):
        values, densities = jax.jit(jax.vmap(theirs))(points)
    with using(NUMPY):
        np.testing.assert_allclose(prior.value(points), values, atol=1e-5, rtol=1e-5)
        assert np.ptp(prior.log_density(points).sum(1) - densities) < 1e-3


def test_differences_in_numpy_match_autodiff():
    def function(x):
        arrays = xp.exp(x[..., :2]) * x[..., 2:]
        return xp.sin(arrays).sum(-1) * xp.log1p(x[..., 0] ** 2), arrays

    point = np.array([0.3, -1.2, 0.8, 2.0])
    exact = jax.jit(lambda x: derivatives.expand(function, x))(point)
    with using(NUMPY):
        for found, expected in zip(derivatives.expand(function, point), exact, strict=True):
            np.testing.assert_allclose(found, expected, atol=2e-5, rtol=1e-5)


@given(
    st.floats(-12, 12),
    st.floats(0.01, 1),
    st.sampled_from([(2, 0.15), (4, 0.5), (8, 1.2), (16, 2.5)]),
)
def test_a_logistic_cell_is_averaged_as_by_quadrature(mean, share, rule):
    """Each number of nodes, up to a spread of the logit that it is used for."""
    nodes, sd = rule[0], share * rule[1]
    z = np.linspace(-8, 8, 801)
    chance, weights = expit(mean + sd * z), stats.norm.pdf(z) / 50
    with using(NUMPY):
        arrays = np.ones((1, 1), np.int8), np.full((1, 1), mean), np.full((1, 1), sd**2)
        found = Binomial().expect(arrays[:1], None, *arrays[1:], nodes)
    assert found.gradient.item() == pytest.approx(1 - weights @ chance, abs=2e-3)
    assert found.curvature.item() == pytest.approx(weights @ (chance * (1 - chance)), abs=2e-3)


@given(st.integers(1, 40), st.integers(1, 8))
def test_one_logarithm_serves_many_cells(width, factors):
    values = np.random.default_rng(width).uniform(0.1, 2, (3, width))
    with using(NUMPY):
        np.testing.assert_allclose(log_sums(values, factors), np.log(values).sum(1), atol=1e-9)
