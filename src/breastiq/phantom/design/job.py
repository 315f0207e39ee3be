"""The job: phantom scans and human scores to a chosen observer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from breastiq.base.errors import InputError, spell
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, ImagePaths, Keywords, Option, PixelMm, PlaneMm, Seed, Sheet
from breastiq.base.outputs import Out
from breastiq.images import LazyVolume, Volume
from breastiq.images.walking import Paths
from breastiq.phantom.design.humans import load_scores
from breastiq.phantom.design.inputs import prepare, studied_targets
from breastiq.phantom.design.result import OBSERVER_FILE, PhantomDesign
from breastiq.phantom.design.settings import DESIGN, SIGNALS_GROUP, DesignSettings
from breastiq.phantom.design.signals import NEEDS, Images, Meshes, drawn_signals, empty_signals, mesh_signals
from breastiq.phantom.design.simulated_reader import SimulatedReader
from breastiq.phantom.design.studies import run_studies
from breastiq.phantom.design.sweep import PLAIN
from breastiq.phantom.registration.pose import RegistrationSettings
from breastiq.phantom.scans import DOSE_TOLERANCE
from breastiq.phantom.score.batch import ScanGroup, record_files, record_volumes
from breastiq.phantom.score.cautions import damage_cautions
from breastiq.phantom.score.job import DoseTolerance, LandmarkTable, LayoutFile
from breastiq.phantom.score.observer import PAPER, PhantomObserver, load_observer, save_observer
from breastiq.phantom.score.records import STEP_MM, check_layout, mass_targets
from breastiq.regions.layout import Layout, load_layout
from breastiq.tables import Rows, read_table
from breastiq.tables.roles import OtherColumns

Humans: TypeAlias = Path | str | SimulatedReader | None
Observer: TypeAlias = PhantomObserver | Path | str | None
EVERY_STUDY = DesignSettings()


@job()
def design_observer(
    paths: ImagePaths,
    layout: LayoutFile,
    *,
    humans: Annotated[Humans, Option("Readers' 4-AFC scores. Columns: target, pc, mas.", "TABLE")] = None,
    simulated_reader: Annotated[bool, Option("Try the studies with simulated readers instead.")] = False,
    observer: Annotated[
        Observer,
        Option("Start from this observer, such as default.", "NAME|FILE", group=DESIGN, typed_as=str),
    ] = None,
    empty: Annotated[Paths | None, Option("A scan without the spheres.", "PATH", group=SIGNALS_GROUP)] = None,
    meshes: Annotated[
        Meshes | None, Option("The masses' mesh, or a folder with one for each.", "PATH", group=SIGNALS_GROUP)
    ] = None,
    settings: Annotated[DesignSettings, Keywords()] = DEFAULTS,
    landmarks: LandmarkTable = None,
    registration: Annotated[RegistrationSettings, Keywords()] = DEFAULTS,
    dose_tolerance: DoseTolerance = DOSE_TOLERANCE,
    columns: OtherColumns = (),
    sheet: Sheet = None,
    pixel_mm: PixelMm = None,
    plane_mm: PlaneMm = None,
    seed: Seed = 0,
    out: Out = DEFAULTS,
) -> PhantomDesign:
    """Run the design studies of Petrov 2019 on one system's scans, at one or more doses.

    Without readers nothing is chosen, and the other studies still run. The chosen observer holds for this
    phantom, system and group of readers only; `out` gets it as observer.json, for scoring. `sheet` and
    `columns` are those of `humans`, or else of `landmarks`.

    >>> design = design_observer("phantom/scans", "phantom/layout.toml", studies=["bias"], reading_scans=4)
    >>> design.observer.channels.kind
    'gabor'
    """
    if simulated_reader:
        if humans:
            raise InputError(f"Give {spell('humans')} or {spell('simulated_reader', True)}, not both.")
        humans = SimulatedReader()
    folder = out.path and out.folder("phantom observer", [OBSERVER_FILE])
    brief = _Brief.of(
        layout, humans, meshes, observer, settings, has_empty=empty is not None, sheet=sheet, columns=columns
    )
    reading: dict[str, Any] = {"pixel_mm": pixel_mm, "plane_mm": plane_mm, "registration": registration}
    if empty is not None:
        brief.add_empty(record_files(empty, brief.layout, **reading)[0])
    reading |= {} if isinstance(brief.readers, Rows) else {"sheet": sheet, "columns": columns}
    groups, skipped = record_files(
        paths, brief.layout, landmarks=landmarks, dose_tolerance=dose_tolerance, **reading
    )
    design = brief.run(groups, dose_tolerance, seed, **reading | {"registration": registration.model_dump()})
    if folder:
        save_observer(design.observer, folder / OBSERVER_FILE)
    return design.model_copy(update={"warnings": (*damage_cautions(skipped), *design.warnings)})


def design_from_groups(
    groups: Sequence[ScanGroup],
    layout: Layout | Path | str,
    *,
    humans: Humans = None,
    empty: Volume | LazyVolume | None = None,
    meshes: Meshes | None = None,
    observer: Observer = None,
    settings: DesignSettings = EVERY_STUDY,
    seed: int = 0,
) -> PhantomDesign:
    """`design_observer` for scans that `record_volumes` or `record_files` has registered and cut."""
    brief = _Brief.of(layout, humans, meshes, observer, settings, has_empty=empty is not None)
    if empty is not None:
        brief.add_empty(record_volumes([empty], brief.layout))
    return brief.run(groups, DOSE_TOLERANCE, seed)


def design_from_volumes(
    volumes: Iterable[Volume | LazyVolume], layout: Layout, **options: Any
) -> PhantomDesign:
    """`design_from_groups` for volumes in memory. A generator of them is taken one at a time."""
    return design_from_groups(record_volumes(volumes, layout), layout, **options)


@dataclass(frozen=True, eq=False)
class _Brief:
    """All but the scans. It is read first, so that a mistake in it costs no wait."""

    layout: Layout
    readers: Rows | SimulatedReader | None
    base: PhantomObserver
    images: Images
    settings: DesignSettings

    @classmethod
    def of(
        cls,
        layout: Layout | Path | str,
        humans: Humans,
        meshes: Meshes | None,
        observer: Observer,
        settings: DesignSettings,
        *,
        has_empty: bool,
        sheet: str | None = None,
        columns: Sequence[str] = (),
    ) -> "_Brief":
        layout = load_layout(layout)
        check_layout(layout)
        studied_targets(layout, settings.kind)
        readers = (
            humans
            if isinstance(humans, SimulatedReader | None)
            else load_scores(read_table(humans, sheet=sheet), layout.targets, settings.kind, columns)
        )
        base = load_observer(observer or (PAPER if settings.protocol == "petrov-2019" else PLAIN))
        targets, size = mass_targets(layout), round(layout.roi_mm / STEP_MM)
        images = drawn_signals(targets, size)
        if meshes is not None:
            images |= mesh_signals(targets, settings.kind, size, meshes, settings.mesh_rotation_deg)
        for name in settings.training_signals:
            if name in NEEDS and name not in images and not (has_empty and name == "empty-phantom"):
                what, setting = NEEDS[name]
                raise InputError(f"The signal {name} needs {what} ({spell(setting)}).", setting=setting)
        return cls(layout, readers, base, images, settings)

    def add_empty(self, groups: Sequence[ScanGroup]) -> None:
        scans = [scan for group in groups for scan in group.scans]
        if len(scans) > 1:
            raise InputError(f"{len(scans)} scans were given as the one without spheres. Give one.")
        if not scans[0].record:
            raise InputError(f"the scan without spheres: {scans[0].reason}", file=scans[0].source)
        self.images.update(empty_signals(mass_targets(self.layout), scans[0].record))

    def run(
        self, groups: Sequence[ScanGroup], dose_tolerance: float, seed: int, **recorded: Any
    ) -> PhantomDesign:
        material = prepare(groups, self.layout, self.readers, self.settings, dose_tolerance, seed)
        readers = self.readers
        recorded |= {
            "humans": readers.table.name if isinstance(readers, Rows) else readers and readers.model_dump(),
            **(readers.recorded if isinstance(readers, Rows) else {}),
            "observer": self.base.model_dump(mode="json"),
            "signals": list(self.images),
            "dose_tolerance": dose_tolerance,
        }
        design = run_studies(material, self.base, self.images, self.settings, layout_name=self.layout.name)
        return design.model_copy(
            update={
                "settings": self.settings.model_dump(mode="json") | recorded,
                "seed": seed,
                "inputs": tuple(scan.source for group in groups for scan in group.scans),
            }
        )
