"""The table of commands. Only the one that runs is imported, so that help is instant."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple, NoReturn

import typer
from typer.core import TyperGroup

import breastiq
from breastiq.base.errors import Flags, InputError, use_flags
from breastiq.base.version import VERSION
from breastiq.cli.process import INTERRUPTED, own_process


class Command(NamedTuple):
    """A `function` at the top of the package, which declares the options. It sets `always` to True."""

    function: str
    summary: str
    example: str
    always: tuple[str, ...] = ()


COMMANDS = {
    "demo": Command("run_demo", "Run each job on simulated input, and write one report.", "--out demo"),
    "info": Command("list_images", "Say what each file is, from its header alone.", "export"),
    "spectrum": Command(
        "measure_spectrum",
        "Measure the power spectrum of images, and its exponent.",
        "mammograms --out spectrum",
    ),
    "insert": Command(
        "insert_lesions",
        "Cut regions from images, with and without a lesion.",
        "mammograms --diameter-mm 3 --contrast 0.05 --out regions",
    ),
    "observe": Command(
        "observe",
        "Measure detectability in two stacks of regions.",
        "regions --out observed\npresent.npy absent.npy --observer npwe --pixel-mm 0.1",
    ),
    "tune": Command(
        "tune", "Fit an observer to human scores.", "conditions readers.csv --vary decision_noise=0:4:0.1"
    ),
    "blur check": Command("check_blur", "Find motion blur in mammograms.", "exams --out report"),
    "blur fit": Command(
        "fit_severity", "Fit a severity model to readers' scores.", "scores.csv exams --out severity"
    ),
    "trial run": Command("run_trial", "Run a virtual trial.", "han-2018 --scale 0.1 --out han", ("report",)),
    "phantom score": Command(
        "score_phantom",
        "Score phantom scans, and give threshold diameters.",
        "scans --layout layout.toml --out scores",
    ),
    "phantom layout": Command(
        "propose_layout", "Propose a layout file from a scan without spheres.", "empty.dcm --out layout"
    ),
    "phantom design": Command(
        "design_observer",
        "Run the design studies that choose an observer.",
        "scans --layout layout.toml --humans readers.csv --out design",
    ),
    "phantom history": Command(
        "update_history",
        "Keep results, and compare them with a baseline.",
        "scores --db qc.sqlite --out trends",
    ),
    "qc measure": Command("measure_qc", "Recognise and measure routine test objects.", "export --out today"),
    "qc history": Command(
        "update_qc_history",
        "Hold every unit's tests to limits and baselines.",
        "today --db qc.sqlite --out units",
    ),
    "dose": Command(
        "estimate_dose",
        "Give the mean glandular dose, from headers or a technique.",
        "exams --out doses\n--anode W --filter Rh --kv 28 --thickness-mm 50 --air-kerma-mgy 5",
    ),
    "reconstruct": Command(
        "reconstruct",
        "Make a CT or tomosynthesis volume from projections.",
        "projections --system victre --thickness-mm 50 --out volume",
    ),
    "simulate exam": Command("write_exams", "Write simulated four-view exams.", "--blur L-CC --out exam"),
    "simulate motion": Command(
        "write_with_motion", "Add simulated motion to an image.", "L-CC.dcm --motion-mm 1 --out moved.dcm"
    ),
    "simulate phantom": Command(
        "write_phantom_scans", "Write simulated tomosynthesis scans of a phantom.", "--scans 12 --out study"
    ),
    "simulate qc": Command("write_qc", "Write simulated exposures of test objects.", "--out export"),
    "simulate ct": Command(
        "write_ct", "Write simulated cone-beam CT of a breast.", "--lesion mass --out scan"
    ),
    "read new": Command(
        "new_study",
        "Make a reader study.",
        "regions --readers 5 --out study\nexams --readers Ann,Bo --out blur-study",
    ),
    "read serve": Command("serve_study", "Serve a reader study to browsers.", "study"),
    "read results": Command("study_results", "Analyse the readings of a study.", "study --out results"),
    "agreement": Command(
        "measure_agreement", "Measure agreement between readers: ICC and kappa.", "scores.csv"
    ),
    "roc": Command("analyse_roc", "Analyse ratings by multi-reader ROC.", "ratings.csv --out roc"),
    "serve": Command(
        "serve_node", "Receive mammograms by DICOM, and show blur verdicts live.", "--data node"
    ),
}
GROUPS = {
    "blur": "Motion blur in mammograms.",
    "trial": "Virtual trials.",
    "phantom": "Tomosynthesis quality control with a phantom.",
    "qc": "Routine quality control with the usual test objects.",
    "simulate": "Simulated test data, written as DICOM.",
    "read": "Human reader studies.",
}

SECTIONS = {
    "To begin": ("demo", "info"),
    "Quality control and dose": ("qc", "dose", "phantom"),
    "Motion blur": ("blur", "serve"),
    "Model observers and virtual trials": ("insert", "observe", "spectrum", "tune", "trial", "reconstruct"),
    "Human readers": ("read", "roc", "agreement"),
    "Simulated test data": ("simulate",),
}


class _Root(TyperGroup):
    """Help that lists every command, under the job that it serves."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for heading, firsts in SECTIONS.items():
            names = [name for first in firsts for name in COMMANDS if name.split()[0] == first]
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), COMMANDS[name].summary) for name in names])
        formatter.write("\nbreastiq COMMAND --help gives a command's options, and an example.\n")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit: 0 if it ran, 2 on input that it cannot use, 130 on Ctrl-C."""
    if arguments is None:
        with own_process():
            _run(sys.argv[1:])
    else:
        _run(list(arguments))


def _run(words: list[str]) -> None:
    try:
        application: Any = typer.main.get_command(_application(words))
        use_flags(_flags(application, words))
        application(words, prog_name="breastiq")
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}. Check the path." if error.filename else str(error))
    except MemoryError:
        _fail("This job does not fit in memory. Give it fewer or smaller inputs.")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except ValueError as error:
        from pydantic import ValidationError

        from breastiq.base.settings import describe

        if not isinstance(error, ValidationError):
            raise
        _fail(describe(error))
    finally:
        use_flags(None)


def _flags(command: Any, words: list[str]) -> Flags:
    for word in words[:2]:
        command = getattr(command, "commands", {}).get(word, command)
    return {p.name: (p.opts[0], next(iter(p.secondary_opts), None)) for p in command.params}


def _application(words: list[str]) -> typer.Typer:
    root = _group("Image quality in breast x-ray imaging: can the lesion be seen?", _Root)
    root.callback()(_root_options)
    groups = {"": root}
    for name, summary in GROUPS.items():
        groups[name] = _group(summary)
        root.add_typer(groups[name], name=name)
    for name, command in COMMANDS.items():
        path = name.split()
        add = partial(groups["".join(path[:-1])].command, path[-1], short_help=command.summary)
        if words[: len(path)] == path:
            from breastiq.cli.commands import GroupedCommand, command_for

            function = command_for(getattr(breastiq, command.function), dict.fromkeys(command.always, True))
            add(cls=GroupedCommand, epilog=command.example)(function)
        else:
            add()(lambda: None)
    return root


def _group(summary: str, kind: type[TyperGroup] = TyperGroup) -> typer.Typer:
    return typer.Typer(
        cls=kind,
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"breastiq {VERSION}")
        raise typer.Exit


def _root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Options that come before a command."""


def _fail(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    sys.exit(2)
