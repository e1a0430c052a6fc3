"""A model is one or more components with parameters of their own, such as formation and persistence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..terms import Term, TermSet
from .degree_rule import DegreeRule
from .parameters import Parameters
from .sample_space import Piece, windows

# The nodes that are checked for other modes, fewer if counting their complete network would take more steps.
_WINDOW_NODES, _WINDOW_STEPS = 250, 1e8
HOPELESS = 12.0  # a loss of log-likelihood


class DegeneracyError(ValueError):
    """No coefficients were found under which the model gives networks like the observed one."""


def degenerate(symptom: str) -> DegeneracyError:
    """Make the error, with the terms to try."""
    return DegeneracyError(
        f"The model is degenerate on this network: {symptom}. Replace counts that feed on themselves by their "
        "geometrically weighted versions: gwesp(0.25, fixed=TRUE) for triangle and ttriple, gwdegree, gwidegree or "
        "gwodegree(0.25, fixed=TRUE) for stars, and gwdsp(0.25, fixed=TRUE) for twopath and cycle. If it has those "
        "already, lower their decays, or explain more by nodematch, nodefactor or blocks=."
    )


@dataclass
class Component:
    """Independent pieces of data that share terms and parameters, whose names start with `prefix`.

    In a `temporal` one, the pieces are the transitions between waves.
    """

    pieces: list[Piece]
    prefix: str = ""

    @property
    def temporal(self) -> bool:
        return self.design.context.previous is not None

    @property
    def design(self) -> TermSet:
        return self.pieces[0].design

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.design)

    @cached_property
    def names(self) -> np.ndarray:
        return np.array([self.prefix + name for name in self.parameters.names], dtype=object)

    @property
    def n_free(self) -> int:
        return sum(piece.sign * piece.n_free for piece in self.pieces)

    @property
    def n_observed(self) -> int:
        return sum(piece.sign * piece.n_observed for piece in self.pieces)

    @property
    def has_missing(self) -> bool:
        return any(len(piece.missing) for piece in self.pieces)

    @property
    def rule(self) -> DegreeRule | None:
        return self.pieces[0].rule

    @property
    def with_imputations(self) -> list[Piece]:
        """The pieces whose statistics make up the likelihood's score: the model's, and its missing dyads'."""
        return self.pieces + [piece.imputation for piece in self.pieces if len(piece.missing)]

    def filled(
        self, fill: Callable[[Piece, np.ndarray], Piece], imputed: Sequence[np.ndarray]
    ) -> "Component":
        """`fill` each piece that has missing dyads with its `imputed` ties."""
        if not self.has_missing:
            return self
        ties = iter(imputed)
        return replace(
            self, pieces=[fill(one, next(ties)) if len(one.missing) else one for one in self.pieces]
        )

    @property
    def n_ties(self) -> int:
        return sum(piece.sign * len(piece.ties) for piece in self.pieces)

    @property
    def statistics(self) -> np.ndarray:
        return np.sum([piece.sign * (piece.observed[1] + piece.shortfall) for piece in self.pieces], axis=0)

    @property
    def sampled(self) -> list[Piece]:
        """The pieces to simulate. Dyads that are taken away are drawn too, and the model discards them."""
        return [piece for piece in self.pieces if piece.sign > 0]

    @property
    def dyads_are_independent(self) -> bool:
        return self.design.independent and self.rule is None

    @property
    def pairs_are_independent(self) -> bool:
        """Whether a dyad depends on nothing but its reverse, and only a list can fix one without the other."""
        is_symmetric = all((piece.space.is_open == piece.space.is_open.T).all() for piece in self.pieces)
        is_plain = is_symmetric and self.rule is None and not self.has_missing
        return is_plain and self.design.reach == 1 and not self.design.uses_degrees

    @property
    def window_nodes(self) -> int:
        return min(_WINDOW_NODES, int(_WINDOW_STEPS ** (1 / (2 + self.design.cost))))

    @cached_property
    def windows(self) -> list[Piece]:
        """The parts of the data that are small enough to be filled with ties."""
        return [] if self.rule else windows(self.pieces, self.window_nodes)

    @cached_property
    def _gains_when_complete(self) -> np.ndarray:
        return np.array([w.with_ties(w.space.dyads()).observed[1] - w.observed[1] for w in self.windows])

    def prefers_complete(self, eta: np.ndarray, fit: "ComponentFit") -> bool:
        """Tell whether one window, filled with ties, makes the likelihood at `eta` far less than the anchor's.

        Chains that start at the data can take ages to find that out.
        """
        completed_llf = fit.anchor_llf * (self.n_free / self.n_observed if self.has_missing else 1)
        return any(gain @ eta > HOPELESS - completed_llf for gain in self._gains_when_complete)

    def with_terms(self, terms: Sequence[Term]) -> "Component":
        design = TermSet(terms, self.design.context)
        return Component([replace(piece, design=design) for piece in self.pieces], self.prefix)

    def independent_part(self) -> "Component":
        """Keep the terms of ``parameters.independent``."""
        terms = [term for term in self.design.terms if term.independent and term.shape is None]
        return self.with_terms(terms)


@dataclass
class ComponentFit:
    """The estimate of one component, as plain data.

    Attributes
    ----------
    theta : ndarray
        Finite values to compute with. Where the estimate is infinite, they are as good as at the limit.
    free : ndarray of bool
        The parameters that are not held at `theta`, as offsets and limits are.
    limits : ndarray
        0 where the estimate is `theta`, and else what it is: infinite, or NaN if the limit leaves it open.
    anchor, anchor_llf
        The fit of the dyad-independent terms alone, and its log-likelihood. That is rough, unless `is_anchor_exact`.
    density : float
        The share of tied dyads under `anchor`.
    is_constant : ndarray of bool or None
        The parameters whose statistics the constraints fix, which stay 0.
    trace : ndarray or None
        (chains, draws, parameters): the scores of simulated networks with their signs turned, or the posterior.
    """

    theta: np.ndarray
    free: np.ndarray
    limits: np.ndarray
    cov: np.ndarray
    mc_error: np.ndarray
    anchor: np.ndarray
    anchor_llf: float = np.nan
    density: float = 0.0
    llf: float | None = None
    llf_error: float = 0.0
    pseudo_llf: float = np.nan
    shrinkage: float = 0.0
    converged: bool = True
    cov_type: str = "nonrobust"
    notes: list[str] = field(default_factory=list)
    trace: np.ndarray | None = None
    variance_trace: np.ndarray | None = None
    steps_per_draw: float = 0.0
    is_anchor_exact: bool = True
    is_constant: np.ndarray | None = None
