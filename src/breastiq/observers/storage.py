"""The file of a saved observer: a versioned JSON description, in an NPZ archive if it has arrays too.

The description holds the `observer`'s settings with their `kind`, its `name`, and what training found.
"""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.arrays import arrays_from
from breastiq.base.errors import InputError, check_format_version, if_damaged
from breastiq.base.files import atomic_writer, read_stored, write_text

FORMAT_VERSION = 2
MAX_OBSERVER_BYTES = 1_000_000_000
PHANTOM = "phantom"
"""The kind that is saved untrained, since it trains on the scans of each study."""
_CURE = "Save one with `observe --save` or `phantom design`."


def write_observer(path: Path | str, description: dict[str, Any], **arrays: Any) -> None:
    values = {"format_version": FORMAT_VERSION, **description}
    if not arrays:
        write_text(Path(path), json.dumps(values, indent=2) + "\n")
        return
    with atomic_writer(Path(path)) as file:
        np.savez(file, description=json.dumps(values), **arrays)


def read_observer(path: Path | str, *, phantom: bool) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The description, in today's version, and the arrays. `phantom` says which kind the caller can use."""
    path = Path(path)
    if zipfile.is_zipfile(path):
        values, arrays = _unpacked(path)
    else:
        values, arrays = read_stored(path, FORMAT_VERSION, what="a saved observer", cure=_CURE), {}
    if values.pop("format_version") == 1 and not arrays:
        # Version 1 kept a phantom observer's settings at the top.
        values = {"name": values.pop("name", "default"), "observer": {"kind": PHANTOM, **values}}
    if not isinstance(values.get("observer"), dict):
        raise InputError(f"not a saved observer. {_CURE}", file=path.name)
    if (values["observer"].get("kind") == PHANTOM) != phantom:
        uses = ["is a template for regions of one shape", "trains on a phantom's scans"]
        commands = ["`observe --load`", "`phantom score --observer`"]
        raise InputError(
            f"this observer {uses[not phantom]}. Give it to {commands[not phantom]}.", file=path.name
        )
    return values, arrays


def _unpacked(path: Path) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    with (
        if_damaged(f"not a saved observer, or damaged. {_CURE}", file=path.name),
        zipfile.ZipFile(path) as npz,
    ):
        if sum(entry.file_size for entry in npz.infolist()) > MAX_OBSERVER_BYTES:
            raise InputError(f"over {MAX_OBSERVER_BYTES:,} bytes, too large for an observer.", file=path.name)
        arrays = arrays_from(npz)
        values = json.loads(str(arrays["description"]))
        check_format_version(path.name, values.get("format_version"), FORMAT_VERSION)
        return values, {name: np.asarray(arrays[name], np.float64) for name in ("template", "channels")}
