"""What needs the exposure's technique: the mean glandular dose and the DQE."""

from collections.abc import Sequence

import numpy as np

from breastiq.base.errors import InputError, spell
from breastiq.base.estimate import Estimate
from breastiq.images.header import Header
from breastiq.qc.detectability import dqe
from breastiq.qc.records import Measurement, QcCurve
from breastiq.qc.settings import QcSettings
from breastiq.stats.propagation import average

# Dance's standard breasts, and the PMMA that absorbs as each does.
_PMMA_MM = (20, 30, 40, 45, 50, 60, 70, 80)
_BREAST_MM = (21, 32, 45, 53, 60, 75, 90, 103)
_GLANDULARITY = (0.97, 0.67, 0.41, 0.29, 0.20, 0.09, 0.04, 0.03)
_DQE_AT = (1, 2, 4)


def _with(one: Measurement, metrics: dict[str, Estimate], note: str, **curves: QcCurve) -> Measurement:
    changes = {"metrics": one.metrics | metrics, "curves": one.curves | curves, "notes": (*one.notes, note)}
    return one.model_copy(update=changes)


def with_dose(one: Measurement, header: Header, settings: QcSettings) -> Measurement:
    """The mean glandular dose of the standard breast that the PMMA stands for."""
    if not (header.entrance_mgy and header.thickness_mm):
        return _with(one, {}, "There is no dose: the header gives no entrance dose or no thickness.")
    from breastiq.dose.exposures import DoseSettings, exposure_dose

    breast_mm = header.thickness_mm
    if settings.paddle_on_pmma:
        breast_mm = round(float(np.interp(breast_mm, _PMMA_MM, _BREAST_MM)))
    glandularity = round(float(np.interp(breast_mm, _BREAST_MM, _GLANDULARITY)), 2)
    try:
        dose = exposure_dose(DoseSettings(thickness_mm=breast_mm, glandularity=glandularity), header)
    except InputError as error:
        return _with(one, {}, f"There is no dose: {error.reason.partition('. Give')[0]}.")
    # The kerma was that on the PMMA, and the breast's top would be nearer to the tube.
    distance = header.source_to_entrance_mm or 600.0
    nearer = (distance / (distance - breast_mm + header.thickness_mm)) ** 2
    mgy = dose.mean_glandular_mgy.map(lambda value: value * nearer)
    note = f"The dose is that of Dance's breast of {breast_mm:g} mm, {glandularity:.0%} glandular."
    return _with(one, {"mean_glandular_mgy": mgy}, note)


def with_dqe(
    one: Measurement, header: Header, others: Sequence[Measurement], settings: QcSettings
) -> Measurement:
    """An edge takes its noise from the middle one of that day's flat fields, or else from itself."""
    setting = "flat", one.sitting, one.beam, one.kv
    flats = [other for other in others if (other.test, other.sitting, other.beam, other.kv) == setting]
    flats = [flat for flat in (flats if flats and one.test == "edge" else [one]) if "nnps" in flat.curves]
    if not flats:
        return _with(one, {}, "There is no DQE without a noise power spectrum. Add a flat field.")
    flats.sort(key=lambda flat: flat.metrics["mean"].value)
    flat, levels = flats[len(flats) // 2], [flat.metrics["mean"].value for flat in flats]
    if settings.air_kerma_ugy and levels[-1] > 1.1 * levels[0]:
        return _with(
            one, {}, f"There is no DQE: the flat fields' exposures differ. Give {spell('ugy_per_mas')}."
        )
    if not (kerma_ugy := settings.air_kerma_ugy or (settings.ugy_per_mas or 0) * (flat.mas or 0)):
        return _with(one, {}, f"There is no DQE: the header gives no mAs. Give {spell('air_kerma_ugy')}.")
    try:
        quanta = settings.quanta_per_mm2_ugy or _quanta(
            header, {"pmma": 45} if one.test == "iaea" else {"Al": 2}
        )
    except InputError:
        return _with(one, {}, f"There is no DQE: the beam is unknown. Give {spell('quanta_per_mm2_ugy')}.")

    def along(axis: str) -> QcCurve:
        mtf, nnps = one.curves[f"mtf_{axis}"], flat.curves[f"nnps_{axis}"]
        return QcCurve.of(nnps.at, lambda at: dqe(mtf(at), nnps(at), kerma_ugy * quanta))

    curves = {f"dqe_{axis}": along(axis) for axis in "xy" if f"mtf_{axis}" in one.curves}
    top = flat.curves["nnps"].at[-1]
    metrics = {
        f"dqe_at_{at}": average([curve(at) for curve in curves.values()]) for at in _DQE_AT if at <= top
    }
    if any(min(curve.low[:3]) > 1 for curve in curves.values()):
        return _with(
            one, {}, "There is no DQE: it would exceed 1. Is the air kerma in µGy, and the offset right?"
        )
    source = "its own noise" if flat is one else f"the noise of {flat.file}"
    note = f"The DQE is from {source}, at {kerma_ugy:.4g} µGy and {quanta:.0f} quanta/(mm² µGy)."
    return _with(one, metrics, note, **curves)


def _quanta(header: Header, behind_mm: dict[str, float]) -> float:
    from breastiq.physics.spectrum import filtered_beam

    if not (header.anode and header.filter and header.kv):
        raise InputError("no beam")
    beam = filtered_beam(header.anode, header.kv, header.filter, filter_mm=next(iter(header.filter_mm), None))
    for name, thickness_mm in behind_mm.items():
        beam = beam.filtered(name, thickness_mm)
    return beam.squared_snr_per_ugy
