import math
from pathlib import Path

import pytest

from ruler_tasks.api.diagnosing import stretches
from ruler_tasks.diagnosis import tables
from ruler_tasks.diagnosis.record import read_diagnosis
from ruler_tasks.models import local

FROZEN = Path(__file__).parents[1] / "fixtures" / "format1" / "diagnosis" / "diagnosis.json"


def test_format_1_always_opens():
    text = tables.text(read_diagnosis(FROZEN))
    assert "2 × 30 layers × 3 KV heads × head size 64 × tokens × 4 bytes" in text
    assert "depth 50%" in text


@pytest.mark.parametrize("length", [128, 1000, 8192, 131_072])
def test_stretches_cover_every_position_once(length):
    found = stretches([math.log(2 if position < 64 else 8) for position in range(1, length)])
    assert [s.start for s in found] == [1, *(s.end for s in found[:-1])]
    assert (found[-1].end, len(found) <= 24) == (length, True)
    assert [s.perplexity for s in found] == [2] + [8] * (len(found) - 1)


def test_a_missing_extra_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    result = cli("diagnose", "--model", "some/model", "--out", tmp_path)
    assert (result.code, '".[local]"' in result.err) == (2, True)
