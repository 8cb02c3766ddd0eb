"""The FastAPI application."""

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from speciesid import __version__
from speciesid.errors import SpeciesIdError
from speciesid.media.find import SUFFIXES
from speciesid.plugin.registry import registry
from speciesid.progress import printable
from speciesid.web.page import page_html
from speciesid.web.server import identify_routes, review_routes
from speciesid.web.server.download import offered_formats
from speciesid.web.server.guard import MOST_MEGABYTES, Guard
from speciesid.web.server.project import Project
from speciesid.web.server.shelf import Shelf


def make_app(shelf: Shelf, project: Project, token: str | None) -> FastAPI:
    app = FastAPIOffline(
        title="speciesid",
        version=__version__,
        description=f"A request may have {MOST_MEGABYTES} MB and 1,000 files. Only `keep` stores "
        "an upload. If the app has a token, send `Authorization: Bearer TOKEN`.",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry=dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False),
    )
    # The guard reads the stated length. This counts an upload that states none.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MOST_MEGABYTES * 10**6)
    app.add_middleware(Guard, token=token)
    shelf.prefer(project.task)
    app.include_router(identify_routes.routes(shelf, project))
    app.include_router(review_routes.routes(shelf, project))

    @app.exception_handler(SpeciesIdError)
    def tell(request: Request, error: SpeciesIdError) -> JSONResponse:
        return JSONResponse({"detail": printable(str(error))}, 400)

    @app.get("/", include_in_schema=False)
    def page() -> HTMLResponse:
        served = {
            "languages": registry().languages.codes,
            "formats": offered_formats(),
            "suffixes": sorted(SUFFIXES),
            "most_megabytes": MOST_MEGABYTES,
            "kept": printable(str(project.kept.absolute())),
        }
        return HTMLResponse(page_html({"served": served}))

    return app
