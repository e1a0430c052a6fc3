"""A log's history as a rate model reads it: at any time, and not only at those of events."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from ...base.aliases import Duration, Ticks
from ...events.aggregates import Timeline
from ...events.clock import Clock
from ...events.history import History

_NANOSECOND, _WITHIN_MICROSECOND = 1e-9, 999  # in seconds; in nanoseconds


@dataclass(eq=False)
class RateHistory(History):
    """A history that is read at times given as floats.

    Attributes
    ----------
    margin : int
        Ticks that separate no two events, and exceed the rounding of a float.
    never : float or None
        The elapsed time from which a recency counts where there was no event, in place of the log's origin.
    """

    margin: int = 0
    never: float | None = None

    @cached_property
    def timeline(self) -> Timeline:
        own = super().timeline
        return own if self.never is None else replace(own, never=self.never)

    def window(self, length: Duration) -> Ticks:
        return super().window(length) + self.margin


def in_continuous_time(history: History, never: float | None) -> RateHistory:
    """Let times be read as floats: a window ends when it says, and a node is seen right after its event."""
    clock, presence, events = history.clock, history.presence, history.events
    is_whole = clock.kind == "int"
    # Nanoseconds have more digits than a float.
    has_margin = clock.unit == _NANOSECOND and not (events.ticks % (_WITHIN_MICROSECOND + 1)).any()
    margin = _WITHIN_MICROSECOND * has_margin
    if presence is not None and (is_whole or has_margin):
        enter, leave = (own.astype(float if is_whole else own.dtype) for own in presence.arrays[:2])
        if history.options.available == "seen":
            for nodes in (events.senders, events.receivers):
                is_first = presence.enter[nodes] == events.ticks + 1
                first = events.ticks[is_first]
                enter[nodes[is_first]] = np.nextafter(first, np.inf) if is_whole else first + margin
        presence = replace(presence, enter=enter, leave=leave)
    parts = {field.name: getattr(history, field.name) for field in fields(history) if field.init}
    own = RateHistory(**parts, margin=margin, never=never)
    return replace(own, clock=Clock("float") if is_whole else clock, presence=presence)
