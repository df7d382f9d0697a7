"""KL divergence from a baseline, `eval --like`, `--logprobs` and `--max-time`, through a mock server."""

import json
import math
import re
import shutil
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from fake_provider import Answer, Error, FakeProvider, Raw
from hypothesis import given
from hypothesis import strategies as st

from ruler_tasks import compare, evaluate, generate, run, score
from ruler_tasks.formats.runs import open_run, read_header
from ruler_tasks.scorers.divergence import TokenOdds, divergence, grows, mean_interval, reply_divergence

ROWS = ["--tasks", "niah_single_2", "--lengths", "1k,4k", "--samples", "10"]
FIXTURES = Path(__file__).parents[1] / "fixtures"


def logs(chances):
    return {str(n): math.log(chance) for n, chance in enumerate(chances)}


def top(chances, count):
    return dict(sorted(logs(chances).items(), key=lambda item: -item[1])[:count])


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_the_divergence_of_the_likeliest_tokens_is_a_lower_bound_that_becomes_exact(seed, count):
    old, new = np.random.default_rng(seed).dirichlet([0.5] * 30, 2) * 0.997 + 0.0001
    exact = float(np.sum(old * np.log(old / new)))
    assert divergence(top(old, count), top(new, count)) <= exact + 1e-4
    assert divergence(logs(old), logs(new)) == pytest.approx(exact, abs=1e-4)
    assert divergence(top(old, count), top(old, count)) == pytest.approx(0, abs=1e-9)


def test_replies_are_compared_up_to_where_they_part():
    same, old, new = logs([0.9, 0.1]), logs([0.6, 0.4]), logs([0.4, 0.6])
    before = [TokenOdds("0", same), TokenOdds("0", old), TokenOdds("0", same)]
    after = [TokenOdds("0", same), TokenOdds("1", new), TokenOdds("1", logs([0.001, 0.999]))]
    assert reply_divergence(before, after) == pytest.approx(0.2 * math.log(1.5) / 2)


def test_the_interval_covers_a_skewed_mean_and_level_noise_does_not_grow():
    dice = np.random.default_rng(0)
    for rows in (2, 4, 15):
        intervals = [mean_interval(list(dice.exponential(1, rows))) for _ in range(300)]
        assert sum(low <= 1 <= high for low, high in intervals) >= 275
    assert sum(grows({n: list(dice.lognormal(size=12)) for n in (1, 2, 4)}) for _ in range(300)) <= 15


def engine(shift=lambda call: 0):
    """It is always right, and `shift` moves its odds."""

    def answer(call):
        odds = [{"A": 0.9 - shift(call), "B": 0.1 + shift(call)}] * 3 if call.body.get("logprobs") else []
        return Answer("".join(re.findall(r"\b\d{7}\b", call.prompt)[:1]) or "OK", odds=odds)

    return answer


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with FakeProvider(engine()) as provider:
        yield provider


@pytest.fixture
def evaluated(cli, server):
    return lambda *flags: cli("eval", "--model", "openai/fake", "--api-base", server.url, *flags)


@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_a_change_that_no_score_shows_fails_by_its_divergence(evaluated, cli, server, stream):
    assert evaluated(*ROWS, "--logprobs", "--system", "Be brief.", "--out", "old", *stream).code == 0
    asked = [call.turns for call in server.calls[-20:]]
    shutil.rmtree("old/data")
    server.calls, server.answer = [], engine(lambda call: 0.3 if len(call.prompt) > 8000 else 0.01)
    result = evaluated("--like", "old", "--out", "new", "--max-kl", "0.01", *stream)
    assert sorted(call.turns for call in server.row_calls) == sorted(asked)
    assert (result.code, result.out.splitlines()[-1].endswith("0.23 at 4K (--max-kl 0.01).")) == (1, True)
    assert "change, not harm" in result.out and "grows with length" in result.out
    assert "KL divergence from the baseline" in Path("new/report.html").read_text()
    found = json.loads(cli("compare", "new", "--baseline", "old", "--json", "--chart", "kl.svg").out)
    exact = 0.9 * math.log(0.9 / 0.6) + 0.1 * math.log(0.1 / 0.4)
    assert found["divergence"]["by_length"]["4096"]["kl"] == pytest.approx(exact, abs=1e-4)
    assert found["outcome"] == "pass" and "depth of the evidence" in Path("kl.svg").read_text()
    assert cli("compare", "new", "--baseline", "old", "--max-kl", "0.3").code == 0
    unchanged = compare("old", baseline="old").chart().axes[0]
    low, high = unchanged.get_ylim()  # the axis is logarithmic, and a KL of 0 must still be in view
    assert [low < kl < high for kl in unchanged.lines[-1].get_ydata()] == [True, True]


def test_a_limit_needs_logprobs_and_is_refused_before_any_request(evaluated, cli, server):
    evaluated(*ROWS, "--out", "old", "--no-calibrate")
    for flags in (["--max-kl", "1"], ["--seed", "1"], ["--out", "old"]):
        assert (evaluated("--like", "old", "--out", "new", *flags).code, len(server.calls)) == (2, 20)
    assert "--logprobs" in cli("compare", "old", "--baseline", "old", "--max-kl", "1").err


@pytest.mark.parametrize("reply", ["x", Error(400, "logprobs are not supported")])
def test_a_server_with_no_logprobs_is_told_at_once(evaluated, server, reply):
    server.answer = lambda call: reply if "logprobs" in call.body else "x"
    result = evaluated(*ROWS, "--logprobs", "--out", "run")
    assert (result.code, "drop --logprobs" in result.err) == (1, True)
    assert len({call.prompt for call in server.calls}) == 1
    assert evaluated(*ROWS, "--out", "run").code == 0


@pytest.mark.parametrize("release", ["format1", "format2"])
def test_the_rows_of_an_earlier_release_are_asked_again(release, tmp_path):
    old = open_run(FIXTURES / release / "run")
    result = evaluate("baseline/solver", tmp_path, like=old)
    assert {(c.task, c.length, c.sha256) for c in result.run.header.cells} == {
        (c.task, c.length, c.sha256) for c in old.header.cells
    }
    assert {p.id for p in result.run.predictions} == {p.id for p in old.predictions}
    assert not result.gate.regressed and result.gate.overall.gap.rows


def test_a_part_of_a_dataset_is_asked_again_and_a_changed_text_is_noticed(cli, server):
    text = Path("mine.txt")
    text.write_text(" ".join(f"Sentence {n} is about little." for n in range(3000)))
    data = generate("data", tasks="niah_single_2,vt", lengths="1k,2k", samples=6, haystack="mine.txt")
    old = run(data.path, "baseline/solver", "old", tasks="niah_single_2", lengths="2k", samples=4)
    assert len(evaluate("baseline/solver", "new", like=old).run.predictions) == 4
    part = evaluate("baseline/solver", "part", like=old, samples=2, lengths="2k")
    assert (len(part.run.predictions), part.gate.regressed, part.gate.incomplete) == (2, False, [])
    text.write_text(text.read_text().replace("little", "much"))
    assert (
        "cannot make the rows" in cli("eval", "--model", "baseline/solver", "--like", "old", "--out", "b").err
    )
    shutil.copytree("data", "old/data")
    assert cli("eval", "--model", "baseline/solver", "--like", "old", "--out", "b").code == 0


@pytest.fixture
def clock(monkeypatch, server):
    """Each request takes a minute, on a clock that the test moves."""
    real, right = time.monotonic, engine()
    monkeypatch.setattr(time, "monotonic", lambda: real() + 60 * len(server.calls))
    server.answer = right


def test_the_clock_leaves_every_length_its_share(evaluated, server, clock):
    flags = ["--tasks", "niah_single_2", "--lengths", "1k,2k,4k", "--no-calibrate", "--concurrency", "1"]
    result = evaluated(*flags, "--out", "old", "--max-time", "15m")
    rows = Counter(p.length for p in open_run("old").predictions)
    assert (result.code, "--max-time stopped" in result.err, read_header(Path("old")).stopped) == (
        1,
        True,
        "budget",
    )
    assert 12 <= rows.total() <= 15 and max(rows.values()) - min(rows[n << 10] for n in (1, 2, 4)) <= 1
    assert evaluated("--like", "old", "--out", "new", "--concurrency", "1").code == 0
    assert len(open_run("new").predictions) == rows.total()
    assert evaluated(*flags, "--out", "old").code == 0 and not read_header(Path("old")).out_of_time


def test_the_clock_bounds_a_probe(cli, server, clock):
    flags = ["--tasks", "niah_single_2", "--claimed", "8k", "--no-calibrate", "--concurrency", "1"]
    result = cli(
        "probe", "--model", "openai/fake", "--api-base", server.url, *flags, "--out", "p", "--max-time", "30m"
    )
    assert 15 < len(server.calls) <= 30 and (result.code == 0 or "--max-time" in result.err)
    assert len([length for length in score("p").lengths if length.n]) > 1


def test_a_new_server_with_no_logprobs_is_named_as_the_cause(evaluated, server):
    evaluated(*ROWS, "--logprobs", "--no-calibrate", "--out", "old")
    server.answer = lambda call: "x"
    result = evaluated("--like", "old", "--out", "new", "--max-kl", "0.01")
    assert (result.code, "gives no log-probabilities" in result.err) == (1, True)


CHOSEN = {"token": "A", "logProbability": -0.1}
GEMINI = {
    "content": {"role": "model", "parts": [{"text": "A"}]},
    "finishReason": "STOP",
    "logprobsResult": {"chosenCandidates": [CHOSEN], "topCandidates": [{"candidates": [CHOSEN]}]},
}
COMPLETION = {
    "text": "A",
    "finish_reason": "stop",
    "logprobs": {"tokens": ["A"], "top_logprobs": [{"A": -0.1}]},
}


@pytest.mark.parametrize(
    ("model", "options", "body", "asked"),
    [
        (
            "gemini/fake",
            {"params": {"api_key": "none"}},
            {"candidates": [GEMINI], "usageMetadata": {"promptTokenCount": 850, "totalTokenCount": 851}},
            '"responseLogprobs": true',
        ),
        ("openai/fake", {"completion": True}, {"choices": [COMPLETION]}, '"logprobs": 20'),
    ],
)
def test_logprobs_in_other_protocols(server, model, options, body, asked):
    server.answer = lambda call: Raw(json.dumps(body).encode())
    data = generate("data", tasks="vt", lengths="1k", samples=1)
    [reply] = run(data, model, "run", api_base=server.base_for(model), logprobs=True, **options).predictions
    assert reply.logprobs == [("A", {"A": -0.1})] and asked in json.dumps(server.calls[0].body)
