"""What the history keeps of a result of `phantom score`."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

import numpy as np
from pydantic import ValidationError

from breastiq.base.errors import InputError, spell
from breastiq.base.estimate import Estimate
from breastiq.base.frozen import Frozen
from breastiq.base.settings import describe
from breastiq.history.filing import Given
from breastiq.history.visits import Measure, Visit
from breastiq.phantom.history.metrics import TARGET, THRESHOLD
from breastiq.stats.intervals import student_estimate

_DETAILS = ("layout_name", "observer_name", "thresholds", "separations", "phantom_serial")


def read_visits(result: Given, day: date | None) -> tuple[list[Visit], list[str]]:
    """The scored groups of a result, and warnings about the others. `day` replaces the date of the scans."""
    name, values = str(result.path or "The result"), result.fields
    try:
        scored = [group for group in values["groups"] if group["separations"]]
        visits = [_visit(values, group, day, name) for group in scored]
        unscored = [group["name"] for group in values["groups"] if not group["separations"]]
    except (LookupError, TypeError, AttributeError, ArithmeticError):
        raise result.unusable() from None
    except ValidationError as error:
        raise InputError(f"{describe(error)} Score the scans again.", file=name) from None
    if not visits:
        raise InputError(
            "no group of scans was scored, so there is nothing to keep. See its report.", file=name
        )
    return visits, [f"{name}: {group} was not scored, and is not kept." for group in unscored]


class _Dated(Frozen):
    acquired: datetime | None


def _visit(result: dict[str, Any], group: dict[str, Any], day: date | None, name: str) -> Visit:
    if day is None:
        acquired = _Dated.model_validate(group).acquired
        if acquired is None:
            raise InputError(
                f"its scans carry no date. Add it alone, with {spell('day')}.", file=name, setting="day"
            )
        day = acquired.date()
    both = result | group
    curves = group.get("curves", {}).items()
    bounds = {kind: curve.get("bound", {}) for kind, curve in curves if not curve["threshold"]}
    return Visit.model_validate(
        {
            "setup": both,
            "day": day,
            "digest": group["digest"],
            "measures": measures_of(group),
            "scans": group["scans_scored"],
            "mas": group["mas"],
            "software": group.get("software"),
            "operator": ", ".join(group.get("operators", ())) or None,
            "warnings": group.get("warnings", result.get("warnings", ())),
            "details": {name: both[name] for name in _DETAILS if name in both} | {"bounds": bounds},
        }
    )


def measures_of(group: Mapping[str, Any]) -> dict[str, Measure]:
    """Every metric of a group of scores, given as its JSON."""
    scans = group["scans_scored"]
    reach = student_estimate(0.0, 1.0, scans - 1).high

    def by_scan(given: Mapping[str, float]) -> dict[str, float]:
        found = Estimate.model_validate(given)
        # A threshold's interval is even on the logarithmic scale, and the geometric mean of its arms suits.
        arm = np.sqrt((found.high - found.value) * (found.value - found.low))
        return {"value": found.value, "standard_error": arm / reach, "scans": scans}

    measures = {
        **group.get("quality", {}),
        **{THRESHOLD + kind: by_scan(found) for kind, found in group["thresholds"].items() if found},
        **group["separations"],
        **{f"{TARGET}{t['kind']}: {t['name']}": by_scan(t["d_prime"]) for t in group.get("targets", ())},
    }
    return {name: Measure.model_validate(measure) for name, measure in measures.items()}
