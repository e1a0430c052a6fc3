"""Compiled code on disk follows every edit to the source."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import choicemodels_net
from choicemodels_net.base import collector, jit

CALLER = """
from .callee import scaled
from .jit import kernel

@kernel
def outer(x):
    return scaled(x)
"""
CALLEE = """
from . import (
    constants,
)
from .jit import helper

@helper
def scaled(x):
    return constants.FACTOR * x
"""


def test_a_kernel_follows_a_constant_two_files_away(tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    shutil.copy(jit.__file__, package)
    shutil.copy(collector.__file__, package)
    (package / "caller.py").write_text(CALLER)
    (package / "callee.py").write_text(CALLEE)

    def value_and_cache_hits(factor):
        (package / "constants.py").write_text(f"FACTOR = {factor}")
        script = "from toy.caller import outer; print(outer(1), len(outer.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True).split()

    assert [value_and_cache_hits(factor) for factor in (2, 2, 3)] == [["2", "0"], ["2", "1"], ["3", "0"]]


def test_the_package_imports_itself_only_in_the_form_that_the_cache_reads():
    for file in Path(choicemodels_net.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                assert "choicemodels_net" not in ast.unparse(node), file
