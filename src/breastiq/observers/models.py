"""The settings of each kind of model observer, and the protocol of the user's own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Self, TypeAlias

from numpy.typing import ArrayLike, NDArray
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PrivateAttr, field_serializer

from breastiq.base.errors import InputError, choose
from breastiq.base.options import Option
from breastiq.base.settings import Settings
from breastiq.base.user_code import find, name_of, read_scripts
from breastiq.observers.channels import Channels, LaguerreGauss
from breastiq.observers.grid import Unit
from breastiq.observers.hotelling import Covariance

Slices: TypeAlias = Literal["multi", "single", "volumetric"]
MODEL, NOISE, PLACE = "Observer", "Internal noise", "Position"
"""The groups of a command's help."""
SCORE_NOISE = {"decision_noise", "noise_sd", "masking"}
"""The settings that leave the template as it is."""
_TEMPLATE = Option(
    "The signal in the template: the given one, the classes' mean difference, that denoised, or "
    "the best of them. Default: best for pw, denoised for npw and npwe.",
    group=MODEL,
)


class Scorer(Protocol):
    """A trained observer."""

    def score(self, regions: NDArray[Any], /) -> ArrayLike:
        """One number a region, higher for a lesion."""


class Learner(Protocol):
    """An observer. Each one of breastiq is such, and the user's own need be no more."""

    def fit(self, present: NDArray[Any], absent: NDArray[Any], /) -> Scorer:
        """Train on regions with the lesion and without, each with the case axis first."""


class Search(Settings):
    """Score each region, of either class, by its best position on a square grid about the centre.

    The grid reaches `radius` each way in steps of `step` (by default one pixel), rounded to whole pixels,
    and `planes` up and down. The template gives up that margin, so that it fits at every position.
    """

    radius: NonNegativeFloat = 0.0
    step: PositiveFloat | None = None
    planes: int = Field(0, ge=0)
    unit: Unit = "px"


class ObserverSettings(Settings):
    """What all observers share.

    `decision_noise` is the SD of noise added to the score, as a multiple of the score's own SD.
    `masking` is white noise on the pixels, as a multiple of the absent regions' own SD. The template does not
    adapt to it.
    `centre` is the (row, column) of the lesion, by default midway between the first and last pixels.
    `slices` says how a volume is read: its middle plane ("single"); each plane with one template, and then a
    Hotelling observer over the planes ("multi"); or with three-dimensional channels ("volumetric").
    Observers without channels read "multi" and "volumetric" alike, with a template for each plane.
    `ignore_trend` makes the score blind to the level and the tilt of each plane.
    """

    decision_noise: Annotated[
        NonNegativeFloat,
        Option("Noise on the score: its SD, as a multiple of the score's own. Default: 0.", group=NOISE),
    ] = 0.0
    masking: Annotated[
        NonNegativeFloat,
        Option(
            "White noise on the pixels: its SD, as a multiple of the absent regions' own. Default: 0.",
            group=NOISE,
        ),
    ] = 0.0
    slices: Annotated[
        Slices,
        Option(
            "How a volume is read: plane by plane and then combined, by its middle plane, or with 3D "
            "channels. Default: multi.",
            group=MODEL,
        ),
    ] = "multi"
    search: Search | None = None
    centre: Annotated[
        tuple[float, float] | None,
        Option(
            "The lesion's place, in pixels from 0. Default: the middle, unless it is clearly elsewhere.",
            "ROW COL",
            group=PLACE,
        ),
    ] = None
    ignore_trend: bool = False

    def fit(self, present: Any, absent: Any, /, **known: Any) -> Scorer:
        """Train this observer. The keywords are those of `train`."""
        from breastiq.observers.training import train

        return train(self, present, absent, **known)

    def key(self, *regardless: str) -> tuple[str, int]:
        """Equal for observers with one template, if the settings `regardless` are set aside."""
        return self.model_dump_json(exclude={*SCORE_NOISE, *regardless}), id(getattr(self, "_found", None))


class CHO(ObserverSettings):
    """The channelised Hotelling observer. `channel_noise` is a in K_int = a diag(K) (Han 2018)."""

    kind: Literal["cho"] = "cho"
    channels: Channels = Field(default_factory=LaguerreGauss)
    covariance: Annotated[
        Covariance,
        Option(
            "Whether cho's covariance is from both classes, or the absent one. Default: pooled.", group=MODEL
        ),
    ] = "pooled"
    channel_noise: Annotated[
        NonNegativeFloat,
        Option(
            "Noise on cho's channels: its variance, as a multiple of each channel's own. Default: 0.",
            group=NOISE,
        ),
    ] = 0.0


class MatchedFilter(ObserverSettings):
    """An observer whose template is the expected signal, with no regard for the noise.

    Without a supplied signal, the `template` is the training sets' mean difference: "denoised", or the plain
    "mean" of Han 2018, whose score depends heavily on the number of training regions.
    `noise_sd` is internal noise in the units of the score, whose template is not normalised.
    """

    template: Annotated[Literal["denoised", "mean"], _TEMPLATE] = "denoised"
    noise_sd: NonNegativeFloat = 0.0


class NPW(MatchedFilter):
    """The non-prewhitening observer."""

    kind: Literal["npw"] = "npw"


class NPWE(MatchedFilter):
    """The non-prewhitening observer with the eye filter f^`eye_exponent` exp(-`eye_c` f^2).

    f is in cycles per `unit`. The default peaks at 0.57 cycles/mm: 4 cycles a degree at life size from
    400 mm. Without `eye_c`, an observer in pixels takes them for 0.1 mm wide.
    """

    kind: Literal["npwe"] = "npwe"
    unit: Unit = "mm"
    eye_c: Annotated[
        NonNegativeFloat | None,
        Option("c in npwe's eye filter, f^1.3 exp(-c f^2). Default: 2, with f in cycles/mm.", group=MODEL),
    ] = None
    eye_exponent: NonNegativeFloat = 1.3

    @property
    def falloff(self) -> float:
        return {"mm": 2.0, "px": 200.0}[self.unit] if self.eye_c is None else self.eye_c


class PW(ObserverSettings):
    """The prewhitened matched filter: the signal over the noise's power spectrum.

    It is the ideal observer in stationary Gaussian noise. Its signal is the `template`: the one "given", the
    plain "mean" difference, that difference "denoised", or the "best" of the given and the denoised on
    training regions.
    """

    kind: Literal["pw"] = "pw"
    template: Annotated[Literal["best", "given", "denoised", "mean"], _TEMPLATE] = "best"
    ignore_trend: Literal[True] = True


class Auto(ObserverSettings):
    """The best on its training regions of `PW`, and a `CHO` with Laguerre-Gauss or convolutional channels."""

    kind: Literal["auto"] = "auto"
    ignore_trend: Literal[True] = True


class OwnObserver(ObserverSettings):
    """The user's observer: a `Learner`, a scikit-learn classifier, or a class or function that makes one.

    `source` is that object, or its name as `file.py:name` or `module:name`.
    """

    kind: Literal["own"] = "own"
    source: Any
    masking: Annotated[float, Field(ge=0, le=0)] = 0.0  # It needs a template.
    centre: None = None
    _found: Any = PrivateAttr(None)

    def model_post_init(self, context: Any, /) -> None:
        self._found = None if isinstance(self.source, str) else self.source

    @field_serializer("source", when_used="json")
    def _name(self, source: Any) -> str:
        return name_of(source)

    def loaded(self, folder: Path = Path()) -> Self:
        """With the object at hand that `source` names, relative to `folder`. This runs the user's file."""
        copy = self.model_copy()
        if copy._found is None:
            copy._found = find(self.source, read_scripts([self.source], folder), "observer")
        return copy

    @property
    def found(self) -> Any:
        return self.loaded()._found


KINDS: dict[str, Any] = {"auto": Auto, "pw": PW, "cho": CHO, "npwe": NPWE, "npw": NPW}


def _own_by_kind(given: Any) -> Any:
    """In a file, `kind = "mine.py:name"` is the user's own observer. In Python, so is any other object."""
    if isinstance(given, Mapping):
        own = ":" in str(given.get("kind", ""))
        return {**given, "kind": "own", "source": given["kind"]} if own else given
    return as_observer(given)


Observer: TypeAlias = Annotated[
    Auto | PW | CHO | NPW | NPWE | OwnObserver, Field(discriminator="kind"), BeforeValidator(_own_by_kind)
]


def as_observer(given: Any) -> Observer:
    """The settings of an observer that is given by its kind, as the user's own, or as settings already."""
    if isinstance(given, Auto | PW | CHO | NPW | NPWE | OwnObserver):
        return given
    if isinstance(given, str) and ":" not in given:
        return KINDS[choose("observer", given, KINDS)]()
    if given in KINDS.values():
        return given()
    if not (isinstance(given, str) or hasattr(given, "fit") or callable(given)):
        raise InputError(
            f"An observer is one of {', '.join(KINDS)}, or an object with fit(present, absent), not "
            f"{type(given).__name__}.",
            setting="observer",
        )
    return OwnObserver(source=given)
