"""The one way in which kernels are compiled.

numba stamps a cached function by its own file alone, so a caller would keep an old callee or constant from
another file. Here the name of each cache file holds a digest of all the source that its kernel can reach.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import numba
from numba.core.compiler import Compiler, CompileResult

from .collector import collector_paused

Function = TypeVar("Function", bound=Callable[..., object])

# The package imports its own modules in this form only, which a test checks.
_RELATIVE_IMPORT = re.compile(rb"^from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _read_module(file: Path) -> tuple[bytes, list[Path]]:
    """Return a digest of a module's source, and the files of the package that it imports."""
    source = file.read_bytes()
    imported = []
    for dots, module, names in _RELATIVE_IMPORT.findall(source):
        origin = file.parents[len(dots) - 1].joinpath(*module.decode().split("."))
        if origin.is_dir():
            imported += [origin / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", names.decode())]]
        else:
            imported.append(origin.with_suffix(".py"))
    return hashlib.sha256(source).digest(), [path for path in dict.fromkeys(imported) if path.exists()]


@cache
def _source_digest(filename: str) -> str:
    """Digest a module and every module of the package that it imports, directly or not."""
    reached = [Path(filename)]
    seen = set(reached)
    for file in reached:
        reached += [path for path in _read_module(file)[1] if path not in seen]
        seen.update(_read_module(file)[1])
    return hashlib.sha256(b"".join(_read_module(file)[0] for file in reached)).hexdigest()[:16]


class _Compiler(Compiler):
    """numba's compiler, which takes a fifth less time while the collector rests."""

    def compile_extra(self, func: Callable[..., object]) -> CompileResult:
        with collector_paused():
            return super().compile_extra(func)


_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": _Compiler}


def _compile(function: Function, fastmath: set[str] | bool = False, **more: bool) -> Function:
    options = {**_OPTIONS, "fastmath": fastmath, **more}
    name = function.__qualname__
    try:
        function.__qualname__ = f"{name}-{_source_digest(function.__code__.co_filename)}"
        compiled = numba.njit(cache=True, **options)(function)
    except (RuntimeError, OSError):  # no cache folder is writable, or the source is not a file
        compiled = numba.njit(**options)(function)
    function.__qualname__ = compiled.__qualname__ = name
    return compiled


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cached on disk and free of the GIL."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered into SIMD lanes. Infinities and NaN keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract"})


def fused_kernel(function: Function) -> Function:
    """Like `kernel`, but a product and a sum may share one rounding."""
    return _compile(function, fastmath={"contract"})


def lean_kernel(function: Function) -> Function:
    """Like `kernel`, but it may neither allocate nor return arrays. Without reference counts it compiles sooner."""
    return _compile(function, _nrt=False)


def lean_vector_kernel(function: Function) -> Function:
    """Compile a `vector_kernel` that is lean."""
    return _compile(function, fastmath={"reassoc", "contract"}, _nrt=False)


def lean_fused_kernel(function: Function) -> Function:
    """Compile a `fused_kernel` that is lean."""
    return _compile(function, fastmath={"contract"}, _nrt=False)


def helper(function: Function) -> Function:
    """Compile a small function that only kernels call, for LLVM to inline.

    It may not allocate, and in return its array arguments cost no reference counting.
    """
    return numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)(function)


def callback(function: Function) -> Function:
    """Compile a function that kernels call by its `address_of`, so that only those who need it pay for it.

    Like a `helper`, it may not allocate.
    """
    return _compile(function, no_cpython_wrapper=True, no_cfunc_wrapper=False, _nrt=False)


def address_of(function: numba.core.dispatcher.Dispatcher, signature: numba.core.typing.Signature) -> int:
    """Compile a `callback` for one signature, and find its entry point for C."""
    function.compile(signature)
    return numba.types.CompileResultWAP(function.overloads[signature.args]).address
