"""The keywords that describe an observer, shared by `observe` and `tune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

import numpy as np
from pydantic import create_model

from breastiq.base.errors import InputError, spell
from breastiq.base.options import Option
from breastiq.base.settings import Settings, parse_settings
from breastiq.detectability.observation.signal import SHAPES, ExpectedSignal
from breastiq.images import open_stack
from breastiq.observers.channels import MAX_CHANNELS, NAMED_CHANNELS, CustomChannels, named_channels
from breastiq.observers.grid import Unit
from breastiq.observers.meshes import Projection
from breastiq.observers.models import CHO, KINDS, MODEL, PLACE, Auto, Observer, OwnObserver, as_observer

_SIGNAL = "Expected signal"


def _channels(name: str) -> Any:
    if not Path(name).suffix:
        return named_channels(name)
    stack = open_stack(Path(name))
    if len(stack) > MAX_CHANNELS:
        raise InputError(f"{len(stack)} channels are over the limit of {MAX_CHANNELS}.", file=stack.name)
    return CustomChannels(values=np.asarray(stack))


def _declared() -> dict[str, Any]:
    """Each field of an observer that has an `Option`, with the values that any kind allows, or None."""
    found: dict[str, tuple[Option, list[Any]]] = {}
    for kind in KINDS.values():
        for name, field in kind.model_fields.items():
            for option in (mark for mark in field.metadata if isinstance(mark, Option)):
                found.setdefault(name, (option, []))[1].append(field.annotation)
    return {name: (Annotated[_any_of(types) | None, option], None) for name, (option, types) in found.items()}


def _any_of(types: list[Any]) -> Any:
    literals = [value for one in types if get_origin(one) is Literal for value in get_args(one)]
    return Literal[tuple(dict.fromkeys(literals))] if literals else types[0]


_FIELDS = _declared()


class _Shorthands(Settings):
    """Changes to an observer and its expected signal. None changes nothing."""

    observer: Annotated[
        Any,
        Option(
            "pw (prewhitened matched filter), cho (channelised Hotelling), npw (non-prewhitening), npwe "
            "(with an eye filter), auto (the best of pw and cho), or your own as mine.py:name.",
            "NAME",
            typed_as=str,
        ),
    ] = None
    channels: Annotated[
        Any,
        Option(
            "The channels of cho, which this implies. lg is Laguerre-Gauss, and dog difference of "
            f"Gaussians. One of {', '.join(NAMED_CHANNELS)}; or a stack of your own.",
            "NAME|FILE",
            load=_channels,
        ),
    ] = None
    width_mm: Annotated[
        float | None, Option("The channels' width. Default: chosen on the training regions.", group=MODEL)
    ] = None
    width_px: Annotated[float | None, Option("The same in pixels.", group=MODEL)] = None
    channel_count: Annotated[
        int | None, Option("The number of lg, dog or convolutional channels. Default: 10.", group=MODEL)
    ] = None
    eye_unit: Annotated[
        Unit | None,
        Option("Whether npwe's eye filter is in cycles a pixel or a millimetre. Default: mm.", group=MODEL),
    ] = None
    search_mm: Annotated[
        float | None,
        Option(
            "Score each region by its best position, up to this far each way from the centre.", group=PLACE
        ),
    ] = None
    search_px: Annotated[float | None, Option("The same in pixels.", group=PLACE)] = None
    search_planes: Annotated[int | None, Option("Search this many planes up and down.", group=PLACE)] = None
    signal: Annotated[
        ExpectedSignal | str | Path | None,
        Option(
            f"The lesion to expect: {', '.join(SHAPES)}, an image or a mesh. "
            "Default: learnt from the regions.",
            "NAME|FILE",
            group=_SIGNAL,
        ),
    ] = None
    signal_mm: Annotated[
        float | None, Option("The size of that shape or mesh: its FWHM, diameter or height.", group=_SIGNAL)
    ] = None
    signal_px: Annotated[float | None, Option("The same in pixels.", group=_SIGNAL)] = None
    projection: Annotated[
        Projection | None,
        Option("A mesh's central slice, outline or thickness. Default: central.", group=_SIGNAL),
    ] = None
    dark: Annotated[bool, Option("The signal lowers the pixel values.", group=_SIGNAL)] = False

    def changed(self, observer: Observer, signal: ExpectedSignal | None) -> dict[str, Any]:
        """The `observer` and `signal` that these options make of the given ones."""
        return {"observer": self._observer(observer), "signal": self._signal() or signal}

    def _observer(self, base: Any) -> Observer:
        search = _given(planes=self.search_planes, **self._length("search", "radius")) or None
        own = _given(unit=self.eye_unit, search=search, **{name: getattr(self, name) for name in _FIELDS})
        width = self._length("width", "width")
        if self.observer is not None:
            named = as_observer(self.observer)
            same_kind = isinstance(self.observer, str) and named.kind == base.kind != "own"
            base = base if same_kind else named
        elif isinstance(base, Auto) and (
            self.channels or width or self.channel_count or own.keys() & {"covariance", "channel_noise"}
        ):
            base = CHO(
                **{name: getattr(base, name) for name in base.model_fields_set - {"kind", "ignore_trend"}}
            )
        if isinstance(base, CHO):
            channels = self.channels or base.channels
            if self.channel_count is not None:
                if "count" not in type(channels).model_fields:
                    raise InputError(
                        f"{spell('channel_count')} is for lg and dog channels. Set others in "
                        f"{spell('settings')}.",
                        setting="channel_count",
                    )
                channels = parse_settings(type(channels), {**dict(channels), "count": self.channel_count})
            own["channels"] = channels.with_width(*width.values()) if width else channels
        elif width or self.channel_count or self.channels:
            raise InputError(f"The {base.kind} observer has no channels. Leave out their options.")
        if unused := sorted(own.keys() - dict(base).keys()):
            raise InputError(f"The {base.kind} observer has no setting {unused[0]!r}. Leave that option out.")
        observer = parse_settings(type(base), dict(base) | own)
        return observer.loaded() if isinstance(observer, OwnObserver) else observer

    def _signal(self) -> ExpectedSignal | None:
        given = _given(projection=self.projection, dark=self.dark or None, **self._length("signal", "size"))
        if self.signal is None:
            if given:
                raise InputError(
                    f"A signal's size, projection and darkness need {spell('signal')}. Give it, or leave "
                    "them out.",
                    setting="signal",
                )
            return None
        base = dict(self.signal) if isinstance(self.signal, ExpectedSignal) else {"source": str(self.signal)}
        return parse_settings(ExpectedSignal, base | given)

    def _length(self, name: str, field: str) -> dict[str, Any]:
        """The `field` and unit of a length that may be given in millimetres or in pixels."""
        mm, px = getattr(self, f"{name}_mm"), getattr(self, f"{name}_px")
        if mm is not None and px is not None:
            raise InputError(f"Give {spell(f'{name}_mm')} or {spell(f'{name}_px')}, not both.")
        return (
            {field: mm, "unit": "mm"} if mm is not None else {} if px is None else {field: px, "unit": "px"}
        )


if TYPE_CHECKING:
    ObserverOptions = _Shorthands
else:
    ObserverOptions = create_model("ObserverOptions", __base__=_Shorthands, **_FIELDS)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
