"""Progress of long jobs. The library only announces it; the command line shows it."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

Item = TypeVar("Item")
Listener: TypeAlias = Callable[[str, int, int | None], None]

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


@contextmanager
def listen(listener: Listener) -> Iterator[None]:
    """Call `listener(step, done, total)` as jobs started on this thread advance."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def quietly() -> AbstractContextManager[None]:
    """Keep the steps within one item from hiding the progress of the whole."""
    return listen(lambda *_: None)


def announce(step: str, done: int = 0, total: int | None = None) -> None:
    if listener := _listener.get():
        listener(step, done, total)


def track(items: Iterable[Item], step: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, announcing each one as done."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    announce(step, 0, total)
    for done, item in enumerate(items, start=1):
        yield item
        announce(step, done, total)
