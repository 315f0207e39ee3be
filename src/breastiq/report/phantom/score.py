"""The report of `phantom score`."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from breastiq.base.estimate import Estimate
from breastiq.base.rows import Cell
from breastiq.base.threads import blocks as slices
from breastiq.history.visits import Measure
from breastiq.phantom.history.metrics import PRECISE, phantom_metric
from breastiq.phantom.score.cautions import artefact_cautions
from breastiq.phantom.score.comparisons import dose_series, mode_series
from breastiq.phantom.score.limits import idle_warnings
from breastiq.phantom.score.result import GroupComparison, GroupScore, PhantomScore
from breastiq.regions.layout import Layout
from breastiq.report.page import Banner, Block, Heading, PageBreak, TableBlock, Text
from breastiq.report.phantom import figures
from breastiq.report.phantom.signing import breach_advice, caution_lines, record_table, signature

_MOST_CURVES, _MOST_OVERLAYS, _MOST_REJECTIONS = 6, 60, 6


def blocks(result: PhantomScore) -> list[Block]:
    page: list[Block] = [Heading(f"Phantom scores: {result.layout_name}", 1), *_front(result), PageBreak()]
    for levels in dose_series(result.groups):
        page += [Heading(f"Dose comparison: {levels[0].system}"), figures.dose_response(levels)]
        page.append(_comparison(result.dose_comparisons, levels, "d'", lambda c: c.d_prime_change))
    for modes in mode_series(result.groups):
        page.append(Heading(f"Mode comparison: {modes[0].system}"))
        page.append(_comparison(result.mode_comparisons, modes, "proportion correct", lambda c: c.pc_change))
    for group in result.groups:
        page += _group(group, result.layout)
    if result.skipped:
        rows = [{"file": file.file, "reason": file.reason} for file in result.skipped]
        page += [Heading("Files that are not scans"), TableBlock(rows)]
    return page


def _front(result: PhantomScore) -> Iterator[Block]:
    """The pages to sign."""
    groups, scored = result.groups, [group for group in result.groups if group.targets]
    banner, advice = _verdict(result)
    yield from (banner, Text(f"What to do: {advice}"))

    def joined(values: Iterable[object]) -> str:
        return "; ".join(dict.fromkeys(str(value) for value in values if value))

    limits = joined(f"{phantom_metric(x.metric).label} {x} ({x.level})" for g in groups for x in g.limits)
    yield record_table(
        {
            "System": joined(g.system for g in groups),
            "Software": joined(g.software for g in groups),
            "Protocol": joined(g.protocol for g in groups),
            "Phantom": result.layout_name,
            "Phantom serial": result.phantom_serial,
            "Operator": joined(name.replace("^", " ") for g in groups for name in g.operators),
            "Date": joined(g.acquired and g.acquired.date() for g in groups),
            "Limits": limits or "none set",
        }
    )
    yield from caution_lines([text for text in _cautions(result) if text != advice])
    yield signature()
    yield from findings(result)
    if measured := [group for group in scored if group.quality]:
        rows = [
            {"group": g.name} | {m.label: _plus_minus(g.quality.get(name)) for name, m in PRECISE.items()}
            for g in measured
        ]
        yield TableBlock(rows, "Means over the scans, with standard errors. Lower is better.")
    yield from (figures.curves(scored[part]) for part in slices(len(scored), _MOST_CURVES))


def _cautions(result: PhantomScore) -> list[str]:
    """Every group's gravest comes before any group's next."""
    groups = [group for group in result.groups if group.targets]
    # A visit whose other groups pass has not passed.
    unscored = [
        f"{group.name} could not be scored, so this verdict leaves it out. Its scans are listed below."
        for group in result.groups
        if groups and not group.targets
    ]
    ranked = [
        (rank, f"{group.name}: {text}" if len(groups) > 1 else text)
        for group in groups
        for rank, text in enumerate(group.warnings)
    ]
    return [*unscored, *idle_warnings(groups), *(text for _, text in sorted(ranked))]


def _plus_minus(measure: Measure | None) -> str:
    return f"{measure.value:.3g} ± {measure.standard_error:.1g}" if measure else "-"


def _verdict(result: PhantomScore) -> tuple[Banner, str]:
    scored = [group for group in result.groups if group.targets]
    if not scored:
        reasons = [scan.reason for group in result.groups for scan in group.scans if scan.reason]
        return Banner("Nothing could be scored.", "bad"), reasons[0] if reasons else "Add scans."
    breaches = sorted((b for group in scored for b in group.breaches), key=lambda b: b.level != "failure")
    broken = "; ".join(dict.fromkeys(f"{phantom_metric(b.metric).label} must be {b.limit}" for b in breaches))
    artefacts = [text for group in scored for text in artefact_cautions(group)]
    repeat = breach_advice(breaches)
    if breaches and breaches[0].level == "failure":
        return Banner(f"Fails: {broken}.", "bad"), (*artefacts, repeat)[0]
    if artefacts:
        return Banner("The scans show an artefact.", "bad"), artefacts[0]
    if breaches:
        return Banner(f"Warning: {broken}.", "caution"), repeat
    if cautions := _cautions(result):
        return Banner("Scored, with cautions.", "caution"), cautions[0]
    advice = "Add the result to the system's history, which compares it with the baseline."
    if any(group.limits for group in scored):
        return Banner("Within the limits.", "good"), advice
    return Banner("Scored, and no artefact was found. No limits are set."), advice


def findings(result: PhantomScore) -> Iterator[Block]:
    """What was rejected, and the table of thresholds."""
    total = sum(len(group.scans) for group in result.groups)
    if rejected := total - sum(group.scans_scored for group in result.groups):
        yield Banner(f"{rejected} of {total} scans were rejected. The causes are below.", "caution")
    if not any(group.targets for group in result.groups):
        return
    simulated = " The scans are simulated." * any(group.simulated for group in result.groups)
    yield TableBlock(
        [
            dict[str, Cell](group=group.name, scans=group.scans_scored)
            | {
                f"{figures.KIND_NAMES[kind]} (mm)": fit.threshold or str(fit.bound)
                for kind, fit in group.curves.items()
            }
            for group in result.groups
        ],
        "Threshold diameters at 62.5% correct among four alternatives, with 95% intervals by scan. "
        f"Smaller is better. They are a model observer's ({result.observer_name}), not a human's.{simulated}",
    )


def _comparison(
    changes: Sequence[GroupComparison],
    groups: Sequence[GroupScore],
    measure: str,
    change_of: Callable[[GroupComparison], Estimate | None],
) -> TableBlock:
    rows = [
        {
            "group": change.group,
            "against": change.reference,
            "kind": change.kind,
            "threshold ratio": change.threshold_ratio,
            f"change in mean {measure}": found,
            "verdict": "within chance" if found.covers(0) else "better" if found.value > 0 else "worse",
        }
        for change in changes
        if change.group in {group.name for group in groups} and (found := change_of(change))
    ]
    return TableBlock(rows, "A change is beyond chance where its 95% interval leaves out 0.")


def _group(group: GroupScore, layout: Layout) -> Iterator[Block]:
    yield Heading(group.name)
    date = f" Scanned on {group.acquired:%Y-%m-%d}." if group.acquired else ""
    date += f" Operator: {', '.join(group.operators).replace('^', ' ')}." if group.operators else ""
    yield Text(
        f"{group.system}; {group.protocol}. {group.scans_scored} of {len(group.scans)} scans count.{date}"
    )
    if group.targets:
        yield from (Text(f"{figures.KIND_NAMES[k]}: {c.reason}") for k, c in group.curves.items() if c.reason)
        yield TableBlock(
            [
                {
                    "target": t.name,
                    "diameter (mm)": t.diameter_mm,
                    "proportion correct": t.pc,
                    "d'": f"{t.d_prime:.2f}",
                    "": "missing?" * t.missing,
                }
                for t in group.targets
            ]
        )
    if group.mean_images:
        yield figures.mean_images(group, layout)
    if shown := [scan for scan in group.scans if scan.overlay and scan.registration][:_MOST_OVERLAYS]:
        yield figures.registrations(shown, layout)
    yield TableBlock(
        [
            {
                "scan": scan.source,
                "status": scan.status + " (landmarks by hand)" * scan.by_hand,
                "mAs": scan.mas,
                "shift (mm)": scan.shift_mm and ", ".join(f"{part:.1f}" for part in scan.shift_mm),
                "turn (°)": None if scan.rotation_deg is None else f"{scan.rotation_deg:.2f}",
                "mirrored": scan.mirrored,
                "landmarks": scan.landmarks_found,
                "misfit (mm)": None if scan.residual_mm is None else f"{scan.residual_mm:.2f}",
            }
            for scan in group.scans
        ]
    )
    pictures = 0
    for scan in group.scans:
        if scan.reason:
            yield from (Heading(f"Rejected: {scan.source}", 3), Text(scan.reason))
            if scan.overlay and not scan.registration and (pictures := pictures + 1) <= _MOST_REJECTIONS:
                yield figures.rejection(scan, scan.overlay, layout)
            elif scan.overlay and not scan.registration:
                yield figures.registrations([scan], layout)
