"""The `sdk` verb."""

from hcclang._options import NewVerb


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
