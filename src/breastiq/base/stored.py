"""Reading the versioned JSON files that breastiq has written."""

import json
from pathlib import Path
from typing import Any

from breastiq.base.errors import InputError, check_format_version

MAX_STORED_BYTES = 200_000_000


def read_stored(path: Path, newest: int, *, what: str, cure: str) -> dict[str, Any]:
    """The fields of a file that should be `what`, with a `format_version` of at most `newest`."""
    if path.stat().st_size > MAX_STORED_BYTES:
        raise InputError(f"{path}: over {MAX_STORED_BYTES:,} bytes, so not {what}. {cure}")
    try:
        fields = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{path}: not valid JSON, so not {what}. {cure}") from None
    if "format_version" not in fields:
        raise InputError(f"{path}: no format version, so not {what}. {cure}")
    check_format_version(path, fields["format_version"], newest)
    return fields
