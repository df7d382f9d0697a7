import json
import re

import pytest
from counting import BUNDLED, assert_exact, recount
from hypothesis import given
from hypothesis import strategies as st

from ruler_tasks import InputError, Row, Settings
from ruler_tasks.generators.registry import select_tasks
from ruler_tasks.generators.rows import RowMaker, make_row, make_rows, minimum_length
from ruler_tasks.generators.settings import Sizing
from ruler_tasks.generators.sizing_key import SizingKey
from ruler_tasks.generators.tokenizer import load_tokenizer
from ruler_tasks.generators.versions import settings_record
from ruler_tasks.util.lengths import auto_lengths, format_length, parse_length, parse_lengths
from ruler_tasks.util.textfiles import parse_record

CORE = select_tasks(suite="core")
SYNTHETIC = CORE + select_tasks(suite="hard")
FRONTIER = select_tasks(suite="frontier")


@pytest.mark.parametrize(
    ("name", "tasks"),
    [
        *((name, SYNTHETIC + FRONTIER) for name in ("cl100k_base", "o200k_base", "p50k_base", "anthropic")),
        ("deepseek", SYNTHETIC),
        ("start_token", FRONTIER),
        ("spanning", FRONTIER),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_every_task_is_exact_from_its_minimum(name, tasks, request):
    tokenizer = name
    if name in ("start_token", "spanning"):
        tokenizer = request.getfixturevalue(f"{name}_tokenizer")
    elif not name.endswith("base"):
        tokenizer = str(BUNDLED / f"{name}_tokenizer.json")
        if not (BUNDLED / tokenizer).exists():
            pytest.skip("this litellm does not carry that tokenizer")
    settings = Settings(tokenizer=tokenizer)
    for task in tasks:
        least = minimum_length(task, settings)
        RowMaker(task, least, settings).check_length()
        for length in [least] if task in FRONTIER else [least, least + 1, 4096]:
            for row in make_rows(task, length, range(3), settings):
                assert_exact(row, tokenizer)


@pytest.mark.parametrize(
    ("tasks", "shortest"), [(SYNTHETIC, 1400), (FRONTIER, 2600)], ids=["hard", "frontier"]
)
@given(data=st.data(), index=st.integers(0, 10**6), reserve=st.sampled_from([None, 0, 77]))
def test_any_length_and_index_is_exact(tasks, shortest, data, index, reserve):
    task, length = data.draw(st.sampled_from(tasks)), data.draw(st.integers(shortest, 9000))
    row = make_row(task, length, index, Settings(reserve=reserve))
    assert_exact(row)
    assert reserve in (None, row.reserve)


@pytest.mark.parametrize(("task", "length"), [*((task, 131_072) for task in CORE), ("vt_chains", 1_100_003)])
def test_long_rows_are_exact(task, length):
    assert_exact(make_row(task, length, 1, Settings()))


@pytest.mark.parametrize("task", ["niah_single_2", "cwe", "ledger"])
def test_a_row_is_the_same_when_it_is_rendered_in_chunks(task, monkeypatch):
    whole = make_row(task, 16_384, 0, Settings())
    monkeypatch.setattr("ruler_tasks.generators.pool._CHUNK", 300)
    assert make_row(task, 16_384, 0, Settings()) == whole
    line = b"".join(next(RowMaker(task, 16_384, Settings()).lines([0])))
    assert Row(**json.loads(line)).question == whole.question  # its span rests on the count of characters


def test_a_start_token_is_neither_counted_nor_written(start_token_tokenizer):
    for task in CORE:
        row = make_row(task, 4096, 0, Settings(tokenizer=start_token_tokenizer))
        assert_exact(row, start_token_tokenizer)
        assert "<s>" not in row.input and "\ufffd" not in row.input


def test_counts_that_do_not_add_up_fall_back_to_real_encoding(spanning_tokenizer):
    assert not load_tokenizer(spanning_tokenizer).splits_at_spaces()
    for task in SYNTHETIC:
        for row in make_rows(task, 4500, range(2), Settings(tokenizer=spanning_tokenizer)):
            assert_exact(row, spanning_tokenizer)


def test_a_long_text_counts_the_same_in_stretches(start_token_tokenizer, monkeypatch):
    text = make_row("niah_single_3", 16_384, 0, Settings()).input
    monkeypatch.setattr("ruler_tasks.generators.tokenizer._STRETCH", 5000)
    assert load_tokenizer(start_token_tokenizer).count(text) == recount(text, start_token_tokenizer)


@pytest.mark.parametrize("task", SYNTHETIC)
def test_short_lengths_work_or_name_a_minimum_that_does(task, cli, tmp_path):
    for length in (1, 64, 512, 2048):
        result = cli(
            "generate", "--tasks", task, "--lengths", length, "--samples", 2, "--out", tmp_path / str(length)
        )
        if result.code:
            least = int(re.search(r"minimum length is (\d+)", result.err)[1])
            assert (result.code, length < least <= 2048) == (2, True)
            assert not (tmp_path / str(length)).exists()
            assert_exact(make_row(task, least, 0, Settings()))
        else:
            assert cli("verify", tmp_path / str(length)).code == 0


@pytest.mark.parametrize("task", ["niah_multikey_3", "niah_multiquery", "vt", "gather", "kv"])
def test_rows_that_share_a_context_share_a_prefix_and_stay_exact(task):
    settings = Settings(questions_per_context=3)
    rows = list(make_rows(task, 6000, range(6), settings))
    for row in rows:
        assert_exact(row)
    assert (
        len({row.input[: row.context_span[1]] for row in rows}) == len({row.context_id for row in rows}) == 2
    )
    assert len({row.question for row in rows}) == 6
    assert make_row(task, 6000, 4, settings) == rows[4]


def test_a_calibrated_row_says_how_it_was_sized():
    row = make_row("vt", 8192, 0, Settings(sizing={SizingKey("vt"): Sizing(1.25, 10)}, reserve=182))
    assert (row.length, recount(row.input), row.input_tokens, row.details["ratio"]) == (
        8192,
        6400,
        6400,
        1.25,
    )


@pytest.mark.parametrize(
    ("text", "length", "shown"),
    [("128k", 131_072, "128K"), ("128000", 128_000, "128,000"), ("128_000", 128_000, "128,000"),
     ("1M", 1_048_576, "1M"), (" 1.5K ", 1536, "1,536")],
)  # fmt: skip
def test_lengths_as_people_write_them(text, length, shown):
    assert (parse_length(text), format_length(length)) == (length, shown)


@pytest.mark.parametrize(
    "text", ["", "0", "-4k", "4kb", "1e5", "128.000", "128,000", "1.3k", "9" * 400, "٤k"]
)
def test_what_is_not_a_length_is_refused(text):
    with pytest.raises(InputError):
        parse_lengths(text)


def test_auto_lengths_end_at_the_window():
    assert auto_lengths(128_000) == [4096, 8192, 16_384, 32_768, 65_536, 128_000]
    assert auto_lengths(8192) == [1024, 2048, 4096, 8192]


def test_sizings_are_stored_under_the_names_that_every_release_reads():
    keys = [SizingKey("vt"), SizingKey("vt", 4096), SizingKey("vt", 4096, 0)]
    sizing = {key: Sizing(1.1, number) for number, key in enumerate(keys)}
    stored = settings_record(Settings(sizing=sizing), ["vt"])
    assert list(stored["sizing"]) == ["vt", "vt@4096", "vt@4096#0"]
    assert parse_record(Settings, stored, "run.json").sizing == sizing
    with pytest.raises(InputError, match=r"run\.json: sizing: 'vt#1' is not TASK"):
        parse_record(Settings, {"sizing": {"vt#1": {"ratio": 1}}}, "run.json")
