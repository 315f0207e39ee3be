"""Simulated readers, for trying the design studies where no person has read the scans."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

from breastiq.base.seeds import generator
from breastiq.base.settings import Settings
from breastiq.observers.matched import eye_template
from breastiq.observers.outputs import channel_outputs
from breastiq.observers.signals import gaussian_blob
from breastiq.phantom.design.humans import HumanScore
from breastiq.phantom.design.plan import crossed
from breastiq.phantom.score.records import MIDDLE_THREE, ScanRecord
from breastiq.regions.layout import Target
from breastiq.stats.sampled_trials import sampled_trials
from breastiq.stats.scores import Scores


class SimulatedReader(Settings):
    """A model of another kind than the observer that is tuned to it. It has never been fitted to people.

    It matches a blob of the target's size, through an eye filter, with the mean of three planes. It has no
    channels, no training and no prewhitening, and it hesitates. With a disc it would score alike at any size.
    """

    readers: int = Field(6, ge=1, le=100)
    eye_c: float = Field(2.0, gt=0)
    """The eye filter is f^1.3 exp(-c f^2), with f in cycles/mm."""
    noise: float = Field(0.5, ge=0)
    """The SD of the internal noise, as a multiple of the backgrounds' scores' own."""

    def read(
        self, records: Sequence[ScanRecord], targets: Sequence[Target], dose: str, size: int, seed: int = 0
    ) -> Iterator[HumanScore]:
        """As in the paper, each reader sees each set of `size` scans once, one trial a scan."""
        shape, step_mm = records[0].backgrounds.shape[-2:], records[0].step_mm
        blobs = np.array([gaussian_blob(shape, target.diameter_mm, step_mm) for target in targets])
        templates = eye_template(blobs, step_mm, self.eye_c)
        present = [
            np.diag(channel_outputs(r.masses[:, MIDDLE_THREE].mean(axis=1), templates)) for r in records
        ]
        absent = [
            channel_outputs(r.backgrounds[r.usable, MIDDLE_THREE].mean(axis=1), templates) for r in records
        ]
        for repeat, (_, scans) in enumerate(crossed(range(len(records)), size), start=1):
            shown = np.array([present[scan] for scan in scans])
            rivals = np.concatenate([absent[scan] for scan in scans])
            for target, own, others in zip(targets, shown.T, rivals.T, strict=True):
                scores = Scores(own, others, noise_sd=self.noise * float(others.std()))
                seeds = generator(seed, "simulated reader", dose, repeat, target.name)
                for reader, drawn in enumerate(seeds.integers(2**62, size=self.readers), start=1):
                    yield HumanScore(
                        dose=dose,
                        target=target.name,
                        reader=f"simulated {reader}",
                        repeat=str(repeat),
                        trials=len(scans),
                        pc=sampled_trials(scores, sessions=1, seed=int(drawn)).value,
                    )
