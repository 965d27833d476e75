"""Running a kernel over blocks of rows, on a pool of threads.

Numba's own ``parallel=True`` is not safe under ``fork`` or under the caller's threads.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from numbers import Integral

from polyproj.errors import InputError

_PROBE_COST = 20_000  # Array entries in the first block, whose time sizes the others.
_BLOCK_SECONDS = 0.05  # Short enough for Ctrl-C to be prompt.
# A row or a block of this cost may keep a kernel, which sees no signals, busy for long.
_HEAVY_ROW, _HEAVY_BLOCK = 500_000, 10_000_000
_WORTH_THREADS_SECONDS = 5e-4
_BLOCKS_PER_THREAD = 4
_POLL_SECONDS = 0.1

_n_threads: ContextVar[int | None] = ContextVar("n_threads", default=None)


def thread_limit(n_jobs: int | None) -> AbstractContextManager[None]:
    """Run kernels on `n_jobs` threads: -1 is every core, and None changes nothing."""
    return nullcontext() if n_jobs is None else _limited(n_jobs)


@contextmanager
def _limited(n_jobs: int) -> Iterator[None]:
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of threads, -1 or None, not {n_jobs!r}")
    token = _n_threads.set(int(n_jobs) if n_jobs > 0 else max(1, _n_cores() + 1 + int(n_jobs)))
    try:
        yield
    finally:
        _n_threads.reset(token)


def run_blocks(work: Callable[[slice], object], n_rows: int, cost_per_row: int) -> None:
    """Call ``work(rows)`` on slices that cover ``range(n_rows)``, on threads where that pays.

    `cost_per_row` is a rough count of the array entries that one row reads and writes.
    """
    work = partial(_interruptibly, work, cost_per_row)
    first = max(1, _PROBE_COST // max(1, cost_per_row))
    if n_rows <= 2 * first:
        if n_rows:
            work(slice(0, n_rows))
        return
    seconds_per_row = _timed(work, slice(0, first)) / first
    if seconds_per_row * first > _BLOCK_SECONDS:  # That was probably the compiler.
        seconds_per_row = _timed(work, slice(first, 2 * first)) / first
        first *= 2
    remaining = n_rows - first
    worth_threads = remaining * seconds_per_row > _WORTH_THREADS_SECONDS
    n_threads = (_n_threads.get() or _default_threads()) if worth_threads else 1
    size = max(1, int(_BLOCK_SECONDS / seconds_per_row))
    if n_threads > 1:
        size = min(size, -(-remaining // (_BLOCKS_PER_THREAD * n_threads)))
    blocks = [slice(start, min(start + size, n_rows)) for start in range(first, n_rows, size)]
    if n_threads > 1:
        _on_pool(work, blocks, n_threads)
    else:
        for block in blocks:
            work(block)


def _on_pool(work: Callable[[slice], object], blocks: list[slice], n_threads: int) -> None:
    """Run the blocks. An interrupt or an error cancels those that have not begun."""
    outcomes = []
    try:
        for block in blocks:
            outcomes.append(_pool(n_threads).submit(work, block))
        for outcome in outcomes:
            _await(outcome)
    finally:
        for outcome in outcomes:
            outcome.cancel()


def _await(outcome: Future[object]) -> None:
    """Wait in short spells, since Windows cannot interrupt a wait, and pass on any error."""
    while not outcome.done():
        wait([outcome], _POLL_SECONDS)
    outcome.result()


def _interruptibly(work: Callable[[slice], object], cost_per_row: int, rows: slice) -> None:
    """Run a heavy block off the main thread, which can then take Ctrl-C and abandon it."""
    is_light = cost_per_row < _HEAVY_ROW and cost_per_row * (rows.stop - rows.start) < _HEAVY_BLOCK
    if is_light or threading.current_thread() is not threading.main_thread():
        work(rows)
        return
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(work(rows))
        except BaseException as error:
            outcome.set_exception(error)

    # Not on the pool: there an abandoned block would delay the next call, and the process's exit.
    threading.Thread(target=run, name="polyproj", daemon=True).start()
    _await(outcome)


def _timed(work: Callable[[slice], object], rows: slice) -> float:
    start = time.perf_counter()
    work(rows)
    return max(time.perf_counter() - start, 1e-7)


def _default_threads() -> int:
    """Use every core, unless OMP_NUM_THREADS says fewer, as joblib's workers do."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(_n_cores(), int(limit)) if limit.isdecimal() and int(limit) else _n_cores()


@cache
def _n_cores() -> int:
    import joblib  # Slow to import, and small calls never ask.

    return int(joblib.cpu_count())


@cache
def _pool(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads, thread_name_prefix="polyproj")


if hasattr(os, "register_at_fork"):  # A forked child inherits the pool, but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_n_cores.cache_clear)  # Workers are often pinned to cores.
