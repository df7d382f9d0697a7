import json
import shutil
from pathlib import Path

import pytest

from ruler_tasks import InputError, report, verify
from ruler_tasks.memory.receipt import checksum, read_receipt

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1" / "memory"
FROZEN = FORMAT_1 / "budget-receipt.json"
MARKUP = '</td><img src=x onerror="document.title=1">$x^$ {{ 7 * 7 }}'


def changed(tmp_path, changes, *, signed=True):
    """The frozen receipt with other values at some paths. If `signed`, its checksum is made to match."""
    data = json.loads(FROZEN.read_text())
    for path, value in changes.items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
        holder = data
        for key in parents:
            holder = holder[key]
        holder[last] = value
    if signed:
        data["checksum"] = checksum(data)
    (tmp_path / FROZEN.name).write_text(json.dumps(data))
    return tmp_path / FROZEN.name


def test_format_1_always_opens_and_verifies(cli):
    result = cli("verify", FORMAT_1)
    assert (result.code, "84 trials" in result.out) == (0, True), result
    receipt, intact = read_receipt(FROZEN)
    assert intact
    assert [(s.name, s.passed, s.trials) for s in receipt.systems] == [
        ("ranked-window", 4, 6),
        ("Start", 0, 6),
    ]


def test_a_models_verdicts_stand_as_the_first_release_read_them(tmp_path):
    results = json.loads(FROZEN.read_text())["systems"][0]["results"]
    number = next(n for n, result in enumerate(results) if result["verdict"] == "pass")
    trial, reply = f"systems.0.results.{number}", results[number]["reply"]
    failed = {"reader": "some/model", "systems.0.passed": 3, f"{trial}.verdict": "fail"}
    assert verify(changed(tmp_path, {**failed, f"{trial}.reply": reply.replace("-", "‑")})).ok
    assert not verify(changed(tmp_path, failed)).ok


def test_a_receipt_as_other_tools_save_it(tmp_path):
    whole = json.loads(
        FROZEN.read_text(), parse_float=lambda text: float(text) if float(text) % 1 else int(float(text))
    )
    text = json.dumps(whole, indent=4, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "copy.json").write_bytes(text.encode("utf-8-sig"))
    assert verify(tmp_path / "copy.json").ok


def test_any_edit_breaks_the_checksum(cli, tmp_path):
    result = cli("verify", changed(tmp_path, {"systems.0.seconds": 0.001}, signed=False))
    assert (result.code, "checksum differs" in result.out) == (1, True)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"seed": 6}, "another hash"),
        ({"tokenizer": "p50k_base"}, "another hash"),
        ({"contexts.1.sha256": "0" * 64}, "another hash"),
        ({"lengths.0": 8192}, "not those of its experiment"),
        ({"budget": 100}, "over the budget of 100"),
        ({"bounds.0.passed": 1}, "bounds"),
        ({"systems.1.passed": 6}, "passed is 6, but its trials give 0"),
        ({"systems.0.max_tokens_read": 9}, "max_tokens_read is 9"),
        ({"systems.1.passed": 1, "systems.1.results.0.verdict": "pass"}, "verdict is 'pass'"),
        ({"systems.1.results.0.reply": "Answer: ZINC-WREN-1000"}, "reply is"),
        ({"systems.1.results.0.tokens_read": 1}, "tokens_read is 1"),
        ({"systems.1.results.0.outranked": True}, "outranked is True"),
        ({"systems.0.results.0.position": 5}, "position is 5"),
        ({"systems.0.results.0.read": []}, "solvable is True"),
        ({"systems.0.results.0.read": [[0, 0, 10**9]]}, "outside the context"),
        ({"systems.0.results.0.read": [[0, 0, 9000]] * 1000}, "far more than the budget"),
        (
            {
                "systems.1.unanswered": 1,
                "systems.1.results.0.verdict": "unanswered",
                "systems.1.results.0.reply": None,
            },
            "the solver answers every reading",
        ),
    ],
)
def test_a_false_claim_fails_even_with_a_fresh_checksum(tmp_path, changes, problem):
    result = verify(changed(tmp_path, changes))
    assert (result.ok, problem in str(result), "checksum" in str(result)) == (False, True, False), str(result)


@pytest.mark.parametrize(
    ("changes", "hint"),
    [
        ({"format_version": 2}, "upgrade ruler-tasks"),
        ({"contexts.0.task_version": 99}, "decoys has no version 99"),
        ({"systems.0.results": []}, "should have 6 trials"),
        ({"lengths.0": 2**40}, "a length must be"),
    ],
)
def test_what_cannot_be_checked_is_refused(tmp_path, changes, hint):
    with pytest.raises(InputError, match=hint):
        verify(changed(tmp_path, changes))


def test_the_command_writes_the_page(cli, tmp_path):
    result = cli("memory", "budget", "--out", tmp_path, "--lengths", "4k", "--questions", 1, "--budget", 300)
    assert (result.code, "which is not a model" in result.out) == (0, True)
    for words in ("ranked-window", "which is not a model", "follow a reference", "1M window", "$0.00"):
        assert words in (tmp_path / "report.html").read_text("utf-8")
    assert "changed after" in report(
        changed(tmp_path, {"seed": 9}, signed=False), tmp_path / "r.html"
    ).read_text("utf-8")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_real_browser(cli, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    receipt = changed(
        tmp_path, {"systems.1.name": MARKUP, "systems.1.cost": 1.5, "systems.1.own_tokens": 900}
    )
    sources = [
        FORMAT_1.parent / "run",
        FORMAT_1 / "drift-receipt.json",
        receipt,
        FORMAT_1.parent / "diagnosis",
    ]
    assert cli("report", *sources, "--out", tmp_path / "r.html").code == 0
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page(offline=True, viewport={"width": 360, "height": 800})
        page.goto((tmp_path / "r.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        topics = page.locator(".eyebrow").all_text_contents()
        assert topics == ["Effective context length", "Memory systems", "Memory systems", "Inside the model"]
        assert MARKUP in page.locator("#chapter-3 th").all_text_contents()
