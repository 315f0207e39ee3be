"""TIFF: one page, or a stack of pages. Only ImageJ's calibration is taken as the spacing."""

import logging
import math
import struct
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

from breastiq.base.errors import InputError
from breastiq.images.arrays import StoredArray, check_length, plane_array, raw_array, slices_of
from breastiq.images.codecs import as_grey
from breastiq.images.formats.plain import plain_file, spacing_facts, upright, upright_shape
from breastiq.images.image_file import ImageFile
from breastiq.images.limits import MAX_READ_BYTES, check_count, check_plane
from breastiq.images.problems import truncated
from breastiq.images.sources import Source

UNIT_MM = {"nm": 1e-6, "mm": 1.0, "millimeter": 1.0, "cm": 10.0, "m": 1e3, "meter": 1e3, "inch": 25.4}
UNIT_MM |= dict.fromkeys(("um", "micron", "microns", "\\u00b5m", "\u00b5m", "\u03bcm"), 1e-3)
LOSSLESS = ("NONE", "LZW", "DEFLATE", "ADOBE_DEFLATE", "PACKBITS", "LZMA", "ZSTD", "PNG", "CCITT")
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE = 0, 1, 2, 3
JPEG = 7  # Its decoder turns YCbCr into RGB.

# A damaged file gets one message, ours. Without a handler, tifffile's log would be printed too.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def scan(source: Source) -> list[ImageFile]:
    unpacked = source.unpacked()
    with unpacked.open() as file, tifffile.TiffFile(file, name="image") as tiff:
        series = _whole_series(unpacked, tiff)
        first, page = series[0], series[0].keyframe
        orientation, palette = page.tags.valueof("Orientation", 1), _palette(tiff, page)
        # tifffile stores a stack of three or four regions as one page's separate samples.
        colour = page.axes.endswith("S") and page.samplesperpixel <= 4
        shape, page_shape = (
            one.shape[:-1] if colour and one.axes[-1] == "S" else one.shape for one in (first, page)
        )
        dtype, pages = np.dtype(tiff.byteorder + first.dtype.char), []
        offset = None if len(series) > 1 or colour else first.dataoffset
        if offset is None:
            pages = _pages(source, series)
            if len(series) > 1 or shape[-2:] != page_shape[-2:]:
                shape = (len(pages), *page_shape)[len(pages) == 1 :]
            if math.prod(shape) != len(pages) * math.prod(page_shape):
                raise truncated(source.name, "some of its pages are missing")
        else:
            check_length(unpacked, offset, shape, dtype)
        facts: dict[str, Any] = _imagej_spacing(tiff, orientation) | {
            "bits": page.bitspersample if palette is None else 8 * palette.itemsize,
            "inverted": page.photometric == WHITE_IS_ZERO,
            "lossy": _is_lossy(unpacked, page),
        }

    def load() -> StoredArray:
        whole = source.unpacked()
        if offset is not None and palette is None and orientation == 1:
            return raw_array(whole, offset, shape, dtype)

        def read_plane(number: int, rows: range) -> NDArray[Any]:
            if offset is None:
                index, plane = divmod(number, math.prod(page_shape[:-2]))
                values = _read_page(whole, pages[index])
                values = (as_grey(source.name, values) if colour else values).reshape(-1, *shape[-2:])[plane]
            else:
                planes = raw_array(whole, offset, (math.prod(shape[:-2]), *shape[-2:]), dtype)
                values = planes.read(range(number, number + 1))[0]
            values = values if palette is None else as_grey(source.name, palette.take(values, axis=0))
            return upright(values, orientation)[slices_of([rows])]

        return plane_array(source.name, shown, dtype if palette is None else palette.dtype, read_plane)

    shown = upright_shape(shape, orientation)
    return [plain_file(source, "TIFF", shown, load, **facts)]


def _whole_series(source: Source, tiff: Any) -> list[Any]:
    page = tiff.pages.first
    check_plane(source.name, (page.imagedepth * page.imagelength, page.imagewidth))
    if page.photometric not in (WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE) and page.compression != JPEG:
        raise InputError("a colour picture. Export it in grey levels.", file=source.name)
    _check_chain(source, tiff)
    series = [one for one in tiff.series if not one.keyframe.is_reduced] or tiff.series
    if len({(one.keyframe.shape, one.dtype) for one in series}) > 1:
        raise InputError("its pages differ in shape or type. Save pages of one kind.", file=source.name)
    return series


def _check_chain(source: Source, tiff: Any) -> None:
    """tifffile follows a circle of pages for ever, and of a broken chain gives those before the break."""
    form, file, offset, seen = tiff.tiff, tiff.filehandle, tiff.pages.first.offset, set()

    def number(at: int, layout: str) -> int:
        if offset in seen or at + (size := struct.calcsize(layout)) > source.size:
            raise truncated(source.name, "some of its pages are missing")
        file.seek(at)
        return int(struct.unpack(layout, file.read(size))[0])

    while offset:
        end = offset + form.tagnosize + number(offset, form.tagnoformat) * form.tagsize
        following = number(end, form.offsetformat)
        seen.add(offset)
        offset = following
    if len(seen) != len(tiff.pages):
        raise truncated(source.name, "some of its pages are missing")


def _pages(source: Source, series: list[Any]) -> list[int]:
    """Where each page's directory starts."""
    pages = [page for one in series for page in one.pages]
    if any(
        page is None or max(np.add(page.dataoffsets, page.databytecounts)) > source.size for page in pages
    ):
        raise truncated(source.name)
    return [page.offset for page in pages]


def _read_page(source: Source, offset: int) -> NDArray[Any]:
    with source.open() as file, tifffile.TiffFile(file, name="image") as tiff:
        tiff.filehandle.seek(offset)
        page = tifffile.TiffPage(tiff, index=0)
        check_count(source.name, page.nbytes, MAX_READ_BYTES, "bytes at once")
        if page.is_tiled:  # A tile is unpacked whole, however little of it lies in the page.
            check_plane(source.name, (page.tiledepth * page.tilelength, page.tilewidth))
        if len(page.dataoffsets) < math.prod(page.chunked) or not all(page.databytecounts):
            raise truncated(source.name, "parts of a page are missing")
        return page.asarray(maxworkers=1)


def _palette(tiff: Any, page: Any) -> NDArray[Any] | None:
    """(index, sample) levels. ImageJ's false colours are for display, over the values that were measured."""
    if page.photometric != PALETTE or (tiff.is_imagej and (page.colormap != page.colormap[0]).any()):
        return None
    levels = page.colormap.T
    eight_bits = not (levels % 257).any() or not (levels % 256).any()
    return (levels >> 8).astype(np.uint8) if eight_bits else levels


def _is_lossy(source: Source, page: Any) -> bool:
    """JPEG 2000 and JPEG XL may be either, and do not say. Loss shows as fewer bytes than the values need."""
    method = tifffile.COMPRESSION(page.compression).name
    if "2000" not in method and "XL" not in method and "JP2" not in method:
        return not method.startswith(LOSSLESS)
    size, offset = max(zip(page.databytecounts, page.dataoffsets, strict=True))
    values = tifffile.TIFF.DECOMPRESSORS[page.compression](source.read(offset, size))
    return size < 0.9 * len(imagecodecs.jpegxl_encode(values, lossless=True))


def _imagej_spacing(tiff: Any, orientation: int) -> dict[str, Any]:
    """ImageJ leaves out a unit that is the same as x's, and a distance of 1 between planes."""
    metadata, resolution = tiff.imagej_metadata or {}, tiff.pages.first.resolution
    units = (metadata.get(f"{axis}unit", metadata.get("unit")) for axis in "xyz")
    x, y, z = (UNIT_MM.get(str(unit).lower(), 0.0) for unit in units)
    if not all(resolution):
        return {}
    planes = float(metadata.get("spacing", metadata.get("slices", 1) > 1))
    across = upright_shape((x / resolution[0], y / resolution[1]), orientation)
    return spacing_facts([*across, z * planes], "ImageJ calibration")
