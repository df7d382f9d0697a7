"""Fuzz the readers of all stored files, and of lengths: a result or a clear error, never a traceback."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruler_tasks
from ruler_tasks import InputError, WorkError
from ruler_tasks.diagnosis import tables as diagnosis_tables
from ruler_tasks.diagnosis.record import read_diagnosis
from ruler_tasks.memory import tables as memory_tables
from ruler_tasks.memory.receipt import checksum, read_receipt
from ruler_tasks.util.lengths import format_length, parse_lengths

FORMAT_1 = Path(__file__).parent / "fixtures" / "format1"
GONE = object()
NUMBERS = [0, -1, 3, 0.5, 10**30, float("nan"), float("inf")]
TEXTS = ["", "x", "\ud800", "\x1b[2J", "[", "[1]", "../x", '{"given": 1, "chance": "x", "ratio": 0}']
ODD = [GONE, None, True, *NUMBERS, *TEXTS, [], [[]], [""], [0, 0], [-5, 10**9], {}, {"x": None}]


def places(value):
    """Each container and key in a JSON value. One item stands for a whole list."""
    keys = value if isinstance(value, dict) else range(len(value))[:1] if isinstance(value, list) else []
    for key in keys:
        yield value, key
        yield from places(value[key])


def damage(path, random, values=ODD):
    content = path.read_bytes()
    if random.random() < 0.2:
        start = random.randrange(len(content))
        end = start + random.choice([0, 1, 50, len(content)])
        path.write_bytes(content[:start] + random.randbytes(random.randrange(3)) + content[end:])
        return
    records = [json.loads(text) for text in (content.splitlines() if path.suffix == ".jsonl" else [content])]
    container, key = random.choice(list(places(random.choice(records))))
    container[key] = random.choice(values)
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


def show_receipt(path, turn):
    with suppress(ValueError):  # with a checksum that matches, `verify` reads on
        data = json.loads(path.read_bytes())
        path.write_text(json.dumps(data | {"checksum": checksum(data)}))
    shown = memory_tables.text(read_receipt(path)[0])
    return shown + str(ruler_tasks.verify(path)) if turn % 3 == 0 else shown


def show_diagnosis(path, turn):
    return diagnosis_tables.text(read_diagnosis(path))


@pytest.mark.parametrize(
    ("file", "show"),
    [("memory/budget-receipt.json", show_receipt), ("diagnosis/diagnosis.json", show_diagnosis)],
)
def test_a_damaged_record_is_refused_or_shown_as_plain_text(file, show, tmp_path):
    random, refused = Random(0), 0
    for turn in range(400):
        path = Path(shutil.copy(FORMAT_1 / file, tmp_path))
        damage(path, random, [*ODD, 10**400, 1e308])
        try:
            assert show(path, turn).replace("\n", "").isprintable()
        except InputError:
            refused += 1
    assert 200 < refused < 400


@settings(max_examples=300)
@given(st.text("0123456789kKmM_,;. -e٤\n", max_size=30) | st.text())
def test_any_text_is_lengths_or_refused(text):
    with suppress(InputError):
        lengths = parse_lengths(text)
        assert parse_lengths([format_length(length).replace(",", "") for length in lengths]) == lengths
