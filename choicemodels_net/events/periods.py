"""Periods of a log, and the network of the events in one."""

from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..base.aliases import Time
from ..base.errors import PACKAGE
from .clock import Clock
from .history import History

if TYPE_CHECKING:
    from ..network.network import Network


def span_of(clock: Clock, start: Time | None, end: Time | None, ticks: np.ndarray) -> slice:
    """Find the sorted `ticks` with start ≤ time < end."""
    return slice(
        None if start is None else np.searchsorted(ticks, clock.tick(start, "start")),
        None if end is None else np.searchsorted(ticks, clock.tick(end, "end")),
    )


def equal_periods(clock: Clock, ticks: np.ndarray, count: int) -> list[Time]:
    """List the edges of `count` equally long periods that hold all of the sorted `ticks`."""
    steps = (ticks[-1] - ticks[0]) * (np.arange(count) / count)
    starts = ticks[0] + (steps if clock.kind == "float" else np.ceil(steps).astype(np.int64))
    return list(clock.times(np.append(starts, clock.after(ticks[-1]))))


def network_of(history: History, start: Time | None, end: Time | None) -> "Network":
    """Make the network of the events with start ≤ time < end."""
    events, ids = history.events, history.ids
    if history.is_sender is not None and not ids.is_unique:
        modes = np.where(history.is_sender, str(history.options.sender), str(history.options.receiver))
        ids = pd.Index([f"{mode} {own}" for mode, own in zip(modes, ids, strict=True)])
    if history.whole_from is not None and any(
        edge is not None and history.origin < history.clock.tick(edge, "start") < history.whole_from
        for edge in (start, end)
    ):
        raise ValueError(
            "The events before start= were aggregated, so no period can begin or end among them."
        )
    span = span_of(history.clock, start, end, events.ticks)
    weights = 1 if history.repeats is None else history.repeats[span]
    ends = [events.senders[span], events.receivers[span]]
    sources, targets = ends if history.options.directed else np.sort(ends, axis=0)
    pairs = pd.DataFrame({"source": sources, "target": targets, "weight": weights})
    edges = pairs.groupby(["source", "target"], as_index=False).sum()
    edges = edges.assign(source=ids[edges["source"]], target=ids[edges["target"]])
    nodes = pd.DataFrame(index=range(history.n_nodes))
    if (table := history.attributes) is not None:
        rows = table.frame.set_axis(table.nodes)
        rows = rows if table.ticks is None else rows.iloc[span_of(history.clock, None, end, table.ticks)]
        nodes = rows[~rows.index.duplicated(keep="last")].reindex(nodes.index)
    network = import_module(PACKAGE).Network  # not imported above, to spare every log its import time
    nodes = nodes.assign(node=ids)
    if history.is_sender is not None:
        nodes["bipartite"] = np.where(history.is_sender, 0, 1)
    return network(
        edges,
        nodes,
        directed=history.options.directed,
        weight="weight",
        similar_ids=history.options.similar_ids,
    )
