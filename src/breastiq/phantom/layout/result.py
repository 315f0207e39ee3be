"""What `phantom layout` found, and the file that it proposes."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from breastiq.base.errors import spell
from breastiq.base.files import write_text
from breastiq.base.frozen import Frozen
from breastiq.base.results import Result
from breastiq.base.rows import Row
from breastiq.phantom.registration.overlay import Overlay
from breastiq.regions.layout import Kind, Layout, Point, layout_text

LAYOUT_FILE = "layout.toml"


class FoundObject(Frozen):
    """Something in the scan. Only a mass's diameter can be measured."""

    kind: Kind | Literal["bead"]
    position_mm: Point
    measured_diameter_mm: float | None = None
    contrast: float
    grains: int | None = None
    landmark: bool = False
    target: str | None = None


class ProposedLayout(Result):
    layout: Layout
    objects: tuple[FoundObject, ...]
    simulated: bool = False
    overlay: Overlay | None = Field(default=None, exclude=True, repr=False)

    def summary(self) -> list[Row]:
        return [
            {"kind": found.kind}
            | {f"{axis}_mm": round(value, 2) for axis, value in zip("xyz", found.position_mm, strict=True)}
            | found.model_dump(exclude={"kind", "position_mm"})
            for found in self.objects
        ]

    def remarks(self, out: Path | None) -> list[str]:
        written = (
            f"Layout: {out / LAYOUT_FILE}" if out else f"Pass {spell('out', 'DIR')} to write the layout file."
        )
        return [*super().remarks(out), written]

    def write(self, path: Path | str) -> None:
        """The layout file. Clusters whose grain size is unknown follow as comments, to be filled in."""
        unsized = [found for found in self.objects if found.kind == "calcifications" and not found.target]
        drafts = (
            f'\n# [[targets]]\n# name = "calcifications {number}"\n# kind = "calcifications"\n'
            f"# diameter_mm =    # the maker's grain size; these run from the faintest cluster up\n"
            f"# position_mm = {list(found.position_mm)}\n"
            for number, found in enumerate(unsized, start=1)
        )
        write_text(Path(path), layout_text(self.layout) + "".join(drafts))
