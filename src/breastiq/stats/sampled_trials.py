"""Proportion correct from randomly drawn trials, as Petrov 2019 and Han 2018 measure it."""

import numpy as np

from breastiq.base.errors import InputError
from breastiq.base.estimate import Estimate
from breastiq.base.seeds import generator
from breastiq.stats.forced_choice import check_alternatives
from breastiq.stats.intervals import bootstrap_se, normal_estimate
from breastiq.stats.scores import Scores

MAX_DRAWS = 50_000_000


def sampled_trials(
    scores: Scores, *, alternatives: int = 4, trials: int | None = None, sessions: int = 6, seed: int = 0
) -> Estimate:
    """The mean of `sessions` sessions, whose absent regions are drawn with replacement.

    A session shows each present region once (Petrov), or `trials` drawn at random (Han: 100 trials,
    7 sessions). The interval is the papers' bootstrap over the trials. It takes trials that share regions
    for independent, so it is too narrow to speak for new images: `detection` gives one that does.
    """
    check_alternatives(alternatives)
    count = len(scores.present) if trials is None else trials
    if min(count, sessions) < 1 or count * sessions * alternatives > MAX_DRAWS:
        raise InputError(f"Trials and sessions must be 1 or more, and draw at most {MAX_DRAWS:,} regions.")
    random = generator(seed, "sampled trials")
    orders = [np.resize(random.permutation(len(scores.present)), count) for _ in range(sessions)]
    shown = np.column_stack(
        [
            scores.present[np.concatenate(orders)],
            random.choice(scores.absent, (count * sessions, alternatives - 1)),
        ]
    )
    shown += random.normal(0, scores.noise_sd, shown.shape)
    best = shown == shown.max(axis=1, keepdims=True)
    hits = best[:, 0] & (random.random(len(shown)) * best.sum(axis=1) < 1)
    value = float(hits.mean())
    return normal_estimate(value, bootstrap_se(value, len(hits), random)).clipped(0, 1)
