"""The commands that name photos."""

import os
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

import speciesid
from speciesid.cli.options import (
    Coordinates,
    Crop,
    Deployments,
    Detect,
    Device,
    Events,
    FormatName,
    Language,
    Link,
    ModelRef,
    NoLocation,
    Overwrite,
    PhotoPaths,
    Project,
    QualityName,
    Root,
    TaskName,
    Text,
    Texts,
    Threshold,
    Where,
    flag,
    location_from,
    model_reference,
    open_model,
    option,
)
from speciesid.errors import DataError, SpeciesIdError, some
from speciesid.progress import log, printable

_PICTURES = {".png", ".jpg", ".jpeg"}
# File systems allow 255 bytes, which must also hold the class, a number and the suffix.
_MOST_STEM_BYTES, _MOST_TAG_BYTES = 170, 60


def predict(
    paths: PhotoPaths,
    task: TaskName = None,
    model: ModelRef = None,
    top_k: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Candidates a photo: 5, or 1 in a table.")
    ] = None,
    format: FormatName = None,
    output: Annotated[Text, option("PATH", "Write here, not to stdout.", "--output", "-o")] = None,
    overwrite: Overwrite = False,
    threshold: Threshold = None,
    quality: QualityName = "standard",
    crop: Crop = True,
    boxes: Annotated[Text, option("JSON", "MegaDetector's results: an answer a box.")] = None,
    detect: Detect = False,
    detector: Annotated[
        Text, option("NAME[=VALUE]", "A plugin's detector.", among="detectors")
    ] = None,
    species_list: Annotated[Text, option("FILE", "A checklist of the species that occur.")] = None,
    measure: Annotated[
        Texts, option("NAME=VALUE", "A measurement of the animal. Repeat it.")
    ] = None,
    measurements: Annotated[Text, option("CSV", "Measurements and individuals by photo.")] = None,
    prior: Annotated[
        Texts, option("NAME[=VALUE]", "A plugin's prior. Repeat it.", among="priors")
    ] = None,
    combine: Annotated[
        bool, flag("--combine", "Give one answer for an individual's photos.")
    ] = False,
    events: Events = None,
    video_rate: Annotated[float, option("N", "Frames to name in each second of a clip.")] = 1,
    link: Link = False,
    deployments: Deployments = None,
    project: Project = None,
    location: Where = None,
    no_location: NoLocation = False,
    language: Language = None,
    coordinates: Coordinates = False,
    root: Root = None,
    ray: Annotated[Text, option("ADDRESS", "Run on this Ray cluster, or on auto.")] = None,
    device: Device = "auto",
) -> None:
    """Name the species in photos and clips.

    PATHS are files, folders, patterns, or - for a list on stdin. With -o, the same command resumes
    a run that was stopped.
    """
    values = _by_name(measure, "Use --measurements for several animals.")
    if bare := [name for name, value in values.items() if value is None]:
        raise SpeciesIdError(f"Write {bare[0]!r} as NAME=VALUE, or give a CSV to --measurements.")
    if values and measurements:
        raise SpeciesIdError("Give measurements either by --measure or by --measurements.")
    try:
        summary = speciesid.survey(
            model_reference(task, model),
            paths,
            output,
            format=format,
            overwrite=overwrite,
            root=root,
            ray=ray,
            top_k=top_k,
            threshold=threshold,
            species_list=species_list,
            measurements=values or measurements,
            priors=_by_name(prior, "Give it once."),
            boxes=boxes,
            detector=detector,
            detect=detect,
            combine=combine,
            events=events,
            video_rate=video_rate,
            link=link,
            deployments=deployments,
            project=project,
            location=location_from(location, no_location),
            language=language,
            coordinates=coordinates,
            device=device,
            quality=quality,
            crop=crop,
        )
    except KeyboardInterrupt:
        if output and format not in ("xmp", "folders"):
            log.warning("Stopped. The same command goes on from here.")
        raise
    if summary.files > 1:
        log.info(str(summary))
    if summary.unreadable:
        failures = some((f"{path} ({why})" for path, why in summary.unreadable.items()), 3)
        log.error(
            f"{len(summary.unreadable)} of {summary.files} files could not be read: {failures}."
        )
        sys.exit(1)


def explain(
    paths: PhotoPaths,
    task: TaskName = None,
    model: ModelRef = None,
    name: Annotated[
        Text, option("NAME", "Explain this class, not the likeliest.", "--class")
    ] = None,
    output: Annotated[
        str, option("PATH", "A folder, or for one photo a .png or .jpg file.", "--output", "-o")
    ] = "explained",
    overwrite: Overwrite = False,
    location: Where = None,
    no_location: NoLocation = False,
    crop: Crop = True,
    device: Device = "auto",
) -> None:
    """Draw a heat map of what speaks for a class over each photo."""
    from speciesid.media.find import find_photos
    from speciesid.records import share

    if not (photos := list(map(Path, find_photos(paths)))):
        raise SpeciesIdError(f"There are no photos in {some(paths)}.")
    targets = _targets(photos, Path(output), overwrite, re.sub(r"\W+", "-", name or "explained"))
    identifier = open_model(task, model, device=device, crop=crop)
    if name is not None:
        identifier.find(name)
    unreadable = False
    for photo, target in zip(photos, targets, strict=True):
        try:
            result = identifier.explain(photo, name, location=location_from(location, no_location))
        except DataError as error:
            log.error(str(error))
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


def _by_name(texts: Texts, advice: str) -> dict[str, Any]:
    values: dict[str, str | None] = {}
    for text in texts or ():
        name, equals, value = map(str.strip, text.partition("="))
        if values.setdefault(name, given := value if equals else None) != given:
            raise SpeciesIdError(f"{name} is given twice. {advice}")
    return values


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
