"""What the LEGO models and the graded model do beyond the contract."""

import io

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_value

import jirt
from jirt import Responses
from jirt.cli.app import main
from jirt.models import Graded, LegoCM, LegoMB, LegoMM

# The docs and the example use these shapes too, so that each compiles once.
CASES = {
    "cm": (LegoCM(scale=(1, 10), resolution=1), {"subjects": 30, "items": 100}),
    "mm": (LegoMM(), {"subjects": 16, "items": 60, "residual_correlation": 0.8}),
    "mb": (
        LegoMB(),
        {"subjects": 30, "items": 180, "benchmarks": ["binary", "continuous", "binary"]},
    ),
    "graded": (Graded(), {"subjects": 30, "items": 100}),
}


def simulated(name, seed=0):
    model, options = CASES[name]
    return jirt.simulate(model, **options, missing=0.1, seed=seed)


@pytest.fixture(scope="module")
def fits():
    return {}


@pytest.fixture
def fitted(fits):
    def fitted(name):
        if name not in fits:
            fits[name] = jirt.fit(simulated(name)[0], CASES[name][0])
        return fits[name]

    return fitted


def last_metric(data):
    return {"metric": data.metrics[-1]} if len(data.metrics) else {}


@pytest.mark.parametrize("name", CASES)
def test_a_saved_fit_keeps_its_scores(name, fitted, tmp_path):
    post = fitted(name)
    post.save(tmp_path / "fit.nc")
    back = jirt.load(tmp_path / "fit.nc")
    assert back.data.to_long().equals(post.data.to_long())
    assert back.to_arviz().observed_data["score"].count() == len(post.data.to_long())
    assert 0.5 < jirt.reliability(back).marginal < 1


@pytest.mark.parametrize("name", CASES)
def test_hidden_scores_are_predicted_without_bias_and_better_than_by_means(name, fitted):
    post, metric = fitted(name), last_metric(fitted(name).data)
    model, options = CASES[name]
    train = post.data.to_wide(**metric)
    hidden = jirt.simulate(model, **options)[0].to_wide(**metric).where(train.isna())
    means = np.add.outer(train.mean(axis=1).values, train.mean().values) - train.mean(axis=None)
    error = (hidden - post.predict(**metric)).stack().dropna()
    assert abs(error.mean()) < 3 * error.sem()
    assert (error**2).mean() < ((hidden - means) ** 2).mean(axis=None) * (0.5 if metric else 1)


@pytest.mark.slow
def test_a_missing_benchmark_is_predicted_with_wider_intervals():
    covered, ratios = [], []
    for seed in range(6):
        data, truth = simulated("mb", seed)
        scores = data.to_wide()
        scores.iloc[:10, :60] = np.nan
        post = jirt.fit(Responses.from_wide(scores).annotate(items=data.item_metadata), draws=400)
        found = post.summary("benchmark_ability").xs("benchmark_0", level="benchmark")
        true = truth["benchmark_ability"].values[:, 0]
        covered += list(((found["lower"] < true) & (true < found["upper"]))[:10])
        ratios.append(found["sd"][:10].mean() / found["sd"][10:].mean())
        assert post.predict().iloc[:10, :60].stack().between(0, 1).all()
    assert np.mean(covered) > 0.87
    assert np.mean(ratios) > 1.5


@pytest.mark.slow
def test_identical_reruns_of_a_benchmark_are_not_taken_for_evidence(fitted):
    once = fitted("mb")
    long = once.data.to_long()
    long["trials"] = np.where(long["benchmark"] == "benchmark_0", 5, 1)
    post = jirt.fit(Responses.from_long(long).select(items=once.data.items))
    assert post.summary("repeat_correlation")["lower"].item() > 0.98
    ratio = post.summary("benchmark_ability")["sd"] / once.summary("benchmark_ability")["sd"]
    assert 0.9 < ratio.xs("benchmark_0", level="benchmark").median() < 1.1


@pytest.mark.parametrize(
    ("name", "move", "model"),
    [
        ("cm", lambda x: 100 - 10 * x, LegoCM(scale=(0, 90), resolution=10, lower_is_better=True)),
        ("graded", lambda x: 3 - x / 2, Graded(lower_is_better=True)),
    ],
)
def test_scores_on_another_scale_give_the_same_abilities(name, move, model, fitted):
    post = fitted(name)
    other = jirt.fit(Responses.from_wide(move(post.data.to_wide())), model)
    np.testing.assert_allclose(other.summary()["mean"], post.summary()["mean"], atol=0.01)
    np.testing.assert_allclose(other.predict(), move(post.predict()), atol=0.05)
    assert (
        jirt.rank(other).table["score_rank"].to_dict()
        == jirt.rank(post).table["score_rank"].to_dict()
    )


def test_unbounded_scores_keep_their_units():
    data, truth = jirt.simulate(LegoCM(scale="unbounded"), subjects=30, items=100)
    post = jirt.fit(Responses.from_wide(5e4 + 1e3 * data.to_wide()))
    assert "lego-cm was chosen because the scores are continuous\n  scale: unbounded" in repr(post)
    assert post.summary("noise")["mean"].item() == pytest.approx(
        1e3 * truth["noise"].item(), rel=0.05
    )
    residuals = (post.data.to_wide() - post.predict()).stack()
    assert abs(residuals.mean()) < 10
    assert residuals.std() == pytest.approx(1e3 * truth["noise"].item(), rel=0.1)


def test_each_metric_has_its_ranking_and_its_correlations(fitted, post):
    several, truth = fitted("mm"), simulated("mm")[1]
    table = jirt.rank(several, metric="metric_1").table
    assert table["ability"].corr(truth["metric_ability"][:, 1].to_series()) > 0.97
    scores = several.data.to_wide(metric="metric_1").mean(axis=1)
    np.testing.assert_allclose(table["score"], scores[table.index])

    result = jirt.correlation(several, kind="residual", prob=0.9)
    np.testing.assert_allclose(result.matrix, truth["residual_correlation"], atol=0.05)
    pair = several.summary("residual_correlation", prob=0.9).loc["metric_0", "metric_2"]
    assert (
        result.table.loc["metric_0", "metric_2"].tolist()
        == pair[["mean", "lower", "upper"]].tolist()
    )
    assert "metric_1  metric_2" in repr(result)
    plt.close(result.plot().figure)
    for call, message in [
        (lambda: several.predict(), "name one of 'metric_0'"),
        (lambda: jirt.rank(several, metric="bleu"), "metric='bleu' is unknown"),
        (lambda: jirt.rank(several, benchmark="gsm"), "no ability for each benchmark"),
        (lambda: jirt.correlation(post), "nothing to correlate"),
        (lambda: jirt.correlation(fitted("mb"), kind="residual"), "use one of 'total', 'offset'"),
    ]:
        with pytest.raises(jirt.DataError, match=message):
            call()


def test_the_command_line_takes_scales_and_ranks_on_one_metric(
    fitted, tmp_path, monkeypatch, capsys
):
    def run(line):
        with pytest.raises(SystemExit) as stopped:
            main(line.split())
        assert stopped.value.code == 0
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    post = fitted("mm")
    columns = post.data.to_long().pivot(index=["subject", "item"], columns="metric", values="score")
    columns.assign(metric_1=5 - 5 * columns["metric_1"]).to_csv("scores.csv")
    said = run("fit scores.csv --scale metric_1=0,5 --reverse metric_1 -o fit.nc").err
    assert "scale of 'metric_1': 0 to 5, lower is better" in said
    table = pd.read_csv(
        io.StringIO(run("rank fit.nc --metric metric_1 --format csv").out), index_col=0
    )
    assert (
        table["ability"] - jirt.rank(post, metric="metric_1").table["ability"]
    ).abs().max() < 0.02
    assert len(run("correlation fit.nc").out.splitlines()) == 4


@pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:Low effective")
@pytest.mark.slow
def test_numpyro_on_the_plain_program_agrees_and_takes_a_prior():
    data, _ = simulated("graded")
    model = Graded(priors={"gap_scale": dist.LogNormal(np.log(0.1), 0.01)})
    start = init_to_value(values=jirt.estimate(data).init_values())
    kernel = NUTS(jirt.numpyro_model(data, model), init_strategy=start)
    mcmc = MCMC(kernel, num_warmup=200, num_samples=500, progress_bar=False)
    with jax.numpy_rank_promotion("allow"):
        mcmc.run(jax.random.key(0))
    exact, quick = jirt.Posterior.from_numpyro(mcmc, data, model), jirt.fit(data, model)
    assert quick.summary("gap_scale")["mean"].item() == pytest.approx(0.1, rel=0.05)
    for variable in ("ability", "threshold"):
        one, other = quick.summary(variable), exact.summary(variable)
        assert ((one["mean"] - other["mean"]) / other["sd"]).abs().max() < 0.3
        assert 0.85 < (one["sd"] / other["sd"]).median() < 1.15


@pytest.mark.parametrize("name", CASES)
def test_the_predictive_check_passes_the_model_and_flags_a_second_skill(name, fitted):
    post = fitted(name)
    table = jirt.posterior_predictive_check(post, replicates=100).table
    assert (
        (table["observed"] - table["replicated"]).abs() <= table["upper"] - table["lower"]
    ).all()
    # Each score helped to make its own prediction, so the residuals are a little small.
    assert 0.8 < jirt.residuals(post).table["residual"].std() < 1
    if name in ("cm", "graded"):
        scores = post.data.to_wide()
        scores.iloc[::2, ::2] = scores.iloc[::2, ::2].clip(
            lower=scores.stack().quantile(0.7, "lower")
        )
        skilled = jirt.fit(Responses.from_wide(scores), CASES[name][0])
        flagged = jirt.posterior_predictive_check(skilled, replicates=100).table["flagged"]
        assert flagged["residual_dependence"]
