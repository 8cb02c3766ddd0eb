"""The files of a model, checked and ready to go to other people."""

from dataclasses import dataclass
from pathlib import Path

from speciesid.api import PathLike
from speciesid.api.loading import find_model
from speciesid.errors import ModelError
from speciesid.reports.card import model_card
from speciesid.store.folder import CARD, Model, model_file
from speciesid.store.leaks import check_shareable


@dataclass(frozen=True)
class Shareable:
    model: Model
    folder: Path
    card: str
    """With any edits of the user's."""


def shareable(reference: PathLike) -> Shareable:
    model, _ = find_model(reference, "auto")
    assert model.folder
    path = model_file(model.folder, CARD)
    try:
        card = path.read_text("utf-8-sig") if path.exists() else model_card(model.config)
    except UnicodeDecodeError as error:
        raise ModelError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    check_shareable(model.folder, card)
    return Shareable(model, model.folder, card)
