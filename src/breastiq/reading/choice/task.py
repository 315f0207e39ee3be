"""What a reader's browser is told about forced-choice trials, and what it may answer."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from breastiq.base.errors import InputError
from breastiq.base.settings import Settings, parse_settings
from breastiq.reading.choice.pictures import lesion_radius
from breastiq.reading.design import Item
from breastiq.reading.study import Reader, ReaderStudy, signal_path, trials_path


class Choice(Settings):
    choice: int = Field(ge=0, strict=True)
    """The position on the screen, from 0."""
    response_ms: float = Field(ge=0)
    zoom: int | None = Field(default=None, ge=1, le=1000)


class ChoiceTask:
    """Nothing that leaves here depends on where the lesion is, except the pixels and training's feedback."""

    page = "choice.html"
    media_type = "application/octet-stream"

    def __init__(self, study: ReaderStudy) -> None:
        self._design = study.design
        indices = range(len(study.design.conditions))
        self._cases = [np.load(trials_path(study.folder, index), mmap_mode="r") for index in indices]
        self._signals = [np.load(signal_path(study.folder, index)).tobytes() for index in indices]

    def outline(self, reader: Reader) -> dict[str, Any]:
        """The blocks in the reader's order. Conditions are not named, so that readers stay blind to them."""
        counts = Counter((item.condition, self._design.is_training(item)) for item in reader.items)
        blocks = [
            {
                **self._design.conditions[index].model_dump(include={"shape", "simulated"}),
                "training": counts[index, True],
                "trials": counts[index, False],
            }
            for index in dict.fromkeys(item.condition for item in reader.items)
        ]
        return {"blocks": blocks, **self._design.choice.model_dump(include={"alternatives", "cross", "zoom"})}

    def picture(self, reader: Reader, position: int, number: int = 0) -> bytes:
        """The signal and then every alternative, 8-bit and uncompressed, so that the size tells nothing."""
        item = reader.items[position]
        case = np.array(self._cases[item.condition][item.case])
        return self._signals[item.condition] + case[list(item.placement)].tobytes()

    def checked(self, reader: Reader, position: int, sent: Mapping[str, Any]) -> dict[str, Any]:
        answer = parse_settings(Choice, sent)
        if answer.choice >= self._design.choice.alternatives:
            raise InputError(f"There are only {self._design.choice.alternatives} alternatives.")
        return answer.model_dump()

    def feedback(self, reader: Reader, position: int, answer: Mapping[str, Any]) -> dict[str, Any]:
        item = reader.items[position]
        if not self._design.is_training(item):
            return {}
        return {"choice": answer["choice"], "lesion": item.placement.index(0), "ring": self._ring(item)}

    def _ring(self, item: Item) -> list[float]:
        """The row, column and radius of the lesion, in pixels."""
        condition = self._design.conditions[item.condition]
        if condition.places and condition.radius_mm and condition.pixel_mm:
            return [*condition.places[item.case], condition.radius_mm / condition.pixel_mm[1]]
        signal = np.frombuffer(self._signals[item.condition], np.uint8).reshape(condition.shape)
        return [condition.shape[1] / 2, condition.shape[2] / 2, lesion_radius(signal)]
