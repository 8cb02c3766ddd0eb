"""Labelled photos from folders, a zip of folders, or a CSV file."""

import os
import re
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal, get_args

from speciesid.errors import DataError, some
from speciesid.images.find import SUFFIXES, PhotoFinder, is_hidden
from speciesid.progress import say
from speciesid.spreadsheet import OTHER_WORKBOOKS, WORKBOOKS, Table
from speciesid.store.archive import unpack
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
# Folders that hold some of a class's photos, and folders that hold classes.
_OCCASION = re.compile(
    r"(visit|day|night|trip|session|site|cam(era)?|card|batch|part)[\W_]*(\d+|[a-z])"
    r"|(19|20)\d\d([\W_]?\d\d){0,2}|dcim|\d{3}[a-z_]\w{4}",
    re.IGNORECASE,
)
_COLLECTION = re.compile(r"data(sets?)?|photos|images|pictures|classes|species", re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    split: Split | None
    """None where the data does not say."""
    group: str | None = None
    """Shared by photos of one individual or one burst."""


def read_dataset(source: Path, scratch: Path, one_class_will_do: bool = False) -> list[Sample]:
    """The samples in split order, with one spelling a class: the first."""
    if not source.is_file():
        samples = list(_from_folders(source))
    elif source.suffix.lower() == ".zip":
        unpack(source, root := scratch / source.name)
        samples = list(_from_folders(_below_wrappers(root, one_class_will_do)))
    elif source.suffix.lower() in {".csv", ".tsv", ".txt", *WORKBOOKS, *OTHER_WORKBOOKS}:
        samples = list(_from_table(source))
    else:
        raise DataError(f"{source} is not a folder, a .zip, or a .csv or .xlsx file.")
    if not samples:
        raise DataError(
            f"{source} has no labelled photos. Put each class's photos in a folder named after "
            "it, such as DATA/Upupa epops/1.jpg, or list them in a CSV with path and label."
        )
    return joined([samples])


def joined(datasets: Iterable[list[Sample]]) -> list[Sample]:
    order = [None, *get_args(Split)]
    samples = sorted(chain.from_iterable(datasets), key=lambda sample: order.index(sample.split))
    labels: dict[str, str] = {}
    return [
        Sample(s.path, labels.setdefault(name_key(s.label), _tidy(s)), s.split, s.group)
        for s in samples
    ]


def read_datasets(
    sources: Iterable[str | os.PathLike[str]], scratch: Path, extending: bool = False
) -> list[list[Sample]]:
    paths = [Path(source).expanduser() for source in sources]
    partial = extending or len(paths) > 1
    return [read_dataset(path, Path(tempfile.mkdtemp(dir=scratch)), partial) for path in paths]


def most_held_out(samples: list[Sample]) -> list[Sample]:
    """The test split, or failing that the validation split, or all."""
    last = samples[-1].split if samples else None
    return [sample for sample in samples if (sample.split or "train") == (last or "train")]


def _tidy(sample: Sample) -> str:
    try:
        sample.label.encode()
    except UnicodeEncodeError as error:
        raise DataError(
            f"The class folder of {sample.path} has no UTF-8 name. Rename it."
        ) from error
    return unicodedata.normalize("NFC", sample.label)


def _from_table(table: Path) -> Iterator[Sample]:
    columns = {name: name for name in ("path", "label", "split", "group", "verdict")}
    rows = Table(table, columns, ["path", "label"], expected=("name", "common_name", "rank", "id"))
    for where, row in rows:
        if (verdict := row.get("verdict", "confirmed").casefold()) == "discarded":
            continue
        if verdict not in ("confirmed", "corrected"):
            raise DataError(
                f"{where}: the verdict {row['verdict']!r} is not confirmed, corrected or discarded."
            )
        for column in ("path", "label"):
            if column not in row:
                raise DataError(f"{where}: the {column} is empty. Fill it in or delete the row.")
        split = _SPLITS.get(name_key(row.get("split", "")))
        if "split" in row and not split:
            raise DataError(f"{where}: the split {row['split']!r} is not train, valid or test.")
        path = table.parent / row["path"].replace("\\", "/")
        yield Sample(path, " ".join(row["label"].split()), split, row.get("group"))


def _from_folders(root: Path) -> Iterator[Sample]:
    finder = PhotoFinder()
    for split, folder in _split_folders(root):
        for class_folder in _subfolders(folder):
            photos = list(finder.find(class_folder))
            if not photos:
                say(f"Left out {class_folder}: it holds no photos.")
            yield from (Sample(photo, class_folder.name, split) for photo in photos)
        if loose := sum(path.suffix.lower() in SUFFIXES for path in _visible(folder)):
            say(f"Left out photos that lie in {folder}, outside any class folder: {loose}.")
    finder.report_skipped()


def _below_wrappers(root: Path, one_class_will_do: bool) -> Path:
    """Zipping a folder puts everything inside one more. But a lone folder may also be a class."""
    archive = root
    while len(inner := _subfolders(root)) == 1 and (below := _subfolders(lone := inner[0])):
        wraps = _COLLECTION.fullmatch(lone.name) or any(name_key(f.name) in _SPLITS for f in below)
        if name_key(lone.name) in _SPLITS:
            break
        if not wraps and all(_OCCASION.fullmatch(folder.name) for folder in below):
            break
        if not wraps and one_class_will_do and name_key(lone.name) != name_key(archive.stem):
            raise DataError(
                f"In {archive.name}, {lone.name!r} could be one class, or a folder of the classes "
                f"{some(folder.name for folder in below)}. Unpack it, and pass the folder that "
                "holds the class folders."
            )
        root = lone
    return root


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
    return [(splits[folder], folder) for folder in named]


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not is_hidden(path.name))
    except OSError as error:
        raise DataError(f"Cannot read {folder}: {error.strerror}.") from error
