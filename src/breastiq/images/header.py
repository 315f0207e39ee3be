"""What a file says about its image. No name, ID or birth date of a patient is ever read."""

from datetime import datetime
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from breastiq.base.frozen import Frozen

Kind: TypeAlias = Literal["raw", "processed", "synthetic", "tomosynthesis", "projection", "other"]
Side: TypeAlias = Literal["L", "R"]

_KEYS = ("accession", "study_uid", "series_uid", "sop_uid", "source_uid")
# With an appointment book these find the patient too, and free text may hold anything.
_CIRCUMSTANCES = ("acquired", "station", "operator", "description")


class LookupTable(Frozen):
    """A DICOM lookup table. Values beyond either end take that end's entry."""

    first: int
    bits: int
    entries: bytes

    def __call__(self, values: NDArray[Any]) -> NDArray[np.float32]:
        table = np.frombuffer(self.entries, "<u2").astype(np.float32)
        return table.take(values.astype(np.int32) - self.first, mode="clip")


class Header(Frozen):
    """The facts about one image or volume. What the file does not say is None."""

    file: str = ""
    """The name, relative to the folder that the user gave."""
    format: str = ""
    kind: Kind = "other"
    other_modality: str | None = None
    """What the image is, if it is neither a radiograph nor tomosynthesis: "Ultrasound", "MR", "CT"."""
    side: Side | None = None
    view: str | None = None
    modifiers: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()

    pixel_mm: tuple[float, float] | None = None
    """(row, column) spacing; a volume's middle plane's."""
    spacing_from: str | None = None
    """The attribute that gave `pixel_mm`, and so the plane that its millimetres refer to."""
    plane_mm: float | None = None
    magnification: float | None = None
    """The estimated magnification of the breast at the detector. `pixel_mm` is not divided by it."""

    bits: int | None = None
    lossy: bool = False
    burnt_in_text: bool | None = None
    """Whether the pixels may show text that identifies the patient, if the file says."""
    inverted: bool = False
    """Low values are shown white. This concerns display only."""
    window: tuple[float, float] | None = None
    """The (centre, width) to display with."""
    window_function: str | None = None
    voi_table: LookupTable | None = Field(default=None, exclude=True, repr=False)
    """The table to display with, in place of the window."""
    intensity: Literal["LIN", "LOG", "OTHER"] | None = None
    intensity_sign: Literal[1, -1] | None = None
    """+1 where more x-rays give higher values."""
    detector_values: bool = False
    """Stored for processing, though not a mammogram: a tomosynthesis projection, for one."""
    linear: bool = False
    """The values are proportional to exposure. Only `linearise` sets it."""
    padding: tuple[float, float] | None = None
    """The inclusive range of values that marks background."""

    implant: bool = False
    magnified: bool = False
    spot: bool = False
    partial: bool = False
    quality_control: bool = False
    simulated: bool = False
    special: str | None = None
    """A procedure other than plain imaging: stereotaxis, contrast or slab."""

    manufacturer: str | None = None
    model: str | None = None
    station: str | None = None
    software: str | None = None
    operator: str | None = None
    reconstruction: str | None = None
    description: str | None = None
    anode: str | None = None
    filter: str | None = None
    """The materials, parted by spaces."""
    filter_mm: tuple[float, ...] = ()
    """Each material's thickness."""
    kv: float | None = None
    mas: float | None = None
    exposure_ms: float | None = None
    force_n: float | None = None
    thickness_mm: float | None = None
    """Of the compressed breast."""
    hvl_mm: float | None = None
    """The half-value layer in aluminium."""
    entrance_mgy: float | None = None
    """The entrance dose. Like `mas` and `organ_dose_mgy`, it is that of a whole sweep in a volume."""
    entrance_quantity: str | None = None
    """What `entrance_mgy` is, in DICOM's terms: IAK (incident air kerma), ESAK, ESDBS or ESDNOBS."""
    organ_dose_mgy: float | None = None
    """The unit's own figure for the mean glandular dose."""
    source_to_detector_mm: float | None = None
    source_to_support_mm: float | None = None
    source_to_entrance_mm: float | None = None
    angle_deg: float | None = None
    """The tube's angle from the vertical."""
    arc_deg: float | None = None
    """A tomosynthesis sweep's whole angle."""
    projections: int | None = None
    acquired: datetime | None = None
    own_time: bool = False
    """`acquired` is the time of this exposure, not one that the views of an exam may share."""
    series_number: int | None = None
    instance_number: int | None = None
    accession: str | None = None

    study_uid: str | None = None
    series_uid: str | None = None
    sop_uid: str | None = None
    source_uid: str | None = None
    """The raw image that this one was made from."""

    notes: tuple[str, ...] = ()
    """What the reader had to assume."""

    @property
    def is_volume(self) -> bool:
        return len(self.shape) > 2

    @property
    def tissue_bright(self) -> bool | None:
        """Whether denser tissue has higher values, or None where the file does not say."""
        if (self.linear or self.kind == "raw" or self.detector_values) and self.intensity_sign:
            return self.intensity_sign < 0
        # Every display shows dense tissue white. The sign is no guide once an image is processed.
        return not self.inverted if self.inverted or self.format == "DICOM" else None

    @property
    def label(self) -> str | None:
        """Side and view, such as "L-CC"."""
        return f"{self.side}-{self.view}" if self.side and self.view else None

    @property
    def full_label(self) -> str | None:
        """The label with its modifiers, such as "L-CC (implant displaced)"."""
        return self.label and self.label + "".join(f" ({modifier})" for modifier in self.modifiers)

    @property
    def system(self) -> str:
        """The machine: manufacturer, model and station."""
        return " ".join(filter(None, (self.manufacturer, self.model, self.station))) or "unknown system"

    def anonymous(self) -> Self:
        """What may enter a result or a written file: nothing that leads to a patient or her exam.

        A test object, which its file marks as quality control, keeps its date, unit and operator.
        """
        withheld = _KEYS if self.quality_control else _KEYS + _CIRCUMSTANCES
        return self.model_copy(update=dict.fromkeys(withheld))
