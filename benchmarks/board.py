"""Time every model and method, small and at ten times the size: python benchmarks/board.py --help

Times include building the log or the model, and leave out compiling.
"""

import argparse
import contextlib
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import board_choices
import board_networks
from measure import measure, peak_mb, print_table, process
from numba.core.event import install_recorder

PARTS = {"choices": board_choices.JOBS, "networks": board_networks.JOBS}
JOBS = {name: rest for jobs in PARTS.values() for name, *rest in jobs}
QUICK = 0.5  # seconds; a quicker job is timed twice


def timed_once(job):
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = peak_mb("VmRSS"), time.perf_counter()
    result = job()
    return time.perf_counter() - start, peak_mb() - before, getattr(result, "sampling", "")


def timed(job):
    """Return the seconds, the memory that the job added at its peak, and the design that a fit chose."""
    with install_recorder("numba:compile") as compiled:
        seconds, memory, design = timed_once(job)
    if compiled.buffer or seconds < QUICK:
        seconds = min(seconds, timed_once(job)[0])
    return seconds, memory, design


def both_sizes(name, size):
    prepare = JOBS[name][2]
    warnings.simplefilter("ignore")

    def run():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            small = prepare(size)
            small()  # loads the compiled code
            return timed(small), timed(prepare(10 * size))

    return run


def measured(name, size):
    return measure(both_sizes, name, size, context="fork").value


def row(name, scale, released):
    unit, size = JOBS[name][0], max(round(scale * JOBS[name][1]), 1)
    (small, _, first), (large, memory, second) = measured(name, size)
    switched = " (adaptive)" * ("adaptive" in second and "adaptive" not in first)
    times = f"{small:.3g}", f"{large:.3g}{switched}", f"{large / small:.1f}"
    cells = [name, f"{size:,} {unit}", *times, f"{max(memory, 0):,.0f}"]
    if released is None:
        return cells
    try:
        (old_small, *_), (old_large, *_) = released.submit(measured, name, size).result()
    except (AttributeError, TypeError, ValueError) as error:
        print(f"The release cannot run {name}: {error}", file=sys.stderr)
        return [*cells, "", ""]
    return [*cells, f"{old_small / small:.2f}", f"{old_large / large:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that picks jobs by name")
    parser.add_argument("--part", choices=PARTS, help="only the jobs of this part")
    parser.add_argument("--against", metavar="FOLDER", help="also time the release in this folder")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    asked = parser.parse_args()
    names = [name for name, *_ in PARTS[asked.part]] if asked.part else JOBS
    header = ["Job", "Size", "Seconds", "At ten times the size", "Growth", "Its MB"]
    if asked.against:
        header += ["The release's time over ours", "At ten times the size"]
    with process(source=asked.against) if asked.against else contextlib.nullcontext() as released:
        print_table(
            header, (row(name, asked.scale, released) for name in names if re.search(asked.pattern, name))
        )
