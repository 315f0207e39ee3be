"""The report of `qc measure`."""

import gc
import re
from collections.abc import Mapping

from breastiq.base.estimate import Estimate
from breastiq.base.rows import Row
from breastiq.images.series import grouped
from breastiq.qc.metrics import HEADLINES, TEST_NAMES, qc_metric
from breastiq.qc.records import Measurement
from breastiq.qc.result import QcResult, shown
from breastiq.regions import acr
from breastiq.report.page import Banner, Block, Columns, Contents, Heading, TableBlock, Text
from breastiq.report.qc import figures

_MOST_ROWS, _IMAGES_A_SWEEP = 200, 6


def blocks(result: QcResult) -> list[Block]:
    simulated = any(one.simulated for one in result.measurements)
    in_series = {file for series in result.series for file in series.files}
    drawn = [one for one in result.measurements if one.overlay]
    drawn.sort(key=lambda one: one.file in in_series)
    page: list[Block] = [Heading("Routine quality control" + " (simulated images)" * simulated, 1)]
    counts = f"{len(result.measurements)} measured" + f", {len(result.skipped)} not" * bool(result.skipped)
    page.append(Banner(counts, "caution" if result.skipped else "neutral"))
    if drawn:
        page.append(Contents([(f"image-{number}", "", _headline(one)) for number, one in enumerate(drawn)]))
    if len(drawn) < len(result.measurements):
        page.append(Text(f"Only the first {len(drawn)} images are shown. measurements.csv holds them all."))
    if result.skipped:
        page += [Heading("Not measured"), TableBlock(result.tables()["skipped"][:_MOST_ROWS])]
    by_file = {one.file: one for one in result.measurements}
    for series in result.series:
        flats = [by_file[file] for file in series.files]
        page += [Heading(f"Response and noise: {flats[0].unit}, {flats[0].beam}"), _metrics(series.metrics)]
        page.append(figures.response_picture(series, flats))
    squares = [one for one in result.measurements if one.test == "aluminium" and one.thickness_mm]
    for group in grouped(squares, lambda one: (one.unit, one.acquired and one.acquired.date())):
        if len({one.thickness_mm for one in group}) > 1:
            page += [Heading(f"SDNR over thicknesses: {group[0].unit}"), figures.thickness_picture(group)]
    for number, one in enumerate(drawn):
        page.append(Heading(f"{TEST_NAMES[one.test]}: {one.file}", anchor=f"image-{number}"))
        page += image_blocks(one, result.settings["count_d_prime"])
        # A drawn figure holds megabytes in reference cycles, which Python is slow to look for.
        if (number + 1) % _IMAGES_A_SWEEP == 0:
            gc.collect()
    return page


def _headline(one: Measurement) -> dict[str, str]:
    names = [name for name in HEADLINES[one.test] if name in one.metrics and name != "mean"]
    names = names[:3] + [name for name in names[3:] if name.startswith("bad") and one.metrics[name].value]
    figures = "; ".join(f"{qc_metric(name).label} {one.metrics[name].value:.3g}" for name in names)
    return {"file": one.file, "object": TEST_NAMES[one.test], "unit": one.unit, "figures": figures}


def image_blocks(one: Measurement, count_d_prime: float) -> list[Block]:
    facts: list[object] = [
        one.unit,
        one.acquired and f"{one.acquired:%Y-%m-%d %H:%M}",
        one.operator,
        one.beam,
    ]
    facts += [one.kv and f"{one.kv:g} kV", one.mas and f"{one.mas:g} mAs", one.kind]
    facts.append(one.read_as and f"read as {one.read_as}")
    page: list[Block] = [Text(", ".join(str(fact) for fact in facts if fact) + ". " + " ".join(one.notes))]
    table = _metrics(
        {name: value for name, value in one.metrics.items() if not re.match(r"[a-z]+_\d_", name)}
    )
    assert one.overlay
    overlay = figures.overlay_picture(one.overlay, close_up=one.test in ("acr", "beads"))
    page += [table, overlay] if one.overlay.variance else [Columns([[table], [overlay]])]
    if one.bad_lines:
        page.append(Banner(f"Bad lines: {', '.join(one.bad_lines)}", "caution"))
    if one.test == "acr":
        page.append(
            TableBlock(
                [_object_row(one, kind, rank) for kind in acr.SIZES_MM for rank in acr.RANKS],
                f"Objects are counted from the largest while d' is at least {count_d_prime:g}. The ACR's own "
                "score is visual, so these counts are neither that score nor a pass.",
            )
        )
    return page + ([figures.curves_picture(one)] if one.curves else [])


def _object_row(one: Measurement, kind: str, rank: int) -> Row:
    name = f"{kind}_{rank + 1}"
    d_prime, contrast = (one.metrics.get(f"{name}_{figure}") for figure in ("d_prime", "contrast"))
    return {
        "object": name.replace("_", " "),
        "mm": acr.SIZES_MM[kind][rank],
        "d'": format(d_prime, ".1f") if d_prime else "covered",
        "contrast": contrast and format(contrast, ".2%"),
    }


def _metrics(metrics: Mapping[str, Estimate]) -> TableBlock:
    return TableBlock(
        [{"metric": qc_metric(name).label, "value (95%)": shown(x)} for name, x in metrics.items()]
    )
