"""One option means one thing: as a flag, in a file, and in every call."""

import json
import resource
from dataclasses import fields

import pytest

import ruler_tasks
from ruler_tasks import InputError, Settings, compare, evaluate, generate, run, score
from ruler_tasks.cli import COMMANDS, build_parser
from ruler_tasks.cli.flags import given
from ruler_tasks.options.table import MEASURING, Options, options_from

ROWS = {"tasks": "niah_single_1", "lengths": "1k", "samples": 2}
SOLVER = "baseline/solver"


@pytest.fixture
def data(tmp_path):
    return generate(tmp_path / "data", **ROWS)


def test_one_field_gives_an_option_its_flag_its_key_and_its_keyword(cli, tmp_path):
    flags = {flag.key for command in COMMANDS.values() for flag in command.flags}
    assert {field.name for field in fields(Options)} - flags == {"chosen"}
    (tmp_path / "e.yaml").write_text("question-position: after\nseed: 0")
    parsed = build_parser(words := ["eval", "--config", str(tmp_path / "e.yaml"), "--model", "m"]).parse_args(
        words
    )
    options = options_from(given(parsed), *MEASURING)
    assert options.given(*MEASURING) == {
        "question_position": "after",
        "seed": 0,
    }  # choices, though at defaults


def test_keywords_take_what_flags_take(data, tmp_path):
    result = run(data, SOLVER, tmp_path / "a", claimed="128k", max_tokens="1k", shard="0/2", retries="1")
    assert (result.header.claimed, result.header.settings["max_tokens"]) == (131072, 1024)
    assert result.header.shard == (0, 2)
    assert score(result, threshold="85%", claimed="1m").threshold == 0.85
    auto = generate(tmp_path / "b", tasks="vt", lengths="auto", claimed="2k", samples="1", knobs="vt.hops=2")
    assert (auto.settings["lengths"], auto.settings["knobs"]) == ([1024, 2048], {"vt": {"hops": 2}})


@pytest.mark.parametrize("depths", ["50", 50, [50], ("50%",), "50,"])
def test_a_depth_is_a_number_however_it_is_given(tmp_path, depths):
    assert generate(tmp_path / "a", **ROWS, depths=depths).settings["depths"] == [50]
    assert generate(tmp_path / "b", **ROWS, settings=Settings(depths=depths)).settings["depths"] == [50]


def test_evaluate_takes_settings_and_loads_its_model_once(tmp_path, monkeypatch):
    from ruler_tasks.models import model

    made, init = [], model.Model.__init__
    monkeypatch.setattr(model.Model, "__init__", lambda *given: made.append(1) or init(*given))
    result = evaluate(SOLVER, tmp_path, **ROWS, settings=Settings(seed=4, reserve=200), seed=5)
    assert (result.run.header.dataset["seed"], result.run.header.dataset["reserve"], made) == (5, 200, [1])


def test_paths_mean_the_same_everywhere(data, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    evaluate(SOLVER, "~/x", **ROWS)
    assert ruler_tasks.report("~/x", "~/x.html") == tmp_path / "home" / "x.html"
    for call in (lambda out: run(data, SOLVER, out), lambda out: ruler_tasks.probe(SOLVER, out, **ROWS)):
        with pytest.raises(InputError, match="only for datasets"):
            call("memory://b/r")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "home"]


def test_compare_applies_its_options_to_a_finished_score(data, tmp_path):
    answers = iter([next(iter(data)).outputs[0], "no"])
    half = score(run(data, lambda prompt: next(answers), tmp_path / "run"), claimed="8k")
    assert compare([half]).entries[0].verdict.rule_length.length is None
    [entry] = compare([half], threshold=0.5).entries
    assert (entry.verdict.rule_length.length, entry.verdict.claimed) == (1024, 8192)


def test_a_run_from_before_an_option_existed_resumes_at_its_default(data, tmp_path):
    path = run(data, SOLVER, tmp_path / "run").path / "run.json"
    header = json.loads(path.read_text())
    del header["settings"]["question_position"], header["dataset"]["questions_per_context"]
    path.write_text(json.dumps(header))
    with pytest.raises(InputError, match='question_position was "after" and is now "both"'):
        run(data, SOLVER, path.parent, question_position="both")
    assert len(run(data, SOLVER, path.parent).predictions) == 2


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("e.yaml", "model: m\nmax-cost:\n", "line 2: max-cost has no value"),
        ("e.yaml", "eval:\n  price:\n", "line 2: price has no value"),
        ("e.yaml", "max-cost: ''", "is not a number"),
        ("e.toml", "a = 1\n" * 50_000, "over 200,000 bytes"),
    ],
    ids=lambda value: value[:16],
)
def test_a_blank_or_enormous_setting_is_refused(cli, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    result = cli("eval", "--config", tmp_path / name)
    assert result.code == 2 and cause in result.err


def test_a_kill_during_the_first_write_leaves_the_folder_usable(tmp_path):
    (tmp_path / "..unfinished.json.0a1b2c3d.partial").write_text('{"form')
    assert len(generate(tmp_path, **ROWS)) == 2
    assert not list(tmp_path.glob(".*"))


def test_a_full_disk_names_the_file(cli, tmp_path):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
    try:
        result = cli("generate", "--tasks", "vt", "--lengths", "8k", "--out", tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert result.code == 1 and f"{tmp_path}/vt/8192.jsonl" in result.err and "free some space" in result.err
