"""Simulated phantom studies: what the history flags, the thresholds' coverage, and published figures.

Simulating every study afresh would take hours, so each draws its scans from pools without replacement.
Studies therefore share scans with each other, though never within themselves. About 15 minutes of CPU time
for both systems, and with `--cache` a few minutes after that.

The published figures are from abstracts. Thresholds in 2D are readers' on 23 systems ("Comparison of two
psychometric functions in analyzing 4-AFC detection results using a task-based structured phantom for digital
mammography"), and the modes are compared on six (Vancoillie 2021). The exponents are a precursor phantom's on
a Siemens system (Cockmartin 2012), whose range of frequencies was not checked against ours.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
from phantom_pools import FAULTY, LAYOUT, LOST, UNCHANGED, pool_of

from breastiq.base.seeds import generator
from breastiq.history.change import compare
from breastiq.history.trends import verdict_of
from breastiq.phantom.history.metrics import GRAINS, PRECISE, likely_cause, phantom_metric
from breastiq.phantom.history.visits import measures_of
from breastiq.phantom.score.detectability import score_outputs
from breastiq.phantom.score.quality import group_quality
from breastiq.phantom.score.records import STEP_MM
from breastiq.regions.layout import KINDS
from breastiq.spectra.beta import estimate_beta
from breastiq.stats.psychometric import fit_threshold

SCANS, FAULTY_VISITS = 12, 40
FAULTS = {
    "lost cluster": "lost target",
    "10% less dose": "noise",
    "blur of 0.1 mm": "blur",
    "halved arc": "depth resolution",
    "bright pixels": "outlying pixels",
    "bright column": "line artefact",
}
THREE_GRAINS = (0.095, 0.15, 0.237)
# Masses that all lie on one side of the true threshold.
ONE_SIDE = {"siemens-inspiration": (3.0, 4.3, 5.7), "hologic-dimensions": (1.5, 2.1, 3.0)}


def scored(scans):
    return score_outputs([scan.outputs for scan in scans], LAYOUT)


def visit(scans):
    """A visit's scores, and its metrics as the history gets them."""
    scores, quality = (
        scored(scans),
        group_quality([s.quality for s in scans], [s.pictures for s in scans], LAYOUT),
    )
    return scores, measures_of(scores.model_dump() | {"scans_scored": len(scans), "quality": quality})


def disjoint_sets(pool, count, key):
    """At least `count` sets of scans, and for each the index of another that shares none with it."""
    each, sets = len(pool) // SCANS, []
    while len(sets) < count:
        order = generator(0, key, len(sets)).permutation(len(pool))[: each * SCANS].reshape(each, SCANS)
        sets += [[pool[index] for index in chosen] for chosen in order]
    return sets, [n // each * each + (n + 1) % each for n in range(len(sets))]


def flag_row(system, fault, pairs):
    changes = [compare([before], after, phantom_metric) for before, after in pairs]
    named = [likely_cause(found) == FAULTS.get(fault) for found in changes]
    if fault == "lost cluster":
        lost = GRAINS + LOST[system]
        named = [
            right and found[lost].direction == "worse" for right, found in zip(named, changes, strict=True)
        ]
    verdicts = Counter(verdict_of(found, phantom_metric) for found in changes)
    return {
        "system": fault,
        "flagged": f"{1 - verdicts['within chance'] / len(changes):.1%}",
        "named rightly": f"{np.mean(named):.1%}" if fault in FAULTS else "-",
        "verdicts": dict(verdicts),
    }


def detectable_rows(pairs):
    changes = [compare([before], after, phantom_metric) for before, after in pairs]
    for name in (*PRECISE, *KINDS):
        found = [each[name] for each in changes if name in each]
        yield {
            "metric": name,
            "mean": f"{np.mean([change.baseline for change in found]):.3g}",
            "smallest detectable": f"{np.median([change.smallest_detectable for change in found]):.2g}",
            "too few scans to tell": f"{np.mean([bool(change.note) for change in found]):.0%}",
        }


def subset_curve(scans, kind, sizes):
    """The fit of a phantom that had only these targets."""
    targets = [target for target in LAYOUT.targets if target.kind == kind]
    kept = [index for index, target in enumerate(targets) if target.diameter_mm in sizes]
    masses, clusters = (kept, []) if kind == "mass" else ([], kept)
    outputs = [scan.outputs for scan in scans]
    outputs = [replace(o, masses=o.masses[masses], cluster_peaks=o.cluster_peaks[clusters]) for o in outputs]
    layout = LAYOUT.model_copy(update={"targets": tuple(targets[index] for index in kept)})
    return score_outputs(outputs, layout).curves[kind]


def true_threshold(truth, kind):
    """Of the whole pool's proportions correct, taken as exact. None if it lies outside the sizes."""
    sizes, pc = np.transpose([(t.diameter_mm, t.pc.value) for t in truth.targets if t.kind == kind])
    found = fit_threshold(sizes, pc, np.tile(pc, (10_000 // len(pc), 1))).threshold
    return found and found.value


def threshold_row(name, curves, truth):
    found = [curve.threshold for curve in curves if curve.threshold]
    bounds = [curve.bound for curve in curves if curve.bound.under or curve.bound.over]
    row = {
        "kind": name,
        "truth": f"{truth:.3g}" if truth else "none",
        "reported": f"{len(found)} of {len(curves)}",
    }
    if truth and found:
        row["intervals cover"] = f"{np.mean([each.covers(truth) for each in found]):.1%}"
    if truth and bounds:
        right = sum((bound.over or 0) < truth < (bound.under or np.inf) for bound in bounds)
        row["bounds that hold"] = f"{right} of {len(bounds)}"
    return row


def without_largest_mass(scan):
    """A background in its place, as if it had been left out."""
    outputs, masses = scan.outputs, scan.outputs.masses.copy()
    masses[4] = outputs.backgrounds[7]
    return scan._replace(outputs=replace(outputs, masses=masses, usable=np.arange(len(outputs.usable)) != 7))


def mode_row(mode, pool, made):
    scores, regions = scored(pool), np.concatenate([scan.regions for scan in pool])
    by_scan = np.repeat(np.arange(len(pool)), len(LAYOUT.backgrounds))
    return {
        "mode": mode,
        "scans": f"{len(pool)} of {made}",
        "beta": f"{estimate_beta(regions, STEP_MM, by_scan, fit_range=(0.15, 0.7)).beta:.2f}",
        **{kind: f"{c.threshold:.3g}" if c.threshold else c.bound for kind, c in scores.curves.items()},
        "pc": " ".join(f"{target.pc.value:.2f}" for target in scores.targets),
    }


def print_table(title, rows):
    rows = list(rows)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    print(f"\n### {title}\n")
    for line in [columns, ["---"] * len(columns), *([row.get(c, "-") for c in columns] for row in rows)]:
        print("| " + " | ".join(map(str, line)) + " |", flush=True)


def report_studies(options):
    system, count = options.system, options.studies
    pool, _ = pool_of(system, "unchanged", options.cache, options.pool)
    sets, partners = disjoint_sets(pool, count, "unchanged")
    studies, measures = zip(*map(visit, sets), strict=True)
    unchanged = [(measures[n], measures[partners[n]]) for n in range(count)]
    rows = [flag_row(system, "unchanged", unchanged) | {"scans": f"{len(pool)} of {options.pool}"}]
    for fault in FAULTS:
        faulty, made = pool_of(system, fault, options.cache, options.faulty)
        after = [
            visit(scans)[1] for scans in disjoint_sets(faulty, min(len(faulty), FAULTY_VISITS), fault)[0]
        ]
        pairs = [*zip(measures[:count], cycle(after), strict=False)]
        rows.append(flag_row(system, fault, pairs) | {"scans": f"{len(faulty)} of {made}"})
    print_table("Flags", rows)
    print_table("What 12 scans can detect", detectable_rows(unchanged))
    truth = scored(pool)
    rows = [threshold_row(k, [s.curves[k] for s in studies[:count]], true_threshold(truth, k)) for k in KINDS]
    coarse = [subset_curve(scans, "calcifications", THREE_GRAINS) for scans in sets[:count]]
    rows.append(threshold_row("three grain sizes", coarse, true_threshold(truth, "calcifications")))
    beside = [subset_curve(scans, "mass", ONE_SIDE[system]) for scans in sets[:count]]
    rows.append(threshold_row(f"masses of {ONE_SIDE[system]} mm", beside, None))
    print_table("Thresholds", rows)
    marked = [
        scored([*map(without_largest_mass, scans)]).targets[4].missing for scans in sets[:FAULTY_VISITS]
    ]
    wrongly = np.mean([any(target.missing for target in scores.targets) for scores in studies])
    print(f"\nA 5.7 mm mass left out is marked in {np.mean(marked):.0%}; a present target in {wrongly:.1%}.")


def report_modes(options):
    sizes = {"unchanged": options.pool, "mammography": options.flat, "synthetic": options.synthetic}
    pools = ((mode, pool_of(options.system, mode, options.cache, n)) for mode, n in sizes.items() if n)
    print_table("Modes", (mode_row(mode, *pool) for mode, pool in pools))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--system", default="siemens-inspiration", choices=LOST)
    parser.add_argument("--pool", type=int, default=UNCHANGED, help="unchanged scans")
    parser.add_argument("--faulty", type=int, default=FAULTY, help="scans with each fault")
    parser.add_argument("--flat", type=int, default=FAULTY, help="2D mammograms")
    parser.add_argument("--synthetic", type=int, default=FAULTY, help="synthetic 2D images")
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the scans (8 GB) for another run")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        given.cache = given.cache or Path(scratch)
        if given.studies:
            report_studies(given)
        report_modes(given)
