import struct
import tracemalloc
import zipfile
import zlib

import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
from pydicom import uid
from scipy.io import savemat
from support.dicom_files import BTO, dicom, item, noise, slices

from breastiq import InputError
from breastiq.images import archives, open_volume, read_header


def huge_dicom(path):
    dicom(path, Rows=65535, Columns=65535)


def many_frames(path):
    dicom(path, noise(2, 4, 4), BTO, NumberOfFrames=2_000_000_000)


def frames_that_are_not_there(path):
    dicom(path, noise(2, 4, 4), BTO, Rows=4000, Columns=4000, NumberOfFrames=5000)


def huge_element(path):
    data = dicom(path).read_bytes()
    at = data.index(b"\x10\x00\x10\x00PN")
    path.write_bytes(data[:at] + b"\x09\x00\x10\x10OB\x00\x00\xf0\xff\xff\xff" + data[at:])


def deflated_bomb(path):
    data = dicom(path, syntax=uid.DeflatedExplicitVRLittleEndian).read_bytes()
    packer = zlib.compressobj(wbits=-15)
    megabyte = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    path.write_bytes(data[: 144 + int.from_bytes(data[140:144], "little")] + megabyte * 600)


def huge_stream(path):
    stream = bytearray(imagecodecs.jpeg2k_encode(noise(12, 10), codecformat="J2K"))
    struct.pack_into(">II", stream, 8, 60000, 60000)
    dicom(path, syntax=uid.JPEG2000, frames=[bytes(stream)])


def huge_png(path):
    data = bytearray(imagecodecs.png_encode(noise(4, 4)))
    struct.pack_into(">II", data, 16, 100_000, 100_000)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    path.write_bytes(data)


def huge_tiff(path):
    tifffile.imwrite(path, noise(4, 4), compression="zlib", metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[tag].overwrite(100_000)


def huge_tile(path):
    tifffile.imwrite(path, noise(4, 4), compression="zlib", tile=(16, 16), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["TileWidth"].overwrite(2**26)


def huge_npy(path):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"shape": (9000,) * 3, "descr": "<f8", "fortran_order": False}
        )


def huge_npy_header(path):
    path.write_bytes(b"\x93NUMPY\x02\x00\xff\xff\xff\x7f" + bytes(200))


def unwritten_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", (5000, 4000, 4000), "f4", chunks=True)[0, 0, 0] = 1


def huge_metaimage(path):
    pytest.importorskip("SimpleITK")  # Its first import takes memory of its own.
    fields = "NDims = 3\nDimSize = 5000 5000 100\nElementType = MET_FLOAT\nCompressedData = True\n"
    path.write_text(f"{fields}ElementDataFile = LOCAL\nxxxx")


def zip_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.dcm", bytes(1_000_000))
        archive.filelist[0].file_size = 4_000_000_000


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (huge_dicom, "limit"),
        (many_frames, "limit"),
        (frames_that_are_not_there, "truncated"),
        (huge_element, "truncated"),
        (huge_stream, "claim .60000"),
        (deflated_bomb, "limit"),
        (huge_png, "limit"),
        (huge_tiff, "limit"),
        (huge_tile, "limit"),
        (huge_npy, "limit"),
        (huge_npy_header, "damaged"),
        (unwritten_hdf5, "limit"),
        (huge_metaimage, "limit"),
        (zip_bomb, "limit"),
    ],
)
def test_a_huge_claim_is_refused_without_setting_memory_aside(tmp_path, make, cause):
    make(tmp_path / "big")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"^big: .*{cause}"):
            open_volume(tmp_path / "big", 0.1).read()
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_too_many_members_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_ARCHIVE_MEMBERS", 3)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in "abcd":
            archive.writestr(name, "")
    with pytest.raises(InputError, match=r"a\.zip.*4 files.*limit of 3"):
        open_volume(tmp_path / "a.zip")


def test_a_header_cannot_point_outside_its_folder(tmp_path):
    (tmp_path / "private.raw").write_bytes(bytes(16))
    (tmp_path / "in").mkdir()
    fields = "NDims = 2\nDimSize = 4 4\nElementType = MET_UCHAR\nElementDataFile = ../private.raw\n"
    (tmp_path / "in" / "a.mhd").write_text(fields)
    with pytest.raises(InputError, match="not beside it"):
        open_volume(tmp_path / "in", 0.1)


def test_a_circle_of_pages_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", noise(2, 8, 6), compression="zlib", metadata=None)
    with tifffile.TiffFile(path) as tiff:
        first, link = tiff.pages.first.offset, tiff.pages.next_page_offset
    struct.pack_into("<I", data := bytearray(path.read_bytes()), link, first)
    path.write_bytes(data)
    with pytest.raises(InputError, match="pages are missing"):
        open_volume(path, 0.1)


@pytest.mark.parametrize("axes", ["-5", "0", "4000"])
def test_a_metaimage_with_an_impossible_number_of_axes_is_refused(tmp_path, axes):
    fields = f"NDims = {axes}\nDimSize = 2 2\nElementType = MET_UCHAR\nElementDataFile = LOCAL\nabcd"
    (tmp_path / "a.mha").write_text(fields)
    with pytest.raises(InputError, match="NDims"):
        open_volume(tmp_path / "a.mha", 0.1)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("at", "value"), [(56, 0), (56, 200), (63, 127)])
def test_a_mat_file_with_a_damaged_type_or_length_is_refused(tmp_path, at, value, packed):
    savemat(path := tmp_path / "a.mat", {"a": noise(3, 8, 6)})
    head, body = path.read_bytes()[:128], bytearray(path.read_bytes()[128:])
    body[at] = value
    stream = zlib.compress(body)
    path.write_bytes(head + (struct.pack("<2I", 15, len(stream)) + stream if packed else body))
    with pytest.raises(InputError, match=r"a\.mat: the file is damaged"):
        open_volume(path, 0.1).read()


def test_slices_that_only_their_names_can_order(tmp_path):
    values, bare = noise(3, 4, 4), {"ImagePositionPatient": None, "InstanceNumber": None}
    assert (open_volume(slices(tmp_path, values, **bare)).read() == values).all()
    for file, name in zip(sorted(tmp_path.iterdir()), ("1.2.907", "1.2.13", "1.2.150"), strict=True):
        file.rename(tmp_path / name)
    with pytest.raises(InputError, match="do not count up"):
        open_volume(tmp_path)


def test_a_display_table_of_impossible_depth_is_ignored(tmp_path):
    (table := item(LUTDescriptor=[4, 0, 60_000])).add_new("LUTData", "OW", bytes(8))
    header = read_header(dicom(tmp_path / "a.dcm", VOILUTSequence=[table]))
    assert header.voi_table is None and "VOILUTSequence is malformed" in header.notes[0]
