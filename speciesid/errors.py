"""Errors a user can act on, and the pieces of messages. The CLI shows no traceback for them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from traceback import extract_tb

_PACKAGE = __file__.removesuffix("errors.py")


class SpeciesIdError(Exception):
    """Something the caller can fix. The message says how."""


class ImageError(SpeciesIdError):
    """A photo cannot be read."""


class ModelError(SpeciesIdError):
    """A model or its weights are missing, damaged or too new."""


class DataError(SpeciesIdError):
    """A data set or a taxon table cannot be used as it is."""


class NoArchive(DataError):
    """The photos from which a task's model is made cannot be had."""


@contextmanager
def writing(path: object) -> Iterator[None]:
    """The error of a full disk names no file by itself."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SpeciesIdError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def blaming(kind: str, name: str, passing: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Run a plugin's code, so that its faults are told as its own."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (SpeciesIdError, BrokenPipeError, *passing)):
            raise
        frames = extract_tb(error.__traceback__)[1:]
        own = [each for each in frames if not each.filename.startswith((_PACKAGE, "<"))]
        place = f" ({own[0].filename}, line {own[0].lineno})" if own else ""
        raise SpeciesIdError(f"The {kind} {name!r} failed with {describe(error)}{place}") from error


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, naming the closest known name; empty if none is close."""
    by_case = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name.casefold(), by_case, n=1)
    return f" Did you mean {by_case[close[0]]!r}?" if close else ""


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few names and a count of the rest, for a message."""
    items = [text if len(text := str(name)) <= 300 else f"{text[:300]}…" for name in names]
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def describe(error: BaseException) -> str:
    """One line about an error raised by someone else's code."""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def markdown_text(text: str) -> str:
    """Users' words, escaped so that Markdown shows them as typed."""
    return re.sub(r"([\\`*_\[\]<>#|&~])", r"\\\1", " ".join(text.split()))
