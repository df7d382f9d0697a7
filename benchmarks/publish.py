"""Measure the time and memory of `publish --export`, with verifying. It needs 2.3 times the size in disk.

python benchmarks/publish.py [--gigabytes 10] [--verified]
"""

import argparse
import tempfile
from pathlib import Path

from measuring import command

from ruler_tasks.formats.repo_files import ExportRecord, write_record
from ruler_tasks.util.files import file_sha256

TASKS = ("niah_single_1", "niah_single_2", "niah_multivalue", "vt")
ROW_BYTES = 560_000  # about, at 128K


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gigabytes", type=float, default=10)
    parser.add_argument("--verified", action="store_true", help="as when resuming after the verification")
    args = parser.parse_args()
    rows = max(round(args.gigabytes * 1e9 / ROW_BYTES / len(TASKS)), 1)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        command("generate", "--tasks", ",".join(TASKS), "--lengths", "128k", "--samples", rows, "--out", data)
        size = sum(path.stat().st_size for path in data.rglob("*.jsonl")) / 1e9
        if args.verified:
            write_record(Path(folder, "repo"), ExportRecord(verified=file_sha256(data / "manifest.json")))
        seconds, peak = command("publish", data, "--export", Path(folder, "repo"))
    print(f"{size:.2f} GB, {rows * len(TASKS):,} rows of 128K: {seconds:.0f} s, {peak:.0f} MB with workers")


if __name__ == "__main__":
    main()
