"""Readers' sketches in an image's own pixels, and how they compare with the map of `blur check`."""

import csv
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from breastiq.base.errors import InputError, if_damaged
from breastiq.base.frozen import Frozen
from breastiq.base.outputs import RESULT
from breastiq.base.rows import Row
from breastiq.reading.blur_form.task import grid_cells

MAP_STEP_PX = 64
"""How far apart the tiles of `heatmap.csv` are."""


class Sketch(Frozen):
    """Where one reader saw blur in one view, on a grid that divides the image of `shape` evenly."""

    exam: str
    file: str
    reader: str
    shape: tuple[int, int]
    rows: tuple[str, ...]
    """The grid, with "1" for a cell of breast that was outlined."""

    @property
    def cells(self) -> NDArray[np.bool_]:
        return grid_cells("".join(self.rows), (len(self.rows), len(self.rows[0])))

    def rectangles(self) -> list[Row]:
        """One for each run of cells in a row, in pixels. The bottom and right are exclusive."""
        cells = self.cells
        down, across = (
            np.linspace(0, length, count + 1).round().astype(int).tolist()
            for length, count in zip(self.shape, cells.shape, strict=True)
        )
        runs = np.argwhere(np.diff(cells, axis=1, prepend=False, append=False)).reshape(-1, 4)
        return [
            {"exam": self.exam, "file": self.file, "reader": self.reader}
            | {
                "top_px": down[row],
                "bottom_px": down[row + 1],
                "left_px": across[start],
                "right_px": across[end],
            }
            for row, start, _, end in runs.tolist()
        ]


class CheckedView(NamedTuple):
    """A verdict of `blur check`, and the (row, column) of the centre of each blurred tile."""

    verdict: str
    tiles: list[tuple[float, float]]

    def cells(self, shape: tuple[int, int], grid: tuple[int, int]) -> NDArray[np.bool_]:
        """The cells whose centres lie in a blurred tile."""
        offsets = (
            (np.arange(count) + 0.5) * length / count - centres[:, None]
            for length, count, centres in zip(shape, grid, np.reshape(self.tiles, (-1, 2)).T, strict=True)
        )
        down, across = ((offset >= -MAP_STEP_PX / 2) & (offset < MAP_STEP_PX / 2) for offset in offsets)
        return np.asarray(down.T @ across)


class MapComparison(Frozen):
    """One reader against `blur check` in one view. Fractions are of the breast.

    The map leaves out the breast's rim, which a sketch includes, so `dice` stays under 1.
    """

    exam: str
    file: str
    reader: str
    reader_blur: int
    verdict: str
    sketch_fraction: float
    map_fraction: float
    map_in_sketch: float | None
    dice: float | None


def overlap(
    sketch: NDArray[np.bool_], mapped: NDArray[np.bool_], breast: NDArray[np.bool_]
) -> dict[str, float | None]:
    drawn, found, both = (int((cells & breast).sum()) for cells in (sketch, mapped, sketch & mapped))
    return {
        "sketch_fraction": drawn / breast.sum(),
        "map_fraction": found / breast.sum(),
        "map_in_sketch": both / found if found else None,
        "dice": 2 * both / (drawn + found) if drawn + found else None,
    }


def read_blur_check(folder: Path, files: list[str]) -> dict[str, CheckedView]:
    """What a result folder says of those `files` that it has. One name may have more folders in front."""
    folder = folder.parent if folder.name == RESULT else folder
    reason = "no result.json and heatmap.csv as `breastiq blur check EXAMS --out DIR` writes them."
    with if_damaged(f"{reason} Give that DIR.", file=folder, setting="blur_check"):
        exams = json.loads((folder / RESULT).read_bytes())["exams"]
        views = {str(v["file"]): CheckedView(str(v["verdict"]), []) for exam in exams for v in exam["views"]}
        with (folder / "heatmap.csv").open(encoding="utf-8-sig", newline="") as table:
            for row in csv.DictReader(table):
                name = row["file"] if row["file"] in views else row["file"].removeprefix("'")
                views[name].tiles.append((float(row["row_px"]), float(row["column_px"])))

    def alike(name: str, others: list[str]) -> list[str]:
        return [other for other in others if other.endswith(f"/{name}") or name.endswith(f"/{other}")]

    found = {file: views[file] for file in files if file in views}
    for file in set(files) - set(found):
        if (
            len(names := alike(file, list(views))) == 1
            and names[0] not in found
            and alike(names[0], files) == [file]
        ):
            found[file] = views[names[0]]
    if not found:
        raise InputError(
            f"holds none of the study's views, such as {files[0]}. Check the folder that `read new` was "
            "given.",
            file=folder,
            setting="blur_check",
        )
    return found
