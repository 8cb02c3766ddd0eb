"""Labelled photos from a folder per class, with or without train, valid and test folders."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from speciesid.errors import DataError, some
from speciesid.images.find import SUFFIXES, PhotoFinder, is_hidden
from speciesid.progress import say
from speciesid.taxa.names import name_key

Split = Literal["train", "valid", "test"]

_SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "valid",
    "valid": "valid",
    "validation": "valid",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    """One spelling a class: that of the first split to have it."""
    split: Split | None
    """None in a data set without split folders."""


def read_dataset(root: Path) -> list[Sample]:
    finder = PhotoFinder()
    labels: dict[str, str] = {}
    samples = []
    for split, folder in _split_folders(root):
        for class_folder in _subfolders(folder):
            photos = list(finder.find(class_folder))
            if not photos:
                say(f"Left out {class_folder}: it holds no photos.")
                continue
            label = labels.setdefault(name_key(class_folder.name), _label(class_folder))
            samples += [Sample(photo, label, split) for photo in photos]
        if loose := sum(path.suffix.lower() in SUFFIXES for path in _visible(folder)):
            say(f"Left out {loose} photos that lie in {folder}, outside any class folder.")
    finder.report_skipped()
    if not samples:
        raise DataError(
            f"{root} has no class folders with photos. Put each class's photos in a folder "
            "named after it, such as DATA/Upupa epops/1.jpg or DATA/train/Upupa epops/1.jpg."
        )
    return samples


def _split_folders(root: Path) -> list[tuple[Split | None, Path]]:
    splits = {folder: _SPLITS.get(name_key(folder.name)) for folder in _subfolders(root)}
    named = [folder for folder, split in splits.items() if split]
    if not named:
        return [(None, root)]
    if others := [folder.name for folder, split in splits.items() if not split]:
        if "train" not in splits.values():
            raise DataError(
                f"{root} mixes split folders ({some(folder.name for folder in named)}) with "
                f"others ({some(others)}). Move the class folders into a folder named train."
            )
        say(f"Left out folders that are not train, valid or test: {some(others)}.")
    return [(split, f) for split in get_args(Split) for f in named if splits[f] == split]


def _label(folder: Path) -> str:
    try:
        folder.name.encode()
    except UnicodeEncodeError as error:
        raise DataError(f"The name of {folder} is not valid UTF-8. Rename the folder.") from error
    return unicodedata.normalize("NFC", folder.name)


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not is_hidden(path.name))
    except OSError as error:
        raise DataError(f"Cannot read the folder {folder}: {error.strerror}.") from error
