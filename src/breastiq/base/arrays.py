"""Reading small NPY and NPZ files whole. Damage raises any kind of error, so use `if_damaged`."""

import io
import math
import sys
import zipfile
from typing import Any

from numpy.lib import format as npy_format
from numpy.typing import NDArray


def array_from(data: bytes) -> NDArray[Any]:
    """The array in an NPY file's bytes. Pickles are never loaded."""
    file = io.BytesIO(data)
    first = npy_format.read_magic(file) == (1, 0)
    shape, _, dtype = (npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0)(file)
    # NumPy sets aside whatever the header claims, and takes any four bytes for a character.
    if min(shape, default=0) < 0 or math.prod(shape) * max(dtype.itemsize, 1) > len(data) - file.tell():
        raise ValueError("an array is shorter than its header says")
    file.seek(0)
    array: NDArray[Any] = npy_format.read_array(file, allow_pickle=False)
    if dtype.kind not in "biufSUM":
        raise ValueError("an array holds no real numbers, text or dates")
    if dtype.kind == "U" and (array.ravel().view(f"{dtype.byteorder}u4") > sys.maxunicode).any():
        raise ValueError("an array's text is not Unicode")
    return array


def arrays_from(archive: zipfile.ZipFile) -> dict[str, NDArray[Any]]:
    """The arrays in an NPZ file, by name."""
    return {name.removesuffix(".npy"): array_from(archive.read(name)) for name in archive.namelist()}
