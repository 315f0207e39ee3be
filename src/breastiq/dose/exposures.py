"""The dose of one exposure or sweep, from the user's options and a header."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from breastiq.base.errors import InputError, spell
from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen
from breastiq.base.options import Option, Seed
from breastiq.base.settings import Settings
from breastiq.images.header import Header
from breastiq.physics.dosimetry import WIDEST_DEG, BreastModel, dose_per_kerma
from breastiq.physics.materials import material
from breastiq.physics.spectrum import PADDLE_MM, anode_symbol, filtered_beam, usual_filter_mm

_BREAST, _SWEEP = "Breast model", "Tomosynthesis"
# Each setting that a dose needs, what it is, and the field of a header that gives it.
NEEDED = {
    "anode": ("anode", "anode"),
    "filter": ("filter", "filter"),
    "kv": ("kV", "kv"),
    "thickness_mm": ("breast thickness", "thickness_mm"),
    "air_kerma_mgy": ("air kerma", "entrance_mgy"),
}
# The number of views moves a sweep's dose by under 1%.
_USUAL_VIEWS = 15
# Models of the breast differ by a quarter and tubes by a tenth, so these are mistakes, such as of units.
_ODD_RATIO, _ODD_HVL, _USUAL_MGY = 2.0, 1.35, (0.02, 30.0)
_Positive = Annotated[float | None, Field(gt=0)]


class DoseSettings(Settings):
    """A technique, each part of which overrides the headers', and a breast."""

    anode: Annotated[str | None, Option("The anode's material: Mo, Rh or W.")] = None
    filter: Annotated[str | None, Option("The filter's material, such as Mo, Rh, Ag, Al or Cu.")] = None
    kv: Annotated[_Positive, Option("The tube's voltage.")] = None
    hvl_mm: Annotated[_Positive, Option("The half-value layer in aluminium, behind the paddle.")] = None
    filter_mm: Annotated[_Positive, Option("The filter's thickness, in place of the half-value layer.")] = (
        None
    )
    thickness_mm: Annotated[_Positive, Option("The thickness of the compressed breast.")] = None
    air_kerma_mgy: Annotated[
        _Positive,
        Field(le=1000),
        Option(
            "The air kerma at the breast's surface, behind the paddle and without backscatter. In "
            "tomosynthesis, that of the whole sweep."
        ),
    ] = None
    arc_deg: Annotated[
        float | None, Field(ge=0, le=2 * WIDEST_DEG), Option("The whole angle of a sweep.", group=_SWEEP)
    ] = None
    views: Annotated[
        int | None,
        Field(ge=2, le=1000),
        Option(f"The number of its projections. Default: {_USUAL_VIEWS}.", group=_SWEEP),
    ] = None
    glandularity: Annotated[
        float, Field(ge=0, le=1), Option("Gland's share of the mass within the skin.", group=_BREAST)
    ] = 0.5
    skin_mm: Annotated[float, Field(ge=0, le=10), Option("The outer layer's thickness.", group=_BREAST)] = 5.0
    skin: Annotated[Literal["fat", "skin"], Option("What that layer is made of.", group=_BREAST)] = "fat"
    seed: Seed = 0

    @property
    def breast(self) -> BreastModel:
        return BreastModel(glandularity=self.glandularity, skin_mm=self.skin_mm, skin=self.skin)


class ExposureDose(Frozen):
    """One exposure, or one whole sweep. The interval is the photon transport's, not the model's.

    `unit_mgy` is the unit's own figure, and `beam_from` says what fixed the beam's quality. `special` names
    what is not a whole view of an ordinary breast, such as an implant or a test object.
    """

    file: str | None
    unit: str | None
    view: str | None
    modality: Literal["mammography", "tomosynthesis"]
    anode: str
    filter: str
    kv: float
    hvl_mm: float
    beam_from: Literal["half-value layer", "filter", "usual filter"]
    mas: float | None
    arc_deg: float | None
    thickness_mm: float
    air_kerma_mgy: float
    mean_glandular_mgy: Estimate
    unit_mgy: float | None
    special: str | None = None
    model: str
    notes: tuple[str, ...]


def exposure_dose(
    settings: DoseSettings, header: Header | None = None, unit: str | None = None
) -> ExposureDose:
    """Without a header, the settings must give the whole technique."""
    given = header or Header()
    facts: dict[str, Any] = {
        name: getattr(settings, name) or getattr(given, field) for name, (_, field) in NEEDED.items()
    }
    sweep = (
        given.kind in ("tomosynthesis", "projection") if header else bool(settings.arc_deg or settings.views)
    )
    arc_deg = (given.arc_deg if settings.arc_deg is None else settings.arc_deg) if sweep else 0.0
    # Units write 0 or -1 for what they do not know.
    known = {name: value if isinstance(value, str) else (value or 0) > 0 for name, value in facts.items()}
    lacking = {name: what for name, (what, _) in NEEDED.items() if not known[name]}
    if lacking or arc_deg is None:
        lacking |= {"arc_deg": "sweep angle"} if arc_deg is None else {}
        cause = (
            f"its header gives no {', '.join(lacking.values())}" if header else "The technique is not whole"
        )
        raise InputError(f"{cause}. Give {', '.join(map(spell, lacking))}.", setting=next(iter(lacking)))
    special = _special(given)
    notes = [*_cautions(given, settings), *special.values()]
    anode = anode_symbol(facts["anode"])
    filters = _filters(settings, given)
    name, filter_mm = filters[0]
    hvl_mm = settings.hvl_mm or (None if settings.filter_mm or _other_beam(settings, given) else given.hvl_mm)
    if not (hvl_mm or filter_mm) and (usual := usual_filter_mm(anode, name)):
        notes.append(
            f"With no half-value layer or filter thickness, {name} is taken as the usual {usual:g} mm."
        )
    others = (*((other, mm or 0.0) for other, mm in filters[1:]), ("pmma", PADDLE_MM))
    beam = filtered_beam(anode, facts["kv"], name, filter_mm=filter_mm, hvl_mm=hvl_mm, others_mm=others)
    views = max(settings.views or given.projections or _USUAL_VIEWS, 2)
    angles = np.linspace(-arc_deg / 2, arc_deg / 2, views)
    breast, kerma = settings.breast, facts["air_kerma_mgy"]
    factor = dose_per_kerma(
        beam, facts["thickness_mm"], breast, angles_deg=angles.tolist(), seed=settings.seed
    )
    notes += _doubts(kerma * factor.value, given.organ_dose_mgy, typed=bool(settings.air_kerma_mgy))
    if usual_filter_mm(anode, name) and not filters[1:]:
        usual_hvl_mm = filtered_beam(anode, facts["kv"], name).hvl_mm
        if not 1 / _ODD_HVL < beam.hvl_mm / usual_hvl_mm < _ODD_HVL:
            notes.append("The half-value layer is far from that of this anode, filter and kV. Check them.")
    return ExposureDose(
        file=header.file if header else None,
        unit=unit,
        view=given.label,
        modality="tomosynthesis" if sweep else "mammography",
        anode=anode,
        filter=" + ".join(name for name, _ in filters),
        kv=facts["kv"],
        hvl_mm=hvl_mm or round(beam.hvl_mm, 4),
        beam_from="half-value layer" if hvl_mm else "filter" if filter_mm else "usual filter",
        mas=given.mas,
        arc_deg=arc_deg if sweep else None,
        thickness_mm=facts["thickness_mm"],
        air_kerma_mgy=kerma,
        mean_glandular_mgy=factor.map(lambda per_mgy: kerma * per_mgy),
        unit_mgy=given.organ_dose_mgy,
        special=", ".join(special) or None,
        model=breast.name,
        notes=tuple(notes),
    )


def _doubts(mgy: float, unit_mgy: float | None, *, typed: bool) -> list[str]:
    if not _USUAL_MGY[0] < mgy < _USUAL_MGY[1]:
        if not typed:
            raise InputError(
                "its entrance dose is far from any mammogram's, as if in another unit than mGy. "
                f"Give {spell('air_kerma_mgy')}.",
                setting="air_kerma_mgy",
            )
        return ["No mammogram gives such a dose. Check that the air kerma is in mGy."]
    if unit_mgy and not 1 / _ODD_RATIO < mgy / unit_mgy < _ODD_RATIO:
        return [
            "The dose is over twice the unit's own, or under half. Check the header's doses and their units."
        ]
    return []


def _other_beam(settings: DoseSettings, header: Header) -> bool:
    """Whether the options describe another beam than the one whose half-value layer the header gives."""
    pairs = (settings.anode, header.anode), (settings.filter, header.filter)
    return any(a and b and not _same(a, b) for a, b in pairs) or bool(
        settings.kv and header.kv and settings.kv != header.kv
    )


def _same(one: str, other: str) -> bool:
    try:
        return material(one) == material(other)
    except InputError:
        return False


def _filters(settings: DoseSettings, header: Header) -> list[tuple[str, float | None]]:
    """Each filter and its thickness, the main one first."""
    if settings.filter and not _same(settings.filter, header.filter or settings.filter):
        return [(material(settings.filter).name, settings.filter_mm)]
    names = [settings.filter] if settings.filter else (header.filter or "").split()
    thicknesses = header.filter_mm if len(header.filter_mm) == len(names) else [None] * len(names)
    try:
        filters = [(material(name).name, mm or None) for name, mm in zip(names, thicknesses, strict=True)]
    except InputError:
        if settings.filter:
            raise
        raise InputError(
            f"its filter, {header.filter!r}, is unknown. Give {spell('filter')}.", setting="filter"
        ) from None
    # Every tube has a beryllium window already.
    filters = [one for one in filters if one[0] != "Be"] or filters
    if not all(mm for _, mm in filters[1:]):
        raise InputError(
            f"its header names several filters, and no thicknesses. Give the main one as {spell('filter')}.",
            setting="filter",
        )
    return [(filters[0][0], settings.filter_mm or filters[0][1]), *filters[1:]]


def _cautions(header: Header, settings: DoseSettings) -> list[str]:
    quantity = None if settings.air_kerma_mgy else (header.entrance_quantity or "").upper()
    if quantity in ("ESAK", "ESDBS"):
        raise InputError(
            f"its entrance dose ({quantity}) includes backscatter. Give {spell('air_kerma_mgy')}.",
            setting="air_kerma_mgy",
        )
    cautions = [
        (quantity == "ESDNOBS", "The entrance dose is an absorbed dose, and is taken for the air kerma."),
        (header.kind == "projection" and not header.is_volume,
         f"The dose is the sum over the projections' files, of which there are {header.projections}."),
    ]  # fmt: skip
    return [text for applies, text in cautions if applies]


def _special(header: Header) -> dict[str, str]:
    """What sets an exposure apart from the model's, and what that means for its dose."""
    kinds = [
        (header.implant, "implant",
         "The model has no implant, so the dose of a breast with one is only a guide."),
        (header.magnified or header.spot or header.special == "stereotaxis", "part of the breast",
         "The model irradiates the whole breast, which a magnified, spot or biopsy view does not."),
        (header.special == "contrast", "contrast-enhanced",
         "A contrast-enhanced view takes two exposures, and a row is only one of them. Add the two."),
        (header.quality_control, "test object", "A test object is taken for a breast as thick as itself."),
    ]  # fmt: skip
    return {name: note for applies, name, note in kinds if applies}
