"""The routes of reviewing and teaching. A photo is asked for by its record's id, never by path."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field, model_validator

from speciesid.errors import ImageError
from speciesid.spreadsheet import EMPTY
from speciesid.taxonomy.taxon import Rank
from speciesid.web.page import as_json
from speciesid.web.server.download import download
from speciesid.web.server.project import Project
from speciesid.web.server.shelf import Shelf
from speciesid.web.server.teacher import Teacher

Text = Annotated[str, Field(max_length=1000)]


class Verdict(BaseModel):
    """A row of corrections.csv. `open` clears one."""

    id: Text
    verdict: Literal["confirmed", "corrected", "discarded", "open"]
    label: Text = ""
    name: Text = ""
    common_name: Text = ""
    rank: Literal[Rank, ""] = ""
    reviewed_at: Text = ""

    @model_validator(mode="after")
    def _has_a_name(self) -> "Verdict":
        if self.verdict in ("confirmed", "corrected") and self.name.strip() in EMPTY:
            raise ValueError("such a verdict needs a name")
        return self


def routes(shelf: Shelf, project: Project) -> APIRouter:
    router, teacher = APIRouter(prefix="/api", tags=["Review"]), Teacher(shelf, project)

    @router.get("/review", include_in_schema=False)
    def review(language: str | None = None) -> Response:
        return Response(as_json(project.data(language)), media_type="application/json")

    @router.get("/photos/{id}/{size}", include_in_schema=False)
    def photo(id: str, size: Literal["thumbnail", "original"]) -> Response:
        if not (shown := project.by_id.get(id)):
            raise HTTPException(404, "The results have no such photo.")
        try:
            picture = shown.thumbnail() if size == "thumbnail" else shown.original()
        except ImageError as error:
            raise HTTPException(404, f"Cannot show the photo: {error}.") from error
        headers = {"Cache-Control": "private, max-age=600"} if size == "thumbnail" else None
        return Response(picture, media_type="image/jpeg", headers=headers)

    @router.get("/verdicts", response_model=list[dict[str, str]])
    def verdicts() -> Response:
        """The rows of the corrections file."""
        return Response(as_json(project.store.rows()), media_type="application/json")

    @router.put("/verdicts", status_code=204)
    def judge(verdicts: list[Verdict]) -> None:
        """Save verdicts. They are on disk when this answers."""
        project.judge([each.model_dump(exclude_defaults=True) for each in verdicts])

    @router.get("/results", response_class=Response)
    def results(format: str = "csv", language: str | None = None) -> Response:
        """The results under review, with their verdicts, and without coordinates."""
        return download(project.records, project.judged(), format, language=language)

    @router.post("/teach", status_code=202)
    def teach() -> dict[str, Any]:
        """Start to train on the verdicts. The new model is installed as a task of its own."""
        teacher.start()
        return teacher.state

    @router.get("/teach")
    def teaching() -> dict[str, Any]:
        """How far the last training is, and at its end the new `task` or an `error`."""
        return teacher.state

    return router
