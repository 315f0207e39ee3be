"""Settings of the whole process, which the command may make and the library may not."""

import _thread
import atexit
import gc
import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

INTERRUPTED = 130


def tune_memory() -> None:
    # What libraries load never dies. Sweeping it, on the way and at the exit, is a tenth of a small job.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
    # Having seen a block this large freed, glibc reuses smaller ones instead of mapping fresh pages for each.
    bytes(30_000_000)


@contextmanager
def own_process() -> Iterator[None]:
    tune_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows cannot hold every letter of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    try:
        yield
    except Exception:
        if sys.unraisablehook is not _after_interrupt:
            raise
        sys.exit(INTERRUPTED)  # An import or the compiler has turned Ctrl-C into an error of its own.


def _interrupt(*_: object) -> None:
    sys.unraisablehook = _after_interrupt
    raise KeyboardInterrupt


def _after_interrupt(lost: Any) -> None:
    """Repeat a Ctrl-C that a callback of the compiler has swallowed, and hush the half-made objects."""
    if lost.exc_type is KeyboardInterrupt:
        again = threading.Timer(0.05, _thread.interrupt_main)
        again.daemon = True
        again.start()
