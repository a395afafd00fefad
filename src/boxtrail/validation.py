"""Classes of options, validated by pydantic, whose errors are one plain sentence."""

import ast
import dataclasses
import difflib
import inspect
import os
import re
import sys
from collections.abc import Callable
from functools import cache, wraps
from inspect import Parameter
from itertools import pairwise
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, dataclass_transform

import pydantic.dataclasses
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from boxtrail.errors import InputError

Arguments = ParamSpec("Arguments")
Options = TypeVar("Options")
Owner = TypeVar("Owner")
Output = TypeVar("Output")


@dataclasses.dataclass(frozen=True)
class Form:
    """How an option is typed. It goes into the field's `Annotated` type."""

    metavar: str | None = None  # stands for the value in --help; a switch has none
    expects: str | None = None  # completes "it must be ..."
    repeats: bool = False  # on the command line, for a list
    flag: str | None = None  # if it is not the field's name


@dataclass_transform(frozen_default=True)
def options_class(cls: type[Options]) -> type[Options]:
    """A frozen dataclass. Each field's docstring explains it in an editor, in `help` and in --help."""
    config = pydantic.ConfigDict(extra="forbid", hide_input_in_errors=True)  # a URL may hold a password
    cls = pydantic.dataclasses.dataclass(cls, frozen=True, eq=False, config=config)  # type: ignore[assignment]
    validate = cls.__init__

    @wraps(validate)
    def validate_plainly(self: Options, *arguments: Any, **keywords: Any) -> None:
        try:
            validate(self, *map(_as_path, arguments), **{key: _as_path(keywords[key]) for key in keywords})
        except ValidationError as error:
            # A misspelt keyword also makes an argument go missing, and is the better clue.
            fault = min(error.errors(), key=lambda fault: fault["type"] == "missing")
            raise _plain(cls, fault) from None

    cls.__init__ = validate_plainly  # type: ignore[assignment, method-assign]
    return cls


def fields_of(cls: type) -> dict[str, FieldInfo]:
    return cls.__pydantic_fields__  # type: ignore[attr-defined]


def description_of(cls: type, name: str) -> str:
    """The docstring under the field. Pydantic's own reading of those is lost in a subclass."""
    owner = next(base for base in cls.__mro__ if name in inspect.get_annotations(base))
    return _docstrings(owner.__module__)[owner.__name__, name]


@cache
def _docstrings(module: str) -> dict[tuple[str, str], str]:
    classes = (
        node
        for node in ast.parse(inspect.getsource(sys.modules[module])).body
        if isinstance(node, ast.ClassDef)
    )
    return {
        (cls.name, ast.unparse(field.target)): " ".join(ast.literal_eval(text.value).split())
        for cls in classes
        for field, text in pairwise(cls.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def values_of(options: object, cls: type | None = None) -> dict[str, Any]:
    """By name, those that `cls` has too."""
    return {name: getattr(options, name) for name in fields_of(cls or type(options))}


def form_of(field: FieldInfo) -> Form:
    return next((item for item in reversed(field.metadata) if isinstance(item, Form)), Form())


def flag_of(name: str, field: FieldInfo) -> str:
    return form_of(field).flag or f"--{name.replace('_', '-')}"


def _as_path(value: object) -> object:
    """Pydantic takes a `Path`, but no other path-like object, such as those from `os.scandir`."""
    return Path(value) if isinstance(value, os.PathLike) else value


def _plain(cls: type, fault: Any) -> Exception:
    fields, cause = fields_of(cls), fault.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause
    name = fault["loc"][0] if fault["loc"] else None
    positional = [key for key, field in fields.items() if not field.kw_only]
    name = positional[name] if isinstance(name, int) and name < len(positional) else name
    if fault["type"] == "unexpected_keyword_argument":
        close = difflib.get_close_matches(str(name), fields, n=1)
        return TypeError(f"there is no option {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
    if name not in fields or fault["type"] in ("missing", "multiple_argument_values"):
        return TypeError(f"argument {name}: {fault['msg'].lower()}")
    field, value = fields[name], fault["input"]
    usual = "True or False" if field.annotation is bool else fault["msg"].removeprefix("Input should be ")
    shown = repr(os.fspath(value) if isinstance(value, os.PathLike) else value)
    shown = "a URL" if re.search(r"[A-Za-z]{4}:/", shown) else re.sub(r"\n\s*", " ", shown)
    return InputError(f"{flag_of(name, field)} must be {form_of(field).expects or usual}, not {shown}")


def takes(
    cls: Callable[Arguments, Options],
) -> Callable[[Callable[[Options], Output]], Callable[Arguments, Output]]:
    """Callers pass the fields of `cls` as arguments, and the function receives them as one object."""

    def decorate(function: Callable[[Options], Output]) -> Callable[Arguments, Output]:
        @wraps(function)
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Output:
            return function(cls(*arguments, **keywords))

        return _documented(call, function, cls)

    return decorate


def method_takes(
    cls: Callable[Arguments, Options],
) -> Callable[[Callable[[Owner, Options], Output]], Callable[Concatenate[Owner, Arguments], Output]]:
    def decorate(method: Callable[[Owner, Options], Output]) -> Any:
        @wraps(method)
        def call(self: Owner, *arguments: Any, **keywords: Any) -> Output:
            return method(self, cls(*arguments, **keywords))

        return _documented(call, method, cls)

    return decorate


def _documented(wrapper: Any, function: Callable[..., Any], cls: Any) -> Any:
    """Type checkers read the options from the class. This is for `help` and notebooks, which run the code."""
    own, fields = inspect.signature(function), fields_of(cls)
    options = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY if field.kw_only else Parameter.POSITIONAL_OR_KEYWORD,
            default=Parameter.empty if field.is_required() else field.default,
        )
        for name, field in sorted(fields.items(), key=lambda item: bool(item[1].kw_only))
    ]
    wrapper.__signature__ = own.replace(parameters=[*list(own.parameters.values())[:-1], *options])
    explained = (f"{option.name}: {description_of(cls, option.name)}" for option in options)
    wrapper.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *explained]).strip()
    return wrapper
