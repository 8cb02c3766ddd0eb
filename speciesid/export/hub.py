"""From a model to a repository on the Hugging Face Hub."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import (
    CommitOperationAdd,
    EvalResult,
    HfApi,
    ModelCard,
    ModelCardData,
    get_token,
)
from huggingface_hub.repocard import REGEX_YAML_BLOCK

from speciesid.errors import ModelError, SpeciesIdError, describe, some
from speciesid.export.sharing import shareable
from speciesid.files import PathLike
from speciesid.models.card import used_with
from speciesid.models.config import ModelConfig
from speciesid.models.folder import CARD, CONFIG, WEIGHTS, model_file
from speciesid.models.hub import PREFIX, status_of


@dataclass(frozen=True, kw_only=True)
class Pushed:
    reference: str | None
    """hf:owner/name@commit, or None after a dry run."""
    files: dict[str, int]
    """Bytes by name."""
    card: str


def push(
    model: PathLike,
    repo: str,
    *,
    public: bool = False,
    license: str | None = None,
    datasets: Sequence[str] = (),
    dry_run: bool = False,
    overwrite: bool = False,
) -> Pushed:
    """Upload a model's three files, and nothing else that its folder may hold."""
    repo = repo.removeprefix(PREFIX)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo, re.ASCII) or ".." in repo:
        raise SpeciesIdError(f"{repo!r} is not a repository's name. Write owner/name.")
    if license and not re.fullmatch(r"[\w.-]+", license):
        raise SpeciesIdError(f"The Hub names licences like cc-by-4.0 and mit, unlike {license!r}.")
    source = shareable(model)
    datasets = [datasets] if isinstance(datasets, str) else datasets
    card = hub_card(source.card, source.model.config, repo, license and license.lower(), datasets)
    files: dict[str, Path | bytes] = {n: model_file(source.folder, n) for n in (WEIGHTS, CONFIG)}
    files[CARD] = card.encode()
    return Pushed(
        reference=None if dry_run else f"{PREFIX}{repo}@{upload(repo, files, public, overwrite)}",
        files={n: len(f) if isinstance(f, bytes) else f.stat().st_size for n, f in files.items()},
        card=card,
    )


_LOG_IN = "Run `hf auth login` with a token that may write"


def upload(repo: str, files: dict[str, Path | bytes], public: bool, overwrite: bool) -> str:
    """Gives the commit's hash."""
    if not (token := get_token()):
        raise SpeciesIdError(f"Pushing needs a Hugging Face account. {_LOG_IN}, or set HF_TOKEN.")
    api = HfApi(token=token)
    try:
        api.create_repo(repo, private=not public, exist_ok=True)
        # A repository that was there already keeps its visibility, whatever was asked for.
        info = api.model_info(repo)
        if bool(info.private) == public:
            raise SpeciesIdError(
                f"{repo} exists and is private. Leave out --public, or change that on the Hub."
                if public
                else f"{repo} exists and is public. Pass --public, or choose another name."
            )
        taken = sorted(files.keys() & {each.rfilename for each in info.siblings or ()})
        if taken and not overwrite:
            raise SpeciesIdError(f"{repo} has {some(taken)}. Pass --overwrite to replace them.")
        additions = [CommitOperationAdd(name, contents) for name, contents in files.items()]
        return api.create_commit(repo, additions, commit_message="Upload a speciesid model").oid
    except SpeciesIdError:
        raise
    except Exception as error:  # The Hub's errors and its HTTP client's share no base.
        why = " ".join(f"{type(error).__name__}: {error}".replace(token, "TOKEN").split())
        if (status := status_of(error)) in (401, 403):
            why = f"the Hub answered {status}. {_LOG_IN} to {repo.partition('/')[0]}."
        raise SpeciesIdError(f"Cannot push to {repo}: {why}") from None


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
            dataset_name=f"{score.method}, {score.images:,} photos",
            dataset_split=split,
            metric_type="accuracy",
            metric_name="Top-1",
            metric_value=round(score.accuracy, 4),
        )
        for score, split in (
            (config.training.held_out, "validation"),
            (config.training.test, "test"),
        )
        if score
    ]
