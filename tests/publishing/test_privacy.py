"""Nothing of the user's reaches a site, a card or an export unasked. Each input holds a marked word."""

import base64
import json
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from counting import tree
from fake_provider import FakeProvider
from made_up_runs import K, curve, prediction, write_run
from tokenizers import Tokenizer, models, pre_tokenizers

import ruler_tasks
from ruler_tasks import InputError, export, generate, publish, report, score
from ruler_tasks.formats.runs import Imported
from ruler_tasks.generators import languages
from ruler_tasks.results.public import public_score

WORD = "quillfern"
STORED = Path(__file__).parents[1] / "fixtures"
INPUTS = ["needle", "answer", "template", "language", "haystack", "questions", "squad"]


def written(folder):
    """Return the names and the text of all files, with their tables and pictures unpacked."""
    files = tree(folder)
    parts = [str(list(files)).encode(), *files.values()]
    parts += [str(pq.read_table(path).to_pylist()).encode() for path in folder.rglob("*.parquet")]
    parts += map(base64.b64decode, re.findall(rb"base64,([\w+/=]+)", b"".join(files.values())))
    return b"\n".join(parts).decode(errors="replace").lower()


def own_input(kind, folder):
    """Return the keywords that make rows of one kind of the user's text."""
    (folder := folder / WORD).mkdir(exist_ok=True)
    facts = [(f"Who runs {WORD} {n}?", f"{WORD}{n}x", f"It is run by {WORD}{n}x alone.") for n in range(150)]
    squad = [{"question": q, "answers": [{"text": a}], "context": d} for q, a, d in facts]
    german = Path(languages.__file__).with_name("de.toml").read_text("utf-8")
    files = {
        "language": ("language", "toml", german.replace("Tresornummer", WORD).replace("German", WORD)),
        "haystack": ("haystack", "txt", " ".join(document for *_, document in facts * 3)),
        "questions": ("qa_source", "csv", "\n".join(["question,answer,document", *map(",".join, facts)])),
        "squad": ("qa_source", "jsonl", "\n".join(map(json.dumps, squad))),
    }
    given = {
        "needle": {"needle": f"The {WORD} of {{key}} is {{value}}.", "question": f"The {WORD} of {{key}}?"},
        "answer": {"needle": f"Lunch is {WORD}.", "question": "What is lunch?", "answer": WORD},
        "template": {"template": f"{WORD}\n{{context}}\n{{question}}"},
    }.get(kind)
    if kind in files:
        option, suffix, text = files[kind]
        (path := folder / f"{WORD}.{suffix}").write_text(text, "utf-8")
        given = {option: str(path)}
    return {
        "tasks": "qa_1" if "qa_source" in given else "niah_single_2",
        "lengths": 640,
        "samples": 2,
        **given,
    }


def check_results(run, folder):
    """The site and the exported results say what the terminal does, and hold the word only on request."""
    for own in (True, False):  # in one folder, so the second build must leave nothing of the first
        report(run, folder / "site", site=True, include_own_text=own)
        assert own or WORD not in written(folder / "site")
    [record], scored = json.loads((folder / "site/results.json").read_text()), score(run)
    said = scored.verdict.safe, scored.verdict.effective.length, scored.marks
    assert (record["safe"], record["effective"], record["cautions"]) == said
    if scored.replies_scored:
        assert WORD not in written(export(run, folder / "results", to="every-eval-ever"))
        assert score(folder / "results").lengths[0].score == scored.lengths[0].score


@pytest.mark.parametrize("kind", INPUTS)
def test_a_run_on_own_text_shows_only_its_numbers(kind, tmp_path):
    run = tmp_path / WORD / "run"
    ruler_tasks.evaluate(lambda prompt: prompt[:99] + prompt[-300:], run, **own_input(kind, tmp_path))
    check_results(run, tmp_path)
    with pytest.raises(InputError, match="--include-own-text"):
        export(run, tmp_path / "replies", to="ruler")
    assert WORD in written(export(run, tmp_path / "replies", to="ruler", include_own_text=True))
    assert WORD in written(report(run, tmp_path / "site", site=True, include_own_text=True).parent)


@pytest.mark.parametrize("kind", INPUTS)
def test_rows_of_own_text_go_nowhere_unasked(kind, cli, tmp_path, hub):
    data, out = generate(tmp_path / "d", **own_input(kind, tmp_path)).path, tmp_path / "out"
    commands = [
        ("export", data, "--to", tool, "--out", out) for tool in ("lm-eval", "ruler", "kvpress", "chat")
    ]
    for command in (*commands, ("publish", data, "--export", out), ("publish", data, "--repo", "ada/set")):
        refused = cli(*command)
        assert refused.code == 2 and "--include-own-text" in refused.err
    assert not out.exists() and hub.requests == []
    assert cli(*commands[0], "--include-own-text").code == 0 and WORD in written(out)


LEAKS = {
    "system": ({"settings": {"system": WORD}}, {"pred": WORD}),
    "params": ({"settings": {"params": {WORD: 1, "user": WORD}}}, {"pred": WORD}),
    "a later setting": ({"dataset": {"haystack_files": [WORD]}}, {"pred": WORD, "question": WORD}),
    "another package's knob": ({"dataset": {"knobs": {"theirs": {"topic": WORD}}}}, {"outputs": [WORD]}),
    "tokenizer": ({"dataset": {"tokenizer": f"/{WORD}/{WORD}.json"}}, {}),
    "address": ({"api_base": f"http://{WORD}/v1"}, {"endpoint": f"http://{WORD}/v1", "served_by": WORD}),
    "server's words": ({}, {"served_model": WORD, "fingerprint": WORD, "ending": WORD}),
    "checkpoint": ({"model": f"local//home/{WORD}/step-9"}, {}),
    "served file": ({"model": f"openai/./{WORD}/model.gguf"}, {}),
    "error": ({"stopped": "error", "error": WORD}, {"status": "error", "error": WORD, "pred": WORD}),
    "refusal": ({}, {"status": "too_long", "error": WORD}),
    "limit": ({}, {"status": "error", "error": WORD, "limit": "proxy"}),
    "caveat": ({"caveats": [WORD]}, {}),
    "ids": ({"imported": Imported(source="replies", unknown=[WORD], repeated=[WORD])}, {"pred": WORD}),
}


@pytest.mark.parametrize(("header", "reply"), LEAKS.values(), ids=list(LEAKS))
def test_no_field_of_a_run_leaks(header, reply, tmp_path):
    usual = curve({4 * K: 20}, endpoint="http://first", served_model="first")
    check_results(
        write_run(tmp_path / WORD, [*usual, prediction("vt", 8 * K, 0, **reply)], **header), tmp_path
    )


def test_a_label_that_eval_made_of_an_address_is_not_shown(tmp_path):
    with FakeProvider() as server:
        entries = [
            {"model": "openai/m", "api_base": server.url.replace("/v1", f"/{WORD}{n}/v1")} for n in "ab"
        ]
        rows = {"tasks": "niah_single_1", "lengths": 640, "samples": 1, "claimed": 640, "calibrate": False}
        ruler_tasks.evaluate(entries, tmp_path / "runs", **rows)
    assert all(WORD in score(path.parent).label for path in tmp_path.glob("runs/*/run.json"))
    site = written(report(tmp_path / "runs", tmp_path / "site", site=True).parent)
    assert WORD not in site and "127.0.0.1" not in site and "openai/m" in site


@pytest.mark.parametrize("run", sorted(STORED.glob("*/*/run.json")), ids=lambda path: path.parent.name)
def test_the_public_copy_of_a_stored_run_has_its_verdict_and_cautions(run):
    whole = score(run)
    public = public_score(whole)
    assert (public.verdict, public.marks) == (whole.verdict, whole.marks)
    assert public.tasks == whole.tasks


def test_only_runs_on_the_same_private_input_are_ranked_together(tmp_path):
    inputs = {"a": f"/a/{WORD}.txt", "b": f"/a/{WORD}.txt", "c": f"/c/{WORD}.txt"}
    runs = [
        write_run(tmp_path / name, curve({4 * K: 20}), model=name, dataset={"haystack": path})
        for name, path in inputs.items()
    ]
    for name in "de":
        (table := tmp_path / name / f"{WORD}.csv").parent.mkdir()
        table.write_text(f"model,4K\n{name},95\n")
        runs.append(table)
    for _ in range(2):  # the second build reads what the first kept
        site = report(runs, tmp_path / "site", site=True).parent
        records = json.loads((site / "results.json").read_text())
        assert {r["model"]: r["rank"] for r in records} == {"a": 1, "b": 2, "c": 1, "d": 1, "e": 1}
        assert len({r["test"] for r in records}) == 4 and WORD not in written(site)


@pytest.mark.parametrize("measure", [ruler_tasks.evaluate, ruler_tasks.probe])
@pytest.mark.parametrize("kind", ["haystack", "questions"])
def test_own_texts_of_one_name_are_told_apart_by_their_content(kind, measure, tmp_path, monkeypatch):
    for name, length in {"a": 640, "b": 700, "c": 640}.items():
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        rows = own_input(kind, Path()) | {"lengths": length, "claimed": 1024}
        if name == "c":
            [file] = Path(WORD).iterdir()
            file.write_text(file.read_text().replace("alone", "today"))
        measure("baseline/solver", tmp_path / "runs" / name, label=name, **rows)
    site = report(tmp_path / "runs", tmp_path / "site", site=True).parent
    tests = {r["label"][0]: r["test"] for r in json.loads((site / "results.json").read_text())}
    board = ruler_tasks.compare(tmp_path / "runs")
    bars = {record["label"][0]: record["bar"][-12:] for record in board.to_json()}
    assert tests["a"] == tests["b"] != tests["c"] and bars["a"] == bars["b"] != bars["c"]
    assert "made on different rows" in str(board)
    shown = written(site) + written(export(tmp_path / "runs/c", tmp_path / "eee", to="every-eval-ever"))
    digest = score(tmp_path / "runs/c").run.header.dataset["own_digest"]
    assert digest[:8] not in shown + json.dumps(board.to_json()) and WORD not in shown

    for header in tmp_path.glob("runs/*/run.json"):  # as a release that kept no digest wrote them
        header.write_text(re.sub(r',\s*"own_digest": "\w+"', "", header.read_text()))
    old = ruler_tasks.compare([tmp_path / "runs/a", tmp_path / "runs/c"])
    assert [entry.own_input for entry in old.entries] == [1, 2]


def test_imported_replies_do_not_go_by_their_files_name_in_public(tmp_path):
    data = generate(tmp_path / "data", tasks="vt", lengths="1k", samples=2)
    replies = tmp_path / f"data/{WORD}.jsonl"
    replies.write_text("\n".join(json.dumps({"id": row.id, "pred": " ".join(row.outputs)}) for row in data))
    saved = ruler_tasks.import_replies(replies, out=tmp_path / "saved")
    assert score(saved).label == WORD
    for name, source in {"file": replies, "run": saved.path}.items():
        check_results(source, tmp_path / name)
    named = ruler_tasks.import_replies(replies, model="birch", out=tmp_path / "named")
    assert "birch" in written(report(named.path, tmp_path / "site", site=True).parent)


def test_a_tokenizers_path_is_left_out_of_the_rows(tmp_path, monkeypatch, hub):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(file := str(tmp_path / f"{WORD}.json"))
    rows = {"tasks": "vt", "lengths": "1k", "samples": 2}
    data, other = generate(tmp_path / WORD, **rows, tokenizer=file), generate(tmp_path / "other", **rows)
    for tool in ("lm-eval", "ruler", "kvpress"):
        export(data, tmp_path / "out" / tool, to=tool)
    publish(data, export=tmp_path / "out/one")
    publish([data, other], export=tmp_path / "out/two")
    publish(data, repo="ada/set")
    assert WORD not in written(tmp_path / "out") and hub.files("ada/set") == tree(tmp_path / "out/one")
    assert ruler_tasks.verify(tmp_path / "out/two").ok
    monkeypatch.chdir(shutil.copytree(tmp_path / "out/one", tmp_path / "copy"))
    assert (
        tree(generate("again", **rows, tokenizer="tokenizer.json").path / "vt").items()
        <= tree(Path("vt")).items()
    )
