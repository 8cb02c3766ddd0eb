"""The files of a model, checked for what must not go to other people."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from speciesid.errors import ModelError
from speciesid.files import PathLike
from speciesid.identifier import load
from speciesid.models.card import model_card
from speciesid.models.folder import CARD, CONFIG, Model, model_file


@dataclass(frozen=True)
class Shareable:
    model: Model
    folder: Path
    card: str
    """With any edits of the user's."""


def shareable(reference: PathLike) -> Shareable:
    model = load(reference).model
    assert model.folder
    path = model_file(model.folder, CARD)
    try:
        card = path.read_text("utf-8-sig") if path.exists() else model_card(model.config)
    except UnicodeDecodeError as error:
        raise ModelError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    check_shareable(model.folder, card)
    return Shareable(model, model.folder, card)


_DEGREES = r"[-+]?\d{1,3}[.,]\d{3,}\s*°?\s*"
_SECRETS = {
    "a Hugging Face token": r"\bhf_[A-Za-z0-9]{20,}",
    "a local path": (
        r"(?<![\w/:.)\]<-])(~/|/[\w.-]+/)[\w.-]|\b[A-Za-z]:[\\/][^/\s]|(?<!\S)\\\\\w+\\|file://"
    ),
    "coordinates": (
        rf"(?<![\w./]){_DEGREES}[NS]?[,;\s]\s*{_DEGREES}|\d°\s*\d+\s*['\u2032]"
        r"|(?i:\b(lat|latitude|lon|lng|longitude|gps)\b)\W{0,4}\d{1,3}[.,]\d"
    ),
}


def check_shareable(folder: Path, card: str) -> None:
    """speciesid records none of these itself, but people type them into credits and notes."""
    config = msgspec.json.decode(model_file(folder, CONFIG).read_text("utf-8-sig"))
    unescaped = re.sub(r"\\(\W|_)", r"\1", card)
    for where, text in (*_texts(config, f"{CONFIG} at "), (CARD, unescaped)):
        check_text(f"The model's {where.rstrip('.')}", text, f" of {CONFIG} and {CARD}")


def check_text(where: str, text: str, source: str = "") -> None:
    for what, pattern in _SECRETS.items():
        if re.search(pattern, text):
            raise ModelError(
                f"{where} seems to hold {what}, so nothing was shared. "
                f"Take that out{source}, and run again."
            )


def _texts(value: object, where: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield where, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, f"{where}{key}.")
