"""What `predict` and `tune` return for a job."""

from dataclasses import dataclass, field

from hcclang._language.job import Job
from hcclang._results.base import Result
from hcclang._results.prediction import HcclBasis, LinkLoad
from hcclang._results.proof import Verdict


@dataclass(frozen=True, kw_only=True)
class TaskTime:
    """One task in a predicted step."""

    name: str
    #: "compute", or the collective.
    kind: str
    #: Its ranks or groups, in words.
    group: str
    algorithm: str | None
    target: str | None
    hccl_basis: HcclBasis | None
    bytes: int
    #: When its first rank starts it, and when its last rank ends it.
    start_us: float
    end_us: float
    #: What it takes in its slowest group, from the arrival of that group's last member.
    time_us: float
    #: What it takes on an idle cluster.
    alone_us: float
    #: Its share of the critical path.
    critical_us: float


@dataclass(frozen=True, kw_only=True)
class JobPrediction(Result):
    """The predicted run of a job's step."""

    verdict: Verdict
    unproved: tuple[str, ...]
    name: str
    topology: str
    down: tuple[str, ...]
    conditions: tuple[str, ...]
    ranks: int
    time_us: float
    range_us: tuple[float, float]
    #: The step's time if calls took none, and the rest.
    compute_us: float
    exposed_us: float
    #: The call that has most of the critical path, and the link that limits it longest there.
    blamed_call: str | None
    blamed_link: LinkLoad | None
    #: The other calls that use that link while that call runs.
    competing_calls: tuple[str, ...]
    tasks: tuple[TaskTime, ...] = field(repr=False)
    links: list[LinkLoad] = field(repr=False)
    warnings: tuple[str, ...]
    text: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class TunedCall:
    """A call whose algorithm or engine `tune` has changed."""

    name: str
    before: str
    algorithm: str
    target: str


@dataclass(frozen=True, kw_only=True)
class JobTuning(Result):
    """A job with the algorithms that make its step fastest."""

    _UNLISTED = ("job",)

    verdict: Verdict
    #: The step as tuned, as given, and with each call's fastest algorithm on an idle cluster.
    time_us: float
    before_us: float
    fastest_alone_us: float | None
    changes: tuple[TunedCall, ...]
    candidates: int
    complete: bool
    step: JobPrediction = field(repr=False)
    job: Job = field(repr=False)
    text: str = field(repr=False)
