"""Which object a raw image shows: a flat field, a square, an edge or the IAEA phantom."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from breastiq.base.errors import InputError, spell
from breastiq.qc.boxes import Box, Mask, Patch
from breastiq.qc.edge import Mtf, edge_mtf
from breastiq.qc.fields import find_field, find_slab, is_smooth, plateau_at
from breastiq.qc.linearity import check_flat
from breastiq.qc.scene import RawScene
from breastiq.qc.settings import TestName
from breastiq.qc.shapes import Side, find_sides, find_squares

_MOST_TISSUE_MM2, _MOST_SIDES, _SLAB_BORDER_MM = 1200.0, 4, 15.0
_COPPER_MM = (30.0, 80.0)


@dataclass(frozen=True)
class Recognised:
    test: TestName
    field: Mask
    square: Box | None = None
    edges: tuple[Mtf, ...] = ()
    notes: tuple[str, ...] = ()


def unknown(what: str = "shows no test object that is known here") -> InputError:
    return InputError(f"{what}. If it is one, give {spell('test')} and {spell('region')}.", setting="test")


def recognise(scene: RawScene, forced: TestName | None = None, *, by_hand: bool = False) -> Recognised:
    """`by_hand` says that the user chose the region, so that an object lies in its middle."""
    slab = None if by_hand or forced == "edge" else find_slab(scene)
    if forced == "flat":
        field = None if by_hand else find_field(scene, slab)
        return Recognised("flat", ~scene.blank if field is None else field)
    sides = [] if forced == "aluminium" else find_sides(scene, slab)
    tissue = scene.textured.copy()
    if slab is not None and is_smooth(scene, slab):
        # A round border curves as tissue does. Farther out, a slab has air and an implant has tissue.
        outside_mm = ndimage.distance_transform_edt(~slab, scene.grid.pixel_mm)
        tissue &= scene.inner(slab, 9) | (outside_mm > _SLAB_BORDER_MM)
    for side in sides:
        tissue &= ~side.behind.grown(6).covers(scene.points)
    if not forced and scene.area_mm2(tissue) > min(_MOST_TISSUE_MM2, 0.3 * scene.area_mm2(~scene.blank)):
        raise unknown("has the texture of tissue, and not of a test object")
    squares = [] if forced == "edge" else find_squares(scene)
    # Behind a plate there is only scatter, whose blotches can be as deep as a square.
    plates = [side.behind for side in sides if _is_of_a_plate(side, scene.plateaus)]
    squares = [one for one in squares if not any(plate.covers(np.array(one.centre)) for plate in plates)]
    if forced == "aluminium" and by_hand and not squares:
        squares = [Box(complex(scene.points.mean()), 10, 10)]
    if len(squares) > 1:
        raise InputError(
            f"shows {len(squares)} squares. Choose one with {spell('region')}.", setting="region"
        )
    if squares:
        return _with_square(scene, squares[0], sides, forced)
    if forced in ("aluminium", "iaea"):
        raise InputError(f"shows no aluminium square. Mark it with {spell('region')}.", setting="region")
    edges, problems = _edges(scene, sides)
    # The border of a thick slab is blurred by the beam's divergence, and is no test edge.
    least = 0.0 if forced else min(0.7, 0.12 / max(scene.image.pixel_mm))
    if edges := [edge for edge in edges if edge.half and edge.half.value > least]:
        beside = [edge.boxes[0].centre + edge.boxes[0].turn * np.arange(3, 20) for edge in edges]
        return Recognised("edge", plateau_at(scene, np.concatenate(beside)), edges=tuple(edges))
    field = None if forced else find_field(scene, slab)
    if field is not None and not (problems and _is_an_edges(scene, field, sides)):
        check_flat(scene)
        return Recognised("flat", field)
    if problems:
        raise InputError(f"shows an edge, but {problems[0]}")
    if scene.blank.mean() > 0.9:
        raise InputError("is saturated or blank. Expose it again with less mAs.")
    raise InputError("shows no straight edge of 15 mm or more.") if forced else unknown()


def _is_of_a_plate(side: Side, field: Patch) -> bool:
    """It is shorter than a slab's, and the field lies beside it."""
    beside = field.at(side.centre + side.normal * np.arange(3, 15))
    return _COPPER_MM[0] < side.length_mm < _COPPER_MM[1] and bool(beside.any())


def _is_an_edges(scene: RawScene, field: Mask, sides: list[Side]) -> bool:
    """Whether an even area is a plate, or has one on it. A dead block or a label's box is blank."""
    blank, beside = scene.grid.holding(scene.blank), scene.grid.holding(field)
    plate = [side for side in sides if _is_of_a_plate(side, beside) and not blank.at(side.behind.centre)]
    return len(plate) >= 2 or scene.area_mm2(field) < _COPPER_MM[1] ** 2


def _with_square(scene: RawScene, square: Box, sides: list[Side], forced: TestName | None) -> Recognised:
    field = plateau_at(scene, square.grown(5).corners)
    copper = [side for side in sides if _is_of_a_plate(side, scene.grid.holding(field))]
    if len(copper) < 2 and forced != "iaea":
        return Recognised("aluminium", field, square)
    edges, problems = _edges(scene, copper)
    notes = () if edges else (f"There is no MTF or d': {[*problems, 'no copper square was found.'][0]}",)
    return Recognised("iaea", field, square, tuple(edges), notes)


def _edges(scene: RawScene, sides: list[Side]) -> tuple[list[Mtf], list[str]]:
    edges: list[Mtf] = []
    problems = []
    for side in sides[: 2 * _MOST_SIDES]:
        try:
            if len(edges) < _MOST_SIDES:
                edges.append(edge_mtf(scene, side))
        except InputError as error:
            problems.append(error.reason)
    return edges, [problem for problem, _ in Counter(problems).most_common()]
