"""Flat fields at several exposures: the response curve and the sources of noise."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from breastiq.base.errors import spell
from breastiq.base.estimate import Estimate
from breastiq.images.series import grouped
from breastiq.qc.boxes import Floats
from breastiq.qc.records import ExposureSeries, Measurement
from breastiq.stats.intervals import jackknife_estimate, student_estimate, within
from breastiq.stats.propagation import product, reach

_FEWEST_LEVELS, _LEAST_SPAN, _LEAST_R_SQUARED = 4, 2.0, 0.99
_MOST_OFFSET = 0.02
"""Of an image's mean."""
# What is right, or is needed to find the curve, however the values were read; and what an offset spares.
_OF_ANY_RESPONSE = r"mean|sd$|bad_|left_out"
_OF_ANY_OFFSET = _OF_ANY_RESPONSE + r"|sdnr|cnr|mtf|.*d_prime|.*_count"


def exposure_series(measurements: Sequence[Measurement]) -> Iterator[ExposureSeries]:
    flats = [one for one in measurements if one.test == "flat" and "sd" in one.metrics]
    for group in grouped(flats, lambda one: (one.sitting, one.beam, one.kv, one.thickness_mm)):
        group = sorted(group, key=lambda one: one.metrics["mean"].value)
        means = np.array([one.metrics["mean"].value for one in group])
        if (np.diff(np.log(means)) > 0.05).sum() + 1 < _FEWEST_LEVELS or means[-1] < _LEAST_SPAN * means[0]:
            continue
        files = tuple(one.file for one in group)
        metrics, exposures = {}, np.array([one.mas or 0 for one in group])
        if exposures.all() and len(set(exposures)) >= _FEWEST_LEVELS:
            metrics = _response(exposures, means)
            if metrics["r_squared"].value < _LEAST_R_SQUARED:
                yield ExposureSeries(files=files, metrics={"r_squared": metrics["r_squared"]})
                continue
            # An offset that was left in would pass for electronic noise.
            if means[0] > metrics["residual_offset"].value:
                means = means - metrics["residual_offset"].value
        metrics |= _noise_sources(means, [one.metrics["sd"] for one in group])
        yield ExposureSeries(files=files, metrics=metrics)


def _spared(series: ExposureSeries, one: Measurement) -> str | None:
    """None if the series bears out how an image was read. Otherwise the pattern of its figures that hold."""
    if offset := series.metrics.get("residual_offset"):
        level = one.metrics["mean"].value if "mean" in one.metrics else 0.0
        return None if offset.covers(0) or abs(offset.value) <= _MOST_OFFSET * level else _OF_ANY_OFFSET
    return _OF_ANY_RESPONSE if "r_squared" in series.metrics else None


def without_misread(one: Measurement, series: ExposureSeries) -> Measurement:
    """Without the figures that a series of its own detector shows to be wrong."""
    if not (spared := _spared(series, one)):
        return one
    metrics, curves = (
        {name: value for name, value in part.items() if re.match(spared, name)}
        for part in (one.metrics, one.curves)
    )
    note = "The flat fields show the detector's response to be misread, so what rests on it is withheld."
    return one.model_copy(update={"metrics": metrics, "curves": curves, "notes": (*one.notes, note)})


def response_fault(series: ExposureSeries, flats: Sequence[Measurement]) -> str | None:
    """What a series shows to be wrong with the response that its flat fields were read by."""
    if not _spared(series, flats[0]):
        return None
    if offset := series.metrics.get("residual_offset"):
        return f"meets zero exposure at {offset.value:.3g}. Add that to the offset, with {spell('response')}."
    means = [one.metrics["mean"].value for one in flats]
    decades = np.log10([one.mas or 0 for one in flats])
    if np.corrcoef(decades, means)[0, 1] ** 2 < _LEAST_R_SQUARED:
        return f"is not linear. If none is saturated, give {spell('response')}."
    slope, at_1_mas = np.polyfit(decades, means, 1)
    return (
        f"is logarithmic. Give {spell('response')} a file with "
        f'curve = "log", values_per_decade = {abs(slope):.4g} and offset = {at_1_mas:.4g}'
        + ", and sign = -1 if the stored values fall with exposure."
    )


def _fit(terms: Floats, values: Floats, errors: Floats, *, known: bool) -> tuple[Floats, Floats, float]:
    """Weighted least squares: coefficients, covariance and its freedom. A misfit widens `known` errors."""
    weighted, freedom = terms / errors[:, None], len(values) - terms.shape[1]
    inverse = np.linalg.pinv(weighted)
    coefficients = inverse @ (values / errors)
    misfit = float(((weighted @ coefficients - values / errors) ** 2).sum() / freedom)
    return coefficients, inverse @ inverse.T * max(misfit, known), 100 if known else freedom


def _response(mas: Floats, means: Floats) -> dict[str, Estimate]:
    """A tube's output varies by a share of itself, so the lowest exposures fix the offset."""
    line, covariance, freedom = _fit(np.column_stack([mas**0, mas]), means, mas, known=False)
    offset, gain = (student_estimate(line[at], covariance[at, at], freedom) for at in (0, 1))
    left_out = [np.corrcoef(np.delete(mas, at), np.delete(means, at))[0, 1] ** 2 for at in range(len(mas))]
    fit = jackknife_estimate(float(np.corrcoef(mas, means)[0, 1] ** 2), left_out)
    return {"value_per_mas": gain, "residual_offset": offset, "r_squared": fit.clipped(0, 1)}


def _noise_sources(means: Floats, sds: list[Estimate]) -> dict[str, Estimate]:
    """variance = e² + q² p + s² p², and each term's share at the middle exposure."""
    variances, errors = np.array([(sd.value**2, sd.value * reach(sd)) for sd in sds]).T
    usual, metrics = float(np.median(means)), {}
    parts, covariance, freedom = _fit(
        np.vander(means / usual, 3, increasing=True), variances, errors, known=True
    )
    for power, name in enumerate(("electronic", "quantum", "structure")):
        part = student_estimate(parts[power], covariance[power, power], freedom)
        metrics[f"{name}_noise"] = product((part, 1), scale=usual**-power).clipped(0, np.inf).map(np.sqrt)
        share = within(part.value / parts.sum(), reach(part) / parts.sum())
        metrics[f"{name}_share"] = share.clipped(0, 1)
    return metrics
