import numpy as np
import pytest
from support.tomography import irregular, scan

from breastiq import InputError, Volume, tomography

SMALL = scan(views=8, detector_shape=(10, 12))
CUBE = Volume(np.ones((4, 4, 4)), 0.5)
DBT = {
    "source_to_detector_mm": 650,
    "pivot_mm": 50,
    "arc_deg": 50,
    "views": 5,
    "detector_shape": (9, 9),
    "pixel_mm": 1,
}


def fdk(geometry=SMALL, projections=None, **changes):
    projections = np.ones(geometry.shape) if projections is None else projections
    return tomography.fdk(projections, geometry, **{"shape": (4, 4, 4), "voxel_mm": 0.5, **changes})


def helix():
    rise = np.outer(np.arange(8), [0, 0, 2.0])
    return tomography.Geometry(
        SMALL.sources + rise, SMALL.centres + rise, SMALL.row_steps, SMALL.column_steps, (10, 12)
    )


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: scan(source_to_axis_mm=880, source_to_detector_mm=460), "swapped"),
        (lambda: scan(source_to_axis_mm=-1), "source_to_axis_mm must be a positive"),
        (lambda: scan(views=0), "views must be"),
        (lambda: scan(views=2.5), "views must be"),
        (lambda: scan(views=[]), "at least one angle"),
        (lambda: scan(views=10**12), "GB of memory"),
        (lambda: scan(pixel_mm=0), "pixel_mm"),
        (lambda: scan(offset_px=float("nan")), "offset_px"),
        (lambda: scan(detector_shape=(150,)), "detector_shape"),
        (lambda: SMALL.crop(slice(20, 30)), "leaves nothing"),
        (
            lambda: tomography.Geometry([[1, 0, 0]], [0, 0, 0], [1, 0, 0], [0, 1, 0], (2, 2)),
            "detector's plane",
        ),
        (lambda: tomography.tomosynthesis(**{**DBT, "pivot_mm": 700}), "pivot_mm"),
        (lambda: tomography.tomosynthesis(**{**DBT, "arc_deg": 200}), "above its pivot"),
        (lambda: tomography.project(CUBE.values, SMALL), "voxel size"),
        (lambda: tomography.project(Volume(CUBE.values, 200), SMALL), "reaches the x-ray source"),
        (lambda: tomography.project(CUBE, tomography.tomosynthesis(**DBT)), "behind the detector"),
        (lambda: tomography.project(Volume(CUBE.values, 0.5, (50, 0, 0)), SMALL), "No ray passes"),
        (lambda: tomography.project(Volume(CUBE.values * np.nan, 0.5), SMALL), "NaN"),
        (lambda: tomography.project(Volume(CUBE.values * 1j, 0.5), SMALL), "real numbers"),
        (lambda: tomography.project(CUBE, scan(detector_shape=(10**6, 10**6))), "GB of memory"),
        (lambda: tomography.project(CUBE, SMALL, out=np.zeros(SMALL.shape)), "float32"),
        (lambda: tomography.project_spheres([0, 0], 1, 1, SMALL), r"\(n, 3\)"),
        (lambda: tomography.project_spheres([0, 0, 0], -1, 1, SMALL), "radii_mm"),
        (lambda: tomography.project_spheres([0, 0, 50], 1, 1, SMALL), "No ray passes"),
        (lambda: tomography.project_spheres([0, 0, 0], 430, 1, SMALL), "behind the detector"),
        (
            lambda: tomography.project_ellipsoids([0, 0, 0], 1, 1, SMALL, rotations=2 * np.eye(3)),
            "orthonormal",
        ),
        (lambda: fdk(projections=np.ones((8, 12, 10))), r"\(8, 10, 12\)"),
        (lambda: fdk(projections=np.full(SMALL.shape, np.inf)), "infinite"),
        (lambda: fdk(window="han"), "Did you mean 'hann'"),
        (lambda: fdk(window=lambda frequency: frequency[:3]), "gains"),
        (lambda: fdk(window=None), "A window is"),
        (lambda: fdk(interpolation="cubic"), "Valid: linear"),
        (lambda: fdk(interpolation="fourier", fold=0), "fold"),
        (lambda: fdk(shape=(4, 4)), "shape"),
        (lambda: fdk(shape=(10**5,) * 3, voxel_mm=1e-4), "GB of memory"),
        (lambda: fdk(voxel_mm=400), "reaches the x-ray source"),
        (lambda: fdk(centre_mm=(90, 0, 0)), "No ray passes"),
        (lambda: fdk(scan(views=20, arc_deg=180)), "180 plus the fan"),
        (lambda: fdk(scan(views=np.linspace(0, 2 * np.pi, 20))), "Angles are in degrees"),
        (lambda: fdk(scan(views=9, arc_deg=0)), "two or more angles"),
        (lambda: fdk(scan(views=9, offset_px=76)), "does not span the axis"),
        (lambda: fdk(scan(views=60, offset_px=50, arc_deg=300)), "displaced detector needs"),
        (lambda: fdk(scan(views=60, offset_px=80, arc_deg=300)), "does not span the axis"),
        (lambda: fdk(shape=(8, 6, 6), voxel_mm=30), "No ray passes"),
        (lambda: fdk(centre_mm=(0, 100, 0)), "outside the field of view"),
        (lambda: fdk(helix()), "circles the axis"),
        (lambda: fdk(irregular("tilted", 0)[0]), "only be projected"),
    ],
)
def test_the_cause_is_named(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()
