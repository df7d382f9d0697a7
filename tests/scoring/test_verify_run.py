"""`verify RUN` finds what was edited, and passes what was not."""

import json
import shutil
import time
from pathlib import Path

import pytest
from counting import rows_in
from fake_provider import FakeProvider, oracle
from probing_helpers import reads

from ruler_tasks import compare, generate, open_dataset, probe, run, verify

FIXTURES = Path(__file__).parents[1] / "fixtures"

pytestmark = pytest.mark.usefixtures("own_assets")


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("honest")
    data = generate(folder / "data", tasks="niah_single_1,niah_single_2", lengths="1k,2k", samples=6)
    return run(data, reads(10**9, 0.4), folder / "run").path


def edited(source, target, lines=lambda lines: lines, header=lambda header: header):
    shutil.copytree(source, target)
    text = "".join(json.dumps(line) + "\n" for line in lines(rows_in(source / "predictions.jsonl")))
    (target / "predictions.jsonl").write_text(text)
    (target / "run.json").write_text(json.dumps(header(json.loads((source / "run.json").read_text()))))
    return target


def right(line):
    return line["outputs"][0] in line["pred"]


def test_an_honest_run_passes_and_is_told_what_cannot_be_proven(cli, honest):
    for data in ([], ["--data", honest.parent / "data"]):
        result = cli("verify", honest, *data)
        assert result.code == 0 and result.out.startswith("OK: all 24 rows")
        assert "cannot prove that the named model" in result.out and "eval --like" in result.out


def uncounted(header):
    """As release 0.3 wrote it."""
    return {name: value for name, value in header.items() if name != "replies"}


def fewer(header):
    return header | {"cells": [cell | {"rows": 3} for cell in header["cells"]]}


@pytest.mark.parametrize(
    ("lines", "header", "said"),
    [
        (lambda own: [line | {"outputs": ["I"]} for line in own], dict, "answer key is stored as ['I']"),
        (lambda own: [own[0] | {"length": 2048}, *own[1:]], dict, "length is stored as 2048"),
        (lambda own: [own[0] | {"input_tokens": 9}, *own[1:]], dict, "token count"),
        (lambda own: [own[0] | {"scorer": "any"}, *own[1:]], dict, "scorer"),
        (lambda own: list(filter(right, own)), dict, "dropped"),
        (lambda own: list(filter(right, own)), lambda own: own | {"stopped": "budget"}, "was dropped"),
        (
            lambda own: list(filter(right, own)),
            lambda own: uncounted(own) | {"stopped": "budget"},
            "later rows",
        ),
        (lambda own: own[:-1], dict, "has no reply"),
        (lambda own: [*own, own[0] | {"pred": own[0]["outputs"][0]}], dict, "is repeated"),
        (lambda own: [*own, own[0] | {"id": "copy"}], dict, "copy is not among the rows"),
        (lambda own: [line if right(line) else line | {"status": "error"} for line in own], dict, "no cause"),
        (
            lambda own: [line for line in own if line["index"] < 3],
            fewer,
            "now lacks some tasks, lengths or rows",
        ),
        (list, lambda own: own | {"dataset": own["dataset"] | {"seed": 1}}, "not among the rows"),
    ],
)
def test_an_edit_is_found_and_named(cli, honest, tmp_path, lines, header, said):
    folder = edited(honest, tmp_path / "run", lines, header)
    assert any(said in problem for problem in verify(folder).problems)
    assert cli("verify", folder).code == 1


def test_a_capped_run_with_shared_contexts_is_unfinished_until_a_reply_is_dropped(tmp_path):
    rows = {"tasks": "niah_multikey_2", "lengths": "2k", "samples": 24, "questions_per_context": 4}
    data = generate(tmp_path / "data", **rows)
    knows, slow = oracle(data), list(data)[4].context

    def answer(call):
        time.sleep(1 if slow in call.prompt else 0)
        return knows(call)

    with FakeProvider(answer) as server:
        asking = {"api_base": server.url, "price": "1,1", "max_cost": 0.025, "concurrency": 4}
        capped = run(data, "openai/fake", tmp_path / "run", **asking)
    sent = sorted(reply.index for reply in capped.predictions)
    assert capped.header.stopped == "budget" and sent != list(range(len(sent)))
    assert verify(capped).ok and f"unfinished, with no reply for {24 - len(sent)} rows" in str(verify(capped))
    assert verify(edited(capped.path, tmp_path / "old", header=uncounted)).ok
    for index, header in ((0, uncounted), (1, uncounted), (4, uncounted), (sent[-1], dict)):
        less = edited(capped.path, tmp_path / str(index), lambda own, n=index: without(own, n), header)
        assert "dropped" in verify(less).problems[0]


def test_a_run_that_stopped_with_an_early_row_in_flight_is_unfinished(honest, tmp_path):
    data = open_dataset(honest.parent / "data", tasks="niah_single_1", lengths="1k")
    knows, slow = oracle(data), list(data)[1].input

    def answer(call):
        time.sleep(8 if call.prompt == slow else 0)
        return knows(call)

    with FakeProvider(answer) as server:
        stopped = run(data, "openai/fake", tmp_path / "run", api_base=server.url, max_time=3, concurrency=4)
    assert sorted(reply.index for reply in stopped.predictions) == [0, 2, 3, 4, 5] and verify(stopped).ok
    assert not verify(edited(stopped.path, tmp_path / "less", lambda own: without(own, 5)))


def without(lines, index):
    return [line for line in lines if line["index"] != index]


def test_compare_warns_of_keys_that_are_all_one_word(honest, tmp_path):
    forged = edited(
        honest, tmp_path / "run", lambda own: [line | {"outputs": ["I"], "pred": "I"} for line in own]
    )
    assert [entry.marks for entry in compare([forged, honest]).entries] == ["keys look edited", ""]


@pytest.mark.parametrize(
    "name",
    [
        "format1/run",
        "format1/probe",
        "format2/run",
        "format2/probe",
        "format2/required-probe",
        "format2/several/openai-scripted-low",
    ],
)
def test_runs_of_both_earlier_releases_verify(name, tmp_path):
    assert verify(FIXTURES / name).problems == []
    assert not verify(
        edited(FIXTURES / name, tmp_path / "run", lambda own: [*own[:-1], own[-1] | {"outputs": ["x"]}])
    )


def test_a_probe_verifies_with_lengths_between_and_picked_rows_do_not(tmp_path):
    result = probe(
        reads(1500, 0.05), tmp_path / "probe", tasks="niah_single_1", lengths="1k,2k", precision=1.2
    )
    assert result.between and verify(result.run.path).ok

    def without_the_second(header):
        first = header["cells"][0]
        picked = first | {"rows": first["rows"] - 1, "spans": [[0, 1], [2, first["rows"]]]}
        return header | {"cells": [picked, *header["cells"][1:]]}

    def lines(own):
        return [line for line in own if (line["length"], line["index"]) != (1024, 1)]

    assert "were picked" in str(
        verify(edited(result.run.path, tmp_path / "picked", lines, without_the_second))
    )


def test_a_part_and_a_shard_verify_and_lost_text_needs_the_dataset(cli, honest, tmp_path):
    part = run(honest.parent / "data", "baseline/solver", tmp_path / "part", lengths="1k", shard=(1, 2))
    assert verify(part).ok and "only part of its dataset" in str(verify(part))
    text = tmp_path / "mine.txt"
    text.write_text(" ".join(f"Sentence number {n} is here." for n in range(900)))
    data = generate(tmp_path / "data", tasks="niah_single_2", lengths="1k", samples=2, haystack=str(text))
    mine = run(data, "baseline/solver", tmp_path / "mine").path
    text.unlink()
    refused = cli("verify", mine)
    assert refused.code == 2 and "give --data" in refused.err
    assert cli("verify", mine, "--data", data.path).code == 0
