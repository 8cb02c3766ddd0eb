"""Labelled photos from folders, a table, a published layout, or a zip of one of those."""

import re
import tempfile
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import get_args

from speciesid.data.archive import unpack
from speciesid.data.published import is_published, read_published
from speciesid.data.sample import Sample, Split, split_named
from speciesid.data.table import read_table, verdict_ids
from speciesid.errors import DataError, some
from speciesid.media.find import SUFFIXES, PhotoFinder, is_hidden
from speciesid.progress import log
from speciesid.spreadsheet import (
    OTHER_WORKBOOKS,
    WORKBOOKS,
    Frame,
    TableFile,
)
from speciesid.taxonomy.names import name_key

# Folders that hold some of a class's photos, and folders that hold classes.
_OCCASION = re.compile(
    r"(visit|day|night|trip|session|site|cam(era)?|card|batch|part)[\W_]*(\d+|[a-z])"
    r"|(19|20)\d\d([\W_]?\d\d){0,2}|dcim|\d{3}[a-z_]\w{4}",
    re.IGNORECASE,
)
_TABLES = {".csv", ".tsv", ".txt", *WORKBOOKS, *OTHER_WORKBOOKS}
_COLLECTION = re.compile(r"data(sets?)?|photos|images|pictures|classes|species", re.IGNORECASE)


def read_dataset(
    source: TableFile,
    scratch: Path,
    one_class_will_do: bool = False,
    overruled: Collection[str] = (),
) -> list[Sample]:
    """The samples in split order, with one spelling a class: the first."""
    if isinstance(source, Frame) or _is_table(source):
        return joined([read_table(source, one_class_will_do, overruled)])
    if is_published(source):
        samples = read_published(source)
    elif not source.is_file():
        samples = list(_from_folders(source))
    elif source.suffix.lower() == ".zip":
        unpack(source, root := scratch / source.name)
        if published := [path for path in (root, *_subfolders(root)[:1]) if is_published(path)]:
            samples = read_published(published[0])
        else:
            samples = list(_from_folders(_below_wrappers(root, one_class_will_do)))
    else:
        raise DataError(f"{source} is not a folder, a .zip, or a .csv, .xlsx or COCO .json file.")
    if not samples:
        raise DataError(
            f"{source} has no labelled photos. Put each class's photos in a folder named after "
            "it, such as DATA/Upupa epops/1.jpg, or list them in a CSV with path and label."
        )
    return joined([samples])


def _is_table(source: TableFile) -> bool:
    return isinstance(source, Frame) or (source.is_file() and source.suffix.lower() in _TABLES)


def joined(datasets: Iterable[list[Sample]]) -> list[Sample]:
    order = [None, *get_args(Split)]
    samples = sorted(chain.from_iterable(datasets), key=lambda sample: order.index(sample.split))
    labels: dict[str, str] = {}
    return [replace(s, label=labels.setdefault(name_key(s.label), _tidy(s))) for s in samples]


def read_datasets(
    sources: Sequence[TableFile], scratch: Path, extending: bool = False
) -> list[list[Sample]]:
    partial = extending or len(sources) > 1
    # Where reviews disagree, the last holds.
    later = [verdict_ids(each) if _is_table(each) else set() for each in sources[1:]]
    datasets = [
        read_dataset(each, Path(tempfile.mkdtemp(dir=scratch)), partial, set().union(*later[n:]))
        for n, each in enumerate(sources)
    ]
    return list(filter(None, datasets))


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


def _from_folders(root: Path) -> Iterator[Sample]:
    finder = PhotoFinder()
    for split, folder in _split_folders(root):
        for class_folder in _subfolders(folder):
            photos = list(finder.find(class_folder))
            if not photos:
                log.warning(f"Left out {class_folder}: it holds no photos.")
            for photo in photos:
                *folders, _ = photo.relative_to(class_folder).parts
                # Unlike "male" and "female", such names tell where or when.
                is_occasion = folders and (
                    _OCCASION.fullmatch(folders[0]) or re.search(r"\d", folders[0])
                )
                camera = name_key(folders[0]) if is_occasion else None
                yield Sample(photo, class_folder.name, split, camera=camera)
        if len(names := [f.name for f in _subfolders(folder)]) > 1 and all(
            map(_OCCASION.fullmatch, names)
        ):
            log.warning(
                f"The classes of {folder} are named like cameras or visits ({some(names, 3)}). "
                "If so, put each class's folder first, as in Elk/cam1."
            )
        if loose := sum(path.suffix.lower() in SUFFIXES for path in _visible(folder)):
            log.warning(f"Left out photos that lie in {folder}, outside any class folder: {loose}.")
    finder.report_skipped()


def _below_wrappers(root: Path, one_class_will_do: bool) -> Path:
    """Zipping a folder puts everything inside one more. But a lone folder may also be a class."""
    archive = root
    while len(inner := _subfolders(root)) == 1 and (below := _subfolders(lone := inner[0])):
        wraps = _COLLECTION.fullmatch(lone.name) or any(split_named(f.name) for f in below)
        if split_named(lone.name):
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
    splits = {folder: split_named(folder.name) for folder in _subfolders(root)}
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
