"""Telling that photos to score are the ones that a model learnt from."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from speciesid.data.sample import Sample
from speciesid.media.prefetch import map_ahead
from speciesid.models.cache import file_sha256

_DIGITS, _MOST = 10, 2000


def with_hashes(hashes: str, digests: Iterable[str]) -> str:
    """Of many files the lowest hashes are kept, which are a fair sample."""
    return " ".join(sorted({*hashes.split(), *(digest[:_DIGITS] for digest in digests)})[:_MOST])


def learnt_from(hashes: str, samples: Sequence[Sample]) -> int:
    """How many of the files are among those. Of a large training set, it is an estimate."""

    def start(sample: Sample) -> str:
        with suppress(OSError):
            return file_sha256(sample.path)[:_DIGITS] if sample.path.is_file() else ""
        return ""

    if not (known := set(hashes.split())):
        return 0
    found = sum(each in known for each in map_ahead(start, samples))
    share = int(max(known), 16) / (1 << 4 * _DIGITS) if len(known) == _MOST else 1
    return min(len(samples), round(found / share))
