"""How `observe` scores a lesion that is off the middle of its regions, in seeded simulations.

python validation/observer_centre.py
"""

import numpy as np

from breastiq.base.seeds import generator
from breastiq.detectability import ObserveSettings, observe
from breastiq.observers import CHO

SIDE, FIELD, STUDIES = 32, 64, 100
MIDDLE = (SIDE - 1) / 2
FREQUENCY = np.hypot(*np.meshgrid(np.fft.fftfreq(FIELD), np.fft.fftfreq(FIELD)))
POWER = 1 + (0.15 / np.maximum(FREQUENCY, 1 / FIELD)) ** 3
# Regions a class, the ideal d', the disc's diameter and its offset from the middle.
ROWS = [
    (30, 0, 6, (0, 0)),
    (30, 2, 6, (0, 0)),
    (30, 2, 6, (0.5, 0.5)),
    (30, 2, 6, (3, -5)),
    (100, 2, 6, (0.5, 0.5)),
    (100, 2, 6, (3, -5)),
]


def study(random, count, d_prime, diameter, centre):
    """Each region is the corner of a larger field, so that it does not wrap round."""
    rows, columns = np.indices(POWER.shape)
    disc = np.clip(diameter / 2 + 0.5 - np.hypot(rows - centre[0], columns - centre[1]), 0, 1)
    disc *= d_prime / np.sqrt((np.abs(np.fft.fft2(disc, norm="ortho")) ** 2 / POWER).sum())
    white = np.fft.rfft2(random.standard_normal((2, count, FIELD, FIELD)))
    fields = np.fft.irfft2(white * np.sqrt(POWER[:, : FIELD // 2 + 1]))[..., :SIDE, :SIDE]
    return fields[0] + disc[:SIDE, :SIDE], fields[1]


def row(count, d_prime, diameter, offset):
    true = (MIDDLE + offset[0], MIDDLE + offset[1])
    scores, moved = [], 0
    for index in range(STUDIES):
        regions = study(generator(1, count, str(d_prime), str(offset), index), count, d_prime, diameter, true)
        results = [
            observe(*regions, ObserveSettings(observer=CHO(centre=centre)))
            for centre in ((MIDDLE, MIDDLE), None, true)
        ]
        scores.append([result.pc.value for result in results])
        moved += results[1].observer["centre"] is not None
    cells = [count, d_prime, offset, moved, *(f"{pc:.3f}" for pc in np.mean(scores, axis=0))]
    return "| " + " | ".join(map(str, cells)) + " |"


if __name__ == "__main__":
    print(
        "| regions a class | ideal d' | offset, px | moved, of 100 | at the middle | default | true centre |"
    )
    print("| --- " * 7 + "|")
    for line in ROWS:
        print(row(*line), flush=True)
