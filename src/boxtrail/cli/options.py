"""The command line's flags, made from the fields in runtime/options.py."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from boxtrail.runtime.options import DetectorOptions, OutputOptions
from boxtrail.validation import description_of, fields_of, flag_of, form_of

Given = dict[str, Any]  # the options that the user typed, by field name, and not yet validated
Command = Callable[..., None]
ONE_ROW_EACH = "May repeat, for one row each."


def flag(cls: type, name: str, *, panel: str | None = None, note: str = "") -> Any:
    """The annotation of a command's parameter. With a note on what repeating does, it may repeat."""
    field = fields_of(cls)[name]
    form, default = form_of(field), field.default
    is_switch = field.annotation is bool
    notes = [f"Default: {default}." if default else "", note or "May repeat." * form.repeats]
    meaning = " ".join(filter(None, [description_of(cls, name), *notes]))
    option = Option(flag_of(name, field), help=meaning, metavar=form.metavar, rich_help_panel=panel)
    return Annotated[bool if is_switch else list[str] | None if form.repeats or note else str | None, option]


def with_options(
    *classes: type, only: Collection[str] = (), repeated: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Gives a command the classes' fields as flags, and passes those that were typed as `given`."""
    flags = {
        name: flag(cls, name, panel=cls.__doc__, note=ONE_ROW_EACH * (name in repeated))
        for cls in classes
        for name in fields_of(cls)
        if name in only or not only
    }

    def decorate(command: Command) -> Command:
        @wraps(command)
        def call(**values: Any) -> None:
            typed = {name: values.pop(name) for name in flags}
            command(
                **values,
                given={name: value for name, value in typed.items() if value not in (None, False, [])},
            )

        own = [
            parameter for name, parameter in inspect.signature(command).parameters.items() if name != "given"
        ]
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=False if kind.__origin__ is bool else None,
                annotation=kind,
            )
            for name, kind in flags.items()
        ]
        call.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return call

    return decorate


def given_of(cls: type, given: Given) -> Given:
    return {name: value for name, value in given.items() if name in fields_of(cls)}


if TYPE_CHECKING:
    Classes = list[str] | None
else:
    Classes = flag(DetectorOptions, "classes")
Overwrite = Annotated[bool, Option("--overwrite", help=description_of(OutputOptions, "overwrite"))]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output, and nothing else.")]
