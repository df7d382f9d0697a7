"""Time msgspec against pydantic at reading a run's replies, which is the one job that msgspec is kept for.

python benchmarks/records.py
"""

import tempfile
import time
from pathlib import Path

from pydantic import TypeAdapter

from ruler_tasks import generate, run
from ruler_tasks.formats.runs import PREDICTIONS, Prediction
from ruler_tasks.util.files import read_records

LINES = 100_000


def with_pydantic(kind, path):
    parse = TypeAdapter(kind).validate_json
    with path.open(encoding="utf-8") as file:
        yield from map(parse, file)


def seconds(read, path):
    start = time.process_time()
    assert sum(1 for _ in read(Prediction, path)) == LINES
    return time.process_time() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        data = generate(Path(folder, "data"), tasks="niah_single_2,vt", lengths="1k", samples=50)
        path = run(data, "baseline/solver", Path(folder, "run")).path / PREDICTIONS
        path.write_bytes(path.read_bytes() * (LINES // len(data)))
        ours, other = (min(seconds(read, path) for _ in range(3)) for read in (read_records, with_pydantic))
    print(
        f"{LINES:,} replies: msgspec {ours:.2f} s, pydantic {other:.2f} s, {other / ours:.1f} times as long"
    )


if __name__ == "__main__":
    main()
