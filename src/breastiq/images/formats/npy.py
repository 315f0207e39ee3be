"""NumPy's NPY and NPZ. Pickled arrays are never loaded."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from breastiq.images.archives import archive_members
from breastiq.images.arrays import StoredArray, check_length, pixel_dtype, raw_array
from breastiq.images.formats.plain import is_image, named_arrays, plain_file
from breastiq.images.image_file import ImageFile
from breastiq.images.sources import Source

HEADER_BYTES = 16_000


def scan(source: Source) -> list[ImageFile]:
    if source.read(0, 2) != b"PK":
        return [_array_file(source, "NPY", None)]
    files = []
    for member in archive_members(source, ""):
        if member.name.endswith(".npy"):
            shape, _, dtype, _ = _header(member)
            if is_image(shape) and dtype.kind in "buifc":
                named = replace(member, name=source.name, folder=source.folder)
                files.append(_array_file(named, "NPZ", member.name.removesuffix(".npy")))
    return named_arrays(source, files)


def _header(source: Source) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    with io.BytesIO(source.read(0, HEADER_BYTES)) as file:  # NumPy believes a damaged length.
        first = npy_format.read_magic(file) == (1, 0)
        read = npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0
        return *read(file), file.tell()


def _array_file(source: Source, format_name: str, variable: str | None) -> ImageFile:
    shape, column_major, dtype, offset = _header(source)

    def load() -> StoredArray:
        if column_major:
            return raw_array(source, offset, shape[::-1], dtype).reversed()
        return raw_array(source, offset, shape, dtype)

    file = plain_file(source, format_name, shape, load, variable=variable)
    check_length(source, offset, shape, pixel_dtype(source.name, dtype))
    return file
