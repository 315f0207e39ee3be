"""What a reader study holds: its settings, its conditions or exams, and the items that readers see."""

from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from pydantic import Field

from breastiq.base.frozen import Frozen
from breastiq.base.options import Option
from breastiq.base.settings import Settings
from breastiq.regions.sets import Attribute

HAN_TRAINING, HAN_TRIALS = 30, 100
MAX_CONDITIONS = 200
_CHOICE, _RATING = "Regions", "Ratings"
StudyKind: TypeAlias = Literal["forced-choice", "rating", "blur"]


class ChoiceSettings(Settings):
    """A study of regions. Counts are for each reader and condition."""

    alternatives: Annotated[
        int, Field(ge=2, le=8), Option("The number of images to choose from in a trial.", group=_CHOICE)
    ] = 4
    trials: Annotated[
        int | None, Option("Test trials, for each reader and condition. Default: up to 100.", group=_CHOICE)
    ] = Field(None, ge=1)
    training: Annotated[
        int | None,
        Option("Training trials, which come first and give feedback. Default: up to 30.", group=_CHOICE),
    ] = Field(None, ge=0)
    cases: Annotated[
        Literal["same", "own"] | None,
        Option(
            "Whether all readers get the same test cases, or each their own. Default: same, unless "
            "cases are few.",
            group=_CHOICE,
        ),
    ] = None
    cross: Annotated[bool, Option("Mark the centre of each image.", group=_CHOICE)] = False
    zoom: Annotated[int | None, Option("Screen pixels to an image pixel. Default: fit.", group=_CHOICE)] = (
        Field(None, ge=1, le=16)
    )
    allow_repeats: Annotated[
        bool,
        Option("Let a background return in another condition, where it may be recognised.", group=_CHOICE),
    ] = False


class RatingSettings(Settings):
    """A study that shows one region at a time, half of them with a lesion. Any of these asks for one."""

    rating: Annotated[bool, Option("Rate one image at a time, on a confidence scale.", group=_RATING)] = False
    scale: Annotated[
        int, Field(ge=2, le=100), Option("The number of steps on that scale; 2 is no and yes.", group=_RATING)
    ] = 7
    localise: Annotated[
        bool, Option("Move the lesion off centre, and ask for a click on it.", group=_RATING)
    ] = False
    radius_mm: Annotated[
        float | None,
        Option("How near the lesion a click counts as correct. Default: the lesion's radius.", group=_RATING),
    ] = Field(None, gt=0)


class ChoiceCondition(Frozen):
    """One region set. `units` names the group of each case; the first `training` cases give feedback.

    `trials` is the most test cases that a reader gets. A rating study shows a case's two images apart.
    """

    name: str
    attributes: dict[str, Attribute]
    shape: tuple[int, int, int]
    simulated: bool
    training: int
    trials: int
    units: tuple[str, ...]
    regions: tuple[tuple[int, ...], ...]
    """For each case, the index of its present region and then of its absent ones."""
    rival_units: tuple[str, ...] = ()
    """The group of each case's first absent region."""
    pixel_mm: tuple[float, float] | None = None
    places: tuple[tuple[float, float], ...] = ()
    """Where lesions are off centre, each case's (row, column), from the image's corner."""
    radius_mm: float | None = None


class View(Frozen):
    """One exposure. `file` is the one that `blur check` judges, and `shown_file` the one that readers see."""

    file: str
    shown_file: str
    side: str | None
    view: str | None
    grid: tuple[int, int]
    breast: str
    """The sketch grid row by row, with "1" for a cell of breast and "0" for the rest."""
    blanked: bool


class ShownExam(Frozen):
    name: str
    views: tuple[View, ...]
    simulated: bool


class ReadingDesign(Frozen):
    kind: StudyKind
    seed: int
    inputs: tuple[str, ...]
    choice: ChoiceSettings = Field(default_factory=ChoiceSettings)
    rating: RatingSettings = Field(default_factory=RatingSettings)
    conditions: tuple[ChoiceCondition, ...] = ()
    exams: tuple[ShownExam, ...] = ()

    @property
    def settings(self) -> dict[str, Any]:
        """Those that apply to a study of regions."""
        if self.kind == "rating":
            return self.choice.model_dump(exclude={"alternatives"}) | self.rating.model_dump()
        return self.choice.model_dump()

    def is_training(self, item: "Item") -> bool:
        return self.kind != "blur" and item.case < self.conditions[item.condition].training


class Item(NamedTuple):
    """A trial of a condition, or the exam numbered `case`.

    `placement[i]` is the case's image at position `i` on the screen. Image 0 holds the lesion.
    """

    condition: int
    case: int
    placement: tuple[int, ...] = ()
