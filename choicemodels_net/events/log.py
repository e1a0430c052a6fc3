"""The event log: who chose whom, and when."""

import copy
import dataclasses
import re
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
import pandas as pd

from ..base.aliases import Available, CsvOptions, FilePath, Missing, Nodes, SavedState, SimilarIds, Time
from ..base.columns import as_pandas
from ..base.errors import check_count
from ..base.random import Seed
from ..base.saving import Savable
from ..base.threads import takes_n_jobs
from ..formula.expression import Environment
from . import overview
from .options import Options
from .periods import equal_periods, network_of, span_of
from .reading import read_events
from .risk_set import RiskSet

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ..network.network import Network

_DAY_AND_MONTH = re.compile(r"""['"](\d\d?[/.-]\d\d?[/.-]\d\d[^'"]*)['"]""")
Condition: TypeAlias = str | Callable[[pd.DataFrame], pd.Series] | pd.Series


class EventLog(Savable):
    """Events from a sender to a receiver, each of which is a choice among the other nodes.

    An event's history is the strictly earlier events. Events from a node to itself are dropped and counted.

    Parameters
    ----------
    events : DataFrame
        One row for each event, in any order. Formulas reach its other columns as ``event.name``.
    sender, receiver, time : str
        The names of its columns. Ids are any hashable values. Times are numbers, datetimes (then counted
        in seconds) or dates as text.
    nodes : DataFrame or list, optional
        The alternatives: ids, or attributes with the ids in a ``node`` column or the index. An index of
        integers needs a name, since row numbers are no ids. By default, the nodes in the events. With a
        ``time`` column, a node's first row holds from its time, and a later one strictly after its time. With
        ``entry`` and ``exit`` columns, a node is an alternative while entry ≤ t < exit, and each of its spells
        has a row. A blank stands for the node's nearest entry or exit in another row, or else for no limit.
    layers : dict of DataFrame, optional
        Directed pair covariates by name, with the columns ``sender``, ``receiver``, ``value`` (1 if left
        out), and ``time`` if they change. A pair without a row has the value 0.
    available : {"seen", "all"}, optional
        With "seen", a node is an alternative strictly after its first event, and a choice of a node not yet
        seen is history only. That is the default without `nodes`, since events alone do not say that a node
        existed before it appeared. With `nodes` the default is "all".
    bipartite : bool, optional
        Whether senders and receivers are separate sets, such as users and items. `nodes` then describes
        the receivers, and may also describe the senders if no id is in both sets. By default a log has two
        modes if it has no `nodes` and no sender ever receives.
    senders : DataFrame or list, optional
        In a two-mode log, the senders, in the form of `nodes`.
    time_format : str, optional
        The format of times that are text, such as ``"%d/%m/%Y %H:%M"``.
    missing : {"raise", "drop"}
        What to do with an event that lacks its sender, receiver or time. Models of the log also take it
        as their default for missing covariates.
    similar_ids : {"raise", "keep"}
        Whether ids that differ only in letter case, spacing, Unicode form or a final period are an error,
        or different nodes, as with case-sensitive keys. It also decides for ids such as ``"-"``.
    origin : time, optional
        The time from which a recency counts where there was no such event. By default, that of the first event.
    type : str, optional
        The column that holds each event's type. A feature with ``type=`` then counts only events of that type.
    directed : bool
        If false, an event joins an unordered pair. Features and layers then count it both ways, and a model
        explains the pair, with ``choose="pair"`` or ``choose="mutual"``.
    message : str, optional
        The column whose ids join the rows of an event with several receivers. A `ConditionalLogit` then explains
        each set of receivers, given its size. Features still count every row, and selecting any row of a message
        selects the message.
    """

    #: Whether its choices were drawn by `sample`.
    is_sample = False
    #: The ticks from which, and before which, `select` and `head` have kept its choices.
    span: tuple[float, float] = (-np.inf, np.inf)

    def __init__(
        self,
        events: pd.DataFrame,
        sender: Hashable = "sender",
        receiver: Hashable = "receiver",
        time: Hashable = "time",
        nodes: Nodes | None = None,
        *,
        layers: dict[str, pd.DataFrame] | None = None,
        available: Available | None = None,
        bipartite: bool | None = None,
        senders: Nodes | None = None,
        time_format: str | None = None,
        missing: Missing = "raise",
        similar_ids: SimilarIds = "raise",
        origin: Time | None = None,
        type: Hashable = None,
        directed: bool = True,
        message: Hashable = None,
    ) -> None:
        events, nodes, senders = map(as_pandas, (events, nodes, senders))
        if isinstance(layers, dict):
            layers = {name: as_pandas(layer) for name, layer in layers.items()}
        options = Options.of_user(
            sender,
            receiver,
            time,
            nodes=nodes,
            senders=senders,
            layers=layers,
            available=available,
            bipartite=bipartite,
            time_format=time_format,
            missing=missing,
            similar_ids=similar_ids,
            origin=origin,
            type=type,
            directed=directed,
            message=message,
        )
        self._read_frame(events.copy() if isinstance(events, pd.DataFrame) else events, options)

    def _read_frame(self, frame: pd.DataFrame, options: Options, rows: np.ndarray | None = None) -> None:
        self._frame = frame
        self.history, self._rows, self._dropped = read_events(frame, options)
        # Tied events are listed as the user had them.
        ticks = self.history.events.ticks
        tied = (np.diff(ticks) == 0).any()
        self._selected = (np.lexsort((self._rows, ticks)) if tied else np.arange(len(ticks))).astype(np.int32)
        if rows is not None:
            self._selected = self._selected[np.isin(self._rows[self._selected], rows)]

    @classmethod
    def from_files(
        cls,
        paths: FilePath | Sequence[FilePath],
        sender: str = "sender",
        receiver: str = "receiver",
        time: str = "time",
        nodes: Nodes | None = None,
        *,
        start: Time | None = None,
        index: FilePath | None = None,
        memory_limit: int | str = "4GB",
        csv: CsvOptions | None = None,
        layers: dict[str, pd.DataFrame] | None = None,
        available: Available | None = None,
        bipartite: bool | None = None,
        senders: Nodes | None = None,
        time_format: str | None = None,
        missing: Missing = "raise",
        similar_ids: SimilarIds = "raise",
        origin: Time | None = None,
        type: Hashable = None,
        directed: bool = True,
        message: Hashable = None,
    ) -> "EventLog":
        """Read a log from Parquet or CSV files, which may be larger than memory. Needs the ``files`` extra.

        Events are labelled by their row, counted from 0 across the files.

        Parameters
        ----------
        paths : path or list of paths
            Files, folders with their subfolders, or patterns such as ``"events/*.parquet"``, on this machine.
        sender, receiver, time, nodes
            As for `EventLog`.
        start : time, optional
            The events from then on are the choices. Earlier ones are kept as a count and a last time for
            each pair, which changes no feature but rules out ``window=``, ``half_life=``, ``weight=`` and
            ``type=``.
        index : path, optional
            A folder in which the index is saved and memory-mapped. Later calls reuse it while the files and
            the options are the same, and otherwise build another beside it.
        memory_limit : int or str
            What DuckDB may use while reading, in bytes or such as ``"8GB"``. The rest spills to disk.
        csv : dict, optional
            Options for DuckDB's ``read_csv``, such as ``{"sep": " ", "comment": "%", "names": [...]}``. By
            default the first line is the header unless ``names`` are given, quoting is the standard one, and no
            line is a comment. Ids are read as written: as integers if all are plain ones, and else as text.
        layers, available, bipartite, senders, time_format, missing, similar_ids, origin, type, directed, message
            As for `EventLog`.
        """
        from .files import FileLog

        options = Options.of_user(
            sender,
            receiver,
            time,
            nodes=nodes,
            senders=senders,
            layers=layers,
            available=available,
            bipartite=bipartite,
            time_format=time_format,
            missing=missing,
            similar_ids=similar_ids,
            origin=origin,
            type=type,
            directed=directed,
            message=message,
        )
        return FileLog.read(paths, options, start, index, memory_limit, {} if csv is None else csv)

    @property
    def options(self) -> Options:
        return self.history.options

    @classmethod
    def of_rows(cls, frame: pd.DataFrame, options: Options, rows: np.ndarray) -> Self:
        """Make the log of `frame` in which some of its rows are selected."""
        log = cls.__new__(cls)
        log._read_frame(frame, options, rows)  # noqa: SLF001 (a constructor)
        return log

    def with_columns(self, names: Collection[Hashable]) -> Self:
        """Return the same log with only the columns, node attributes and layers that are among `names`.

        Ids, times, ``entry`` and ``exit`` always stay, as does the selection. Unknown names are ignored.
        """
        options = self.options.with_columns(names, self.history.has_nodes_of_layers_alone)
        return self._reread(
            options, {*names, options.sender, options.receiver, options.time, options.message}
        )

    def continuing(self, fitted: "EventLog", needs_history: bool) -> Self:
        """Return this log as new data for a fit to `fitted`, whose choice set and origin are its defaults."""
        own, options = self.options, self.options.like(fitted.options)
        if own.directed != fitted.options.directed:
            raise ValueError(
                f"The fit is to a log with directed={fitted.options.directed}, so give the new one that too."
            )
        if own.origin is None and self.history.is_of_same_nodes(fitted.history):
            last = fitted._selected.max()  # noqa: SLF001 (another log)
            if needs_history and self.history.lacks_start_of(fitted.history, last):
                raise ValueError(
                    "The new log begins later than the fitted one, so its choices lack their history. Give it the "
                    "earlier events as well: EventLog(all_events).select(start=...). If its history does begin "
                    "there, say so with EventLog(..., origin=) and its first time."
                )
            options = dataclasses.replace(options, origin=fitted.options.origin)
        if options.keeps_self_events and self._dropped["self-events"]:
            raise ValueError("The fit is to a two-mode log, so make the new one with bipartite=True as well.")
        is_same = (options.available, options.bipartite) == (own.available, own.bipartite)
        return (
            self
            if is_same and options.origin is own.origin
            else self._reread(options, self.history.event_names)
        )

    def _reread(self, options: Options, columns: Collection[Hashable]) -> Self:
        """Read some columns of the same events under other options, and keep the selection."""
        frame = self._frame.loc[:, self._frame.columns.isin(columns)]
        return self.of_rows(frame, options, self._rows[self._selected])

    def listed(self, positions: np.ndarray) -> pd.DataFrame:
        """Return the events at some positions of the history, as the user gave them but with converted times."""
        events, time = self._frame.iloc[self._rows[positions]], self.options.time
        if events[time].dtype.kind not in "iufmM" or self.options.time_format is not None:
            events = events.copy()
            events[time] = self.history.clock.times(self.history.events.ticks[positions])
        return events

    def labels_of(self, positions: np.ndarray) -> pd.Index:
        return self._frame.index[self._rows[positions]]

    def choice_positions(self, risk_set: RiskSet | None = None) -> np.ndarray:
        """Return the positions in the history of the selected events that count as choices."""
        return (risk_set or RiskSet(self.history)).counted(self._selected)

    @property
    def selected_ticks(self) -> np.ndarray:
        """The times of the selected events, whether or not those count as choices."""
        return self.history.events.ticks[self._selected]

    def notes_on(self, risk_set: RiskSet | None = None) -> list[str]:
        """Say what was left out, for summaries."""
        notes = [f"Dropped {what}: {count:,}." for what, count in self._dropped.items() if count]
        if unseen := len(self._selected) - len(self.choice_positions(risk_set)):
            notes.append(f"Choices of a node not yet seen, which are history only: {unseen:,}.")
        return notes

    @property
    def events(self) -> pd.DataFrame:
        """The events that count as choices, in the order of time and with their original index."""
        return self.listed(self.choice_positions())

    @property
    def nodes(self) -> pd.Index:
        """The ids of the nodes that are ever alternatives."""
        history, candidates = self.history, self.history.candidates("receiver")
        ids = history.ids if candidates is None else history.ids[candidates.enter < history.clock.limits[1]]
        return ids.infer_objects().rename("node")

    @property
    def n_nodes(self) -> int:
        """The number of nodes that are ever alternatives."""
        return len(self.nodes)

    def __len__(self) -> int:
        return len(self.choice_positions())

    def __repr__(self) -> str:
        return f"<EventLog: {len(self):,} choices among {self.n_nodes:,} nodes>"

    def _narrowed(self, selected: np.ndarray) -> Self:
        log = copy.copy(self)
        log._selected = selected  # noqa: SLF001 (its own copy)
        return log

    def select(
        self, start: Time | None = None, end: Time | None = None, where: Condition | None = None
    ) -> Self:
        """Narrow the choices. Every event stays in the history.

        Parameters
        ----------
        start, end : time, optional
            Keep choices with start ≤ time < end.
        where : str, callable or boolean Series, optional
            Keep choices for which this holds: an expression for `DataFrame.eval`, a function of the
            DataFrame of events, or a mask on their index.
        """
        selected = self._selected if where is None else self._selected[self._mask(where)]
        log = self._narrowed(
            selected[span_of(self.history.clock, start, end, self.history.events.ticks[selected])]
        )
        clock, (first, stop) = self.history.clock, self.span
        log.span = (
            first if start is None else max(first, float(clock.tick(start, "start"))),
            stop if end is None else min(stop, float(clock.tick(end, "end"))),
        )
        return log

    def _mask(self, where: Condition) -> np.ndarray:
        events = self.listed(self._selected)
        if isinstance(where, str):
            self.history.refuse_local_time(where)
            if str(self.options.time) in where and self.history.clock.kind == "datetime":
                for date in _DAY_AND_MONTH.findall(where):  # pandas would put the month first
                    self.history.clock.tick(date, "In where=,")
            try:
                where = events.eval(where, local_dict=Environment.of_caller().names)
            except NameError as error:
                raise ValueError(
                    f"In where={where!r}, {error}. The columns are {list(events.columns)}."
                ) from None
        elif callable(where):
            where = where(events)
        else:
            counted = self.choice_positions()
            where = self.aligned(where, counted, "where=").set_axis(counted).reindex(self._selected)
        mask = pd.Series(where).convert_dtypes()
        if mask.dtype.kind != "b" or len(mask) != len(events):
            raise ValueError("where= must be true or false for each event.")
        return mask.fillna(False).to_numpy(bool)

    def aligned(
        self, values: pd.Series | np.ndarray | Sequence[object], positions: np.ndarray, what: str
    ) -> pd.Series:
        """Pick the values of some events from those of the given rows, of these events, or by label."""
        labels, rows = self.labels_of(positions), self._rows[positions]
        if not isinstance(values, pd.Series):
            # With as many events as rows, only a log that was given in order leaves no doubt.
            if len(values) == len(self._frame) and (len(values) > len(rows) or (np.diff(rows) > 0).all()):
                return pd.Series(values).iloc[rows]
            if len(values) == len(rows) < len(self._frame):
                return pd.Series(values)
            raise ValueError(
                f"{what} does not say which event each value is for. Give one value for each event, as a Series."
            )
        if values.index.equals(self._frame.index):
            return values.iloc[rows]
        if values.index.equals(labels):
            return values
        if not values.index.is_unique or not labels.isin(values.index).all():
            raise ValueError(f"{what} must have one value for each label in the index of the events.")
        return values.reindex(labels)

    def head(self, n: int) -> Self:
        """Keep the first `n` choices. Every event stays in the history."""
        positions = self.choice_positions()
        log = self._narrowed(positions[:n])
        if len(rest := positions[n:]):
            log.span = self.span[0], float(self.history.events.ticks[rest[0]])
        return log

    def sample(self, n: int | None = None, frac: float | None = None, seed: Seed = None) -> Self:
        """Keep `n` random choices, or a fraction `frac` of them. Every event stays in the history."""
        positions = self.choice_positions()
        if (n is None) == (frac is None):
            raise ValueError("Give either n or frac.")
        size = round(frac * len(positions)) if frac is not None else n
        if size is None or not 0 <= size <= len(positions):
            raise ValueError(f"Cannot sample {size:,} of {len(positions):,} choices.")
        drawn = np.random.default_rng(seed).choice(np.sort(positions), size, replace=False)
        log = self._narrowed(positions[np.isin(positions, drawn)])
        log.is_sample = True
        return log

    @takes_n_jobs
    def describe(self, *, n_jobs: int | None = None) -> pd.Series:
        """Count events and nodes, and give the period and the share of choices that go to each locality.

        `n_jobs` is the number of threads; by default, all cores.
        """
        return overview.describe(
            self.history, self.choice_positions(), self.n_nodes, self._dropped["self-events"]
        )

    def plot(self, ax: "Sequence[Axes] | None" = None) -> "Figure":
        """Plot the choices over time, and the share of nodes with at least each degree.

        Parameters
        ----------
        ax : pair of Axes, optional
            Where to draw the two panels.
        """
        return overview.plot(self.history, self.choice_positions(), ax)

    def to_network(self, start: Time | None = None, end: Time | None = None) -> "Network":
        """Make the `Network` of the events with start ≤ time < end, weighted by their number.

        It has all of the log's nodes, with their attributes as of `end`. From a two-mode log, the attribute
        ``bipartite`` is 0 for senders and 1 for receivers. If the two share ids, every id gets its column's name
        in front, as in ``"user 1"`` and ``"item 1"``.
        """
        return network_of(self.history, start, end)

    def to_networks(self, periods: int | Sequence[Time]) -> list["Network"]:
        """Cut the log into a number of equally long periods, or at a list of times, and make each a network."""
        if isinstance(periods, int | np.integer):
            check_count(periods, "periods", 1)
            periods = equal_periods(self.history.clock, self.selected_ticks, periods)
        edges = list(periods)
        return [self.to_network(start, end) for start, end in zip(edges, edges[1:], strict=False)]

    def _state(self) -> SavedState:
        events, time = self._frame, self.options.time
        if pd.api.types.infer_dtype(events[time]) == "datetime" and not self.history.has_mixed_offsets:
            events = events.copy()  # a file keeps the time zone of a column, but not that of each object
            events[time] = self.options.read_times(events[time])
        return {"events": events, "options": self.options.state(), "rows": self._rows[self._selected]}

    @classmethod
    def _from_state(cls, state: SavedState) -> Self:
        return cls.of_rows(state["events"], Options.from_state(state["options"]), state["rows"])
