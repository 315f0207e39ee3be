"""The one loader: a table's rows by role. Options decide first, then documented headings, then structure."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np

from breastiq.base.errors import choose
from breastiq.tables.labels import drop_summaries, refuse_misspelt
from breastiq.tables.layout import find_layout
from breastiq.tables.roles import Role, Rows
from breastiq.tables.summaries import without_footer
from breastiq.tables.table import Table


def load_rows(
    table: Table,
    others: Mapping[str, Role] | None = None,
    *,
    readers: Sequence[str] = (),
    wide: Literal["related", "nominal", "any"] | None = None,
    known: Callable[[str], bool] | None = None,
    **roles: Role,
) -> Rows:
    """The readings in a table, where only one way to read it is evident. Summaries are left out.

    A table of readings has the roles `case`, `reader`, `value` and perhaps `condition`. With `wide`, readers
    may have a column each, whose scores are expected to be related, or else may be "any". `readers` names
    them outright. A caller that pools each case's rows says which cases are `known`.
    """
    roles |= others or {}
    table, left_out = without_footer(table, known)
    rows = Rows(table, roles, {key: table.named(role.given) for key, role in roles.items()}, left_out)
    columns = rows.columns
    readers = [n.strip() for text in readers for n in ([text] if text in table.columns else text.split(","))]
    if wide and readers and not columns["reader"] and any(map(table.find, readers)):
        columns["value"], rows.wide, readers = table.named(readers), True, []
    for key, role in roles.items():
        found = [[c for c in table.find(heading) if c in rows.spare] for heading in role.headings]
        single = [own[0] for own in found if len(own) == 1 and not (rows.wide and key == "reader")]
        columns[key] = columns[key] or (single if role.several else single[:1])
    rows.fit([key for key, role in roles.items() if not role.per_case and key != "value"])
    if "value" in roles:
        find_layout(rows, wide, readers, pooled=bool(known))
    missing = [key for key, role in roles.items() if role.required and not columns[key]]
    if missing and not rows.doubt:
        # The columns that are left over most likely come in the documented order.
        columns |= {key: [column] for key, column in zip(missing, rows.spare, strict=False)}
        rows.doubt = f"no column is named {roles[missing[0]].headings[0]!r}"
    if rows.doubt:
        rows.stop(rows.doubt)
    if readers and columns["reader"]:
        codes, names = rows.levels("reader")
        chosen = [names.index(choose("reader", name, names)) for name in readers]
        rows.table = rows.table.take(np.isin(codes, chosen))
    for key in ["reader"] * (not (readers or rows.wide)) + ["condition"] if rows.has_cases else ():
        if columns.get(key):
            refuse_misspelt(rows, key)
    for key in ["reader"] * (not readers) + ["case"] if "value" in roles else ():
        for column in columns[key][: not roles[key].fits]:  # The caller checks names that it knows.
            drop_summaries(rows, column)
    return rows
