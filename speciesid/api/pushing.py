"""From a model to a repository on the Hugging Face Hub."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from speciesid.api import PathLike
from speciesid.api.sharing import shareable
from speciesid.errors import SpeciesIdError
from speciesid.reports.hub_card import hub_card
from speciesid.store.folder import CARD, CONFIG, WEIGHTS, model_file
from speciesid.store.hub import PREFIX
from speciesid.store.upload import upload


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
