"""The options of `qc measure`."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from breastiq.base.options import Option
from breastiq.base.settings import Settings

TestName: TypeAlias = Literal["flat", "aluminium", "edge", "iaea", "acr", "beads"]
_Positive = Annotated[float | None, Field(gt=0)]
_BY_HAND, _DQE, _OBJECTS = "By hand", "DQE", "Test objects"


class QcSettings(Settings):
    test: Annotated[
        TestName | None,
        Option("Take every image for this test object, in place of recognising it.", group=_BY_HAND),
    ] = None
    region: Annotated[
        tuple[int, int, int, int] | None,
        Option("Look only in these pixels, counted from 0.", "LEFT TOP WIDTH HEIGHT", group=_BY_HAND),
    ] = None
    air_kerma_ugy: Annotated[
        _Positive,
        Option("The air kerma at the detector in the flat field, in µGy. The DQE needs it.", group=_DQE),
    ] = None
    ugy_per_mas: Annotated[
        _Positive, Option("That air kerma for 1 mAs, in its place, if the exposures differ.", group=_DQE)
    ] = None
    quanta_per_mm2_ugy: Annotated[
        _Positive,
        Option(
            "The beam's squared SNR, per mm² and µGy. Default: that of the header's beam behind 2 mm of "
            "aluminium.",
            group=_DQE,
        ),
    ] = None
    count_d_prime: Annotated[
        float, Field(gt=0), Option("The ACR phantom's objects are counted from this d'.", group=_OBJECTS)
    ] = 5.0
    paddle_on_pmma: Annotated[
        bool,
        Option("The header's thickness is the PMMA's, and not that of the breast it mimics.", group=_OBJECTS),
    ] = False
    bead_spacing_mm: Annotated[
        _Positive, Option("The true distance between neighbouring beads, for the distortion.", group=_OBJECTS)
    ] = None
