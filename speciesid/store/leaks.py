"""What must not be in a model that goes to other people."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from speciesid.errors import ModelError
from speciesid.store.folder import CARD, CONFIG, model_file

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
