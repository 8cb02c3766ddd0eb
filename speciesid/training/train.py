"""Running a recipe on a job."""

from dataclasses import replace

from speciesid import __version__
from speciesid.extend.recipe import Recipe
from speciesid.progress import say
from speciesid.store.folder import Model
from speciesid.training.auto import train_auto
from speciesid.training.frozen import train_frozen
from speciesid.training.job import Job, Trained
from speciesid.training.recipes import recipe_dict


def train(job: Job, recipe: Recipe) -> Model:
    """The model may point at a file in the job's scratch folder."""
    trained = _dispatch(job, recipe)
    facts = {"speciesid": __version__, "recipe": recipe_dict(recipe)}
    facts |= trained.model.config.training
    if len(trained.held_out):
        _, accuracy = trained.judged_on(trained.held_out, job.survey.labels)
        facts["held_out"] = trained.model.config.training["held_out"] | {
            "accuracy": accuracy,
            "images": len(trained.held_out),
        }
    else:
        del facts["held_out"]
    return trained.model.changed(training=facts)


def _dispatch(job: Job, recipe: Recipe) -> Trained:
    if recipe.candidates and (recipe.attention or recipe.hidden or not recipe.pretrained):
        recipe = replace(recipe, candidates=())
        say(
            f"Trying no frozen candidates: the layers asked for in {recipe.backbone} are untrained."
        )
    if not recipe.phases and not recipe.candidates:
        return train_frozen(job, recipe)  # With its features cached, this needs no torch.
    from speciesid.training.hardware import training_hardware
    from speciesid.training.tuned import Tuning

    with training_hardware(job.device) as hardware:
        if recipe.candidates:
            return train_auto(job, recipe, hardware)
        return Tuning(job, recipe, hardware).train()
