"""Name the species in a photo. The public names live here and are imported on first use."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"

# Each library reads its switch once, at import, so they are set before anything imports one.
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    ORT_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
)

if TYPE_CHECKING:
    from speciesid.api.comparing import Comparison as Comparison
    from speciesid.api.comparing import compare as compare
    from speciesid.api.converting import convert as convert
    from speciesid.api.evaluating import evaluate as evaluate
    from speciesid.api.exporting import Exported as Exported
    from speciesid.api.exporting import export as export
    from speciesid.api.finetuning import TrainingResult as TrainingResult
    from speciesid.api.finetuning import finetune as finetune
    from speciesid.api.loading import load as load
    from speciesid.api.packaging import new_plugin as new_plugin
    from speciesid.api.pushing import Pushed as Pushed
    from speciesid.api.pushing import push as push
    from speciesid.api.reviewing import review as review
    from speciesid.api.surveying import survey as survey
    from speciesid.errors import DataError as DataError
    from speciesid.errors import ModelError as ModelError
    from speciesid.errors import SpeciesIdError as SpeciesIdError
    from speciesid.extend.contracts import Archive as Archive
    from speciesid.extend.contracts import Attention as Attention
    from speciesid.extend.contracts import Backbone as Backbone
    from speciesid.extend.contracts import BuildArgs as BuildArgs
    from speciesid.extend.contracts import DataFacts as DataFacts
    from speciesid.extend.contracts import HubFile as HubFile
    from speciesid.extend.contracts import Measurement as Measurement
    from speciesid.extend.contracts import Task as Task
    from speciesid.extend.hooks import hookimpl as hookimpl
    from speciesid.extend.recipe import Phase as Phase
    from speciesid.extend.recipe import Recipe as Recipe
    from speciesid.inference.explanation import Explanation as Explanation
    from speciesid.inference.identifier import Identifier as Identifier
    from speciesid.inference.prediction import Answer as Answer
    from speciesid.inference.prediction import Candidate as Candidate
    from speciesid.inference.prediction import Prediction as Prediction
    from speciesid.reports.summary import Summary as Summary
    from speciesid.taxa.checklist import Checklist as Checklist
    from speciesid.taxa.taxon import Taxon as Taxon
    from speciesid.training.evaluation import Evaluation as Evaluation

_NAMES = {
    "api.comparing": ("Comparison", "compare"),
    "api.evaluating": ("evaluate",),
    "api.finetuning": ("TrainingResult", "finetune"),
    "api.converting": ("convert",),
    "api.exporting": ("Exported", "export"),
    "api.packaging": ("new_plugin",),
    "api.pushing": ("Pushed", "push"),
    "api.reviewing": ("review",),
    "api.surveying": ("survey",),
    "reports.summary": ("Summary",),
    "api.loading": ("load",),
    "errors": ("DataError", "ModelError", "SpeciesIdError"),
    "extend.contracts": (
        "Archive",
        "Attention",
        "Backbone",
        "BuildArgs",
        "DataFacts",
        "HubFile",
        "Measurement",
        "Task",
    ),
    "extend.hooks": ("hookimpl",),
    "extend.recipe": ("Phase", "Recipe"),
    "inference.identifier": ("Identifier",),
    "inference.prediction": ("Answer", "Candidate", "Prediction"),
    "inference.explanation": ("Explanation",),
    "taxa.checklist": ("Checklist",),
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
