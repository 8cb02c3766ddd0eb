"""The thing under check, and how its faults are told."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from speciesid.errors import SpeciesIdError, describe
from speciesid.plugin.registry import Catalogue, T


@contextmanager
def checking(catalogue: Catalogue[T], given: T | str) -> Iterator[str]:
    """Gives the name under which `given` can be used. Any failure becomes a failed assertion."""
    name = given if isinstance(given, str) else given.name
    try:
        with nullcontext() if isinstance(given, str) else catalogue.including(given):
            yield name
    except Exception as error:
        why = error if isinstance(error, AssertionError | SpeciesIdError) else describe(error)
        raise AssertionError(f"The {catalogue.noun} {name!r} fails: {why}") from error


def require(condition: object, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)
