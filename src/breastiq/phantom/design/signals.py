"""The expected signals of Petrov 2019, Table 2."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from breastiq.base.errors import InputError
from breastiq.observers.meshes import Projection, mesh_signal, read_mesh
from breastiq.observers.signals import gaussian_blob, landolt_ring, rectangle
from breastiq.phantom.design.settings import SIGNALS, SignalName
from breastiq.phantom.grid import Floats
from breastiq.phantom.score.export import slug
from breastiq.phantom.score.observer import PhantomObserver
from breastiq.phantom.score.outputs import signal_outputs
from breastiq.phantom.score.records import PLANES, STEP_MM, ScanRecord
from breastiq.regions.layout import Target

Meshes: TypeAlias = Path | str | Mapping[str, Floats]
Images: TypeAlias = dict[SignalName, dict[str, Floats]]
"""For each expected signal, its (size, size) image of each target by name."""

_MESH_SUFFIXES = (".stl", ".obj", ".ply")
# The paper's Table 2 has a maximum projection where its Table 4 has a summed one, so both are tried.
_PROJECTIONS: dict[SignalName, Projection] = {
    "central-slice": "central",
    "maximum": "maximum",
    "summed": "summed",
}
_DRAWN: dict[SignalName, Callable[[Sequence[int], float, float], Floats]] = {
    "blob": gaussian_blob,
    "landolt-small": landolt_ring,
    "landolt-large": partial(landolt_ring, measured="inner"),
    "rectangle": rectangle,
}
NEEDS: dict[SignalName, tuple[str, str]] = {
    **dict.fromkeys(_PROJECTIONS, ("the masses' meshes", "meshes")),
    "empty-phantom": ("a scan without spheres", "empty"),
}
"""What a signal is made from, and the setting that supplies it."""


def drawn_signals(targets: Sequence[Target], size: int) -> Images:
    return {
        name: {target.name: draw((size, size), target.diameter_mm, STEP_MM) for target in targets}
        for name, draw in _DRAWN.items()
    }


def empty_signals(targets: Sequence[Target], empty: ScanRecord) -> Images:
    """The middle plane of each target in a scan without spheres, above the level of its region's rim."""
    planes = empty.masses[:, PLANES // 2].astype(np.float64)
    rims = np.median(np.hstack([planes[:, 0], planes[:, -1], planes[..., 0], planes[..., -1]]), axis=1)
    return {"empty-phantom": {t.name: p - rim for t, p, rim in zip(targets, planes, rims, strict=True)}}


def mesh_signals(
    targets: Sequence[Target], kind: str, size: int, meshes: Meshes, rotation_deg: float
) -> Images:
    """From one file, scaled to each target of a kind; or from meshes in mm, in a folder or by name."""
    scaled = not isinstance(meshes, Mapping) and not Path(meshes).is_dir()
    studied = [target for target in targets if target.kind == kind]
    if isinstance(meshes, Mapping):
        found = meshes
    elif scaled:
        found = dict.fromkeys((target.name for target in studied), read_mesh(meshes))
    else:
        found = _read_folder(Path(meshes), targets)
    source = "The meshes" if isinstance(meshes, Mapping) else Path(meshes).name
    if missing := [target for target in studied if target.name not in found]:
        raise InputError(f"no mesh for {missing[0].name!r}. Add {missing[0].name}.stl.", file=source)

    def draw(target: Target, projection: Projection) -> Floats:
        diameter_mm = target.diameter_mm if scaled else None
        try:
            return mesh_signal(
                found[target.name], (size,) * 2, STEP_MM, projection, diameter_mm, rotation_deg
            )
        except InputError as error:
            raise InputError(f"for {target.name}: {error}", file=source) from None

    return {
        name: {target.name: draw(target, projection) for target in targets if target.name in found}
        for name, projection in _PROJECTIONS.items()
    }


def _read_folder(folder: Path, targets: Sequence[Target]) -> dict[str, Floats]:
    files = {slug(p.stem): p for p in sorted(folder.iterdir()) if p.suffix.lower() in _MESH_SUFFIXES}
    paths = {
        target.name: files.get(slug(target.name)) or files.get(slug(f"{target.kind} {target.diameter_mm:g}"))
        for target in targets
    }
    return {name: read_mesh(path) for name, path in paths.items() if path}


def observers_expecting(observer: PhantomObserver, images: Images) -> dict[SignalName, PhantomObserver]:
    """The observer with each signal that can be made. A target without a mesh of its own gets the blob."""

    def expecting(name: SignalName) -> PhantomObserver:
        if name in ("trained", "blob"):
            return observer.model_copy(update={"signal": name, "given_signals": {}})
        given = {
            target: tuple(signal_outputs(image, observer, STEP_MM).tolist())
            for target, image in (images["blob"] | images[name]).items()
        }
        return observer.model_copy(update={"signal": "given", "given_signals": given})

    return {name: expecting(name) for name in SIGNALS if name == "trained" or name in images}
