"""Damaged tables are refused, with their name."""

import zipfile

import pytest
from openpyxl import Workbook

from breastiq import InputError, analyse_roc, measure_agreement
from breastiq.tables import read_table


@pytest.mark.parametrize(
    ("old", "new"), [(b"<v>25<", b"<v>2x<"), (b'r="B2"', b'r="2B"'), (b"sheetId", b"sheetIx")]
)
def test_a_damaged_workbook(tmp_path, old, new):
    book = Workbook()
    for row in (["a", "b"], [1, 25]):
        book.active.append(row)
    book.save(tmp_path / "whole.xlsx")
    with zipfile.ZipFile(tmp_path / "whole.xlsx") as whole, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as copy:
        for name in whole.namelist():
            copy.writestr(name, whole.read(name).replace(old, new))
    with pytest.raises(InputError, match=r"t\.xlsx: not a readable XLSX"):
        read_table(tmp_path / "t.xlsx")


def test_one_reader_in_a_row(tmp_path):
    (path := tmp_path / "t.csv").write_text("reader,c1,c2,c3\nAnn,4,7,9\n")
    with pytest.raises(InputError, match="two or more readers"):
        measure_agreement(path)


def test_a_row_for_each_reader_has_no_place_for_the_truth(tmp_path):
    (path := tmp_path / "t.csv").write_text("reader,truth,c1,c2,c3\nAnn,1,4,7,9\nBo,0,5,6,9\n")
    with pytest.raises(InputError, match="no place for 'truth'"):
        analyse_roc(path)
