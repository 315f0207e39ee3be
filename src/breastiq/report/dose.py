"""The report of `dose`."""

from typing import Any

from breastiq.base.rows import Row
from breastiq.dose.job import DoseResult
from breastiq.report.page import Banner, Block, Heading, Picture, TableBlock, Text
from breastiq.report.style import COLOURS, panel_grid, picture, short

_MOST_PANELS, _MOST_ROWS, _COLUMNS = 24, 200, 2
_HEADINGS = {
    "unit": "unit",
    "modality": "modality",
    "median_thickness_mm": "median thickness (mm)",
    "band": "thickness (mm)",
    "exposures": "exposures",
    "median_mgy": "median dose (mGy)",
    "unit_median_mgy": "the unit's own (mGy)",
    "median_ratio_to_unit": "median ratio",
}


def blocks(result: DoseResult) -> list[Block]:
    first, tables = result.exposures[0], result.tables()
    page: list[Block] = [Heading("Mean glandular dose" + " (simulated images)" * result.simulated, 1)]
    model = Text(
        f"The breast is a model, not the patient's own. {first.model}. Intervals are 95%, of the photon "
        "transport alone; other models of the breast give doses that differ by a quarter."
    )
    if len(result.exposures) == 1:
        page += [Banner(f"{first.mean_glandular_mgy.value:.2f} mGy"), model, TableBlock(result.summary())]
    else:
        doses = sorted(one.mean_glandular_mgy.value for one in result.exposures)
        page += [
            Banner(f"{len(doses):,} exposures, from {doses[0]:.2f} to {doses[-1]:.2f} mGy"),
            model,
            TableBlock(
                _readable(tables["units"]),
                "Each unit's own figure comes from its maker's model of the breast.",
            ),
            Heading("Dose against thickness"),
            _against_thickness(result),
        ]
        for unit, modality in list(result.by_unit())[:_MOST_PANELS]:
            bands: list[Row] = [
                {"band": f"{row['from_mm']:g} to under {row['below_mm']:g}"} | dict(row)
                for row in tables["thickness"]
                if (row["unit"], row["modality"]) == (unit, modality)
            ]
            page += [Heading(f"{unit}, {modality}", 3), TableBlock(_readable(bands, skip=3))]
    if refused := tables.get("skipped"):
        page += [
            Heading("Files without a dose"),
            TableBlock(refused[:_MOST_ROWS], "skipped.csv lists them all."),
        ]
    if 1 < len(result.exposures) <= _MOST_ROWS:
        page += [Heading("Exposures"), TableBlock(result.rows(), "exposures.csv has every column.")]
    return page


def _readable(rows: list[Row], *, skip: int = 0) -> list[Row]:
    """Without the first `skip` of the headings."""
    shown = list(_HEADINGS.items())[skip:]
    return [{heading: row[name] for name, heading in shown if name in row} for row in rows]


def _against_thickness(result: DoseResult) -> Picture:
    every = sorted(result.by_unit().items(), key=lambda item: -len(item[1]))
    groups = sorted(every[:_MOST_PANELS], key=lambda item: str(item[0]))
    canvas, panels = panel_grid(len(groups), _COLUMNS, row_in=2.8, sharex=True, sharey=True)
    for panel, ((unit, modality), exposures) in zip(panels, groups, strict=True):
        thicknesses = [one.thickness_mm for one in exposures]
        style: dict[str, Any] = {
            "markersize": 5 if len(exposures) < 200 else 2,
            "alpha": 0.8 if len(exposures) < 200 else 0.3,
        }
        panel.plot(
            thicknesses, [one.mean_glandular_mgy.value for one in exposures], "o", color=COLOURS[0], **style
        )
        panel.plot(
            thicknesses, [one.unit_mgy or float("nan") for one in exposures], "x", color=COLOURS[1], **style
        )
        panel.set_title(f"{short(unit or '', 48)}\n{modality}", fontsize=9)
        panel.set(xlabel="compressed thickness (mm)", ylabel="mean glandular dose (mGy)")
        panel.tick_params(labelbottom=True, labelleft=True)
    panels[0].set_ylim(bottom=0)
    left_out = f" Only the {_MOST_PANELS} busiest are drawn." * (len(every) > _MOST_PANELS)
    return picture(canvas, f"Blue dots are breastiq's doses, and orange crosses the unit's own.{left_out}")
