"""What torch's restricted loader builds in place of the dill and omegaconf objects in old checkpoints.

Ultralytics kept its settings in omegaconf in January 2023, and saved through dill, if that was installed,
until 2024. The stand-ins only hold data, and neither package is imported.
"""

from pickle import UnpicklingError
from typing import Any

_PLAIN_TYPES = {kind.__name__: kind for kind in (bool, dict, float, int, list, set, str, tuple)}
_NODES = ("AnyNode", "BooleanNode", "FloatNode", "IntegerNode", "PathNode", "StringNode")


def _plain_type(name: str) -> type:
    """Dill looks built-in types up by name. Its own table also has those of code and functions."""
    if name not in _PLAIN_TYPES:
        raise UnpicklingError(f"{name!r} is not a type of plain data")
    return _PLAIN_TYPES[name]


def _plain_dict(_default_factory: object = None) -> dict:
    return {}


class _Unread:
    """Omegaconf's notes on a setting's type."""


class _Setting:
    value: Any = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.value = state["_val"]


class _SettingsDict(dict):
    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(content := state["_content"], dict):  # an unset one holds None or "???"
            self.update({key: _value(node) for key, node in content.items()})


class _SettingsList(list):
    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(content := state["_content"], list):
            self.extend([_value(node) for node in content])


def _value(node: Any) -> Any:
    return node.value if isinstance(node, _Setting) else node


STAND_INS: dict[str, Any] = {  # by the name in the pickle
    "dill._dill._load_type": _plain_type,
    "collections.defaultdict": _plain_dict,
    "omegaconf.dictconfig.DictConfig": _SettingsDict,
    "omegaconf.listconfig.ListConfig": _SettingsList,
    **{f"omegaconf.nodes.{name}": _Setting for name in _NODES},
    **{f"omegaconf.base.{name}": _Unread for name in ("Metadata", "ContainerMetadata")},
    **{f"typing.{name}": _Unread for name in ("Any", "Dict", "List")},
    **{f"builtins.{name}": kind for name, kind in _PLAIN_TYPES.items()},
}
