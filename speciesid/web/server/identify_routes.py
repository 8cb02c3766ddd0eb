"""The routes that take photos. Only `keep` stores one."""

from collections.abc import Iterable
from dataclasses import replace
from inspect import signature
from typing import Annotated, Any

from fastapi import APIRouter, Depends, File, Form, Request, Response, UploadFile

from speciesid.errors import DataError, did_you_mean
from speciesid.formats.jsonl import checked_record
from speciesid.media.box import Box, checked_box
from speciesid.media.decode import Photo
from speciesid.media.formats import named_bytes
from speciesid.pipeline import Options
from speciesid.pipeline.detect import chosen_detector
from speciesid.pipeline.inputs import observe
from speciesid.pipeline.ranges import Location
from speciesid.records import Prediction
from speciesid.web.page import as_json
from speciesid.web.photos import as_jpeg
from speciesid.web.server.download import download
from speciesid.web.server.project import Project
from speciesid.web.server.shelf import Shelf

_PREVIEW = 2400


def _text(description: str) -> Any:
    return Form(description=description)


TaskName = Annotated[str, _text("One of /api/tasks. The first, if this is empty.")]
Place = Annotated[str, _text("LAT,LON, or `none` to ignore the photos' own GPS.")]
Part = Annotated[str, _text("X,Y,WIDTH,HEIGHT from 0 to 1: the part to identify.")]
Records = Annotated[UploadFile, File(description="Records from /api/predict, one to a line.")]
_JPEG: dict[int | str, Any] = {200: {"content": {"image/jpeg": {}}}}


def routes(shelf: Shelf, project: Project) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Identify"], dependencies=[Depends(_known_fields)])

    @router.get("/tasks")
    def tasks() -> list[dict[str, Any]]:
        """The models on offer. One that is not `ready` downloads and trains on first use."""
        return list(map(shelf.describe, shelf.names()))

    @router.post("/predict", response_model=list[dict[str, Any]])
    def predict(
        file: Annotated[list[UploadFile], File(description="A photo. Repeat it.")],
        task: TaskName = "",
        top_k: int = Form(5, description="Candidates a record."),
        threshold: Annotated[float | None, _text("The confidence that a name needs.")] = None,
        location: Place = "",
        language: Annotated[str, _text("Of common names, such as de.")] = "",
        species_list: Annotated[list[str] | None, _text("A name that occurs. Repeat it.")] = None,
        measure: Annotated[list[str] | None, _text("NAME=VALUE. Repeat it.")] = None,
        box: Part = "",
        detect: Annotated[
            bool, _text("Give a record for each animal, person and vehicle.")
        ] = False,
        combine: Annotated[bool, _text("Give one answer for all the files.")] = False,
        coordinates: Annotated[bool, _text("Include where the photos were taken.")] = False,
    ) -> Response:
        """A list of records in the files' order. An unreadable file has the status `error`."""
        identifier, part = shelf.get(task), _box(box)
        options = Options.of(
            top_k, threshold, coordinates, None, _place(location), language or None
        )
        seen = [replace(observe(_photo(each), part), path=each.filename) for each in file]
        values: Any = dict(text.partition("=")[::2] for text in _filled(measure)) or None
        plan = identifier.plan(
            seen,
            options,
            _filled(species_list) or None,
            values,
            None,
            chosen_detector(detect, None),
            combine,
        )
        found = [p.to_dict() for group in identifier.pipeline.run(*plan, len(seen)) for p in group]
        return Response(as_json(found), media_type="application/json")

    @router.post("/explain", response_class=Response, responses=_JPEG)
    def explain(
        file: UploadFile,
        task: TaskName = "",
        name: Annotated[str, _text("The class to explain. The likeliest, if empty.")] = "",
        location: Place = "",
        box: Part = "",
    ) -> Response:
        """The photo under a heat map of what speaks for a class."""
        found = shelf.get(task).explain(
            _photo(file), name or None, box=_box(box), location=_place(location)
        )
        found.overlay.thumbnail((_PREVIEW, _PREVIEW))
        return Response(as_jpeg(found.overlay, 90), media_type="image/jpeg")

    @router.post("/preview", response_class=Response, responses=_JPEG)
    def preview(file: UploadFile, side: int = Form(_PREVIEW, ge=1, le=20_000)) -> Response:
        """The photo as a JPEG, upright and with a longer side of at most `side`."""
        photo = Photo(_photo(file), with_metadata=False)
        return Response(as_jpeg(photo.image(side), 88), media_type="image/jpeg")

    @router.post("/convert", response_class=Response)
    def convert(records: Records, format: Annotated[str, _text("Such as csv.")]) -> Response:
        """Records in another format."""
        given = _records(records)
        return download(given, (), format, coordinates=any(p.latitude is not None for p in given))

    @router.post("/keep", status_code=204)
    def keep(file: UploadFile, records: Records) -> None:
        """Store a photo with its records, so that it can be reviewed and learnt from."""
        project.keep(file.filename or "", file.file.read(), _records(records))

    return router


async def _known_fields(request: Request) -> None:
    """FastAPI passes over a misspelt option."""
    known = signature(request.scope["endpoint"]).parameters
    for name in await request.form():
        if name not in known:
            raise DataError(f"There is no field {name!r}.{did_you_mean(name, known)}")


def _photo(upload: UploadFile) -> bytes:
    return named_bytes(upload.file.read(), upload.filename)


def _filled(texts: Iterable[str] | None) -> list[str]:
    return [line for text in texts or () for line in text.splitlines() if line.strip()]


def _place(text: str) -> Location:
    return False if text.strip().casefold() == "none" else text.strip() or None


def _box(text: str) -> Box | None:
    values: Any = text.strip("[]() ").split(",")
    return checked_box(values, "A box") if text else None


def _records(upload: UploadFile) -> list[Prediction]:
    lines = upload.file.read().decode(errors="replace").split("\n")
    records = [checked_record(x, f"Line {n}") for n, x in enumerate(lines, 1) if x.strip()]
    if not records:
        raise DataError("There are no records.")
    return records
