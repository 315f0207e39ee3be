"""Measuring the objects that need a raw image: flat field, square, edge and IAEA phantom."""

from itertools import islice

import numpy as np
from scipy import ndimage

from breastiq.base.errors import InputError
from breastiq.qc import levels
from breastiq.qc.boxes import Box, Mask
from breastiq.qc.detectability import DISCS_MM, disc_d_prime
from breastiq.qc.edge import Mtf
from breastiq.qc.fields import pieces_over
from breastiq.qc.linearity import check_edge
from breastiq.qc.noise import FEWEST_PIXELS, Nnps, free_squares, noise_power
from breastiq.qc.recognition import Recognised
from breastiq.qc.records import Findings, QcCurve
from breastiq.qc.scene import RawScene
from breastiq.stats.propagation import average, exact, product

_BACKGROUNDS, _LISTED, _LEAST_OBJECT_MM2 = 25, 100, 80.0
# Near a slab's border the field falls off for reasons that are no fault of the unit.
_BORDER_MM = 3.0


def measure_planar(scene: RawScene, seen: Recognised) -> Findings:
    found = Findings(seen.test, notes=list(seen.notes))
    field, nnps, pattern = seen.field, None, None
    for edge in seen.edges:
        check_edge(scene, edge)
    if field.any():
        field = levels.without_labels(scene, field)
    elif seen.test != "edge":
        raise InputError(
            "has no even area to measure in. Is it saturated, or a square's region under 30 mm wide?"
        )
    near = (
        seen.square.centre if seen.square else complex(scene.points[seen.field].mean() if field.any() else 0)
    )
    # A blemish counts against the field's evenness, but its border is no noise.
    calm = scene.inner(field, _BORDER_MM)
    borders = pieces_over(scene, calm & (scene.plateaus.values == 0), _LEAST_OBJECT_MM2)
    if borders.any():
        found.notes.append("The field holds a blemish, or an object that is not known here. See the overlay.")
    borders &= borders.sum() < calm.sum() / 2
    if scene.noisy:
        nnps = _noise(scene, calm & ~borders, near, found)
        # Tiles too small for a spectrum still show a grid's lines, which must not count as noise.
        small_mm = levels.REGION_MM, FEWEST_PIXELS * max(scene.image.pixel_mm)
        pattern = nnps or noise_power(scene, field & ~borders, near, small_mm)
        add_periodic(pattern, found)
    else:
        found.notes.append("The image has no noise, so no figure that rests on noise is given.")
    periodic = pattern.periodic.value if pattern else 0.0
    if seen.square:
        _square(scene, seen.square, periodic, found)
    elif boxes := _backgrounds(scene, field & ~borders, near):
        add_level(levels.level_in(scene.image, boxes, periodic), boxes, scene.noisy, found)
    elif seen.test == "flat":
        raise InputError("has no even area of 8 mm to measure in.")
    if seen.edges:
        mtf = _sharpness(seen.edges, found)
        if nnps and "contrast" in found.metrics:
            for name, diameter_mm in DISCS_MM.items():
                found.metrics[name] = disc_d_prime(diameter_mm, found.metrics["contrast"], mtf, nnps)
    if seen.test in ("flat", "iaea"):
        _evenness(scene, seen, field, found)
    add_defects(scene, field, found)
    return found


def add_level(level: levels.RegionLevel, boxes: list[Box], noisy: bool, found: Findings) -> None:
    found.metrics["mean"] = level.mean
    if noisy:
        found.metrics |= {"sd": product((level.variance, 0.5)), "snr": level.snr}
    found.overlay.boxes["background"] = boxes


def add_defects(scene: RawScene, field: Mask, found: Findings) -> None:
    """Only those in the field count: elsewhere they may be the strokes of letters, or an object's border."""
    counted, image = (
        scene.grid.holding(ndimage.binary_closing(field, iterations=2) & ~scene.lettering),
        scene.image,
    )
    pixels = scene.bad_pixels[counted.at(scene.bad_pixels)]
    lines = [line for line in scene.bad_lines if counted.at(line).sum() >= 2]
    found.metrics |= {"bad_pixels": exact(len(pixels)), "bad_lines": exact(len(lines))}
    corner = -image.index(0j)[:, None]
    rows, columns = np.rint(image.index(pixels[:_LISTED]) + corner).astype(int).tolist()
    found.bad_pixels = list(zip(rows, columns, strict=True))
    for line in lines[:_LISTED]:
        rows, columns = np.rint(image.index(line) + corner).astype(int).tolist()
        found.bad_lines.append(f"row {rows[0]}" if rows[0] == rows[-1] else f"column {columns[0]}")
    found.overlay.defects = np.concatenate([pixels[:1000], *lines[:_LISTED]])


def add_periodic(nnps: Nnps | None, found: Findings) -> None:
    if nnps and nnps.periodic.low > 0:
        found.metrics["periodic_percent"] = product((nnps.periodic, 0.5), scale=100)
        found.notes.append("A periodic pattern, such as a grid's lines, is measured apart from the noise.")


def _noise(scene: RawScene, field: Mask, near: complex, found: Findings) -> Nnps | None:
    if (nnps := noise_power(scene, field, near)) is None:
        found.notes.append("The even area is too small for a noise power spectrum.")
        return None
    places = np.arange(0.5, nnps.frequency[-1] - 0.12, 0.25).tolist()
    for direction in nnps.tiles:
        name = "nnps" if direction == "radial" else f"nnps_{direction}"
        found.curves[name] = QcCurve.of(places, lambda at, way=direction: nnps.at(at, way))  # type: ignore[misc]
    if nnps.frequency[-1] >= 2.25:
        found.metrics["nnps_mm2"] = nnps.at(2.0)
    found.overlay.boxes["noise power"] = list(nnps.boxes)
    return nnps


def _backgrounds(scene: RawScene, field: Mask, near: complex) -> list[Box]:
    centres = free_squares(scene, field, near, levels.REGION_MM, levels.REGION_MM)
    boxes = (Box(centre, levels.REGION_MM, levels.REGION_MM) for centre in centres)
    return list(islice(filter(scene.is_plain, boxes), _BACKGROUNDS))


def _square(scene: RawScene, square: Box, periodic: float, found: Findings) -> None:
    box, boxes = levels.square_regions(square, scene)
    around = levels.level_in(scene.image, boxes, periodic)
    add_level(around, boxes, scene.noisy, found)
    if not scene.is_plain(box):
        found.notes.append("A label, an artefact or bad lines cover the square, so it is not measured.")
        return
    inside = levels.level_in(scene.image, [box], periodic)
    found.metrics["contrast"] = levels.contrast(inside, around)
    if scene.noisy:
        found.metrics["sdnr"] = levels.sdnr(inside, around, pooled=found.test == "aluminium")
    found.overlay.boxes["aluminium"] = [box]


def _sharpness(edges: tuple[Mtf, ...], found: Findings) -> Mtf:
    """Returns the mean of both directions."""
    by_axis = {axis: [edge for edge in edges if edge.axis == axis] for axis in "xy"}
    mtfs = {axis: Mtf.mean(parts) for axis, parts in by_axis.items() if parts}
    both = Mtf.mean(list(mtfs.values()))
    step = 0.1 if both.nyquist > 3 else 0.05
    if halves := {axis: mtf.half for axis, mtf in mtfs.items() if mtf.half}:
        found.metrics["mtf50_per_mm"] = average(list(halves.values()))
        found.metrics |= {f"mtf50_{axis}_per_mm": half for axis, half in halves.items()}
    for axis, mtf in mtfs.items():
        found.curves[f"mtf_{axis}"] = QcCurve.of(np.arange(0, both.nyquist + step, step).tolist(), mtf.at)
    found.metrics |= {f"mtf_at_{at}": both.at(at) for at in (2, 4) if at <= both.nyquist}
    if len(mtfs) == 1:
        found.notes.append(f"The edge gives the MTF along {both.axis} only. Turn it a quarter for the other.")
    found.overlay.boxes["edge"] = list(both.boxes)
    return both


def _evenness(scene: RawScene, seen: Recognised, field: Mask, found: Findings) -> None:
    if seen.test == "iaea":
        # A plate withholds scatter from its surroundings.
        for edge in seen.edges:
            field = field & ~edge.boxes[0].covers(scene.points)
    else:
        left_out = scene.area_mm2(scene.inner(seen.field, 2 * _BORDER_MM) & ~field)
        found.metrics["left_out_mm2"] = exact(left_out)
        if left_out:
            found.notes.append(
                f"{left_out:.0f} mm² are left out as labels, markers, or dead or saturated areas."
            )
    metrics, variance = levels.homogeneity(scene, scene.inner(field, _BORDER_MM))
    found.metrics |= metrics
    found.overlay.variance = variance if scene.noisy else None
