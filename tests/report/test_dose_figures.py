"""The figure of `dose`, against the headers that were given."""

import numpy as np
from pydicom import uid
from support.dicom_files import PROCESSED, dicom
from support.figures import drawn, lines, same

from breastiq import estimate_dose

BEAM = {"AnodeTargetMaterial": "TUNGSTEN", "FilterMaterial": "RHODIUM", "KVP": 28, "EntranceDoseInmGy": 4}


def test_each_unit_has_its_own_doses_against_thickness(tmp_path):
    for number, (maker, thickness, own) in enumerate([("A", 50, 0.011), ("B", 30, None), ("A", 55, 0.013)]):
        facts = {"Manufacturer": maker, "BodyPartThickness": thickness, "OrganDose": own}
        dicom(
            tmp_path / f"{number}.dcm", None, PROCESSED, StudyInstanceUID=uid.generate_uid(), **BEAM | facts
        )
    result = estimate_dose(tmp_path)
    report, doses = (
        drawn(result),
        {one.thickness_mm: one.mean_glandular_mgy.value for one in result.exposures},
    )
    panels = {axes.get_title()[0]: lines(axes) for axes in report.panels("doses")}
    same(panels["A"], [[[50, 55], [doses[50], doses[55]]], [[50, 55], [1.1, 1.3]]])
    same(panels["B"], [[[30], [doses[30]]], [[30], [np.nan]]])
    assert not report.field_names()
