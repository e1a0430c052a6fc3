"""Time every model and method, small and at ten times the size: python benchmarks/board.py [PATTERN]

PATTERN is a regular expression that picks jobs by name. Times include building the log or the model.
"""

import contextlib
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import board_choices
import board_networks
from measure import measure, peak_mb, print_table

JOBS = {name: rest for name, *rest in [*board_choices.JOBS, *board_networks.JOBS]}


def timed(job):
    """Return the seconds, the memory that the job added at its peak, and the design that a fit chose."""
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = peak_mb("VmRSS"), time.perf_counter()
    result = job()
    return time.perf_counter() - start, peak_mb() - before, getattr(result, "sampling", "")


def both_sizes(name):
    _, size, prepare = JOBS[name]
    warnings.simplefilter("ignore")

    def run():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            small = prepare(size)
            small()  # loads the compiled code
            return timed(small), timed(prepare(10 * size))

    return run


def row(name):
    unit, size, _ = JOBS[name]
    (small, _, first), (large, memory, second) = measure(both_sizes, name, context="fork").value
    switched = " (adaptive)" * ("adaptive" in second and "adaptive" not in first)
    times = f"{small:.3g}", f"{large:.3g}{switched}", f"{large / small:.1f}"
    return name, f"{size:,} {unit}", *times, f"{max(memory, 0):,.0f}"


if __name__ == "__main__":
    names = [name for name in JOBS if re.search("".join(sys.argv[1:]), name)]
    print_table(["Job", "Size", "Seconds", "At ten times the size", "Growth", "Its MB"], map(row, names))
