"""Terms that link a wave to the one before, or to time."""

from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from ...base.errors import check_option
from .catalogue import Term, term, terms_of
from .combined import Condition, Product, Turned
from .context import Context
from .counts import NodeSum, PairSum, Ties
from .expressions import CONSTANTS, OF_WHOLE_VECTORS, evaluate
from .parser import Formula, calls_of
from .syntax import Node
from .term_set import TermSet

temporal = partial(term, group="The wave before")
# What a tie adds if the wave before had it, and if it did not.
_MEMORIES = {"stability": (1, -1), "autoregression": (1, 0), "innovation": (0, 1), "loss": (-1, 0)}


def _previous(net: Context) -> sparse.csr_array:
    if net.previous is None:
        raise ValueError("this term needs the wave before, so it belongs in a TERGM.")
    return net.previous


@temporal()
def stability(net: Context) -> Term:
    """The ties that the wave before had, less those that it lacked: the dyads that keep their state, up to a
    constant."""
    return Term("stability", PairSum(2 * _previous(net)), Ties(-1.0))


@temporal()
def memory(
    net: Context,
    type: Literal["stability", "autoregression", "innovation", "loss"] = "stability",
    lag: int = 1,
) -> Term:
    """As in btergm, by type: 'stability' is that term; 'autoregression' counts the ties that the wave before had
    too, 'innovation' those that it lacked, and 'loss' its ties that are gone, up to a constant."""
    check_option("type", type, *_MEMORIES)
    if lag != 1:
        raise ValueError(
            "lag must be 1. For an earlier wave, give edgecov a list with one for each transition."
        )
    if_old, if_new = _MEMORIES[type]
    return Term("memory", PairSum((if_old - if_new) * _previous(net)), Ties(if_new))


@temporal(directed=True)
def delrecip(net: Context) -> Term:
    """Delayed reciprocity: the ties that return a tie of the wave before."""
    return Term("delrecip", PairSum(_previous(net).T))


@temporal()
def timecov(
    net: Context,
    x: str | None = None,
    minimum: float = 1,
    maximum: float | None = None,
    transform: Formula | str | None = None,
) -> Term:
    """As in btergm, the sum over ties of the number t of their wave, from 1 for the first wave, times the pair
    covariate x if given. transform is a function of t, and waves outside minimum and maximum count 0.
    btergm's manual does not say which wave has t = 1, so check that when you carry over minimum or transform."""
    if net.period is None:
        raise ValueError("this term needs a series of networks, so it belongs in a TERGM.")
    if not all(type(bound) in (int, float) for bound in (minimum, 1 if maximum is None else maximum)):
        raise ValueError("minimum and maximum must be numbers.")
    times = np.arange(net.period.max() + 1) + 2.0
    is_counted = (times >= minimum) & (times <= (np.inf if maximum is None else maximum))
    weights = np.where(is_counted, times if transform is None else _transformed(times, transform), 0)
    if not np.isfinite(weights).all():
        raise ValueError("transform must be finite for every wave, and for the one after the last.")
    trend = NodeSum(weights[net.period] / 2)
    return Term("timecov", trend) if x is None else Term(f"timecov.{x}", Product(trend, net.pairs(x)))


def _transformed(times: np.ndarray, transform: Formula | str) -> np.ndarray:
    if isinstance(transform, str):
        transform = Formula(
            Node("call", transform.replace("identity", "I"), (Node("name", "t"),), ("",)), variable="t"
        )
    if not isinstance(transform, Formula) or not transform.variable:
        raise ValueError("transform must be a function, such as sqrt or function(t) t^2.")
    known = CONSTANTS | {transform.variable: times}

    def lookup(name: str) -> pd.Series:
        if name not in known:
            raise ValueError(f"{name!r} has no value in transform.")
        return pd.Series(known[name])

    if transform.right.calls_any(OF_WHOLE_VECTORS):
        raise ValueError(
            "transform must work on each t by itself. Write the mean or the maximum as a number."
        )
    return np.broadcast_to(np.ravel(evaluate(transform.right, lookup)).astype(float), times.shape)


@temporal(name="Change")
def change(net: Context, formula: Formula | str) -> list[Term]:
    """The terms of the network of the dyads that changed since the wave before."""
    previous = _previous(net)

    def turned(inner: Term) -> Term:
        design = TermSet([inner], net)

        def when_all_ties_are_gone(nodes: np.ndarray) -> np.ndarray:
            ties = previous[nodes][:, nodes]
            return design.count(
                nodes, np.column_stack((ties if net.directed else sparse.triu(ties)).nonzero())
            )

        wrapped = inner.within(lambda count: Turned(count, Condition(PairSum(previous))))
        wrapped.counts += (net.constant(when_all_ties_are_gone),)
        return wrapped

    return [turned(inner).renamed("Change(1)~{}".format) for inner in terms_of(calls_of(formula), net)]
