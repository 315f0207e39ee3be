"""What `reconstruct` can be told."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from breastiq.base.errors import InputError, spell
from breastiq.base.options import INPUT, PIXEL_MM, Option
from breastiq.images.response import ResponseOption
from breastiq.tomography.iterative import Sart

Values: TypeAlias = Literal["counts", "line-integrals"]
Direction: TypeAlias = Literal["forward", "reverse"]
_Step = Annotated[float, Field(ge=0.001, le=100)]
_Place = Annotated[float, Field(ge=-2000, le=2000)]
_Side = Annotated[int, Field(ge=1, le=100_000)]
_SCAN, _GRID = "The scan, where it differs from the system's", "The volume"


class ReconstructSettings(Sart):
    """An option comes before the header, and the header before the system."""

    method: Annotated[Literal["fdk", "sart"], Option("Filtered back-projection, or SART.")] = "fdk"
    filter: Annotated[Literal["ram-lak", "shepp-logan", "hann"], Option("FDK's window.")] = "ram-lak"
    values: Annotated[Values | None, Option("What the pixels hold, where that is not plain.")] = None
    response: ResponseOption = None
    pixel_mm: Annotated[_Step | None, PIXEL_MM] = None
    modality: Annotated[
        Literal["tomosynthesis", "ct"] | None, Option("Which to use, of a system that has both.", group=INPUT)
    ] = None
    views: Annotated[PositiveInt | None, Option("The number of projections.", group=_SCAN)] = None
    arc_deg: Annotated[
        PositiveFloat | None, Option("The whole angle, with the views evenly spaced.", group=_SCAN)
    ] = None
    direction: Annotated[
        Direction | None,
        Option("The direction of the tube's travel. Default: the one that fits the data.", group=_SCAN),
    ] = None
    chest_wall: Annotated[
        Literal["left", "right"] | None,
        Option(
            "The chest wall's edge, in tomosynthesis. Default: the edge that the object touches.", group=_SCAN
        ),
    ] = None
    thickness_mm: Annotated[
        float | None,
        Field(gt=0, le=500),
        Option("The thickness of the object on the support, in tomosynthesis.", group=_GRID),
    ] = None
    voxel_mm: Annotated[
        _Step | None,
        Option(
            "A voxel's side within a plane. Default: a detector pixel, in CT as seen at the axis.",
            group=_GRID,
        ),
    ] = None
    plane_mm: Annotated[
        _Step | None,
        Option("The distance between planes. Default: 1 in tomosynthesis, and a voxel in CT.", group=_GRID),
    ] = None
    shape: Annotated[
        tuple[_Side, _Side, _Side] | None,
        Option("The volume's size, in voxels. Default: the whole field.", "Z Y X", group=_GRID),
    ] = None
    centre_mm: Annotated[
        tuple[_Place, _Place, _Place] | None,
        Option("The volume's centre. Default: the field's middle.", "Z Y X", group=_GRID),
    ] = None

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        other, names = ("sart", Sart.model_fields) if self.method == "fdk" else ("fdk", ["filter"])
        for name in names:
            if getattr(self, name) != type(self).model_fields[name].default:
                raise InputError(f"{spell(name)} needs {spell('method', other)}.")
        return self
