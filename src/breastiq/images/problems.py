"""How a file's faults reach the user."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError
from breastiq.base.frozen import Frozen


class NotAnImageError(InputError):
    """A sound file that holds no image, such as a report."""


class Skipped(Frozen):
    """A file that gave no image. `damaged` is False for one that was never meant to hold any."""

    file: str
    reason: str
    damaged: bool = True

    @classmethod
    def because(cls, file: str, error: InputError) -> Self:
        reason = error.reason if error.file == file else str(error)
        return cls(file=file, reason=reason, damaged=not isinstance(error, NotAnImageError))


def by_note(notes: Iterable[tuple[str, str]]) -> list[str]:
    """From (file, note) pairs, one line for each note, however many files have it."""
    files = defaultdict(list)
    for file, note in notes:
        files[note].append(file)
    return [
        f"{names[0]}{f' and {len(names) - 1} more' if len(names) > 1 else ''}: {note}"
        for note, names in files.items()
    ]


def truncated(name: str, detail: str = "it ends before its pixels do") -> InputError:
    return InputError(f"the file is truncated: {detail}. Copy or export it again.", file=name)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the file in whatever goes wrong. Decoders raise every kind of error on damaged bytes."""
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise InputError(
            "does not fit in memory. Use a part of it, or free some memory.", file=name
        ) from None
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{error.strerror}. Check the path and its permissions.", file=name) from error
        cause = str(error).partition("\n")[0][:100] or type(error).__name__
        raise InputError(
            f"the file is damaged or truncated ({cause}). Copy or export it again.", file=name
        ) from error


def check_finite(name: str, values: NDArray[Any]) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        what = "NaN" if np.isnan(values).any() else "infinite"
        raise InputError(
            f"holds {what} pixels. Replace them, or leave out the images that hold them.", file=name
        )
