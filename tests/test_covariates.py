"""Covariates in the model: the terms, the least squares, the intervals and cold start."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro import distributions as dist
from scipy import optimize, special, stats

import jirt
from jirt.arrays.backend import NUMPY, using
from jirt.data.terms import terms_of
from jirt.inference.variational import effects
from jirt.inference.variational.unit_update import Factors
from jirt.models import FourPL, Graded, LegoCM, LegoMB, LegoMM, Rasch, ThreePL, TwoPL
from jirt.models.covariates import Columns
from jirt.models.populations import Prior, Units

MODEL = TwoPL(item_covariates=["log(minutes)", "topic", "text"], subject_covariates=["size"])
COLD = slice(-40, None)


def simulated(seed, subjects=40, items=200, width=6):
    """The last 40 items and the last subject have no scores. Ten items have an unseen topic."""
    rng = np.random.default_rng(seed)
    length, size, topic = (
        rng.normal(size=items),
        rng.normal(size=subjects),
        rng.integers(6, size=items),
    )
    topic[-10:], vectors = 6, rng.normal(size=(items, width))
    hardness = 0.8 * length + rng.normal(0, 0.6, 7)[topic] + rng.normal(0, 0.7, items)
    hardness += vectors @ rng.normal(0, 0.6 / width**0.5, width)
    ability, slope = stats.zscore(size + rng.normal(0, 0.6, subjects)), rng.lognormal(0, 0.3, items)
    chance = special.expit(np.outer(ability, slope) - hardness[None])
    whole = jirt.Responses.from_array(rng.random(chance.shape) < chance)
    about = {"minutes": np.exp(length), "topic": [f"t{x}" for x in topic], "text": list(vectors)}
    about = {
        "items": pd.DataFrame(about, whole.items),
        "subjects": pd.DataFrame({"size": size}, whole.subjects),
    }
    known = whole.select(subjects=whole.subjects[:-1], items=whole.items[:-40])
    truth = {"difficulty": hardness / slope, "ability": ability, "chance": chance}
    return known.annotate(**about, add_new=True), whole.annotate(**about), truth


@pytest.fixture(scope="module")
def world():
    return simulated(0)


@pytest.fixture(scope="module")
def fitted(world):
    return jirt.fit(world[0], MODEL)


ABOUT = pd.DataFrame(
    {
        "minutes": [1.0, 2, 4, 8],
        "a b": [0, 1, 1, 3],
        "topic": list("xyxy"),
        "date": ["2024-01-01", "2025-01-01", "2026-01-01", "2027-01-01"],
        "open": [True, False, True, True],
        "written": ["[1, 2]", "[3. 4.]", "[5e0, 6]", "[7, 8]"],
        "same": 1,
        "gap": [1, None, 2, 3],
        "typo": [1, 2, 3, np.inf],
        "text": list("pqrs"),
        "ragged": [[1, 2], [3], [4, 5], [6, 7]],
    },
    pd.Index(list("abcd"), name="item"),
)


@pytest.mark.parametrize(
    ("text", "labels", "values"),
    [
        ("log2(minutes)", ["log2(minutes)"], [0, 1, 2, 3]),
        ("np.sqrt(`a b` + 1)", ["sqrt(a b + 1)"], [1, 2**0.5, 2**0.5, 2]),
        ("I(minutes**2)", ["I(minutes ** 2)"], [1, 4, 16, 64]),
        ("a b", ["a b"], [0, 1, 1, 3]),
        ("open", ["open"], [1, 0, 1, 1]),
        ("date", ["date (years)"], [2024, 2025, 2026, 2027]),
        ("topic", ["topic[x]", "topic[y]"], [1, 0, 0, 1, 1, 0, 0, 1]),
        ("minutes:topic", ["minutes:topic[x]", "minutes:topic[y]"], [1, 0, 0, 2, 4, 0, 0, 8]),
        ("C(`a b`)", [f"C(a b)[{x}]" for x in "013"], [1, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 1]),
        ("written", ["written[0]", "written[1]"], range(1, 9)),
    ],
)
def test_a_term_gives_its_columns(text, labels, values):
    (term,) = terms_of(ABOUT, [text])
    assert term.labels == labels
    np.testing.assert_allclose(term.values.ravel(), values, atol=0.005)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hours", "no column 'hours' in the item metadata"),
        ("log(hours)", "no column 'hours'"),
        ("human-time", "no such column"),
        ("same", "covariate 'same'.*same value"),
        ("gap", "'gap' has no value for 1 item \\('b'\\)"),
        ("log(gap)", "'gap' has no value"),
        ("typo", "item 'd' has inf"),
        ("log(`a b`)", "item 'a' has a b = 0"),
        ("log(topic)", "'topic' has 'x', 'y', where the term needs numbers"),
        ("text", "'text': every item has its own value"),
        ("ragged", "item 'b' has a vector of length 1"),
        ("log(ragged)", "holds vectors"),
    ],
)
def test_a_bad_term_is_named(text, message):
    with pytest.raises(jirt.DataError, match=message):
        terms_of(ABOUT, [text])


@pytest.mark.parametrize(
    "text",
    [
        "I(open('made', 'w'))",
        "{open('made', 'w')}",
        "I(minutes.to_csv(topic.name))",
        "np.save(topic.name, minutes)",
        "I(minutes + 9**9**9)",
        "poly(minutes, 99999999)",
        "(minutes + topic)**99",
    ],
)
def test_no_term_runs_as_code(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(jirt.DataError, match="nor is it a term"):
        terms_of(ABOUT, [text])
    assert not list(tmp_path.iterdir())


def test_spaces_and_forms_of_accents_make_no_difference():
    about = pd.DataFrame({" topic": ["\u00e9", "e\u0301 ", "x"]}).rename_axis("item")
    assert terms_of(about, ["topic"])[0].labels == ["topic[x]", "topic[\u00e9]"]


def test_a_column_is_never_parsed():
    assert terms_of(ABOUT.rename(columns={"a b": "log(0)"}), ["log(0)"])[0].values.sum() == 5


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*"()`:*+-/,. 12CI", "log", "poly", "minutes", "topic"]), max_size=7)
)
def test_any_text_is_a_term_or_a_clear_error(pieces):
    try:
        assert all(np.isfinite(x.values).all() for x in terms_of(ABOUT, ["".join(pieces)]))
    except jirt.DataError as error:
        assert "item covariate" in str(error)


@pytest.mark.parametrize("width", [5, 200], ids=["exact", "wide"])
def test_the_effects_and_their_evidence_match_a_dense_marginal_likelihood(width):
    """Each unit is measured with known noise, so all of them together are one Gaussian."""
    rng, count = np.random.default_rng(0), 120
    values = rng.normal(size=(count, width)) / width**0.5
    noise, measured = rng.uniform(0.1, 0.3, count), rng.normal(size=count) + values.sum(1)
    scale_of = (np.arange(width) > 1).astype(int)

    def covariance(point):
        scales = np.exp(2 * point[2:])[scale_of]
        return np.diag(noise + point[1]) + values * scales[None] @ values.T

    def log_evidence(point):
        return stats.multivariate_normal.logpdf(measured - point[0], cov=covariance(point))

    point = np.array([0.3, 0.8, -0.5, 0.2])
    columns = Columns(values, scale_of, values.T @ values / count)
    factors = Factors((measured / noise)[:, None], 1 / noise[:, None, None])
    prior = Prior(np.array([[[point[0]], [1.0]]]), point[1].reshape(1, 1, 1))
    units = Units(np.zeros(count, int), np.c_[np.ones(count), np.zeros(count)])
    with using(NUMPY):
        found = effects.zero(columns, prior)
        for _ in range(4):
            given = factors, units.with_fitted(found.fitted), prior, point[2:]
            found, (by_mean, by_cov), by_scale = effects._update_side(columns, found, *given)
    weights = np.linalg.solve(covariance(point), measured - point[0])
    np.testing.assert_allclose(
        found.mean, np.exp(2 * point[2:])[scale_of] * (weights @ values), atol=1e-3
    )
    gradient = np.r_[by_mean.gradient[0, 0], by_cov.gradient[0], by_scale.gradient[0]]
    np.testing.assert_allclose(gradient, optimize.approx_fprime(point, log_evidence), atol=0.15)
    information = np.linalg.inv(covariance(point)).sum()
    assert by_mean.information[0, 0, 0] == pytest.approx(information, rel=0.01)


def test_effects_are_in_their_own_units_and_positive_means_harder(world, fitted):
    found = fitted.summary("item_effect")
    assert found.index.tolist()[:3] == ["log(minutes)", "topic[t0]", "topic[t1]"]
    assert found.loc["log(minutes)", "lower"] < 0.8 < found.loc["log(minutes)", "upper"]
    assert found.loc["topic[t6]", "sd"] > 2 * found.loc["topic[t0]", "sd"]
    size = world[0].subject_metadata["size"]
    assert fitted.summary("subject_effect").loc["size", "mean"] == pytest.approx(
        np.polyfit(size, world[2]["ability"], 1)[0], abs=0.06
    )
    thousands = world[0].annotate(subjects=(1000 * size + 1e6).to_frame())
    scaled = jirt.fit(thousands, MODEL).summary("subject_effect")
    np.testing.assert_allclose(1000 * scaled, fitted.summary("subject_effect"), rtol=0.01)


def test_the_shares_of_variance_add_up(world, fitted):
    shares = fitted.summary("item_variance_explained")["mean"]
    assert shares.index.tolist() == ["all", "log(minutes)", "topic", "text"]
    assert shares["all"] == pytest.approx(shares.iloc[1:].sum(), abs=1e-4)
    plain = np.corrcoef(world[0].subject_metadata["size"], world[2]["ability"])[0, 1] ** 2
    assert fitted.summary("subject_variance_explained").loc["all", "mean"] == pytest.approx(
        plain, abs=0.1
    )
    spread = fitted.summary("intercept_scale")["mean"].item()
    assert spread == pytest.approx(fitted.draws["intercept"].std("item").mean().item(), rel=0.05)


@pytest.mark.parametrize("width", [6, 300])
def test_intervals_of_items_without_scores_cover(width):
    inside = []
    for seed in range(8):
        data, _, truth = simulated(seed, width=width)
        found = jirt.fit(data, MODEL, draws=400).summary("difficulty")
        inside.append(
            ((found["lower"] < truth["difficulty"]) & (truth["difficulty"] < found["upper"]))[COLD]
        )
    assert 0.9 <= np.mean(inside) <= 0.98


def test_cold_start_beats_the_pooled_prior_and_raises_no_warning(world, fitted):
    with pytest.warns(jirt.FitWarning, match="only the prior"):
        pooled = jirt.fit(world[0])
    errors = [np.abs(x.predict().to_numpy() - world[2]["chance"]) for x in (fitted, pooled)]
    assert errors[0][:, COLD].mean() < 0.8 * errors[1][:, COLD].mean()
    assert "predicted from covariates alone: 40 items" in repr(fitted)


@pytest.mark.filterwarnings("ignore:Beyond the range")
def test_items_without_scores_can_be_selected_and_scored(world, fitted):
    _, whole, truth = world
    cold, order = whole.items[COLD], np.argsort(truth["ability"])
    found = jirt.score(fitted, whole.select(items=cold)).table.loc[whole.subjects]
    assert np.corrcoef(found["ability"], truth["ability"])[0, 1] > 0.8
    assert ((found["lower"] < truth["ability"]) & (truth["ability"] < found["upper"])).mean() > 0.85
    assert jirt.select(fitted, size=100, validate=False).items.isin(cold).sum() > 10
    levels = []
    for answers in (whole.to_wide().iloc[k] for k in order[[0, -1]]):
        test = jirt.AdaptiveTest(fitted, exclude=whole.items.difference(cold), budget=20)
        while not test.done:
            test.record(answers[test.next(5)])
        levels.append(test.result().table["ability"].item())
    assert levels[1] - levels[0] > 2


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (Rasch(), {}),
        (TwoPL(), {"trials": 3}),
        (TwoPL(dims=2), {}),
        (TwoPL(slopes="positive"), {}),
        (ThreePL(), {}),
        pytest.param(FourPL(), {}, marks=pytest.mark.slow),
        (Graded(categories=range(4)), {}),
        (LegoCM(), {}),
        (LegoMM(), {"metrics": 2}),
        (LegoMB(), {}),
    ],
    ids=repr,
)
def test_every_model_finds_the_regression_of_the_true_values(model, options):
    data, truth = jirt.simulate(model, subjects=40, items=90, **options)
    rng, ability = np.random.default_rng(1), stats.zscore(truth["ability"].values)
    hardness = -truth["intercept"].values.reshape(90, -1).mean(1)
    x, z = hardness + rng.normal(size=90), ability + rng.normal(0, 0.7, 40)
    data = data.annotate(
        items=pd.DataFrame({"x": x}, data.items), subjects=pd.DataFrame({"z": z}, data.subjects)
    )
    model = replace(model, item_covariates="x", subject_covariates="z")
    post = jirt.fit(data, model, draws=400)
    for name, pair in {"item_effect": (x, hardness), "subject_effect": (z, ability)}.items():
        found = post.summary(name).iloc[0]
        assert abs(found["mean"] - np.polyfit(*pair, 1)[0]) < 2 * found["sd"] < 0.35
    assert np.corrcoef(jirt.estimate(data, model).subjects["ability"], ability)[0, 1] > 0.8


def test_laplace_agrees_with_nuts(world, fitted):
    exact = jirt.fit(world[0], MODEL, method="nuts", chains=2, warmup=250, draws=1500)
    for name in (
        "item_effect",
        "subject_effect",
        "item_variance_explained",
        "intercept",
        "ability",
    ):
        ours, theirs = (x.summary(name) for x in (fitted, exact))
        assert ((ours["mean"] - theirs["mean"]).abs() / theirs["sd"]).max() < 0.3, name
        assert (ours["sd"] / theirs["sd"]).between(0.8, 1.2).all(), name


def test_jax_gives_what_numpy_does(world, fitted):
    from jirt.arrays.backend import JAX
    from jirt.inference.fitting import check_options, find_posterior
    from jirt.inference.jobs import make_job
    from jirt.inference.tiling.placement import Placement

    with using(JAX):  # as on an accelerator
        job = make_job(world[0], MODEL, Placement())
        compiled = find_posterior(job, "laplace", check_options("laplace", 1000, 0), 0, 500)
    ours, theirs = (x.summary("item_effect") for x in (fitted, compiled))
    assert ((ours["mean"] - theirs["mean"]).abs() / theirs["sd"]).max() < 0.05


def test_many_columns_of_one_number_share_a_scale_as_a_vector_does():
    data = simulated(1, width=60)[1]
    vectors = stats.zscore(np.stack(data.item_metadata["text"]))
    columns = pd.DataFrame(vectors, data.items).add_prefix("e")
    data = data.annotate(items=columns.assign(text=list(vectors)))
    one, many = (
        jirt.fit(data, TwoPL(item_covariates=x)).summary("item_effect")["mean"].to_numpy()
        for x in ("text", columns.columns)
    )
    np.testing.assert_allclose(one, many, atol=1e-3)


def test_cross_validation_holds_out_whole_items_or_subjects(world):
    noise = pd.DataFrame(
        np.random.default_rng(0).normal(size=(200, 15)), world[1].items
    ).add_prefix("x")
    data = world[1].annotate(items=noise)
    models = {"plain": TwoPL(), "noise": TwoPL(item_covariates=noise.columns), "real": MODEL}
    found = jirt.cross_validate(data, models, hold_out="items", draws=200)
    loss = found.table["log_loss"]
    assert loss["real"] < loss["plain"] - 0.03
    assert abs(loss["noise"] - loss["plain"]) < 0.004
    assert "real predicts best" in str(found)
    by_cell = jirt.cross_validate(data, "2pl", draws=200).table.iloc[0]
    assert by_cell["log_loss"] < loss["real"]
    assert by_cell["auc"] > found.table.loc["real", "auc"] > found.table.loc["plain", "auc"]
    del models["noise"]
    assert (
        jirt.cross_validate(data, models, hold_out="subjects", draws=200).table.index[0] == "real"
    )


def test_an_item_is_held_out_with_its_cluster(world):
    """A covariate that only names the cluster then predicts nothing."""
    hardness = pd.Series(world[2]["difficulty"], world[1].items)
    passage = "p" + (hardness.rank() // 5).astype(str)
    model, data = (
        TwoPL(item_covariates="passage"),
        world[1].annotate(items=passage.rename("passage")),
    )
    apart, together = (
        jirt.cross_validate(x, model, hold_out="items", draws=200).table["log_loss"].item()
        for x in (data, data.annotate(items=passage.rename("cluster")))
    )
    assert together > apart + 0.05


def test_the_interval_of_an_effect_allows_for_clusters():
    """The covariate belongs to the passage, so there are 20 observations of it and not 200."""
    rng, passage = np.random.default_rng(0), np.repeat(np.arange(20), 10)
    x, own = rng.normal(size=(2, 20))
    logit = rng.normal(size=(40, 1)) - (x + own)[None, passage] + rng.normal(0, 0.3, (1, 200))
    data = jirt.Responses.from_array(rng.logistic(size=logit.shape) < logit)
    data = data.annotate(items=pd.DataFrame({"x": x[passage], "cluster": passage}, data.items))
    post, plain = jirt.fit(data, TwoPL(item_covariates="x")), stats.linregress(x, x + own)
    assert post.summary("item_effect")["sd"].item() == pytest.approx(plain.stderr, rel=0.25)
    share = post.summary("item_variance_explained").loc["all", "mean"]
    assert share == pytest.approx(plain.rvalue**2, abs=0.15)


def test_a_covariate_keeps_its_effect_where_it_coincides_with_cohorts():
    rng, is_new = np.random.default_rng(0), np.arange(42) % 2
    ability, hardness = 1.5 * is_new + rng.normal(0, 0.5, 42), np.sort(rng.normal(0, 1.5, 150))
    scores = 1.0 * (rng.logistic(size=(42, 150)) < ability[:, None] - hardness[None])
    scores[is_new == 1, :60] = scores[is_new == 0, 90:] = scores[-2:] = np.nan
    data = jirt.Responses.from_array(scores)
    about = pd.DataFrame({"new": is_new, "noise": rng.normal(size=42)}, data.subjects)
    real, blind = (
        jirt.fit(data.annotate(subjects=about), Rasch(subject_covariates=x)) for x in about
    )
    assert real.summary("subject_effect")["mean"].item() == pytest.approx(1.5, abs=0.35)
    assert np.diff(real.summary("ability")["mean"][-2:]).item() > 1.1
    # Without that covariate, a new subject might be of either cohort.
    assert blind.summary("ability")["sd"].iloc[-1] == pytest.approx(ability.std(), rel=0.2)


def test_units_without_scores_change_nothing_for_the_others(world, fitted):
    more = {
        "subjects": pd.DataFrame({"model": ["big", "bigger"], "size": [5, 9]}),
        "items": world[0].item_metadata.tail(1).set_axis(["long"]).assign(minutes=1e12),
    }
    post = jirt.fit(world[0].annotate(**more, add_new=True), MODEL)
    for name in ("ability", "subject_effect", "item_effect", "intercept_scale"):
        old, new = fitted.summary(name), post.summary(name)
        assert ((new["mean"] - old["mean"]).abs() / old["sd"]).max() < 0.15, name
    assert "bigger is predicted to lead, but has no scores" in str(jirt.rank(post))
    moves = jirt.explain(post).movers["move"]
    assert "bigger" not in moves.index
    assert moves.abs().median() <= 1
    with pytest.raises(jirt.DataError, match="'far', without scores, lies over 100 SDs"):
        far = pd.DataFrame({"model": ["far"], "size": [1e6]})
        jirt.fit(world[0].annotate(subjects=far, add_new=True), MODEL)


def test_a_bootstrap_outlives_a_rare_flag_and_gives_no_interval_without_scores(world):
    data = world[0].annotate(items=pd.DataFrame({"rare": np.arange(200) == 0}, world[0].items))
    found = jirt.bootstrap(data, replace(MODEL, item_covariates="rare"), replicates=6).table
    assert found.index[found["sd"].isna()].tolist() == [data.subjects[-1]]


def test_the_programs_draws_come_back_with_their_effects():
    import jax
    from numpyro.infer import MCMC, NUTS

    data, model = simulated(0, subjects=12, items=70)[1], Rasch(item_covariates="log(minutes)")
    mcmc = MCMC(
        NUTS(jirt.numpyro_model(data, model)), num_warmup=200, num_samples=400, progress_bar=False
    )
    with jax.numpy_rank_promotion("allow"), warnings.catch_warnings(action="ignore"):
        mcmc.run(jax.random.key(0))
        theirs = jirt.Posterior.from_numpyro(mcmc, data, model).summary("item_effect")
    ours = jirt.fit(data, model).summary("item_effect")
    np.testing.assert_allclose(theirs[["mean", "sd"]], ours[["mean", "sd"]], atol=0.06)


def test_metadata_in_arrows_types_give_the_same_fit_and_load(world, fitted, tmp_path):
    world[0].item_metadata.to_parquet(tmp_path / "items.parquet")
    about = pd.read_parquet(tmp_path / "items.parquet", dtype_backend="pyarrow")
    subjects = polars.DataFrame(world[0].subject_metadata.reset_index().to_dict("list"))
    jirt.fit(world[0].annotate(items=about, subjects=subjects), MODEL).save(tmp_path / "fit.nc")
    np.testing.assert_allclose(
        jirt.load(tmp_path / "fit.nc").predict(), fitted.predict(), atol=1e-5
    )


@pytest.mark.parametrize("values", [["1,091"], ["unknown"] * 12, ["01/05/2024"]])
def test_numbers_that_cannot_be_read_are_no_category(values):
    about = pd.DataFrame({"x": [*values, *map(str, range(12))]}).rename_axis("item")
    with pytest.raises(jirt.DataError, match=f"{values[0]}.*C\\(x\\)"):
        terms_of(about, ["x"])


def test_an_update_gives_scores_to_units_that_had_only_covariates(world, fitted):
    whole = world[1]
    later = jirt.update(fitted, whole.select(subjects=whole.subjects[-1:]))
    later = jirt.update(later, whole.select(subjects=whole.subjects[:-1], items=whole.items[COLD]))
    fresh = jirt.fit(whole, MODEL)
    np.testing.assert_allclose(later.predict(), fresh.predict(), atol=0.03)
    for name in ("item_effect", "subject_effect"):
        ours, theirs = later.summary(name), fresh.summary(name)
        assert ((ours["mean"] - theirs["mean"]).abs() / theirs["sd"]).max() < 0.5
    assert not jirt.changes(later).items["drifted"].any()


def test_auc_is_the_mann_whitney_statistic():
    from jirt.inference.cross_validation import _scores

    rng = np.random.default_rng(0)
    chance = rng.random(200).round(1)
    right = rng.random(200) < chance
    expected = (
        stats.mannwhitneyu(chance[right], chance[~right]).statistic / right.sum() / (~right).sum()
    )
    assert _scores(chance, 1.0 * right, np.ones(200))["auc"] == pytest.approx(expected)


def test_a_saved_fit_keeps_its_effects_and_reads_no_term(fitted, tmp_path, monkeypatch):
    fitted.annotate(items=fitted.data.item_metadata[[]].assign(topic="gone")).save(
        tmp_path / "fit.nc"
    )
    monkeypatch.setattr("jirt.data.terms._read", None)
    post = jirt.load(tmp_path / "fit.nc")
    assert post.model == fitted.model
    pd.testing.assert_frame_equal(post.summary("item_effect"), fitted.summary("item_effect"))
    assert post.to_arviz().posterior["item_effect"].sizes["item_term"] == 14
    np.testing.assert_array_equal(*(np.stack(x.data.item_metadata["text"]) for x in (post, fitted)))


def test_format_5_keeps_covariates():
    saved = Path(__file__).parent / "saved"
    post = jirt.load(saved / "format-5.nc")
    expected = pd.read_csv(saved / "format-5-effects.csv", index_col=0)
    assert post.summary("item_effect").index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(post.summary("item_effect"), expected, atol=1e-5)


def test_the_command_takes_covariates_from_files(world, fitted, run, tmp_path):
    data = world[0]
    data.to_wide().dropna(how="all").dropna(how="all", axis=1).to_csv(tmp_path / "known.csv")
    data.item_metadata.to_parquet(tmp_path / "items.parquet")
    data.subject_metadata.to_csv(tmp_path / "subjects.csv")
    terms = " ".join(f"--item-covariate {x}" for x in MODEL.item_covariates)
    found = run(
        f"fit known.csv --items items.parquet --subjects subjects.csv {terms} "
        "--subject-covariate size --add-new -o fit.nc --report report.html"
    )
    assert found[0] == 0
    assert "item covariates explain" in found[2]
    np.testing.assert_allclose(
        jirt.load(tmp_path / "fit.nc").predict(), fitted.predict(), atol=1e-3
    )
    assert 'id="item-effects-table"' in (tmp_path / "report.html").read_text()


def test_new_ids_join_several_metrics_and_keep_the_old_values():
    data = jirt.simulate("lego-mm", subjects=4, items=3, metrics=2)[0]
    data = data.annotate(items=pd.DataFrame({"x": pd.Categorical([1, 2, 3])}, data.items))
    longer = data.annotate(items=pd.DataFrame({"item": ["new"], "x": [4]}), add_new=True)
    assert longer.item_metadata["x"].tolist() == [1, 2, 3, 4]
    assert longer.item_metadata["x"].dtype == "category"
    with pytest.raises(jirt.DataError, match="its ids are row numbers"):
        data.annotate(items=pd.DataFrame({"question_id": ["new"], "x": [4]}), add_new=True)
    pd.testing.assert_frame_equal(longer.to_long(), data.to_long())


def test_options_that_cannot_work_are_refused(world):
    with pytest.raises(jirt.DataError, match="both set the prior of intercept"):
        TwoPL(item_covariates="x", priors={"intercept": dist.Normal()})
    with pytest.raises(jirt.DataError, match="no list of names"):
        TwoPL(item_covariates=world[0].item_metadata)
    with pytest.raises(jirt.DataError, match="exceeds the 39 subjects"):
        jirt.cross_validate(world[0], MODEL, hold_out="subjects", folds=50)


def test_ratings_predict_held_out_tasks_of_swebench(shared):
    folder = shared / "data" / "swebench_agents"
    data = jirt.read(
        folder / "swebench_verified.csv.gz", items=folder / "swebench_verified_features.csv"
    )
    model = TwoPL(item_covariates=data.item_metadata.columns)
    found = jirt.cross_validate(data, model, hold_out="items", draws=200).table.iloc[0]
    assert found["auc"] > 0.83
    assert found["log_loss"] < 0.5
