"""Time and memory of one run of the command line. Linux only."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def seconds_of(*words: object) -> float:
    """Without watching its memory, which takes time too."""
    start = time.perf_counter()
    subprocess.run(_line(words), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def command(*words: object) -> tuple[float, float]:
    """Seconds, and the sum of the peak megabytes of the command and its workers."""
    start = time.perf_counter()
    process = subprocess.Popen(_line(words), stdout=subprocess.DEVNULL)
    most = 0
    # The system's own figure for a child includes what this process held when it forked.
    while process.poll() is None:
        most = max(most, _peak_kilobytes(process.pid))
        time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"ruler-tasks {' '.join(map(str, words))} failed")
    return time.perf_counter() - start, most / 1024


def _line(words: tuple[object, ...]) -> list[str]:
    return [sys.executable, "-m", "ruler_tasks", *map(str, words)]


def _peak_kilobytes(pid: int) -> int:
    """With the processes that it has started, while they live."""
    total = 0
    with suppress(OSError):  # it has just ended
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        total += sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_peak_kilobytes(int(child)) for child in children.read_text().split())
    return total
