"""`report --site`: the files, what is scored again, and the pages in a real browser."""

import csv
import json
import shutil

import pytest
from made_up_runs import K, curve, prediction, write_run

from ruler_tasks import InputError, generate, report, run, verify
from ruler_tasks.reporting import site

MARKUP = '=</script><img src=x onerror="document.title=1">{{ 7 * 7 }}/../你好'

pytestmark = pytest.mark.usefixtures("own_assets")


@pytest.fixture
def sources(tmp_path):
    def made(name, right, tasks=("vt",), more=(), **header):
        rows = curve(
            {4 * K: 60, 32 * K: right},
            tasks,
            60,
            depths=[],
            time="2026-03-04T10:00:00",
            endpoint=f"https://{name}.example/secret/v1",
        )
        return write_run(
            tmp_path / name, [*rows, *more], **{"model": f"org/{name}", "claimed": 32 * K} | header
        )

    table = tmp_path / "paper.csv"
    table.write_text("model,claimed,4K,32K\nOld,32K,95,60\n")
    odd = made(
        "odd", 50, more=[prediction("vt", 4 * K, 99, MARKUP, depths=[])], model=MARKUP, claimed=128 * K
    )
    return [made("weak", 10), made("strong", 60), odd, made("other", 60, ("cwe",)), table]


def records(folder):
    return {record["label"]: record for record in json.loads((folder / "results.json").read_text())}


def test_only_the_same_test_is_ranked_together_and_published_scores_are_marked(cli, sources, tmp_path):
    result = cli("report", *sources, "--site", tmp_path / "site")
    assert (result.code, result.out.strip()) == (0, str(tmp_path / "site/index.html"))
    found = records(tmp_path / "site")
    assert [found[name]["rank"] for name in ("org/strong", MARKUP, "org/weak", "org/other", "Old")] == [
        1,
        2,
        3,
        1,
        1,
    ]
    assert [found["org/weak"][name] for name in ("date", "provider", "status")] == [
        "2026-03-04",
        "weak.example",
        "not verified",
    ]
    assert (found["Old"]["status"], found["Old"]["safe"], found["org/strong"]["safe"]) == (
        "published elsewhere",
        None,
        32 * K,
    )
    rows = list(csv.DictReader((tmp_path / "site/results.csv").read_text("utf-8").splitlines()))
    assert [row["label"] for row in rows] == [name.replace("=<", "'=<", 1) for name in found]
    assert len(list((tmp_path / "site").glob("models/*.html"))) == 4


def test_adding_a_model_scores_no_other_again_and_removing_one_removes_its_page(
    sources, tmp_path, monkeypatch
):
    folder, scored, usual = tmp_path / "site", [], site.compare
    monkeypatch.setattr(
        site, "compare", lambda source, **more: scored.append(source) or usual(source, **more)
    )
    report(sources[:2], folder, site=True)
    report(sources[:3], folder, site=True)
    assert scored == sources[:3]
    report(sources[1:3], folder, site=True, threshold=0.5)
    assert scored[3:] == sources[1:3] and len(list(folder.glob("models/*"))) == 2
    with pytest.raises(InputError, match="holds other work"):
        report(sources[0], tmp_path, site=True)


def test_verified_is_what_this_machine_found_of_those_very_files(tmp_path):
    data = generate(tmp_path / "data", tasks="vt", lengths="1k", samples=2)
    honest = run(data, lambda prompt: "no", tmp_path / "honest", label="honest").path
    assert verify(honest).ok
    forged = shutil.copytree(honest, tmp_path / "forged")
    for name, old, new in (
        ("run.json", "honest", "forged"),
        ("predictions.jsonl", '"outputs": ["', '"outputs": ["no", "'),
    ):
        (forged / name).write_text((forged / name).read_text().replace(old, new))
    for check, status, rank in ((False, "not verified", 1), (True, "failed verification", None)):
        report([honest, forged], tmp_path / "site", site=True, verify=check)
        found = records(tmp_path / "site")
        assert (found["honest"]["status"], found["forged"]["status"]) == ("verified", status)
        assert (found["forged"]["rank"] is None) == (rank is None)


def test_a_page_of_a_run_on_private_text_shows_no_reply(tmp_path):
    rows = [prediction("vt", K, 0, "a line of my contract")]
    report(
        write_run(tmp_path / "run", rows, dataset={"haystack": "/home/me/c.txt"}),
        tmp_path / "site",
        site=True,
    )
    pages = "".join(path.read_text("utf-8") for path in (tmp_path / "site").rglob("*.*"))
    assert "my contract" not in pages and "/home/me" not in pages


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
@pytest.mark.parametrize("width", [1280, 360])
def test_in_a_browser_it_sorts_filters_and_keeps_names_as_text(sources, tmp_path, width):
    index, errors = report(sources, tmp_path / "site", site=True), []
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(index.as_uri())

        def names():
            return page.locator("section").first.locator("tbody tr:visible a").all_inner_texts()

        assert names() == ["org/strong", MARKUP, "org/weak"]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.select_option("#sort", "claimed")
        assert names()[0] == MARKUP
        if width > 720:
            page.locator('[data-sort="claimed"]').first.click()
            assert names()[-1] == MARKUP
        page.fill("#find", "WEAK.example")
        assert names() == ["org/weak"] and page.locator("section:visible").count() == 1
        page.check("#verified")
        assert page.is_visible("#none")
        page.uncheck("#verified")
        page.fill("#find", "script")
        page.locator("tbody tr:visible a").click()
        assert (
            page.inner_text("h1") == MARKUP and page.evaluate("document.documentElement.scrollWidth") <= width
        )
        page.locator(".heat button").first.click()
        assert MARKUP in page.inner_text("dialog") and page.title() != "1"
    assert errors == []
