"""MATLAB's MAT files of versions 5 to 7. A variable is read whole."""

import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.io.matlab import loadmat, varmats_from_mat, whosmat

from breastiq.images.arrays import StoredArray, memory_array, pixel_dtype
from breastiq.images.formats.plain import is_image, named_arrays, plain_file
from breastiq.images.image_file import ImageFile
from breastiq.images.limits import MAX_READ_BYTES, check_count, check_packing
from breastiq.images.sources import IN_MEMORY_BYTES, Source

CLASSES = {"logical": "uint8", "single": "float32", "double": "float64"}
CLASSES |= {name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")}

# From MathWorks' "MAT-File Format".
NUMBER_TYPES, DENSE_CLASSES, COMPRESSED, COMPLEX = (*range(1, 8), 9, 12, 13), range(6, 16), 15, 0x800
HEAD_BYTES = 4096


def scan(source: Source) -> list[ImageFile]:
    source = source.unpacked()
    files = [
        plain_file(source, "MAT", shape, partial(_load, source, name, shape, CLASSES[kind]), variable=name)
        for name, shape, kind in _variables(source)
        if kind in CLASSES and is_image(shape)
    ]
    return named_arrays(source, files)


@contextmanager
def _opened(source: Source, size: int = 0) -> Iterator[Any]:
    """To read `size` bytes of values. SciPy asks for as much memory as a damaged length claims."""
    try:
        with source.open() as file:
            yield file
    except MemoryError:
        if size > IN_MEMORY_BYTES:
            raise
        raise ValueError("one of its lengths is wrong") from None


def _variables(source: Source) -> list[tuple[str, tuple[int, ...], str]]:
    """The name, shape and class of each."""
    with _opened(source) as file:
        try:
            return whosmat(file)
        except TypeError:  # It cannot list a file with a string, table or other object, which has no name.
            check_count(source.name, source.size, MAX_READ_BYTES, "bytes at once")
            return [whosmat(part)[0] for name, part in varmats_from_mat(file) if name != "None"]


def _load(source: Source, variable: str, shape: tuple[int, ...], dtype: str) -> StoredArray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    check_count(source.name, size, MAX_READ_BYTES, "bytes at once")
    # MATLAB stores whole numbers in the smallest type that holds them, whatever their class.
    check_packing(source.name, packed=source.size, unpacked=math.prod(shape))
    _check_type(source, variable)
    with _opened(source, size) as file:
        values = loadmat(file, variable_names=[variable])[variable]
    return replace(memory_array(source.name, values), dtype=np.dtype(dtype))


def _check_type(source: Source, variable: str) -> None:
    """SciPy crashes the process if the code for the type of a variable's values is damaged."""
    order, start = "<" if source.read(126, 2) == b"IM" else ">", 128
    while start < source.size:
        kind, size = struct.unpack_from(f"{order}2I", head := source.read(start, HEAD_BYTES))
        head = zlib.decompressobj().decompress(head[8:], HEAD_BYTES) if kind == COMPRESSED else head
        (_, flags), _, (_, name), (code, _) = _parts(head, order)
        if name.decode("latin1") == variable:
            (bits,) = struct.unpack_from(f"{order}I", flags)
            pixel_dtype(source.name, complex if bits & COMPLEX else float)
            if bits & 0xFF in DENSE_CLASSES and code in NUMBER_TYPES:
                return
            break
        start += 8 + size
    raise ValueError(f"{variable} is no full array of numbers")


def _parts(head: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    """The type and bytes of a variable's flags, shape, name and values. A short part shares its tag."""
    at = 8
    for _ in range(4):
        code, size = struct.unpack(f"{order}2I", head[at : at + 8].ljust(8, b"\0"))
        short = code >> 16
        yield code & 0xFFFF, head[at + 4 : at + 4 + short] if short else head[at + 8 : at + 8 + size]
        at += 8 if short else 8 + size + -size % 8
