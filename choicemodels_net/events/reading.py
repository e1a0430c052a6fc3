"""From users' DataFrames to a history, or to an error that names what is wrong with them."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..base.aliases import Nodes, Positions
from ..base.columns import as_numbers, drop_empty_rows, is_missing, refuse_near_names, require_columns
from ..base.errors import listing
from ..base.nodes import read_nodes
from .array_store import Shelf
from .clock import MIXED_OFFSETS, Clock
from .history import Attributes, History, Layer
from .options import Options, occurs
from .presence import EDGES, read_presence, refuse_present_column
from .stream import MOST_ROWS, Stream


@dataclass(frozen=True)
class _FrameColumn:
    frame: pd.DataFrame
    rows: np.ndarray
    time: Hashable
    times: pd.Index

    def __call__(self, name: Hashable) -> pd.Series:
        return pd.Series(self.times, name=name) if name == self.time else self.frame[name].iloc[self.rows]


def read_events(frame: pd.DataFrame, options: Options) -> tuple[History, np.ndarray, dict[str, int]]:
    """Return the history, the row of `frame` behind each of its events, and counts of what was left out."""
    names = [options.sender, options.receiver, options.time]
    require_columns(frame, options.needed_columns, "the events")
    if len(frame) > MOST_ROWS:
        raise ValueError(f"A log holds up to {MOST_ROWS:,} events. Use EventLog.from_files with start=.")
    times = options.read_times(frame[options.time])
    absent = np.array(
        [is_missing(frame[options.sender]), is_missing(frame[options.receiver]), is_missing(times)]
    )
    if times.dtype.kind == "f":
        absent[2] |= np.isinf(times.to_numpy())
    incomplete = absent[0] | absent[1] | absent[2]
    rows = np.flatnonzero(~incomplete)
    if incomplete.any():
        incomplete[incomplete] = frame[incomplete].notna().any(axis=1).to_numpy()
    if incomplete.any() and options.missing == "raise":
        name = names[absent[:, incomplete.argmax()].argmax()]
        raise incomplete_error(incomplete.sum(), name, frame.index[incomplete][0])
    (senders, receivers), ids = options.encode_ids([frame[name].iloc[rows] for name in names[:2]])
    is_loop = (senders == receivers) & (not options.keeps_self_events)
    rows, senders, receivers = rows[~is_loop], senders[~is_loop], receivers[~is_loop]
    if not len(rows):
        raise ValueError("The log has no events from one node to another.")
    clock = Clock.of(times)
    ticks = clock.ticks(times.iloc[rows], "The times")
    order = _order(ticks, senders * len(ids) + receivers)
    rows, ticks = rows[order], ticks[order]
    history = assemble(clock, ids, ticks, senders[order], receivers[order], options, Shelf())
    history.has_mixed_offsets = times.attrs.get(MIXED_OFFSETS, False)
    history.event_names = list(frame.columns)
    history.event_column = _FrameColumn(frame, rows, options.time, clock.times(ticks))
    return history, rows, {"self-events": int(is_loop.sum()), "incomplete events": int(incomplete.sum())}


def incomplete_error(count: int, name: Hashable, row: Hashable) -> ValueError:
    return ValueError(
        f"A sender, a receiver or a time is missing in {count:,} of the events; the first lacks {name!r} in row "
        f"{listing([row])}. Fill them in, or pass missing='drop'."
    )


def _order(ticks: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Sort by time, and ties by pair, so that not even a sample depends on the order of the rows."""
    order = np.argsort(ticks, kind="stable")
    same = np.diff(ticks[order]) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    order[tied] = order[tied][np.lexsort((pairs[order[tied]], ticks[order[tied]]))]
    return order


def assemble(
    clock: Clock,
    ids: pd.Index,
    ticks: np.ndarray,
    senders: np.ndarray,
    receivers: np.ndarray,
    options: Options,
    shelf: Shelf,
) -> History:
    """Join sorted events, whose nodes are positions in `ids`, with the tables of nodes and the layers."""
    options = options.with_modes(len(ids), senders, receivers)
    nodes, users = (
        _node_table(options.nodes, "nodes", options),
        _node_table(options.senders, "senders", options),
    )
    layers = {name: _layer_table(name, frame, options) for name, frame in (options.layers or {}).items()}
    columns = {"nodes": nodes, "senders": users}
    named = {key: table["node"] for key, table in columns.items() if table is not None}
    named |= {(name, side): table[side] for name, table in layers.items() for side in ("sender", "receiver")}
    codes: dict[str | tuple[str, str], np.ndarray] = {}
    if named:
        (own, *others), ids = options.encode_ids([ids.rename("the events"), *named.values()])
        ids = ids.rename(None)
        codes, senders, receivers = dict(zip(named, others, strict=True)), own[senders], own[receivers]
    sends, receives = occurs(len(ids), senders), occurs(len(ids), receivers)
    is_sender = None
    if options.bipartite:
        # Two sets whose ids never meet may share one table. Otherwise each id can name one node in each set.
        if users is None and nodes is not None and not (sends & receives).any():
            is_user = sends[codes["nodes"]]
            if is_user.any():
                users, nodes = nodes[is_user], nodes[~is_user]
                codes["senders"], codes["nodes"] = codes["nodes"][is_user], codes["nodes"][~is_user]
        for key in codes:
            if key == "senders" or key[1] == "sender":
                codes[key] = codes[key] + len(ids)
        is_sender, senders = np.arange(2 * len(ids)) >= len(ids), senders + len(ids)
        ids, sends, receives = (
            ids.append(ids),
            np.append(sends & False, sends),
            np.append(receives, receives & False),
        )
    kept = sends | receives | occurs(len(ids), *codes.values())
    if not kept.all():
        renumber = np.cumsum(kept) - 1
        codes = {key: renumber[values] for key, values in codes.items()}
        senders, receivers = renumber[senders], renumber[receivers]
        ids, is_sender = ids[kept], None if is_sender is None else is_sender[kept]
    senders, receivers = senders.astype(np.int32, copy=False), receivers.astype(np.int32, copy=False)
    events = Stream("events", shelf, len(ids), ticks, senders, receivers)
    history = History(options, clock, ids, events, ticks[0], [], pd.Series, is_sender)
    if nodes is not None:
        history.attributes = _attributes(nodes, codes["nodes"], history, options)
    if users is not None:
        history.sender_attributes = _attributes(users, codes["senders"], history, options)
    elif is_sender is None:
        history.sender_attributes = history.attributes
    for name, table in layers.items():
        history.layers[name] = _layer(
            name, table, codes[name, "sender"], codes[name, "receiver"], history, options
        )
    is_receiver = np.ones(len(ids), bool) if is_sender is None else ~is_sender
    sides = [("nodes", nodes, is_receiver), ("senders", users, ~is_receiver)]
    history.presence = read_presence(
        history, [(table, codes[key], side) for key, table, side in sides if table is not None]
    )
    if options.origin is not None:
        clock.tick(options.origin, "origin")  # for an early error
    return history


def _node_table(nodes: Nodes | None, what: str, options: Options) -> pd.DataFrame | None:
    if nodes is None:
        return None
    if options.is_format_1 and isinstance(nodes, pd.DataFrame) and "node" not in nodes.columns:
        nodes = nodes.assign(node=nodes.index.to_flat_index())
    table = read_nodes(nodes, what)
    refuse_near_names(table, ["time", *EDGES], what)
    if not options.is_format_1:
        refuse_present_column(table, what)
    return table


def _layer_table(name: str, frame: pd.DataFrame, options: Options) -> pd.DataFrame:
    require_columns(frame, [], f"the layer {name!r}")
    own = {options.sender: "sender", options.receiver: "receiver", options.time: "time"}
    frame = frame.rename(columns={given: usual for given, usual in own.items() if usual not in frame.columns})
    require_columns(frame, ["sender", "receiver"], f"the layer {name!r}")
    refuse_near_names(frame, ["time"], f"the layer {name!r}")
    used = frame.columns.intersection(["sender", "receiver", "value", "time"])
    hides_times = "time" not in used and any(dtype.kind == "M" for dtype in frame.dtypes)
    if hides_times or ("value" not in used and len(used) < len(frame.columns)):
        raise ValueError(
            f"The layer {name!r} has the columns {listing(frame.columns, 10)}. Call the one with its values "
            "'value' and the one with its times 'time', or leave out the others to give every pair the value 1."
        )
    frame = drop_empty_rows(frame, "sender")[used]
    if frame.isna().any(axis=None):
        row = frame.index[frame.isna().any(axis=1)][:1]
        raise ValueError(
            f"Row {listing(row)} of the layer {name!r} has a missing value. Fill it in or drop it."
        )
    return frame


def _in_time_order(
    table: pd.DataFrame, keys: np.ndarray, what: str, history: History, options: Options
) -> tuple[np.ndarray, np.ndarray | None]:
    """Order a table's rows by time. Repeated rows count once, and rows that contradict each other are an error."""
    ticks = None
    if "time" in table.columns:
        times = options.read_other_times(table["time"])
        if times.isna().any():
            raise ValueError(f"Row {listing(table.index[times.isna()][:1])} of {what} lacks its time.")
        ticks = history.clock.ticks(times, f"the times of {what}")
    repeated = pd.DataFrame({"key": keys, "tick": 0 if ticks is None else ticks}).duplicated().to_numpy()
    if repeated.any() and (clash := repeated & ~table.duplicated().to_numpy()).any():
        row = table[clash].iloc[:1].filter(["node", "sender", "receiver"]).to_numpy()[0]
        raise ValueError(
            f"{what.capitalize()} has rows that disagree about {listing(row)}. Keep one of them or, if the "
            "values change, give each its own time in a 'time' column."
        )
    rows = np.flatnonzero(~repeated)
    if ticks is None:
        return rows, None
    rows = rows[np.argsort(ticks[rows], kind="stable")]
    return rows, ticks[rows]


def _attributes(table: pd.DataFrame, nodes: np.ndarray, history: History, options: Options) -> Attributes:
    if "time" not in table.columns:
        table = table.rename(columns={options.time: "time"})
    # Rows that differ only in their spell describe the node alike.
    described = table.drop(columns=EDGES, errors="ignore")
    rows, ticks = _in_time_order(described, nodes, "the table of nodes", history, options)
    if len(rows) < len(table) and len(rows) < len(table.filter(["node", "time", *EDGES]).drop_duplicates()):
        table = described
    if ticks is not None and not options.is_format_1:
        # A change follows the events of its time, but a node's first values have nothing to wait for.
        ticks = np.where(pd.Index(nodes[rows]).duplicated(), ticks, history.clock.before(ticks))
        order = np.argsort(ticks, kind="stable")
        rows, ticks = rows[order], ticks[order]
    return Attributes(
        table.iloc[rows].drop(columns="time", errors="ignore"), nodes[rows].astype(np.int32), ticks
    )


def _layer(
    name: str,
    table: pd.DataFrame,
    senders: np.ndarray,
    receivers: np.ndarray,
    history: History,
    options: Options,
) -> Layer:
    is_repeated = pd.Index(senders * history.n_nodes + receivers).duplicated() & (senders != receivers)
    repeated = None
    if "value" not in table.columns and not options.is_format_1 and is_repeated.any():
        repeated = listing(table.loc[is_repeated, ["sender", "receiver"]].iloc[0])
    if not options.directed:
        table = pd.concat([table, table.rename(columns={"sender": "receiver", "receiver": "sender"})])
        senders, receivers = np.append(senders, receivers), np.append(receivers, senders)
    pairs = senders * history.n_nodes + receivers
    rows, ticks = _in_time_order(table, pairs, f"the layer {name!r}", history, options)
    ticks = np.full(len(rows), history.clock.limits[0]) if ticks is None else ticks
    distinct = senders[rows] != receivers[rows]
    rows, ticks = rows[distinct], ticks[distinct]
    values = as_numbers(table["value"], "value")[rows] if "value" in table.columns else np.ones(len(rows))
    is_tie = pd.Series(values != 0, dtype=np.int8)
    change = (is_tie - is_tie.groupby(pairs[rows]).shift(fill_value=0)).to_numpy(np.int8)

    def stream(kind: str, keep: Positions, change: np.ndarray | None) -> Stream:
        sent, received = (part[rows][keep].astype(np.int32) for part in (senders, receivers))
        return Stream(kind, Shelf(), history.n_nodes, ticks[keep], sent, received, change)

    ending = change[change != 0] if (change < 0).any() else None
    layer = Layer(stream("rows", slice(None), None), values, stream("ties", change != 0, ending), repeated)
    layer.ties.lasting = None if ending is None else layer.rows
    return layer
