"""What one cell of a table means."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

Mark: TypeAlias = Literal[".", ","]

_GAPS = frozenset({"", "-", "--", "\u2013", "\u2014", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null"})
_FLAGS = {
    **dict.fromkeys(("1", "1.0", "1,0", "yes", "y", "true", "t"), 1.0),
    **dict.fromkeys(("0", "0.0", "0,0", "no", "n", "false", "f"), 0.0),
}
_PLAIN_COLUMN = re.compile(r"(?:-?[0-9]{1,20}+(?:\.[0-9]++)?\n)++")
_SPACES = " '\u2019"
_NUMBER = {
    mark: re.compile(
        rf"[+\-\u2212]?(?=[{mark}]?[0-9])([0-9]*|[1-9][0-9]{{0,2}}([{other}{_SPACES}][0-9]{{3}})+)"
        rf"([{mark}][0-9]*)?([eE][+-]?[0-9]{{1,2}})?\s?%?"
    )
    for mark, other in ((".", ","), (",", "."))
}
_PLAIN = {
    mark: str.maketrans({mark: ".", "\u2212": "-", **dict.fromkeys(f"{other}{_SPACES}%")})
    for mark, other in ((".", ","), (",", "."))
}


def is_gap(cell: str) -> bool:
    return cell.casefold() in _GAPS


def is_number(cell: str) -> bool:
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def is_text(cell: str) -> bool:
    return not is_gap(cell) and not is_number(cell)


def all_plain(cells: list[str]) -> bool:
    """Whether every cell is a number such as 12 or -0.5. This is far quicker than asking of each."""
    return bool(_PLAIN_COLUMN.fullmatch("\n".join(cells) + "\n"))


def number(cell: str, mark: Mark) -> float | None:
    """The value of a cell whose decimal mark is `mark`. A percent sign is dropped."""
    return float(cell.translate(_PLAIN[mark])) if _NUMBER[mark].fullmatch(cell) else None


def flag(cell: str) -> float | None:
    return _FLAGS.get(cell.casefold())


def evident_marks(cells: Iterable[str]) -> set[Mark]:
    """The decimal marks that cells give away: `0,5` does, and `1,234` does not."""
    marks: set[Mark] = set()
    for cell in cells:
        if ("," in cell and "," not in marks) or ("." in cell and "." not in marks):
            point, comma = _NUMBER["."].fullmatch(cell), _NUMBER[","].fullmatch(cell)
            if bool(point) != bool(comma):
                marks.add("." if point else ",")
    return marks
