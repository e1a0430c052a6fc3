"""Times that were rounded to a step, such as whole seconds, or dates without a time of day.

An event on such a grid sees the earlier ones at whole steps of age. Rates that were integrated through all ages in
between would not be those that the events show, and pure noise would get a large effect of any term that fades. So
each time of the grid stands for the step that ends with it, and the likelihood is that of Poisson counts in the steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

_FEWEST_EVENTS = 20  # that show a grid
# Up to so many steps for each event, all are listed. A small log may have more, up to a century of days.
_FEW_STEPS, _FEW_STEPS_OF_SMALL_LOGS, _CENTURY = 10, 100, 36_525
_STRAY_SHARE = 0.05  # of the gaps, which may be off the grid
_UNEVEN = 0.15  # of a step, as months and the days on which clocks change are
_SHORTEST_GAPS = (1, 2, 3)  # in steps; if no two events are nearer, the first half step holds next to nothing
_RESOLVED = 16  # spacings of the times as floats, below which a step is their own rounding


@dataclass(frozen=True)
class Grid:
    """The steps of a period, numbered from 1. Step 0 ends where the period begins.

    Attributes
    ----------
    step : float
        The usual length of one.
    numbers, ends : ndarray
        Some steps and the times at which they end. The steps between two of them are equally long.
    is_coarse : bool
        Whether the steps are few enough to read the rates in each.
    """

    step: float
    numbers: np.ndarray
    ends: np.ndarray
    is_coarse: bool

    @property
    def n_steps(self) -> int:
        return int(self.numbers[-1])

    def times(self, numbers: np.ndarray | float) -> np.ndarray:
        """Tell when some steps end."""
        return np.interp(numbers, self.numbers, self.ends)

    def last_until(self, times: np.ndarray | float) -> np.ndarray:
        """Find the last step that ends no later than each of the `times`, or 0."""
        nearest = np.round(np.interp(times, self.ends, self.numbers))
        return np.maximum(nearest - (self.times(nearest) > times), 0)

    def around(self, times: np.ndarray) -> np.ndarray:
        """List the steps after which a change at one of the `times` may first show, be it at once or only later."""
        return np.append(self.last_until(times), self.last_until(np.nextafter(times, -np.inf)))

    def continued(self, tick: float) -> "Grid":
        """Return as many steps again, from `tick` on."""
        numbers = np.array([0.0, self.n_steps])
        return Grid(self.step, numbers, tick + self.step * numbers, self.is_coarse)


def _is_multiple(gaps: np.ndarray, step: float) -> np.ndarray:
    return np.abs(gaps / step - np.round(gaps / step)) <= _UNEVEN


def _sharpened(step: float, gaps: np.ndarray) -> float:
    """Measure a step on ever longer gaps, since a short one between floats has few digits."""
    reach = 4 * step
    while reach < gaps[-1]:
        reach *= 4
        near = gaps[: np.searchsorted(gaps, reach)]
        near = near[_is_multiple(near, step) & (near > step / 2)]
        step = float(near.sum() / np.round(near / step).sum()) if len(near) else step
    return step


def _possible_steps(gaps: np.ndarray) -> Iterator[float]:
    """Propose steps from the short ones of some sorted gaps, longest first."""
    short, shortest = (
        float(np.median(gaps[np.abs(gaps / one - 1) < _UNEVEN]))
        for one in np.quantile(gaps, [_STRAY_SHARE, 0], method="lower")
    )
    for step in (short, *(shortest / n_steps for n_steps in _SHORTEST_GAPS)):
        yield step
        yield _sharpened(step, gaps)


def _step_of(times: np.ndarray) -> float | None:
    """Find a step of which nearly all gaps between the `times` are multiples."""
    gaps, least = np.sort(np.diff(times)), _RESOLVED * np.spacing(np.abs(times).max())
    # Sums such as 0.1 + 0.2 miss their place on the grid by a last digit.
    if not len(gaps := gaps[gaps > least]):
        return None
    fitting = (step for step in _possible_steps(gaps) if (~_is_multiple(gaps, step)).mean() <= _STRAY_SHARE)
    return next(fitting, None)


def rounding_grid(
    ticks: np.ndarray, period: tuple[float, float], modelled: np.ndarray, has_baseline: bool = False
) -> Grid | None:
    """Find the grid that a log's `ticks` were rounded to, if any. The `modelled` ones fall in the `period`.

    A model `has_baseline` if some term reads the time itself.
    """
    times, (start, end) = np.unique(ticks.astype(float)), period
    if len(ticks) < _FEWEST_EVENTS or not len(modelled) or (step := _step_of(times)) is None:
        return None

    times, margin = times[(times >= start) & (times <= end)], _UNEVEN * step
    n_before, n_after = np.maximum((np.array([times[0] - start, end - times[-1]]) - margin) // step, 0)
    ends = np.unique([start, times[0] - n_before * step, times[-1] + n_after * step, end])
    ends = np.union1d(ends, times)
    few = max(_FEW_STEPS * len(ticks), min(_FEW_STEPS_OF_SMALL_LOGS * len(ticks), _CENTURY))
    is_coarse = bool(end - start <= few * step)
    # A single step matters if steps are few, or if it may begin a new hour or month of a baseline. Events at the
    # very start then need theirs too, and an end without events is excluded.
    adds_start = float(modelled[0]) == start and (is_coarse or has_baseline)
    if times[-1] < end and (adds_start or has_baseline):
        ends = ends[:-1]
    if adds_start:
        ends = np.append(start - step, ends)
    numbers = np.append(0, np.cumsum(np.maximum(np.round(np.diff(ends) / step), 1)))
    return Grid(step, numbers, ends, is_coarse)
