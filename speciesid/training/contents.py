"""Which photos to learn from, judged by their contents rather than their names."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from speciesid.errors import ImageError, some
from speciesid.images.decode import open_file, reason
from speciesid.inference.pipeline import map_ahead
from speciesid.progress import say, track
from speciesid.training.dataset import Sample


def distinct_training_photos(
    samples: Sequence[Sample], unreadable: dict[Path, str]
) -> dict[str, Sample]:
    """The training and validation photos by content hash, without copies that would mislead."""
    copies: dict[str, list[Sample]] = defaultdict(list)
    digests = track(map_ahead(_digest, samples), len(samples), "Reading")
    for digest, sample in zip(digests, samples, strict=True):
        if isinstance(digest, str):
            copies[digest].append(sample)
        else:
            unreadable[sample.path] = reason(digest)
    kept = {}
    dropped: dict[str, list[Path]] = defaultdict(list)
    for digest, same in copies.items():
        training = [sample for sample in same if sample.split != "test"]
        if len(training) < len(same):
            why = "copies of test photos"
        elif len({sample.label for sample in same}) > 1:
            why = "photos filed under two classes"
        else:
            kept[digest] = training.pop(0)
            why = "repeated photos"
        dropped[why] += [sample.path for sample in training]
    for why, paths in dropped.items():
        if paths:
            say(f"Left out {why} ({len(paths)}): {some(paths, 3)}.")
    return kept


def _digest(sample: Sample) -> str | OSError | ImageError:
    try:
        with open_file(sample.path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[arg-type]
    except (OSError, ImageError) as error:
        return error
