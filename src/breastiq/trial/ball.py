"""The scans of a study without `scanners`: a ball of tissue, in cone-beam CT of one energy."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breastiq import tomography
from breastiq.base.progress import quietly
from breastiq.base.seeds import generator
from breastiq.images.pixels import Volume
from breastiq.physics.exposure import line_integrals
from breastiq.physics.paths import Paths
from breastiq.simulation.ct.anatomy import ONE_PER_MM, Breasts, Insertion
from breastiq.simulation.ct.scanner import coverage_warnings
from breastiq.trial.design import TrialDesign
from breastiq.trial.recipe import Recipe
from breastiq.trial.reconstructor import Floats, Reconstructor, ScanPlan


class BallScans:
    """A case's anatomy is drawn and projected once, and only onto the detector rows that are read."""

    def __init__(self, recipe: Recipe, reconstructor: Reconstructor) -> None:
        self._design = design = recipe.design
        grids = [plane.grid(design.region) for plane in reconstructor.planes]
        self._plan = reconstructor.plan(
            design.scanner.geometry(),
            grids,
            tomography.Grid((design.anatomy.voxels,) * 3, design.anatomy.voxel_mm),
        )
        read = reconstructor.rows(self._plan)
        rows = design.scanner.rows_behind(read)
        self._read_rows = slice(read.start - rows.start, read.stop - rows.start)
        self._geometry = self._plan.geometry.crop(rows=rows)
        self._breasts = Breasts(design.anatomy)
        self._insertions = [Insertion(lesion, design.anatomy) for lesion in design.lesions]
        self._detectors = [design.scanner.counter(dose, rows) for dose in design.doses]
        with quietly():
            self._ground = self._project_ground()
        empty, uniform = np.zeros_like(self._breasts.ball), design.anatomy.kind == "uniform"
        self._fixed = (
            [[self._paths(self._ground)], self._with_lesions(empty, self._ground)] if uniform else None
        )
        scans = len(self._insertions) + 4
        self.case_bytes = 24 * design.anatomy.voxels**3 + 4 * scans * math.prod(self._geometry.shape)

    def scans(self, group: str, index: int, *, present: bool) -> Iterator[tuple[Floats, ScanPlan]]:
        keys = (self._design.seed, group, "present" if present else "absent", index)
        for paths in self._fixed[present] if self._fixed else self._projections(keys, present=present):
            for detector in self._detectors:
                # Every lesion and dose starts from the same random numbers, which pairs their noise.
                measured = line_integrals(paths, detector, scatter=None, rng=generator(*keys, "noise"))
                yield measured[:, self._read_rows], self._plan

    def _projections(self, keys: tuple[Any, ...], *, present: bool) -> list[Paths]:
        gland = self._breasts.gland(generator(*keys, "anatomy"))
        background = tomography.project(Volume(gland, self._design.anatomy.voxel_mm), self._geometry)
        background *= self._breasts.contrast_per_mm
        background += self._ground
        return self._with_lesions(gland, background) if present else [self._paths(background)]

    def _with_lesions(self, gland: NDArray[np.bool_], background: Floats) -> list[Paths]:
        found = []
        for insertion in self._insertions:
            tissue = self._breasts.attenuation(gland, insertion.cube)
            if insertion.is_small(self._geometry):
                found.append(insertion.averaged(self._paths(background), tissue))
            else:
                whole = tomography.project(insertion.change(tissue), self._geometry, out=background.copy())
                found.append(self._paths(whole))
        return found

    def _paths(self, integrals: Floats) -> Paths:
        return Paths(self._geometry).layer(ONE_PER_MM, integrals)

    def _project_ground(self) -> Floats:
        """What all cases share. A uniform ball is projected analytically, since steps would leave streaks."""
        anatomy, breasts = self._design.anatomy, self._breasts
        if anatomy.kind == "uniform":
            radius_mm = anatomy.diameter_mm / 2
            return tomography.project_spheres([0, 0, 0], radius_mm, anatomy.mean_per_mm, self._geometry)
        return breasts.ground_per_mm * tomography.project(
            Volume(breasts.ball, anatomy.voxel_mm), self._geometry
        )


def ball_warnings(design: TrialDesign) -> list[str]:
    grids = [plane.grid(design.region) for plane in design.planes]
    warnings = coverage_warnings(
        design.scanner, design.anatomy, max(2 * abs(g.corners()[:, 0]).max() for g in grids)
    )
    if (
        2 * max(np.linalg.norm(g.corners(outer=True), axis=1).max() for g in grids)
        > design.anatomy.diameter_mm
    ):
        warnings.append(
            f"The regions reach beyond the anatomy, which is {design.anatomy.diameter_mm:.3g} mm across, so "
            "its edge adds to beta and to the pixels' spread. Use a smaller region or more voxels."
        )
    return warnings
