"""Events as a Camera Trap Data Package, version 1.0.2."""

import csv
import hashlib
import json
import mimetypes
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from speciesid.errors import DataError, SpeciesIdError
from speciesid.formats.camtrap_facts import (
    PROJECT_HELP,
    Deployment,
    Project,
    deployments_of,
    read_deployments,
    read_project,
)
from speciesid.formats.moved import below_common_folder
from speciesid.media.find import is_video
from speciesid.pipeline.events import time_of
from speciesid.plugin.contracts import Layout
from speciesid.progress import log
from speciesid.records import Frame, Prediction
from speciesid.spreadsheet import as_text, table_file
from speciesid.taxonomy.taxon import LINEAGE, NOT_SCIENTIFIC

_STANDARD = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
_MEDIA = (
    "mediaID deploymentID captureMethod timestamp filePath filePublic fileName fileMediatype "
    "exifData favorite mediaComments"
)
_OBSERVATIONS = (
    "observationID deploymentID mediaID eventID eventStart eventEnd observationLevel "
    "observationType cameraSetupType scientificName count lifeStage sex behavior individualID "
    "individualPositionRadius individualPositionAngle individualSpeed bboxX bboxY bboxWidth "
    "bboxHeight classificationMethod classifiedBy classificationTimestamp "
    "classificationProbability observationTags observationComments"
)
_TYPES = {"identified": "animal", "person": "human", "vehicle": "vehicle", "empty": "blank"}
Row = dict[str, Any]


def write_camtrap_dp(predictions: Iterable[Prediction], out: Path, layout: Layout) -> None:
    project, deployments = _facts(layout)
    dated, left_out = [], []
    for p in predictions:
        if not p.error and not p.event_id:
            raise SpeciesIdError("Camtrap DP is written from events. Give --events SECONDS.")
        if start := time_of(p.event_start):
            dated.append((p, start))
        else:
            left_out.append(p.path or "")
    if not dated:
        raise DataError("Camtrap DP needs capture times, and none of these photos has one.")
    if left_out:
        log.warning(
            f"Left out of Camtrap DP, as unreadable or with no time: {len(set(left_out)):,}."
        )
    homes = deployments_of([(p.path or "", start) for p, start in dated], deployments, left_out)
    events = [(p, home) for (p, _), home in zip(dated, homes, strict=True)]
    rows = [msgspec.structs.asdict(each) for each in deployments]
    _write(out / "deployments.csv", Deployment.__struct_fields__[:-1], rows)
    _write(out / "media.csv", _MEDIA.split(), _media(events, project, layout))
    observations = (_observation(number, *each) for number, each in enumerate(events, 1))
    _write(out / "observations.csv", _OBSERVATIONS.split(), observations)
    package = _package(project, deployments, [p for p, _ in events])
    (out / "datapackage.json").write_text(json.dumps(package, indent=1) + "\n")


def _facts(layout: Layout) -> tuple[Project, list[Deployment]]:
    needed = {
        "--deployments, a table of where and when each camera stood": layout.deployments
        is not None,
        f"--project, {PROJECT_HELP}": layout.project,
        "--coordinates, since the package must state where the cameras stood": layout.coordinates,
    }
    if missing := [what for what, given in needed.items() if not given]:
        raise SpeciesIdError(f"Camtrap DP needs {'; and '.join(missing)}.")
    assert layout.project and layout.deployments is not None
    project = read_project(layout.project)
    return project, read_deployments(table_file(layout.deployments), project.utc_offset)


def _zoned(time: str | None, home: Deployment) -> datetime:
    return home.zoned(datetime.fromisoformat(time or ""))


def _media(
    events: Sequence[tuple[Prediction, Deployment]], project: Project, layout: Layout
) -> Iterable[Row]:
    frames = {
        frame.path: (frame, home)
        for p, home in events
        for frame in p.frames or [Frame(p.path or "", p.event_start, True)]
    }
    for path, relative in below_common_folder(frames, layout).items():
        frame, home = frames[path]
        if relative.startswith((".", "~")) or ".." in relative:
            raise DataError(f"Camtrap DP allows no path like {relative}. Rename the file.")
        kind = "video" if is_video(path) else "image"
        digest = hashlib.sha256(ascii([home.deploymentID, relative]).encode()).hexdigest()
        yield {
            "mediaID": f"m{digest[:15]}",
            "deploymentID": home.deploymentID,
            "captureMethod": project.capture_method[0] if len(project.capture_method) < 2 else None,
            "timestamp": _zoned(frame.captured_at, home),
            "filePath": relative,
            "filePublic": False,
            "fileName": Path(path).name,
            "fileMediatype": mimetypes.guess_type(path)[0]
            or f"{kind}/x-{Path(path).suffix[1:].lower()}",
        }


def _observation(number: int, p: Prediction, home: Deployment) -> Row:
    is_animal = p.status == "unknown" and p.box_confidence and p.verdict != "discarded"
    kind = _TYPES.get(p.status, "animal" if is_animal else "unknown")
    return {
        "observationID": f"{p.event_id}_{number}",
        "deploymentID": home.deploymentID,
        "eventID": p.event_id,
        "eventStart": _zoned(p.event_start, home),
        "eventEnd": _zoned(p.event_end, home),
        "observationLevel": "event",
        "observationType": kind,
        "scientificName": p.scientific_name,
        "count": p.individual_count if kind not in ("blank", "unknown") else None,
        "classificationMethod": "human" if p.verdict else "machine",
        "classifiedBy": None if p.verdict else p.maker,
        "classificationProbability": None if p.verdict else p.confidence,
        "observationComments": None if p.scientific_name else p.name,
    }


def _package(project: Project, deployments: list[Deployment], records: list[Prediction]) -> Row:
    facts = msgspec.to_builtins(project) | {"observationLevel": ["event"]}
    facts["captureMethod"] = sorted(set(project.capture_method))
    licenses = [{"name": facts.pop(f"{x}License", None), "scope": x} for x in ("data", "media")]
    if bool(licenses[0]["name"]) != bool(licenses[1]["name"]):
        raise DataError("Camtrap DP takes both dataLicense and mediaLicense, or neither.")
    facts.pop("utcOffset", None)
    xs, ys = zip(*((each.longitude, each.latitude) for each in deployments), strict=True)
    west, south, east, north = min(xs), min(ys), max(xs), max(ys)
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {
        "profile": f"{_STANDARD}/camtrap-dp-profile.json",
        "title": project.title,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "contributors": facts.pop("contributors"),
        **({"licenses": licenses} if licenses[0]["name"] else {}),
        "project": facts,
        "spatial": {"type": "Polygon", "bbox": [west, south, east, north], "coordinates": [ring]},
        "temporal": {
            "start": str(min(each.deploymentStart for each in deployments).date()),
            "end": str(max(each.deploymentEnd for each in deployments).date()),
        },
        "taxonomic": list(
            {p.scientific_name: _taxon(p) for p in records if p.scientific_name}.values()
        ),
        "resources": [
            {
                "name": name,
                "path": f"{name}.csv",
                "profile": "tabular-data-resource",
                "format": "csv",
                "mediatype": "text/csv",
                "encoding": "utf-8",
                "schema": f"{_STANDARD}/{name}-table-schema.json",
            }
            for name in ("deployments", "media", "observations")
        ],
    }


def _taxon(p: Prediction) -> Row:
    row = {
        "scientificName": p.scientific_name,
        "taxonRank": p.rank not in NOT_SCIENTIFIC and p.rank,
    }
    row |= {field.removesuffix("_name"): getattr(p, field) for field in LINEAGE}
    return {name: value for name, value in row.items() if value}


def _write(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    def cell(value: object) -> object:
        if isinstance(value, datetime):
            return value.isoformat(timespec="seconds")
        return str(value).lower() if isinstance(value, bool) else as_text(value)

    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        (writer := csv.writer(file)).writerow(columns)
        writer.writerows([cell(row.get(name)) for name in columns] for row in rows)
