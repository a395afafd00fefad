"""Class names, and the choice among them that `--classes` makes."""

import difflib
import unicodedata
from collections.abc import Collection, Iterable, Mapping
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
    missing: tuple[str, ...] = ()  # what `allow_missing` let pass


def parse_classes(
    choice: ClassChoice, known_names: Collection[str] = ()
) -> list[tuple[str, list[str | int]]]:
    """Each term's new name and classes: `0,vehicle=car+bus` is `("", ["0"]), ("vehicle", ["car", "bus"])`.

    A known name is never split, even if it holds a comma.
    """
    items = choice if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]
    terms: list[tuple[str, list[str | int]]] = []
    for item in (item for item in items if item is not None):
        if not isinstance(item, str) or item in known_names:
            terms.append(("", [item]))
            continue
        for term in filter(None, map(str.strip, item.split(","))):
            name, is_merge, members = term.partition("=")
            is_split = is_merge and term not in known_names
            terms.append((name.strip(), [*map(str.strip, members.split("+"))]) if is_split else ("", [term]))
    return terms


def select_classes(choice: ClassChoice, names: Mapping[int, str], allow_missing: bool = False) -> Selection:
    """Read `person,car`, `[0, 2]` or `vehicle=car+truck`. A merged label takes its first member's number.

    `allow_missing` is for a file, which names only the classes that it holds: a day with no bus is no error.
    """
    if choice is None:
        return Selection({number: number for number in names}, ClassNames(names))
    if not (terms := parse_classes(choice, names.values())):
        raise InputError("--classes names no class; leave it out to keep them all")
    labels: dict[int, int] = {}
    reported, missing = ClassNames(), []
    for new_name, members in terms:
        numbers = [number for member in members for number in _numbers(member, names)]
        unknown = [str(member) for member in members if not _numbers(member, names)]
        if unknown and not (allow_missing and all(unknown)):
            raise _unknown_class(unknown[0], names)
        if unknown and new_name and (merged := _numbers(new_name, names)):  # the file was saved merged
            numbers, unknown = numbers + merged, []
        missing += unknown
        is_merge = new_name or len(members) > 1
        for number in numbers:
            label = numbers[0] if is_merge else number
            name = new_name or names[label]
            if reported.setdefault(label, name) != name or labels.setdefault(number, label) != label:
                raise InputError(f"--classes gives the class {names[number]!r} two labels")
    return Selection(labels, reported, tuple(dict.fromkeys(missing)))


def _numbers(term: str | int, names: Mapping[int, str]) -> list[int]:
    """Text is first taken for a name, since a class may be called "2"."""
    if isinstance(term, Integral) and int(term) in names:
        return [int(term)]
    term = str(term).strip()
    if exact := [number for number, name in names.items() if name == term]:
        return exact
    if term.isdecimal() and int(term) in names:
        return [int(term)]
    return [number for number, name in names.items() if _plain(name) == _plain(term)]


def _unknown_class(term: str, names: Mapping[int, str]) -> InputError:
    if close := difflib.get_close_matches(term.casefold(), names.values(), n=1):
        return InputError(f"unknown class {term!r}; did you mean {close[0]!r}?")
    listed = ", ".join(list(names.values())[:_NAMES_LISTED])
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return InputError(f"unknown class {term!r}; the classes are {listed}{more}")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("_", " ").replace("-", " ")
