"""Putting a model's files on the Hugging Face Hub, in one commit."""

from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, get_token

from speciesid.errors import SpeciesIdError, some
from speciesid.store.hub import status_of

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
