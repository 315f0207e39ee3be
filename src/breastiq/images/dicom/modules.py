"""A header as the attributes that each kind of DICOM object must have (PS3.3). "" is present but empty."""

from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.datadict import dictionary_VR

from breastiq.base.version import VERSION
from breastiq.images.dicom import codes
from breastiq.images.dicom.acquisition import AMOUNTS, SETTINGS, SWEEP
from breastiq.images.header import Header

VOLUME = {
    "PixelPresentation": "MONOCHROME",
    "VolumetricProperties": "VOLUME",
    "VolumeBasedCalculationTechnique": "TOMOSYNTHESIS",
}
# The directions of rows and columns, for views as they are usually hung.
HUNG = {"L-CC": r"A\R", "R-CC": r"P\L", "L-MLO": r"A\FR", "R-MLO": r"P\FL"}
BREAST, UNKNOWN = ("76752008", "Breast"), ("261665006", "Unknown")


def general(header: Header) -> dict[str, Any]:
    date, time = (header.acquired and header.acquired.strftime(form) for form in ("%Y%m%d", "%H%M%S"))
    empty = ("PatientBirthDate", "PatientSex", "ReferringPhysicianName", "StudyID", "StudyTime")
    return {
        **dict.fromkeys((*empty, "PositionReferenceIndicator"), ""),
        "SpecificCharacterSet": "ISO_IR 192",
        "Modality": "MG",
        "PatientName": "Simulated^Data",
        "ImageComments": "Simulated by breastiq. Not a patient's image.",
        "BodyPartExamined": "BREAST",
        "BurnedInAnnotation": "YES" if header.burnt_in_text else "NO",
        "Manufacturer": header.manufacturer or "breastiq",
        "ManufacturerModelName": header.model or "simulated",
        "StationName": header.station,
        "AccessionNumber": header.accession or "",
        "StudyDate": date or "",
        "AcquisitionDate": date,
        "AcquisitionTime": time,
        "SeriesDescription": header.description,
        "SeriesNumber": "" if header.series_number is None else header.series_number,
        "InstanceNumber": header.instance_number or 1,
        "LossyImageCompression": "01" if header.lossy else "00",
        "LossyImageCompressionRatio": 1 if header.lossy else None,  # It is required, and is not known.
        "SourceImageSequence": header.source_uid
        and [item(ReferencedSOPClassUID=codes.MAMMOGRAM_RAW, ReferencedSOPInstanceUID=header.source_uid)],
        **_technique(header) | _view(header),
    }


def _technique(header: Header) -> dict[str, Any]:
    """All at the top level, since a tomosynthesis object's own sequence demands facts that are not known."""
    arc, steps = header.arc_deg, (header.projections or 1) - 1
    return {
        **dict(zip(SWEEP, (arc, arc / steps if arc and steps else None), strict=True)),
        "AnodeTargetMaterial": header.anode and header.anode.upper(),
        "FilterMaterial": header.filter and header.filter.upper().split(),
        "FilterThicknessMinimum": header.filter_mm or None,
        "FilterThicknessMaximum": header.filter_mm or None,
        "EntranceDoseDerivation": header.entrance_quantity,
        "PositionerPrimaryAngle": header.angle_deg,
    } | {
        keyword: value / factor
        for field, units in (SETTINGS | AMOUNTS).items()
        for keyword, factor in units.items()
        if (value := getattr(header, field)) and dictionary_VR(keyword) != "FD"  # Those belong in sequences.
    }


def _view(header: Header) -> dict[str, Any]:
    implied = ["magnification"] * header.magnified + ["spot compression"] * header.spot
    names = [name for name in codes.MODIFIERS if name in (*header.modifiers, *implied)]
    view = _code(codes.VIEWS[header.view][0], header.view) if header.view in codes.VIEWS else _code(*UNKNOWN)
    view.ViewModifierCodeSequence = [_code(codes.MODIFIERS[name][0], name) for name in names]
    return {
        "ImageLaterality": header.side or "U",
        "ViewPosition": header.view,
        "ViewCodeSequence": [view],
        "EstimatedRadiographicMagnificationFactor": header.magnification,
        "BreastImplantPresent": "YES" if header.implant else "NO",
        "PartialView": "YES" if header.partial else None,
        "QualityControlImage": "YES" if header.quality_control else None,
    }


def anatomy() -> dict[str, Any]:
    return {"AnatomicRegionSequence": [_code(*BREAST)]}


def mammography(header: Header) -> dict[str, Any]:
    return anatomy() | {
        "ImageLaterality": header.side or "B",  # A mammogram may not say "unknown".
        "PatientOrientation": HUNG.get(header.label or "", r"A\F"),
        "OrganExposed": "BREAST",
        "PositionerType": "MAMMOGRAPHIC",
        "DetectorType": "",
        "AcquisitionContextSequence": [],
    }


def tomosynthesis(header: Header) -> dict[str, Any]:
    reconstruction = item(
        ReconstructionDescription=header.reconstruction,
        ApplicationName="breastiq",
        ApplicationManufacturer="breastiq",
        ApplicationVersion=VERSION,
        AlgorithmType="FILTER_BACK_PROJ",
        AcquisitionIndex=1,
    )
    return VOLUME | {
        "ContentDate": header.acquired.strftime("%Y%m%d") if header.acquired else codes.NO_DATE,
        "ContentTime": header.acquired.strftime("%H%M%S") if header.acquired else "000000",
        "ContentQualification": "RESEARCH",
        "DeviceSerialNumber": "simulated",
        "SoftwareVersions": f"breastiq {VERSION}",
        "PresentationLUTShape": "IDENTITY",
        "LossyImageCompressionMethod": "UNKNOWN" if header.lossy else None,
        "PartialViewCodeSequence": [_code(*UNKNOWN)] if header.partial else None,
        "AcquisitionContextSequence": [],
        "XRay3DReconstructionSequence": [reconstruction] if header.reconstruction else None,
    }


def mapping(slope: float, intercept: float) -> Dataset:
    made = item(
        LUTLabel=codes.OUR_MAPPING,
        LUTExplanation="The values before they were stored in 16 bits",
        RealWorldValueSlope=slope,
        RealWorldValueIntercept=intercept,
        MeasurementUnitsCodeSequence=[
            item(CodeValue="1", CodingSchemeDesignator="UCUM", CodeMeaning="no units")
        ],
    )
    made.add_new("RealWorldValueFirstValueMapped", "US", 0)
    made.add_new("RealWorldValueLastValueMapped", "US", 65535)
    return made


def computed_tomography(header: Header) -> dict[str, Any]:
    (view,) = _view(header)["ViewCodeSequence"]
    modifiers = view.pop("ViewModifierCodeSequence").value  # Validators reject them inside a CT's view.
    return {
        "ViewModifierCodeSequence": modifiers or None,
        "ViewCodeSequence": [view],
        "ConvolutionKernel": header.reconstruction,
        "KVP": header.kv or "",
        "AcquisitionNumber": "",
        "PatientPosition": "",
    }


def _code(value: str, meaning: str) -> Dataset:
    return item(CodeValue=value, CodingSchemeDesignator="SCT", CodeMeaning=meaning)


def item(**attributes: Any) -> Dataset:
    dataset = Dataset()
    assign(dataset, **attributes)
    return dataset


def assign(dataset: Dataset, **attributes: Any) -> None:
    """Set the attributes that are not None, each within what its type allows."""
    for keyword, value in attributes.items():
        if value is None:
            continue
        kind = dictionary_VR(keyword)
        if kind == "DS" and not isinstance(value, str):
            value = "\\".join(map(decimal, np.ravel(value)))
        elif kind == "IS" and isinstance(value, float):
            value = round(value)
        elif length := {"SH": 16, "LO": 64}.get(kind):
            value = value.encode()[:length].decode(errors="ignore")
        setattr(dataset, keyword, value)


def decimal(value: float) -> str:
    """A decimal string holds 16 characters at most."""
    return f"{value:.9g}"
