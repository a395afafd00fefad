"""The only YAML reader. An alias repeats what its anchor holds, so a tiny file can stand for gigabytes."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from boxtrail.errors import InputError
from boxtrail.formats.plain_text import read_bytes
from boxtrail.limits import MAX_LABEL_FILE_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES


class _TextLoader(yaml.CSafeLoader):
    """Leaves every value as text, but still follows `<<` merges."""

    yaml_implicit_resolvers = {"<": [("tag:yaml.org,2002:merge", re.compile("<<$"))]}  # noqa: RUF012
    yaml_constructors: ClassVar[dict[Any, Any]] = {}


def read_yaml(path: Path, most_bytes: int = MAX_LABEL_FILE_BYTES, *, as_text: bool = False) -> Any:
    """With `as_text`, `no` and `007` stay as typed. YAML would otherwise turn them into False and 7."""
    data = read_bytes(path, most_bytes)
    try:
        _check_expanded_size(path, data)
        return yaml.load(data, _TextLoader if as_text else yaml.CSafeLoader)
    except InputError:
        raise
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from None
    # PyYAML lets the others through from values such as `2024-13-01` and `!!bool maybe`.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise InputError(f"{path} is not valid YAML: {cause}") from None


def _check_expanded_size(path: Path, data: bytes) -> None:
    """Add up what the file would hold with every alias written out, without building any of it."""
    values = characters = 0
    anchored: dict[str | None, tuple[int, int]] = {}  # the values and characters under each anchor
    open_collections: list[tuple[str | None, int, int]] = []  # each one's anchor, and the totals before it
    for event in yaml.parse(data, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = 1, len(event.value)
        if isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
            if event.anchor not in anchored:  # which also refuses a list that holds itself
                raise InputError(f"{path}: *{event.anchor} must come after all that &{event.anchor} holds")
            values += anchored[event.anchor][0]
            characters += anchored[event.anchor][1]
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values, characters))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = open_collections.pop()
            anchored[anchor] = values - values_before, characters - characters_before
        if len(open_collections) > MAX_YAML_DEPTH:
            raise InputError(f"{path} is nested more than {MAX_YAML_DEPTH} deep, the limit for YAML")
        if values > MAX_YAML_VALUES or characters > MAX_LABEL_FILE_BYTES:
            raise InputError(
                f"{path} holds more than {MAX_YAML_VALUES:,} values or {MAX_LABEL_FILE_BYTES >> 20} MiB "
                "with its aliases written out, the limit for YAML"
            )
