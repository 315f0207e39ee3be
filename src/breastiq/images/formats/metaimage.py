"""MetaImage: an MHA file, or an MHD header beside its data."""

import math
import re
import zlib
from pathlib import PureWindowsPath

from breastiq.base.errors import InputError
from breastiq.images.arrays import StoredArray, check_length, raw_array
from breastiq.images.formats import itk
from breastiq.images.formats.plain import plain_file, spacing_facts
from breastiq.images.image_file import ImageFile
from breastiq.images.limits import MAX_READ_BYTES, check_count, check_packing
from breastiq.images.sources import Source

HEADER_BYTES = 1 << 18
FIELDS = ("DimSize", "ElementSpacing", "ElementSize", "ElementNumberOfChannels", "ElementType")
# The header's last line.
DATA_FILE = re.compile(rb"^\s*ElementDataFile[ \t=:]+(.*)\n?", re.MULTILINE)


def scan(source: Source) -> list[ImageFile]:
    if not (last := DATA_FILE.search(head := source.read(0, HEADER_BYTES))):
        raise ValueError("no ElementDataFile line")
    header, name = head[: last.start()], last[1].strip().decode(errors="surrogateescape")

    def says(key: str, value: str = "[Tt1]") -> re.Match[bytes] | None:
        return re.search(rf"^\s*{key}[ \t=:]+({value})".encode(), header, re.MULTILINE)

    if says("BinaryData", "[Ff0]") or says("ElementS(pacing|ize)", ".*,"):
        raise InputError("holds values as text, or decimal commas. Save it again with ITK.", file=source.name)
    # ITK crashes on some damaged headers, so it sees only the fields that are needed, of a sane length.
    if not (axes := says("NDims", r"[1-5]\s")):
        raise ValueError("its NDims is not 1 to 5")
    fields = [axes, *(says(key, ".{0,200}") for key in FIELDS)]
    lines = [field[0].strip() for field in fields if field]
    found = itk.describe(source.name, "image.mhd", b"\n".join([*lines, b"ElementDataFile = data\n"]))
    dtype = found.dtype.newbyteorder(">" if says(r"\w+ByteOrderMSB") else "<")
    size, deflated = math.prod(found.shape) * dtype.itemsize, bool(says("CompressedData"))
    data, offset = (source, last.end()) if name.upper() == "LOCAL" else (_neighbour(source, name), 0)
    skip = int(skipped[1]) if (skipped := says("HeaderSize", r"-?\d+")) else 0
    if not offset and (deflated or f"{data.path}".endswith(".gz")) and data.read(0, 2) == b"\x1f\x8b":
        data, deflated = data.gunzipped(size + HEADER_BYTES), False
    if deflated:
        check_packing(source.name, packed=data.size, unpacked=size)
    else:
        check_length(data, offset + max(skip, 0), found.shape, dtype)
        if data.size - offset > size + len("\r\n") and not skip and (offset or not data.packed):
            raise ValueError("it holds more values than its DimSize and ElementType call for")

    def load() -> StoredArray:
        whole = data.unpacked()
        if deflated:
            check_count(source.name, size, MAX_READ_BYTES, "bytes at once")
            values = (stream := zlib.decompressobj()).decompress(whole.read(offset, whole.size), size + 1)
            if not stream.eof:
                raise ValueError("its compressed values do not end with the image")
            return raw_array(source.holding(values), 0, found.shape, dtype)
        return raw_array(whole, offset + skip if skip >= 0 else max(whole.size - size, 0), found.shape, dtype)

    facts = spacing_facts(found.xyz_mm, "ElementSpacing")
    return [plain_file(source, "MetaImage", found.shape, load, **facts)]


def _neighbour(source: Source, name: str) -> Source:
    """Only a neighbour is read, so that a header cannot point at other files on the machine.

    It may have been gzipped since the header was written, as VICTRE's phantoms are.
    """
    for ending in ("", ".gz"):
        path = source.path and source.path.with_name((PureWindowsPath(name).name or "data") + ending)
        if path and path.is_file():
            return Source.of_file(path, source.name)
    raise InputError(
        "its data file is not beside it. Put the two in one folder, outside any archive, or save one "
        ".mha file.",
        file=source.name,
    )
