"""The results of `qc measure`, as a history keeps them."""

from collections.abc import Iterator
from datetime import date

from breastiq.base.errors import InputError, spell
from breastiq.base.estimate import Estimate
from breastiq.history.visits import Measure, Setup, Visit
from breastiq.qc.records import Measurement
from breastiq.qc.result import QcResult

_THICKNESS_STEP_MM = 5
_FAULTS = ("bad_lines", "bad_pixels", "nonuniformity_percent")


def visits_of(result: QcResult, day: date | None) -> Iterator[Visit]:
    """The flat fields of a series are kept as their response, since their exposures differ on purpose."""
    by_file = {one.file: one for one in result.measurements}
    for series in result.series:
        members = [by_file.pop(file) for file in series.files]
        kept = {"mas": None, "digest": members[0].digest[:16] + members[-1].digest[:16]}
        # A fault of the detector must still meet its limit. The middle exposure is nearest to a clinical one.
        middle = members[len(members) // 2].metrics
        faults = {name: middle[name] for name in _FAULTS if name in middle}
        yield _visit(members[0].model_copy(update=kept), "response", series.metrics | faults, day)
    for one in by_file.values():
        yield _visit(one, one.test, one.metrics, day)


def _visit(one: Measurement, test: str, metrics: dict[str, Estimate], day: date | None) -> Visit:
    if not (day := day or (one.acquired and one.acquired.date())):
        raise InputError(f"has no date. Give it with {spell('day')}.", file=one.file, setting="day")
    protocol = [one.kind if one.kind != "raw" else "", one.reconstruction, one.beam]
    if test == "aluminium" and one.thickness_mm:
        protocol.append(f"{round(one.thickness_mm / _THICKNESS_STEP_MM) * _THICKNESS_STEP_MM} mm")
    # A volume's spacing may follow the object's height, but a detector's changes only with its binning.
    protocol.append(f"{one.pixel_mm[0] * 1000:.0f} µm pixels" * (one.kind != "tomosynthesis"))
    if test == "edge":
        protocol.append(" and ".join(axis for axis in "xy" if f"mtf_{axis}" in one.curves))
    technique = {
        name: Measure(value=x, standard_error=0) for name in ("mas", "kv") if (x := getattr(one, name))
    }
    return Visit(
        setup=Setup(
            system=one.unit, test=test, protocol=", ".join(filter(None, protocol)), simulated=one.simulated
        ),
        day=day,
        digest=one.digest,
        measures={name: Measure.of(estimate) for name, estimate in metrics.items()} | technique,
        mas=one.mas or None,
        software=one.software,
        operator=one.operator,
        details={"file": one.file},
    )
