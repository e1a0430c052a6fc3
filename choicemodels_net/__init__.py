"""Discrete choice models of relational events, and models of whole networks."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .base import collector as _collector

__version__ = "0.2.0"

# A name is imported on first use, so that a script pays only for the models that it runs.
_HOMES = {
    "MixtureLogit": "choice.mixture",
    "EventLog": "events.log",
    "FileLog": "events.files",
    "ConditionalLogit": "choice.conditional",
    "DemixedLogit": "choice.demixed",
    "RateModel": "choice.rate",
    "RateResults": "choice.rate",
    "NestedLogit": "choice.nested",
    "NestedResults": "choice.nested",
    "MixedLogit": "choice.mixed",
    "MixedResults": "choice.mixed",
    "Mode": "choice.mode",
    "simulate": "choice.simulation",
    "ChoiceResults": "choice.results",
    "MixtureResults": "choice.results",
    "Uniform": "sampling.designs",
    "Stratified": "sampling.designs",
    "Importance": "sampling.designs",
    "Adaptive": "sampling.designs",
    "Presampled": "sampling.designs",
    "summary_table": "base.comparison",
    "load": "base.saving",
    "SeparationWarning": "base.errors",
    "Network": "network.network",
    "GERGM": "network.weighted.gergm",
    "Graphon": "network.latent.graphon",
    "BlockModel": "network.latent.block_model",
    "ERGM": "network.ergm",
    "TERGM": "network.ergm",
    "DegeneracyError": "network.ergm",
    "P0": "network.dyadic.p0",
    "P1": "network.dyadic.p1",
    "P2": "network.dyadic.p2",
}

__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from .base.comparison import summary_table as summary_table
    from .base.errors import SeparationWarning as SeparationWarning
    from .base.saving import load as load
    from .choice.conditional import ConditionalLogit as ConditionalLogit
    from .choice.demixed import DemixedLogit as DemixedLogit
    from .choice.mixed import MixedLogit as MixedLogit
    from .choice.mixed import MixedResults as MixedResults
    from .choice.mixture import MixtureLogit as MixtureLogit
    from .choice.mode import Mode as Mode
    from .choice.nested import NestedLogit as NestedLogit
    from .choice.nested import NestedResults as NestedResults
    from .choice.rate import RateModel as RateModel
    from .choice.rate import RateResults as RateResults
    from .choice.results import ChoiceResults as ChoiceResults
    from .choice.results import MixtureResults as MixtureResults
    from .choice.simulation import simulate as simulate
    from .events.files import FileLog as FileLog
    from .events.log import EventLog as EventLog
    from .network.dyadic.p0 import P0 as P0
    from .network.dyadic.p1 import P1 as P1
    from .network.dyadic.p2 import P2 as P2
    from .network.ergm import ERGM as ERGM
    from .network.ergm import TERGM as TERGM
    from .network.ergm import DegeneracyError as DegeneracyError
    from .network.latent.block_model import BlockModel as BlockModel
    from .network.latent.graphon import Graphon as Graphon
    from .network.network import Network as Network
    from .network.weighted.gergm import GERGM as GERGM
    from .sampling.designs import Adaptive as Adaptive
    from .sampling.designs import Importance as Importance
    from .sampling.designs import Presampled as Presampled
    from .sampling.designs import Stratified as Stratified
    from .sampling.designs import Uniform as Uniform


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module(".datasets", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = f"{__name__}.{_HOMES[name]}"
    if home not in sys.modules:
        with _collector.collector_paused():
            import_module(home)
            _collector.age_objects()
    return getattr(import_module(home), name)


def __dir__() -> list[str]:
    return [*__all__, "datasets"]
