"""The figures of `reconstruct`, against the scan that was given."""

import numpy as np
import pytest
from support.figures import drawn, lines, pixels, same

from breastiq import reconstruct, tomography
from breastiq.physics import load_system


@pytest.mark.parametrize(("system", "axes"), [("breast-ct", "zyx"), ("victre", "zzz")])
def test_each_plane_is_the_one_that_its_title_names(system, axes):
    system = load_system(system, views=9, pixel_mm=2, field_mm=(100, 100))
    centre = [30, 5, 40] if axes == "zzz" else [10, 5, 3]
    scan = tomography.project_spheres([centre], [15], [0.02], system.geometry())
    told = {"thickness_mm": 40} if axes == "zzz" else {}
    result = reconstruct(scan, system, method="sart", iterations=2, **told)
    report, values = drawn(result), result.values
    for panel, name in zip(report.panels("Black is"), axes, strict=True):
        axis, at = "zyx".index(name), float(panel.get_title().removeprefix(f"{name} = ").removesuffix(" mm"))
        index = (at - result.centre_mm[axis]) / result.voxel_mm[axis] + (values.shape[axis] - 1) / 2
        same(pixels(panel), values.take(round(index), axis))
        assert panel.get_aspect() == pytest.approx(np.divide(*np.delete(result.voxel_mm, axis)))
    same([pixels(panel) for panel in report.panels("Line integrals")], scan[[0, 4, 8]], atol=1e-6)
    same(lines(report.panels("error falls")[0])[0], [[1, 2], result.residuals])
    assert not report.field_names()
