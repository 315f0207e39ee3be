"""Which columns of a wide table are readers.

A column that disagrees may be a poor reader, so only arithmetic or the headings' pattern leaves one out.
"""

import warnings
from collections.abc import Sequence

import numpy as np

from breastiq.tables.cells import series
from breastiq.tables.roles import Rows
from breastiq.tables.summaries import always_between, last_digit, matches, summary_readers
from breastiq.tables.table import Numbers, unit_of


class _Scores(dict[str, Numbers]):
    """Each column's scores, to compare it with others."""

    def of(self, columns: Sequence[str], but: str = "") -> Numbers:
        return np.array([self[column] for column in columns if column != but])

    def correlation(self, column: str, columns: Sequence[str]) -> tuple[float, float]:
        """With the others' mean, and how many standard errors that is above none."""
        own, others = self[column], self.of(columns, column)
        mean = np.nanmean((others - np.nanmean(others, 1)[:, None]) / np.nanstd(others, 1)[:, None], axis=0)
        both = np.isfinite(own + mean)
        r = float(np.nan_to_num(np.corrcoef(own[both], mean[both])[0, 1])) if both.sum() > 1 else 0
        return r, np.arctanh(min(r, 0.9999)) * np.sqrt(max(both.sum() - 3, 1))

    def same_scale(self, column: str, columns: Sequence[str]) -> bool:
        own, others = self[column], self.of(columns, column)
        overlap = len(others) and np.nanmin(own) <= np.nanmax(others) and np.nanmax(own) >= np.nanmin(others)
        return bool(overlap and 0.4 < np.nanstd(own) / np.median(np.nanstd(others, axis=1)) < 2.5)

    def counts_rows(self, column: str, first: bool) -> bool:
        """Whether whole numbers that all differ are a serial number, rather than scores."""
        if len(self) < 2:
            return False
        own, others = self[column], self.of(list(self), column)
        own, others = own[given := np.isfinite(own)], others[:, given]  # A total's label is no number.
        if (own % 1 != 0).any() or len(set(own)) < len(own):
            return False
        outside = ((own < np.nanmin(others)) | (own > np.nanmax(others))).mean() > 0.8
        rising = len(own) > 5 and (np.diff(own) > 0).all()
        in_step = len(own) > 3 and (np.diff(own) == 1).all() and np.nanmedian(np.abs(own - others)) > 1
        return bool(
            in_step or (first and (rising or outside) and self.correlation(column, list(self))[1] < 3)
        )


def choose_readers(rows: Rows, columns: list[str], *, related: bool, nominal: bool) -> None:
    """Take the readers from among `columns`. Right and wrong answers need not be `related`."""
    table, case = rows.table.take(slice(2000)), rows.columns["case"]
    patterns, numeric = series(columns) if table.header_line else [], all(map(table.is_numeric, columns))
    scores, fixed = (
        _Scores(zip(columns, table.likely(columns), strict=True)),
        [c for own in patterns for c in own],
    )
    names = [column for column in rows.spare if column not in columns]
    with warnings.catch_warnings(action="ignore"):
        if numeric:
            sums = [columns[index] for index in summary_readers(scores.of(columns), np.isin(columns, fixed))]
            names += [
                c
                for c in columns
                if c not in (*fixed, *sums) and scores.counts_rows(c, c == table.columns[0])
            ]
            after = columns[columns.index(sums[0]) :] if sums and columns.index(sums[0]) > 1 else []
            columns = [column for column in columns if column not in (*sums, *names)]
        likely, doubt = columns, ""
        if patterns:
            likely, doubt = _by_pattern(scores, columns, patterns, related and numeric and not nominal)
        elif related and numeric and len(columns) > 1:
            likely, doubt = _by_agreement(scores, columns, nominal)
        if numeric and not (nominal or doubt or patterns):
            values = scores.of(columns)
            if len(columns) == 3 <= len(table) and (np.diff(values[[1, 0, 2]], axis=0) > 0).all():
                doubt = f"{columns[1]!r} and {columns[2]!r} may be the limits of {columns[0]!r}"
            odd = [c for c in after if c in columns] or [columns[index] for index in always_between(values)]
            if odd:
                likely, doubt = [c for c in columns if c not in odd], f"{odd[0]!r} may sum up the others"
            elif related and (odd := _written_apart(scores, columns)):
                likely = [c for c in columns if c not in odd]
                doubt = f"{odd[0]!r} alone has a unit or decimals, and may be no reader. Add it if it is one"
    if rows.table.pairs([*case, *rows.columns.get("condition", ())]):
        case += [c for c in names if table.filled(c).all() and not rows.table.pairs([c])][:1]
    rows.columns["value"] = likely if likely[1:] else columns
    rows.wide, rows.doubt = True, doubt or rows.doubt


def _written_apart(scores: _Scores, columns: list[str]) -> list[str]:
    """A measurement such as a dose may follow the scores, but readers of one scale write them alike."""
    steps = {c: np.median(last_digit(scores[c][np.isfinite(scores[c])])) for c in columns}
    finest = {c: last_digit(scores[c]).min() for c in columns}
    units = {c: unit_of(c) for c in columns}
    return [
        column
        for column in columns
        if len(others := [other for other in columns if other != column]) > 1
        and (
            (units[column] and not any(units[other] for other in others))
            or (len(scores[column]) > 9 and all(steps[column] < finest[other] for other in others))
        )
    ]


def _by_pattern(
    scores: _Scores, columns: list[str], patterns: list[list[str]], related: bool
) -> tuple[list[str], str]:
    readers = max(patterns, key=len)
    rest, size = [column for column in columns if column not in readers], len(scores[readers[0]])
    for column in readers if related and size > 9 else ():  # V1 may be a case's number beside V2 and V3.
        own = scores[column]
        if own[0] < own[-1] and (np.diff(own) >= 0).all() and scores.correlation(column, readers)[1] < 2:
            return [
                other for other in readers if other != column
            ], f"{column!r} only rises, and may be no reader"
    for column in rest:
        if size > 9 and len(patterns) == 1 and matches(scores.of([column]), scores.of(readers)).exact[0]:
            continue
        kin = [own for own in (readers, rest) if scores.same_scale(column, own)]
        third = len(readers) == 2 and readers in kin and columns.index(column) > columns.index(readers[0])
        if patterns[1:] or not related or third or any(scores.correlation(column, own)[1] > 3 for own in kin):
            return readers, f"{column!r} may or may not be a reader"
    return readers, ""


def _by_agreement(scores: _Scores, columns: list[str], nominal: bool) -> tuple[list[str], str]:
    fits = {column: scores.correlation(column, columns) for column in columns}
    best = max(r for r, _ in fits.values())
    plausible = {column: z > 3 or r > 0.7 or (z > 1.65 and r > 0.5) for column, (r, z) in fits.items()}
    alike = [column for column, (r, z) in fits.items() if z > 4 or (plausible[column] and r > 0.75 * best)]
    alike = columns if nominal else alike  # Codes need not correlate.
    likely = [column for column in alike if scores.same_scale(column, alike)]
    for column in (column for column in columns if column not in likely):
        # To suggest leaving out a middling reader would flatter the agreement.
        kin = [c for c in columns if c in likely or (fits[c][0] > 0.3 and scores.same_scale(c, columns))]
        return kin, f"{column!r} does not follow the other columns, and may be a poor reader or none"
    return likely, ""
