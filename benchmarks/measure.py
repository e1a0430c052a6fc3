"""Time jobs in processes of their own, so that each has its own peak memory."""

import itertools
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock


@dataclass
class Measurement:
    seconds: float
    peak_mb: float
    value: Any
    first_seconds: float = 0.0
    before_mb: float = 0.0  # resident when the clock started: imports and input


@dataclass
class Comparison:
    """One job, by us and by peers. Without an `agreement`, the values are estimates that should be equal."""

    job: str
    ours: Measurement
    peers: dict[str, Measurement]
    agreement: str | None = None


def peak_mb(field="VmHWM"):
    """The peak resident memory of this process. Unlike ru_maxrss, it does not inherit the parent's."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024


def _run(prepare, arguments, repeats):
    job = prepare(*arguments)
    before, seconds, peaks = peak_mb("VmRSS"), [], []
    for _ in range(repeats):
        start = time.perf_counter()
        value = job()
        seconds.append(time.perf_counter() - start)
        peaks.append(peak_mb())
    return Measurement(min(seconds), peaks[0], value, seconds[0], before)


def measure(prepare, *arguments, repeats=1, context="spawn", source=None):
    """Call ``prepare(*arguments)`` untimed in a new process, then time the function that it returns.

    That process imports the package from the folder `source`, if one is given.
    """
    with process(context, source) as pool:
        return pool.submit(_run, prepare, arguments, repeats).result()


def measure_peer(prepare, *arguments, repeats=1):
    """Measure a tool from the site-packages folder that PEERS names, or else from this environment."""
    return measure(prepare, *arguments, repeats=repeats, source=os.environ.get("PEERS"))


@contextmanager
def process(context="spawn", source=None):
    """Start a pool of one process, which looks for packages in the folder `source` first."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context(context)) as pool:
        with mock.patch.object(sys, "path", sys.path if source is None else [source, *sys.path]):
            pool.submit(int).result()  # starts the process
        yield pool


def print_table(header, rows):
    """Print a Markdown table, as the docs show it."""
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
