"""A synthetic log shaped like the paper's payments, written as Parquet files.

A node joins every 20 events. Activity is heavy-tailed, and each of four hubs deals with about 5% of all
nodes. About 73% of the events go to an earlier partner and 7% to a partner's partner.
"""

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

FULL_EVENTS, FULL_NODES, FULL_CHOICES, FULL_SAMPLE = 501_000_000, 25_000_000, 12_909_800, 129_098
REPEAT, FOF, HUBS, TO_HUB = 0.73, 0.068, 4, 0.045
FILE_EVENTS = 5_000_000
BEGIN, THREE_WEEKS = np.datetime64("2016-01-01", "s"), 21 * 86_400


def scaled(number, n_events):
    return round(number * n_events / FULL_EVENTS)


def times(positions, n_events):
    """Space the events so that the choices take the last three weeks. Times are whole seconds, and may tie."""
    return BEGIN + positions * THREE_WEEKS // scaled(FULL_CHOICES, n_events)


def start_of_choices(n_events):
    return pd.Timestamp(times(np.int64(n_events - scaled(FULL_CHOICES, n_events)), n_events))


@numba.njit(cache=True)
def _fill(rng, events, first, ties, last_partner, counts):
    n_ties, n_joined = counts
    for row in range(len(events)):
        kind, sender, receiver = rng.random(), -1, -1
        if n_ties > 100 and kind < REPEAT + FOF:
            if kind < 0.2 and row:  # a burst: the pair of a recent event
                earlier = row - 1 - int(row * rng.random() ** 3)
                sender, receiver = events[earlier, 0], events[earlier, 1]
            else:
                tie = n_ties - 1 - int(n_ties * rng.random() ** 2)
                sender, receiver = ties[tie, 0], ties[tie, 1]
            if kind < REPEAT:
                if rng.random() < 0.1:
                    sender, receiver = receiver, sender
                events[row, 0], events[row, 1] = sender, receiver
                continue
            for _ in range(20):
                if last_partner[receiver] != sender:
                    break
                tie = int(n_ties * rng.random())
                sender, receiver = ties[tie, 0], ties[tie, 1]
            receiver = last_partner[receiver]
        while sender == receiver:
            sender = int(n_joined * rng.random() ** 2)
            receiver = int(HUBS * rng.random() if rng.random() < TO_HUB else n_joined * rng.random() ** 2)
            if n_joined < min((first + row + 200) * FULL_NODES / FULL_EVENTS, len(last_partner)):
                sender, receiver = (n_joined, receiver) if rng.random() < 0.5 else (sender, n_joined)
                n_joined += 1
        events[row, 0], events[row, 1] = sender, receiver
        last_partner[sender], last_partner[receiver] = receiver, sender
        if n_ties < len(ties):
            ties[n_ties, 0], ties[n_ties, 1] = sender, receiver
            n_ties += 1
    counts[0], counts[1] = n_ties, n_joined


def generate(folder, n_events, seed=0):
    """Write the log to `folder`, unless it is there."""
    if folder.exists():
        return
    partial = folder.with_suffix(".partial")
    partial.mkdir(parents=True, exist_ok=True)
    rng, counts = np.random.default_rng(seed), np.array([0, HUBS])
    ties = np.empty((int(n_events * 0.28), 2), np.int32)
    last_partner = np.zeros(scaled(FULL_NODES, n_events), np.int32)
    for first in range(0, n_events, FILE_EVENTS):
        events = np.empty((min(FILE_EVENTS, n_events - first), 2), np.int32)
        _fill(rng, events, first, ties, last_partner, counts)
        # Ids have gaps, and their order says nothing about a node.
        ids = events.T.astype(np.int64, order="C") * 2_654_435_761 & (2**32 - 1)
        table = {
            "sender": ids[0],
            "receiver": ids[1],
            "time": times(first + np.arange(len(events)), n_events),
        }
        pq.write_table(pa.table(table), partial / f"{first // FILE_EVENTS:04}.parquet", use_dictionary=False)
    partial.rename(folder)
