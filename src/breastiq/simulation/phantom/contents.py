"""What the container holds, as paths of each material in place of the water or air around it.

Masses should rest on the sheet. Among the spheres even a small one keeps them away, and that pocket of water
shows as clearly as a large mass.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from breastiq import tomography
from breastiq.base.errors import InputError, choose
from breastiq.images.pixels import Volume
from breastiq.physics.materials import VACUUM
from breastiq.physics.paths import Paths
from breastiq.regions.layout import Target
from breastiq.simulation.phantom.container import container_paths, mean_material
from breastiq.simulation.phantom.model import Phantom, lesion_of
from breastiq.simulation.phantom.packing import pack_spheres
from breastiq.simulation.phantom.placement import Placement
from breastiq.tomography.geometry import Geometry

_VOXELS_PER_DIAMETER = 24
_GREATEST_SHORTFALL = 0.03


def present_targets(phantom: Phantom, omit: Collection[str]) -> list[Target]:
    names = [target.name for target in phantom.layout.targets]
    omitted = {choose("target", name, names) for name in ([omit] if isinstance(omit, str) else omit)}
    return [target for target in phantom.layout.targets if target.name not in omitted]


def shaken_spheres(phantom: Phantom, targets: Sequence[Target], shake: int) -> NDArray[np.float64]:
    """Rows of [x, y, z, radius] in the phantom's frame. Masses push spheres aside; grains do not."""
    obstacles = [np.empty((0, 4))]
    for target in masses_among(targets):
        lesion = lesion_of(target)
        obstacles.append(np.column_stack([lesion.centres_mm[:, ::-1] + target.position_mm, lesion.radii_mm]))
    spheres = pack_spheres(phantom, np.vstack(obstacles), shake)
    wanted = phantom.filling.sphere_fraction
    reached = 4 / 3 * np.pi * (spheres[:, 3] ** 3).sum() / phantom.chambers_mm3
    if reached < wanted - _GREATEST_SHORTFALL:
        raise InputError(
            f"These spheres jam at {reached:.0%} of the volume, short of {wanted:.0%}. Lower "
            "sphere_fraction, or add smaller sizes."
        )
    return spheres


def phantom_paths(
    placement: Placement, geometry: Geometry, targets: Sequence[Target], spheres: NDArray[np.float64] | None
) -> Paths:
    """The container and all that it holds. Without `spheres` there is no water either."""
    pose, system, filling = placement.in_scanner, placement.system, placement.phantom.filling
    around = VACUUM if spheres is None else system.material("water")
    paths = container_paths(
        placement, geometry, mean_material(placement, water=spheres is not None, spheres=False)
    )
    if spheres is not None and len(spheres):
        lengths = tomography.project_spheres(pose.apply(spheres[:, :3]), spheres[:, 3], 1.0, geometry)
        paths = paths.layer(system.material("pmma") - around, lengths)
    in_phantom = placement.in_phantom(geometry)
    if masses := [mass for mass in map(_voxelised, masses_among(targets)) if _in_view(mass, in_phantom)]:
        lengths = np.zeros(geometry.shape, np.float32)
        for mass in masses:
            tomography.project(mass, in_phantom, out=lengths)
        paths = paths.layer(system.material("mass") - around, lengths)
    beads = system.material("aluminium", listed_as="landmark") - around
    paths = paths.spheres(beads, pose.apply(placement.phantom.layout.landmarks_mm), filling.landmark_mm / 2)
    if grains := [
        (*np.add(target.position_mm, (x, y, 0)), target.diameter_mm / 2)
        for target in targets
        if target.kind == "calcifications"
        for x, y in filling.grains_mm
    ]:
        calcium = system.material("calcium-carbonate", listed_as="calcification") - around
        paths = paths.spheres(calcium, pose.apply(np.array(grains)[:, :3]), np.array(grains)[:, 3])
    return paths


def masses_among(targets: Sequence[Target]) -> list[Target]:
    return [target for target in targets if target.kind != "calcifications"]


def _in_view(volume: Volume, geometry: Geometry) -> bool:
    corners = tomography.Grid(volume.shape, volume.voxel_mm, volume.centre_mm).corners()
    columns = geometry.shadow(corners, "A mass", "Check the system's distances.")[..., 1]
    return bool(((columns[:, 1] > 0) & (columns[:, 0] < geometry.detector_shape[1] - 1)).any())


@lru_cache(maxsize=32)
def _voxelised(target: Target) -> Volume:
    lesion, voxel = lesion_of(target), target.diameter_mm / _VOXELS_PER_DIAMETER
    reach = (np.abs(lesion.centres_mm) + lesion.radii_mm[:, None]).max(axis=0)
    planes, rows, columns = (int(2 * extent / voxel) + 2 for extent in reach)
    return Volume(lesion.voxelise((planes, rows, columns), voxel), voxel, target.position_mm[::-1])
