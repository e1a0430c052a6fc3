"""Whole scripts, from the start of Python to its exit: the first run after installing, and any later one."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import Comparison, Measurement

HERE = Path(__file__).resolve().parent
TABLE = "from board_data import choice_table; t = choice_table(200, 4, 2)[0]\n"
OUR_TABLE = (
    TABLE
    + """
import choicemodels_net as cmn
params = cmn.ConditionalLogit("chosen ~ x0 + x1", t, "choice").fit().params
"""
)
XLOGIT_TABLE = (
    TABLE
    + """
import xlogit
model, x = xlogit.MultinomialLogit(), ["x0", "x1"]
model.fit(t[x], t["chosen"], x, t.index % 4, t["choice"], verbose=0)
params = model.coeff_
"""
)
LOG = """
from board_data import events
import choicemodels_net as cmn
formula = "chosen ~ log_received + has_repeat + log_repeat + has_recip + log_common"
params = cmn.ConditionalLogit(formula, cmn.EventLog(events(300), available="all")).fit().params
"""
# Release 0.1.0 had another default for the choice set.
QUICKSTART = (HERE.parent / "scripts/quickstart.py").read_text().replace(
    "college_msg())", "college_msg(), available='seen')"
) + "params = [*exact.params, *demixed.params]"


def run(code, packages):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment["PYTHONPATH"] = packages
    code += "\nfrom measure import peak_mb; print(peak_mb(), *params)"
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=HERE, text=True)
    seconds = time.perf_counter() - start
    peak, *params = map(float, output.splitlines()[-1].split())
    return Measurement(seconds, peak, np.array(params))


def quickest(code, packages, repeats):
    return min((run(code, packages) for _ in range(repeats)), key=lambda one: one.seconds)


def first_and_later(code, source, repeats=3):
    """Run a script on a copy of the package as pip leaves it, with bytecode but no compiled kernels."""
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "choicemodels_net")
        shutil.copytree(Path(source, package.name), package, ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(package, quiet=1)
        return run(code, folder), quickest(code, folder, repeats)


def compared(job, ours, peer_name, peer):
    for when, own, other in zip(("first run", "later runs"), ours, peer, strict=True):
        yield Comparison(f"{job}, {when}", own, {peer_name: other})


def against_release(job, code, repeats=3):
    ours, released = (
        first_and_later(code, source, repeats) for source in (HERE.parent, os.environ["RELEASED"])
    )
    return compared(job, ours, "release 0.1.0", released)


def table_script():
    peer = quickest(XLOGIT_TABLE, os.environ.get("PEERS", ""), 3)
    return compared(
        "A script that fits a small table", first_and_later(OUR_TABLE, HERE.parent), "xlogit", [peer] * 2
    )


def log_script():
    return against_release("A script that fits a small log", LOG)


def quickstart():
    return against_release("The quickstart", QUICKSTART, repeats=1)
