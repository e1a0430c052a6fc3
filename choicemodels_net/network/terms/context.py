"""What a term may know about the data: node attributes, their levels, and pair covariates."""

import copy
from collections.abc import Callable, Hashable
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from ...base.columns import as_numbers, as_variable, require_columns
from ...base.errors import listing, unknown_name
from ..network import Network
from .counts import Constant, PairSum
from .covariates import Covariates, as_matrix, reduced
from .expressions import CONSTANTS, evaluate
from .levels import ByFrequency, Factor, Selection, Verbatim, label, sorts_otherwise_in_r
from .parser import Collapsed, Formula

#: A column's name, several names, or an expression of columns.
Attribute: TypeAlias = str | int | list[str] | Formula | Collapsed


def name_of(attribute: Attribute) -> str:
    """Write an attribute as R does in a parameter's name."""
    return ".".join(map(str, attribute)) if isinstance(attribute, list) else str(attribute)


class Context:
    """The data as a term's function sees it.

    Attributes
    ----------
    directed : bool
        Whether the network is directed.
    is_first_mode : ndarray or None
        With two modes, whether each node is of the first.
    n_nodes : int
        The number of nodes. A temporal model stacks its waves, so an id may stand behind several nodes.
    typical_degree : float
        The mean degree at the ends of the observed ties, for terms whose cost grows with it.
    ids : Index
        The users' node ids.
    origin : ndarray
        Each node's position in `ids`.
    previous : sparse array or None
        In a temporal model, the ties of the wave before.
    period : ndarray or None
        In a temporal model, each node's transition.
    """

    def __init__(
        self,
        network: Network,
        covariates: Covariates | None = None,
        ids: pd.Index | None = None,
        origin: np.ndarray | None = None,
        previous: sparse.csr_array | None = None,
        period: np.ndarray | None = None,
    ) -> None:
        self._network, self.directed, self.n_nodes = network, network.directed, network.n_nodes
        self._covariates, self.previous, self.period = covariates or {}, previous, period
        self.ids = network.nodes.index if ids is None else ids
        self.origin = np.arange(network.n_nodes) if origin is None else origin
        self._used_attributes: set[Hashable] = set()
        self._used_covariates: set[str] = set()
        self._uses_weights = False
        self.is_first_mode = network.is_first_mode
        degrees = network.out_degree if previous is None else np.diff(previous.indptr)
        self.typical_degree = float(degrees @ degrees.astype(float) / max(degrees.sum(), 1))
        self._has_ties, self._has_directed_pairs = period is None, network.directed

    def derived(self, members: np.ndarray, directed: bool, is_first_mode: np.ndarray | None) -> "Context":
        """Make the context of a network that an operator derives from this one, on the nodes `members`."""
        twin, network = copy.copy(self), self._network.with_edges(members[:0], members[:0])
        network.nodes, network.directed, network.is_first_mode = (
            network.nodes.iloc[members],
            directed,
            is_first_mode,
        )
        keeps_ties = self.previous is not None and directed == self.directed
        vars(twin).update(
            _network=network,
            _has_ties=False,
            directed=directed,
            is_first_mode=is_first_mode,
            n_nodes=len(members),
            origin=self.origin[members],
            period=None if self.period is None else self.period[members],
            previous=self.previous[members][:, members] if self.previous is not None and keeps_ties else None,
        )
        return twin

    def in_own_wave(self, counted: np.ndarray | None = None) -> np.ndarray:
        """For each node, count the nodes of its network, or those of them that are `counted`."""
        waves = np.zeros(self.n_nodes, int) if self.period is None else self.period
        return np.bincount(waves, counted)[waves].astype(float)

    def constant(self, of_wave: Callable[[np.ndarray], ArrayLike]) -> Constant:
        """Make the count that adds, for each network, what `of_wave` gives for its nodes."""
        waves = [nodes for nodes in self.waves() if len(nodes)]
        rows = np.array([np.ravel(of_wave(nodes)) for nodes in waves], dtype=float)
        return Constant(rows, np.array([nodes[0] for nodes in waves]))

    def observed_ties(self) -> sparse.csr_array:
        """Return the adjacency matrix of the data, for the few terms that are defined by it."""
        if not self._has_ties:
            raise ValueError("in a TERGM, S or Symmetrize, this term cannot refer to the observed ties.")
        return self._network.adjacency

    @property
    def network(self) -> Network:
        """The whole network. A term that asks for it may read anything, so a saved fit then keeps every column."""
        self._used_attributes.update(self._network.nodes.columns)
        self._uses_weights = True
        return self._network

    @property
    def covariates(self) -> Covariates:
        """All pair covariates, which a saved fit then keeps. `pairs` asks for one."""
        self._used_covariates.update(self._covariates)
        return self._covariates

    def used_part(self, network: Network, weights: bool = False) -> Network:
        """Reduce a network to what the terms have read, for a file."""
        return reduced(network, self._used_attributes, weights or self._uses_weights)

    def used_covariates(self) -> Covariates:
        """Return the pair covariates that the terms have read, for a file."""
        return {name: values for name, values in self._covariates.items() if name in self._used_covariates}

    def _column(self, attribute: object) -> pd.Series:
        nodes = self._network.nodes
        if not isinstance(attribute, str | int) or isinstance(attribute, bool):
            raise ValueError(f"Name one node attribute, not {attribute!r}.")
        if attribute not in nodes.columns:
            raise unknown_name("node attribute", attribute, nodes.columns)
        require_columns(nodes, [attribute], "nodes")
        self._used_attributes.add(attribute)
        return nodes[attribute].reset_index(drop=True)

    def _evaluate(self, formula: Formula, rows: np.ndarray) -> pd.Series | pd.DataFrame:
        def lookup(name: str) -> pd.Series:
            if name not in self._network.nodes.columns:
                if name in CONSTANTS:
                    return pd.Series([CONSTANTS[name]])
                if name in (".", ".nw"):
                    return pd.Series(np.full(len(rows), np.nan))
                if name == "vertex.names":
                    return pd.Series(self.ids[self.origin[rows]])
            column = self._column(name)
            as_variable(column, name, as_category=True)  # refuses levels that differ only in spelling
            return column.iloc[rows].reset_index(drop=True)

        if formula.variable or (formula.left is not None and formula.left.kind != "text"):
            raise ValueError(
                "write an attribute as its name, or as an expression after a tilde, such as ~log(age)."
            )
        return evaluate(formula.right, lookup)

    def waves(self) -> list[np.ndarray]:
        """List the nodes of each network: of just one, unless the model is temporal."""
        cuts = np.flatnonzero(np.diff([0] if self.period is None else self.period)) + 1
        return np.split(np.arange(self.n_nodes), cuts)

    def _table(self, attribute: Attribute) -> pd.DataFrame:
        """Return the columns of an attribute by name. An expression is worked out for each wave by itself."""
        if isinstance(attribute, list) and attribute and not isinstance(attribute, Verbatim):
            return pd.concat(list(map(self._table, attribute)), axis=1)
        if not isinstance(attribute, Formula):
            return self._column(attribute).to_frame()
        # The numbers of a factor's levels must mean the same in every wave.
        parts, is_numbered = [], attribute.right.calls_any(("factor", "as.factor"))
        for rows in [np.arange(self.n_nodes)] if is_numbered else self.waves():
            part = self._evaluate(attribute, rows)
            if len(part) not in (1, len(rows)):
                raise ValueError(f"{attribute} must have a value for each of the {len(rows):,} nodes.")
            parts.append(part.iloc[np.arange(len(rows)) % len(part)])
        table = pd.concat(parts, ignore_index=True)
        if isinstance(table, pd.Series) or table.shape[1] == 1:
            return pd.DataFrame(table).set_axis([str(attribute)], axis=1)
        is_named = not isinstance(table.columns, pd.RangeIndex)
        return table if is_named else table.rename(columns=lambda k: f"{attribute}.{k + 1}")

    def subset(self, chosen: Attribute, among: np.ndarray) -> np.ndarray:
        """Mark those nodes `among` some that a condition picks, or their positions from 1."""
        formula = chosen if isinstance(chosen, Formula) else None
        inside = np.zeros(self.n_nodes, bool)
        for rows in self.waves():
            values = self._column(chosen).iloc[rows] if formula is None else self._evaluate(formula, rows)
            if isinstance(values, pd.DataFrame):
                raise ValueError("pick the nodes by one condition.")
            if pd.api.types.infer_dtype(values) == "boolean" and len(values) in (1, len(rows)):
                self._require(np.resize(values.notna(), len(rows)) | ~among[rows], name_of(chosen), rows)
                inside[rows] = values.astype("boolean").fillna(False).to_numpy(bool)
                continue
            places = as_numbers(values, name_of(chosen))
            signs = np.unique(np.sign(places)).tolist()
            if self.is_first_mode is not None or signs not in ([1], [-1]) or abs(places).max() > len(rows):
                raise ValueError(
                    "pick the nodes by a condition, such as ~age > 30, or with one mode by position."
                )
            if (places % 1).any() or (signs == [1] and (np.diff(places) <= 0).any()):
                raise ValueError("positions of nodes must be whole numbers in ascending order.")
            inside[rows] = np.isin(np.arange(len(rows)) + 1, abs(places)) == (signs == [1])
        return inside & among

    def _require(self, known: np.ndarray, attribute: object, rows: np.ndarray | slice = slice(None)) -> None:
        if not known.all():
            lacking = self.ids[np.unique(self.origin[rows][~known])]
            raise ValueError(
                f"{attribute!r} is missing or infinite for node {listing(lacking)}. Fill it, or leave such "
                "nodes out of the network."
            )

    def columns(self, attribute: Attribute, among: np.ndarray | None = None) -> list[tuple[str, np.ndarray]]:
        """Return the name and the numbers of each column of an attribute. Nodes not `among` some have 0."""
        found, among = [], np.ones(self.n_nodes, bool) if among is None else among
        for name, column in self._table(attribute).items():
            values = np.zeros(self.n_nodes)
            values[among] = as_numbers(column[among], name)
            self._require(np.isfinite(values), name)
            found.append((str(name), values))
        return found

    def numbers(self, attribute: Attribute, among: np.ndarray | None = None) -> np.ndarray:
        """Return a numeric attribute, in node order. Nodes not `among` some have 0."""
        (_, values), *others = self.columns(attribute, among)
        if others:
            raise ValueError(f"Name one node attribute, not {name_of(attribute)!r}.")
        return values

    def factor(self, attribute: Attribute, among: np.ndarray | None = None) -> Factor:
        """Return the sorted levels of an attribute, `among` some nodes if given. Several attributes are crossed."""
        if isinstance(attribute, Collapsed):
            whole = self.factor(attribute.attribute, among)
            rare, is_text = whole.choose(ByFrequency(False, attribute.n)), isinstance(attribute.into, str)
            values = [label(attribute.into) if k in rare else level for k, level in enumerate(whole.levels)]
            column = pd.Series(values if is_text else pd.to_numeric(values)).iloc[whole.codes]
            return self._factor(whole.name, column, among)
        if isinstance(attribute, str):
            return self._factor(attribute, self._column(attribute), among)
        parts = [self._factor(str(name), column, among) for name, column in self._table(attribute).items()]
        if len(parts) == 1:
            return parts[0]
        labels = pd.DataFrame({k: np.take(part.levels, part.codes) for k, part in enumerate(parts)})
        return self._factor(name_of(attribute), labels[0].str.cat(labels.iloc[:, 1:], sep="."), among)

    def _factor(self, name: str, column: pd.Series, among: np.ndarray | None) -> Factor:
        column, among = (column, np.ones(self.n_nodes, bool)) if among is None else (column[among], among)
        values = as_variable(column, name, as_category=True)
        categories = values if isinstance(values, pd.Categorical) else pd.Categorical(values)
        self._require(categories.codes >= 0, name, among)
        codes = np.full(self.n_nodes, -1)
        used, codes[among] = np.unique(categories.codes, return_inverse=True)
        every_level = categories.categories.tolist()
        levels = [every_level[code] for code in used]
        # A temporal model's last period is the wave to forecast.
        is_data = among if self.period is None else among & (self.period < self.period.max())
        sizes = np.bincount(codes[is_data], minlength=len(levels))
        return Factor(name, codes, list(map(label, levels)), sizes, sorts_otherwise_in_r(column))

    def levels(self, attribute: Attribute) -> tuple[np.ndarray, list[str]]:
        """Return each node's level of an attribute as a code, and the names of the sorted levels."""
        factor = self.factor(attribute)
        return factor.codes, factor.levels

    def choose_levels(self, attribute: Attribute, selection: Selection, ordered: bool = False) -> list[int]:
        """Return the codes of the levels that a ``levels=`` argument picks.

        Positions are refused if R, which in most locales sorts text without regard to case, would pick other levels
        by them, or, if they are `ordered`, the same in another order.
        """
        return self.factor(attribute).choose(selection, ordered)

    def pairs(self, name: str | int, attribute: str | None = None) -> PairSum:
        """Return the count that sums the pair covariate of this name over ties.

        Of a network, it may be an edge `attribute`, or with ``""`` the ties whatever their weights.
        """
        values = self._covariate(name, attribute)
        if not isinstance(values, list):
            pairs = PairSum(as_matrix(values), self.origin)
        else:
            assert self.period is not None
            matrices = [sparse.csr_array(as_matrix(one)) for one in values]
            codes = np.minimum(self.period, len(values) - 1) * len(self.ids) + self.origin
            pairs = PairSum(sparse.block_diag(matrices, format="csr"), codes)
        if self._has_directed_pairs and not self.directed and not pairs.is_symmetric:
            raise ValueError(
                f"The covariate {name!r} must be symmetric, because the network here is undirected."
            )
        return pairs

    def _covariate(
        self, name: str | int, attribute: str | None
    ) -> np.ndarray | Network | list[np.ndarray | Network]:
        known = self._covariates
        key = name if attribute is None else f"{name}${attribute}"
        if not isinstance(name, str) or (name not in known and key not in known):
            error = unknown_name("pair covariate", name, [own for own in known if "$" not in str(own)])
            raise ValueError(f"{error} Pass it to the model as covariates={{{name!r}: matrix}}.")
        key = str(key)
        if key not in known:
            layers = [own.removeprefix(f"{name}$") for own in map(str, known) if own.startswith(f"{name}$")]
            if "" in layers:
                raise unknown_name(f"numeric edge attribute of {name}", attribute, filter(None, layers))
            known[key] = known[name]  # for a matrix, the attribute is just a name
        self._used_covariates.add(key)
        return known[key]
