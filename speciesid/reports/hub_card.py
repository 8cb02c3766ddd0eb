"""A model's card, with the metadata by which the Hub lists it."""

from collections.abc import Sequence

from huggingface_hub import EvalResult, ModelCard, ModelCardData
from huggingface_hub.repocard import REGEX_YAML_BLOCK

from speciesid.errors import ModelError, describe
from speciesid.reports.card import used_with
from speciesid.store.config import ModelConfig
from speciesid.store.hub import PREFIX


def hub_card(
    card: str, config: ModelConfig, repo: str, license: str | None, datasets: Sequence[str]
) -> str:
    """Metadata that `card` has already is kept, but for the `license` and `datasets` given."""
    own = {}
    if header := REGEX_YAML_BLOCK.match(card):
        try:
            own = ModelCard(card, ignore_metadata_errors=True).data.to_dict()
        except Exception as error:  # The YAML parser's, or the Hub client's.
            raise ModelError(f"The card's metadata cannot be read: {describe(error)}") from error
        card = card[header.end() :]
    weights = config.architecture.backbone.weights
    data = ModelCardData(
        library_name="speciesid",
        pipeline_tag="image-classification",
        tags=["speciesid", "biology", "species-identification"],
        license="unknown",
        base_model=weights.repo if weights else None,
        metrics=["accuracy"],
        model_name=repo.partition("/")[2],
        eval_results=_results(config) or None,
    )
    given = {"license": license, "datasets": list(datasets)}
    for key, value in (own | {key: value for key, value in given.items() if value}).items():
        data[key] = value
    body = used_with(card.lstrip(), f"--model {PREFIX}{repo}")
    return f"---\n{data.to_yaml()}\n---\n\n{body}"


def _results(config: ModelConfig) -> list[EvalResult]:
    return [
        EvalResult(
            task_type="image-classification",
            dataset_type="imagefolder",
            dataset_name=f"{scores.get('method', 'Test split')}, {scores['images']:,} photos",
            dataset_split=split,
            metric_type="accuracy",
            metric_name="Top-1",
            metric_value=round(scores["accuracy"], 4),
        )
        for key, split in (("held_out", "validation"), ("test", "test"))
        if (scores := config.training.get(key))
    ]
