"""`job` makes a public function of a job, and describes it for its command."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from os import PathLike
from pathlib import Path
from textwrap import fill
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from breastiq.base.errors import InputError, choose, spell, suggest
from breastiq.base.options import OUTPUT, Keywords, Option
from breastiq.base.outputs import Out, Output, writing
from breastiq.base.results import Result
from breastiq.base.settings import Settings, load_settings, parse_settings
from breastiq.base.swap import finish_swaps
from breastiq.base.threads import one_blas_thread

Returned = TypeVar("Returned")
REQUIRED = inspect.Parameter.empty
_KEYWORD = inspect.Parameter.KEYWORD_ONLY
_Overwrite = Annotated[
    bool, Option("Replace the files of an earlier run. Your own files are never replaced.", group=OUTPUT)
]


@dataclass(frozen=True)
class Keyword:
    """A parameter of a job. `path` leads from one of the function's own to a field of its settings."""

    annotation: Any
    default: Any
    option: Option | None
    path: tuple[str, ...]

    def value(self, name: str, given: Any) -> Any:
        """What the job gets for what the caller gave, the same from Python as from a command."""
        option, (first, *others) = self.option or Option(""), members(self.annotation)
        if option.load and isinstance(given, str | PathLike | int | float):
            return option.load(str(given))
        repeated = get_origin(first) is Sequence or ... in get_args(first)
        if repeated and not others and isinstance(given, str | int | float):
            return [given]
        if isinstance(given, str) and get_origin(first) is Literal and len(self.path) == 1:
            return choose(name, given, get_args(first))
        for limit, word, sign in ((option.least, "least", -1), (option.most, "most", 1)):
            if limit is not None and given is not None and not sign * given <= sign * limit:
                raise InputError(f"{spell(name)} must be at {word} {limit:g}, not {given}.", setting=name)
        return given


def job(*, report: bool = True) -> Callable[[Callable[..., Returned]], Callable[..., Returned]]:
    """Give a function its settings as keywords (see `base.options`), and `out` and `overwrite`.

    A parameter `out` of its own gets the `Output`, for further files. Without `report`, no result is written
    there, and a function that has no such parameter writes nothing.
    """

    def decorate(function: Callable[..., Returned]) -> Callable[..., Returned]:
        own = inspect.signature(function)
        keywords, models, signature = _declared(own, report)

        @wraps(function)
        def run(*arguments: Any, **named: Any) -> Returned:
            for name in named.keys() - keywords.keys():
                raise TypeError(f"{function.__name__}() has no keyword {name!r}. {suggest(name, keywords)}")
            given = signature.bind(*arguments, **named).arguments
            place, overwrite = (
                given.pop("out", keywords.get("out", _NO_OUT).default),
                given.pop("overwrite", False),
            )
            inputs = [path for name in given for path in _paths(given[name], keywords[name].option)]
            finish_swaps(inputs)
            values = {name: keywords[name].value(name, value) for name, value in given.items()}
            passed = {name: value for name, value in values.items() if len(keywords[name].path) == 1}
            for name, model in models.items():
                changes = {keywords[k].path[1:]: v for k, v in values.items() if keywords[k].path[0] == name}
                passed[name] = _settings(model, changes.pop((), None), changes)
            with writing(place, overwrite=overwrite) as output, one_blas_thread():
                output.reads(inputs)
                if report and place is not None:
                    output.claim_result()
                result: Any = function(**passed, **({"out": output} if "out" in own.parameters else {}))
                warnings = output.commit(result)
            if warnings and isinstance(result, Result):
                return result.model_copy(update={"warnings": (*result.warnings, *warnings)})  # type: ignore[return-value]
            return result

        run.__doc__ = _documented(inspect.getdoc(function) or "", keywords)
        vars(run).update(__signature__=signature, keywords=keywords)
        return run

    return decorate


_NO_OUT = Keyword(None, None, None, ())


def members(annotation: Any) -> list[Any]:
    """The types that an annotation allows, apart from None."""
    if get_origin(annotation) is Annotated:
        return members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for part in get_args(annotation) if part is not type(None) for kind in members(part)]
    return [annotation]


def _declared(
    own: inspect.Signature, report: bool
) -> tuple[dict[str, Keyword], dict[str, type[Settings]], inspect.Signature]:
    """Every keyword, the parameters that are settings, and the signature that callers see."""
    parameters, keywords, models = dict(own.parameters), dict[str, Keyword](), {}
    if report or "out" in parameters:
        parameters.setdefault("out", inspect.Parameter("out", _KEYWORD, default=None, annotation=Out))
        parameters["overwrite"] = inspect.Parameter(
            "overwrite", _KEYWORD, default=False, annotation=_Overwrite
        )
    for name, parameter in parameters.items():
        marked = get_origin(parameter.annotation) is Annotated
        annotation, *marks = get_args(parameter.annotation) if marked else [parameter.annotation]
        shown = Path if annotation is Output else annotation
        keywords[name] = Keyword(shown, parameter.default, _mark(marks, Option), (name,))
        if spread := _mark(marks, Keywords):
            models[name] = annotation
            for keyword, path in (spread.paths or {f: f for f in annotation.model_fields}).items():
                if keyword not in parameters:
                    keywords.pop(keyword, None)  # Of two settings with one name, the later is meant.
                    keywords[keyword] = _field(annotation, (name,), path)
    public = [
        inspect.Parameter(name, parameters[name].kind, default=keyword.default)
        if name in parameters
        else inspect.Parameter(
            name, _KEYWORD, default=None if keyword.default is REQUIRED else keyword.default
        )
        for name, keyword in keywords.items()
    ]
    return keywords, models, own.replace(parameters=sorted(public, key=lambda parameter: parameter.kind))


def _mark(marks: Sequence[object], kind: type[Returned]) -> Returned | None:
    """The last one, so that an alias can be annotated anew."""
    return next((mark for mark in reversed(marks) if isinstance(mark, kind)), None)


def _field(model: Any, route: tuple[str, ...], path: str) -> Keyword:
    name, _, rest = path.partition(".")
    field = model.model_fields[name]
    if rest:
        inner = _field(members(field.annotation)[0], (*route, name), rest)
        return replace(inner, default=None) if field.default is None else inner
    default = REQUIRED if field.is_required() else None if field.default_factory else field.default
    return Keyword(field.annotation, default, _mark(field.metadata, Option), (*route, name))


def _settings(model: type[Settings], given: Any, changes: Mapping[tuple[str, ...], Any]) -> Settings:
    """The settings that were given as an object, a dict or a file, under the keywords."""
    if isinstance(given, str | PathLike):
        given = load_settings(model, Path(given))
    if isinstance(given, model) and not changes:
        return given
    if not isinstance(given, model | Mapping | None):
        raise TypeError(f"Give {model.__name__}, a dict or a TOML file, not {type(given).__name__}.")
    values = dict(given or {})
    for (*sections, name), value in changes.items():
        place = values
        for section in sections:
            place[section] = place = dict(place.get(section) or {})
        place[name] = value
    return parse_settings(model, values)


def _paths(value: Any, option: Option | None) -> Iterator[Path]:
    if not (option and option.writes):
        values = value if isinstance(value, list | tuple) else [value]
        yield from (Path(one) for one in values if isinstance(one, str | PathLike))


def _documented(text: str, keywords: Mapping[str, Keyword]) -> str:
    lines = [
        fill(f"{name}: {keyword.option.help}", 106, initial_indent="    ", subsequent_indent="        ")
        for name, keyword in keywords.items()
        if keyword.option
    ]
    return "\n".join([text, "", "Parameters:", *lines])
