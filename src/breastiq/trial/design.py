"""The settings that determine a trial's images, and the conditions that they span."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, product
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, JsonValue, PlainSerializer, PositiveFloat, model_validator

from breastiq.base.errors import InputError, choose
from breastiq.base.settings import Settings
from breastiq.base.user_code import name_of
from breastiq.physics.materials import Composition, Material, material
from breastiq.physics.system import Modality
from breastiq.simulation.breast.anatomy import BreastClass, BreastTissue
from breastiq.simulation.breast.labelled import LabelledBreasts
from breastiq.simulation.ct.anatomy import Anatomy, CentralLesion
from breastiq.simulation.ct.scanner import Dose, FdkSettings, Scanner
from breastiq.simulation.lesions import Lesion, make_lesion
from breastiq.tomography.grid import Grid
from breastiq.tomography.iterative import Sart
from breastiq.trial.scanners import ScannerPoint, TrialScanner

MOST_CONDITIONS = 1000
# The settings, by table, that only the ball of tissue has, and that only a study with `scanners` has.
BALL_ONLY = {"": {"anatomy", "scanner"}, "lesions": {"attenuation_per_mm"}, "doses": {"photons"}}
SCANNERS_ONLY = {
    "": {"scanners", "population", "tissue", "volumes"},
    "lesions": {"material", "grains", "cluster_mm", "vary_shape", "place_mm"},
    "doses": {"mean_glandular_mgy", "mas", "air_kerma_mgy"},
    "planes": {"step_mm", "modality"},
    "reconstructions": {"modality"},
}
_FEWEST_VIEWS = 3
_TOMOSYNTHESIS_STEP_MM = 1.0

PlaneName = Literal["transverse", "longitudinal"]


Function: TypeAlias = Annotated[
    str | Callable[..., Any],
    PlainSerializer(lambda own: own if isinstance(own, str) else name_of(own), when_used="json"),
]


class TrialLesion(CentralLesion):
    """For `calcifications`, `diameter_mm` is that of each of the `grains`, in a ball `cluster_mm` across.

    With `vary_shape` each case has its own outline or cluster. A test case's lesion lies anywhere within
    `place_mm` of the region's middle, along each of its sides.
    """

    name: str = ""
    kind: Literal["sphere", "mass", "spiculated", "calcifications"] = "sphere"  # type: ignore[assignment]
    material: str | Composition | None = None
    grains: int = Field(5, ge=1, le=200)
    cluster_mm: PositiveFloat = 5.0
    vary_shape: bool = False
    place_mm: float = Field(0.0, ge=0)

    @model_validator(mode="after")
    def _grains_are_sound(self) -> Self:
        if self.kind != "calcifications" and (_is_given(self, "grains") or _is_given(self, "cluster_mm")):
            raise InputError('`grains` and `cluster_mm` go with kind = "calcifications".')
        if self.kind == "calcifications" and self.diameter_mm > 1:
            raise InputError("For calcifications, diameter_mm is that of one grain. Give at most 1 mm.")
        return self

    @property
    def label(self) -> str:
        return self.name or f"{self.kind} {self.diameter_mm:g} mm"

    @property
    def substance(self) -> Material:
        return material(self.material or ("calcium-oxalate" if self.kind == "calcifications" else "mass"))

    def shape(self, variation: int = 0) -> Lesion:
        seed = self.shape_seed + variation
        return make_lesion(self.kind, self.diameter_mm, seed, cluster_mm=self.cluster_mm, grains=self.grains)


class TrialDose(Dose):
    """With `scanners`, the whole scan's dose in one of three units, or in none for the system's own mAs."""

    name: str = ""
    mean_glandular_mgy: PositiveFloat | None = None
    mas: float | None = Field(None, gt=0, le=1e6)
    air_kerma_mgy: float | None = Field(None, gt=0, le=1e6)

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if len(self.amount) > 1:
            raise InputError(f"Give a dose in one unit, not as {' and '.join(self.amount)}.")
        return self

    @property
    def amount(self) -> dict[str, float]:
        """As `physics.technique` takes it."""
        return {unit: value for unit, value in self if unit in SCANNERS_ONLY["doses"] and value}

    @property
    def label(self) -> str:
        units = {"mean_glandular_mgy": "mGy", "mas": "mAs", "air_kerma_mgy": "mGy air kerma"}
        given = "".join(f"{value:g} {units[unit]}" for unit, value in self.amount.items())
        return self.name or ("no noise" if self.noise == "none" else given or f"{self.photons:g} photons")


class Reconstruction(FdkSettings):
    """FDK, `sart`, or the user's `function(projections, geometry, grid)`; then, if given, `denoiser(image)`.

    A function is `file.py:name`, `module:name` or a callable, and `options` are its keyword arguments.
    Calls to it take turns unless it is `thread_safe`. With a `modality`, only such scanners use it.
    """

    name: str = ""
    sart: Sart | None = None
    function: Function | None = None
    options: dict[str, JsonValue] = Field(default_factory=dict)
    denoiser: Function | None = None
    denoiser_options: dict[str, JsonValue] = Field(default_factory=dict)
    thread_safe: bool = False
    modality: Literal["tomosynthesis", "ct"] | None = None

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.function and self.sart:
            raise InputError("Give a reconstruction either `sart` or a function.")
        if not self.is_fdk and (self.filter, self.interpolation) != ("ram-lak", "linear"):
            what = "SART" if self.sart else "A function"
            raise InputError(f"{what} replaces FDK, so it takes no filter or interpolation. Remove them.")
        if (self.options and not self.function) or (self.denoiser_options and not self.denoiser):
            raise InputError("`options` go with a function, and `denoiser_options` with a denoiser.")
        return self

    @property
    def is_fdk(self) -> bool:
        return not (self.function or self.sart)

    @property
    def filter_name(self) -> str | None:
        if not self.is_fdk:
            return None
        return self.filter if isinstance(self.filter, str) else "custom"

    @property
    def label(self) -> str:
        first, then = (name_of(f).rpartition(":")[2] if f else "" for f in (self.function, self.denoiser))
        words = first or ("sart" if self.sart else f"{self.filter_name} {self.interpolation}")
        return self.name or (f"{words} + {then}" if then else words)


class Region(Settings):
    """The square image that observers see. With `scanners`, its pixels are by default the finest one's."""

    pixels: int = Field(128, ge=16, le=1024)
    pixel_mm: PositiveFloat = 0.1014


class Plane(Settings):
    """The plane at z (transverse) or y (longitudinal) = `offset_mm` from the lesion, or a slab about it.

    A slab is one image, or a `stack` that observers read whole. That of `all` the planes of tomosynthesis is
    a synthetic mammogram. Planes are `step_mm` apart: by default 1 in tomosynthesis, and a pixel in CT.
    """

    name: str = ""
    plane: PlaneName = "transverse"
    offset_mm: float = 0.0
    slab: Annotated[int, Field(ge=1, le=1024)] | Literal["all"] = 1
    combine: Literal["mean", "maximum", "stack"] = "mean"
    step_mm: float | None = Field(None, ge=0.01, le=10)
    modality: Literal["tomosynthesis", "ct"] | None = None

    @model_validator(mode="after")
    def _can_be_made(self) -> Self:
        if self.slab == "all" and (self.combine == "stack" or self.offset_mm):
            raise InputError("All the planes are combined by their mean or maximum, and have no offset.")
        if not any(map(self.serves, ("tomosynthesis", "ct"))):
            raise InputError("Only tomosynthesis has all the planes, and only CT longitudinal ones.")
        return self

    def serves(self, modality: str) -> bool:
        other = self.slab == "all" if modality == "ct" else self.plane == "longitudinal"
        return not other and self.modality in (None, modality)

    @property
    def images(self) -> int:
        return self.slab if self.combine == "stack" and self.slab != "all" else 1

    @property
    def label(self) -> str:
        if self.slab == "all":
            return self.name or f"synthetic 2D by {self.combine}"
        return self.name or (self.plane if self.slab == 1 else f"{self.plane} {self.combine} of {self.slab}")

    def spacing_mm(self, region: Region, modality: str) -> float:
        return self.step_mm or (_TOMOSYNTHESIS_STEP_MM if modality == "tomosynthesis" else region.pixel_mm)

    def grid(
        self,
        region: Region,
        modality: str = "ct",
        centre_mm: Sequence[float] = (0, 0, 0),
        between_mm: tuple[float, float] = (0, 0),
    ) -> Grid:
        """About a lesion at `centre_mm`, (z, y, x), in a breast that lies `between_mm` two heights."""
        normal, step_mm = int(self.plane == "longitudinal"), self.spacing_mm(region, modality)
        shape, voxel_mm, centre = [region.pixels] * 3, [region.pixel_mm] * 3, list(centre_mm)
        voxel_mm[normal], centre[normal] = step_mm, centre[normal] + self.offset_mm
        if self.slab == "all":
            shape[0], centre[0] = round((between_mm[1] - between_mm[0]) / step_mm), sum(between_mm) / 2
        else:
            shape[normal] = self.slab
        return Grid(shape, voxel_mm, centre)


@dataclass(frozen=True)
class Condition:
    """One way of imaging one lesion, and which of a case's images is the first to show it.

    `ranks` number its lesion, dose, scanner, plane and reconstruction. The ball's scanner is None.
    """

    name: str
    lesion: TrialLesion
    dose: TrialDose
    scanner: ScannerPoint | None
    plane: Plane
    reconstruction: Reconstruction
    ranks: tuple[int, ...]
    present_image: int
    absent_image: int

    @property
    def modality(self) -> Modality:
        return modality_of(self.scanner)


def modality_of(point: ScannerPoint | None) -> Modality:
    return point.scanner.modality if point else "ct"


class TrialDesign(Settings):
    """Everything that the images of a case depend on.

    With `scanners`, a case is a compressed breast: one of a `population` grown from `tissue`, or a place in
    one of the `volumes`. Without, it is a ball of `anatomy` in one CT `scanner` of one energy.
    """

    seed: int = Field(0, ge=0)
    anatomy: Anatomy = Field(default_factory=Anatomy)
    scanner: Scanner = Field(default_factory=Scanner)
    scanners: tuple[TrialScanner, ...] = ()
    population: tuple[BreastClass, ...] = Field(default_factory=lambda: (BreastClass(),), max_length=100)
    tissue: BreastTissue = Field(default_factory=BreastTissue)
    volumes: LabelledBreasts | None = None
    region: Region = Field(default_factory=Region)
    lesions: tuple[TrialLesion, ...] = Field(default_factory=lambda: (TrialLesion(),))
    doses: tuple[TrialDose, ...] = Field(default_factory=lambda: (TrialDose(),))
    planes: tuple[Plane, ...] = Field(default_factory=lambda: (Plane(),))
    reconstructions: tuple[Reconstruction, ...] = Field(default_factory=lambda: (Reconstruction(),))

    @model_validator(mode="after")
    def _conditions_are_distinct(self) -> Self:
        views = [self.views(modality_of(point)) for point in self.points()]
        ways = sum(len(planes) * len(own) for planes, own in views)
        if (count := ways * len(self.lesions) * len(self.doses)) > MOST_CONDITIONS:
            raise InputError(f"{count:,} conditions, and the limit is {MOST_CONDITIONS:,}. Split the study.")
        for kind in ("lesions", "doses", "population"):
            check_names(kind.replace("population", "classes"), [item.label for item in getattr(self, kind)])
        check_names("scanners", [point.label if point else "" for point in self.points()])
        for modality in {modality_of(point) for point in self.points()}:
            (planes, reconstructions), whose = self.views(modality), f" for {modality}" * bool(self.scanners)
            check_names(f"planes{whose}", [plane.label for plane in planes])
            check_names(f"reconstructions{whose}", [own.label for own in reconstructions])
        check_names("conditions", [condition.name for condition in self.conditions()])
        uniform = (self.tissue if self.scanners else self.anatomy).kind == "uniform"
        if uniform and any(dose.noise == "none" for dose in self.doses):
            raise InputError("A uniform background without noise makes every case the same. Add noise.")
        return self

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        for table, names in (BALL_ONLY if self.scanners else SCANNERS_ONLY).items():
            for item, name in product(getattr(self, table) if table else [self], sorted(names)):
                if _is_given(item, name):
                    needs = "does not go with" if self.scanners else "needs a list of"
                    raise InputError(f"The setting {f'{table} {name}'.strip()!r} {needs} [[scanners]].")
        if not self.scanners:
            self._check_ball()
        elif any(dose.noise == "unattenuated" for dose in self.doses):
            raise InputError("With [[scanners]], the noise is that of the photons that pass the breast.")
        elif self.volumes and (_is_given(self, "population") or self.tissue.kind == "uniform"):
            raise InputError("[volumes] replace the population and its tissue. Keep one or the other.")
        for name in (name for scanner in self.scanners for name in scanner.by_class):
            known = (
                [Path(f).name for f in self.volumes.files]
                if self.volumes
                else [k.label for k in self.population]
            )
            if name != (meant := choose("class", name, known)):
                raise InputError(f"Write the class {name!r} as {meant!r}.")
        deep = {modality_of(point) for point in self.points()} - {"mammography"}
        idle = [plane.label for plane in self.planes if plane != Plane() and not any(map(plane.serves, deep))]
        idle += [own.label for own in self.reconstructions if own.modality not in (None, *deep)]
        plain = FdkSettings().arguments
        idle += [
            own.label for own in self.reconstructions if not (deep or (own.is_fdk and own.arguments == plain))
        ]
        if idle:
            raise InputError(f"No scanner of this study makes {idle[0]!r}. Remove it.")
        return self

    def _check_ball(self) -> None:
        if self.scanner.views < _FEWEST_VIEWS:
            raise InputError(f"CT needs {_FEWEST_VIEWS} views or more, not {self.scanner.views}.")
        if any(lesion.kind == "calcifications" for lesion in self.lesions):
            raise InputError("Calcifications need a real beam. Give a list of [[scanners]].")

    def points(self) -> list[ScannerPoint | None]:
        """Each scanner, once for each point of its sweeps."""
        return [point for scanner in self.scanners for point in scanner.points()] or [None]

    def views(self, modality: Modality) -> tuple[list[Plane], list[Reconstruction]]:
        """A modality's planes and reconstructions. A mammogram has neither, but meets each denoiser."""
        if modality != "mammography":
            return (
                [plane for plane in self.planes if plane.serves(modality)],
                [own for own in self.reconstructions if own.modality in (None, modality)],
            )
        distinct: dict[Any, Reconstruction] = {}
        for own in (own for own in self.reconstructions if not own.modality):
            kept = {name: value for name, value in own if name.startswith(("denoiser", "thread"))}
            name = (own.name or own.label.rpartition(" + ")[2]) if own.denoiser else "unprocessed"
            distinct.setdefault((own.denoiser, repr(own.denoiser_options)), Reconstruction(name=name, **kept))
        return [Plane(name="mammogram")], list(distinct.values()) or [Reconstruction(name="unprocessed")]

    def image_count(self, *, present: bool) -> int:
        """The images of one case. A case without a lesion serves every lesion's conditions."""
        views = (self.views(modality_of(point)) for point in self.points())
        each = sum(len(own) * sum(plane.images for plane in planes) for planes, own in views)
        return (len(self.lesions) if present else 1) * len(self.doses) * each

    def conditions(self) -> list[Condition]:
        """In the order of a case's images: by lesion, then dose, scanner, plane and reconstruction."""
        conditions, image, absent = [], 0, self.image_count(present=False)
        lists: list[Any] = [self.lesions, self.doses, self.points()]
        outer: Any
        for outer in product(*map(enumerate, lists)):
            planes, reconstructions = self.views(modality_of(outer[2][1]))
            named = [len(self.lesions) > 1, len(self.doses) > 1, bool(self.scanners)]
            named += [len(items) > 1 or not self.scanners for items in (planes, reconstructions)]
            for inner in product(enumerate(planes), enumerate(reconstructions)):
                chosen: list[Any] = [*outer, *inner]
                ranks, parts = zip(*chosen, strict=True)
                name = ", ".join(part.label for part in compress(parts, named))
                lesion, dose, scanner, plane, own = parts
                conditions.append(
                    Condition(name, lesion, dose, scanner, plane, own, ranks, image, image % absent)
                )
                image += plane.images
        return conditions

    def design(self) -> "TrialDesign":
        """These settings alone, without what a study adds to them."""
        return TrialDesign(**{name: getattr(self, name) for name in TrialDesign.model_fields})


def _is_given(settings: Settings, name: str) -> bool:
    """Other than its default. A result's settings name every one, so being named says nothing."""
    return bool(
        getattr(settings, name) != type(settings).model_fields[name].get_default(call_default_factory=True)
    )


def check_names(kind: str, labels: list[str]) -> None:
    if not labels:
        raise InputError(f"The list of {kind} is empty. Give one, or leave the list out for the default.")
    seen = set()
    for label in labels:
        if label.casefold() in seen:
            raise InputError(f"Two {kind} are both called {label!r}. Give each its own `name`.")
        seen.add(label.casefold())
