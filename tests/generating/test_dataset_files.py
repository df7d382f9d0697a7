import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest
from counting import rows_in, tree

import ruler_tasks
from ruler_tasks import InputError
from ruler_tasks.cli import main
from ruler_tasks.generators.rows import RowMaker
from ruler_tasks.util.files import read_records

SMALL = ["--tasks", "niah_single_2,vt,cwe", "--lengths", "1k,2k", "--samples", 5]


@pytest.fixture(scope="module")
def whole_dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole") / "data"
    assert main(["generate", *map(str, SMALL), "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def data(whole_dataset, tmp_path):
    return shutil.copytree(whole_dataset, tmp_path / "data")


def rewrite(data, name, change):
    """Edit a file's rows and its hash, as a careless tool might, so that only a real check can object."""
    rows = rows_in(data / name)
    change(rows)
    (data / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    manifest = json.loads((data / "manifest.json").read_text())
    for file in manifest["files"]:
        file["sha256"] = hashlib.sha256((data / file["path"]).read_bytes()).hexdigest()
    (data / "manifest.json").write_text(json.dumps(manifest))


def test_layout_and_columns(data):
    assert set(tree(data)) == {
        "manifest.json",
        *(os.path.join(task, f"{n}.jsonl") for task in ("niah_single_2", "vt", "cwe") for n in (1024, 2048)),  # noqa: PTH118
    }
    rows = [row for path in data.glob("*/*.jsonl") for row in rows_in(path)]
    assert len({row["id"] for row in rows}) == 30
    assert len({tuple((name, type(value)) for name, value in row.items()) for row in rows}) == 1
    assert all(isinstance(depth, float) for row in rows for depth in row["depths"])


def test_a_grid_has_samples_rows_at_each_depth(tmp_path):
    data = ruler_tasks.generate(
        tmp_path, tasks=["niah_single_1"], lengths="4k", samples=2, depths=[0, 50, 100]
    )
    assert [round(row.depths[0]) for row in data] == [0, 50, 100, 0, 50, 100]


def test_a_row_does_not_depend_on_the_number_of_rows_or_other_cells(data, tmp_path):
    ruler_tasks.generate(tmp_path / "more", tasks="vt", lengths=2048, samples=500)
    assert rows_in(tmp_path / "more/vt/2048.jsonl")[:5] == rows_in(data / "vt/2048.jsonl")


def test_workers_an_empty_home_and_no_network_give_the_same_bytes(data, tmp_path):
    # A proxy that nothing listens on: any download would fail.
    closed = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), "http://127.0.0.1:9")
    home = dict.fromkeys(("HOME", "TMPDIR"), str(tmp_path))
    env = {"PATH": os.environ["PATH"], "PYTHONHASHSEED": "7", **home, **closed}
    words = [sys.executable, "-m", "ruler_tasks", "generate", *SMALL, "--workers", 2, "--out", "two"]
    subprocess.run(list(map(str, words)), check=True, cwd=tmp_path, env=env)
    assert tree(tmp_path / "two") == tree(data)


def test_verify_passes_a_whole_dataset(data, cli):
    result = cli("verify", data, "--workers", 2)
    assert (result.code, result.out[:11]) == (0, "OK: 30 rows") and "30 solved again" in result.out


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "niah_single_2",
            lambda rows: rows[2].update(outputs=["1234567"]),
            "line 3: the text gives the answer",
        ),
        ("vt", lambda rows: rows[0]["outputs"].pop(), "line 1: the text gives the answer"),
        ("cwe", lambda rows: rows[1].update(input=rows[1]["input"] + " more"), "line 2: the input has"),
        ("cwe", lambda rows: rows[1].update(reserve=1), "line 2: the input has"),
        ("cwe", lambda rows: rows.pop(), "has 4 whole rows"),
        ("vt", lambda rows: rows[3].update(id=rows[0]["id"]), "used twice"),
        ("vt", lambda rows: rows.reverse(), "out of place"),
        ("vt", lambda rows: rows[4].pop("outputs"), "line 5: outputs"),
        ("vt", lambda rows: rows[4].update(meta="[1"), "line 5: meta"),
        ("vt", lambda rows: rows[4].update(question_span=[5, 10**7]), "line 5: a span"),
    ],
)
def test_verify_does_not_rely_on_the_hashes(name, change, message, data, cli):
    rewrite(data, f"{name}/1024.jsonl", change)
    result = cli("verify", data)
    assert result.code == 1 and message in result.out and "SHA-256" not in result.out


def test_verify_notices_cut_missing_and_foreign_files(data, cli):
    (data / "vt/1024.jsonl").write_bytes((data / "vt/1024.jsonl").read_bytes()[:-200])
    (data / "cwe/2048.jsonl").rename(data / "cwe/4096.jsonl")
    result = cli("verify", data)
    assert result.code == 1
    for message in (
        "line 5: not a whole",
        "SHA-256",
        "cwe/2048.jsonl: missing",
        "4096.jsonl: not in the manifest",
    ):
        assert message in result.out


def test_a_dataset_carries_the_users_tokenizer(start_token_tokenizer, tmp_path, monkeypatch):
    monkeypatch.chdir(os.path.dirname(start_token_tokenizer))  # noqa: PTH120
    data = ruler_tasks.generate(
        tmp_path / "data", tasks="vt", lengths="2k", samples=2, tokenizer="tokenizer.json"
    )
    monkeypatch.chdir(tmp_path)
    assert ruler_tasks.verify(data).solved == 2 and ruler_tasks.verify(data).ok


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tasks", "niah_singel_1"], "did you mean 'niah_single_1'"),
        (["--suite", "hrad"], "did you mean 'hard'"),
        (["--tokenizer", "cl100"], "did you mean 'cl100k_base'"),
        (["--tokenizer", "./none.json"], "no tokenizer at"),
        (["--lengths", "64m"], "33,554,432"),
        (["--lengths", "auto"], "--claimed"),
        (["--samples", 0], "--samples"),
        (["--samples", 10**9], "1,000,000"),
        (["--samples", 10**6, "--lengths", "16m"], "GB free"),
        (["--depths", "0,101"], "0 to 100"),
        (["--depths", "nan"], "0 to 100"),
        (["--seed", 2**60], "seed"),
        (["--reserve", 5000], "minimum length"),
        (["--shard", "2/2"], "count from 0"),
        (["--workers", 0], "--workers"),
        (["--template", "{context}"], "{question}"),
        (["--needle", "It is {value}."], "--question"),
        (["--tasks", "cwe", "--haystack", "notes"], "does not apply"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(flags, message, cli, tmp_path):
    result = cli("generate", "--lengths", "4k", *flags, "--out", tmp_path / "out")
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1) and message in result.err
    assert not (tmp_path / "out").exists()


def test_other_work_is_never_overwritten(data, cli, tmp_path):
    before = tree(tmp_path)
    assert "seed (0, not 1)" in cli("generate", *SMALL, "--seed", 1, "--out", data).err
    assert cli("generate", *SMALL, "--out", tmp_path).code == 2
    assert cli("generate", *SMALL, "--out", data / "manifest.json").code == 2
    assert cli("generate", *SMALL, "--out", data).code == 0
    assert tree(tmp_path) == before


@pytest.mark.parametrize("error", [RuntimeError("boom"), OSError(28, "No space left on device")])
def test_a_failure_leaves_no_partial_file_and_the_same_command_finishes(
    error, data, cli, tmp_path, monkeypatch
):
    real = RowMaker._line

    def failing(self, index, *rest):
        if (self.task.name, index) == ("cwe", 3):
            raise error
        return real(self, index, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(RowMaker, "_line", failing)
        assert cli("generate", *SMALL, "--out", tmp_path / "again").code == 1
    left = tree(tmp_path / "again")
    assert left.pop(".unfinished.json") and left and left.items() < tree(data).items()
    assert cli("verify", tmp_path / "again").code == 2
    assert cli("generate", *SMALL, "--out", tmp_path / "again").code == 0
    assert tree(tmp_path / "again") == tree(data)


def test_help_imports_nothing_heavy(tmp_path):
    code = (
        "import sys; from ruler_tasks.cli import COMMANDS, build_parser; build_parser(list(COMMANDS));"
        "print(*{'numpy', 'litellm', 'datasets', 'pydantic', 'matplotlib', 'tiktoken'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b""


def test_records_are_read_up_to_a_torn_end_and_a_fault_names_its_line_and_field(tmp_path):
    @dataclass
    class Reply:
        text: str

    path = tmp_path / "replies.jsonl"
    path.write_text('{"text": "\\ud83d"}\n\n{"text": "b"}\n{"te')
    assert list(read_records(Reply, path, skip_torn_end=True)) == [Reply("\ud83d"), Reply("b")]
    for last, fault in [('{"te\n', "not a whole JSON object"), ('{"text": 1}\n', "text: input should be")]:
        path.write_text('{"text": "a"}\n\n' + last)
        with pytest.raises(InputError, match=f"replies.jsonl, line 3: {fault}"):
            list(read_records(Reply, path, skip_torn_end=True))
