"""The shapes that test objects leave in a raw image: straight sides and small squares."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from breastiq.qc.boxes import Box, Floats, Mask, Points
from breastiq.qc.scene import RawScene

SHORTEST_SIDE_MM = 15.0
_STRONG_STEP, _MOST_SEEDS = 0.25, 24
# 0.2 mm of aluminium absorbs 4 to 12% of any mammographic beam. Sites cut it 10 to 20 mm wide.
_SQUARE_CONTRAST, _SQUARE_MM = (0.015, 0.45), (7.5, 24.0)


@dataclass(frozen=True)
class Side:
    """A straight step. `normal` points to its bright side."""

    centre: complex
    normal: complex
    length_mm: float

    @property
    def behind(self) -> Box:
        depth = min(self.length_mm, 80.0)
        return Box(self.centre - self.normal * depth / 2, depth, self.length_mm, self.normal)


def _gradient(values: Floats, pixel_mm: tuple[float, float]) -> Points:
    """Scharr's kernel, whose direction is right at any angle."""
    down, across = (
        ndimage.correlate1d(np.gradient(values, pixel_mm[axis], axis=axis), [3, 10, 3], axis=1 - axis)
        for axis in (0, 1)
    )
    return np.asarray(across + 1j * down)


def find_sides(scene: RawScene, slab: Mask | None) -> list[Side]:
    """Each grown from the straightest cell that is left, the longest first. A slab's own do not count."""
    slope = _gradient(scene.level, scene.grid.pixel_mm)
    size = np.abs(slope)
    strong = (scene.step > _STRONG_STEP) & (size > 0.3 * ndimage.maximum_filter(size, 7))
    if slab is not None:
        strong &= slab
    # The strokes of letters face both ways, and cancel.
    straightness = np.abs(ndimage.uniform_filter(strong * slope / np.maximum(size, 1e-30), 9))[strong]
    points, slope, size = scene.points[strong], slope[strong], size[strong]
    left = straightness > 0.12
    sides: list[Side] = []
    for _ in range(_MOST_SEEDS):
        if not left.any():
            break
        seed = int(np.argmax(straightness * left))
        centre, normal = points[seed], slope[seed] / size[seed]
        for reach in (6, 15, 40, 400):
            local = (points - centre) / normal
            facing = (slope / normal).real > 0.94 * size
            on = facing & (np.abs(local.real) < 2.5) & (np.abs(local.imag) < reach)
            if on.sum() < 6:
                break
            on &= _unbroken(local.imag, on)
            tilt, shift = np.polyfit(local.imag[on], local.real[on], 1, w=np.sqrt(size[on]))
            middle = (local.imag[on].min() + local.imag[on].max()) / 2
            centre += normal * (shift + tilt * middle + 1j * middle)
            normal *= np.exp(-1j * np.arctan(tilt))
        else:
            length, inner = (
                float(np.ptp(local.imag[on])),
                on & (np.abs(local.imag - middle) < 0.4 * np.ptp(local.imag[on])),
            )
            side = Side(complex(centre), complex(normal), length)
            # Several seeds can grow into one side.
            new = all(abs(side.centre - other.centre) > 3 for other in sides)
            if new and length >= SHORTEST_SIDE_MM and _is_straight(local[inner], size[inner]):
                sides += [side] * _parts_two_levels(scene, side)
        left &= ~on & (np.abs(points - points[seed]) > 3)
    return sorted(sides, key=lambda side: -side.length_mm)


def _parts_two_levels(scene: RawScene, side: Side) -> bool:
    """The foot of a line of text is straight too, but the same field lies beyond it on both sides."""
    offsets = side.normal * (np.arange(6, 15)[:, None] + 1j * np.linspace(-0.4, 0.4, 9) * side.length_mm)
    bright, dark = (scene.grid.holding(scene.level).at(side.centre + way * offsets) for way in (1, -1))
    if not (bright.any() and dark.any()):
        return True
    return bool(np.log(np.median(bright[bright > 0]) / np.median(dark[dark > 0])) > _STRONG_STEP / 2)


def _is_straight(local: Points, weights: Floats) -> bool:
    """A skin line bows out by a millimetre or more."""
    bend = np.polyfit(local.imag - local.imag.mean(), local.real, 2, w=np.sqrt(weights))[0]
    return bool(abs(bend) * np.ptp(local.imag) ** 2 / 4 < 0.6)


def _unbroken(along: Floats, on: Mask) -> Mask:
    """The longest stretch without a gap."""
    ordered = np.sort(along[on])
    run = max(np.split(ordered, np.flatnonzero(np.diff(ordered) > 4) + 1), key=len)
    return np.asarray((along >= run[0]) & (along <= run[-1]))


def find_squares(scene: RawScene, sign: int = 1, faintest: float = _SQUARE_CONTRAST[0]) -> list[Box]:
    """Small, faint squares with even surroundings: dark ones, or with a `sign` of -1 bright ones."""
    smooth = sign * ndimage.uniform_filter(scene.log, 3)
    size = scene.grid.steps(_SQUARE_MM[1] + 3)
    # Mirrored at the image's border, the heel effect would make a hollow there.
    margin = max(size)
    depth = ndimage.black_tophat(np.pad(smooth, margin, mode="edge"), size)[margin:-margin, margin:-margin]
    labels = ndimage.label(ndimage.binary_opening(depth > faintest, np.ones((3, 3))))[0]
    slope, squares = _gradient(smooth, scene.grid.pixel_mm), []
    for number, place in enumerate(ndimage.find_objects(labels), start=1):
        own = labels[place] == number
        if scene.area_mm2(own) < _SQUARE_MM[0] ** 2:
            continue
        contrast = np.percentile(depth[place][own], 90)
        core = own & (depth[place] > contrast / 2)
        side, centre = np.sqrt(scene.area_mm2(core)), complex(scene.points[place][core].mean())
        # Behind metal, noise alone is as deep as a square.
        faint = 5 * scene.colour * np.median(scene.noise[place]) < contrast < _SQUARE_CONTRAST[1]
        if not (faint and _SQUARE_MM[0] < side < _SQUARE_MM[1]):
            continue
        # A square's slopes point four ways, so their fourth powers agree. A disc's cancel.
        rim = slope[place][own]
        fourfold = (rim**4).sum() / (np.abs(rim) ** 4).sum()
        square = Box(centre, float(side), float(side), complex(np.exp(1j * np.angle(fourfold) / 4)))
        around = square.grown(7).covers(scene.points) & ~square.grown(3).covers(scene.points)
        filled = square.grown(0.7).covers(scene.points[place][core]).mean()
        if abs(fourfold) > 0.4 and filled > 0.9 and (scene.plateaus.values[around] > 0).mean() > 0.8:
            squares.append(square)
    return squares
