"""Running blocks of work on threads, in order, with progress."""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import ParamSpec, TypeVar, cast

import numpy as np

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "IProgress not found")  # without widgets, notebooks get the text bar
    from tqdm.auto import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

Arguments = ParamSpec("Arguments")

QUIET_SECONDS = 2.0
_ASKED_FOR: ContextVar[int | None] = ContextVar("n_jobs", default=None)


def thread_count(n_jobs: int | None) -> int:
    """Turn `n_jobs` into a number of threads: -1 means every core that this process may use.

    So does None, except within `using_threads`.
    """
    n_jobs = _ASKED_FOR.get() if n_jobs is None else n_jobs
    if n_jobs is None or n_jobs == -1:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(n_jobs, int | np.integer) or n_jobs < 1:
        raise ValueError(f"n_jobs must be a positive integer, or None or -1 for all cores, not {n_jobs!r}.")
    return int(n_jobs)


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Make `n_jobs` hold for all the work within, however deep, that names no number of its own."""
    token = _ASKED_FOR.set(thread_count(n_jobs))
    try:
        yield
    finally:
        _ASKED_FOR.reset(token)


def takes_n_jobs(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a method within `using_threads` of its keyword-only argument ``n_jobs``."""

    @wraps(method)
    def limited(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with using_threads(cast(int | None, options.get("n_jobs"))):
            return method(*arguments, **options)

    return limited


def progress(description: str | None, total: int | None = None, unit: str = "block") -> tqdm:
    """Make a bar that appears once work has run for a while, on a terminal or in a notebook only."""
    disable = None if description else True
    return tqdm(desc=description, total=total, unit=unit, delay=QUIET_SECONDS, leave=False, disable=disable)


def map_blocks(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None = None,
    description: str | None = None,
) -> Iterator[Result]:
    """Yield ``function(item)`` in the order of `items`, so that sums do not depend on the threads.

    Only a few items are in flight, which bounds memory and lets Ctrl-C through between blocks. The pool
    lives for one call, because a pool that outlived it would hang in a forked child.
    """
    if len(items) == 1:
        yield function(items[0])
        return
    threads = min(thread_count(n_jobs), len(items))
    with progress(description, len(items)) as bar:
        if threads <= 1:
            for item in items:
                yield function(item)
                bar.update()
            return
        pool = ThreadPoolExecutor(threads)
        try:
            pending: deque[Future[Result]] = deque()
            for item in items:
                pending.append(pool.submit(copy_context().run, function, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
                    bar.update()
            while pending:
                yield pending.popleft().result()
                bar.update()
        finally:
            pool.shutdown(cancel_futures=True)
