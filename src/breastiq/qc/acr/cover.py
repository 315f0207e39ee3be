"""Which of the insert's objects a label, a marker, an artefact or a band of bad lines covers.

An object's contrast grows in proportion to its thickness, so the others of its kind say what it can have.
"""

from breastiq.qc.acr.objects import ZONE_MM, Insert, Sighting
from breastiq.qc.boxes import Box
from breastiq.regions import acr

# Blur and processing favour some sizes, and some kinds, by less than these factors.
_AMONG_SIZES, _AMONG_KINDS = 2.5, 4.0
_MOST_MENDED = 0.08
_PLACES = {"fibre": acr.FIBRES, "specks": acr.GROUPS, "mass": acr.MASSES}


def uncovered(insert: Insert, kinds: dict[str, list[Sighting]]) -> dict[str, list[Sighting | None]]:
    """None stands for each object that is covered."""
    # The third least holds with three objects covered, or two missing.
    per_mm = {
        kind: sorted(one.signal.high / mm for one, mm in zip(sightings, acr.SIZES_MM[kind], strict=True))[2]
        for kind, sightings in kinds.items()
    }
    for kind, like in (("fibre", "mass"), ("mass", "fibre")):
        per_mm[kind] = min(per_mm[kind], _AMONG_KINDS * per_mm[like])
    return {
        kind: [
            None if _is_covered(insert, place, one, per_mm[kind] * mm) else one
            for one, place, mm in zip(sightings, _PLACES[kind], acr.SIZES_MM[kind], strict=True)
        ]
        for kind, sightings in kinds.items()
    }


def _is_covered(insert: Insert, place: complex, one: Sighting, expected: float) -> bool:
    most = _AMONG_SIZES * expected
    return (
        one.cluttered
        or one.signal.low > most
        or insert.wax.exceeds(insert.pose(place), ZONE_MM * insert.pose.scale, most)
        or any(
            insert.image.mended_share(Box(box.centre, box.width, box.height)) > _MOST_MENDED
            for box in one.boxes
        )
    )
