"""MATLAB's MAT files of versions 5 to 7. A variable is read whole."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.io.matlab import loadmat, varmats_from_mat, whosmat

from breastiq.images.arrays import StoredArray, memory_array
from breastiq.images.formats.plain import is_image, named_arrays, plain_file
from breastiq.images.image_file import ImageFile
from breastiq.images.limits import MAX_READ_BYTES, check_count, check_packing
from breastiq.images.sources import IN_MEMORY_BYTES, Source

CLASSES = {"logical": "uint8", "single": "float32", "double": "float64"}
CLASSES |= {name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")}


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
    with _opened(source, size) as file:
        values = loadmat(file, variable_names=[variable])[variable]
    return replace(memory_array(source.name, values), dtype=np.dtype(dtype))
