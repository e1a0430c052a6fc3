"""A log at a glance: its counts and its plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..base.plotting import axes_for
from ..base.threads import map_blocks
from .history import History
from .namespace import LogNamespace
from .variables import Query

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DESCRIBED_AT_ONCE = 20_000


def describe(history: History, positions: np.ndarray, n_nodes: int, n_self_events: int) -> pd.Series:
    """Describe the choices at some `positions` of a history."""
    choices = history.choices(positions)
    choices = choices.take(choices.by_sender())
    tied, linked = LogNamespace(history).locality_inputs()

    def count(begin: int) -> tuple[float, float]:
        some = choices.take(slice(begin, begin + _DESCRIBED_AT_ONCE))
        is_friend = tied.at(Query.one_each(some, some.chosen)) > 0
        others = some.take(~is_friend)
        return is_friend.sum(), linked.at(Query.one_each(others, others.chosen)).sum()

    counts = list(map_blocks(count, range(0, len(choices), _DESCRIBED_AT_ONCE), None, "Describing"))
    friends, fofs = np.sum(counts, axis=0) / len(choices) if counts else (np.nan, np.nan)
    first, last = history.clock.times(history.events.ticks[positions[[0, -1]]]) if counts else (None, None)
    facts = {
        "events": history.n_events,
        "choices": len(choices),
        "nodes": n_nodes,
        "senders": int(np.count_nonzero(np.diff(choices.senders)) + bool(counts)),
        "self_events": n_self_events,
        "start": first,
        "end": last,
        "share_friend": friends,
        "share_fof": fofs,
        "share_rest": 1 - friends - fofs,
    }
    return pd.Series(facts, dtype=object)


def plot(history: History, positions: np.ndarray, ax: "Sequence[Axes] | None") -> "Figure":
    """Plot the choices at some `positions` over time, and the degrees of the whole history."""
    figure, (over_time, degrees) = axes_for(ax, 2)
    ticks = history.events.ticks[positions]
    counts, edges = np.histogram(ticks, bins=min(60, len(np.unique(ticks))))
    times = history.clock.times(edges if history.clock.is_numeric else edges.astype(np.int64))
    over_time.fill_between(times, np.append(counts, 0), step="post")
    over_time.set(xlabel="Time", ylabel=f"Events in each of {len(counts)} periods", ylim=(0, None))
    over_time.tick_params(axis="x", labelrotation=30)
    values, counts = np.unique(np.diff(history.events.ties("either").ptr), return_counts=True)
    degrees.loglog(values[values > 0], (np.cumsum(counts[::-1])[::-1] / counts.sum())[values > 0], ".")
    degrees.set(xlabel="Degree (distinct partners)", ylabel="Share of nodes with at least that")
    return figure
