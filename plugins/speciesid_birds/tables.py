"""Makes the plugin's tables of names and ranges from their sources."""

import csv
import io
import json
import zipfile
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from speciesid_birds import avilist, ranges

Rows = list[dict[str, Any]]
_WEEKS = 48


def write_tables(data: Path) -> None:
    birds = avilist.rows(data / "avilist-2025.csv")
    labels = [line.split("\t") for line in _text(data / "ranges/labels.txt").splitlines()]
    former = _former_names(birds, labels, data)
    with avilist.SPECIES.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["scientific_name", "common_name", "family", "aliases"])
        for bird in birds:
            aliases = ";".join(sorted(former[name := bird["Scientific_name"]]))
            writer.writerow([name, bird["English_name_AviList"], bird["Family"], aliases])
    avilist.rows.cache_clear()
    _write_names(birds, data)
    _write_ranges(birds, [name for _, name, _ in labels], data)


def _former_names(birds: Rows, labels: list[list[str]], data: Path) -> dict[str, set[str]]:
    """For each species, the names that the sources have for it and AviList has not."""
    former: dict[str, set[str]] = {bird["Scientific_name"]: set() for bird in birds}
    pairs = list(json.loads(_text(data / "names/aliases.json")).items())
    pairs += [(new, old) for old, new in pairs]
    english = {_plain(bird["English_name_AviList"]): bird["Scientific_name"] for bird in birds}
    for _, name, common in labels:  # Its English names are sometimes those of a close relative.
        if (found := english.get(_plain(common))) and found.split()[1][:3] == name.split()[1][:3]:
            pairs.append((name, found))
    # Its English names are eBird's, which birders' lists have.
    now = {old: name for old, name in pairs if name in former} | {name: name for name in former}
    holders = {row["filed_under"] for row in avilist.rows(avilist.SPECIES.with_name("pooled.csv"))}
    pairs += [
        (common, now.get(name)) for _, name, common in labels if name not in (common, *holders)
    ]
    translated = json.loads(_text(data / "names/de.json")).keys()
    for name in sorted(former.keys() - translated):  # These differ by a letter or two.
        pairs += [
            (each, name) for each in get_close_matches(name, translated - former.keys(), 1, 0.9)
        ]
    for row in avilist.rows(avilist.SPECIES.with_name("taxa.csv")):
        pairs += [(alias.strip(), row["scientific_name"]) for alias in row["aliases"].split(";")]
    for old, name in dict(reversed(pairs)).items():
        if old and name in former and old not in former and _plain(old) not in english:
            former[name].add(old)
    return former


def _write_names(birds: Rows, data: Path) -> None:
    """A file a language, with a line a species. It is empty where the source has only English."""
    with zipfile.ZipFile(avilist.NAMES, "w") as archive:
        for path in sorted(set((data / "names").glob("*.json")) - {data / "names/aliases.json"}):
            names, lines = json.loads(_text(path)), [""] * len(birds)
            for (source, name), at in zip(names.items(), avilist.positions(names), strict=True):
                if at is not None and (not lines[at] or source == birds[at]["Scientific_name"]):
                    is_english = name in (source, birds[at]["English_name_AviList"])
                    lines[at] = "" if is_english else " ".join(name.split())
            archive.writestr(zipfile.ZipInfo(path.stem), "\n".join(lines), zipfile.ZIP_LZMA)


def _write_ranges(birds: Rows, labels: list[str], data: Path) -> None:
    matches = [(at, i) for i, at in enumerate(avilist.positions(labels)) if at is not None]
    # Where AviList joins two of the source's species, the one with its name stands for both.
    columns = dict(sorted(matches, key=lambda m: labels[m[1]] == birds[m[0]]["Scientific_name"]))
    # The source files all the records of some genera under one species. A box shares them out.
    pooled = avilist.rows(avilist.SPECIES.with_name("pooled.csv"))
    bounds = np.tile([-90.0, 90, -180, 180], (len(birds), 1))
    for at, each in zip(
        avilist.positions(r["scientific_name"] for r in pooled), pooled, strict=True
    ):
        assert at is not None
        columns[at] = labels.index(each["filed_under"])
        bounds[at] = [each[side] for side in ("south", "north", "west", "east")]
    species = np.array(sorted(columns), np.uint16)
    south, north, west, east = bounds[species].T[..., None]
    edges = np.arange(-180, 180, ranges.DEGREES)
    table: dict[str, Any] = {}
    world, area = np.zeros(len(species)), 0.0
    steps = np.sqrt(ranges.OCCURRENCE[:-1] * ranges.OCCURRENCE[1:]).clip(ranges.OCCURRENCE[1] / 2)
    model = data / "ranges/geomodel_fp16.onnx"
    for row, band in enumerate(_bands(model, [columns[at] for at in species])):
        low = row * ranges.DEGREES - 90
        within = (south < low + ranges.DEGREES) & (low < north)
        band = band * (within & (west < edges + ranges.DEGREES) & (edges < east))[:, None]
        levels = np.searchsorted(steps, band).astype(np.uint8)
        present = levels.any(axis=(1, 2))
        table |= {f"species{row}": species[present], f"levels{row}": levels[present]}
        width = np.sin(np.pi * (row + 0.5) / ranges.ROWS)
        world, area = world + width * band.max(axis=1).mean(axis=1), area + width
    table["world"] = np.full(len(birds), np.nan, np.float32)
    table["world"][species] = world / area
    gone = ("EX", "CR (PE)")
    table["extinct"] = np.array([bird["IUCN_Red_List_Category"] in gone for bird in birds])
    with zipfile.ZipFile(ranges.TABLE, "w") as archive:  # As savez_compressed would, but smaller.
        for name, array in table.items():
            np.save(buffer := io.BytesIO(), array)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), buffer.getvalue(), zipfile.ZIP_LZMA)


def _bands(model: Path, columns: list[int]) -> Iterator[NDArray[np.float32]]:
    """From the south, each row of cells: species x seasons x longitudes.

    A cell is the mean over points a degree apart, and a season its best month.
    """
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    weeks = np.arange(2, _WEEKS, 4)  # The middle of each month.

    within = np.arange(ranges.DEGREES) + 0.5
    for south in range(-90, 90, ranges.DEGREES):
        grid = np.meshgrid(np.arange(-179.5, 180), south + within, weeks, indexing="ij")
        points = np.stack([grid[1], grid[0], grid[2]], -1, dtype=np.float32).reshape(-1, 3)
        [found] = session.run(None, {"input": points})
        months = found.reshape(
            ranges.COLUMNS, -1, ranges.SEASONS, 12 // ranges.SEASONS, found.shape[1]
        )
        yield months.max(axis=3).mean(axis=1)[..., columns].T


def _plain(name: str) -> str:
    return "".join(filter(str.isalpha, name.casefold())).replace("gray", "grey")


def _text(path: Path) -> str:
    return path.read_text("utf-8")
