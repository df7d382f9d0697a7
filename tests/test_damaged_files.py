"""Fuzz the readers of datasets, runs and lengths: a result or a clear error, never a traceback."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruler_tasks
from ruler_tasks import InputError, WorkError
from ruler_tasks.util.lengths import format_length, parse_lengths

FORMAT_1 = Path(__file__).parent / "fixtures" / "format1"
GONE = object()
ODD = [
    GONE,
    None,
    True,
    0,
    -1,
    0.5,
    10**30,
    float("nan"),
    float("inf"),
    "",
    "x",
    "\ud800",
    "[",
    "[1]",
    "../x",
]
ODD += [[], [[]], [""], [0, 0], [-5, 10**9], {}, {"x": None}, '{"given": 1, "chance": "x", "ratio": 0}']


def places(value):
    """Each container and key in a JSON value. One item stands for a whole list."""
    keys = value if isinstance(value, dict) else range(len(value))[:1] if isinstance(value, list) else []
    for key in keys:
        yield value, key
        yield from places(value[key])


def damage(path, random):
    content = path.read_bytes()
    if random.random() < 0.2:
        start = random.randrange(len(content))
        end = start + random.choice([0, 1, 50, len(content)])
        path.write_bytes(content[:start] + random.randbytes(random.randrange(3)) + content[end:])
        return
    records = [json.loads(text) for text in (content.splitlines() if path.suffix == ".jsonl" else [content])]
    container, key = random.choice(list(places(random.choice(records))))
    container[key] = random.choice(ODD)
    if container[key] is GONE:
        del container[key]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def use_dataset(folder):
    yield lambda: str(ruler_tasks.verify(folder))
    yield lambda: str(ruler_tasks.audit(folder, readers="solver,window-256"))
    yield lambda: str(ruler_tasks.score(ruler_tasks.run(folder, "baseline/solver", folder.parent / "run")))


def use_run(folder):
    yield lambda: json.dumps(ruler_tasks.score(folder).to_json(), allow_nan=False)
    yield lambda: str(ruler_tasks.score(folder, rule="margin")).encode()
    yield lambda: str(ruler_tasks.compare([folder, FORMAT_1 / "run"])).encode()


FILES = ["dataset/manifest.json", "dataset/absent/640.jsonl", "run/run.json", "run/predictions.jsonl"]
FILES += ["probe/run.json", "probe/predictions.jsonl"]


@pytest.mark.parametrize("file", FILES)
@settings(max_examples=40)
@given(random=st.randoms(use_true_random=True))
def test_a_damaged_file_is_read_or_refused(file, random, tmp_path_factory):
    kind, scratch = file.partition("/")[0], tmp_path_factory.mktemp("damaged")
    folder = shutil.copytree(FORMAT_1 / kind, scratch / kind)
    damage(scratch / file, random)
    for use in (use_dataset if kind == "dataset" else use_run)(folder):
        with suppress(InputError, WorkError):
            assert use()


@settings(max_examples=300)
@given(st.text("0123456789kKmM_,;. -e٤\n", max_size=30) | st.text())
def test_any_text_is_lengths_or_refused(text):
    with suppress(InputError):
        lengths = parse_lengths(text)
        assert parse_lengths([format_length(length).replace(",", "") for length in lengths]) == lengths
