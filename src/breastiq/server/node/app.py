"""The node's pages and its JSON."""

import time
from typing import Annotated, Any

from fastapi import Body, FastAPI, HTTPException, Path, Query, Response
from starlette.responses import JSONResponse

from breastiq.base.rows import csv_text
from breastiq.blur.verdicts import ADVICE
from breastiq.server.hosting import new_app, static_files, static_page
from breastiq.server.node.audit import audit
from breastiq.server.node.spool import Spool
from breastiq.server.node.store import Decision, Store

MAX_EXAMS_A_REQUEST = 1000
_LARGEST_ID = 2**53
ViewId = Annotated[int, Path(ge=0, le=_LARGEST_ID)]


def node_app(store: Store, spool: Spool) -> FastAPI:
    app = new_app()
    app.mount("/static", static_files(__package__))
    for path, name in (("/", "room"), ("/audit", "audit")):
        app.api_route(path, methods=["GET", "POST"])(_serving(name))  # A second tab may still post the token.

    @app.get("/api/exams")
    def exams(
        limit: Annotated[int, Query(ge=1, le=MAX_EXAMS_A_REQUEST)] = MAX_EXAMS_A_REQUEST,
        offset: Annotated[int, Query(ge=0, le=_LARGEST_ID)] = 0,
    ) -> Response:
        return JSONResponse({"notice": ADVICE, "exams": store.exams(limit=limit, offset=offset)})

    @app.get("/api/live")
    def live(room: str | None = None) -> Response:
        state = {"waiting": len(spool.waiting()), "problem": spool.notice, "now": time.time()}
        return JSONResponse(state | {"exam": store.latest_exam(room)})

    @app.get("/api/rooms")
    def rooms() -> dict[str, list[str]]:
        return {"rooms": store.rooms()}

    @app.get("/api/views/{view}/picture")
    def picture(view: ViewId) -> Response:
        if (jpeg := store.picture(view)) is None:
            raise HTTPException(404, "No such view.")
        return Response(jpeg, media_type="image/jpeg")

    @app.put("/api/views/{view}/decision")
    def decide(view: ViewId, decision: Annotated[Decision, Body(embed=True)]) -> dict[str, str]:
        if not store.decide(view, decision):
            raise HTTPException(404, "No such view.")
        return {"decision": decision}

    @app.get("/api/audit")
    def rates() -> dict[str, Any]:
        return {"rates": audit(store.exposures())}

    @app.get("/audit.csv")
    def rates_csv() -> Response:
        return Response(csv_text(audit(store.exposures())), media_type="text/csv")

    @app.get("/views.csv")
    def views_csv() -> Response:
        return Response(csv_text([dict(row) for row in store.exposures()]), media_type="text/csv")

    return app


def _serving(name: str) -> Any:
    return lambda: static_page(__package__, f"{name}.html")
