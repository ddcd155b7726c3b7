"""The report, as a browser shows it, beside the command line."""

import io
import re
import shutil
import subprocess
from itertools import combinations
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from awkward_names import NAMES, with_awkward_names
from playwright.sync_api import expect, sync_playwright

import jirt
from jirt.reporting import comparer, tables

ADVICE = re.compile(
    r"`|\w=(?!x\b|alert)\w|jirt\.\w|\s--\w|DataError|\bfit more\b|\bsubjects?\b|\bitems?\b|\bnan\b"
)
PHONE = {"width": 390, "height": 844}
# The comparer's text for each address. Playwright would take seconds for hundreds of pairs.
COMPARED = """hashes => hashes.map((hash) => {
    history.replaceState(null, "", hash);
    dispatchEvent(new PopStateEvent("popstate"));
    return document.getElementById("difference").textContent;
})"""


@pytest.fixture(scope="module")
def awkward(leaderboard):
    return with_awkward_names(*leaderboard)


@pytest.fixture(scope="module")
def file(awkward, tmp_path_factory):
    return jirt.report(awkward, tmp_path_factory.mktemp("report") / "a.html", title=NAMES[1])


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not installed; on Debian, apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Every test also ends with no console message, dialog or request."""
    context, events = browser.new_context(offline=True), []

    def visit(file, choices=""):
        page, home = context.new_page(), file.resolve().as_uri()
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda x: x.url.startswith(("data:", "blob:", home)) or events.append(x))
        page.goto(home + choices)
        return ready(page)

    yield visit
    context.close()
    assert events == []


@pytest.fixture
def page(visit, file):
    return visit(file)


def ready(page):
    page.wait_for_selector("body[data-ready]")
    return page


def column(page, key, number=1):
    return page.locator(f"#{key}-table tbody td:nth-child({number})").all_text_contents()


def downloaded(page, key):
    with page.expect_download() as event:
        page.locator(f"#{key}-table").get_by_role("button", name="Download CSV").click()
    return pd.read_csv(event.value.path(), index_col=0, dtype={0: str})


def pick(page, picker, words):
    page.fill(picker, words)
    page.press(picker, "Enter")


def compared(page, pairs):
    return page.evaluate(COMPARED, [f"#{urlencode({'a': a, 'b': b})}" for a, b in pairs])


def figures(text):
    """A gap and its interval."""
    found = re.search(r"a gap of (\S+)( points)? \(\d+% interval (\S+) to (\S+)\)", text)
    return [float(found[k]) for k in (1, 3, 4)]


def prose(page):
    """All that it says, folded or not, but for the settings of the fit."""
    parts = page.locator("h2, h3, summary, p, li, dl, th, figcaption, svg text")
    return "\n".join(parts.all_text_contents())


def test_the_first_screen_says_who_leads_and_who_is_level(page, awkward):
    ranking, text = jirt.rank(awkward), page.inner_text("#findings")
    (first, second), scores = ranking.table.index[:2], 100 * ranking.table["expected_score"]
    gap = 100 * ranking.difference(first, second, unit="score")
    assert text.startswith(first)
    for figure in (f"{scores[first]:.1f}%", f"{scores[second]:.1f}%", f"{abs(gap['mean']):.1f} po"):
        assert figure in text
    assert f"{gap['lower']:+.1f} to {gap['upper']:+.1f} points" in text
    level = ranking.table.index[~ranking.distinguishable[first]][1:].tolist()
    assert ("The two are level" in text) == (second in level) != ("The lead is real" in text)
    assert page.locator("#findings p:nth-child(3) bdi").all_text_contents() == level
    assert page.locator("#leaderboard tbody tr").nth(4).bounding_box()["y"] < 650
    assert page.locator("details").count() > 5 > 0 == page.locator("details[open]").count()
    assert not ADVICE.findall(prose(page))
    assert "key" not in prose(page)
    for link in page.locator("a").all():
        assert page.locator(f"[id='{link.get_attribute('href')[1:]}']").count() == 1


def test_it_can_be_read_without_its_script(browser, file, awkward):
    page = browser.new_page(java_script_enabled=False)
    page.goto(file.as_uri())
    assert column(page, "leaderboard") == jirt.rank(awkward).table.index[:10].tolist()
    assert "The first 10 of 30 rows" in page.inner_text("#leaderboard")
    page.close()


def test_names_stay_text(page):
    assert page.title() == page.inner_text("h1") == NAMES[1]
    page.click("#leaderboard .more")
    assert set(NAMES) <= set(column(page, "leaderboard"))
    page.click("#first")
    assert set(NAMES) <= set(page.get_by_role("option").all_text_contents())
    labels = "\n".join(page.locator("#ability svg text").all_text_contents())
    assert [x for x in NAMES if x not in labels] == []
    assert f"Groups by {NAMES[1]}" in page.locator("summary").all_text_contents()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


@pytest.mark.parametrize(
    "options", ["", "--adjust bonferroni", "--by ability", "--by score --prob 0.8"]
)
def test_every_pair_has_the_verdict_and_the_figures_of_jirt_rank(
    visit, run, post, tmp_path, options
):
    post.data.to_wide().to_csv("results.csv")
    out = run(f"fit results.csv -o fit.nc --report a.html --format csv {options}")[1]
    printed, page = pd.read_csv(io.StringIO(out), index_col=0), visit(tmp_path / "a.html")
    shown = downloaded(page, "leaderboard")
    assert shown["tier"].to_dict() == printed["tier"].to_dict()
    assert shown["score (%)"].tolist() == pytest.approx(100 * printed["expected_score"], abs=0.0501)

    pairs = pd.read_csv(io.StringIO(run(f"rank fit.nc --pairs --format csv {options}")[1]))
    pairs.loc[::2, ["a", "b"]] = pairs.loc[::2, ["b", "a"]].to_numpy()
    texts = compared(page, pairs[["a", "b"]].to_numpy())
    assert ["the gap is real" in x for x in texts] == pairs["distinguishable"].tolist()
    assert ["is behind" in x for x in texts[::2]] == pairs["distinguishable"][::2].tolist()
    for row in pairs[::40].itertuples():
        line = f"rank fit.nc --difference {row.a} {row.b} --unit score --format csv {options}"
        exact = 100 * pd.read_csv(io.StringIO(run(line)[1])).loc[0, ["mean", "lower", "upper"]]
        assert figures(texts[row.Index]) == pytest.approx(exact.tolist(), abs=0.051)
    for text, is_apart in zip(texts, pairs["distinguishable"], strict=True):
        _, lower, upper = figures(text)
        if min(abs(lower), abs(upper)) > 0:  # A verdict that its interval would not give says why.
            assert (" alone " in text) == (is_apart != (lower * upper > 0))


def test_a_large_field_keeps_its_verdicts_though_its_figures_are_rounded(
    visit, post, tmp_path, monkeypatch
):
    monkeypatch.setattr(comparer, "_MOST_FINE", 0)
    monkeypatch.setattr(comparer, "MOST_SUBJECTS", 20)
    page, ranking = (
        visit(jirt.report(post, tmp_path / "a.html", adjust="fdr")),
        jirt.rank(post, adjust="fdr"),
    )
    pairs = list(combinations(ranking.table.index[:20], 2))
    for (a, b), text in zip(pairs, compared(page, pairs), strict=True):
        exact = 100 * ranking.difference(a, b, unit="score")[["mean", "lower", "upper"]]
        assert figures(text) == pytest.approx(exact.tolist(), abs=0.15)
        assert ("the gap is real" in text) == ranking.distinguishable.loc[a, b]
    assert "Only the top 20 models" in page.inner_text("#left-out")


def test_a_pair_shows_the_topics_and_questions_where_it_differs(page, awkward):
    pick(page, "#first", "21 SUBJECT")
    pick(page, "#second", "千问")
    scores = awkward.data.to_wide().loc[["subject_21", NAMES[4]]].T.dropna()
    gaps = 100 * (scores.iloc[:, 0] - scores.iloc[:, 1])
    shown = downloaded(page, "differences")["points"].rename(lambda x: x.removeprefix("'"))
    assert shown.to_dict() == gaps[gaps != 0].to_dict()
    topics = gaps.groupby(awkward.data.item_metadata["topic"])
    shown = downloaded(page, "topics-1").sort_index()
    assert shown["points"].tolist() == pytest.approx(topics.mean().tolist(), abs=0.0501)
    assert shown["questions"].tolist() == topics.size().tolist()


def test_a_link_a_reload_and_back_show_the_same(page, visit, file):
    def state(page):
        boxes = [page.input_value(x) for x in ("#first", "#second", "#leaderboard input")]
        return boxes, page.inner_text("#comparer"), column(page, "leaderboard")

    steps = [
        lambda: pick(page, "#first", "loud red"),
        lambda: pick(page, "#second", "& 7"),
        lambda: page.locator("#leaderboard input").press_sequentially("t_1 sub"),
        lambda: page.locator("#leaderboard").get_by_role("button", name="model").click(),
        lambda: pick(page, "#first", "subject_02"),
    ]
    states = [state(page)]
    for step in steps:
        step()
        states.append(state(page))
    assert len(set(map(str, states))) == len(states)
    assert states[-1][0] == ["subject_02", NAMES[5], "t_1 sub"]
    assert state(visit(file, page.evaluate("location.hash"))) == states[-1]
    page.reload()
    assert state(ready(page)) == states[-1]
    for earlier in states[-2::-1]:
        page.go_back()
        expect(page.locator("#first")).to_have_value(earlier[0][0])
        assert state(page) == earlier
    page.go_forward()
    assert state(page) == states[1]

    page.click("nav >> text=Statistics")
    assert state(page) == states[1]
    stale = visit(file, "#trust&a=retired")
    assert stale.inner_text("#difference") == "No model on this page is named “retired”."
    assert stale.locator("#trust[open]").count() == 1


def test_back_and_a_reload_keep_the_readers_place_and_open_sections(page):
    page.click("#leaderboard .more")
    page.click("#trust summary")
    heading = page.locator("#audit").get_by_role("button", name="verdict")
    heading.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    heading.click()
    page.reload()
    assert ready(page).evaluate("scrollY") == place > 1000
    page.click("nav >> text=Statistics")
    assert page.evaluate("document.activeElement.id") == "statistics"
    page.go_back(), page.go_back()
    expect(heading.locator("..")).not_to_have_attribute("aria-sort", "ascending")
    assert page.evaluate("scrollY") == place
    assert page.locator("details[open]").get_attribute("id") == "trust"


def test_a_table_sorts_best_first_and_filters_by_words(page, awkward):
    table, board = jirt.rank(awkward).table, page.locator("#leaderboard")
    bar = board.locator("tbody tr", has_text=table.index[7]).locator(".bar")
    place, axis = bar.get_attribute("style"), board.locator(".axis").inner_text()
    board.locator("input").fill(table.index[7])
    assert (bar.get_attribute("style"), board.locator(".axis").inner_text()) == (place, axis)
    least, most = (float(x[:-1]) for x in board.locator(".axis span").all_text_contents())
    middle = (100 * table["expected_score"].iloc[7] - least) / (most - least)
    assert float(re.search(r"--m: ?([\d.]+)", place)[1]) == pytest.approx(100 * middle, abs=0.1)

    board.locator("input").fill(".1 SUBJ")
    found = [x for x in table.index if x.startswith("subject_1")]
    assert column(page, "leaderboard") == found
    assert f"hides {30 - len(found)} of 30. The page has every row." in board.inner_text()
    board.locator("input").fill(f"{100 * table['expected_score'].iloc[0]:.1f}")
    assert column(page, "leaderboard") == []

    board.locator("input").fill("")
    board.get_by_role("button", name="Show more").press("Enter")
    assert page.evaluate("document.activeElement.cells[0].textContent") == table.index[10]
    heading = board.get_by_role("button", name="score")
    assert "↕" in heading.evaluate("x => getComputedStyle(x, '::after').content")
    scores = [f"{x:.1%}" for x in sorted(table["expected_score"], reverse=True)]
    for expected in (scores, scores[::-1]):
        heading.click()
        assert column(page, "leaderboard", 2) == expected


def test_a_download_has_every_row_and_no_formula(page, awkward):
    page.fill("#audit input", "千问")
    assert len(column(page, "audit")) == 1
    saved, items = downloaded(page, "audit"), jirt.audit(awkward).table
    assert saved.index.tolist() == [f"'{x}" if x[0] == "=" else x for x in items.index]
    assert f"'{NAMES[6]}" in saved.index
    assert saved["verdict"].tolist() == items["verdict"].tolist()
    assert downloaded(page, "leaderboard")["95% interval lower (%)"].dtype == float


def test_on_a_phone_names_stay_beside_scores_and_nothing_is_cut(page):
    page.set_viewport_size(PHONE)
    page.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    name, score = (page.locator("#leaderboard tbody td").nth(k).bounding_box() for k in (0, 1))
    assert name["y"] == score["y"] < 844
    assert name["x"] + name["width"] <= score["x"]
    cut = page.evaluate("""[...document.querySelectorAll('td span, td')].filter(x =>
        x.getBoundingClientRect().right > 390 || x.scrollWidth > x.clientWidth + 1).length""")
    assert cut == 0
    sizes = page.evaluate("""[...document.querySelectorAll('svg text')].map(x =>
        parseFloat(getComputedStyle(x).fontSize) * x.ownerSVGElement.getScreenCTM().a)""")
    assert len(sizes) > 100
    assert min(sizes) > 10


def test_it_suits_the_dark(page):
    def colours():
        ink = "getComputedStyle(document.querySelector('svg text')).fill"
        return page.evaluate(f"[getComputedStyle(document.body).backgroundColor, {ink}]")

    light = colours()
    page.emulate_media(color_scheme="dark")
    assert not set(colours()) & set(light)
    page.emulate_media(media="print")
    assert colours() == light


def sheets(page):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed; on Debian, apt-get install poppler-utils")
    command = ["pdftotext", "-layout", "-", "-"]
    done = subprocess.run(command, input=page.pdf(format="A4"), capture_output=True, check=True)
    return done.stdout.decode().split("\f")[:-1]


def test_a_printed_table_repeats_its_headings_and_its_filter(page):
    page.fill("#audit input", "item_")
    page.click("#audit .more")
    own = [x for x in sheets(page) if re.search(r"item_\d+ +\d+% +informative", x)]
    assert len(own) > 1
    for sheet in own:
        assert "chance of a fault" in sheet
        assert f"The filter “item_” hides {len(NAMES)} of 100." in sheet
        assert "Download" not in sheet


def test_votes_have_their_own_words_and_no_saturated_prompts(visit, tmp_path):
    data = jirt.simulate("dualeval", subjects=8, items=20, prompts=12, votes=3000, seed=2)[0][1]
    post = jirt.fit(data)
    page, ranking = visit(jirt.report(post, tmp_path / "a.html")), jirt.rank(post)
    text, (a, b) = prose(page), ranking.table.index[[5, 1]]
    assert f"won {ranking.table['score'].iloc[0]:.1%} of its votes" in page.inner_text("#findings")
    assert not ADVICE.findall(text)
    assert not re.findall("question|key|counts them alike", text)
    assert "saturated" not in text
    assert jirt.information(post).saturated.empty

    (shown,), votes = compared(page, [(a, b)]), data.to_frame()
    exact = ranking.difference(a, b)[["mean", "lower", "upper"]].tolist()
    assert figures(shown) == pytest.approx(exact, abs=0.0051)
    met = votes[votes[["model_a", "model_b"]].isin([a, b]).all(axis=1)]
    won = met["target"].where(met["model_a"] == a, 1 - met["target"]).mean()
    assert f"met in {len(met)} votes, of which {a} won {won:.1%}" in shown


@pytest.mark.filterwarnings("ignore:No scores for")
def test_no_answer_key_is_shown_and_no_untested_model_leads(visit, tmp_path):
    rng = np.random.default_rng(0)
    chances = np.array([[0.2], [0.8], [0.85], [0.9], [0.95], [np.nan]])
    errors = np.where(np.isnan(chances), np.nan, rng.random((6, 300)) < chances)
    data = jirt.Responses.from_array(errors, subjects="abcdef")
    keys = dict.fromkeys(("answer", "gold_letter", "answer_type"), ["A", "B", "C"] * 100)
    data = data.annotate(items=pd.DataFrame(keys | {"domain": ["x", "y"] * 150}, data.items))
    post = jirt.fit(data, jirt.models.TwoPL(lower_is_better=True))
    page, rates = visit(jirt.report(post, tmp_path / "a.html")), 100 * errors.mean(1)
    assert jirt.rank(post).table.index[:2].tolist() == ["a", "f"]
    lead = f"a leads with {rates[0]:.1f}%, {rates[1] - rates[0]:.1f} points ahead of b"
    assert page.inner_text("#findings").startswith(lead)
    assert "No other model is level" in page.inner_text("#findings")
    assert column(page, "leaderboard", 6)[:3] == ["first", "no results", "behind"]
    compared(page, ["ab"])
    assert downloaded(page, "differences").columns[4:].tolist() == ["domain"]
    shown = downloaded(page, "audit")["mean score (%)"][data.items]
    np.testing.assert_allclose(shown, 100 * errors[:5].mean(0))


@pytest.fixture(scope="module")
def agents():
    """An updated fit, with costs, lengths, dates, keys, a covariate and unanswered tasks."""
    rng, count = np.random.default_rng(0), 80
    items = pd.DataFrame({"minutes": np.geomspace(1, 500, count), "key": "A"})
    items = items.set_axis([f"t{k}" for k in range(count)])
    dates = pd.date_range("2024", periods=12, freq="60D")
    subjects = pd.DataFrame({"date": dates.astype(str)}, [f"a{k}" for k in range(12)])
    logits = np.linspace(1, 5, 12)[:, None] - np.log(items["minutes"].to_numpy())
    rows = pd.MultiIndex.from_product([subjects.index, items.index], names=["model", "item"])
    frame = pd.DataFrame({"score": 1.0 * (rng.logistic(size=len(rows)) < logits.ravel())}, rows)
    frame["cost"] = np.repeat(rng.uniform(1, 9, 12), count) * rng.uniform(0.5, 1.5, len(rows))
    frame.iloc[:3, 0] = np.nan
    data = jirt.Responses.from_long(frame.drop(rows[3:10]).reset_index())
    data = data.annotate(subjects=subjects, items=items)
    first, later = (data.select(subjects=x) for x in (subjects.index[:10], subjects.index[10:]))
    return jirt.update(jirt.fit(first, jirt.models.TwoPL(item_covariates=["log(minutes)"])), later)


def test_further_sections_appear_where_the_data_allow(visit, agents, page, tmp_path):
    further = "#cost, #horizons, #covariates, #changes"
    assert page.locator(further).count() == 0
    page = visit(jirt.report(agents, tmp_path / "a.html", nouns=("agent", "puzzle")))
    assert page.locator(further).count() == 4
    assert "12 agents, 80 puzzles" in page.inner_text("header")
    assert not ADVICE.findall(prose(page))
    assert not re.findall(r"\bmodels\b|question", prose(page))
    assert "wrong key" in page.inner_text("#audit")

    shown, exact = downloaded(page, "cost"), jirt.frontier(agents).table
    assert (shown["on the frontier"] == "yes").to_dict() == exact["on_frontier"].to_dict()
    assert shown["cost per puzzle"].to_dict() == pytest.approx(exact["cost"].to_dict(), rel=0.005)
    exact = jirt.horizon(agents, "minutes", dates="date")
    halves = exact.table["horizon"].xs(0.5, level="success").to_dict()
    assert downloaded(page, "horizons")["50% horizon"].to_dict() == pytest.approx(halves, rel=0.005)
    assert f"doubles every {exact.doubling.loc['all', 'days']:.0f} days" in page.inner_text(
        "#horizons"
    )
    effect = downloaded(page, "item-effects").loc["log(minutes)"]
    assert effect["effect"] == round(agents.summary("item_effect")["mean"].iloc[0], 2)
    assert effect["verdict"] == "harder"
    assert downloaded(page, "unanswered")[["unscored", "not run"]].T.to_dict("list") == {
        "a0": [3, 7]
    }
    assert sorted(downloaded(page, "changes").query("why == 'new agent'").index) == ["a10", "a11"]


def test_versus_writes_one_page_even_when_its_gate_fails(visit, run, awkward, tmp_path):
    awkward.save("fit.nc")
    line = [
        "versus",
        "fit.nc",
        "--baseline",
        NAMES[0],
        "--candidate",
        "subject_21",
        "--by",
        "topic",
    ]
    code, out, _ = run([*line, "--require", "better", "--report", "a.html", "--format", "csv"])
    page, printed = visit(tmp_path / "a.html"), pd.read_csv(io.StringIO(out))
    assert code == 1
    assert page.inner_text("#findings").startswith(
        f"Failed: subject_21 not shown to be better than {NAMES[0]}"
    )
    shown = pd.concat(
        [downloaded(page, "candidates"), downloaded(page, "groups").loc[printed["group"][1:]]]
    )
    assert shown["verdict"].tolist() == printed["verdict"].tolist()
    ends = shown[["points", "95% interval lower", "95% interval upper"]].to_numpy()
    np.testing.assert_allclose(ends, 100 * printed[["difference", "lower", "upper"]], atol=0.0501)
    assert {*printed["verdict"]} < {*page.locator("dt").all_text_contents()}
    assert len(downloaded(page, "changed")) == printed.loc[0, ["gained", "lost"]].sum()
    assert not ADVICE.findall(prose(page))
    assert len(sheets(page)) == 1

    found = jirt.versus(awkward, NAMES[0])
    assert len(downloaded(visit(jirt.report(found, "b.html")), "candidates")) == 29
    with pytest.raises(jirt.DataError, match="takes only `title` and `nouns`"):
        jirt.report(found, "b.html", adjust="holm")


def test_it_says_what_it_leaves_out_and_warns_without_advice(
    visit, run, data, tmp_path, monkeypatch
):
    monkeypatch.setattr(tables, "MOST_ROWS", 20)
    data.to_wide().iloc[:, :15].assign(item_07=None).to_csv("results.csv")
    assert "raise `max_sweeps`" in run("fit results.csv -o fit.nc --max-sweeps 1")[2]
    assert run("report fit.nc -o a.html")[:2] == (0, "")
    page = visit(tmp_path / "a.html", "#leaderboard.filter=subject")
    assert "This page leaves out 10 further rows." in page.inner_text("#leaderboard")
    assert "No scores for 1 question ('item_07')" in page.inner_text("#findings")
    assert "did not settle" in page.inner_text("#findings")
    assert "was still moving." in prose(page)
    assert "leaks and erratic runs" in page.inner_text("#left-out")
    assert not ADVICE.findall(prose(page).replace("“subject”", ""))


@pytest.mark.parametrize(
    ("scores", "about", "most"),
    [
        (
            "swebench_agents/swebench_verified.csv.gz",
            "swebench_agents/swebench_verified_models.csv",
            2e6,
        ),
        pytest.param(
            "metabench/all.csv.gz", "metabench/models.csv.gz", 8e6, marks=pytest.mark.slow
        ),
    ],
    ids=["swebench", "metabench"],
)
def test_a_public_leaderboard_is_small_and_agrees_with_rank(
    visit, shared, tmp_path, scores, about, most
):
    post = jirt.fit(jirt.read(shared / "data" / scores, subjects=shared / "data" / about))
    page, ranking = visit(file := jirt.report(post, tmp_path / "a.html")), jirt.rank(post)
    assert file.stat().st_size < most
    ids, rng = ranking.table.index, np.random.default_rng(0)
    starts = rng.integers(0, len(ids) - 1, 300)
    pairs = [ids[[k, rng.integers(k + 1, min(k + len(ids) // 10, len(ids)))]] for k in starts]
    apart = ranking.distinguishable
    for (a, b), text in zip(pairs, compared(page, pairs), strict=True):
        exact = 100 * ranking.difference(a, b, unit="score")[["mean", "lower", "upper"]]
        assert figures(text) == pytest.approx(exact.tolist(), abs=0.051 if len(ids) < 999 else 0.1)
        assert ("the gap is real" in text) == apart.loc[a, b]
    assert ("both score 79.2%" in page.inner_text("#findings")) == ("swebench" in scores)


def test_bad_requests_lose_nothing(post, run, tmp_path):
    post.save("fit.nc")
    (tmp_path / "report.html").write_text("precious")
    for options, message in [
        ("-o fit.nc", "also an input"),
        ("-o absent/a.html", "does not exist"),
        ("--group size", "'size'"),
        ("--cost price", "'price'"),
        ("--length hours", "'hours'"),
        ("--nouns agent", "two singular nouns"),
        ("--prob 95", "prob=95"),
    ]:
        code, _, err = run(f"report fit.nc {options}")
        assert (code, len(err.splitlines())) == (2, 1)
        assert message in err
    assert (tmp_path / "report.html").read_text() == "precious"
    with pytest.raises(jirt.DataError, match="where a Posterior belongs"):
        jirt.report(io.StringIO(), "report.html")
