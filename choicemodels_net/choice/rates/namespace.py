"""What the names in the formula of a rate model mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ...base.aliases import Column
from ...events.clock import Clock
from ...events.readings import Reading, itself
from ...events.risk_set import RiskSet
from ...events.scopes import Arguments
from ...events.variables import Choices, EventVariable
from ...sampling.set_moments import ChoiceSetNamespace

INTERCEPT = "Intercept"


class _One(EventVariable):
    def of(self, choices: Choices) -> Column:
        return np.ones(len(choices))


@dataclass(eq=False)
class Time(EventVariable):
    """The time, whether or not an event happens then."""

    clock: Clock

    def at(self, ticks: np.ndarray) -> Column:
        return (
            ticks.astype(float) if self.clock.is_numeric else self.clock.times(ticks.astype(np.int64)).array
        )

    def of(self, choices: Choices) -> Column:
        return self.at(choices.ticks)


def _capped(function: Callable[..., Column], lowest: float, highest: float, values: np.ndarray) -> Column:
    return function(np.clip(values, lowest, highest))


class RateNamespace(ChoiceSetNamespace):
    """A log's names and the intercept. Of the events' columns, only the time has a value between events.

    No recency is read at an age above `oldest`, in units of time, if that is given.
    """

    def __init__(self, risk_set: RiskSet, oldest: float | None) -> None:
        super().__init__(risk_set)
        self.oldest = oldest
        self.time, self.time_key = Time(self.history.clock), f"event.{self.history.options.time}"
        self.readings[INTERCEPT] = Reading((_One(),), itself, is_given=True, is_symmetric=True)

    @property
    def has_recency(self) -> bool:
        uses = [reading.feature for reading in self.readings.values()]
        return any(use is not None and use.feature.measure.drifts for use in uses)

    @cached_property
    def shortest_gap(self) -> float:
        """The fewest ticks between two events. No event says anything about a recency's effect at a lower age."""
        gaps = np.diff(self.history.events.ticks)
        return float(gaps[gaps > 0].min()) if gaps.any() else 1.0

    def _feature(self, name: str, form: str, arguments: Arguments) -> Reading:
        reading = super()._feature(name, form, arguments)
        if reading.feature is None or not reading.feature.feature.measure.drifts:
            return reading
        highest = 1 / (self.shortest_gap * self.history.clock.unit)
        lowest = 0.0 if self.oldest is None else 1 / self.oldest
        return replace(reading, function=partial(_capped, reading.function, lowest, highest))

    def known_names(self) -> list[str]:
        return [
            name for name in super().known_names() if not name.startswith("event.") or name == self.time_key
        ]

    def _event_column(self, name: str) -> Reading | None:
        if name == str(self.history.options.time):
            return Reading((self.time,), itself, is_given=True, is_symmetric=True)
        if name in self.history.event_names:
            raise ValueError(
                f"A rate holds between events too, where event.{name} has no value. For the rate of one kind of "
                f"event, fit log.select(where=...). For a baseline that varies, use {self.time_key}, or an "
                "attribute of the nodes that changes with time."
            )
        return super()._event_column(name)
