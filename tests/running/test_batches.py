"""The batch APIs: half price, split at the limits, and never submitted twice."""

import pytest
from fake_provider import RESET, Error

from ruler_tasks.formats.runs import open_run, read_header
from ruler_tasks.models.batching.openai import OpenAiBatches
from ruler_tasks.runner.batch_queue import BatchQueue

MODELS = ["openai/gpt-4o-mini", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-pro", "azure/gpt-4o-mini"]


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("model", MODELS)
def test_a_batch_sends_the_same_requests_at_half_the_price(send, ten, server, replies, out, tmp_path, model):
    flags = ["--system", "Be brief.", "--param", "stop=STOP"]
    result = send(ten, "--batch", *flags, model=model)
    assert result.code == 0, result.err
    assert (len(server.batches), {call.batch for call in server.calls}) == (1, {True})
    assert not (out / "batches.json").exists()
    send(ten, *flags, "--out", tmp_path / "direct", model=model)
    batched, direct = (
        {call.prompt: call.body for call in calls} for calls in (server.calls[:10], server.calls[10:])
    )
    assert batched == direct or ("gemini" in model and batched.keys() == direct.keys())  # two protocols
    full = {reply.id: reply for reply in open_run(tmp_path / "direct").predictions}
    for reply in replies():
        assert (reply.status, reply.pred) == ("ok", full[reply.id].pred)
        assert reply.cost == pytest.approx(full[reply.id].cost / 2, rel=0.1)


@pytest.mark.parametrize(
    ("limit", "value", "sizes"), [("max_requests", 4, [4, 4, 2]), ("max_bytes", 1, [1] * 10)]
)
def test_batches_split_at_the_providers_limits(send, ten, server, statuses, monkeypatch, limit, value, sizes):
    monkeypatch.setattr(OpenAiBatches, limit, value)
    send(ten, "--batch")
    assert ([len(batch["requests"]) for batch in server.batches.values()], statuses()) == (sizes, {"ok": 10})


@pytest.mark.parametrize("model", MODELS[:3])
def test_a_pending_batch_survives_a_restart(send, ten, server, statuses, monkeypatch, model):
    with monkeypatch.context() as patch:
        patch.setattr(BatchQueue, "wait", interrupt)
        assert send(ten, "--batch", model=model).code == 1
    refused = send(ten, model=model)
    assert refused.code == 2 and "add --batch" in refused.err
    assert (send(ten, "--batch", model=model).code, statuses(), len(server.batches)) == (0, {"ok": 10}, 1)


@pytest.mark.parametrize("model", MODELS[:3])
@pytest.mark.parametrize("restart", [False, True])
def test_a_batch_whose_id_never_arrived_is_found_not_repeated(
    send, ten, server, statuses, monkeypatch, model, restart
):
    server.on_batch_created = lambda batch: RESET
    if restart:
        with monkeypatch.context() as patch:
            patch.setattr(BatchQueue, "_find", interrupt)
            assert send(ten, "--batch", model=model).code == 1
    assert (send(ten, "--batch", model=model).code, statuses(), len(server.batches)) == (0, {"ok": 10}, 1)


@pytest.mark.parametrize("model", MODELS[:3])
def test_only_rows_that_failed_go_into_a_second_batch(send, ten, server, right, statuses, model):
    faults = {0: Error(500), 1: Error(400, "prompt is too long"), 2: ""}
    first = {row.input: faults[row.index] for row in ten if row.index in faults}
    server.answer = lambda call: first.pop(call.prompt) if call.prompt in first else right(call)
    send(ten, "--batch", model=model)
    assert [len(batch["requests"]) for batch in server.batches.values()] == [10, 3 + 1]  # and a control
    assert statuses() == {"ok": 10}


def test_the_cap_holds_for_batches(send, ten, server, replies, out):
    assert send(ten, "--batch", "--price", "2000,0,batch=1000/0", "--max-cost", "6").code == 1
    assert 5 < sum(reply.cost for reply in replies()) <= 6
    assert (len(server.calls), read_header(out).stopped) == (len(replies()), "budget")


def test_a_full_queue_makes_smaller_batches(send, ten, server, statuses):
    def refuse_large(batch):
        if len(batch["requests"]) > 3:
            batch["error"] = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached"}

    server.on_batch_created = refuse_large
    assert (send(ten, "--batch").code, statuses(), len(server.calls)) == (0, {"ok": 10}, 10)


def test_a_batch_that_fails_whole_is_an_error_with_its_reason(send, ten, server, statuses):
    server.on_batch_created = lambda batch: batch.update(
        error={"code": "bad", "message": "no batches for you"}
    )
    result = send(ten, "--batch")
    assert (result.code, statuses(), len(server.batches)) == (1, {"error": 10}, 2)
    assert "no batches for you" in result.err


def test_a_provider_without_batches_is_refused(send, one, server):
    result = send(one, "--batch", model="groq/anything")
    assert (result.code, server.calls) == (2, [])
