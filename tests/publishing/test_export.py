import json
import re
import shlex
import shutil
from dataclasses import replace

import datasets
import pyarrow.parquet as pq
import pytest
from counting import tree
from huggingface_hub import DatasetCard
from hypothesis import given
from hypothesis import strategies as st

from ruler_tasks import InputError, Settings, WorkError, generate, list_tasks, load_dataset, publish, verify
from ruler_tasks.formats import arrow
from ruler_tasks.formats.repo_files import CANARY, read_record
from ruler_tasks.generators.haystacks import questions
from ruler_tasks.generators.settings import Sizing
from ruler_tasks.generators.sizing_key import SizingKey
from ruler_tasks.hub import publishing
from ruler_tasks.hub import repository as hub_folder

SQUAD = [
    {
        "question": f"When was tower {n} built?",
        "context": f"Tower {n} was built in {1500 + n}. It has {n % 9 + 2} floors and a slate roof.",
        "answers": {"text": [str(1500 + n)]},
    }
    for n in range(200)
]


def plain(rows):
    return [json.loads(json.dumps(row.to_json())) for row in rows]


def card_of(folder):
    return (folder / "README.md").read_text("utf-8")


def recipe_of(folder):
    return re.search(r"byte for byte:\n\n(`{3,})(\w+)\n(.*?)\n\1\n", card_of(folder), re.DOTALL).group(2, 3)


def test_the_card_maps_each_config_to_its_files_and_the_jsonl_is_there(data, exported):
    card = DatasetCard.load(exported / "README.md")
    assert {config["config_name"]: config["data_files"] for config in card.data.configs} == {
        task: [{"split": n, "path": f"{task}/{n}.parquet"} for n in ("2048", "8192")]
        for task in ("cwe", "niah_single_2")
    }
    assert (card.data.license, card.data.size_categories) == ("mit", ["n<1K"])
    assert CANARY in card.text and "`cl100k_base`" in card.text and "**Seed:** `0`" in card.text
    for cell in data.cells:
        name = f"{cell.task}/{cell.length}.jsonl"
        assert (exported / name).read_bytes() == (data.path / name).read_bytes()
        assert f"| `{name}` | 3 | `{cell.sha256}` |" in card.text
    for task in list_tasks():
        measures = task.card.partition("## What it measures\n\n")[2].partition("\n\n")[0]
        assert (f"### {task.name}\n" in card.text and measures in card.text) == (
            task.name in data.settings["tasks"]
        )


@pytest.mark.parametrize("streaming", [False, True])
def test_datasets_loads_the_same_rows(data, exported, streaming):
    for cell in data.cells:
        rows = datasets.load_dataset(str(exported), cell.task, split=str(cell.length), streaming=streaming)
        assert list(rows) == [
            row | {"file_sha256": cell.sha256, "canary": CANARY} for row in plain(cell.read())
        ]
        assert rows.remove_columns(["file_sha256", "canary"]).features == datasets.Features.from_arrow_schema(
            arrow.schema_of(cell.read())
        )


def test_answers_that_look_like_dates_and_large_seeds_keep_their_type(tmp_path):
    wording = {"needle": "It opens on 2024-01-05.", "question": "When does it open?", "answer": "2024-01-05"}
    data = generate(tmp_path / "d", tasks="niah_single_2", lengths=512, samples=1, seed=2**53 - 1, **wording)
    publish(data, export=tmp_path / "e", include_own_text=True)
    row = datasets.load_dataset(str(tmp_path / "e"), split="512")[0]
    assert (row["outputs"], row["seed"]) == (["2024-01-05"], 2**53 - 1)


def test_one_call_gives_a_dataset_of_all_rows_or_some(data, exported):
    assert isinstance(whole := load_dataset(data), datasets.Dataset) and list(whole) == plain(data)
    some = load_dataset(exported, "cwe", "8k")
    assert list(some) == plain(row for row in data if (row.task, row.length) == ("cwe", 8192))
    assert len(some.filter(lambda row: row["index"] > 0)) == 2
    with pytest.raises(InputError, match="did you mean 'cwe'"):
        load_dataset(data, "cwee")
    with pytest.raises(InputError, match="no rows at 4K: choose 2K or 8K"):
        load_dataset(data, lengths="4k")


def test_row_groups_are_bounded_by_rows_and_by_size(data, tmp_path):
    row = next(iter(data))
    long = replace(row, input="x" * 3_000_000)
    rows = [*[row] * 250, *[long] * 5, replace(row, input="y" * 9_000_000), row]
    arrow.write_parquet(tmp_path / "rows.parquet", rows)
    metadata = pq.read_metadata(tmp_path / "rows.parquet")
    groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
    assert [group.num_rows for group in groups] == [100, 100, 52, 2, 1, 1, 1]
    assert groups[0].column(0).has_offset_index
    assert list(arrow.read_parquet(tmp_path / "rows.parquet")) == rows


def test_the_command_in_the_card_gives_the_same_bytes(cli, tmp_path, monkeypatch):
    settings = {
        "seed": 7,
        "tokenizer": "o200k_base",
        "depths": (0, 33.3),
        "reserve": 0,
        "template": "-it's ``` $HOME `id`\n# 題\n{context}\n\n{question}",
        "knobs": {"vt": {"hops": 2}, "fwe": {"alpha": 1.5}},
        "questions_per_context": 2,
        "haystack": "noise",
    }
    data = generate(
        tmp_path / "first", tasks="vt,fwe,niah_single_2", lengths="1k,1500", samples=2, **settings
    )
    publish(data, export=tmp_path / "e", include_own_text=True)
    language, command = recipe_of(tmp_path / "e")
    monkeypatch.chdir(tmp_path)
    assert language == "sh" and cli(*shlex.split(command)[1:]).code == 0
    assert tree(tmp_path / "data") == tree(data.path)


def test_rows_sized_for_a_provider_get_a_python_recipe(tmp_path, monkeypatch):
    sized = {"sizing": {SizingKey("vt"): Sizing(1.2, 7)}, "extra_reserve": {2048: 100}}
    data = generate(tmp_path / "first", tasks="vt", lengths="1k,2k", samples=1, settings=Settings(**sized))
    publish(data, export=tmp_path / "e")
    language, program = recipe_of(tmp_path / "e")
    monkeypatch.chdir(tmp_path)
    exec(program, {})
    assert language == "python" and tree(tmp_path / "data") == tree(data.path)


def test_an_own_haystack_needs_an_explicit_request(cli, tmp_path):
    (book := tmp_path / "book.txt").write_text(" ".join(item["context"] for item in SQUAD))
    data = generate(tmp_path / "d", tasks="niah_single_2", lengths="1k", samples=1, haystack=book)
    refused = cli("publish", data.path, "--export", tmp_path / "e")
    assert refused.code == 2 and "--include-own-text" in refused.err and not (tmp_path / "e").exists()

    asked = ("publish", data.path, "--export", tmp_path / "e", "--include-own-text")
    assert "licence is unknown" in cli(*asked).err and "license: unknown" in card_of(tmp_path / "e")
    assert cli(*asked, "--license", "CC0-1.0", "--credit", "By <img src=x>\n# Ada").code == 0
    card = card_of(tmp_path / "e")
    assert "license: cc0-1.0" in card and "book.txt" in card and r"- By \<img src=x\> # Ada" in card


def test_questions_from_the_hub_are_credited_and_set_the_licence(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # the Hub's own datasets cannot be reached from a test
        patch.setattr(datasets, "load_dataset", lambda *names, **options: SQUAD)
        data = generate(tmp_path / "d", tasks="qa_1", lengths="1k", samples=2, seed=5150)
    publish(data, export=tmp_path / "e")
    card = card_of(tmp_path / "e")
    assert "license: cc-by-sa-4.0" in card and questions.HUB_SOURCES["SQuAD"][2] in card
    assert "HotpotQA (Yang" not in card.partition("## Task cards")[0]


def test_own_questions_are_named_and_uploaded_only_on_request(tmp_path, hub):
    (source := tmp_path / "towers.json").write_text(json.dumps(SQUAD))
    data = generate(tmp_path / "d", tasks="qa_1", lengths="1k", samples=2, qa_source=source)
    publish(data, export=tmp_path / "e", include_own_text=True)
    assert "come from `towers.json`" in card_of(tmp_path / "e")
    with pytest.raises(InputError, match="--include-own-text"):
        publish(tmp_path / "e", repo="ada/towers")
    assert hub.requests == []


def test_a_dataset_that_fails_verification_is_not_published(data, tmp_path, hub):
    broken = shutil.copytree(data.path, tmp_path / "broken")
    file = broken / "cwe/2048.jsonl"
    file.write_text(file.read_text().replace('"input": "', '"input": "one more ', 1))
    for where in ({"export": tmp_path / "e"}, {"repo": "ada/set"}):
        with pytest.raises(WorkError, match=r"nothing was published.*cwe/2048.jsonl"):
            publish(broken, **where)
    assert not (tmp_path / "e").exists() and hub.repos == {}


def test_a_file_changed_after_verification_is_still_caught(data, exported, tmp_path):
    source, folder = shutil.copytree(data.path, tmp_path / "d"), shutil.copytree(exported, tmp_path / "e")
    (source / "cwe/2048.jsonl").write_text("{}\n")
    with pytest.raises(InputError, match="was changed"):
        publish(source, export=folder)


def test_a_second_export_removes_only_its_own_stale_files(exported, smaller, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "e")
    (folder / "notes.md").write_text("mine")
    (folder / "niah_single_2" / "mine.csv").write_text("mine")
    publish(smaller, export=folder)
    publish(smaller, export=tmp_path / "fresh")
    assert tree(folder) == tree(tmp_path / "fresh") | {
        "notes.md": b"mine",
        "niah_single_2/mine.csv": b"mine",
    }
    assert not (folder / "cwe").exists()


def test_datasets_does_not_serve_an_earlier_export_from_its_cache(tmp_path):
    for seed in (1, 2):
        data = generate(tmp_path / str(seed), tasks="niah_single_1", lengths=512, samples=1, seed=seed)
        publish(data, export=tmp_path / "e")
        rows = datasets.load_dataset(str(tmp_path / "e"), "niah_single_1", split="512")
        assert rows[0]["input"] == next(iter(data)).input


def test_an_interrupted_export_resumes_without_verifying_or_converting_again(
    data, exported, tmp_path, monkeypatch
):
    written = []

    def full_disk_once(path, *rest):
        written.append(path.relative_to(tmp_path / "e").as_posix())
        if len(written) == 3:
            raise OSError(28, "No space left on device")
        return arrow.write_parquet(path, *rest)

    monkeypatch.setattr(hub_folder, "write_parquet", full_disk_once)
    with pytest.raises(WorkError, match="No space"):
        publish(data, export=tmp_path / "e")
    monkeypatch.setattr(publishing, "verify", None)
    publish(data, export=tmp_path / "e")
    assert len(written) == 5 and len(set(written)) == 4
    assert tree(tmp_path / "e") == tree(exported)


def test_an_edited_card_is_kept(data, exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "e")
    (folder / "README.md").write_text("my words")
    publish(data, export=folder)
    assert [path.read_text() for path in folder.glob("README.*.md")] == ["my words"]
    assert card_of(folder) == card_of(exported)


@pytest.mark.parametrize("damage", ["cut", "swapped", "missing"])
def test_verify_checks_the_parquet_files_and_a_new_export_mends_them(data, exported, tmp_path, damage):
    folder = shutil.copytree(exported, tmp_path / "e")
    assert verify(folder).ok
    file = folder / "cwe/2048.parquet"
    file.write_bytes((folder / "cwe/8192.parquet").read_bytes()[: 900 if damage == "cut" else None])
    if damage == "missing":
        file.unlink()
    (problem,) = verify(folder).problems
    assert "2048.parquet" in problem
    publish(data, export=folder)
    assert verify(folder).ok


def test_an_export_runs_like_its_dataset(cli, exported, tmp_path):
    assert cli("run", exported, "--model", "baseline/solver", "--out", tmp_path / "run").code == 0
    cells = json.loads(cli("score", tmp_path / "run", "--json").out)["cells"]
    assert [(cell["n"], cell["strict"]) for cell in cells] == [(3, 1.0)] * 4


def test_what_cannot_be_published_is_one_line(cli, data, tmp_path):
    (tmp_path / "used").mkdir()
    (tmp_path / "used/README.md").write_text("mine")
    shard = generate(tmp_path / "shard", tasks="vt", lengths="1k", samples=2, shard=(0, 2))
    for words, cause in [
        ((data.path,), "--repo"),
        ((data.path, "--export", tmp_path / "used"), "other work"),
        ((data.path, "--export", tmp_path / "used/README.md"), "is a file"),
        ((data.path, "--export", tmp_path / "used/README.md/under"), "cannot write"),
        ((data.path, "--export", data.path), "outside it"),
        ((data.path, "--export", tmp_path / "e", "--private"), "give --repo"),
        ((data.path, "--export", tmp_path / "e", "--license", "x\ny: z"), "identifiers"),
        ((data.path, "--repo", "no-owner"), "USER/NAME"),
        ((data.path, "--repo", "ada/set", "--revision", "a b"), "not a revision"),
        ((tmp_path / "nowhere", "--export", tmp_path / "e"), "manifest.json"),
        ((shard.path, "--export", tmp_path / "e"), "merge"),
    ]:
        result = cli("publish", *words)
        assert result.code == 2 and cause in result.err.splitlines()[-1], result.err
    assert (tmp_path / "used/README.md").read_text() == "mine"


@pytest.mark.parametrize("name", ["../precious.txt", "/tmp/x", ".git/config", "notes.md"])
def test_a_record_cannot_name_files_that_no_export_holds(data, exported, tmp_path, name):
    folder = shutil.copytree(exported, tmp_path / "e")
    (folder / "export.json").write_text(json.dumps({"format_version": 1, "files": {name: {}}}))
    with pytest.raises(InputError, match="no export holds"):
        publish(data, export=folder)


@given(st.data())
def test_a_damaged_record_or_parquet_file_is_read_or_refused(exported, tmp_path_factory, draws):
    path = tmp_path_factory.getbasetemp() / "damaged"
    for name, read in (("export.json", read_record), ("cwe/2048.parquet", arrow.read_parquet)):
        whole = (exported / name).read_bytes()
        at = draws.draw(st.integers(0, len(whole) - 1))
        path.write_bytes(
            whole[:at] + draws.draw(st.binary(max_size=4)) + whole[at + draws.draw(st.integers(0, 4)) :]
        )
        try:
            result = read(path)
            assert result.files if name == "export.json" else len(list(result)) <= 3
        except InputError as error:
            assert str(path) in str(error)


def test_only_our_own_unfinished_files_are_cleared_away(exported, data, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "e")
    ours, mine = folder / "cwe/.2048.parquet.0123abcd.partial", folder / "cwe/.notes.0123abcd.partial"
    for path in (ours, mine):
        path.write_text("half")
    publish(data, export=folder)
    assert (ours.exists(), mine.exists()) == (False, True)
