"""Several endpoints in one command, under one cap."""

import json
import re
import zlib
from contextlib import ExitStack

import pytest
from bs4 import BeautifulSoup
from fake_provider import Answer, Error, FakeProvider, count_tokens

from ruler_tasks import InputError, estimate_evaluation, estimate_probe, evaluate, open_dataset, probe, score
from ruler_tasks.formats.runs import open_run, read_header
from ruler_tasks.probing.sharing import Bid, grants

K = 1024
SMALL = {"tasks": "niah_single_1,niah_single_2", "claimed": "4k", "lengths": "1k,2k,4k", "calibrate": False}


def finds(misses=0.0, kept=None):
    """Wrong on a fixed share of the prompts over 1.5K tokens. The server cuts prompts to `kept`."""

    def answer(call):
        tokens, code = count_tokens(call.prompt), re.search(r"\d{7}", call.prompt)
        missed = tokens > 1500 and zlib.crc32(call.prompt.encode()) / 2**32 < misses
        text = code[0] if code and not missed else "1"
        return Answer(text, prompt_tokens=min(tokens + 7, kept or 10**9))

    return answer


@pytest.fixture
def endpoints(monkeypatch, no_other_hosts):
    """From labels and answers to the entries of `models`. The servers are in `endpoints.servers`."""
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    with ExitStack() as stack:

        def start(**answers):
            start.servers = {label: stack.enter_context(FakeProvider(a)) for label, a in answers.items()}
            return [
                {"model": "openai/fake", "label": label, "api_base": server.url, "price": "1,1"}
                for label, server in start.servers.items()
            ]

        yield start


def spent(folder):
    return sum(
        p.cost or 0 for path in folder.glob("**/predictions.jsonl") for p in open_run(path.parent).predictions
    )


def test_five_endpoints_are_one_command(cli, endpoints, tmp_path):
    models = endpoints(
        dear=finds(), cheap=finds(), border=finds(0.144), weak=finds(0.6), cuts=finds(kept=1500)
    )
    models[0]["price"] = "3,3"
    config, out = tmp_path / "five.yaml", tmp_path / "out"
    config.write_text(
        json.dumps({"models": models, **SMALL}).replace('"calibrate": false', '"no-calibrate": true')
    )
    words = ["probe", "--config", config, "--out", out, "--require", "3k", "--max-cost", "1.2"]
    assert cli(*words, "--dry-run").out.count("Simulated: nothing was sent") == 5 and not out.exists()
    result = cli(*words, "--json")
    found = {row["label"]: (row["outcome"], row["surely_passes"]) for row in json.loads(result.out)}
    assert found.pop("border")[1] is None and result.code == 1
    assert found == dict.fromkeys(["dear", "cheap"], ("pass", True)) | dict.fromkeys(
        ["weak", "cuts"], ("fail", False)
    )
    # The dear one needed more than an equal share, and it and the borderline one got what others left.
    assert spent(out / "dear") > 1.2 / 5 > 4 * spent(out / "cuts") and 1.0 < spent(out) <= 1.2
    assert score(out / "cuts").cut.certainty == "proven"
    first_page = BeautifulSoup((out / "report.html").read_text("utf-8"), "html.parser").article
    choice = "Choose cheap: the cheapest that surely passes at 3K tokens"
    assert first_page.select_one(".choice").text.startswith(choice)
    lines = {row.th.text: row.td.text for row in first_page.select("tbody tr")}
    assert (lines["cheap"], lines["border"], lines["cuts cuts prompts"]) == ("pass", "undecided", "fail")
    assert "the same text" in first_page.text
    assert cli("compare", out / "dear", out / "cheap").out.startswith(choice)  # as the probes recorded it
    calls = sum(len(server.row_calls) for server in endpoints.servers.values())
    assert json.loads(cli(*words, "--json").out) == json.loads(result.out)
    assert sum(len(server.row_calls) for server in endpoints.servers.values()) == calls


@pytest.mark.parametrize("job", [evaluate, probe])
def test_a_dead_endpoint_stops_no_other_and_resumes(endpoints, tmp_path, job):
    models = endpoints(dead=lambda call: Error(401, "bad key"), live=finds())
    options = {**SMALL, "lengths": "1k", "samples": 20}
    result = job(models, tmp_path, **options)
    assert {row["label"]: row["outcome"] for row in result.to_json()} == {"dead": "error", "live": "decided"}
    assert "bad key" in result.errors["dead"] and "bad key" in read_header(tmp_path / "dead").error
    endpoints.servers["dead"].answer, calls = finds(), len(endpoints.servers["live"].calls)
    again = job(models, tmp_path, **options)
    assert again.scores["dead"].effective.length == K and not again.errors
    assert (read_header(tmp_path / "dead").error, len(endpoints.servers["live"].calls)) == (None, calls)


def test_one_cap_holds_for_all_and_the_puzzles_are_paired(endpoints, tmp_path):
    models = endpoints(north=finds(), south=finds())
    models[1]["price"] = "4,4"
    bills = estimate_evaluation(models, tmp_path, samples=4, **SMALL)
    whole = sum(bill.total.cost for bill in bills.models.values())
    assert re.search(r"total +48 ", str(bills)) and not any(s.calls for s in endpoints.servers.values())
    evaluate(models, tmp_path, samples=4, max_cost=whole / 2, **SMALL)
    north, south = ({call.prompt for call in server.row_calls} for server in endpoints.servers.values())
    assert 0.4 * whole < spent(tmp_path) <= whole / 2 and abs(len(north) - len(south)) <= 6
    result = evaluate(models, tmp_path, samples=4, max_cost=2 * whole, **SMALL)
    north, south = ([call.prompt for call in server.row_calls] for server in endpoints.servers.values())
    assert sorted(north) == sorted(south) and len(north) == 24 and result.leaderboard.pairs


def test_the_same_text_or_the_same_number_of_own_tokens(tmp_path, caplog):
    caplog.set_level("INFO", "ruler_tasks")
    options = {"tasks": "niah_single_2", "lengths": "2k", "samples": 1}
    models = [{"model": "baseline/solver", "label": n, "tokenizer": n} for n in ("cl100k_base", "o200k_base")]
    evaluate(models, tmp_path / "own", **options)
    assert "its own tokens" in caplog.text
    own = [next(iter(open_dataset(path))) for path in (tmp_path / "own").glob("*/data")]
    assert own[0].outputs == own[1].outputs and own[0].input != own[1].input
    with pytest.raises(InputError, match="tokenizer"):
        evaluate(models, tmp_path / "same", same_text=True, **options)
    evaluate(["baseline/solver", "baseline/grep"], tmp_path / "same", same_text=True, **options)
    same = [next(iter(open_dataset(path))) for path in (tmp_path / "same").glob("*/data")]
    assert same[0].input == same[1].input and "the same text, with lengths" in caplog.text


def test_entries_of_one_model_are_named_by_what_differs(cli, endpoints, tmp_path):
    (entry,) = endpoints(one=finds())
    models = [entry | {"label": None, "reasoning_effort": effort} for effort in ("low", "high")]
    bills = estimate_evaluation(models, samples=1, **SMALL)
    assert [label.rpartition("-")[2] for label in bills.models] == ["low", "high"]
    words = ["eval", "--model", "baseline/solver", "--model", "baseline/solver", "--lengths", "1k"]
    refused = cli(*words, "--out", tmp_path / "out")
    assert (refused.code, "a `label` of its own" in refused.err) == (2, True)
    with pytest.raises(InputError, match="seed"):  # other puzzles could not be paired
        evaluate([entry | {"seed": 1}, "baseline/solver"], tmp_path / "out", **SMALL)
    assert not (tmp_path / "out").exists()


def test_the_undecided_go_first_and_starve_nobody():
    def winners(**bids):
        return list(grants({name: Bid(0.1, *bid) for name, bid in bids.items()}, [], 100, 5))

    def bid(decided, spent, worth=0):
        return spent, None, False, decided, worth

    assert winners(a=bid(True, 1, 9), b=bid(False, 1)) == ["b"]
    assert winners(a=bid(False, 9), b=bid(False, 4)) == ["b"]
    assert winners(a=bid(False, 9), b=bid(False, 7), c=bid(True, 1, 9)) == ["b"]
    assert winners(a=bid(True, 9, 1), b=bid(True, 9, 2)) == ["b"]


def test_each_batched_probe_is_warned_that_it_may_take_days(endpoints, caplog):
    estimate_probe(endpoints(north=finds(), south=finds()), batch=True, **SMALL | {"lengths": "1k"})
    assert re.findall(r"(\w+): warning: each round waits", caplog.text) == ["north", "south"]
