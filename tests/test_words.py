"""Users' names stay as they are: in the report's sentences, in plots and on terminals."""

import matplotlib.pyplot as plt
import pytest
from awkward_names import NAMES, with_awkward_names
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text

import jirt
from jirt.reporting.words import Words, named, without_advice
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


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("R-hat is 1.05, above 1.01. Raise `draws` and `warmup`.", "R-hat is 1.05, above 1.01."),
        (
            "They differ. It is a compromise; see jirt.agreement.",
            "They differ. It is a compromise.",
        ),
        (
            "Slopes are held (slope_spread=0.1), a little; pass model='2pl'.",
            "Slopes are held, a little.",
        ),
        (
            "Runs err together. Use the item column 'cluster'. Run more.",
            "Runs err together. Run more.",
        ),
        ("Any `offset` is 0; --items helps.", "Any offset is 0."),
    ],
)
def test_a_warning_keeps_its_facts_and_loses_its_remedies(text, kept):
    assert without_advice(text) == kept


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
