"""What the results of all verbs have in common."""

import dataclasses
import json
import os
import types
import typing
from pathlib import Path
from typing import Any, TypeVar

_T = TypeVar("_T")


class Result:
    """A dataclass with `text`, which is what the command prints."""

    #: The fields that `--json` leaves out.
    _UNLISTED: tuple[str, ...] = ()

    text: str

    @property
    def details(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        left_out = {"text", *self._UNLISTED}
        return {key: _plain(value) for key, value in vars(self).items() if key not in left_out}

    def __str__(self) -> str:
        return self.text


def _plain(value: object) -> object:
    """A copy in JSON's own types."""
    if isinstance(value, tuple | list):
        return [*map(_plain, value)]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Result):
        return value.details
    if dataclasses.is_dataclass(value):
        return _plain(vars(value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def from_json(kind: type[_T], text: str, **others: object) -> _T:
    """A result as the driver serialized it. `others` are the fields that JSON cannot carry."""
    found = json.loads(text)
    result: _T = _typed(kind, found | others if others else found)
    return result


def _typed(kind: Any, value: Any) -> Any:
    """JSON's value as the type that a field declares."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if value is None:
        return None
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        fields = (one for one in dataclasses.fields(kind) if one.name in value)
        return kind(**{one.name: _typed(one.type, value[one.name]) for one in fields})
    if origin is types.UnionType:
        return _typed(arguments[0], value)
    if origin is tuple:
        return tuple(value if arguments[0] is int else (_typed(arguments[0], x) for x in value))
    if origin is dict:
        return {arguments[0](key): item for key, item in value.items()}
    return Path(value) if kind is Path else value
