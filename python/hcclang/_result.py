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
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if dataclasses.is_dataclass(value):
        return {key: _plain(field) for key, field in vars(value).items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value
