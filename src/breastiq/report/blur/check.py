"""The report of `blur check`: the verdict first, the views hung as usual, and the spectra below."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
from PIL import Image

from breastiq.base.settings import parse_settings
from breastiq.blur import BlurCheck, BlurSettings, ExamVerdict, ViewAnalysis, ViewVerdict, compare_views
from breastiq.blur.check import note_on
from breastiq.blur.crops import Crop
from breastiq.blur.hill import COMMON_PER_MM, scaled_spectra
from breastiq.images.exams import hanging_place
from breastiq.report.blur.closeup import hung_png, motion_in
from breastiq.report.blur.overlay import MOTION_SCALE_MM, frame_for, magnitude_jpeg, overlay_jpeg
from breastiq.report.page import Banner, Block, Columns, Heading, Picture, TableBlock, Text
from breastiq.report.style import figure, frequency_extent, picture, short, show_image

Pair = tuple[ViewVerdict, ViewAnalysis]

_TONES: dict[str, Literal["good", "bad", "caution"]] = {
    "sharp": "good",
    "blurred": "bad",
    "not_assessed": "caution",
}
_CLOSEUP = 480
_WORDS = {"sharp": "✓ Sharp", "blurred": "✗ Blurred", "not_assessed": "? Not assessed"}
_KEY = (
    f"Colour marks tissue that moved, from yellow at {MOTION_SCALE_MM[0]} mm to red at "
    f"{MOTION_SCALE_MM[1]:g} mm or more, and the strokes lie along the motion. Black was left out. "
    "Sharp means that no motion that matters was found. Its bound is on motion of the whole breast: "
    "a part alone may have moved further unseen."
)


def blocks(result: BlurCheck) -> list[Block]:
    settings = parse_settings(
        BlurSettings, {name: result.settings[name] for name in BlurSettings.model_fields}
    )
    page: list[Block] = [Heading("Motion blur", 1)]
    several = len(result.exams) > 1
    if several:
        page += _overview(result)
    for index in sorted(result.pictured, key=lambda i: (result.exams[i].verdict != "blurred", i)):
        exam = result.exams[index]
        pairs = sorted(
            zip(exam.views, result.pictured[index], strict=True),
            key=lambda pair: hanging_place(pair[0].label),
        )
        page += [Heading(exam.name)] if several else []
        page += _exam(exam, pairs)
        page += [] if several else [Text(f"{_KEY} {result.notice}")]
        page += _closeups(pairs, result.crops)
        page += _spectra(pairs, settings)
        page += [] if several else _paper(pairs, settings)
    return [*page, Heading("Every view"), TableBlock(result.summary())]


def _overview(result: BlurCheck) -> list[Block]:
    counts = Counter(exam.verdict for exam in result.exams)
    text = (
        f"{len(result.exams)} exams: {counts['blurred']} with a blurred view, {counts['sharp']} sharp, "
        f"{counts['not_assessed']} not fully assessed"
    )
    tone = _TONES[next(verdict for verdict in ("blurred", "not_assessed", "sharp") if counts[verdict])]
    shown = f"Pictured: {len(result.pictured)}, blurred ones first. The table at the end has every view."
    return [Banner(text, tone), Text(f"{shown} {_KEY} {result.notice}")]


def _exam(exam: ExamVerdict, pairs: list[Pair]) -> list[Block]:
    current = [pair for pair in pairs if pair[0].current] or pairs
    named = [view.label for view, _ in current if view.verdict == exam.verdict]
    headline = f"{_WORDS[exam.verdict]}: {'no motion found' if exam.verdict == 'sharp' else ', '.join(named)}"
    frame = frame_for([analysis for _, analysis in pairs])
    page: list[Block] = [
        Banner(headline, _TONES[exam.verdict]),
        *_rows([_column(*pair, frame) for pair in current]),
    ]
    if earlier := [pair for pair in pairs if pair[0].superseded and not pair[0].duplicate]:
        page += [
            Heading("Earlier exposures, since retaken", 3),
            *_rows([_column(*pair, frame) for pair in earlier]),
        ]
    return page


def _rows(columns: Sequence[list[Block]]) -> list[Block]:
    """Four to a row, at one width."""
    padded = [*columns, *[[] for _ in range(-len(columns) % 4)]]
    return [Columns(padded[start : start + 4]) for start in range(0, len(padded), 4)]


def _column(view: ViewVerdict, analysis: ViewAnalysis, frame: tuple[float, float]) -> list[Block]:
    finding = _WORDS[view.verdict]
    remarks = [view.file, note_on(view)]
    if view.verdict == "blurred":
        finding += f", {view.motion_mm:.1f} mm"
        remarks[0] = f"{view.area_fraction:.0%} of the tissue moved"
    elif view.at_most_mm is not None:
        remarks.insert(0, f"whole-breast motion ≤ {view.at_most_mm:.2f} mm; no bound for a part")
    if view.severity is not None:
        remarks.append(f"severity {view.severity:.0f} of 100")
    if analysis.header.simulated:
        remarks.append("simulated")
    drawn = Picture(
        overlay_jpeg(analysis, view, frame_mm=frame), "; ".join(filter(None, remarks)), "image/jpeg"
    )
    return [Heading(view.label, 3), Banner(finding, _TONES[view.verdict]), drawn]


def _closeups(pairs: list[Pair], crops: dict[str, list[Crop]]) -> list[Block]:
    """Each blurred view's moved tissue, beside its own sharp tissue or else that of a sharp view."""
    cut = [
        (view, analysis, crop, motion_in(crop, view.heatmap))
        for view, analysis in pairs
        for crop in crops.get(view.file, ())
    ]
    rows: list[Block] = []
    for view, _ in pairs:
        moved = [entry for entry in cut if entry[0] is view and entry[3]]
        sharp = [entry for entry in cut if not entry[3] and (entry[0] is view or entry[0].verdict == "sharp")]
        sharp.sort(key=lambda entry: entry[0] is not view)
        if moved:
            rows.append(Columns([[_closeup(*entry)] for entry in moved[:1] + sharp[:1]]))
    return rows and [Heading("At full resolution", 3), *rows]


def _closeup(view: ViewVerdict, analysis: ViewAnalysis, crop: Crop, motion_mm: float | None) -> Picture:
    # The page has room for two of this side at one pixel each.
    top, left = np.maximum(np.subtract(crop.grey.shape, _CLOSEUP) // 2, 0)
    grey = crop.grey[top : top + _CLOSEUP, left : left + _CLOSEUP]
    # A skin edge in what was cut off must not leave one crop paler than the other.
    low, high = np.percentile(grey[grey > 0] if grey.any() else grey, (0.5, 99.5))
    grey = (np.interp(grey, (low, max(high, low + 1)), (25, 255)) * (grey > 0)).astype(np.uint8)
    finding = f"moved by {motion_mm:.1f} mm" if motion_mm else "no motion found"
    caption = f"{view.label}, {finding}; {grey.shape[1] * analysis.pixel_mm[1]:.0f} mm wide"
    return Picture(hung_png(Image.fromarray(grey), analysis), caption)


def _spectra(pairs: list[Pair], settings: BlurSettings) -> list[Block]:
    shown = [(view, analysis) for view, analysis in pairs if view.current and analysis.whole][:4]
    if not shown:
        return []
    canvas, axes = figure(1, 5, height_in=2.5, width_ratios=[2.1, 1, 1, 1, 1])
    for view, analysis in shown:
        kept = (analysis.frequency > 0.2) & (analysis.frequency <= 0.5 / max(analysis.pixel_mm))
        axes[0].plot(
            analysis.frequency[kept],
            np.log10(scaled_spectra(analysis).mean(axis=0)[kept]),
            label=short(view.label, 20),
        )
    axes[0].axvspan(*settings.band_per_mm, color="0.9", zorder=0)
    axes[0].set(xlabel="cycles/mm", ylabel="log₁₀ relative power")
    axes[0].legend(frameon=False, fontsize=8)
    for panel in axes[1:]:
        panel.set_axis_off()
    for panel, (view, analysis) in zip(axes[1:], shown, strict=False):
        values = analysis.by_direction.astype(np.float32)
        show_image(
            panel,
            values,
            short(view.label, 20),
            cmap="RdBu_r",
            vmin=-1.5,
            vmax=1.5,
            extent=frequency_extent(values.shape, analysis.pixel_mm),
        )
        panel.set(xlim=(-4, 4), ylim=(4, -4))
    caption = (
        f"Left: Wiener spectra, scaled to agree at {COMMON_PER_MM:g} cycles/mm; the paper's band is shaded. "
        "Right: power by direction to 4 cycles/mm, as the image is stored; red is more than average. "
        "Oriented tissue gives a wedge. Motion leaves a band across its direction, narrower if it is longer."
    )
    return [picture(canvas, caption)]


def _paper(pairs: list[Pair], settings: BlurSettings) -> list[Block]:
    analyses = [analysis for _, analysis in pairs]
    compared = [(*pair, c) for pair, c in zip(pairs, compare_views(analyses, settings), strict=True) if c]
    if not compared:
        return []
    frame = frame_for(analyses)
    columns: list[list[Block]] = [
        [Picture(magnitude_jpeg(analysis, comparison.heatmap, frame_mm=frame), view.label, "image/jpeg")]
        for view, analysis, comparison in compared
        if view.current
    ]
    rows = [{"file": view.file, **dict(comparison.metrics)} for view, _, comparison in compared]
    text = (
        "Regions with significantly less power than the sharpest view, from yellow (a small loss) to red "
        "(all of it). This does not decide the verdict: a lower dose and smoother tissue also lose power."
    )
    return [Heading("The comparison of Hill 2018"), Text(text), *_rows(columns), TableBlock(rows)]
