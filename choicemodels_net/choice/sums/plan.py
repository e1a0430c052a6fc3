"""What summing some modes without rows will cost, and how to cut their choices into batches."""

import numpy as np

from ...events.namespace import LogNamespace
from ...events.variables import Choices, Paths
from ...sampling.collapse import Collapser
from ..mode import BoundMode
from .split import Split
from .stranger_kernels import POINTS

# Costs, in the units of `Workload.cost`.
_POOLED_COST, _SINGLE_COST, _STEP_COST, _NODE_COST = 0.55, 2.5, 0.03, 1.0
_ROWS_PER_DRIFTING_STRETCH = 60
_BATCH_COST, _BATCH_COST_PER_NODE = 1_200_000, 50  # every batch begins with a stretch for each node
_PROBES, _MOST_PROBED_STEPS = 64, 30_000_000


class SumPlan:
    """The means to sum the `choices` of some modes without rows."""

    def __init__(self, namespace: LogNamespace, modes: list[BoundMode], choices: Choices) -> None:
        self.namespace, self._choices = namespace, choices
        self.splits = [Split(namespace, mode) for mode in modes]
        self.requests = [mode.request(exact=True) for mode in modes]
        self.collapsers = [Collapser(namespace, request.keys) for request in self.requests]
        self._pairs = list(dict.fromkeys(one for collapser in self.collapsers for one in collapser.pairs))
        self._probes = choices.take(np.linspace(0, len(choices) - 1, min(_PROBES, len(choices))).astype(int))

    def cost(self) -> float:
        """Estimate the work of a fit. It is infinite if some formula does not split."""
        if not all(split.is_possible for split in self.splits):
            return np.inf
        total = self._near_costs(self._probes).mean() * len(self._choices) + self._far_cost(self._choices)
        n_batches = max(1, total / self.batch_cost)
        return total + n_batches * self.namespace.history.n_nodes * (_NODE_COST + self._n_sums() * POINTS / 2)

    def loads(self, choices: Choices) -> np.ndarray:
        """Tell what share of a batch each of some choices fills."""
        bounds = self._near_bounds(self._probes).sum()
        scale = self._near_costs(self._probes).sum() / bounds if bounds else 0.0
        loads = scale * self._near_bounds(choices) + self._far_cost(choices) / len(choices)
        return loads / self.batch_cost

    @property
    def batch_cost(self) -> float:
        return max(_BATCH_COST * len(self.splits), _BATCH_COST_PER_NODE * self.namespace.history.n_nodes)

    def _near_bounds(self, choices: Choices) -> np.ndarray:
        """Bound each choice's near nodes without listing them."""
        n_nodes = self.namespace.history.n_nodes
        steps = sum((one.work(choices) for one in self._pairs), np.zeros(len(choices)))
        return n_nodes * -np.expm1(-steps / n_nodes)

    def _near_costs(self, probes: Choices) -> np.ndarray:
        """Compute the cost of the neighbourhoods of a few choices."""
        singles, near, steps = np.zeros((3, len(probes)))
        is_additive = all(split.is_additive for split in self.splits)
        for variable in self._pairs:
            work = variable.work(probes)
            sizes = np.minimum(work, self.namespace.history.n_nodes)
            if work.sum() < _MOST_PROBED_STEPS:
                sizes = np.diff(variable.listing(probes).starts)
            steps, near = steps + work, np.maximum(near, sizes)
            if not (is_additive and isinstance(variable, Paths)):
                singles = np.maximum(singles, sizes)
        return _POOLED_COST * near + _SINGLE_COST * singles + _STEP_COST * steps

    def _n_sums(self) -> float:
        """Count how often a node is summed: in each context, and more cheaply within the teams of each same()."""
        some = self._choices.take(slice(None, None, -(-len(self._choices) // 5_000)))
        return max(
            (split.contexts(some).max() + 1) * (1 + 3 ** len(split.same_keys)) / 2 for split in self.splits
        )

    def _far_cost(self, choices: Choices) -> float:
        """Estimate the rows of G. Each event begins two stretches, which count if they reach a choice."""
        events = int(choices.events.max() - choices.events.min()) + 1
        drifts = any(collapser.drifts for collapser in self.collapsers)
        rows = 2 * events * (_ROWS_PER_DRIFTING_STRETCH if drifts else POINTS)
        rows *= np.sqrt(min(len(choices) / events, 1))  # fewer of them do if the choices are sparse
        return self._n_sums() * min(rows, len(choices) * self.namespace.history.n_nodes)
