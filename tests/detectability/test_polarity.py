"""What an image is comes from its header, and not from its look."""

import imageio.v3 as iio
import numpy as np
import pytest
from pydicom import uid
from support.dicom_files import CAPTURE, PROCESSED, RAW, dicom

from breastiq.base.errors import InputError
from breastiq.detectability import insert_lesions, measure_spectrum, observe
from breastiq.detectability.insert.job import InsertSettings

Y, X = np.indices((700, 520)) * 0.2
BREAST = np.hypot((Y - 70) / 50, X / 70) < 1
WHITE = 4095


def tissue(seed=0):
    return (np.random.default_rng(seed).normal(1500 + 3 * Y, 60) * BREAST).astype(np.uint16)


def view(path, values, sop_class=PROCESSED, *, inverted=False, **facts):
    facts = {"ImagerPixelSpacing": [0.2, 0.2], "StudyInstanceUID": uid.generate_uid(), **facts}
    facts["PhotometricInterpretation"] = "MONOCHROME1" if inverted else "MONOCHROME2"
    return dicom(path, WHITE - values if inverted else values, sop_class, **facts)


def insert(path, **options):
    return insert_lesions(path, InsertSettings(**{"diameter_mm": 3, "contrast": 0.1, **options}))


def depth(path, **options):
    """The lesion at its centre, in the image's own values."""
    return insert(path, keep_values=True, **options).regions.signal[22, 22]


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("sop_class", [PROCESSED, CAPTURE, uid.DigitalXRayImageStorageForPresentation])
@pytest.mark.parametrize("frame", [0, 150])
def test_a_lesion_is_dense_whatever_the_polarity_class_or_frame(tmp_path, inverted, sop_class, frame):
    values = np.pad(tissue(), ((frame, frame), (0, frame)), constant_values=WHITE)
    path = view(tmp_path / "a", values, sop_class, inverted=inverted, Modality=None)
    assert depth(path) == pytest.approx((-171 if inverted else 171), rel=0.02)


def test_without_air_the_scale_ends_where_the_values_do(tmp_path):
    path = view(tmp_path / "a", tissue()[250:450, :200], inverted=True, BitsStored=16)
    assert depth(path, mask=False) == pytest.approx(-171, rel=0.02)


def test_both_polarities_pool_to_the_result_of_one(tmp_path):
    for folder, flips in [("one", [False, False]), ("both", [False, True])]:
        for seed, inverted in enumerate(flips):
            view(tmp_path / folder / f"{seed}", tissue(seed), inverted=inverted)
    one, both = insert(tmp_path / "one").regions, insert(tmp_path / "both").regions
    np.testing.assert_allclose(both.signal, one.signal)
    assert both.absent.std() == pytest.approx(one.absent.std(), rel=0.1)
    assert both.present[:, 20:25, 20:25].mean() == pytest.approx(1.1, abs=0.01)
    spectra = [measure_spectrum(tmp_path / folder) for folder in ("one", "both")]
    assert spectra[0].beta.value == pytest.approx(spectra[1].beta.value, abs=1e-3)
    with pytest.raises(InputError, match="own values cannot be pooled"):
        insert(tmp_path / "both", keep_values=True)


def test_a_picture_with_dark_tissue_is_raw_or_inverted_as_the_user_says(tmp_path):
    values = np.where(BREAST, tissue() // 2, WHITE).astype(np.uint16)
    iio.imwrite(tmp_path / "a.png", values)
    assert depth(tmp_path, pixel_mm=0.2, kind="processed") == pytest.approx(-0.1 * (WHITE - 855), rel=0.02)
    with pytest.raises(InputError, match="kind='raw'"):
        insert(tmp_path, pixel_mm=0.2)
    assert depth(tmp_path, pixel_mm=0.2, contrast=-50, absolute=True) == pytest.approx(-50)
    units = [measure_spectrum(tmp_path, pixel_mm=0.2, kind=kind).power_unit for kind in (None, "raw")]
    assert units == ["value² mm²", "mm²"]
    raw = insert(tmp_path, pixel_mm=0.2, kind="raw").regions
    assert raw.present[:, 20:25, 20:25].mean() == pytest.approx(0.9, abs=0.02)
    view(tmp_path / "b", values, RAW)
    with pytest.raises(InputError, match="Raw and processed"):
        insert(tmp_path, pixel_mm=0.2)


def test_a_picture_with_an_implant_does_not_lose_its_batch(tmp_path):
    implant = np.hypot((Y - 70) / 36, X / 45) < 1
    iio.imwrite(tmp_path / "a.png", tissue(0))
    iio.imwrite(tmp_path / "b.png", np.where(implant, WHITE, tissue(1)).astype(np.uint16))
    result = insert(tmp_path, pixel_mm=0.2, keep_values=True)
    assert (len(result.images), result.regions.signal.max()) == (2, pytest.approx(171, rel=0.05))


@pytest.mark.parametrize(
    ("sop_class", "facts", "sort"),
    [
        (PROCESSED, {"ImageType": ["ORIGINAL", "PRIMARY", "STEREO_SCOUT"]}, "stereotaxis"),
        (PROCESSED, {"ImageType": ["DERIVED", "PRIMARY", "TOMO_2D"]}, "synthetic"),
        (RAW, {"EstimatedRadiographicMagnificationFactor": 1.8}, "magnification"),
        (uid.UltrasoundImageStorage, {"Modality": "US", "BodyPartExamined": "BREAST"}, "Ultrasound"),
    ],
)
def test_other_sorts_of_image_are_measured_only_by_themselves(tmp_path, sop_class, facts, sort):
    plain, other = view(tmp_path / "a", tissue(0)), view(tmp_path / "b", tissue(1), sop_class, **facts)
    result = measure_spectrum(tmp_path)
    assert (result.inputs, result.beta) == (("a",), measure_spectrum(plain).beta)
    assert any(text.startswith("Left out b") and sort in text for text in result.warnings)
    assert measure_spectrum(other).inputs == ("b",)
    view(plain, tissue(0), PaddleDescription="SPOT")
    with pytest.raises(InputError, match="Run each sort by itself"):
        measure_spectrum(tmp_path)


def test_arrays_have_their_case_axis_found_as_files_do(tmp_path):
    stacks = np.random.default_rng(0).normal(size=(2, 16, 16, 60))
    stacks[0, 6:10, 6:10] += 0.3
    for name, stack in zip("ab", stacks, strict=True):
        np.save(tmp_path / name, stack)
    assert observe(*stacks).pc == observe(tmp_path / "a.npy", tmp_path / "b.npy").pc
    with pytest.raises(InputError, match="case_axis"):
        observe(*np.zeros((2, 32, 32, 32)))


@pytest.mark.parametrize("inverted", [False, True])
def test_a_picture_keeps_its_polarity_when_motion_is_added(cli, tmp_path, inverted):
    iio.imwrite(tmp_path / "a.png", WHITE - tissue() if inverted else tissue())
    cli(
        "simulate",
        "motion",
        tmp_path / "a.png",
        "--pixel-mm",
        0.2,
        "--motion-mm",
        1,
        "--out",
        tmp_path / "b.dcm",
    )
    assert depth(tmp_path / "b.dcm") == pytest.approx(-171 if inverted else 171, rel=0.03)


def test_files_with_one_caveat_share_a_warning(tmp_path):
    for seed in range(3):
        view(tmp_path / f"{seed}", tissue(seed), LossyImageCompression="01")
    lossy = [text for text in measure_spectrum(tmp_path).warnings if "Lossy" in text]
    assert lossy == ["0 and 2 more: Lossy compression has changed its noise."]
