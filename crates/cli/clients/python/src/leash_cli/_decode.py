"""JSON into the generated classes. Fields and enum values from a newer leash are no error."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")

# For each class: its fields, those that hold another class, and those that hold a list of one.
_Plan = tuple[frozenset[str], dict[str, Any], dict[str, Any]]
_plans: dict[type, _Plan] = {}


def _plan(kind: type) -> _Plan:
    hints = get_type_hints(kind)
    items = {name: get_args(hint)[0] for name, hint in hints.items() if get_origin(hint) is list}
    objects, lists = ({name: it for name, it in found.items() if is_dataclass(it)} for found in (hints, items))
    return _plans.setdefault(kind, (frozenset(hints), objects, lists))


def decode(kind: type[T], data: Mapping[str, Any]) -> T:
    known, objects, lists = _plans.get(kind) or _plan(kind)
    fields = {name: value for name, value in data.items() if name in known}
    for name, inner in objects.items():
        fields[name] = decode(inner, fields.get(name, {}))
    for name, inner in lists.items():
        if name in fields:
            fields[name] = [decode(inner, item) for item in fields[name]]
    return kind(**fields)
