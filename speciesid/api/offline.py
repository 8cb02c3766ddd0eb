"""Getting a model ready for a place with no network."""

from speciesid.inference.examiner import Examiner, Setup
from speciesid.networks.blueprint import readers_of
from speciesid.store import hub
from speciesid.store.folder import Model


def make_ready(model: Model, best: bool) -> None:
    # A compiled network needs no weights, but heat maps, a GPU and the next compilation do.
    for name, (blueprint, _) in readers_of(model).items():
        weights = blueprint.architecture.backbone.weights
        if weights and not blueprint.own_weights and (best or name == "classifier"):
            hub.fetch(weights)
    for each in {False, best}:
        Examiner(Setup(model, "cpu", each, crop=True)).compile()
