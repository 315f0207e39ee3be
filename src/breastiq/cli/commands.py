"""A command, made from the declarations of its job's function, and how the result reaches the user."""

import inspect
import logging
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from typer.core import TyperCommand

from breastiq.base.errors import spell
from breastiq.base.jobs import REQUIRED, Keyword, members
from breastiq.base.options import INPUT, OUTPUT, SETTINGS_FILE, Argument, Option
from breastiq.base.results import Result
from breastiq.cli.terminal import print_table, showing_progress

_METAVARS = {int: "N", float: "X", str: "TEXT", Path: "PATH", datetime: "YYYY-MM-DD"}
_JSON = Keyword(bool, False, Option("Print one JSON document instead of a table.", group=OUTPUT), ())


class GroupedCommand(TyperCommand):
    """Help with the usual options first, the others under their headings, and an example."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (parameter for parameter in self.params if parameter.opts[0][0] != "-")
        return ["[OPTIONS]", *map(_argument_usage, arguments)]

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        names = "|".join(str(parameter.name) for parameter in self.params if parameter.opts[0][0] == "-")
        self.help = re.sub(f"`({names})`", lambda found: spell(found[1]), self.help or "")
        super().format_help_text(ctx, formatter)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        parameter: Any
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.opts[0][0] != "-" else "Options"
            group = getattr(parameter, "rich_help_panel", None) or (
                usual if parameter in self.params else OUTPUT
            )
            name = parameter.metavar if usual == "Arguments" else parameter.get_help_record(ctx)[0]
            groups.setdefault(group, []).append((name, parameter.help or ""))
        for group in sorted(groups, key=lambda group: (group == OUTPUT, group == INPUT)):
            if groups[group]:
                with formatter.section(group):
                    formatter.write_dl(groups[group])

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        formatter.write("\nExample:\n")
        for line in str(self.epilog).splitlines():
            formatter.write(f"  {ctx.command_path} {line}\n")


def _argument_usage(argument: Any) -> str:
    name = argument.metavar + "..." * (argument.nargs == -1)
    return name if argument.required else f"[{name}]"


def command_for(function: Any, fixed: dict[str, Any]) -> Callable[..., None]:
    """What Typer makes a command of. Only the options that the user typed are passed on."""
    keywords = {name: keyword for name, keyword in function.keywords.items() if keyword.option}
    if function.__signature__.return_annotation is not Path:
        keywords["json"] = _JSON

    def command(context: Any, json: bool = False, **options: Any) -> None:
        given = {k: v for k, v in options.items() if context.get_parameter_source(k).name != "DEFAULT"}
        if "ready" in function.keywords:  # A server, which runs until it is stopped.
            _run_as_service()
            function(**given, ready=lambda result: _show(result, json, indent=None))
            return
        with showing_progress():
            result = function(**given, **fixed)
        if isinstance(result, Path):
            typer.echo(f"Report: {result}")
            return
        _show(result, json, options.get("out"))
        result.require_success()
        if result.exit_status:
            raise typer.Exit(result.exit_status)

    parameters = [_parameter(name, keyword) for name, keyword in keywords.items()]
    parameters.insert(
        0, inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    )
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = re.split(r"\n\n(?:In Python|>>>|Parameters:)", function.__doc__)[0]
    return command


def _parameter(name: str, keyword: Keyword) -> inspect.Parameter:
    option, default = keyword.option, keyword.default
    assert option
    kind = option.typed_as or (str if option.load else _typed_as(keyword.annotation))
    if option.required:
        default = REQUIRED
    elif default is not REQUIRED and not isinstance(default, bool | int | float | str):
        default = None
    shown: dict[str, Any] = {"rich_help_panel": option.group}
    if kind is datetime:
        shown["formats"] = ["%Y-%m-%d"]
    if isinstance(option, Argument):
        declared = typer.Argument(help=option.help, metavar=option.metavar or name.upper(), **shown)
    else:
        words = name.replace("_", "-")
        flags = option.flag or f"--{words}" + f"/--no-{words}" * (default is True)
        shown["metavar"], shown["help"] = _described(option, keyword.annotation, kind, default)
        declared = typer.Option(*flags.split(), **shown)
    annotation = Annotated[kind | None, declared]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _described(option: Option, annotation: Any, kind: Any, default: Any) -> tuple[str, str]:
    """What stands for an option's value, and its help with all that its type and default add."""
    metavar = option.metavar or " ".join(_METAVARS.get(part, "") for part in get_args(kind) or [kind])
    text, _, stated = option.help.partition(" Default: ")
    if choices := _choices(annotation):
        short = len("|".join(choices)) <= 30
        metavar = "|".join(choices) if short else "NAME"
        text += "" if short else f" One of {', '.join(choices)}."
    if option is SETTINGS_FILE:
        text += f" Its keys: {', '.join(annotation.model_fields)}."
    if get_origin(kind) is list:
        text += " May be repeated."
    if default is REQUIRED:
        return metavar, f"{text} Required."
    if not stated and default is not None and default is not False:
        stated = "on." if default is True else f"{default}".removesuffix(".0") + "."
    return metavar, f"{text} Default: {stated}" if stated else text


def _typed_as(annotation: Any) -> Any:
    """The first of an annotation's types that a shell can give."""
    kinds = members(annotation)
    if any((get_origin(kind) or kind) in (Path, PathLike) for kind in kinds):
        return Path
    for kind in kinds:
        origin, parts = get_origin(kind), get_args(kind)
        if kind in (bool, int, float, str):
            return kind
        if kind in (date, datetime):
            return datetime
        if origin is Literal:
            return str
        if origin is tuple and ... not in parts:
            return tuple[tuple(map(_typed_as, parts))]  # type: ignore[misc]
        if origin in (tuple, Sequence):
            return list[_typed_as(parts[0])]  # type: ignore[misc]
    raise TypeError(f"No option can give {annotation}. Give its Option a `load` or `typed_as`.")


def _choices(annotation: Any) -> Sequence[str]:
    first = members(annotation)[0]
    if get_origin(first) in (tuple, Sequence):
        return _choices(get_args(first)[0])
    return get_args(first) if get_origin(first) is Literal else ()


def _show(result: Result, as_json: bool, out: Path | None = None, indent: int | None = 2) -> None:
    if as_json:
        typer.echo(result.model_dump_json(indent=indent, ensure_ascii=True))
    else:
        print_table(result.summary())
    lines: Iterable[str] = (*(f"Warning: {warning}" for warning in result.warnings), *result.remarks(out))
    for line in lines:
        typer.echo(line, err=True)


def _run_as_service() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # How a service manager asks it to stop.
    warnings.filterwarnings("ignore", module="pydicom|pynetdicom")  # Theirs quote header values.
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.getLogger("breastiq").addHandler(handler)
