import shutil
from dataclasses import replace
from random import Random
from xml.etree import ElementTree

import pytest
from made_up_runs import ANSWER, K, curve, prediction, replies, write_run

from ruler_tasks import report, score
from ruler_tasks.reporting.findings import findings
from ruler_tasks.reporting.heatmaps import Patch

MARKUP = '</script><img src=x onerror="document.title=1"><b>$x^$ {{ 7 * 7 }} 你好 \ud800'


def titles(tmp_path, predictions):
    counted = [replace(p, prompt_tokens=p.input_tokens) for p in predictions]
    return [finding.title for finding in findings(score(write_run(tmp_path, counted)))]


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        (curve({K: 100, 2 * K: 100}, rows=100), []),
        (curve({K: 100, 2 * K: 40}, rows=100), ["A sharp drop"]),
        (curve({K: 4, 2 * K: 3}, rows=4), ["Too few rows to tell exactly"]),
        (replies("vt", K, lambda depth: not 30 < depth < 70, 100), ["A blind spot in the middle"]),
        (
            replies("vt", K, lambda depth: depth > 40, 100),
            ["The server's window", "A blind spot at the start"],
        ),
        (replies("vt", K, lambda depth: depth < 60, 100), ["A blind spot at the end"]),
        (
            replies("vt", K, lambda d: d > 60, 100, status="input_truncated"),
            ["The server's window"],
        ),
        ([prediction("vt", K, n, f"{ANSWER} 1112223") for n in range(99)], ["Recall is far above strict"]),
    ],
)
def test_findings_follow_the_data(tmp_path, predictions, expected):
    assert titles(tmp_path, predictions) == expected


def test_noise_is_no_finding(tmp_path):
    random, found = Random(0), []
    for _ in range(30):
        rows = [p for n in range(4) for p in replies("vt", K << n, lambda depth: random.random() < 0.5, 40)]
        found += titles(tmp_path, rows)
    assert len(found) <= 2


def test_replies_keep_to_their_room():
    failed = [prediction("vt", K, n, "<你>" * 9999, status="filtered") for n in range(99)]
    assert len(Patch(unscored=failed).replies(3000)) == 2


@pytest.mark.parametrize("kind", ["png", "svg"])
def test_figures_for_papers(cli, tmp_path, kind):
    run = write_run(
        tmp_path / "run", curve({K: 20, 2 * K: 9}, ["../vt"], latency=1.0, cost=0.1), model=MARKUP
    )
    folder = tmp_path / "figures"
    assert (
        cli("report", run, "--out", tmp_path / "r.html", "--figures", folder, "--figure-format", kind).code
        == 0
    )
    assert len(list(folder.glob(f"*.{kind}"))) == 6
    path = folder / f"score-by-length.{kind}"
    if kind == "svg":
        assert "bar, 85.6%" in "".join(ElementTree.parse(path).getroot().itertext())
    else:
        assert path.read_bytes().startswith(b"\x89PNG")


def test_never_writes_over_another_kind_of_file(cli, tmp_path):
    run = write_run(tmp_path, curve({K: 20}))
    assert cli("report", run, "--out", run / "predictions.jsonl").code == 2
    assert score(run).cells[0].n == 20


def test_several_runs_and_one_with_no_reply(tmp_path):
    good = write_run(tmp_path / "a", curve({K: 20}), model="baseline/grep", reference=True)
    dead = write_run(tmp_path / "b", [], {("vt", K): 5}, claimed=None)
    text = report([good, dead], tmp_path / "r.html").read_text("utf-8")
    for words in ("Leaderboard", "which is not a model", "undecided"):
        assert words in text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_real_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    rows = curve({4 * K: 20, 8 * K: 20}, ["vt", MARKUP[:-1]], latency=1.0)
    rows += [
        prediction("vt", 16 * K, 0, MARKUP),
        prediction("vt", 16 * K, 1, "", status="error", error="HTTP 500"),
    ]
    path = report(write_run(tmp_path, rows, model=MARKUP), tmp_path / "r.html")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page, requests, errors = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(path.as_uri())
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
        assert page.inner_text("h1").startswith(MARKUP[:-2])
        assert page.inner_text(".effective") == "8K"

        kinds = [page.locator(f".heat {kind}").first for kind in (".light", ".dark", ".failed", ".untested")]
        assert len({kind.evaluate("cell => getComputedStyle(cell).background") for kind in kinds}) == 4
        kinds[1].click()
        assert page.inner_text("dialog h2") == "vt at 16K, depth 0%"
        assert page.inner_text("dialog pre").startswith(MARKUP[:-1])
        page.click("dialog button")
        kinds[2].click()
        assert page.inner_text("dialog pre") == "HTTP 500"
        assert page.title().endswith("effective context length")
        assert ([url for url in requests if not url.startswith("data:")], errors) == ([path.as_uri()], [])
