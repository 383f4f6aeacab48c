import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal, SupportsIndex, TypeAlias, TypeVar, final

from numpy.typing import NDArray

from hcclang._sources.source import NativeSource
from hcclang._verbs.plugins import PluginSetup

__all__ = [
    "Algorithm",
    "CallCounter",
    "Chunk",
    "Cluster",
    "Collective",
    "Communicator",
    "Group",
    "Guard",
    "LoadedSource",
    "Mail",
    "Pairwise",
    "Plan",
    "Program",
    "Queue",
    "Relay",
    "Slices",
    "Window",
    "__version__",
    "accumulation",
    "add_pattern",
    "bench",
    "bundle",
    "calibrate",
    "check",
    "chunkCopy",
    "chunkCopyReduce",
    "chunkInit",
    "chunkSlice",
    "collective_name",
    "compile",
    "counts",
    "data_type",
    "emulate",
    "generate",
    "group",
    "is_library_name",
    "launched_rank",
    "library",
    "open_program",
    "operator",
    "plan_text",
    "plugins",
    "predict",
    "read_counts",
    "require_file",
    "sdk",
    "simulate",
    "submit",
    "synthesize",
    "topo",
    "tune",
]

__version__: str
open_program: ContextVar[Program | None]

_Counts: TypeAlias = tuple[list[int], list[list[int]] | None, list[list[int]] | None]
_File: TypeAlias = str | os.PathLike[str]
_Keywords: TypeAlias = Mapping[str, object]
#: A result, for `from_json`.
_Json: TypeAlias = str

@final
class Chunk:
    """An exact fraction of one rank's buffer."""

    @property
    def rank(self) -> int: ...

@final
class Slices:
    """The parts of a chunk. An index gives one part, and a slice several as one chunk."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: SupportsIndex | slice, /) -> Chunk: ...
    def __iter__(self) -> Iterator[Chunk]: ...
    def index(self, chunk: Chunk) -> int: ...
    def count(self, chunk: Chunk) -> int: ...

@final
class Group:
    def __enter__(self) -> None: ...
    def __exit__(self, *_exception: object) -> None: ...

def chunkInit(
    rank: SupportsIndex, buffer: Literal["input", "output", "scratch"], *, like: Chunk | None = None
) -> Chunk:
    """A rank's whole "input" or "output", or fresh "scratch" as large as the chunk `like`."""

def chunkSlice(chunk: Chunk, parts: SupportsIndex | Sequence[SupportsIndex]) -> Slices:
    """Cuts a chunk into equal parts, or into parts in proportion to a list of whole weights."""

def chunkCopy(
    src: Chunk,
    dst: Chunk,
    *,
    by: Literal["src", "dst"] | None = None,
    layer: int | None = None,
    lane: int | None = None,
) -> Chunk:
    """dst = src. Returns dst."""

def chunkCopyReduce(
    src: Chunk,
    dst: Chunk,
    *,
    by: Literal["src", "dst"] | None = None,
    layer: int | None = None,
    lane: int | None = None,
) -> Chunk:
    """dst = dst op src, for the operator of the call. Returns dst."""

def group() -> Group:
    """`with group():` makes transfers happen together: all read the values from before it."""

def submit() -> None:
    """Ends a stage: a rank starts later work only when its part of the earlier work is done."""

@final
class Collective:
    @staticmethod
    def built_in(kind: str, ranks: int, root: int, in_place: bool) -> Collective: ...
    @staticmethod
    def send_recv(ranks: int, pairs: Sequence[tuple[int, int]]) -> Collective: ...
    @staticmethod
    def custom(
        name: str, inputs: Sequence[int], outputs: Sequence[Sequence[Sequence[tuple[int, int]]]]
    ) -> Collective: ...
    @property
    def name(self) -> str: ...
    @property
    def ranks(self) -> int: ...
    @property
    def root(self) -> int | None: ...
    @property
    def in_place(self) -> bool: ...
    @property
    def varied(self) -> bool: ...
    @property
    def lengths(self) -> int: ...
    @property
    def kind(self) -> str: ...
    def block_lengths(self, rank: int) -> list[list[int]]: ...
    def contributions(self, rank: int) -> list[list[tuple[int, int]]]: ...

@final
class Program:
    def __new__(cls, name: str, collective: Collective, file: str, line: int) -> Program: ...

def add_pattern(
    name: str,
    chunks: Sequence[Chunk],
    family: str,
    root: int | None,
    layer: int | None,
    topology: Cluster | None,
) -> list[Chunk]: ...

@final
class Cluster:
    def __new__(
        cls,
        source: _File,
        topo_file: _File | None,
        chip: str | None,
        down: list[str],
        figures: list[tuple[str, str]],
        pod: bool,
        conditions: tuple[list[str], list[str], str | None],
        groups: tuple[list[str], str | None, str | None],
    ) -> Cluster: ...
    @property
    def name(self) -> str: ...
    @property
    def chip(self) -> str: ...
    @property
    def ranks(self) -> int: ...
    @property
    def servers(self) -> list[list[int]]: ...
    @property
    def down(self) -> list[str]: ...
    @property
    def members(self) -> list[list[int]]: ...
    @property
    def warnings(self) -> list[str]: ...
    def groups(self, types: Sequence[str], engine: str | None) -> list[list[list[int]]]: ...

@final
class Plan:
    @property
    def name(self) -> str: ...
    @property
    def collective(self) -> Collective: ...
    def text(self, as_json: bool) -> str: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

def data_type(name: str) -> str: ...
def operator(name: str) -> str: ...
def accumulation(name: str) -> str: ...
def collective_name(text: str) -> str | None: ...
def is_library_name(text: str) -> bool: ...
def require_file(path: Path) -> None: ...
def read_counts(path: _File) -> _Counts: ...
def check(source: NativeSource, keywords: _Keywords) -> _Json: ...
def compile(source: NativeSource, keywords: _Keywords) -> _Json: ...
def generate(source: NativeSource, keywords: _Keywords) -> _Json: ...
def plan_text(source: NativeSource, as_json: bool, keywords: _Keywords) -> str: ...
def simulate(
    given: NativeSource, inputs: list[bytes] | None, keywords: _Keywords
) -> tuple[_Json, list[bytearray], list[bytearray]]: ...
def predict(given: list[NativeSource], keywords: _Keywords) -> _Json: ...
def calibrate(
    logs: Sequence[_File], algorithm: NativeSource | None, keywords: _Keywords
) -> _Json: ...
def counts(keywords: _Keywords) -> _Json: ...
def synthesize(collective: str, keywords: _Keywords) -> tuple[_Json, Plan]: ...
def tune(collective: str, given: list[NativeSource], keywords: _Keywords) -> _Json: ...
def bundle(choices: list[list[tuple[int | str, NativeSource]]], keywords: _Keywords) -> _Json: ...
def topo(attributes: list[tuple[str, str]] | None, keywords: _Keywords) -> _Json: ...
def library(collective: str | None) -> _Json: ...
def emulate(
    collectives: list[Collective | NativeSource],
    pairs: list[tuple[int, int]] | None,
    keywords: _Keywords,
) -> _Json: ...
def sdk(directory: _File, keywords: _Keywords) -> _Json: ...
def plugins(collective: str | None, setup: PluginSetup, keywords: _Keywords) -> _Json: ...
def bench(
    given: NativeSource,
    ranks: list[str] | tuple[int, list[int], Callable[[str], str]],
    keywords: _Keywords,
) -> _Json: ...

@final
class LoadedSource:
    def __new__(
        cls, given: NativeSource, kind: str | None, compile: bool, keywords: _Keywords
    ) -> LoadedSource: ...
    @property
    def name(self) -> str: ...
    @property
    def is_program(self) -> bool: ...
    @property
    def collectives(self) -> list[Collective]: ...
    def fit(
        self, root: int | None, counts: _Counts, dtype: str
    ) -> tuple[Plan, int | None] | str: ...

@final
class Algorithm:
    @staticmethod
    def named(name: str) -> Algorithm: ...
    @staticmethod
    def default_for(collective: Collective) -> Algorithm: ...
    @staticmethod
    def from_plan(plan: Plan) -> Algorithm: ...
    @staticmethod
    def from_source(source: LoadedSource) -> Algorithm: ...

@final
class Window:
    @property
    def __array_interface__(self) -> dict[str, object]: ...

@final
class Communicator:
    def __new__(
        cls, endpoint: str, rank: int, ranks: int, timeout: float, setup: PluginSetup | None = None
    ) -> Communicator: ...
    @staticmethod
    def host(
        tell: Callable[[str], object],
        ranks: int,
        timeout: float,
        setup: PluginSetup | None = None,
        at: str | None = None,
    ) -> Communicator: ...
    @staticmethod
    def launched(endpoint: str | None, timeout: float, setup: PluginSetup) -> Communicator: ...
    @property
    def rank(self) -> int: ...
    @property
    def hosts(self) -> list[int]: ...
    def cluster(self) -> Cluster: ...
    def reload_plugins(self) -> None: ...
    def load_plugin(self, path: Path) -> None: ...
    def unload_plugin(self, name: str) -> None: ...
    def plugins(self) -> _Json: ...
    def last_algorithm(self) -> str | None: ...
    def close(self) -> None: ...
    def add_steps(self, steps: int) -> None: ...
    def label(self, label: str) -> None: ...
    def give_up(self, reason: str) -> None: ...
    def require_alive(self) -> None: ...
    def barrier(self, seconds: float | None = None) -> None: ...
    def window(self, bytes: int) -> Window: ...
    def run(
        self,
        kind: str,
        data: NDArray[Any] | None,
        out: NDArray[Any] | None,
        dtype: str,
        op: str,
        root: int,
        count: int,
        varied: Sequence[tuple[list[int], list[int] | None]] | None,
        algorithm: Algorithm | None,
        accumulate: str | None = None,
        repeats: int | None = None,
        /,
    ) -> float | None: ...

@final
class Guard:
    def __new__(cls, function: Callable[..., Any], name: str, supervisor: str) -> Guard: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any: ...
    def __call__(self, *arguments: Any, **keywords: Any) -> Any: ...

@final
class CallCounter:
    def __new__(cls, on_failure: Callable[[Any, BaseException], object]) -> CallCounter: ...
    @property
    def calls(self) -> int: ...

@final
class Pairwise:
    def __new__(cls, communicator: Communicator) -> Pairwise: ...

_T = TypeVar("_T")

@final
class Queue:
    def __new__(
        cls, communicator: Communicator, explain: Callable[[str, BaseException], BaseException]
    ) -> Queue: ...
    def record_failure(self, name: str) -> None: ...
    def ask(self, question: Callable[[], _T]) -> _T: ...
    def help(self, work: object) -> None: ...
    def serve(self) -> None: ...
    def is_busy(self) -> bool: ...
    def close(self) -> bool: ...
    def disown(self) -> None: ...

def launched_rank() -> tuple[str, int, int] | None: ...

@final
class Mail:
    def __new__(cls, communicator: Communicator) -> Mail: ...
    def send(self, peer: int, tag: int, bytes: NDArray[Any]) -> None: ...
    def take(self, senders: Sequence[int], tag: int) -> tuple[int, NDArray[Any]] | None: ...
    def pause(self) -> None: ...
    def give_up(self) -> None: ...
    def close(self) -> None: ...

_Position: TypeAlias = tuple[int, int]
_Stage: TypeAlias = tuple[
    list[tuple[int, _Position, _Position, _Position | None]],
    list[tuple[int, _Position, int, bool]],
]

@final
class Relay:
    def __new__(cls, plan: Plan, rank: int) -> Relay: ...
    @property
    def fingerprint(self) -> int: ...
    def lower(
        self, counts: _Counts, dtype: str, shift: int | None
    ) -> tuple[list[int], list[_Stage]]: ...
