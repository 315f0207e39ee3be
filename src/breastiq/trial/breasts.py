"""The scans of a study with `scanners`: regions of compressed breasts, and their doses."""

import math
from collections.abc import Iterator

import numpy as np

from breastiq.base.errors import InputError
from breastiq.base.memory import require_memory
from breastiq.base.seeds import generator
from breastiq.physics.cascade import response
from breastiq.physics.dosimetry import Technique, technique
from breastiq.physics.system import System
from breastiq.simulation.breast.scan import FILTER_MARGIN_MM, SMALL_VOXELS, RegionScanner, even_breast
from breastiq.trial.design import Plane, Region, TrialDesign
from breastiq.trial.recipe import Recipe, depth_mm
from breastiq.trial.reconstructor import Floats, Reconstructor, ScanPlan

# Normal noise stands for Poisson's only with this many quanta in a pixel and view.
_FEWEST_QUANTA = 10
_MOST_MGY = 100.0
_WIDEST_REGION_MM = 50.0
# Coarser pixels than this, over the detector's, would leave some of its photons unread.
_COARSEST = 1.3


class BreastScans:
    """Those of one scanner. The same breast, place, lesion and random numbers serve every scanner."""

    def __init__(self, recipe: Recipe, number: int, reconstructor: Reconstructor) -> None:
        self._recipe, self._reconstructor = recipe, reconstructor
        self._scanners = list(map(RegionScanner, recipe.systems[number], recipe.classes))
        self._techniques = techniques(recipe, number)
        self._lesions = [(lesion, lesion.shape(), lesion.substance) for lesion in recipe.design.lesions]
        self.case_bytes = _case_bytes(recipe, number)

    def scans(
        self, group: str, index: int, *, present: bool, removed: bool = False
    ) -> Iterator[tuple[Floats, ScanPlan]]:
        """With the lesion `removed`, a case keeps its tissue and its noise."""
        design, case = self._recipe.design, self._recipe.draw(group, index, present=present)
        keys, scanner = (
            (design.seed, group, "present" if present else "absent", index),
            self._scanners[case.kind],
        )
        system, place = scanner.system, scanner.place(case.breast, case.site, generator(*keys, "place"))
        heights = system.support_mm, system.support_mm + scanner.kind.thickness_mm
        grids = [
            p.grid(design.region, system.modality, place.tolist(), heights)
            for p in self._reconstructor.planes
        ]
        scan = scanner.scan(case.breast, case.site, place, grids)
        plan = self._reconstructor.plan(scan.even.geometry, grids, scan.box)
        for lesion, usual, substance in self._lesions[: None if present else 1]:
            if present and not removed:
                shape = lesion.shape(case.variation) if lesion.vary_shape else usual
                paths = scan.with_lesion(shape, substance, case.site + case.offset(lesion))
            else:
                paths = scan.paths()
            for dose, shots in zip(design.doses, self._techniques, strict=True):
                rng = None if dose.noise == "none" else generator(*keys, "noise")
                yield scan.measure(paths, shots[case.kind].mas, rng), plan


def techniques(recipe: Recipe, number: int) -> list[list[Technique]]:
    """One scanner's, by dose and then by class. It refuses those that cannot be simulated."""
    point, found = recipe.design.points()[number], []
    assert point
    for dose in recipe.design.doses:
        shots = []
        for system, kind in zip(recipe.systems[number], recipe.classes, strict=True):
            asked = {
                k: v * point.scanner.dose_factor for k, v in (dose.amount or {"mas": system.mas}).items()
            }
            shot = technique(system, even_breast(kind, system), **asked)  # type: ignore[arg-type]
            behind = {kind.mixture: kind.hanging_mm[0] if system.modality == "ct" else kind.thickness_mm}
            quanta = response(system).quanta_per_mm2(behind, mas=shot.mas) * system.pixel_mm**2
            mgy = shot.mean_glandular_mgy.value if shot.mean_glandular_mgy else 0
            where = f"Scanner {point.label!r} gives the class {kind.label!r} {mgy:.3g} mGy"
            if mgy > _MOST_MGY:
                raise InputError(f"{where}, and the limit is {_MOST_MGY:g}. Doses are in mGy, not µGy.")
            if quanta < _FEWEST_QUANTA and dose.noise != "none":
                raise InputError(
                    f"{where}, which leaves {quanta:.2g} quanta in a pixel and view. The noise model needs "
                    f"{_FEWEST_QUANTA}. Raise the dose or the kV, or use fewer views or larger pixels."
                )
            shots.append(shot)
        found.append(shots)
    return found


def fitted_region(recipe: Recipe) -> Region:
    """The study's region, with the finest scanner's pixels unless it gives its own."""
    region = recipe.design.region
    finest = min(_object_pixel_mm(system) for own in recipe.systems for system in own)
    if "pixel_mm" not in region.model_fields_set:
        return Region(pixels=region.pixels, pixel_mm=round(finest, 4))
    if region.pixel_mm > _COARSEST * finest:
        raise InputError(
            f"The region's pixels of {region.pixel_mm:g} mm would skip some of a detector's, which are "
            f"{finest:.3g} mm. Leave out the region's pixel_mm, or give the scanners a larger one."
        )
    return region


def check_scans(recipe: Recipe) -> None:
    """Refuse, before any photon is transported, what makes no physical sense or would not fit in memory."""
    design = recipe.design
    side_mm = design.region.pixels * design.region.pixel_mm
    if side_mm > _WIDEST_REGION_MM:
        raise InputError(
            f"A region of {side_mm:.3g} mm leaves the breast. Keep it to {_WIDEST_REGION_MM:g} mm."
        )
    _check_lesions(design, side_mm, min(map(depth_mm, recipe.classes)))
    for number, (point, systems) in enumerate(zip(design.points(), recipe.systems, strict=True)):
        assert point
        for system, kind in zip(systems, recipe.classes, strict=True):
            planes = [plane for plane in design.views(system.modality)[0] if plane.slab != "all"]
            high_mm = max(
                (abs(p.grid(design.region, system.modality).corners()[:, 0]).max() for p in planes), default=0
            )
            fault = None
            if system.one_energy:
                fault = "has one energy, and so no dose. Give it an anode and a filter"
            elif system.modality == "tomosynthesis" and not system.arc_deg:
                fault = "has no arc. Choose the modality mammography"
            elif system.modality != "ct" and high_mm > depth_mm(kind) + kind.skin_mm:
                fault = f"has planes {high_mm:g} mm from the lesion, outside {kind.label!r}. Use fewer planes"
            elif system.modality == "ct" and side_mm + 2 * FILTER_MARGIN_MM > kind.hanging_mm[0] / math.sqrt(
                2
            ):
                fault = f"has regions that leave {kind.label!r}. Use fewer pixels"
            elif (field_mm := _field_needed_mm(recipe, number, side_mm)) > min(system.field_mm):
                fault = f"needs a detector {field_mm:.0f} mm wide. Give it a larger field_mm"
            if fault:
                raise InputError(f"Scanner {point.label!r} {fault}.")
        cure = "Use fewer views or pixels, or larger voxels of tissue."
        require_memory(_case_bytes(recipe, number), f"One scan by {point.label!r}", cure)


def missed_grains(recipe: Recipe) -> list[str]:
    """Grains that no plane shows would count against a modality, and not against the planes.

    Planes that the study chose get a warning. The default plane is refused.
    """
    design, found = recipe.design, []
    for condition in design.conditions():
        lesion, plane = condition.lesion, condition.plane
        if lesion.kind != "calcifications" or condition.modality == "mammography" or plane.slab == "all":
            continue
        system, normal = recipe.systems[condition.ranks[2]][0], int(plane.plane == "longitudinal")
        # A grain's image is about this wide, and a sweep draws it out in depth.
        reach_mm = math.hypot(lesion.diameter_mm, _object_pixel_mm(system))
        if system.modality == "tomosynthesis":
            reach_mm /= math.tan(math.radians(system.arc_deg / 2))
        step_mm, depths = plane.spacing_mm(design.region, system.modality), lesion.shape().centres_mm
        planes = plane.offset_mm + step_mm * (np.arange(plane.slab) - (plane.slab - 1) / 2)
        if missed := int((np.abs(depths[:, normal, None] - planes).min(axis=1) > reach_mm).sum()):
            found.append(
                f"In {system.modality}, {missed} of the {len(depths)} grains of {lesion.label!r} lie between "
                f"or beyond the planes {plane.label!r}, which lowers the score. Stack planes "
                f"{reach_mm:.1g} mm apart or less across the cluster's {lesion.cluster_mm:g} mm."
            )
            if plane == Plane():
                raise InputError(f"{found[-1]} Give them as [[planes]], with slab, step_mm and combine.")
    return list(dict.fromkeys(found))


def _object_pixel_mm(system: System) -> float:
    """In CT, at the axis."""
    distance_mm = system.source_to_detector_mm
    return system.pixel_mm * (system.source_to_axis_mm or distance_mm) / distance_mm


def _field_needed_mm(recipe: Recipe, number: int, side_mm: float) -> float:
    """Enough to see the region. A displaced CT detector sees less on one side of the axis."""
    system = recipe.systems[number][0]
    if not system.source_to_axis_mm:
        return side_mm
    zoom = system.source_to_detector_mm / system.source_to_axis_mm
    return 1.5 * zoom * (side_mm + 2 * FILTER_MARGIN_MM) + 2 * abs(system.offset_px) * system.pixel_mm


def _check_lesions(design: TrialDesign, side_mm: float, room_mm: float) -> None:
    for lesion in design.lesions:
        extent_mm = lesion.cluster_mm if lesion.kind == "calcifications" else lesion.diameter_mm
        width_mm = 2 * lesion.place_mm + max(extent_mm, 2 * lesion.place_mm)
        if not lesion.shape().disjoint and lesion.diameter_mm < SMALL_VOXELS * design.tissue.voxel_mm:
            raise InputError(
                f"The lesion {lesion.label!r} spans under {SMALL_VOXELS} of the tissue's voxels. Give the "
                "tissue a smaller voxel_mm, or use a sphere."
            )
        if (reach_mm := lesion.shape().reach_mm) > room_mm:
            raise InputError(
                f"The lesion {lesion.label!r} reaches {reach_mm:.3g} mm from its centre, which may lie "
                f"{room_mm:.3g} mm from the skin. Use a smaller lesion or thicker breasts."
            )
        if width_mm > side_mm:
            raise InputError(
                f"The lesion {lesion.label!r} and its search need {width_mm:.3g} mm, and "
                f"the region is {side_mm:.3g} mm wide. Give the region more pixels."
            )
        if lesion.place_mm and any(plane.plane != "transverse" for plane in design.planes):
            raise InputError(
                "A lesion's place varies within transverse planes. Remove the longitudinal ones."
            )


def _case_bytes(recipe: Recipe, number: int) -> int:
    """A generous estimate: the tissue that the rays cross, and a dozen copies of the projections."""
    design, most = recipe.design, 0.0
    side_mm = design.region.pixels * design.region.pixel_mm + 2 * FILTER_MARGIN_MM
    for system, kind in zip(recipe.systems[number], recipe.classes, strict=True):
        turning = system.modality == "ct"
        height_mm = side_mm if turning else kind.thickness_mm
        spread_mm = 0 if turning else 2 * height_mm * math.tan(math.radians(system.arc_deg / 2))
        long_mm = side_mm + spread_mm * any(plane.slab == "all" for plane in design.planes)
        voxels = height_mm * (long_mm + spread_mm) * side_mm / design.tissue.voxel_mm**3
        most = max(
            most, 16 * voxels + 48 * (1 + turning) * system.views * long_mm * side_mm / system.pixel_mm**2
        )
    return round(most)
