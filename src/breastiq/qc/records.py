"""What is kept of one image's measurement."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

import numpy as np

from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen, unsaved
from breastiq.images.header import Kind
from breastiq.images.response import Response
from breastiq.qc.boxes import Box, Patch, Points
from breastiq.qc.settings import TestName


class QcCurve(Frozen):
    """Values with 95% intervals, `at` cycles/mm, or for a profile through the planes, mm."""

    at: tuple[float, ...]
    values: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def of(cls, places: Iterable[float], estimate: Callable[[float], Estimate]) -> Self:
        rows = [(place, *dict(estimate(place)).values()) for place in places]
        at, values, low, high = (tuple(float(f"{x:.5g}") for x in part) for part in zip(*rows, strict=True))
        return cls(at=at, values=values, low=low, high=high)

    def __call__(self, place: float) -> Estimate:
        value, low, high = (np.interp(place, self.at, part) for part in (self.values, self.low, self.high))
        return Estimate(value=value, low=low, high=high)


@dataclass
class QcOverlay:
    """Where a measurement looked: boxes by purpose, on a small picture whose dense parts are bright."""

    picture: Patch | None = None
    boxes: dict[str, list[Box]] = field(default_factory=dict)
    defects: Points = field(default_factory=lambda: np.zeros(0, complex))
    variance: Patch | None = None


@dataclass
class Findings:
    """A measurement while it is being made."""

    test: TestName
    metrics: dict[str, Estimate] = field(default_factory=dict)
    curves: dict[str, QcCurve] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    overlay: QcOverlay = field(default_factory=QcOverlay)
    bad_pixels: list[tuple[int, int]] = field(default_factory=list)
    bad_lines: list[str] = field(default_factory=list)


class Measurement(Frozen):
    """One image of a test object. `bad_pixels` holds the (row, column) of the first hundred."""

    file: str
    test: TestName
    metrics: dict[str, Estimate]
    curves: dict[str, QcCurve]
    notes: tuple[str, ...]
    bad_pixels: tuple[tuple[int, int], ...]
    bad_lines: tuple[str, ...]
    kind: Kind
    pixel_mm: tuple[float, float]
    unit: str
    acquired: datetime | None
    operator: str | None
    software: str | None
    reconstruction: str | None
    anode: str | None
    filter: str | None
    kv: float | None
    mas: float | None
    thickness_mm: float | None
    simulated: bool
    digest: str
    response: Response | None = None
    """How a raw image's values were made proportional to exposure."""
    overlay: QcOverlay | None = unsaved()

    @property
    def read_as(self) -> str:
        if not (response := self.response):
            return ""
        offset = f" from an offset of {response.offset:g}" * (response.curve != "measured")
        return f"{response.curve}{', falling' * (response.sign < 0)}{offset}"

    @property
    def sitting(self) -> tuple[object, ...]:
        """What the images of one detector on one day share."""
        return self.unit, self.acquired and self.acquired.date(), self.pixel_mm, self.kind

    @property
    def beam(self) -> str:
        return "/".join(name.title() for name in (self.anode, self.filter) if name)


class ExposureSeries(Frozen):
    """Flat fields of one unit, beam and day at several exposures: the response and the sources of noise."""

    files: tuple[str, ...]
    metrics: dict[str, Estimate]
