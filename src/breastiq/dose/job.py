"""Mean glandular doses, and for each unit the dose against thickness."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Annotated

from breastiq.base.errors import InputError, spell
from breastiq.base.jobs import job
from breastiq.base.options import DEFAULTS, OUTPUT, Argument, File, Keywords, Option
from breastiq.base.progress import track
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.dose.exposures import NEEDED, DoseSettings, ExposureDose, exposure_dose
from breastiq.images.header import Header
from breastiq.images.problems import Skipped, by_note

BAND_MM = 10
_MOST_ROWS_PRINTED = 40
_NAMES_SHOWN = 3


class DoseResult(Result):
    """The dose of each exposure. `skipped` names the files that gave none, and why."""

    exposures: tuple[ExposureDose, ...]
    skipped: tuple[Skipped, ...] = ()
    simulated: bool = False

    def by_unit(self) -> dict[tuple[str | None, str], list[ExposureDose]]:
        """The exposures of each unit in each modality. Special ones stand apart, lest they move a median."""
        groups: dict[tuple[str | None, str], list[ExposureDose]] = {}
        for exposure in self.exposures:
            modality = ", ".join(filter(None, (exposure.modality, exposure.special)))
            groups.setdefault((exposure.unit, modality), []).append(exposure)
        return groups

    def summary(self) -> list[Row]:
        return self.tables()["units"] if len(self.exposures) > _MOST_ROWS_PRINTED else self.rows()

    def rows(self) -> list[Row]:
        """Each exposure in short, without the columns that are empty."""
        rows: list[Row] = [
            {
                "file": one.file,
                "beam": f"{one.anode}/{one.filter} {one.kv:g} kV",
                "hvl_mm": round(one.hvl_mm, 3),
                "arc_deg": one.arc_deg,
                "thickness_mm": one.thickness_mm,
                "air_kerma_mgy": one.air_kerma_mgy,
                "mean_glandular_mgy": one.mean_glandular_mgy,
                "unit_mgy": one.unit_mgy,
            }
            for one in self.exposures
        ]
        return [
            {name: row[name] for name in row if any(other[name] is not None for other in rows)}
            for row in rows
        ]

    def tables(self) -> dict[str, list[Row]]:
        tables: dict[str, list[Row]] = {
            "exposures": [dict(one) | {"notes": " ".join(one.notes)} for one in self.exposures],
            "units": [],
            "thickness": [],
            "skipped": [{"file": one.file, "reason": one.reason} for one in self.skipped],
        }
        for (unit, modality), exposures in self.by_unit().items():
            named = {"unit": unit, "modality": modality}
            tables["units"].append(named | _medians(exposures))
            for start in sorted({one.thickness_mm // BAND_MM * BAND_MM for one in exposures}):
                band = [one for one in exposures if start <= one.thickness_mm < start + BAND_MM]
                tables["thickness"].append(
                    named | {"from_mm": start, "below_mm": start + BAND_MM} | _medians(band)
                )
        return {name: rows for name, rows in tables.items() if rows}

    def remarks(self, out: Path | None) -> list[str]:
        return [f"Model: {self.exposures[0].model}.", *super().remarks(out)]


def _medians(exposures: list[ExposureDose]) -> dict[str, float | int | None]:
    pairs = [(one.mean_glandular_mgy.value, one.unit_mgy) for one in exposures if one.unit_mgy]
    return {
        "exposures": len(exposures),
        "median_thickness_mm": median(one.thickness_mm for one in exposures),
        "median_mgy": median(one.mean_glandular_mgy.value for one in exposures),
        "unit_median_mgy": median(own for _, own in pairs) if pairs else None,
        "median_ratio_to_unit": median(ours / own for ours, own in pairs) if pairs else None,
    }


@job()
def estimate_dose(
    paths: Annotated[
        File | Iterable[File] | None,
        Argument(
            "DICOM files, folders or zip archives, with or without pixels.", "PATH", typed_as=list[Path]
        ),
    ] = None,
    settings: Annotated[DoseSettings, Keywords()] = DEFAULTS,
    *,
    identifiers: Annotated[bool, Option("Name each unit by its station.", group=OUTPUT)] = False,
) -> DoseResult:
    """Give the mean glandular dose of an exposure or a tomosynthesis sweep, by photon transport.

    Give the technique as options, or give images, whose headers hold it. An option then overrides every
    header. The default breast is Dance's: half glandular, in 5 mm of fat.

    >>> result = estimate_dose(anode="W", filter="Rh", kv=28, thickness_mm=50, air_kerma_mgy=5)
    >>> round(result.exposures[0].mean_glandular_mgy.value, 1)
    1.4
    """
    if settings.hvl_mm and settings.filter_mm:
        raise InputError(f"Give {spell('hvl_mm')} or {spell('filter_mm')}, not both.", setting="filter_mm")
    stored = settings.model_dump(mode="json")
    if not paths:
        if not any(getattr(settings, name) for name in NEEDED):
            raise InputError(f"Give images, or a technique: {', '.join(map(spell, NEEDED))}.")
        exposure = exposure_dose(settings)
        return DoseResult(exposures=(exposure,), settings=stored, seed=settings.seed, warnings=exposure.notes)

    from breastiq.dose.headers import one_for_each_exposure
    from breastiq.images import find_images

    catalog = find_images(paths, need_pixels=False)
    headers, passed_over = one_for_each_exposure(catalog.require_images())
    units, exposures, refused = _unit_names(headers, identifiers), [], []
    for header in track(headers, "Working out doses"):
        try:
            exposures.append(exposure_dose(settings, header, units[header.system]))
        except InputError as error:
            if len(headers) == 1:
                raise InputError(error.reason, file=header.file, setting=error.setting) from None
            refused.append(Skipped(file=header.file, reason=error.reason))
    skipped = (*refused, *catalog.damaged, *passed_over)
    if not exposures:
        reasons = by_note((one.file, one.reason) for one in skipped)
        raise InputError(f"no dose can be given. {' '.join(reasons[:_NAMES_SHOWN])}", file=catalog.given)
    lost = by_note((one.file, one.reason) for one in skipped if one.damaged)
    notes = Counter(note for one in exposures for note in one.notes)
    return DoseResult(
        exposures=tuple(exposures),
        skipped=skipped,
        simulated=any(header.simulated for header in headers),
        settings=stored,
        seed=settings.seed,
        inputs=tuple(one.file or "" for one in exposures),
        warnings=(
            *(f"No dose for {text}" for text in lost[:10]),
            *["An option overrides every header, so give those files a run of their own."] * bool(refused),
            *_overridden(settings, headers),
            *_unused(settings, exposures),
            *(f"{count} of {len(exposures)} exposures: {note}" for note, count in notes.items()),
        ),
    )


def _unit_names(headers: list[Header], identifiers: bool) -> dict[str, str]:
    """A station's name can lead to a patient, so like units are numbered instead."""
    names = {header.system: header.system if identifiers else header.anonymous().system for header in headers}
    alike, seen = Counter(names.values()), Counter[str]()
    for system, name in names.items():
        seen[name] += 1
        names[system] = f"{name} #{seen[name]}" if alike[name] > 1 else name
    return names


def _unused(settings: DoseSettings, exposures: list[ExposureDose]) -> list[str]:
    if (settings.arc_deg or settings.views) and all(one.modality == "mammography" for one in exposures):
        return [f"No header is that of a sweep, so {spell('arc_deg')} and {spell('views')} changed nothing."]
    return []


def _overridden(settings: DoseSettings, headers: list[Header]) -> list[str]:
    fields = {name: field for name, (_, field) in NEEDED.items()} | {
        name: name for name in ("hvl_mm", "arc_deg")
    }
    counts = {
        name: sum(getattr(header, field) not in (None, given) for header in headers)
        for name, field in fields.items()
        if (given := getattr(settings, name))
    }
    return [
        f"{spell(name)} replaced what {count} of the headers say." for name, count in counts.items() if count
    ]
