"""Finding and measuring masses in a scan without spheres."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from breastiq.phantom.filters import (
    above_ring,
    binned,
    level_and_spread,
    local_maxima,
    ring_samples,
    smoothed,
    unmasked_spread,
)
from breastiq.phantom.grid import Floats, Pixels, ScanGrid
from breastiq.phantom.registration.peaks import NOTHING, Sightings

COARSE_MM = 0.3
MIN_SNR = 6.0
_LEVELS = 3
_RING_BINS = 5
_HALF_WINDOW_MM = 9.0
_SMOOTH_MM = 0.12
# A mass thins toward its rim, so its outline lies well below half of its contrast.
_EDGE_SHARE = 0.2
_SPICULE_SHARE = 0.1
_NOISE_SDS = 3.0


@dataclass(frozen=True)
class Blob:
    centre_mm: Floats
    diameter_mm: float
    """Of the circle with the same area, spicules apart."""
    contrast: float
    spiculation: float
    """How far its thin parts stick out from its body, in diameters."""


def coarse_bins(grid: ScanGrid) -> NDArray[np.intp]:
    return np.maximum(1, np.round(COARSE_MM / grid.pixel_mm)).astype(np.intp)


def sight_blobs(grid: ScanGrid, planes: slice, polarity: int) -> Sightings:
    """Round objects of 1 to 10 mm in the mean of a slab."""
    bins = coarse_bins(grid)
    picture = polarity * binned(grid.volume.read(planes), bins[1], bins[0]).mean(axis=0)
    found = NOTHING
    for _ in range(_LEVELS):
        smooth = ndimage.gaussian_filter(picture, 1.2)
        response = above_ring(smooth, _RING_BINS, _RING_BINS)
        samples = ring_samples(smooth, _RING_BINS, _RING_BINS, 2)
        noise = max(unmasked_spread(samples, float(np.ptp(smooth)), 0.1), 1e-3 * float(response.max()), 1e-30)
        rows, columns = local_maxima(response, MIN_SNR * noise)
        places = (np.column_stack([columns, rows]) + 0.5) * bins - 0.5
        depth = np.full((len(rows), 1), (planes.start + planes.stop - 1) / 2)
        found += Sightings(
            grid.to_mm(np.hstack([places, depth])), response[rows, columns] / np.float64(noise)
        )
        picture, bins = binned(picture, 2, 2), 2 * bins
    return found


def measure_blob(grid: ScanGrid, near_mm: Floats, usual_plane: int, polarity: int) -> Blob | None:
    """The object at a point, in the plane where its edge is sharpest. None if it is not a compact one."""
    index = grid.to_index(near_mm)
    rows, columns = grid.window(index, _HALF_WINDOW_MM)
    values = grid.volume.read(slice(None), rows, columns).astype(np.float32)
    values = smoothed(polarity * (values - values.mean()), np.maximum(_SMOOTH_MM / grid.pixel_mm, 0.5))
    corner = np.array([columns.start, rows.start])
    plane, at = grid.nearest_plane(index[2]), index[:2] - corner
    for _ in range(3):
        outline = _outline(values[plane], at, grid, _EDGE_SHARE)
        if outline is None:
            return None
        at = np.array(ndimage.center_of_mass(outline[0])[::-1])
        plane = _sharpest(values, outline[0], grid, usual_plane)
    if (outline := _outline(values[plane], at, grid, _EDGE_SHARE)) is None:
        return None
    inside, contrast = outline
    faint = _outline(values[plane], at, grid, _SPICULE_SHARE)
    body, whole = _core(inside), inside if faint is None else faint[0]
    diameter_mm = 2 * float(np.sqrt(body.sum() * grid.pixel_mm.prod() / np.pi))
    reach_mm = ndimage.distance_transform_edt(~_core(whole), sampling=grid.pixel_mm[::-1])[whole].max()
    centre = np.array(ndimage.center_of_mass(body)[::-1]) + corner
    return Blob(grid.to_mm(np.r_[centre, plane]), diameter_mm, contrast, float(reach_mm) / diameter_mm)


def _outline(
    plane: Pixels, at: Floats, grid: ScanGrid, share: float
) -> tuple[NDArray[np.bool_], float] | None:
    """The connected pixels around a point that exceed `share` of its contrast, and that contrast."""
    down, across = np.indices(plane.shape)
    close = np.hypot((across - at[0]) * grid.pixel_mm[0], (down - at[1]) * grid.pixel_mm[1]) <= 0.6
    seed = np.unravel_index(np.argmax(np.where(close, plane, -np.inf)), plane.shape)
    level, noise = level_and_spread(plane[::3, ::3])
    above = plane - level
    contrast = float(above[seed])
    if contrast <= 0:
        return None
    labels, _ = ndimage.label(above > min(max(share * contrast, _NOISE_SDS * noise), 0.6 * contrast))
    inside = ndimage.binary_fill_holes(labels == labels[seed])
    return None if inside[1:-1, 1:-1].sum() < inside.sum() else (inside, contrast)


def _sharpest(values: Pixels, inside: NDArray[np.bool_], grid: ScanGrid, usual_plane: int) -> int:
    """A narrow arc tells depth poorly, so the usual plane stands unless another is clearly sharper."""
    near = ndimage.binary_dilation(inside, iterations=int(np.ceil(0.6 / grid.pixel_mm.min())))
    box = ndimage.find_objects(near.astype(np.uint8))[0]
    down, across = np.gradient(values[:, *box], axis=(1, 2))
    sharpness = np.asarray(down**2 + across**2)[:, near[box]].sum(axis=1)
    top = np.clip(sharpness - 0.9 * sharpness.max(), 0, None)
    return (
        usual_plane
        if top[usual_plane] > 0 or not top.any()
        else round(np.average(range(len(top)), weights=top))
    )


def _core(inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The shape without spicules: what discs of a third of the largest inscribed radius can cover."""
    depth = ndimage.distance_transform_edt(inside)
    radius = depth.max() / 3
    return inside & (ndimage.distance_transform_edt(depth < radius) <= radius + 0.5)
