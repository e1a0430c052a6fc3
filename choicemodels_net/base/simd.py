"""exp and log as plain arithmetic. libm's take one number at a time; LLVM runs these in SIMD lanes.

Both are accurate to about one unit in the last place.
"""

import numpy as np
from numba.extending import register_jitable

from .jit import lean_fused_kernel

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in a float's low bits
_INVERSE_FACTORIALS = tuple(map(tuple, 1 / np.cumprod(np.arange(1.0, 13)).reshape(6, 2)[::-1]))
_INVERSE_ODDS = tuple(2 / np.arange(21.0, 1, -2))
_SQRT_HALF_BITS = np.float64(np.sqrt(0.5)).view(np.int64)
_ROUNDER_BITS = np.float64(_ROUNDER).view(np.int64)


@lean_fused_kernel
def exp_nonpositive(values: np.ndarray) -> None:
    """Replace each value, none of them positive, by its exponential."""
    for position in range(len(values)):
        x = values[position]
        rounded = np.float64(x * 1.4426950408889634 + _ROUNDER)
        power = rounded - _ROUNDER
        rest = x - power * _LN2_HIGH - power * _LN2_LOW
        # Even and odd powers apart, which halves the chain of operations that wait for each other.
        square, odd, even = rest * rest, 0.0, 0.0
        for odd_coefficient, even_coefficient in _INVERSE_FACTORIALS:
            odd, even = odd * square + odd_coefficient, even * square + even_coefficient
        series = (odd + even * rest) * rest
        scale = np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64)
        values[position] = 0.0 if x < -708.0 else (1.0 + series) * scale


@lean_fused_kernel
def _write_logs(values: np.ndarray, logs: np.ndarray) -> None:
    for position in range(len(values)):
        x = np.float64(values[position])
        bits = x.view(np.int64)
        exponent = (bits - _SQRT_HALF_BITS) >> 52
        mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
        power = np.int64(exponent + _ROUNDER_BITS).view(np.float64) - _ROUNDER
        ratio = (mantissa - 1.0) / (mantissa + 1.0)
        square = ratio * ratio
        series = 0.0
        for coefficient in _INVERSE_ODDS:
            series = (series + coefficient) * square
        log = power * _LN2_HIGH + (2.0 * ratio + (ratio * series + power * _LN2_LOW))
        logs[position] = log if x > 0.0 else (0.0 if x == 0.0 else np.nan)


@register_jitable
def log_or_zero(values: np.ndarray) -> np.ndarray:
    """Take logs of finite values, with log 0 = 0, in a kernel or outside."""
    logs = np.empty(len(values))
    _write_logs(values, logs)
    return logs
