"""Every model with every question: it works, or says why it does not apply."""

import io
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import jirt
from jirt.models.registry import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::jirt.FitWarning")

SHAPES = {
    "lego-mm": {"subjects": 16, "items": 60},
    "lego-mb": {"items": 180, "benchmarks": ["binary", "continuous", "binary"]},
    "bradley-terry": {"subjects": 12, "votes": 1500},
}
FEW = {"replicates": 40}


def answers(post):
    data = post.data[0] if post.model.name == "dualeval" else post.data
    return data.select(subjects=data.subjects[:1])


def first_metric(post):
    return post.data.metrics[0] if post.model.name == "lego-mm" else None


def adaptive(post):
    test = jirt.AdaptiveTest(post, budget=4)
    test.replay(answers(post))
    return test.result()


def horizon(post):
    return jirt.horizon(post, pd.Series(range(1, len(post.data.items) + 1), post.data.items))


QUESTIONS = {
    "rank": jirt.rank,
    "versus": lambda post: jirt.versus(post, "subject_00", metric=first_metric(post)),
    "pass_at": lambda post: jirt.pass_at(post, metric=first_metric(post)),
    "reliability": jirt.reliability,
    "residuals": jirt.residuals,
    "explain": jirt.explain,
    "audit": jirt.audit,
    "anomalies": jirt.anomalies,
    "dif": lambda post: jirt.dif(post, "open"),
    "lineage": jirt.lineage,
    "information": jirt.information,
    "items_needed": jirt.items_needed,
    "select": lambda post: jirt.select(post, size=20, validate=False),
    "score": lambda post: jirt.score(post, answers(post)),
    "AdaptiveTest": adaptive,
    "fingerprint": lambda post: jirt.fingerprint(post, ["a", "b"], anchor=20, private=10),
    "posterior_predictive_check": lambda post: jirt.posterior_predictive_check(post, **FEW),
    "item_fit": lambda post: jirt.item_fit(post, **FEW),
    "calibration": jirt.calibration,
    "compare": lambda post: jirt.compare({"one": post, "again": post}),
    "correlation": jirt.correlation,
    "agreement": jirt.agreement,
    "changes": jirt.changes,  # refused here; test_update.py asks it of every model
    "horizon": horizon,
    "frontier": lambda post: jirt.frontier(post, "size"),
}
FIT_NOTHING = {"read", "load", "simulate", "numpyro_model", "prior_predictive_check", "report"}


def documented(model):
    """The questions that the manual's table promises for a model."""
    page = (Path(__file__).parents[1] / "docs/report.md").read_text()
    rows = re.findall(r"^\| (`.*`) \| (All[^|]*|`[^|]*) \|$", page, re.MULTILINE)
    applies = (x for x, y in rows if y.startswith("All") != (f'"{model}"' in y))
    return set(re.findall(r"`(\w+)`", " ".join(applies)))


def test_no_question_is_missing():
    engines = {
        x for x in jirt.__all__ if callable(y := getattr(jirt, x)) and "inference" in y.__module__
    }
    functions = {x for x in jirt.__all__ if x.islower()} - {"datasets", "harness", "models"}
    assert functions - engines - FIT_NOTHING == set(QUESTIONS) - {"AdaptiveTest"}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow_for("lego-cm", "lego-mm", "3pl", "4pl")
def test_each_question_is_answered_or_refused_with_a_remedy(model, tmp_path):
    options = {"subjects": 30, "items": 100, "missing": 0.1} | SHAPES.get(model, {})
    post = jirt.fit(jirt.simulate("2pl" if model == "psn" else model, **options)[0], model)
    count = len(post.data.subjects)
    about = {"open": [True, False] * (count // 2), "size": range(count)}
    post, answered = post.annotate(subjects=pd.DataFrame(about, post.data.subjects)), set()
    for name, question in QUESTIONS.items():
        try:
            result = question(post)
        except jirt.DataError as refusal:
            assert re.search(r"\w; .+\.$", str(refusal)), (name, refusal)
            continue
        answered.add(name)
        assert len(result.table), name
        assert len(repr(result).splitlines()) > 1
        assert "<table" in result._repr_html_()
        figure, ax = plt.subplots()
        assert result.plot(ax=ax) is ax
        assert ax.has_data(), name
        if model == "2pl":
            figure.savefig(io.BytesIO())
        plt.close(figure)
    assert answered == documented(model)

    if model not in ("1pl", "2pl", "3pl", "lego-cm"):  # Theirs have nothing that these lack.
        page = jirt.report(post, tmp_path / "report.html").read_text()
        is_left_out = "look at: faulty" in page or "name no prompts" in page
        assert ('id="audit"' in page) == ("audit" in answered) != is_left_out
        assert ('id="by-' in page) == ("correlation" in answered)
        assert ('id="sources"' in page) == ("agreement" in answered)
        assert "Calibration, in sample" in page
        assert not re.search(
            r"\bnan\b", re.sub(r"<script.*|data:[^\"]*", "", page, flags=re.DOTALL)
        )
