"""What a Camtrap DP package needs besides results: the project, and each photo's deployment."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain
from os.path import abspath
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from speciesid.errors import DataError, some
from speciesid.media.matching import CAMERA_FOLDER
from speciesid.progress import log
from speciesid.spreadsheet import Table, TableFile

Text = Annotated[str, Meta(min_length=1)]
Design = Literal[
    "simpleRandom", "systematicRandom", "clusteredRandom", "experimental", "targeted",
    "opportunistic",
]  # fmt: skip
Role = Literal["contact", "principalInvestigator", "rightsHolder", "publisher", "contributor"]
Feature = Literal[
    "roadPaved", "roadDirt", "trailHiking", "trailGame", "roadUnderpass", "roadOverpass",
    "roadBridge", "culvert", "burrow", "nestSite", "carcass", "waterSource", "fruitingTree",
]  # fmt: skip
Metres = Annotated[float, Meta(ge=0)]
PROJECT_HELP = (
    "a TOML file with title, samplingDesign (such as targeted or systematicRandom), captureMethod "
    "(a list of activityDetection and timeLapse), individualAnimals (true or false) and "
    "contributors (each with a title)"
)


class Contributor(Struct, forbid_unknown_fields=True, omit_defaults=True):
    title: Text
    role: Role | None = None
    email: str | None = None
    organization: str | None = None
    path: str | None = None


class Project(Struct, forbid_unknown_fields=True, omit_defaults=True, rename="camel"):
    title: Text
    sampling_design: Design
    capture_method: Annotated[list[Literal["activityDetection", "timeLapse"]], Meta(min_length=1)]
    individual_animals: bool
    contributors: Annotated[list[Contributor], Meta(min_length=1)]
    description: str | None = None
    data_license: str | None = None
    media_license: str | None = None
    utc_offset: Annotated[str, Meta(pattern=r"^[-+][01]\d:[0-5]\d$")] | None = None


class Deployment(Struct, kw_only=True):
    """The standard's columns, in its order and spelling, and then one of speciesid's."""

    deploymentID: str
    locationID: str | None = None
    locationName: str | None = None
    latitude: Annotated[float, Meta(ge=-90, le=90)]
    longitude: Annotated[float, Meta(ge=-180, le=180)]
    coordinateUncertainty: Annotated[int, Meta(ge=1)] | None = None
    deploymentStart: Annotated[datetime, Meta(tz=True)]
    deploymentEnd: Annotated[datetime, Meta(tz=True)]
    setupBy: str | None = None
    cameraID: str | None = None
    cameraModel: str | None = None
    cameraDelay: Annotated[int, Meta(ge=0)] | None = None
    cameraHeight: Metres | None = None
    cameraDepth: Metres | None = None
    cameraTilt: Annotated[int, Meta(ge=-90, le=90)] | None = None
    cameraHeading: Annotated[int, Meta(ge=0, le=360)] | None = None
    detectionDistance: Metres | None = None
    timestampIssues: bool | None = None
    baitUse: bool | None = None
    featureType: Feature | None = None
    habitat: str | None = None
    deploymentGroups: str | None = None
    deploymentTags: str | None = None
    deploymentComments: str | None = None
    folder: str | None = None

    def zoned(self, time: datetime) -> datetime:
        """A camera's clock is set when it is put out, and knows nothing of summer time."""
        return time if time.tzinfo else time.replace(tzinfo=self.deploymentStart.tzinfo)

    def holds(self, time: datetime) -> bool:
        return self.deploymentStart <= self.zoned(time) <= self.deploymentEnd


_DECIMALS = ("latitude", "longitude", "cameraHeight", "cameraDepth", "detectionDistance")
_REQUIRED = ("deploymentID", "latitude", "longitude", "deploymentStart", "deploymentEnd")


def read_project(path: Path) -> Project:
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=Project)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, msgspec.MsgspecError) as error:
        raise DataError(f"{path}: {error}. It must be {PROJECT_HELP}, in UTF-8.") from error


def read_deployments(table: TableFile, utc_offset: str | None) -> list[Deployment]:
    found: dict[str, Deployment] = {}
    for where, row in Table(table, {x: x for x in Deployment.__struct_fields__}, _REQUIRED):
        row |= {name: row[name].replace(",", ".") for name in _DECIMALS if name in row}
        row |= {name: _time(row[name], utc_offset, where) for name in _REQUIRED[3:] if name in row}
        try:
            each = msgspec.convert(row, Deployment, strict=False)
        except msgspec.ValidationError as error:
            raise DataError(f"{where}: {error}.") from error
        if found.setdefault(each.deploymentID, each) is not each:
            raise DataError(f"{where}: an earlier row has the deploymentID {each.deploymentID}.")
        if each.deploymentEnd < each.deploymentStart:
            raise DataError(f"{where}: it ends before it starts.")
    if not found:
        raise DataError(f"{table} has no deployments.")
    return list(found.values())


def _time(text: str, utc_offset: str | None, where: str) -> str:
    try:
        if not re.search(r"\d:\d", text):
            raise ValueError(text)
        time = datetime.fromisoformat(text).replace(microsecond=0)
    except ValueError as error:
        raise DataError(f"{where}: write {text!r} like 2026-05-17T06:30:00+02:00.") from error
    if not time.tzinfo and not utc_offset:
        raise DataError(
            f"{where}: {text} has no time zone. End it like +02:00, or give the cameras' zone as "
            'utcOffset = "+02:00" in the project file.'
        )
    return time.isoformat() + ("" if time.tzinfo else utc_offset or "")


def deployments_of(
    photos: Sequence[tuple[str, datetime]], deployments: Sequence[Deployment], others: Iterable[str]
) -> list[Deployment]:
    """By a folder above the photo, and its time. By time alone if no folder is a deployment's,
    not even one of the `others`, which have no time."""
    by_folder = {
        folder: [each for each in deployments if _is_in(each, folder)]
        for folder in {Path(path).parent for path in chain(others, (path for path, _ in photos))}
    }
    by_time = not any(by_folder.values()) and not any(each.folder for each in deployments)
    found, lost, cameras = [], [], defaultdict(set)
    for path, time in photos:
        fits = [
            d for d in (deployments if by_time else by_folder[Path(path).parent]) if d.holds(time)
        ]
        if len(fits) == 1:
            found += fits
            parts = Path(path).parts[:-1]
            cameras[fits[0].deploymentID].add(
                tuple(x for x in parts if not CAMERA_FOLDER.fullmatch(x))
            )
        else:
            lost.append(f"{path} at {time} ({some(each.deploymentID for each in fits) or 'none'})")
    advice = "Check its times, and name each deployment's folder in a column `folder`."
    if lost:
        raise DataError(
            f"{len(lost):,} events fit no deployment, or several: {some(lost, 3)}. {advice}"
        )
    if by_time and (shared := [name for name, folders in cameras.items() if len(folders) > 1]):
        raise DataError(f"Photos from several folders fall in the time of {some(shared)}. {advice}")
    if by_time:
        log.warning(f"No folder is named as a deployment, so went by time: {some(cameras)}.")
    return found


def _is_in(deployment: Deployment, folder: Path) -> bool:
    names = deployment.deploymentID, deployment.locationID, deployment.locationName
    own = f"/{Path(abspath(folder)).as_posix()}/".casefold()  # noqa: PTH100
    return any(
        f"/{PureWindowsPath(name).as_posix().strip('/')}/".casefold() in own
        for name in filter(None, [deployment.folder] if deployment.folder else names)
    )
