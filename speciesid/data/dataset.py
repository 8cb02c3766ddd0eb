"""Labelled photos from folders, a zip of folders, or a table."""

import re
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal, cast, get_args

from speciesid.data.archive import unpack
from speciesid.errors import DataError, some
from speciesid.files import URL_REFUSAL, is_url
from speciesid.media.find import SUFFIXES, PhotoFinder, is_hidden
from speciesid.progress import log
from speciesid.spreadsheet import (
    OTHER_WORKBOOKS,
    WORKBOOKS,
    Frame,
    Table,
    TableFile,
    TableLike,
    is_table,
    table_file,
)
from speciesid.taxonomy.names import name_key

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
_TABLES = {".csv", ".tsv", ".txt", *WORKBOOKS, *OTHER_WORKBOOKS}
_COLLECTION = re.compile(r"data(sets?)?|photos|images|pictures|classes|species", re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    split: Split | None
    """None where the data does not say."""
    group: str | None = None
    """Shared by photos of one individual or one burst."""


def read_dataset(source: TableFile, scratch: Path, one_class_will_do: bool = False) -> list[Sample]:
    """The samples in split order, with one spelling a class: the first."""
    if isinstance(source, Frame) or (source.is_file() and source.suffix.lower() in _TABLES):
        return joined([_from_table(source, one_class_will_do)])
    if not source.is_file():
        samples = list(_from_folders(source))
    elif source.suffix.lower() == ".zip":
        unpack(source, root := scratch / source.name)
        samples = list(_from_folders(_below_wrappers(root, one_class_will_do)))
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
    sources: Sequence[TableFile], scratch: Path, extending: bool = False
) -> list[list[Sample]]:
    partial = extending or len(sources) > 1
    datasets = [
        read_dataset(each, Path(tempfile.mkdtemp(dir=scratch)), partial) for each in sources
    ]
    return list(filter(None, datasets))


def data_sources(given: "TableLike | Iterable[TableLike]") -> list[TableFile]:
    return list(map(table_file, [given] if is_table(given) else cast(Iterable[Any], given)))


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


def _from_table(table: TableFile, may_be_empty: bool) -> list[Sample]:
    columns = {name: name for name in ("path", "label", "split", "group", "verdict")}
    rows = Table(table, columns, ["path", "label"], expected=("name", "common_name", "rank", "id"))
    samples = []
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
        if is_url(row["path"]):
            raise DataError(f"{where}: the path is {URL_REFUSAL}.")
        path = table.parent / row["path"].replace("\\", "/")
        samples.append(Sample(path, " ".join(row["label"].split()), split, row.get("group")))
    if not samples and not may_be_empty:
        raise DataError(f"{table} has no labelled photos: it has no rows, or all are discarded.")
    if not samples:
        log.warning(f"Left out {table}: it has no rows, or all are discarded.")
    return samples


def _from_folders(root: Path) -> Iterator[Sample]:
    finder = PhotoFinder()
    for split, folder in _split_folders(root):
        for class_folder in _subfolders(folder):
            photos = list(finder.find(class_folder))
            if not photos:
                log.warning(f"Left out {class_folder}: it holds no photos.")
            yield from (Sample(photo, class_folder.name, split) for photo in photos)
        if loose := sum(path.suffix.lower() in SUFFIXES for path in _visible(folder)):
            log.warning(f"Left out photos that lie in {folder}, outside any class folder: {loose}.")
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
        log.warning(f"Left out folders that are not train, valid or test: {some(others)}.")
    return [(splits[folder], folder) for folder in named]


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not is_hidden(path.name))
    except OSError as error:
        raise DataError(f"Cannot read {folder}: {error.strerror}.") from error
