"""Starting and stopping the parts of the node."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, BinaryIO

from fastapi import FastAPI

from breastiq.base.errors import InputError, spell
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, Keywords, Option
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.base.swap import locked
from breastiq.server.hosting import EXPOSED_WARNING, Site, listen, run
from breastiq.server.node.access import link_with, load_token, protect
from breastiq.server.node.analyst import Analyst
from breastiq.server.node.app import node_app
from breastiq.server.node.gaps import Gap, GapLog
from breastiq.server.node.receiver import receiving
from breastiq.server.node.schema import Database
from breastiq.server.node.settings import NodeSettings
from breastiq.server.node.spool import Spool
from breastiq.server.node.store import NodeStore
from breastiq.server.node.watcher import Watcher


@dataclass(frozen=True)
class Node:
    """A node that is receiving and analysing. Its page is `app`, still to be served on `site`."""

    app: FastAPI
    site: Site
    dicom_port: int | None
    token_file: Path
    token: str


class NodeAddress(Result):
    """Where a running node is reached. `link` opens its page, and is as secret as the token."""

    link: str | None
    url: str
    ae_title: str
    dicom_port: int | None
    token_file: str

    def summary(self) -> list[Row]:
        return [self.model_dump(exclude=set(Result.model_fields))]


@job(report=False)
def serve_node(
    settings: Annotated[NodeSettings, Keywords()] = DEFAULTS,
    *,
    dicom: Annotated[bool, Option("Receive images by DICOM.", group="Receiving")] = True,
    ready: Callable[[NodeAddress], object] = print,
) -> None:
    """Receive mammograms, and show each view's blur verdict live. This is advice, not a medical device.

    In Python it calls `ready` once it listens, and runs until that or Ctrl-C raises.

    >>> import sys
    >>> serve_node(data="node", port=0, dicom_port=0, ready=lambda node: sys.exit(node.ae_title))
    Traceback (most recent call last):
    SystemExit: BREASTIQ
    """
    with open_node(settings if dicom else settings.model_copy(update={"dicom_port": None})) as node:
        ready(
            NodeAddress(
                url=node.site.url,
                link=None if settings.require_token else link_with(node.token, node.site.url),
                ae_title=settings.ae_title,
                dicom_port=node.dicom_port,
                token_file=str(node.token_file),
                warnings=(EXPOSED_WARNING,) * node.site.exposed,
            )
        )
        run(node.app, node.site)


@contextmanager
def open_node(settings: NodeSettings) -> Iterator[Node]:
    if settings.dicom_port is None and settings.watch is None:
        raise InputError(
            f"Without a DICOM port there is no source of images. Give a folder to {spell('watch')}.",
            setting="watch",
        )
    with ExitStack() as stack:
        site = stack.enter_context(listen(settings.host, settings.port, settings.names))
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        stack.enter_context(_alone_in(settings.data))
        database = Database(settings.data / "node.sqlite")
        store, gaps = NodeStore(database, settings.blur, settings.model), GapLog(database)
        spool = Spool(settings.data / "spool", keep=settings.keep_images, room_by=settings.room_by)
        app, token_file = node_app(database, store, spool, gaps), settings.data / "token"
        protect(app, token := load_token(token_file))
        port = settings.dicom_port
        if port is not None:
            listener = receiving(
                spool,
                gaps,
                host=settings.dicom_host,
                port=port,
                title=settings.ae_title,
                senders=settings.senders,
            )
            port = stack.enter_context(listener)
        if settings.watch:
            stack.enter_context(_in_background(Watcher(settings.watch, spool, store, gaps).run))
        stack.enter_context(_in_background(Analyst(spool, store, gaps, settings).run))
        if not database.new:
            gaps.note(Gap("missed", "the node was not running"))
        yield Node(app, site, port, token_file, token)


def _alone_in(folder: Path) -> BinaryIO:
    """Two nodes would take each other's images."""
    (folder / "lock").touch(mode=0o600)
    with suppress(BlockingIOError):
        if lock := locked(folder / "lock"):
            return lock
    raise InputError(
        f"Another node is using {folder}. Stop it, or choose another {spell('data')}.", setting="data"
    )


@contextmanager
def _in_background(work: Callable[[threading.Event], None]) -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=work, args=(stop,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
