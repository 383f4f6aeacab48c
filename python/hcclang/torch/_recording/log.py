"""What one rank did in a recorded step."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Call:
    """One rank's part in a call."""

    #: A collective's name, or "send" or "recv".
    kind: str
    #: The process group's name, and its ranks in their order.
    group: str
    members: tuple[int, ...]
    dtype: str
    #: The bytes of its larger buffer.
    size: int = 0
    #: Instead, the elements of each block, where those may differ.
    blocks: tuple[int, ...] = ()
    op: str | None = None
    #: The root or the peer, as a position in the group.
    other: int | None = None
    tag: int = 0


@dataclass
class Phase:
    """The time between two of a rank's calls or waits."""

    seconds: float = 0.0
    #: The calls that it waited for first, by their positions in the log.
    after: list[int] = field(default_factory=list)
    #: The call that it ends with issuing, or with waiting for. The last phase has neither.
    issues: int | None = None
    awaits: int | None = None


@dataclass
class RankLog:
    calls: list[Call] = field(default_factory=list)
    phases: list[Phase] = field(default_factory=lambda: [Phase()])
