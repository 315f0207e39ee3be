"""The web application of one study. Everything about a reader lies under their private link."""

import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import Body, FastAPI, HTTPException
from fastapi.responses import HTMLResponse, Response

from breastiq.base.errors import InputError, spell
from breastiq.base.jobs import job
from breastiq.base.options import Argument
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.reading.blur_form.task import BlurTask
from breastiq.reading.choice.task import ChoiceTask
from breastiq.reading.progress import progress_of
from breastiq.reading.rating.task import RatingTask
from breastiq.reading.study import Reader, ReaderStudy
from breastiq.server.hosting import (
    EXPOSED_WARNING,
    LOOPBACK,
    Host,
    Names,
    Port,
    Site,
    listen,
    new_app,
    run,
    static_files,
    static_page,
)


class StudyLinks(Result):
    """Where a study is served, and each reader's progress and private link."""

    url: str
    organiser: str = ""
    """The private page of everyone's progress."""
    readers: tuple[dict[str, str | int], ...]

    def summary(self) -> list[Row]:
        return list(self.readers)

    def remarks(self, out: Path | None) -> list[str]:
        return [
            f"Follow their progress, and keep this link to yourself: {self.organiser}",
            "Give each reader their own link. Ctrl-C stops the server.",
        ]


@job(report=False)
def serve_study(
    folder: Annotated[Path | str, Argument("A folder that `read new` made.", "STUDY")],
    *,
    port: Port = 8700,
    host: Host = LOOPBACK,
    names: Names = (),
    ready: Callable[[StudyLinks], object] = print,
) -> None:
    """Serve a study until Ctrl-C, and print each reader's private link. Answers are saved as they come.

    In Python it calls `ready` once it listens, and runs until that or Ctrl-C raises.

    >>> import sys
    >>> serve_study("study", port=0, ready=lambda links: sys.exit(links.readers[0]["reader"]))
    Traceback (most recent call last):
    SystemExit: reader1
    """
    study = ReaderStudy(folder)
    with listen(host, port, map(_host_name, names)) as site:
        base, warnings = site.url, [EXPOSED_WARNING] * site.exposed
        if names and "://" in names[0]:
            base = names[0].rstrip("/")
        elif names:
            # Only a proxy brings others to a server on loopback.
            base = f"http://{_host_name(names[0])}:{site.port}" if site.exposed else f"https://{names[0]}"
            warnings.append(
                f"The links assume that readers reach {site.url} as {base}. If not, give that whole address "
                f"to {spell('names')}."
            )
        app = study_app(study, base)
        links = (
            {
                "reader": one.name,
                "answered": study.answered(one),
                "total": len(one.items),
                "link": reader_link(base, one),
            }
            for one in study.readers.values()
        )
        organiser = f"{base}/organiser/{study.organiser_token}/"
        ready(StudyLinks(url=site.url, organiser=organiser, readers=tuple(links), warnings=tuple(warnings)))
        run(app, site)


def _host_name(name: str) -> str:
    """The host of a name, or of an address such as https://example.org:8443."""
    with suppress(ValueError):
        parts = urlsplit(name if "://" in name else f"https://{name}")
        if parts.hostname and parts.scheme in ("http", "https") and not parts.path.strip("/"):
            return parts.hostname
    raise InputError(f"{name!r} is no host name, nor an address without a path.", setting="names")


def reader_link(site: Site | str, reader: Reader) -> str:
    return f"{site if isinstance(site, str) else site.url}/read/{reader.token}/"


def study_app(study: ReaderStudy, base: str = "") -> FastAPI:
    """Serve it with `breastiq.server.hosting.run`. `base` is the address by which readers reach it."""
    kind = study.design.kind
    task = BlurTask(study) if kind == "blur" else (RatingTask if kind == "rating" else ChoiceTask)(study)
    app = new_app()
    app.mount("/static", static_files(__package__))

    def reader_of(token: str, position: int = 0) -> Reader:
        for reader in study.readers.values():
            if secrets.compare_digest(reader.token.encode(), token.encode()):
                if 0 <= position < len(reader.items):
                    return reader
                break
        raise HTTPException(404, "This link leads nowhere. Ask the study's organiser for yours.")

    @app.get("/")
    def front() -> HTMLResponse:
        return static_page(__package__, "front.html")

    def require_organiser(token: str) -> None:
        if not secrets.compare_digest(study.organiser_token.encode(), token.encode()):
            raise HTTPException(404, "This link leads nowhere. `breastiq read serve` prints the right one.")

    @app.get("/organiser/{token}/")
    def organiser(token: str) -> HTMLResponse:
        require_organiser(token)
        return static_page(__package__, "organiser.html")

    @app.get("/organiser/{token}/progress")
    def progress(token: str) -> Any:
        require_organiser(token)
        return [
            {**dict(one), "link": reader_link(base, study.readers[one.reader])} for one in progress_of(study)
        ]

    @app.get("/read/{token}/")
    def page(token: str) -> HTMLResponse:
        try:
            reader_of(token)
        except HTTPException:
            return static_page(__package__, "front.html", 404)
        return static_page(__package__, task.page)

    @app.get("/read/{token}/study")
    def outline(token: str) -> Any:
        reader = reader_of(token)
        progress = {"position": study.answered(reader), "total": len(reader.items)}
        return {"reader": reader.name, **progress, **task.outline(reader)}

    @app.get("/read/{token}/items/{position}/pictures/{number}")
    def picture(token: str, position: int, number: int) -> Response:
        reader = reader_of(token, position)
        # The page loads one item ahead, so that it appears at once.
        if not 0 <= position - study.answered(reader) <= 1:
            raise HTTPException(409, "You have read on in another tab or window.")
        return Response(task.picture(reader, position, number), media_type=task.media_type)

    if isinstance(task, BlurTask):

        @app.get("/read/{token}/items/{position}/breasts")
        def breasts(token: str, position: int) -> Any:
            return task.breasts(reader_of(token, position), position)

    @app.put("/read/{token}/items/{position}/answer")
    def answer(token: str, position: int, sent: Annotated[dict[str, Any], Body()]) -> Any:
        reader = reader_of(token, position)
        values = task.checked(reader, position, sent)
        stands, following = study.record(reader, position, values)
        if stands != json.loads(json.dumps(values)):
            raise HTTPException(
                409, "It was already answered in another tab or window, and that answer stands."
            )
        return {"position": following, **task.feedback(reader, position, stands)}

    return app
