"""What every history command does to the database: add, rename, remove and choose baselines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar

from pydantic import ValidationError, field_validator

from breastiq.base.errors import InputError, fold, spell, suggest
from breastiq.base.files import read_stored
from breastiq.base.options import File, Option
from breastiq.base.outputs import RESULT, Output
from breastiq.base.results import Result
from breastiq.base.settings import Settings
from breastiq.history.limits import Limits
from breastiq.history.store import open_store
from breastiq.history.visits import Kept, Setup, Visit
from breastiq.images.header import Header

_ResultT = TypeVar("_ResultT", bound=Result)
_SERIES = "Series"
_NEVER_MIXED = {
    "test": "test",
    "layout_fingerprint": "layout",
    "observer_fingerprint": "observer",
    "simulated": "kind of data (simulated or real)",
}
_DIFFERENCES = {"protocol": "protocol", **_NEVER_MIXED}

Results: TypeAlias = Iterable[Result | Path | str] | Result | Path | str
Database = Annotated[
    File, Option("The SQLite file; made by the first result.", "FILE", flag="--database --db")
]
LimitsFile = Annotated[
    Limits | Path | str | None, Option("Limits and intervals between tests, a TOML file.", "FILE")
]


class Filing(Settings):
    day: Annotated[date | None, Option("Supply or override the date of these images.", flag="--date")] = None
    name: Annotated[str | None, Option("Supply or override the name of their system.")] = None
    system: Annotated[str | None, Option("Show only the systems whose name holds this.")] = None
    into: Annotated[
        int | None,
        Option("Add them to series N although its system or protocol reads otherwise.", "N", group=_SERIES),
    ] = None
    baseline: Annotated[
        Sequence[int],
        Option("Make result N the baseline of its series; several are pooled.", "N", group=_SERIES),
    ] = ()
    remove: Annotated[Sequence[int], Option("Delete result N.", "N", group=_SERIES)] = ()

    @field_validator("day", mode="before")
    @classmethod
    def _without_time(cls, day: Any) -> Any:
        return day.date() if isinstance(day, datetime) else day


class Filed(NamedTuple):
    kept: Sequence[Kept]
    """The visits to show, by series and date."""
    added: tuple[int, ...]
    warnings: tuple[str, ...]


class Given(NamedTuple):
    """A result to add, as the fields of its JSON. `path` is None for one that came as an object."""

    fields: dict[str, Any]
    path: Path | None
    command: str

    def read_as(self, model: type[_ResultT]) -> _ResultT:
        try:
            return model.model_validate(self.fields)
        except ValidationError:
            raise self.unusable() from None

    def unusable(self) -> InputError:
        return InputError(f"not a result of `{self.command}`. Give the folder that it wrote.", file=self.path)


def given_results(results: Results, command: str, out: Output) -> list[Given]:
    """One or several results of `command`: objects, result.json files or their folders."""
    given = []
    for result in [results] if isinstance(results, Result | Path | str) else results or ():
        if isinstance(result, Result):
            given.append(Given(result.model_dump(mode="json"), None, command))
            continue
        file = Path(result, RESULT) if Path(result).is_dir() else Path(result)
        what, cure = f"a result of `{command}`", "Give the folder that it wrote."
        if not file.is_file():
            raise InputError(f"no such file, so not {what}. {cure}", file=file)
        out.reads([file])
        newest = Result.model_fields["format_version"].default
        given.append(Given(read_stored(file, newest, what=what, cure=cure), Path(result), command))
    return given


def file_visits(
    database: File,
    visits: Sequence[Visit],
    filing: Filing,
    out: Output,
    *,
    shows: Callable[[str], bool],
    exact_digests: bool = True,
) -> Filed:
    """Change the database as asked, in the transaction of `out`. `shows` picks the job's own tests.

    A digest of resampled pixels is not exact: another processor rounds them otherwise. Such visits are also
    known by their measures.
    """
    path = Path(database)
    if not visits and not path.exists():
        raise InputError("no such database. Check the path, or give a result to start one.", file=path)
    if not visits and (filing.day, filing.name, filing.into) != (None, None, None):
        raise InputError(
            f"{spell('day')}, {spell('name')} and {spell('into')} apply to results that are being added. "
            "Give the result too.",
            setting="day",
        )
    visits = _named(visits, filing.name)
    if filing.into is None:
        _require_systems(visits)
    store = out.hold(open_store(path))
    before = store.results() if filing.baseline or filing.into is not None else []
    store.set_baseline(set(filing.baseline) & {result.id for result in before})
    store.remove(filing.remove)
    before = [result for result in before if result.id not in filing.remove]
    added, warnings = [], []
    for visit in sorted(_joined(visits, filing.into, before), key=lambda visit: visit.day):
        twins = [] if exact_digests else [one for one in store.results(visit.day) if one.repeats(visit)]
        number, new, gained = store.add(
            visit.model_copy(update={"digest": twins[0].digest}) if twins else visit
        )
        fate = f"gains the {gained} metric(s) that it lacked" if gained else "is left as it was"
        added += [number] if new else []
        warnings += [] if new else [f"These scans are already result {number}, which {fate}."]
    store.set_baseline(filing.baseline)
    started = store.start_baselines()
    kept = [result for result in store.results() if shows(result.setup.test)]
    warnings += [*_new_series_warnings(started, kept), *_late_baselines(added, kept)]
    return Filed(_of_system(kept, filing.system), tuple(added), tuple(warnings))


def _of_system(results: Sequence[Kept], system: str | None) -> Sequence[Kept]:
    if system is None:
        return results
    if matching := [result for result in results if fold(system) in fold(result.setup.system)]:
        return matching
    raise InputError(
        f"No system is named {system!r}. {suggest(system, {r.setup.system: 0 for r in results})}"
    )


def _late_baselines(added: Sequence[int], results: Sequence[Kept]) -> Iterator[str]:
    for result in (result for result in results if result.id in added):
        if all(
            other.day > result.day for other in results if other.baseline and other.series == result.series
        ):
            yield (
                f"Result {result.id} is older than its baseline. {spell('baseline', result.id)} would "
                "replace that."
            )


def _named(visits: Sequence[Visit], name: str | None) -> Sequence[Visit]:
    """The visits under the system's `name`."""
    if name is None:
        return visits
    if not name.strip() or len({visit.setup.system for visit in visits}) > 1:
        raise InputError("Give a name that is not blank, with results of one system only.")
    return [visit.filed_under(visit.setup.model_copy(update={"system": name.strip()})) for visit in visits]


def _require_systems(visits: Sequence[Visit]) -> None:
    if any(visit.setup.system == Header().system for visit in visits):
        raise InputError(
            f"The scans do not say which system made them. Add the result alone, with {spell('name')}.",
            setting="name",
        )


def _joined(visits: Sequence[Visit], series: int | None, results: Sequence[Kept]) -> Sequence[Visit]:
    """The visits in `series`, whatever their headers call the system and the protocol."""
    if series is None:
        return visits
    setup = next((result.setup for result in results if result.series == series), None)
    if setup is None:
        raise InputError(f"There is no series {series}. Run without options to list them.")
    if len({visit.setup for visit in visits}) > 1:
        raise InputError(
            f"These results hold several systems or protocols, so cannot all join series {series}."
        )
    if unlike := _differences(visits[0].setup, setup, _NEVER_MIXED):
        raise InputError(
            f"This result cannot join series {series}: its {' and '.join(unlike)} is another. "
            "Score both sets of scans alike."
        )
    return [visit.filed_under(setup) for visit in visits]


def _new_series_warnings(started: Sequence[Kept], results: Sequence[Kept]) -> Iterator[str]:
    """Say why a known system's result met no baseline, lest it pass for one that was checked."""
    for first in started:
        earlier = [
            r
            for r in results
            if r.series < first.series
            and (r.setup.system, r.setup.test) == (first.setup.system, first.setup.test)
        ]
        if earlier:
            nearest = min(reversed(earlier), key=lambda other: len(_differences(first.setup, other.setup)))
            unlike = _differences(first.setup, nearest.setup)
            cure = (
                f" To compare them even so, add it again with {spell('remove', first.id)} and "
                f"{spell('into', nearest.series)}."
            )
            cure = cure if unlike == ["protocol"] else ""
            yield (
                f"Result {first.id} starts a new series and was compared with nothing: its "
                f"{' and '.join(unlike)} is not that of series {nearest.series}.{cure}"
            )


def _differences(first: Setup, second: Setup, words: dict[str, str] = _DIFFERENCES) -> list[str]:
    return [word for field, word in words.items() if getattr(first, field) != getattr(second, field)]
