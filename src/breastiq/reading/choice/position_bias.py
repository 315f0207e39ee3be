"""Whether a reader favours a position on the screen."""

import numpy as np
from numpy.typing import NDArray

from breastiq.base.frozen import Frozen
from breastiq.base.rows import Row
from breastiq.base.seeds import generator
from breastiq.reading.choice.trials import Trials
from breastiq.stats.reader_cases import holm
from breastiq.tables.columns import numbered

_DRAWS = 9999


class PositionBias(Frozen):
    """Counts for each position. `p` tests that wrong answers, in which a bias shows, fall evenly."""

    reader: str
    chosen: tuple[int, ...]
    held_lesion: tuple[int, ...]
    chosen_wrongly: tuple[int, ...]
    p: float
    p_holm: float

    def rows(self) -> list[Row]:
        counts = zip(self.chosen, self.held_lesion, self.chosen_wrongly, strict=True)
        return [
            {
                "reader": self.reader,
                "position": position,
                "chosen": chosen,
                "held_lesion": held,
                "chosen_wrongly": wrong,
                "pc": (chosen - wrong) / held if held else None,
                "p": self.p,
                "p_holm": self.p_holm,
            }
            for position, (chosen, held, wrong) in enumerate(counts, start=1)
        ]


def position_biases(trials: Trials, seed: int) -> tuple[PositionBias, ...]:
    """One for each reader, where positions are known. The test assumes that placement was random."""
    positions = np.arange(1, (trials.alternatives or 0) + 1)
    if not np.isin([trials.choices, trials.lesions], positions).all():
        return ()
    codes, names = numbered(trials.readers)
    marks = [trials.choices, trials.lesions, np.where(trials.correct == 1, 0, trials.choices)]
    counts = [
        [(mark[codes == code, None] == positions).sum(axis=0) for mark in marks] for code in range(len(names))
    ]
    p_values = [
        _evenness(own[2], generator(seed, "bias", name)) for name, own in zip(names, counts, strict=True)
    ]
    return tuple(
        PositionBias(reader=name, chosen=chosen, held_lesion=held, chosen_wrongly=wrong, p=p, p_holm=adjusted)
        for name, (chosen, held, wrong), p, adjusted in zip(
            names, np.array(counts).tolist(), p_values, holm(p_values), strict=True
        )
    )


def _evenness(counts: NDArray[np.int64], rng: np.random.Generator) -> float:
    """Pearson's test by simulation, since good readers make too few errors for the chi-squared curve."""
    draws = rng.multinomial(counts.sum(), np.full(len(counts), 1 / len(counts)), _DRAWS)
    return (1 + int(((draws**2).sum(axis=1) >= (counts**2).sum()).sum())) / (1 + _DRAWS)
