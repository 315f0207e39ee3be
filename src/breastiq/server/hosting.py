"""Serving a web application safely: on loopback by default, and only to its own pages."""

import ipaddress
import mimetypes
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, JSONResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from breastiq.base.errors import InputError, spell
from breastiq.base.options import Option

MAX_BODY_BYTES = 1_000_000
LOOPBACK, NETWORK = "127.0.0.1", "Network"
Host = Annotated[
    str,
    Option(
        "The address to listen on. 0.0.0.0 lets other computers connect, without encryption.",
        "ADDRESS",
        group=NETWORK,
    ),
]
Port = Annotated[int, Option("The web port; 0 takes any free one.", least=0, most=65535)]
Names = Annotated[
    tuple[str, ...],
    Option("Another host name to answer to, such as a proxy's.", "NAME", flag="--allow-name", group=NETWORK),
]
EXPOSED_WARNING = "Other computers can reach this server, and its traffic is not encrypted."
SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_HEAD = b"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/static/style.css">
"""


@dataclass(frozen=True)
class Site:
    """A listening socket, and the host names that it answers to besides addresses."""

    listener: socket.socket
    host: str
    port: int
    names: frozenset[str]

    @property
    def exposed(self) -> bool:
        """Whether other computers can connect."""
        return not ipaddress.ip_address(self.host).is_loopback

    @property
    def url(self) -> str:
        host = socket.gethostname() if ipaddress.ip_address(self.host).is_unspecified else self.host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    def answers_to(self, authority: str) -> bool:
        """Whether a Host header is ours. A foreign name that resolves here is DNS rebinding."""
        name = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
        try:
            return ipaddress.ip_address(name).is_loopback or self.exposed
        except ValueError:
            own = {"localhost", socket.gethostname().casefold()} if self.exposed else {"localhost"}
            return name.casefold() in own | self.names


@contextmanager
def listen(host: str = LOOPBACK, port: int = 0, names: Iterable[str] = ()) -> Iterator[Site]:
    """Bind a port, or with 0 any free one. `names` are further host names, such as a proxy's."""
    if not host.strip():
        raise InputError(
            f"The address to listen on is empty. Leave {spell('host')} out, or give an address.",
            setting="host",
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host} port {port}: {error}. Choose another {spell('port')}.", setting="port"
        ) from None
    with listener:
        # Accepted sockets inherit this. Without it, a small response waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, bound = listener.getsockname()[:2]
        yield Site(listener, address, bound, frozenset(name.casefold() for name in (host, *names)))


def new_app() -> FastAPI:
    """An application without documentation pages, which would load scripts from the internet."""
    app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None)

    @app.exception_handler(InputError)
    def refuse(request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 400)

    return app


def static_files(package: str) -> StaticFiles:
    """The folder `static` of a package."""
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may call it plain text.
    return StaticFiles(packages=[(package, "static")])


def static_page(package: str, name: str, status: int = 200) -> HTMLResponse:
    """A page in a package's folder `static`. Its file starts at the title, and gets the rest of the head."""
    return HTMLResponse(_HEAD + (files(package) / "static" / name).read_bytes(), status)


def run(app: ASGIApp, site: Site) -> None:
    """Serve until Ctrl-C."""
    _server(app, site).run([site.listener])


@contextmanager
def running(app: ASGIApp, site: Site) -> Iterator[None]:
    """Serve on a thread for the length of the block."""
    server = _server(app, site)
    thread = threading.Thread(target=server.run, args=([site.listener],), daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise RuntimeError("The web server did not start.")
            time.sleep(0.005)
        yield
    finally:
        server.should_exit = True
        thread.join()


def _server(app: ASGIApp, site: Site) -> uvicorn.Server:
    # No access log: a path can hold a private link.
    config = uvicorn.Config(
        _Guard(app, site),
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)


@dataclass(frozen=True)
class _Guard:
    """Refuses requests that other sites' pages make, and adds the security headers to every response."""

    app: ASGIApp
    site: Site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        app = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self.app
        await app(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not self.site.answers_to(host):
            return (
                403,
                f"This server does not answer to that name. Use its address, or pass {spell('names')}.",
            )
        following_link = scope["method"] == "GET" and headers.get("sec-fetch-mode") == "navigate"
        foreign_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        foreign_origin = headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}")
        if (foreign_site or foreign_origin) and not following_link:
            return 403, "Another site's page may not use this server."
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"A request must state its length, of at most {MAX_BODY_BYTES:,} bytes."
        return None
