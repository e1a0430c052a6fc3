"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    options = {"nogil": True, "error_model": "numpy", **options}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # numba raises where no cache folder is writable
        return numba.njit(**options)(function)


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cached on disk and free of the GIL.

    numba's cache does not notice edits to a callee in another file: after one, delete ``__pycache__``.
    """
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered into SIMD lanes. Infinities and NaN keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract"})


def fused_kernel(function: Function) -> Function:
    """Like `kernel`, but a product and a sum may share one rounding."""
    return _compile(function, fastmath={"contract"})


def helper(function: Function) -> Function:
    """Compile a small function that only kernels call, for LLVM to inline.

    It may not allocate, and in return its array arguments cost no reference counting.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, "forceinline": True}
    return numba.njit(nogil=True, error_model="numpy", **options)(function)
