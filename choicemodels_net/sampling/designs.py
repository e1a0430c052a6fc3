"""The sampling designs that users name."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..base.errors import check_count, unknown_name
from ..base.saving import Savable


class Sampling(Savable):
    """Which alternatives stand for each choice set."""

    def _state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True)
class Exact(Sampling):
    """All alternatives."""

    def __str__(self) -> str:
        return "exact"


@dataclass(frozen=True)
class Uniform(Sampling):
    """Equally likely alternatives, without replacement.

    Parameters
    ----------
    s : int
        The rows of each choice, the chosen one among them. A smaller choice set is kept whole.
    """

    s: int = 100

    def __post_init__(self) -> None:
        check_count(self.s, "Uniform's s", 2)

    def __str__(self) -> str:
        return f"uniform, {self.s} rows"


@dataclass(frozen=True)
class Stratified(Sampling):
    """A quota of alternatives from each stratum, without replacement.

    A stratum of n alternatives gives min(k, n) rows, each with the offset −log(min(k, n)/n). The chosen row
    counts toward its stratum's quota, because otherwise the make-up of the sample would reveal it. The
    model's ``strata=`` defines the strata, and on a log defaults to ``"locality"``.

    Parameters
    ----------
    k : int or dict
        The quota of every stratum, or of each by its label. Crossed strata are labelled by tuples.
    """

    k: int | Mapping[Any, int] = 100

    def __post_init__(self) -> None:
        if isinstance(self.k, Mapping):
            object.__setattr__(self, "k", dict(self.k))
        for quota in self.k.values() if isinstance(self.k, Mapping) else [self.k]:
            check_count(quota, "Stratified's k", 1)

    def quota(self, label: Any) -> int:
        """Return the quota of one stratum."""
        if not isinstance(self.k, Mapping):
            return self.k
        if label not in self.k:
            raise ValueError(f"Stratified has no quota for the stratum {label!r}, only for {list(self.k)}.")
        return self.k[label]

    def __str__(self) -> str:
        if isinstance(self.k, Mapping):
            return "stratified, " + ", ".join(f"{quota} {label}" for label, quota in self.k.items())
        return f"stratified, {self.k} per stratum"


@dataclass(frozen=True)
class Importance(Sampling):
    """Draws with replacement in proportion to a weight, plus the chosen row once.

    Duplicates are merged, with the offset log(multiplicity / q), where q is the chance of one draw.

    Parameters
    ----------
    s : int
        The number of draws.
    weight : str
        An expression that is positive for every alternative.
    """

    s: int = 100
    weight: str = "received + 1"

    def __post_init__(self) -> None:
        check_count(self.s, "Importance's s", 1)

    def __str__(self) -> str:
        return f"importance, {self.s} draws by {self.weight}"


@dataclass(frozen=True)
class Adaptive(Sampling):
    """Draws from a proposal that a pilot fit learns, aimed at the exact estimate even if the model is wrong.

    The standard errors include the sampling noise. It is for event logs.

    Parameters
    ----------
    s : int, optional
        About how many rows each choice gets. By default, as many as keep the sampling error of every
        coefficient near a tenth of its standard error.
    """

    s: int | None = None

    def __post_init__(self) -> None:
        if self.s is not None:
            check_count(self.s, "Adaptive's s", 8)

    def __str__(self) -> str:
        return "adaptive"


@dataclass(frozen=True)
class Presampled(Sampling):
    """A table whose rows were sampled elsewhere.

    Parameters
    ----------
    probability : str
        The column with each row's probability of inclusion. For the chosen row, that is the one it would
        have had unchosen.
    """

    probability: str

    def __str__(self) -> str:
        return f"presampled by {self.probability}"


_BY_NAME = {"exact": Exact, "uniform": Uniform, "stratified": Stratified, "adaptive": Adaptive}


def as_design(sampling: Any, has_strata: bool) -> Sampling | None:
    """Read the ``sampling=`` argument. None means that the data's size decides."""
    if isinstance(sampling, str) and sampling == "auto":
        return Stratified() if has_strata else None
    if isinstance(sampling, str) and sampling in _BY_NAME:
        sampling = _BY_NAME[sampling]()
    if not isinstance(sampling, Sampling):
        raise unknown_name("sampling design", sampling, ["auto", *_BY_NAME])
    if has_strata and not isinstance(sampling, Stratified | Exact):
        raise ValueError(
            f"strata= is for stratified sampling, and {type(sampling).__name__} would ignore it."
        )
    return sampling
