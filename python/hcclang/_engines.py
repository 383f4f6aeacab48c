"""Which engine a predicted time is for, and the Plan that an operator would run on it."""

import dataclasses
from collections.abc import Iterable

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._progress import doing
from hcclang._proof import require
from hcclang._subject import Subject, load
from hcclang._topology import Topology, with_down

#: The targets for which `generate` writes an operator.
NPU_ENGINES = ("aicpu", "ccu")
_IN_PLACE_ON_CCU = (
    "on the CCU, an in-place algorithm is shipped as an out-of-place Plan, and that Plan is timed; "
    "a call in place may take a little more or less"
)
# A Plan is compiled for every count, and one that is in place then for separate buffers.
_TURNS = 2


def choose_target(target: str | None, clusters: Iterable[Topology]) -> tuple[str, list[str]]:
    """The target to predict times for on all the clusters, and remarks on that choice."""
    if target is not None:
        return target.lower(), []
    clusters = [*clusters]
    ascends = [cluster for cluster in clusters if cluster._inner.is_ascend]
    remarks = [
        f"the default target is generic, as aicpu cannot serve "
        f"{with_down(cluster.name, cluster.down)}: {_obstacle(cluster._inner)}"
        for cluster in ascends
        if not cluster._inner.is_joined_by_channels()
    ]
    if ascends:
        remarks += [
            f"the default target is generic, as {cluster.name} is no Ascend cluster"
            for cluster in clusters
            if not cluster._inner.is_ascend
        ]
    return "aicpu" if ascends and not remarks else "generic", remarks


def _obstacle(cluster: _core.Topology) -> str:
    if not cluster.has_aicpu_channels:
        return "its chips have no AICPU channels"
    return cluster.missing_channel() or "its links do not connect all of its ranks"


def require_source(subject: Subject, target: str | None) -> None:
    """Proves it. A saved Plan for the AICPU need not suit the cluster: it is then compiled anew."""
    is_adapted = subject.program is None and all(
        (target or plan.target) == "aicpu" for plan in subject.plans
    )
    require(dataclasses.replace(subject, topology=None) if is_adapted else subject)


def operator_plan(subject: Subject, plan: _core.Plan, target: str) -> _core.Plan:
    """A proved Plan of a Subject, compiled anew unless an operator can run it as it is."""
    if target not in NPU_ENGINES:
        return plan
    # What is compiled for a cluster has been proved on it, so only a saved Plan may not suit it.
    untried = subject.topology if subject.program is None else None
    for turns_left in range(_TURNS, -1, -1):
        with doing(f"compiling for target {target}"):
            if (program := _core.program_for_operator(plan, target, untried)) is None:
                return plan
            if not turns_left:
                break
            plan, untried = program.compile(target, subject.topology), None
        require(dataclasses.replace(subject, plans=[plan], program=program, bundle=None))
    raise UsageError(f"{plan.name!r} has no form that target {target} can run")


def as_called(plan: _core.Plan) -> _core.Plan:
    """The steps that a call runs, of a Plan that an operator has."""
    is_copied = plan.target == "aicpu" and plan.collective.in_place
    return _core.called_in_place(plan) if is_copied else plan


def is_reshaped(target: str, in_place: bool) -> bool:
    """Whether `generate` ships other steps than those that a search compiles and compares."""
    return in_place and target in NPU_ENGINES


def remarks_on_placement(target: str, in_place: bool) -> list[str]:
    return [_IN_PLACE_ON_CCU] if in_place and target == "ccu" else []


def shipped_plan(plan: _core.Plan, cluster: Topology, target: str | None = None) -> _core.Plan:
    """What `generate` would make of a proved Plan, by default for its own target."""
    subject = Subject([plan], topology=cluster._inner)
    return as_called(operator_plan(subject, plan, target or plan.target))


def hccl_time_us(like: _core.Plan, cluster: Topology, size: int, dtype: str, op: str) -> float:
    """The predicted time of HCCL's choice for a call, as shipped for another Plan's target."""
    collective = like.collective
    chosen = load(
        f"{collective.kind}/hccl",
        target=like.target,
        topology=cluster,
        root=collective.root,
        in_place=collective.in_place,
        call=(size, dtype, op),
    ).plans[0]
    return time_us(shipped_plan(chosen, cluster), cluster, size, dtype)


def time_us(plan: _core.Plan, cluster: Topology, size: int, dtype: str) -> float:
    """The predicted time of a proved Plan."""
    run = plan.predict(([plan.count_for(size, dtype)], None, None), dtype, cluster._inner, False)
    return float(run.figures()["time_us"])
