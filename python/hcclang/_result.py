"""What the results of all verbs have in common."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any


class Result:
    """A dataclass with `text`, which is what the command prints."""

    #: The fields that `--json` leaves out.
    _UNLISTED: tuple[str, ...] = ()

    if TYPE_CHECKING:

        @property
        def text(self) -> str: ...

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
    if dataclasses.is_dataclass(value):
        return _plain(vars(value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
