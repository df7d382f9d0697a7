"""The real `huggingface_hub` client against a loopback server."""

import json

import pytest
from counting import tree
from fake_hub import FINE, READ, STRANGER, WRITE, RefusalError
from hypothesis import given
from hypothesis import strategies as st

from ruler_tasks import InputError, WorkError, generate, load_dataset, open_dataset, publish, verify
from ruler_tasks.formats.hub import parse_repo
from ruler_tasks.hub import publishing, upload


def commits(hub):
    return sum("/commit/" in path for _, path in hub.requests)


def refuse(hub, status, when, message="refused"):
    def before(method, path):
        if when(method, path):
            raise RefusalError(status, message)

    hub.before = before


def test_the_upload_holds_the_same_files_as_the_export(cli, hub, data, exported, tmp_path):
    result = cli("publish", data.path, "--repo", "ada/set")
    repo = hub.repos["ada/set"]
    assert (
        result.code == 0
        and f"{hub.url}/datasets/ada/set" in result.out
        and repo.branches["main"] in result.out
    )
    assert hub.files("ada/set") == tree(exported) and not repo.private
    assert all(blob.lfs for name, blob in repo.tree().items() if name.endswith((".jsonl", ".parquet")))
    assert any(path.endswith("/2") for _, path in hub.requests), "no file went in several parts"
    assert not list((tmp_path / "assets").rglob("*.parquet"))


def test_publishing_again_sends_nothing(hub, data):
    first = publish(data, repo="ada/set")
    sent, made = len(hub.uploads), commits(hub)
    assert publish(data, repo="ada/set") == first
    assert (len(hub.uploads), commits(hub)) == (sent, made)


def test_a_second_publish_is_one_commit_that_removes_only_our_stale_files(
    hub, data, smaller, tmp_path, caplog
):
    publish(data, repo="ada/set")
    hub.put("ada/set", "cwe/notes.txt", b"mine")
    sent, made = len(hub.uploads), commits(hub)
    publish(smaller, repo="ada/set")
    publish(smaller, export=tmp_path / "e")
    assert hub.files("ada/set") == tree(tmp_path / "e") | {"cwe/notes.txt": b"mine"}
    assert (len(hub.uploads) - sent, commits(hub) - made) == (2, 1)
    assert "by hand" not in caplog.text


def test_a_card_written_by_hand_is_kept(hub, smaller, caplog):
    hub.create("ada/set")
    hub.put("ada/set", "README.md", b"mine")
    publish(smaller, repo="ada/set")
    [kept] = [name for name, content in hub.files("ada/set").items() if content == b"mine"]
    assert kept != "README.md" and kept in caplog.text
    publish(smaller, repo="ada/set")
    assert hub.files("ada/set")[kept] == b"mine"


def test_a_file_that_no_publish_wrote_is_not_replaced(hub, smaller):
    hub.create("ada/set")
    hub.put("ada/set", "manifest.json", b"mine")
    before = hub.files("ada/set")
    with pytest.raises(InputError, match=r"holds other work \(manifest.json\)"):
        publish(smaller, repo="ada/set")
    assert hub.files("ada/set") == before


def test_a_broken_upload_shows_nothing_and_resumes(cli, hub, data, exported, monkeypatch):
    monkeypatch.setattr(upload, "_AT_ONCE", 1)
    refuse(hub, 400, lambda method, path: method == "PUT" and len(hub.uploads) == 3, f"bad {WRITE}")
    broken = cli("publish", data.path, "--repo", "ada/set")
    assert broken.code == 1 and "the same command continues" in broken.err.splitlines()[-1]
    assert WRITE not in broken.err and "secret-signature" not in broken.err
    assert list(hub.files("ada/set")) == [".gitattributes"]

    refuse(hub, 400, lambda method, path: False)
    monkeypatch.setattr(publishing, "verify", None)
    assert cli("publish", data.path, "--repo", "ada/set").code == 0
    assert hub.files("ada/set") == tree(exported)
    assert len(hub.uploads) == len(set(hub.uploads)) == 8


@pytest.mark.parametrize("limit", [{"COMMIT_FILES": 3}, {"COMMIT_BYTES": 60_000}])
def test_commits_stay_within_limits_and_a_stop_between_them_leaves_no_stale_file(
    hub, data, smaller, exported, monkeypatch, tmp_path, limit
):
    hub.heeds_attributes = False  # so JSONL travels inside the commits
    monkeypatch.setattr(upload, *limit.popitem())
    publish(data, repo="ada/whole")
    assert commits(hub) > 2 and hub.files("ada/whole") == tree(exported)

    stop = commits(hub) + 3
    refuse(hub, 400, lambda method, path: "/commit/" in path and commits(hub) == stop)
    with pytest.raises(WorkError):
        publish(data, repo="ada/set")
    assert "cwe/2048.jsonl" in hub.files("ada/set") and "README.md" not in hub.files("ada/set")
    publish(smaller, repo="ada/set")
    publish(smaller, export=tmp_path / "e")
    assert hub.files("ada/set") == tree(tmp_path / "e")


def test_someone_elses_commit_is_not_overwritten(hub, smaller):
    hub.before = lambda method, path: method == "PUT" and hub.put("ada/set", "theirs.txt", b"x")
    with pytest.raises(WorkError, match="someone else"):
        publish(smaller, repo="ada/set")


def test_a_private_repository_is_read_only_with_a_token(hub, smaller, monkeypatch):
    publish(smaller, repo="ada/set", private=True)
    assert hub.repos["ada/set"].private and len(open_dataset("hf:ada/set")) == 6
    publish(smaller, repo="ada/other", private=True)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(InputError, match="if it is private"):
        open_dataset("hf:ada/other")


def test_private_is_refused_for_a_repository_that_is_public(hub, smaller):
    hub.create("ada/set")
    with pytest.raises(InputError, match="exists and is public"):
        publish(smaller, repo="ada/set", private=True)
    assert hub.uploads == [] and commits(hub) == 0


def test_revisions_hold_their_own_rows(hub, data, smaller):
    first = publish(data, repo="ada/set")
    second = publish(smaller, repo="ada/set", revision="small/v2")
    assert second.location.endswith("/tree/small%2Fv2")
    assert list(open_dataset("hf:ada/set")) == list(data)
    assert list(open_dataset("hf:ada/set@small/v2")) == list(smaller)
    opened = open_dataset("hf:ada/set")
    publish(smaller, repo="ada/set")
    assert list(opened) == list(open_dataset(f"hf:ada/set@{first.commit}")) == list(data)
    assert verify(opened).rows == 12


@pytest.mark.parametrize(
    ("token", "existing", "cause"),
    [
        (None, False, "no Hugging Face token"),
        ("hf_revoked0123456789", False, "does not accept your token"),
        (READ, False, "may only read"),
        (STRANGER, False, "may not write to ada/set"),
        (FINE, False, "may not write to ada/set"),
        (FINE, True, "may not write to ada/set"),
    ],
)
def test_a_missing_token_or_permission_is_one_line(cli, hub, smaller, monkeypatch, token, existing, cause):
    monkeypatch.setenv("HF_TOKEN", token or "")
    if existing:
        hub.create("ada/set")
    result = cli("publish", smaller.path, "--repo", "ada/set")
    (line,) = result.err.splitlines()
    assert result.code == 2 and cause in line and "hf_" not in line


def test_run_verify_and_load_take_a_repository(cli, hub, data, tmp_path):
    publish(data, repo="ada/set")
    hub.requests.clear()
    assert load_dataset("hf:ada/set", "cwe", "2k")["id"] == [row.id for row in data.cells[0].read()]
    fetched = [
        path.split("/", 6)[-1] for method, path in hub.requests if method == "GET" and "resolve" in path
    ]
    assert fetched == ["manifest.json", "cwe/2048.jsonl"]

    assert cli("run", "hf:ada/set", "--model", "baseline/solver", "--out", tmp_path / "run").code == 0
    assert json.loads(cli("score", tmp_path / "run", "--json").out)["rule_length"]["length"] == 8192
    assert cli("verify", "hf:ada/set").out.startswith("OK: 12 rows")


def test_an_own_tokenizer_travels_with_the_dataset(hub, tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(file := str(tmp_path / "mine.json"))
    publish(generate(tmp_path / "d", tasks="vt", lengths="1k", samples=1, tokenizer=file), repo="ada/set")
    (tmp_path / "mine.json").unlink()
    assert verify("hf:ada/set").ok


def test_a_repository_that_is_missing_foreign_or_changed_is_said_so(cli, hub, smaller, tmp_path):
    publish(smaller, repo="ada/set")
    hub.put("ada/set", "niah_single_2/1024.jsonl", (smaller.path / "niah_single_2/2048.jsonl").read_bytes())
    hub.create("ada/empty")
    for name, cause in {
        "ada/nothing": "has no dataset",
        "ada/empty": "has no manifest.json",
        "ada/set@v9": "no such revision",
        "ada/set": "not the file that its manifest lists",
    }.items():
        result = cli("run", f"hf:{name}", "--model", "baseline/solver", "--out", tmp_path / "run")
        assert result.code == 2 and cause in result.err.splitlines()[-1]
    assert "SHA-256 differs" in cli("verify", "hf:ada/set").out


@given(st.text("ab/@.-_: \\\n", max_size=12))
def test_a_repository_name_is_one_that_the_client_takes_or_is_refused(text):
    from huggingface_hub.utils import validate_repo_id

    try:
        repo, _ = parse_repo(f"hf:a{text}b")
    except InputError:
        return
    validate_repo_id(repo)
