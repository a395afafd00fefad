"""Class names, and the choice among them that `--classes` makes."""

import difflib
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral

from boxtrail.errors import InputError

ClassChoice = str | int | Iterable[str | int] | None
_NAMES_LISTED = 12


class ClassNames(dict[int, str]):
    """Names by class number. A class with no name goes by its number."""

    def __missing__(self, number: int) -> str:
        return str(number)


@dataclass(frozen=True)
class Selection:
    labels: dict[int, int]  # each chosen class, and the class that it is reported as
    names: ClassNames  # of the classes that are reported


def select_classes(choice: ClassChoice, names: Mapping[int, str]) -> Selection:
    """Read `person,car`, `[0, 2]` or `vehicle=car+truck`. A merged label takes its first member's number."""
    if choice is None:
        return Selection({number: number for number in names}, ClassNames(names))
    labels: dict[int, int] = {}
    reported = ClassNames()
    for term in _terms(choice, names):
        merged_name, is_merge, members = str(term).partition("=")
        if is_merge and term not in names.values():
            groups = [[number for member in members.split("+") for number in _numbers(member, names)]]
        else:
            merged_name, groups = "", [[number] for number in _numbers(term, names)]
        for group in groups:
            name = merged_name.strip() or names[group[0]]
            if reported.setdefault(group[0], name) != name or any(
                labels.setdefault(number, group[0]) != group[0] for number in group
            ):
                raise InputError(f"--classes gives one class two labels, in {term!r}")
    if not labels:
        raise InputError("--classes names no class; leave it out to keep them all")
    return Selection(labels, reported)


def _terms(choice: str | int | Iterable[str | int], names: Mapping[int, str]) -> list[str | int]:
    items = choice if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]
    terms: list[str | int] = []
    for item in items:
        is_whole = not isinstance(item, str) or item in names.values()
        terms += [item] if is_whole else filter(None, map(str.strip, str(item).split(",")))
    return terms


def _numbers(term: str | int, names: Mapping[int, str]) -> list[int]:
    """Text is first taken for a name, since a class may be called "2"."""
    if isinstance(term, Integral) and int(term) in names:
        return [int(term)]
    term = str(term).strip()
    if exact := [number for number, name in names.items() if name == term]:
        return exact
    if term.isdecimal() and int(term) in names:
        return [int(term)]
    if loose := [number for number, name in names.items() if _plain(name) == _plain(term)]:
        return loose
    if close := difflib.get_close_matches(term.casefold(), names.values(), n=1):
        raise InputError(f"unknown class {term!r}; did you mean {close[0]!r}?")
    listed = ", ".join(list(names.values())[:_NAMES_LISTED])
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    raise InputError(f"unknown class {term!r}; the classes are {listed}{more}")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("_", " ").replace("-", " ")
