"""Run jobs here, in worker processes, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from typing import TypeVar

from .errors import InputError

J = TypeVar("J")
R = TypeVar("R")


def choose_workers(workers: int | None, worth_it: bool) -> int:
    """Return the number of workers: by default all cores, unless the work is done before they could start."""
    if workers is not None:
        return workers
    if not worth_it:
        return 1
    from multiprocessing import current_process

    from loky import cpu_count  # knows about container limits and affinity

    return 1 if current_process().daemon else int(cpu_count())  # a pool's worker may not start others


def run_jobs(
    work: Callable[[J], R], jobs: Sequence[J], workers: int, scheduler: str | None = None
) -> Iterator[R]:
    """Yield the jobs' results in the order in which they finish."""
    if scheduler:
        yield from _on_cluster(work, jobs, scheduler)
    elif min(workers, len(jobs)) <= 1:
        yield from map(work, jobs)
    else:
        # Unlike multiprocessing, loky neither forks our threads nor re-runs the user's script.
        from loky import ProcessPoolExecutor

        one_thread = {"TOKENIZERS_PARALLELISM": "false", "OPENBLAS_NUM_THREADS": "1"}
        pool = ProcessPoolExecutor(
            min(workers, len(jobs)), env=one_thread, initializer=_end_with, initargs=(os.getpid(),)
        )
        try:
            for future in as_completed([pool.submit(work, job) for job in jobs]):
                yield future.result()
        finally:
            pool.shutdown(kill_workers=True)


def _end_with(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    import signal
    import threading
    import time

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.getppid() == parent:  # not so behind Windows' launcher for virtual environments
        threading.Thread(target=watch, daemon=True).start()


def _on_cluster(work: Callable[[J], R], jobs: Sequence[J], scheduler: str) -> Iterator[R]:
    try:
        import distributed
    except ImportError as error:
        raise InputError('--scheduler needs Dask: pip install "ruler-tasks[dask]"') from error
    try:
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: check the address") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError as error:
            raise InputError(f"the Dask scheduler at {scheduler} has no workers: start one") from error
        # Dask runs a lost worker's jobs again, which is safe because files appear whole or not at all.
        futures = client.map(work, jobs, pure=False)
        for future in distributed.as_completed(futures, loop=client.loop):
            yield future.result()
