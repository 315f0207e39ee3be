"""A result's folder: result.json, CSV tables and report.html."""

from os import PathLike
from pathlib import Path

from breastiq.base.errors import InputError
from breastiq.base.files import claim_folder, write_text
from breastiq.base.outputs import left_over, replacing, written_files
from breastiq.base.results import Result
from breastiq.base.rows import write_csv

_RESULT_FILES = ("result.json", "report.html")


def claim_result_folder(folder: Path, *, overwrite: bool) -> None:
    """Refuse, before the work, a folder that holds a result or a record that cannot be read."""
    claim_folder(folder, overwrite=overwrite, names=_RESULT_FILES)
    written_files(folder)


def write_result(result: Result, folder: str | PathLike[str], *, overwrite: bool = False) -> list[str]:
    """Write what `--out` does. Returns warnings of tables in the folder that are not from this result."""
    from breastiq.report.catalogue import report_name, result_page

    folder, job = Path(folder), _job(report_name(result))
    tables = {f"{name}.csv": rows for name, rows in result.tables().items()}
    known = {name for files in written_files(folder).values() for name in files}
    # A copy of a result's folder may have lost its record.
    if known or not (folder / "result.json").exists():
        _refuse_users_files([folder / name for name in tables if name not in known])
    claim_folder(folder, overwrite=overwrite, names=[*_RESULT_FILES, *tables])
    # Drawing comes last, so that no figure can lose a result. Ctrl-C must then leave no old report.
    (folder / "report.html").unlink(missing_ok=True)
    with replacing(folder, job, [*_RESULT_FILES, *tables], remove=overwrite) as warnings:
        write_text(folder / "result.json", result.model_dump_json(indent=2))
        for name, rows in tables.items():
            write_csv(folder / name, rows)
        write_text(folder / "report.html", result_page(result))
    # Another command's tables stay, since they may be this one's input.
    others = [name for name in known - written_files(folder)[job].keys() if name.endswith(".csv")]
    return warnings + left_over(folder, sorted(name for name in others if (folder / name).exists()))


def is_part_of_result(path: Path, report: str) -> bool:
    """Whether the file was written with a result that has this report, and so would go with it."""
    return path.name in written_files(path.parent).get(_job(report), {})


def _job(report: str) -> str:
    return f"result: {report}"


def _refuse_users_files(paths: list[Path]) -> None:
    for path in paths:
        if path.exists():
            raise InputError(
                f"{path} is no earlier result, and this one has a table of that name. "
                "Rename it, or choose another folder."
            )
