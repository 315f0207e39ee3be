"""Signs that an image is not proportional to exposure, whatever its header says."""

import numpy as np

from breastiq.base.errors import InputError, spell
from breastiq.base.estimate import Estimate
from breastiq.qc.edge import Mtf
from breastiq.qc.fields import mottle
from breastiq.qc.scene import RawScene
from breastiq.qc.shapes import find_squares

# What a measurement's own error could not explain.
_MARGIN, _HIGHEST_MTF, _BELOW_ZERO = 1.3, 1.1, -0.01
_FAINTEST_SQUARE, _BLOTCH = 0.004, 8.0
# 0.2 mm of aluminium absorbs more than this of any mammographic beam.
_LEAST_CONTRAST = 0.03


def _not_linear(why: str) -> InputError:
    return InputError(
        f"is not proportional to exposure: {why}. Export it as 'for processing', or give the detector's "
        f"offset, polarity or curve with {spell('response')}.",
        setting="response",
    )


def check_edge(scene: RawScene, edge: Mtf) -> None:
    """Behind metal the variance is lower, though by no more than the square of the signal is."""
    box = edge.boxes[0]
    across, inside = ((scene.points - box.centre) / box.turn).real, box.covers(scene.points)
    sides = inside & (across < -2), inside & (across > 2)
    (dark, bright), (quiet, loud) = (
        [float(np.median(part[side])) for side in sides] for part in (scene.grid.values, scene.cells.variance)
    )
    if dark < _BELOW_ZERO * bright:
        raise _not_linear(f"behind the plate it lies {-dark:.3g} below the offset")
    if scene.noisy and quiet > _MARGIN * loud:
        raise _not_linear("the edge's dark side is the noisier, as in a logarithmic or inverted image")
    # Noise under one stored value is lost to rounding.
    if scene.noisy and 0 < _MARGIN * quiet < loud * (dark / bright) ** 2 and quiet > loud / 100:
        raise _not_linear(
            "the edge's dark side has too little noise for its level, as if an offset were left in"
        )
    peak = edge.at(edge.frequency[edge.values[edge.frequency <= edge.nyquist].argmax()])
    if peak.low > _HIGHEST_MTF:
        raise _not_linear(f"its MTF rises to {peak.value:.2f}, so it has been sharpened")


def check_contrast(contrast: Estimate, test: str) -> None:
    if contrast.high < _LEAST_CONTRAST:
        raise InputError(
            f"shows a square of {contrast.value:.1%} contrast, too little for 0.2 mm of aluminium. If it is "
            f"that thick, give the detector's offset or curve with {spell('response')}. If it is thinner, "
            f"give {spell('test', test)}.",
            setting="response",
        )


def check_flat(scene: RawScene) -> None:
    """An aluminium square that is bright, or all but invisible, must not pass for an empty field."""
    # Among the blotches of a mottled field, some are square by chance.
    blotch = _BLOTCH * (mottle(scene, scene.plateaus.values > 0) or 0.0)
    faintest = max(_FAINTEST_SQUARE, blotch, 2 * scene.colour * float(np.median(scene.noise)))
    for sign, looks in ((1, "too faint for aluminium"), (-1, "brighter than its surroundings")):
        if find_squares(scene, sign, faintest):
            raise InputError(
                f"shows a square that is {looks}. If it is aluminium, give the detector's offset, polarity "
                f"or curve with {spell('response')}. If it is a blemish, give {spell('test', 'flat')}.",
                setting="response",
            )
