"""The report, as a browser shows it; and awkward names in plots and on terminals."""

import io
import re
import shutil

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from matplotlib.text import Text
from playwright.sync_api import sync_playwright

import jirt
from jirt.reporting import standings

NAMES = [
    "<img src=x onerror=alert(1)>",
    "</script><script>alert(2)</script>",
    r"$\frac{1}$ for $5",
    "[bold red]loud[/]",
    "通义千问 72B",
    "{{ 7 * 7 }} & &amp;",
]


@pytest.fixture(scope="module")
def awkward(leaderboard):
    """The strongest subjects, the first items and a column of metadata have the names."""
    data, truth = leaderboard
    best = truth["ability"].to_series().nlargest(len(NAMES)).index
    rows, columns = (dict(zip(x, NAMES, strict=False)) for x in (best, data.items))
    data = jirt.Responses.from_wide(data.to_wide().rename(index=rows, columns=columns))
    about = pd.DataFrame({NAMES[1]: [NAMES[0], NAMES[2]] * 15, NAMES[2]: range(30)}, data.subjects)
    return jirt.fit(data.annotate(subjects=about))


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
def page(browser, file):
    """Every test also ends with no console message, dialog or request."""
    page, events = browser.new_page(offline=True), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda x: x.url.startswith(("data:", file.as_uri())) or events.append(x))
    page.goto(file.as_uri())
    yield page
    page.close()
    assert events == []


def column(page, number):
    return page.locator(f"#leaderboard td:nth-child({number})").all_text_contents()


def test_it_opens_with_findings_that_lead_to_their_sections(page, awkward):
    ranking, findings = jirt.rank(awkward), page.inner_text("#findings")
    assert findings.startswith(f"{ranking.table.index[0]} leads")
    assert f"{ranking.distinguishable.sum(axis=None) // 2} of 435 pairs" in findings
    assert f"reliability is {jirt.reliability(awkward).marginal:.3f}" in findings
    assert page.locator("#findings a").count() == 6
    for link in page.locator("a").all():
        assert page.locator(f"[id='{link.get_attribute('href')[1:]}']").count() == 1


def test_names_stay_text(page):
    assert page.title() == page.inner_text("h1") == NAMES[1]
    assert set(NAMES) <= set(column(page, 1))
    assert set(NAMES) <= set(page.locator("#first option").all_text_contents())
    labels = "\n".join(page.locator("#who-really-differs svg text").all_text_contents())
    assert [x for x in NAMES if x not in labels] == []
    assert f"Groups by {NAMES[1]}" in page.locator("h2").all_text_contents()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_tables_sort_and_filter(page, awkward):
    table = jirt.rank(awkward).table
    assert column(page, 1) == table.index.tolist()
    header = page.locator("#leaderboard").get_by_role("button", name="ability")
    header.click()
    abilities = [f"{x:.2f}" for x in table["ability"]]
    assert column(page, 4) == abilities[::-1]  # as numbers, some of them negative
    header.click()
    assert column(page, 4) == abilities
    page.fill("#leaderboard input", "SUBJECT_1")
    assert column(page, 1) == [x for x in table.index if "subject_1" in x]

    items = page.locator("#audit tbody tr")
    assert items.count() == 15
    page.click("#audit .more")
    assert items.count() == 100
    page.fill("#audit input", "千问")
    assert items.count() == 1


@pytest.mark.parametrize("places", [(0, 1), (20, 3), (14, 15)])
def test_picking_two_subjects_gives_their_difference(page, awkward, places):
    ranking = jirt.rank(awkward)
    for picker, place in zip(("#first", "#second"), places, strict=True):
        page.select_option(picker, index=place)
    a, b = ranking.table.index[list(places)]
    text, exact = page.inner_text("#difference"), ranking.difference(a, b)
    shown = list(map(float, re.findall(r"-?\d+\.\d+", text)[:3]))
    assert shown == pytest.approx(exact[["mean", "lower", "upper"]].tolist(), abs=0.02)
    assert ("They can be told" in text) == ranking.distinguishable.loc[a, b]
    assert a in text


def test_it_suits_a_phone_the_dark_and_paper(page):
    def colours():
        ink = "getComputedStyle(document.querySelector('svg text')).fill"
        return page.evaluate(f"[getComputedStyle(document.body).backgroundColor, {ink}]")

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    light = colours()
    page.emulate_media(color_scheme="dark")
    assert not set(colours()) & set(light)
    page.emulate_media(media="print")
    assert colours() == light


def test_names_stay_text_in_plots_and_on_terminals(awkward, run):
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


def test_the_command_says_what_it_leaves_out_and_repeats_warnings(run, data, tmp_path, monkeypatch):
    monkeypatch.setattr(standings, "MOST_SUBJECTS", 20)
    data.to_wide().assign(item_07=None).to_csv("results.csv")
    assert run("fit results.csv -o fit.nc")[0] == 0
    assert run("report fit.nc -o page.html")[:2] == (0, "")
    text = (tmp_path / "page.html").read_text()
    assert "Subjects by ability: 10 further rows." in text
    assert "Read with care" in text
    assert "No scores for 1 item" in text


def test_bad_requests_lose_nothing(post, run, tmp_path):
    post.save("fit.nc")
    (tmp_path / "report.html").write_text("precious")
    for options, message in [
        ("-o fit.nc", "also an input"),
        ("-o absent/a.html", "does not exist"),
        ("--group size", "'size'"),
        ("--prob 95", "prob=95"),
    ]:
        code, _, err = run(f"report fit.nc {options}")
        assert (code, len(err.splitlines())) == (2, 1)
        assert message in err
    assert (tmp_path / "report.html").read_text() == "precious"
    with pytest.raises(jirt.DataError, match="where a Posterior belongs"):
        jirt.report(io.StringIO(), "report.html")
