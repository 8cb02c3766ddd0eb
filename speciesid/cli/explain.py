import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from speciesid.cli import options
from speciesid.errors import DataError, SpeciesIdError, some
from speciesid.progress import printable, say

_PICTURES = {".png", ".jpg", ".jpeg"}
# File systems allow 255 bytes, which must also hold the class, a number and the suffix.
_MOST_STEM_BYTES, _MOST_TAG_BYTES = 170, 60


@click.command()
@options.photos
@options.task
@options.model
@options.text("--class", "name", metavar="NAME", help="Explain this class, not the likeliest.")
@options.path(
    "--output",
    "-o",
    default="explained",
    metavar="PATH",
    help="A folder (explained), or for one photo a .png or .jpg file.",
)
@options.flag("--overwrite", help="Replace pictures that are already there.")
@options.crop
@options.device
def explain(
    paths: Sequence[Path], name: str | None, output: Path, overwrite: bool, **opening: Any
) -> None:
    """Draw a heat map of what speaks for a class over each photo."""
    from speciesid.inference.ranks import share

    photos = options.photos_in(paths)
    targets = _targets(photos, output, overwrite, re.sub(r"\W+", "-", name or "explained"))
    identifier = options.open_identifier(**opening)
    if name is not None:
        identifier.find(name)
    unreadable = False
    for photo, target in zip(photos, targets, strict=True):
        try:
            result = identifier.explain(photo, name)
        except DataError as error:
            say(str(error))
            unreadable = True
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        result.save(target)
        line = f"{target}: what speaks for {result.taxon.name} ({share(result.probability)})."
        if (answer := result.prediction.name or "unknown") != result.taxon.name:
            line += f" The answer is {answer}. {result.prediction.reason or ''}".rstrip()
        print(printable(line), flush=True)
    if unreadable:
        sys.exit(1)


def _targets(photos: list[Path], output: Path, overwrite: bool, tag: str) -> list[Path]:
    if output.suffix.lower() in _PICTURES and not output.is_dir():
        if len(photos) > 1:
            raise SpeciesIdError(f"{len(photos)} photos need a folder, and {output} names a file.")
        targets = [output]
    elif output.is_file() or (output.suffix and not output.is_dir()):
        raise SpeciesIdError(f"Cannot write to {output}. Name a folder, or a .png or .jpg file.")
    else:
        targets, counts, tag = [], Counter[str](), _cut(tag, _MOST_TAG_BYTES)
        for photo in photos:  # Two cards may hold photos of one name.
            stem = _cut(photo.stem, _MOST_STEM_BYTES)
            counts[key := stem.casefold()] += 1
            number = f"-{counts[key]}" if counts[key] > 1 else ""
            targets.append(output / f"{stem}-{tag}{number}.jpg")
    if taken := [target for target in targets if target.exists()]:
        sources = {(s.st_dev, s.st_ino) for s in (p.stat() for p in photos if p.exists())}
        for target in taken:
            if (target.stat().st_dev, target.stat().st_ino) in sources:
                raise SpeciesIdError(f"{target} is one of the photos. Write somewhere else.")
        if not overwrite:
            raise SpeciesIdError(f"Already there: {some(taken, 3)}. Pass --overwrite to replace.")
    return targets


def _cut(text: str, size: int) -> str:
    return os.fsencode(text)[:size].decode(errors="ignore")
