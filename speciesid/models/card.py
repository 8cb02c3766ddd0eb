"""The model card. It names no local path."""

from collections import Counter

from speciesid.errors import markdown_text, some
from speciesid.models.blueprint import packages_needed
from speciesid.models.config import Calibration, ModelConfig

_PREDICT = "speciesid predict PHOTO"
_USAGE = f"{_PREDICT} --model FOLDER"


def model_card(config: ModelConfig) -> str:
    facts, backbone = config.training, config.architecture.backbone
    size = config.architecture.preprocessing.size
    source = "random weights"
    if weights := backbone.weights:
        source = f"the weights of {markdown_text(weights.repo)} at commit `{weights.revision}`"
    network = f"A head on frozen {markdown_text(backbone.name)} at {size} px, with {source}."
    if history := facts.history:
        network = f"{markdown_text(backbone.name)} at {size} px, trained for {len(history)} epochs"
        network += f" from {source}."
    if attention := config.architecture.attention:
        network += f" Attention: {markdown_text(attention.name)}."
    if prompts := config.prompts:
        network += f" Its classes are made from names: {markdown_text('; '.join(prompts))}."
    elif config.calibration == Calibration():
        network += " Too few photos could be held out, so its confidence is not calibrated."
    if locator := config.locator:
        network += f" {markdown_text(locator.backbone.name)} finds the subject first."
    if ranges := config.ranges:
        network += f" With a place, the prior {markdown_text(ranges.prior)} weighs the classes."
    if glance := config.glance:
        network += (
            f" An early exit at {glance.size} px answers when its probability is at least "
            f"{glance.threshold}."
        )
    if extras := [markdown_text(extra.architecture.backbone.name) for extra in config.extras]:
        network += f" The best quality also uses {' and '.join(extras)}."
    if packages := packages_needed(config):
        network += f" It needs these plugins: {markdown_text(', '.join(packages))}."
    if added := facts.added:
        network += f" Added later, under the same calibration: {markdown_text(some(added, 30))}."
    ranks = Counter(taxon.rank for taxon in config.taxa).most_common()
    classes = f"Classes by rank: {', '.join(f'{count} {rank}' for rank, count in ranks)}."
    if bases := Counter(taxon.basis for taxon in config.taxa if taxon.basis).most_common():
        classes += f" Basis of the names: {', '.join(f'{n} {markdown_text(b)}' for b, n in bases)}."
    fitted = "on no photos" if prompts else "by leaving species out"
    if field := facts.field_images:
        fitted = f"on {field:,} field photos that trained nothing else"
    recipe = f" with the recipe {markdown_text(facts.recipe.get('name', ''))} on {facts.engine}"
    sections = [
        f"# A speciesid model of {len(config.taxa):,} classes",
        network,
        *map(markdown_text, config.notes),
        f"Use it with `{_USAGE}`.",
        "## Data and terms",
        f"{facts.images:,} training photos. {classes} `config.json` lists them.",
        markdown_text(facts.credit or "The source and terms of the photos were not stated."),
        "The backbone's weights keep their own licence.",
        "## Accuracy",
        *_accuracy(config),
        *map(markdown_text, facts.reasons),
        f"Made by speciesid {facts.speciesid}{'' if prompts else recipe}. "
        "No test photo was used to fit or choose anything.",
        "## Limits",
        f"A name needs a confidence of {config.thresholds.confidence}, and a photo with a "
        f"familiarity below {config.thresholds.familiarity} is unknown. These thresholds were "
        f"fitted {fitted}. A look-alike species that the model lacks can still get a wrong name. "
        "Accuracy is lower on photos unlike the training photos. The held-out figure is "
        "flattered by the choices made on it, and by ungrouped photos of one individual.",
    ]
    return "\n\n".join(sections) + "\n"


def used_with(card: str, option: str) -> str:
    """The card, for a model that is reached by this option and not by its folder."""
    return card.replace(_USAGE, f"{_PREDICT} {option}")


def _accuracy(config: ModelConfig) -> list[str]:
    if config.prompts and not (config.training.held_out or config.training.test):
        tried = "With each set of field photos, and its species, left out of the fit:"
        return [tried if config.training.reasons else "It has not been measured."]
    rows = ["| Measured by | Photos | Top-1 | Top-5 |", "|---|---|---|---|"]
    for score in filter(None, (config.training.held_out, config.training.test)):
        top5 = "" if score.top5_accuracy is None else f"{score.top5_accuracy:.1%}"
        rows.append(f"| {score.method} | {score.images:,} | {score.accuracy:.1%} | {top5} |")
    return ["\n".join(rows)]
