"""A run says who answered and when, and one provider's scores never pass for another's."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from fake_provider import Answer, Error, FakeProvider

from ruler_tasks import score
from ruler_tasks.formats.runs import open_run, read_header

SMALL = ["--tasks", "niah_single_2", "--lengths", "1k", "--samples", "2", "--no-calibrate"]


@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_a_change_of_served_model_or_fingerprint_is_said(send, ten, server, right, out, replies, stream):
    def answer(call):
        late = call.number > 6
        return Answer(
            right(call), top={"model": f"m-2026010{late + 1}", "system_fingerprint": f"fp_{late:d}"}
        )

    server.answer = answer
    said = send(ten, "--concurrency", "1", *stream).err
    assert {(reply.endpoint, reply.time[:4]) for reply in replies()} == {
        (server.url, str(datetime.now(UTC).year))
    }
    for text in (said, str(score(out))):
        assert "served model changed within this run: m-20260101 (6 replies), m-20260102 (4 replies)" in text
        assert "fingerprint changed" in text


def test_resuming_on_another_server_warns_and_relabels_nothing(send, ten, server, right, out, replies):
    server.answer = lambda call: right(call) if call.number <= 4 else Error(402)
    send(ten, "--concurrency", "1", "--label", "north")
    with FakeProvider(right) as other:
        assert send(ten, "--api-base", other.url, "--label", "south").code == 2
        result = send(ten, "--api-base", other.url)
    assert (result.code, f"holds replies from {server.url}" in result.err) == (0, True)
    assert [reply.endpoint for reply in replies()] == [server.url] * 4 + [other.url] * 6
    assert (read_header(out).api_base, score(out).label) == (server.url, "north")


def test_another_provider_of_the_same_model_gets_a_run_of_its_own(cli, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with FakeProvider(lambda call: "second") as other:
        for provider in (server, other, other, server):
            assert cli("eval", "--model", "openai/fake", "--api-base", provider.url, *SMALL).code == 0
    assert (len(server.calls), len(other.calls)) == (2, 2)
    assert [read_header(path).api_base for path in sorted(Path("runs").iterdir())] == [server.url, other.url]


def test_a_finished_run_says_its_date_and_fresh_keeps_it(cli, server, out):
    words = ["eval", "--model", "openai/fake", "--api-base", server.url, "--out", out, *SMALL]
    cli(*words)
    path = out / "predictions.jsonl"
    lines = [
        json.loads(line) | {"time": "2026-01-05T10:00:00+00:00"} for line in path.read_text().splitlines()
    ]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    again = cli(*words).err
    assert "nothing was sent" in again and "2026-01-05" in again and len(server.calls) == 2
    assert " 2 " in cli(*words, "--fresh", "--dry-run").out.split("total")[1][:12]
    assert (cli(*words, "--fresh").code, len(server.calls)) == (0, 4)
    old = out.with_name("run-2026-01-05")
    assert (
        len(open_run(old).predictions),
        (old / "report.html").exists(),
        len(open_run(out).predictions),
    ) == (2, True, 2)


def test_old_runs_open_with_their_provenance_unknown():
    found = score(Path(__file__).parents[1] / "fixtures" / "format1" / "run").to_json()["provenance"]
    assert not any(found.values())
