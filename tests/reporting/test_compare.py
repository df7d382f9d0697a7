import csv
import io
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_runs import K, curve, write_run

from ruler_tasks import InputError, compare
from ruler_tasks.formats.score_tables import read_published

LEADERBOARD = Path(__file__).parents[3] / "shared/data/ruler-leaderboard.csv"
CLEAN = "model,claimed,effective,4K,8K,16K\nCafé,128K,>16K,96.5,85.6,80\nB,32K,4K,90,70,\n"


def table(tmp_path, text, encoding="utf-8"):
    (tmp_path / "scores.csv").write_bytes(text.encode(encoding))
    return tmp_path / "scores.csv"


@pytest.mark.skipif(not LEADERBOARD.exists(), reason="needs RULER's published table")
def test_reproduces_rulers_leaderboard(cli):
    ours = {row["model"]: row for row in json.loads(cli("compare", LEADERBOARD, "--json").out)}
    contradicted = {}
    for row in csv.DictReader(LEADERBOARD.read_text().splitlines()):
        entry = ours[row["model"]]
        length, at_least = entry["effective"]["length"], entry["effective"]["at_least"]
        found = f"{'>' * at_least}{length // K}K" if length else "<4K"
        assert entry["contradicts"] == (found != row["effective"])
        if entry["contradicts"]:
            contradicted[row["model"].split()[0]] = found
        for name in ("avg", "wavg_inc", "wavg_dec"):
            if row[name] and not row["model"].startswith("Qwen2.5-14B"):
                assert 100 * entry[name] == pytest.approx(float(row[name]), abs=0.11)
    assert contradicted == {
        "Qwen3-14B": "64K",
        "Qwen2.5-7B-Instruct-1M": "64K",
        "Qwen3-8B": "32K",
        "Qwen3-4B": "32K",
        "EXAONE-4.0-1.2B": "16K",
    }


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN + "Total,,186.5,155.6,180\n", "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", ";").replace(".", ","), "cp1252"),
        ("sep=,\nRULER scores, 2025\n\n" + CLEAN.replace("\n", ",\n,,,\n") + "Source: a paper\n", "utf-8"),
        (
            '16384, Model ,"8,192",4096,Claimed Length\n0.8,Café,.856,0.965,"131,072"\nn/a,B,0.7,0.9,32k',
            "utf-8",
        ),
        ("name,claimed,4k,8k,16k\nCafé,128k,96.5%,85.6 %,80%\nB,32K,90%,70%,-\n", "utf-8"),
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text, encoding):
    first, second = compare(table(tmp_path, text, encoding)).entries
    assert (first.model, first.verdict.claimed, first.verdict.rule_length.length) == ("Café", 128 * K, 8 * K)
    assert first.scores == pytest.approx({4 * K: 0.965, 8 * K: 0.856, 16 * K: 0.8})
    assert [second.means[name] for name in ("avg", "wavg_inc", "wavg_dec")] == pytest.approx(
        (0.8, 2.3 / 3, 2.5 / 3)
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no header"),
        ("model,4K\n", "no row"),
        ("model,4K\nA,high\n", "line 2"),
        ("model,4K\nA,140\n", "not a score"),
        ("model,4K,4096\nA,1,1\n", "same length"),
        ("model,4K\nA,96,5\n", "more cells"),
        ("model,4K\nA,96\nB,0.9\n", "fractions"),
    ],
)
def test_bad_tables(cli, tmp_path, text, words):
    outcome = cli("compare", table(tmp_path, text))
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert words in outcome.err


@given(
    st.lists(st.sampled_from([*',;\n"%.\0', "4K", "8k", "model", "claimed", "90", "0.5", "x"])).map("".join)
)
def test_any_table_is_read_or_refused(tmp_path_factory, text):
    with suppress(InputError):
        for row in read_published(table(tmp_path_factory.mktemp("table"), text)):
            assert all(0 <= value <= 1 for value in row.scores.values())


def test_a_readmes_html_entities_are_read_as_their_characters(tmp_path):
    (row,) = read_published(table(tmp_path, "model,4K\nR&notes&nbsp;7B &amp; more,96.5&nbsp;\n"))
    assert (row.model, row.scores) == ("R&notes 7B & more", {4 * K: 0.965})


def test_a_model_that_is_listed_twice_has_both_curves_in_the_legend(tmp_path):
    legend = compare(table(tmp_path, "model,4K,8K\nA,99,90\nA,95,70\n")).curves().legends[0]
    assert [text.get_text() for text in legend.texts] == ["A", "A #2"]


def test_a_gap_does_not_pass(tmp_path):
    (entry,) = compare(table(tmp_path, "model,4K,8K,16K\nA,99,,99\n")).entries
    assert (entry.verdict.rule_length.length, entry.verdict.rule_length.limited_by) == (4 * K, "untested")


def test_formats_keep_names_as_text(cli, tmp_path):
    path = table(tmp_path, CLEAN.replace("B,", "=1+1|<x>,"))
    assert "the stated >16K contradicts its scores, which give 8K" in cli("compare", path).out
    assert r"| =1+1\|\<x\> | 32K | 4K |" in cli("compare", path, "--markdown").out
    written = cli("compare", path, "--csv", "--chart", tmp_path / "chart.png").out
    assert list(csv.reader(io.StringIO(written)))[2][0] == "'=1+1|<x>"
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
    assert compare(table(tmp_path, written)).entries[1].model == "=1+1|<x>"


def test_runs_on_the_same_data_are_paired(tmp_path):
    first = write_run(tmp_path / "a", curve({4 * K: 100, 8 * K: 100}, rows=100), settings={"prefix": "none"})
    second = write_run(tmp_path / "b", curve({4 * K: 100, 8 * K: 80}, rows=100), settings={"prefix": "user"})
    board = compare([first, second])
    (pair,) = board.pairs
    assert (pair.overall.difference, pair.overall.rows) == (pytest.approx(-0.1), 200)
    assert -0.15 < pair.overall.low < pair.overall.high < -0.05
    assert 'differ in prefix ("user" against "none")' in str(board)
    assert [entry.label for entry in board.entries] == ["made-up/model (a)", "made-up/model (b)"]


def test_runs_on_other_data_are_not_paired(tmp_path):
    first = write_run(tmp_path / "a", curve({K: 20}), dataset={"seed": 0})
    second = write_run(tmp_path / "b", curve({K: 20}, outputs=["1"]), dataset={"seed": 1}, reference=True)
    board = compare([first, second])
    assert board.pairs[0].overall is None
    assert "data seed (1 against 0)" in str(board)
    assert "not a model" in board.to_csv()
