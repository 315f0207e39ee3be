"""The exact chance that a present score wins a forced choice, over all choices of its rivals."""

import numpy as np

from breastiq.stats.scores import Codes, Floats, Units


def hit_rates(present: Floats, absent: Floats, alternatives: int) -> Floats:
    """For each present score, the share of the sets of M - 1 absent scores that it beats; ties go by lot."""
    beaten = np.arange(len(absent) + 1.0)
    wins = np.ones_like(beaten)
    for drawn in range(alternatives - 1):
        wins *= np.maximum(beaten - drawn, 0) / (len(absent) - drawn)
    below, through = _ranks(np.sort(absent), present)
    running = np.concatenate([[0], np.cumsum(wins)])
    tied = (running[through + 1] - running[below]) / (through - below + 1)
    return np.where(below == through, wins[below], tied)


def hit_rates_across_units(present: Floats, absent: Floats, units: Units, alternatives: int) -> Floats:
    """As `hit_rates`, over the trials whose M regions all come from different units."""
    # A lot among tied scores is an integral over the present score's own draw, of a polynomial.
    draws, weights = np.array([0.0]), np.array([2.0])
    if np.isin(present, absent).any():
        draws, weights = np.polynomial.legendre.leggauss((alternatives + 1) // 2)
    shares = (draws[:, None] + 1) / 2
    rising = np.argsort(present)  # Sorted scores are ranked many times faster.
    present, own = present[rising], units.present[rising]
    # sets[k] counts the ways to take one score from each of k units: those beaten, and last, all.
    sets = np.zeros((alternatives, len(draws) + 1, len(present)))
    sets[0] = 1
    counts = np.empty(sets.shape[1:])
    for unit in np.flatnonzero(units.absent_sizes):
        below, through = _ranks(np.sort(absent[units.members[unit][1]]), present)
        counts[:-1], counts[-1] = below + shares * (through - below), units.absent_sizes[unit]
        counts[:, own == unit] = 0
        sets[1:] += sets[:-1] * counts
    return (weights / 2 @ sets[-1, :-1] / sets[-1, -1])[np.argsort(rising)]


def rival_influence(present: Floats, absent: Floats, hits: Floats, alternatives: int) -> Floats:
    """How far each absent score moves the sum of `hits` from its mean, to first order."""
    below, through = _ranks(np.sort(absent), present)
    share = hits / np.maximum((below + through) / 2, 0.5)
    order = np.argsort(present)
    above = np.concatenate([np.cumsum(share[order][::-1])[::-1], [0]])
    first, last = _ranks(present[order], absent)
    lost = (above[first] + above[last]) / 2
    return (alternatives - 1) * (lost - lost.mean())


def _ranks(ordered: Floats, values: Floats) -> tuple[Codes, Codes]:
    return ordered.searchsorted(values, "left"), ordered.searchsorted(values, "right")
