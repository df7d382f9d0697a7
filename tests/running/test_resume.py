"""Nothing is lost and nothing is paid for twice, however a run ends."""

import json
import multiprocessing
import os
import random
import resource
import signal
import threading
import time
from collections import Counter

import pytest
from fake_provider import RESET, Error, FakeProvider, Raw, oracle

from ruler_tasks import InputError, RunOptions, WorkError, generate, run
from ruler_tasks.cli import main
from ruler_tasks.formats.runs import PlannedCell, open_run, read_header
from ruler_tasks.models.choosing import load_model
from ruler_tasks.results.scoring import score
from ruler_tasks.runner.merge import merge_runs
from ruler_tasks.runner.session import open_session


@pytest.fixture(scope="module")
def processes():
    """Real processes to kill, forked from one that has already spent seconds loading litellm."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        patch.setenv("LITELLM_MODE", "PRODUCTION")
        patch.setenv("OPENAI_API_KEY", "none")
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["litellm", "openai.resources.chat", "ruler_tasks.runner.running"])

        def start(data, server, out, *flags):
            words = [
                "run",
                data.path,
                "--model",
                "openai/fake",
                "--api-base",
                server.url,
                "--out",
                out,
                *flags,
            ]
            process = context.Process(target=main, args=([str(word) for word in words],))
            process.start()
            return process

        yield start


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def finished(out):
    return (
        {p.id for p in open_run(out).predictions if p.status != "error"}
        if (out / "run.json").exists()
        else set()
    )


def test_a_fault_storm_with_kills_ends_like_a_clean_run(processes, tmp_path, out):
    data = generate(tmp_path / "data", tasks="niah_single_2,vt,fwe", lengths="1k,2k", samples=12)
    right, ids = oracle(data), {row.input: row.id for row in data}
    tries, faults, sent_again = Counter(), Counter(), []

    def model(call):
        return right(call) if random.Random(ids[call.prompt]).random() < 0.8 else "I do not know."

    def storm(call):
        if call.is_control:
            return "OK"
        row = ids[call.prompt]
        if row in finished(out):
            sent_again.append(row)
        tries[row] += 1
        fault = random.Random(f"{row} {tries[row]}").choice(
            ["429", "500", "reset", "stall", "garbled", *[""] * 8]
        )
        faults[fault] += 1
        if fault == "stall":
            time.sleep(1.5)
        throttle = Error(429, "slow down", {"retry-after-ms": "20"})
        return {"429": throttle, "500": Error(500), "reset": RESET, "garbled": Raw(b'{"cho')}.get(
            fault
        ) or model(call)

    flags = ["--timeout", "1", "--concurrency", "16", "--retries", "12", "--price", "1,1"]
    with FakeProvider(storm) as server:
        for kill in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL):
            target = len(server.calls) + 18
            process = processes(data, server, out, *flags)
            wait_until(lambda target=target: len(server.calls) >= target)
            os.kill(process.pid, kill)
            process.join(60)
            assert len(finished(out)) < len(data)
        stormy = run(data, "openai/fake", out, api_base=server.url, timeout=1, concurrency=16, retries=12)
    with FakeProvider(model) as server:
        clean = run(data, "openai/fake", tmp_path / "clean", api_base=server.url)
    assert len(faults) == 6
    assert sent_again == []
    assert {(p.id, p.status, p.pred) for p in stormy.predictions} == {
        (p.id, "ok", p.pred) for p in clean.predictions
    }
    assert score(stormy).to_json()["cells"] == score(clean).to_json()["cells"]


def test_a_second_process_is_refused_and_a_kill_leaves_its_requests_on_the_cap(
    processes, send, ten, server, out
):
    over = threading.Event()
    server.answer = lambda call: "x" if call.number == 1 or over.wait(60) else ""
    flags = ["--price", "1000,0", "--max-cost", "5", "--concurrency", "3"]
    process = processes(ten, server, out, *flags)
    wait_until(lambda: len(server.calls) == 3)
    second = send(ten, *flags)
    assert second.code == 2 and "another process" in second.err
    process.kill()
    process.join()
    over.set()
    assert "--max-cost stopped" in send(ten, *flags).err
    assert len(server.calls) * next(iter(ten)).input_tokens / 1000 <= 5


def test_a_corrected_price_also_corrects_the_holds_that_were_left(ten, server, right, out):
    over = threading.Event()
    server.answer = lambda call: over.wait(30) and "late"
    with pytest.raises(WorkError):
        run(ten, "openai/fake", out, api_base=server.url, price=(1000, 0), timeout=0.05)
    over.set()
    server.answer = right

    def spent(price):
        with open_session(out, load_model("openai/fake", RunOptions(price=price))) as session:
            return session.spent

    assert spent((1000, 0)) == pytest.approx(1000 * spent((1, 0))) and spent((1000, 0)) > 1
    resumed = run(ten, "openai/fake", out, api_base=server.url, price=(1, 0), max_cost=0.5)
    assert [reply.status for reply in resumed.predictions] == ["ok"] * 10


def test_ctrl_c_keeps_what_came_and_says_so(ten, right, out):
    asked = []

    def model(prompt):
        asked.append(prompt)
        if len(asked) == 4:
            raise KeyboardInterrupt
        return right(prompt)

    with pytest.raises(KeyboardInterrupt):
        run(ten, model, out)
    assert (len(finished(out)), read_header(out).stopped) == (3, "interrupted")
    assert (len(run(ten, model, out).predictions), len(asked), read_header(out).stopped) == (10, 11, None)


def test_a_full_disk_stops_the_run_and_leaves_whole_lines(ten, right, out):
    asked = []
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def model(prompt):
        asked.append(prompt)
        if len(asked) == 5:  # the next line fits only in part
            size = (out / "predictions.jsonl").stat().st_size
            resource.setrlimit(resource.RLIMIT_FSIZE, (size + 100, usual[1]))
        return right(prompt)

    try:
        with pytest.raises(WorkError, match="free some space"):
            run(ten, model, out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert len([json.loads(line) for line in (out / "predictions.jsonl").read_text().splitlines()]) == 4
    assert (len(run(ten, model, out).predictions), len(asked)) == (10, 11)


@pytest.mark.parametrize(
    ("damage", "again"),
    [
        (lambda text: text[:-40].encode(), 1),
        (lambda text: text[:-1].encode(), 0),
        (lambda text: text[:-40].encode() + b"\0" * 64, 1),
        (lambda text: "".join(text.splitlines(True)[:7]).replace("\n", "\r\n\r\n").encode("utf-8-sig"), 3),
        (lambda text: "".join(text.splitlines(True)[:7]).encode("utf-16"), 3),
    ],
    ids=["torn", "no newline", "power cut", "Notepad", "PowerShell"],
)
def test_a_torn_or_resaved_file_resumes(send, ten, server, out, statuses, damage, again):
    send(ten)
    path = out / "predictions.jsonl"
    path.write_bytes(damage(path.read_text()))
    assert (send(ten).code, statuses(), len(server.calls)) == (0, {"ok": 10}, 10 + again)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--model", "openai/other"], 'model was "openai/fake" and is now "openai/other"'),
        (["--temperature", "0.7"], "temperature was 0.0 and is now 0.7"),
        (["--max-tokens", "50"], "max_tokens was unset and is now 50"),
        (["--prefix", "user"], "prefix"),
        (["--system", "Hi"], "system"),
        (["--param", "top_p=0.5"], "top_p"),
        (["--shard", "0/2"], "shard"),
    ],
)
def test_a_resume_with_other_settings_is_refused_by_name(send, one, server, out, flags, named):
    send(one)
    before = {path: path.read_bytes() for path in out.iterdir()}
    result = send(one, *flags)
    assert (result.code, len(server.calls)) == (2, 1)
    assert named in result.err
    assert before == {path: path.read_bytes() for path in out.iterdir()}


def test_a_resume_with_another_dataset_is_refused_by_name(send, one, tmp_path):
    send(one)
    result = send(generate(tmp_path / "d", tasks="niah_single_2", lengths="1k", samples=1, seed=5))
    assert result.code == 2 and "the dataset's seed was 0 and is now 5" in result.err


def test_pace_price_and_claim_may_change_on_resuming(send, one, out):
    send(one)
    assert send(one, "--concurrency", "2", "--price", "1,1", "--stream", "--claimed", "8k").code == 0
    assert read_header(out).claimed == 8192


def test_a_folder_with_other_work_is_left_alone(send, one, out):
    out.mkdir()
    (out / "thesis.txt").write_text("mine")
    assert send(one).code == 2
    assert [path.name for path in out.iterdir()] == ["thesis.txt"]


def test_a_dataset_file_that_lost_rows_is_noticed(send, tmp_path):
    data = generate(tmp_path / "d", tasks="niah_single_2", lengths="1k", samples=3)
    path = data.path / "niah_single_2" / "1024.jsonl"
    path.write_text(path.read_text().splitlines(True)[0])
    result = send(data)
    assert result.code == 2 and "1 rows where the manifest lists 3" in result.err


def test_a_session_takes_rows_in_steps(ten, server, out):
    rows, options = list(ten), RunOptions(api_base=server.url, price=(1000, 0), max_cost=6)
    with open_session(out, load_model("openai/fake", options)) as session:
        session.plan([PlannedCell(task="niah_single_2", length=1024, rows=3)])
        assert [p.id for p in session.send(rows[:3])] == [row.id for row in rows[:3]]
    with open_session(out, load_model("openai/fake", options)) as session:
        got = session.send(rows)
        assert session.stopped == "budget" and session.spent <= 6
        assert len(got) == len(server.calls) > 3


def test_shards_split_the_rows_and_merge_into_the_whole_run(ten, right, tmp_path, out):
    shards = [run(ten, right, tmp_path / str(i), shard=(i, 3)) for i in range(3)]
    assert sorted(p.index for p in shards[1].predictions) == [1, 4, 7]
    foreign = run(ten, right, tmp_path / "foreign", shard=(2, 3), system="Other")
    for folders, message in [
        (shards[:2], "shard 2/3 is missing"),
        ([*shards[:2], foreign], "another run.*system"),
        ([*shards, shards[0]], "both shard 0/3"),
    ]:
        with pytest.raises(InputError, match=message):
            merge_runs(folders, out)
    merged, whole = merge_runs(shards, out), run(ten, right, tmp_path / "whole")
    assert merged.header == whole.header
    assert {(p.id, p.pred) for p in merged.predictions} == {(p.id, p.pred) for p in whole.predictions}
