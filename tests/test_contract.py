"""What every model must do, in every engine."""

import jax
import numpy as np
import pytest
from numpyro import distributions as dist
from numpyro.infer.util import log_density
from scipy import stats

import jirt
from jirt.data import sparse
from jirt.data.responses import parts_of
from jirt.inference import batching
from jirt.models import Graded, LegoCM, ThreePL, TwoPL
from jirt.models.registry import MODELS, resolve

pytestmark = [
    pytest.mark.filterwarnings("ignore:NUTS had [1-3] div"),
    # options of a model that CI has
    pytest.mark.slow_for("two dimensions", "lego-cm in two dimensions", "repeats"),
]

# The docs and the other tests use these shapes too, so that each compiles once.
CASES = {name: (resolve(name), {}) for name in MODELS} | {
    "graded": (Graded(), {}),
    "lego-cm": (LegoCM(scale=(1, 10), resolution=1), {}),
    "lego-mm": (resolve("lego-mm"), {"subjects": 16, "items": 60, "residual_correlation": 0.8}),
    "lego-mb": (
        resolve("lego-mb"),
        {"items": 180, "benchmarks": ["binary", "continuous", "binary"]},
    ),
    "bradley-terry": (resolve("bradley-terry"), {"subjects": 12, "votes": 1500}),
    "own priors": (
        ThreePL(
            guessing=0.2,
            priors={"discrimination": dist.LogNormal(0, 0.5), "intercept_mean": dist.Normal(0, 1)},
        ),
        {"subjects": 40},
    ),
    "two dimensions": (TwoPL(dims=2), {"subjects": 80, "items": 200}),
    "lego-cm in two dimensions": (LegoCM(dims=2), {"subjects": 80, "items": 30}),
    "repeats": (TwoPL(), {"trials": 5, "repeat_correlation": 0.7}),
}
WITH_PROGRAM = [name for name in CASES if name != "psn"]
SAMPLED = ("3pl", "4pl", "psn")  # Their default draws are a chain, with its Monte Carlo error.
ONE_OF_EACH_KERNEL = ["own priors", "graded", "lego-mb"]


def simulated(name, seed=0):
    model, options = CASES[name]
    options = {"subjects": 30, "items": 100, "missing": 0.1} | options
    return jirt.simulate("4pl" if name == "psn" else model, **options, seed=seed)


@pytest.fixture(scope="module")
def fitted():
    fits = {}

    def fitted(name):
        if name not in fits:
            fits[name] = jirt.fit(simulated(name)[0], CASES[name][0])
        return fits[name]

    return fitted


def gaps(one, other, name):
    """Between two posteriors' means, in SDs; and the ratio of their SDs."""
    one, other = one.summary(name), other.summary(name)
    moving = other["sd"] > 1e-5
    gap, ratio = (one["mean"] - other["mean"]).abs() / other["sd"], one["sd"] / other["sd"]
    return gap[moving], ratio[moving].median()


def abilities(post):
    return [name for name in post.draws if name.endswith("ability") and name != "source_ability"]


def predictions(result, data):
    if isinstance(data, jirt.Comparisons):
        return result.predict(data)
    metrics = getattr(data, "metrics", ())
    return result.predict(metric=metrics[-1] if len(metrics) else None).to_numpy()


@pytest.mark.parametrize("name", CASES)
def test_every_interval_covers_the_truth(name):
    inside = {}
    for seed in range(8 if name in (*SAMPLED, "lego-mm") else 16 if name == "dualeval" else 24):
        data, truth = simulated(name, seed)
        # Compiled once, a sampler is the quicker over so many tables.
        post = jirt.fit(data, CASES[name][0], backend="jax" if name in SAMPLED else "auto")
        for variable in truth:
            summary, true = post.summary(variable), truth[variable].values.ravel()
            if variable in ("factor", "loading"):  # A factor's sign is a convention.
                true = true * np.sign(post.summary("factor")["mean"] @ truth["factor"].values[:, 0])
            covered = (summary["lower"] <= true) & (true <= summary["upper"])
            inside.setdefault(variable, []).extend(covered[summary["sd"] > 1e-5])
    for variable, covered in inside.items():
        if len(covered) < 200:  # Too few for a share: 95% must not be ruled out.
            assert stats.binom.cdf(sum(covered), len(covered), 0.95) > 0.002, variable
        elif variable.endswith("ability"):
            assert 0.92 <= np.mean(covered) <= 0.98, variable
        else:
            assert np.mean(covered) >= 0.9, variable


@pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:Low effective")
@pytest.mark.parametrize("name", WITH_PROGRAM)
def test_the_default_fit_agrees_with_nuts(name, fitted):
    post, settings = fitted(name), {"chains": 2, "warmup": 200, "draws": 500, "thin": 1}
    if name == "4pl":  # The ceilings' hyperparameters form a funnel, and mix slowly.
        settings |= {"target_accept": 0.9, "thin": 3}
    exact = jirt.fit(post.data, post.model, method="nuts", **settings)
    assert list(exact.draws) == list(post.draws)
    assert exact.diagnostics["by_variable"]["ability"]["rhat"] < 1.05
    of_items = {"discrimination", "intercept", "threshold", "guessing", "ceiling", "noise"}
    for variable in [*abilities(post), *(of_items | {"repeat_correlation"}) & set(post.draws)]:
        if (name, variable) != ("own priors", "guessing"):  # which is held
            gap, ratio = gaps(post, exact, variable)
            assert gap.quantile(0.95) < 0.3, variable
            assert 0.85 < ratio < 1.15, variable


@pytest.mark.parametrize("name", CASES)
def test_the_estimate_is_near_the_posterior(name, fitted):
    post = fitted(name)
    point = jirt.estimate(post.data, post.model)
    assert point.converged
    # DualEval's estimate minimises its paper's loss, which is not the posterior's density.
    least = 0.9 if name == "dualeval" else 0.97
    assert point.subjects["ability"].corr(post.summary()["mean"]) > least
    ours, theirs = (predictions(x, post.data) for x in (point, post))
    if name == "dualeval":  # Pairs of rewards do not set a prompt's level.
        ours, theirs = (x.predict(items=post.data[0].items).to_numpy() for x in (point, post))
    assert (
        np.abs(ours - theirs).mean()
        < (0.1 if name.startswith(("lego", "gra")) else 0.3) * theirs.std()
    )


@pytest.mark.parametrize("name", WITH_PROGRAM)
def test_the_estimate_starts_the_program_and_the_fit(name, fitted):
    post = fitted(name)
    point = jirt.estimate(post.data, post.model)
    program, start = jirt.numpyro_model(post.data, post.model), point.init_values()
    level = start | {variable: 0 * start[variable] for variable in abilities(post)}
    with jax.numpy_rank_promotion("allow"):
        density = jax.jit(lambda values: log_density(program, (), {}, values)[0])
        if name == "dualeval":  # The paper's loss sets its own scale, but the order must hold.
            level = start | {"ability": -start["ability"]}
        assert density(start) > density(level) + 50
        if name.startswith(("lego", "graded")):  # These maximise that density, given the priors.
            rng = np.random.default_rng(0)
            for site in ("discrimination", "intercept"):
                step = 0.01 * rng.normal(size=start[site].shape)
                assert all(
                    density(start | {site: start[site] + x}) < density(start) for x in (step, -step)
                )
    seeded = jirt.fit(post.data, post.model, init=point)
    assert gaps(seeded, post, "ability")[0].max() < (
        0.3 if name in SAMPLED else 0.2 if "lego" in name else 0.1
    )


@pytest.mark.parametrize("name", CASES)
def test_the_order_of_rows_and_columns_does_not_matter(name, fitted):
    post = fitted(name)
    sources = list(post.data) if name == "dualeval" else [post.data]
    if name != "bradley-terry":
        sources[0] = sources[0].select(
            subjects=sources[0].subjects[::-1], items=sources[0].items[::-1]
        )
    else:
        sources[0] = sources[0].select(subjects=sources[0].subjects[::-1])
    other = jirt.fit(sources if name == "dualeval" else sources[0], post.model)
    for variable in abilities(post):
        most = 0.35 if name in SAMPLED else 0.2 if "lego" in name else 0.1
        assert gaps(other, post, variable)[0].max() < most


@pytest.mark.parametrize("name", CASES)
def test_it_saves_and_loads(name, fitted, tmp_path):
    post = fitted(name)
    assert set(simulated(name)[1]) <= set(post.draws)
    post.save(tmp_path / "fit.nc")
    back = jirt.load(tmp_path / "fit.nc")
    assert (back.model, repr(back)) == (post.model, repr(post))
    assert back.draws.identical(post.draws)
    np.testing.assert_array_equal(*(predictions(x, post.data) for x in (back, post)))


@pytest.mark.parametrize("name", [*ONE_OF_EACH_KERNEL, "lego-mm", "two dimensions"])
def test_a_list_of_cells_gives_the_tables_posterior(name, fitted, monkeypatch):
    post = fitted(name)
    monkeypatch.setattr(sparse, "_FEWEST_CELLS", 0)
    monkeypatch.setattr(sparse, "_GREATEST_SHARE", 99)
    listed = jirt.Responses(parts_of(post.data))
    other = jirt.fit(listed, post.model)
    assert isinstance(parts_of(listed).cells, sparse.SparseCells)
    assert "dense" not in vars(parts_of(listed).cells)
    for variable in [*abilities(post), "intercept"]:
        gap, ratio = gaps(other, post, variable)
        assert gap.max() < 0.2 and 0.95 < ratio < 1.05, variable


@pytest.mark.parametrize("name", ONE_OF_EACH_KERNEL)
@pytest.mark.slow_for("graded", "lego-mb")
def test_a_batch_is_one_loop_and_gives_each_tables_posterior(name, fitted):
    post, compiled = fitted(name), batching._centres.compiled()._cache_size()
    first, _ = jirt.fit_many([post.data, simulated(name, 1)[0]], post.model, backend="jax")
    assert batching._centres.compiled()._cache_size() == compiled + 1
    for variable in [*abilities(post), "intercept"]:
        gap, ratio = gaps(first, post, variable)
        assert gap.max() < 0.2 and 0.95 < ratio < 1.05, variable
