"""The weight of each ray before filtering: its slant, its view's share of the orbit, and redundancy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError
from breastiq.tomography.geometry import Geometry, Upright

Floats = NDArray[Any]
HALF_FAN_PX = 2.0  # From this offset on, rays that have no opposite partner count twice.
_SHORTEST_BLEND_PX = 16.0
_LEAST_SHORT_SCAN_BALANCE = 0.65  # The fan's narrower side over its wider: an offset of a tenth of the width.


class RayWeights:
    """FDK weights for a source that circles the upright axis, whatever way the detector faces.

    The weight of a ray is `numerator[view, along] / sqrt(flat[view, along] + steep[view, across])`, the
    root being its length. `margins` says how many pixels beyond each end filtered lines are needed.
    `along_rows` says that those lines are the detector's rows, as in CT.
    """

    def __init__(self, geometry: Geometry, upright: Upright) -> None:
        along, across = (np.arange(geometry.detector_shape[side]) for side in upright.detector_order)
        rays = geometry.rays[:, [*upright.detector_order, 2, 3]][..., upright.volume_order]
        plane = rays[..., 0] + 1j * rays[..., 1]  # The plane of the orbit, as complex numbers.
        pivot = complex(*np.array(geometry.pivot_mm[::-1])[list(upright.volume_order[:2])])
        inward, flat = pivot - plane[:, 3:], plane[:, 2:3] + plane[:, :1] * along
        _require_orbit(np.abs(inward), rays[:, 3, 2])
        fan, angles = np.angle(flat / inward), np.angle(inward[:, 0])
        share, self.margins = _shares(angles, fan, limited_angle=geometry.limited_angle)
        pixel_by_distance = np.abs((plane[:, 2:3] * plane[:, :1].conj()).imag)
        numerator = share * (flat * inward.conj()).real / pixel_by_distance
        steep = (rays[:, 2, 2:] + rays[:, 1, 2:] * across) ** 2
        tables = numerator, np.abs(flat) ** 2, steep
        self.along_rows = upright.detector_axis == 0
        self._same = all(np.allclose(table, table[0], rtol=1e-8, atol=0) for table in tables)
        self._tables = [table.astype(np.float32) for table in tables]

    def of(self, views: slice, across: slice) -> NDArray[Any]:
        """float32 (view, along, across), in the projections' order in memory. One view may serve all."""
        numerator, flat, steep = (table[:1] if self._same else table[views] for table in self._tables)
        if self.along_rows:
            length = np.sqrt(flat[:, None] + steep[:, across, None]).swapaxes(1, 2)
        else:
            length = np.sqrt(flat[:, :, None] + steep[:, None, across])
        return np.divide(numerator[:, :, None], length, out=length)


def _require_orbit(radii: Floats, heights: Floats) -> None:
    if max(np.ptp(radii), np.ptp(heights)) > 0.01 * radii.mean() or not radii.all():
        raise InputError(
            "Filtered back-projection needs a source that circles the axis through pivot_mm, to within 1%. "
            "This geometry can only be projected."
        )


def _shares(angles: Floats, fan: Floats, *, limited_angle: bool) -> tuple[Floats, tuple[int, int]]:
    """The radians that each ray stands for, such that every line through the object totals one view's."""
    order = np.argsort(angles)
    gaps = np.diff(angles[order], append=angles[order[0]] + 2 * np.pi)
    widest, others = gaps.argmax(), np.delete(gaps, gaps.argmax())
    if not limited_angle and (not len(others) or gaps[widest] <= 4 * others.max()):
        redundancy, margins = _half_fan(fan)
        return _spans(gaps, order)[:, None] * redundancy, margins
    arc = others.sum()
    if arc < 1e-9:
        raise InputError("Reconstruction needs views from two or more angles.")
    gaps[widest] = arc / len(others)
    spans = _spans(gaps, order)[:, None]
    if limited_angle:
        return spans * np.pi / spans.sum(), (0, 0)
    turned = (angles - angles[order[(widest + 1) % len(order)]]) % (2 * np.pi) + gaps[widest] / 2
    shorter, longer = np.sort(np.abs(_fan_ends(fan)))
    if shorter < _LEAST_SHORT_SCAN_BALANCE * longer:
        raise InputError(
            "A displaced detector needs views around the whole circle, and these leave a gap of "
            f"{360 - np.degrees(arc):.4g} degrees. Close it, or keep offset_px within a tenth of the width."
        )
    return spans * _parker(turned[:, None], fan, spans.sum()), (0, 0)


def _spans(gaps: Floats, order: Floats) -> Floats:
    """Half the gap on either side of each view. Repeats of one angle share its span equally."""
    group = np.cumsum(np.roll(gaps, 1) > 1e-9, dtype=np.int64)
    group %= max(group[-1], 1)
    spans = np.bincount(group, (gaps + np.roll(gaps, 1)) / 2) / np.bincount(group)
    return spans[group][np.argsort(order)]


def _fan_ends(fan: Floats) -> Floats:
    ends = fan[:, [0, -1]].mean(axis=0)
    if ends[0] * ends[1] >= 0:
        raise InputError(
            "The detector does not span the axis of rotation, so the middle of the object is never seen. "
            "Check offset_px and detector_shape."
        )
    return ends


def _half_fan(fan: Floats) -> tuple[Floats | float, tuple[int, int]]:
    """A full circle sees each line twice, except beyond the short side of a displaced detector."""
    ends = _fan_ends(fan)
    pixel = np.abs(np.ptp(ends)) / max(fan.shape[1] - 1, 1)
    overlap, longer = np.abs(ends).min(), np.abs(ends).argmax()
    excess = np.abs(ends).max() - overlap
    if excess < 2 * HALF_FAN_PX * pixel:
        return 0.5, (0, 0)
    blend = min(overlap, max(excess, _SHORTEST_BLEND_PX * pixel))
    fraction = np.clip((np.abs(fan) - overlap) / blend + 1, 0, 1)
    outward = fraction - np.sin(2 * np.pi * fraction) / (2 * np.pi)  # A step in curvature would leave a ring.
    # The filter spreads the weighted data over the part that the short side lacks.
    missing = int(np.ceil(excess / np.abs(np.diff(fan, axis=1)).min()))
    return 0.5 + 0.5 * np.sign(fan * ends[longer]) * outward, ((0, missing), (missing, 0))[longer]


def _parker(turned: Floats, fan: Floats, arc: float) -> Floats:
    """Smooth weights for an arc between half a turn plus the fan and a whole turn (Parker 1982)."""
    spare = (arc - np.pi) / 2
    if spare <= np.abs(fan).max():
        raise InputError(
            f"The views span {np.degrees(arc):.4g} degrees, and FDK needs over "
            f"{180 + 2 * np.degrees(np.abs(fan).max()):.4g} (180 plus the fan). Widen arc_deg, or use a "
            "tomosynthesis geometry. Angles are in degrees."
        )
    return _smooth(turned / (2 * (spare - fan))) * _smooth((arc - turned) / (2 * (spare + fan)))


def _smooth(fraction: Floats) -> Floats:
    return np.sin(np.pi / 2 * np.clip(fraction, 0, 1)) ** 2
