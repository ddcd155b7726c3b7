"""`horizon`: against a published study and a logistic regression, and its coverage in simulation.

Name "published", "coverage" or some of the cases, or none for all. A number sets the replicates.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import SHARED, row, table
from scipy.optimize import brentq
from scipy.special import expit, logit

import jirt
from jirt.models import TwoPL

SEED, REPLICATES, CHANCES = 2026, 100, (0.5, 0.8)
USUAL = {"subjects": 12, "items": 240, "families": 8, "family_sd": 0.4, "residual_sd": 0.6}
CASES = {
    "8 families": {},
    "4 families": {"families": 4},
    "60 families": {"families": 60},
    "no families": {"families": 0, "family_sd": 0},
    "long families harder": {"between": 0.3},
    "knacks": {"knack": 0.25},
    "holes": {"missing": 0.5},
    "trials": {"trials": 4},
    "3 subjects": {"subjects": 3},
    "length in the prior": {"model": TwoPL(item_covariates=["log(minutes)"])},
    "1pl": {"model": "1pl", "slope_sd": 0},
    "3pl": {"model": "3pl", "guessing": 0.2},
    "length on the intercept": {"on_intercept": True},
}


def simulate(rng, subjects, items, families, family_sd, residual_sd, **more):
    """Data, and the true log horizons by subject and chance.

    Families differ in size and in length. With `knack`, each subject has its own effect of each;
    with `between`, a family's mean length adds to the difficulty of its tasks.
    """
    usual = {"slope_sd": 0.35, "guessing": 0, "knack": 0, "trials": 1, "missing": 0}
    slope_sd, guessing, knack, trials, missing = ((usual | more)[x] for x in usual)
    count = families or items
    family = rng.choice(count, items, p=rng.dirichlet(np.full(count, 3.0)))
    family[:count] = np.arange(count)
    middle, between = rng.normal(0, 1.4, count)[family], more.get("between", 0)
    logs = 3 + middle + rng.normal(0, 1.4, items)
    days = np.sort(rng.uniform(0, 1000, subjects))
    ability = (0.5 + between / 2) * np.log(2) / 250 * (days - 500) + rng.normal(0.3, 0.3, subjects)

    def chance(ability, logs, noise, slope):
        difficulty = (0.5 + between / 2) * (logs - 3) + noise
        shift = 2.2 if more.get("on_intercept") else slope
        return guessing + (1 - guessing) * expit(slope * ability - shift * difficulty)

    noise = rng.normal(0, family_sd, count)[family] + rng.normal(0, residual_sd, items)
    noise += between * (middle - (logs - 3) / 2)  # the part that a task's own length does not tell
    noise = noise[None] + rng.normal(0, knack, (subjects, count))[:, family]
    right = chance(ability[:, None], logs, noise, 2.2 * rng.lognormal(0, slope_sd, items))
    long = pd.DataFrame(rng.binomial(trials, right) / trials).stack().rename("score")
    long = long.rename_axis(["subject", "item"]).reset_index().assign(trials=trials)
    data = jirt.Responses.from_long(long[rng.random(len(long)) >= missing])
    about = pd.DataFrame({"minutes": np.exp(logs)} | ({"cluster": family} if families else {}))
    dates = (pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D")).to_series(range(subjects))
    data = data.annotate(items=about, subjects=dates.rename("date").to_frame())

    z, weight = np.polynomial.hermite_e.hermegauss(40)
    sd, weight = (
        np.linalg.norm([family_sd, residual_sd, knack, between * 1.4 / 2**0.5]),
        weight / weight.sum(),
    )

    def excess(x, own, wanted):
        return (
            weight @ chance(own, x, sd * z[:, None], 2.2 * np.exp(slope_sd * z)) @ weight - wanted
        )

    truth = {
        (str(k), p): brentq(excess, -40, 40, (own, p))
        for k, own in enumerate(ability)
        for p in CHANCES
    }
    return data, pd.Series(truth)


def logistic(data):
    """The usual way: a regression for each subject on log length, with the tasks independent."""
    found, logs = {}, np.log(data.item_metadata["minutes"])
    for subject, scores in data.to_wide().iterrows():
        y = scores.dropna()
        x, beta = np.column_stack([np.ones(len(y)), logs[y.index]]), np.zeros(2)
        for _ in range(30):
            p = expit(x @ beta)
            information = (x.T * p * (1 - p)) @ x + 1e-3 * np.eye(2)
            beta += np.linalg.solve(information, x.T @ (y.to_numpy() - p) - 1e-3 * beta)
        for chance in CHANCES:
            at = np.array([1, (logit(chance) - beta[0]) / beta[1]])
            error = 1.96 * np.sqrt(at @ np.linalg.solve(information, at)) / abs(beta[1])
            found[subject, chance] = at[1], at[1] - error, at[1] + error
    return pd.DataFrame(found, ["horizon", "lower", "upper"]).T


def coverage(cases, replicates):
    table(
        "Case | 50% covered | 80% covered | Doubling time covered | Median error, as a factor | "
        "Logistic: covered | Logistic: error"
    )
    for name in cases:
        rng, ours, theirs, doubling = np.random.default_rng(SEED), [], [], []
        options = USUAL | CASES[name]
        for _ in range(replicates):
            data, truth = simulate(rng, **options)
            post = jirt.fit(data, options.get("model", "2pl"))
            found = jirt.horizon(post, "minutes", success=CHANCES, dates="date")
            with np.errstate(divide="ignore"):
                logs = np.log(found.table.drop(columns="extrapolated"))
            ours.append(logs.sub(truth.rename_axis(logs.index.names), axis=0))
            theirs.append(logistic(data).sub(truth, axis=0))
            lower, upper = found.doubling.loc["all", ["lower", "upper"]]
            doubling.append(np.nan if np.isnan(lower) else lower <= 250 <= upper)
        ours, theirs = pd.concat(ours), pd.concat(theirs)
        inside = [(x["lower"] <= 0) & (x["upper"] >= 0) for x in (ours, theirs)]
        errors = [np.exp(x["horizon"].abs().fillna(np.inf).median()) for x in (ours, theirs)]
        shares = *inside[0].groupby(level=1).mean(), np.nanmean(doubling)
        row(
            name,
            *(f"{x:.1%}" for x in shares),
            f"{errors[0]:.2f}",
            f"{inside[1].mean():.1%}",
            f"{errors[1]:.2f}",
        )


def published():
    if not (folder := SHARED / "data/horizons").exists():
        return print(f"Skipped: there is no {folder}; set JIRT_SHARED.")
    study = pd.read_csv(folder / "published.csv", index_col=0)
    data = jirt.read(folder / "runs.csv.gz")
    data = data.annotate(items=pd.read_csv(folder / "items.csv", index_col=0), subjects=study)
    found = jirt.horizon(jirt.fit(data), "minutes", cluster="task_family", dates="release_date")
    ours, plain = found.table, np.exp(logistic(data))
    table("Subject | 50%: published | jirt | Logistic | 80%: published | jirt | Logistic")
    for name, own in study.iterrows():
        half, most = ("{:.3g} ({:.3g} to {:.3g})".format(*ours.loc[name, x]) for x in CHANCES)
        theirs = "{:.3g} ({:.3g} to {:.4g})".format(*own[["p50", "p50q0.025", "p50q0.975"]])
        usual = [f"{plain.loc[(name, x), 'horizon']:.3g}" for x in CHANCES]
        row(name, theirs, half, usual[0], own["p80"], most, usual[1])
    table("Method | 50% horizons in the published intervals | Median ratio, 50% | 80%")
    for name, own in {"jirt": ours, "Logistic": plain}.items():
        half, most = (own["horizon"].xs(x, level=1)[study.index] for x in CHANCES)
        ratios = (half / study["p50"]).median(), (most / study["p80"]).median()
        inside = half.between(study["p50q0.025"], study["p50q0.975"]).sum()
        row(name, f"{inside} of {len(study)}", *(f"{x:.2f}" for x in ratios))
    return print("", found.doubling.round(), sep="\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    asked = [x for x in sys.argv[1:] if not x.isdigit()] or ["published", "coverage"]
    if "published" in asked:
        published()
    if cases := [x for x in CASES if x in asked or "coverage" in asked]:
        coverage(cases, next((int(x) for x in sys.argv[1:] if x.isdigit()), REPLICATES))
