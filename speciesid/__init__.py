"""Name the species in a photo. The public names live here and are imported on first use."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each library reads its switch once, at import, so they are set before anything imports one.
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1"
)

if TYPE_CHECKING:
    from speciesid.api import evaluate as evaluate
    from speciesid.api import finetune as finetune
    from speciesid.api import load as load
    from speciesid.errors import DataError as DataError
    from speciesid.errors import ModelError as ModelError
    from speciesid.errors import SpeciesIdError as SpeciesIdError
    from speciesid.extend.contracts import Attention as Attention
    from speciesid.extend.contracts import Backbone as Backbone
    from speciesid.extend.contracts import BuildArgs as BuildArgs
    from speciesid.extend.contracts import HubFile as HubFile
    from speciesid.extend.contracts import Recipe as Recipe
    from speciesid.extend.contracts import Task as Task
    from speciesid.extend.hooks import hookimpl as hookimpl
    from speciesid.inference.identifier import Identifier as Identifier
    from speciesid.inference.prediction import Candidate as Candidate
    from speciesid.inference.prediction import Prediction as Prediction
    from speciesid.taxa.taxon import Taxon as Taxon
    from speciesid.training.evaluation import Evaluation as Evaluation

_NAMES = {
    "api": ("evaluate", "finetune", "load"),
    "errors": ("DataError", "ModelError", "SpeciesIdError"),
    "extend.contracts": ("Attention", "Backbone", "BuildArgs", "HubFile", "Recipe", "Task"),
    "extend.hooks": ("hookimpl",),
    "inference.identifier": ("Identifier",),
    "inference.prediction": ("Candidate", "Prediction"),
    "taxa.taxon": ("Taxon",),
    "training.evaluation": ("Evaluation",),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'speciesid' has no attribute {name!r}")
    return getattr(import_module(f"speciesid.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
