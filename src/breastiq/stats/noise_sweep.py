"""Proportion correct at many levels of internal noise, for fitting that level."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from breastiq.stats.detection import proportion_correct
from breastiq.stats.scores import Floats, Scores

_POINTS = 512
_REACH_SD = 5
_STEPS_AN_SD = 10


def proportions_correct(scores: Scores, noise_sds: ArrayLike, alternatives: int = 4) -> Floats:
    """`proportion_correct` with each of `noise_sds` in place of the scores' own, a hundred times faster.

    That function draws the noise, because intervals need each region's own hits; a sweep needs only the mean.
    The noise is integrated out, by smoothing both classes' histograms. Rivals are drawn with replacement,
    which adds less than (M - 2) / 2n for n absent scores. Grouped scores take the slow way.
    """
    levels = np.asarray(noise_sds, dtype=np.float64)
    pc, left = np.empty(len(levels)), np.ones(len(levels), bool)
    both = np.concatenate([scores.present, scores.absent])
    bulk = min(np.median(abs(part - np.median(part))) for part in (scores.present, scores.absent))
    plain = scores.present_groups is None and scores.absent_groups is None
    while plain and left.any():
        reach = _REACH_SD * levels[left].max()
        step = (np.ptp(both) + 2 * reach) / (_POINTS - 2)
        if not (resolved := left & (levels > 0) & (np.hypot(levels, bulk) > _STEPS_AN_SD * step)).any():
            break
        positions = (both - both.min() + reach) / step
        classes = np.split(positions, [len(scores.present)])
        present, absent = _smoothed(classes, levels[resolved] / step)
        beaten = absent.cumsum(axis=1) - absent / 2
        pc[resolved] = np.clip(math.prod([beaten] * (alternatives - 1), start=present).sum(axis=1), 0, 1)
        left &= ~resolved
    pc[left] = [proportion_correct(replace(scores, noise_sd=level), alternatives) for level in levels[left]]
    return pc


def _smoothed(classes: list[Floats], sds: Floats) -> list[Floats]:
    """Each point's share of a class, for each standard deviation of the noise, in steps of the grid."""
    # Sharing a score between two points has already spread it by a variance of 1/6.
    exponents = 2 * np.pi**2 * np.outer(np.maximum(sds**2 - 1 / 6, 0), np.fft.rfftfreq(_POINTS) ** 2)
    transfer = np.exp(-np.minimum(exponents, 50))  # Smaller numbers matter to nothing, and are slow.
    return [np.fft.irfft(np.fft.rfft(_shares(positions)) * transfer) for positions in classes]


def _shares(positions: Floats) -> Floats:
    below = positions.astype(np.intp)
    over = positions - below
    return (np.bincount(below, 1 - over, _POINTS) + np.bincount(below + 1, over, _POINTS)) / len(positions)
