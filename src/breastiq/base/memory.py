"""Refusing work that cannot fit in memory."""

import sys

from breastiq.base.errors import InputError

_SURE_TO_FIT_BYTES = 500_000_000


def memory_bytes() -> int:
    """The machine's memory, or what `ulimit -v` allows the process, if that is less."""
    import psutil

    total: int = psutil.virtual_memory().total
    if sys.platform == "linux" and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        return int(min(total, cap))
    return total


def require_memory(needed: float, what: str, cure: str) -> None:
    if needed > _SURE_TO_FIT_BYTES and needed > (available := memory_bytes()):
        raise InputError(
            f"{what} would take {needed / 1e9:,.1f} GB of memory, "
            f"and this machine has {available / 1e9:,.1f} GB. {cure}"
        )
