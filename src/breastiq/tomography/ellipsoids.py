"""Line integrals through spheres and ellipsoids, in closed form."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from breastiq.base.errors import InputError
from breastiq.base.threads import blocks
from breastiq.tomography.checks import counts, numbers
from breastiq.tomography.cpu.chords import add_chords
from breastiq.tomography.geometry import Geometry, pixel_bounds, require_in_beam
from breastiq.tomography.projection import empty_scan

_PLACE_THEM = "Check xyz_mm, which is [x, y, z], and the sizes."
_TABLE_ROWS = 4096


def project_spheres(
    xyz_mm: ArrayLike,
    radii_mm: ArrayLike,
    attenuation: ArrayLike,
    geometry: Geometry,
    *,
    out: NDArray[Any] | None = None,
    rays_per_side: int = 1,
) -> NDArray[Any]:
    """`project_ellipsoids` for spheres: centres (n, 3) as [x, y, z], and one radius or n."""
    radii = numbers("radii_mm", radii_mm, (len(_centres(xyz_mm)),), positive=True)
    return project_ellipsoids(
        xyz_mm, radii[:, None], attenuation, geometry, out=out, rays_per_side=rays_per_side
    )


def project_ellipsoids(
    xyz_mm: ArrayLike,
    semi_axes_mm: ArrayLike,
    attenuation: ArrayLike,
    geometry: Geometry,
    *,
    rotations: ArrayLike | None = None,
    out: NDArray[Any] | None = None,
    rays_per_side: int = 1,
) -> NDArray[Any]:
    """Exact line integrals through n ellipsoids: float32 (view, row, column). Overlaps add.

    Centres and semi-axes are (n, 3) as [x, y, z], and attenuation is in 1/mm. The columns of each of
    the (n, 3, 3) `rotations` point along the semi-axes. A pixel is the mean of `rays_per_side` squared
    rays; raise it for objects near a pixel's size. With `out`, the integrals are added to it.
    """
    centres = _centres(xyz_mm)
    count = len(centres)
    semi_axes = numbers("semi_axes_mm", semi_axes_mm, (count, 3), positive=True)
    weights = numbers("attenuation", attenuation, (count,))
    turns = numbers("rotations", np.eye(3) if rotations is None else rotations, (count, 3, 3))
    if not np.allclose(turns @ turns.transpose(0, 2, 1), np.eye(3), atol=1e-5):
        raise InputError("rotations must be orthonormal matrices.")
    (rays_per_side,) = counts("rays_per_side", rays_per_side, 1)
    out = empty_scan(geometry, out)
    # Objects that follow each other then share the detector's rows in the cache.
    order = np.argsort(centres @ geometry.row_steps[0], kind="stable")
    centres, weights, turns = centres[order, ::-1], weights[order], turns[order, ::-1]
    from_ball, to_ball = turns * semi_axes[order, None], turns / semi_axes[order, None]
    for plane in np.unique(geometry.matrices[:, 2], axis=0):
        depth, reach = centres @ plane[:3] + plane[3], np.linalg.norm(plane[:3] @ from_ball, axis=1)
        require_in_beam(depth - reach, depth + reach, "An object", _PLACE_THEM)

    # With the objects along the last axis, every step below is a long vector operation.
    centres, from_ball, to_ball = (np.moveaxis(part, 0, -1).copy() for part in (centres, from_ball, to_ball))

    def tables(view: int) -> Iterator[tuple[NDArray[Any], ...]]:
        for part in blocks(count, _TABLE_ROWS):
            low, high, middle, depth = _shadows(
                geometry.matrices[view], centres[:, part], from_ball[..., part]
            )
            bounds = pixel_bounds(low.T - 0.5, high.T + 0.5, geometry.detector_shape)
            if (bounds[:, :, 0] < bounds[:, :, 1]).all(axis=1).any():
                quadrics = _quadrics(geometry.rays[view], middle, depth, to_ball[..., part])
                yield quadrics, middle.T.copy(), np.ascontiguousarray(bounds), weights[part]

    if not add_chords(tables, rays_per_side, out) and count:
        raise InputError(f"No ray passes through any object. {_PLACE_THEM}")
    return out


def _centres(xyz_mm: ArrayLike) -> NDArray[np.float64]:
    shape = np.shape(xyz_mm)
    if shape[-1:] != (3,) or len(shape) > 2:
        raise InputError(f"xyz_mm must have the shape (n, 3), not {shape}.")
    return numbers("xyz_mm", xyz_mm, shape).reshape(-1, 3)


def _shadows(matrix: NDArray[Any], centres: NDArray[Any], from_ball: NDArray[Any]) -> list[NDArray[Any]]:
    """Least and greatest (row, column) of each outline, and the (row, column) and depth of each centre."""
    mapped = matrix[:, :3] @ centres + matrix[:, 3:]
    middle, depth = mapped[:2] / mapped[2], mapped[2]
    spread = np.einsum("ij,jkn->ikn", matrix[:, :3], from_ball)
    sideways, deep = spread[:2] - middle[:, None] * spread[2], spread[2]
    # A plane of rays s pixels from the centre touches the outline where |sideways - s deep| = |s| depth.
    square, cross = depth**2 - _dot(deep, deep), _dot(sideways, deep)
    half = np.sqrt(cross**2 + square * _dot(sideways, sideways))
    return [middle - (cross + half) / square, middle + (half - cross) / square, middle, depth]


def _quadrics(
    rays: NDArray[Any], middle: NDArray[Any], depth: NDArray[Any], to_ball: NDArray[Any]
) -> NDArray[np.float64]:
    """(n, 3, 6) quadratics in a pixel's offset (r, c) from `middle`: terms rr, rc, cc, r, c and 1.

    They are the ray's squared length, its squared length where the ellipsoid is the unit ball, and that
    times the squared half chord there. Expanding about the centre keeps single precision accurate.
    """
    basis, scaled, missed = vectors = np.empty((3, 3, 3, len(depth)))
    basis[:2], basis[2] = rays[:2, :, None], rays[:2].T @ middle + rays[2, :, None]
    np.einsum("jkn,vjn->vkn", to_ball, basis, out=scaled)
    centre = scaled[2] * depth
    for axis in range(3):
        missed[:, axis] = centre[axis - 2] * scaled[:, axis - 1] - centre[axis - 1] * scaled[:, axis - 2]
    terms = np.empty((3, 6, len(depth)))
    for term, (one, other) in enumerate([(0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2)]):
        terms[:, term] = _dot(vectors[:, one], vectors[:, other]) * (1 if one == other else 2)
    terms[2] = terms[1] - terms[2]
    return terms.transpose(2, 0, 1).copy()


def _dot(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    return np.einsum("...kn,...kn->...n", first, second)
