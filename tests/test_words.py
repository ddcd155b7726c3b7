"""Users' names stay as they are: in the report's sentences, in plots and on terminals."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from awkward_names import NAMES, with_awkward_names
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text

import jirt
from jirt.reporting.words import Words, named, plain_warnings, without_advice
from jirt.support.text import printable, quoted

PIECES = [
    "item",
    "an item",
    " subjects ",
    "'",
    '"',
    "; ",
    ". ",
    "`x`",
    "a=1",
    "\x02",
    "<b>",
    "\\",
    " ",
]


def test_nouns_take_their_plurals_articles_and_capitals():
    words = Words.of(["policy", "exercise"])
    text = "A subject's items. Subjects like an item, and the subjects' item_01."
    assert (
        words.text(text)
        == "A policy's exercises. Policies like an exercise, and the policies' item_01."
    )
    assert Words.of("person/people, quiz/quizzes").text("subjects, an item") == "people, a quiz"
    assert Words.of("LLM,unit test").text("a subject, an item") == "an LLM, a unit test"
    assert Words.of("<i>,box").html("subject: items") == "&lt;i&gt;: boxes"


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_no_name_is_reworded_or_cut(name):
    words = Words.of(None)
    assert (
        words.text(f"{named(name)}'s items, {named(name)}")
        == f"{printable(name)}'s questions, {printable(name)}"
    )
    said = without_advice(f"The subjects' item {quoted(name)} is odd; raise `draws`.")
    assert words.text(said) == f"The models' question {quoted(name)} is odd."


@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
def test_a_warning_keeps_its_facts_and_loses_its_remedies():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(12, 1)) + np.repeat(2 * rng.normal(size=(12, 20)), 10, 1)
    scores = 1.0 * (rng.logistic(size=logits.shape) < logits)
    passages = pd.DataFrame({"source": np.arange(200) // 10}, map(str, range(200)))
    clustered = jirt.fit(jirt.Responses.from_array(scores).annotate(items=passages))
    (said,) = plain_warnings(clustered.diagnostics["warnings"])
    assert re.fullmatch(r"Items with the same 'source' err .* be \d\.\d times as wide\.", said)

    scores[:6, :100] = scores[6:, 100:] = np.nan
    apart = jirt.fit(jirt.Responses.from_array(scores), max_sweeps=1).diagnostics["warnings"]
    groups, unsettled, *_ = plain_warnings(apart)
    assert groups.endswith("so ranks across groups rest on an assumption.")
    assert unsettled.startswith("The computation did not settle")
    assert without_advice(apart[1]).endswith("was still moving.")


def test_an_option_in_the_first_clause_is_dropped_too():
    said = without_advice("Slopes are held (slope_spread=0.1), as `offset` is; pass model='2pl'.")
    assert said == "Slopes are held, as offset is."


def test_names_stay_text_in_plots_and_on_terminals(leaderboard, run):
    awkward = with_awkward_names(*leaderboard)
    ranking = jirt.rank(awkward)
    plots = [ranking.plot(), ranking.plot(kind="pairs"), awkward.plot()]
    for ax in [*plots, jirt.lineage(awkward).plot()]:
        texts = ax.findobj(Text)
        assert [x for x in NAMES if not any(x in y.get_text() for y in texts)] == []
        assert not any(x.get_parse_math() for x in texts if "$" in x.get_text())
    plt.close("all")
    awkward.save("fit.nc")
    for command in ("rank", "audit", "anomalies", "lineage"):
        assert [x for x in NAMES if x not in run(f"{command} fit.nc")[1]] == []
    for result in (awkward, ranking, jirt.estimate(awkward.data)):
        assert "&lt;img src=x" in result._repr_html_()
        assert "<script" not in result._repr_html_()
