"""Has a Subject proved, and words the outcome."""

from hcclang import _core
from hcclang._errors import CheckError
from hcclang._progress import doing
from hcclang._report import Fault, Report, not_proved, verdict_of
from hcclang._subject import Subject
from hcclang._words import as_warnings


def prove(subject: Subject) -> Report:
    """The report on the first wrong Plan, or on all of them if none is."""
    remarks = as_warnings(subject.warnings + subject.runtime_warnings)
    if not subject.plans:
        faults = tuple(locate(subject, fault) for fault in subject.faults)
        summary = [f"{faults[0].verdict}: {subject.path or 'the text'} gives no Plan"]
        return Report(verdict=faults[0].verdict, faults=faults, text=page(faults, (), summary))

    with doing("proving"):
        proofs = [(plan, plan.prove(subject.topology)) for plan in subject.plans]
    plan, proof = next((pair for pair in proofs if pair[1].faults), proofs[0])
    written = subject.as_written(plan, proof.faults[0].verdict) if proof.faults else None
    found = written.prove(subject.topology).faults if written else []
    faults = tuple(locate(subject, fault) for fault in found or proof.faults)
    unsafe = [locate(subject, fault, True).text for pair in proofs for fault in pair[1].warnings]
    warnings = remarks + tuple(dict.fromkeys(unsafe))
    measured = subject.plans if subject.bundle is not None and not faults else [plan]
    transfers, waits, queues, scratch = map(
        max, zip(*(one.measure() for one in measured), strict=True)
    )
    same_bits = all(proof.same_bits for _, proof in proofs)
    rank_order = all(proof.rank_order for _, proof in proofs)

    unproved = tuple(dict.fromkeys(filter(None, (proof.unproved for _, proof in proofs))))
    verdict = faults[0].verdict if faults else verdict_of(unproved)
    both = " and in place too" if len(proofs) > 1 and not faults else ""
    summary = [f"{verdict}: {plan.name!r}, {plan.collective}{both}, for target {plan.target}"]
    if subject.bundle is not None and faults:
        scope = subject.scopes[subject.plans.index(plan)]
        summary.append(f"  in Bundle {subject.bundle!r}, for {scope}")
    elif subject.bundle is not None:
        summary = [f"{verdict}: Bundle {subject.bundle!r}", *_entries(subject)]
    elif not faults:
        summary += [
            f"  transfers: {transfers:,}; waits: {waits:,}; "
            f"most queues on a rank: {queues}; most scratch, in blocks: {scratch:.4g}",
            f"  serves {_counts(plan)}; same bits on all ranks: {'yes' if same_bits else 'no'}; "
            f"reduces in rank order: {'yes' if rank_order else 'no'}",
        ]
    summary += not_proved(unproved)
    return Report(
        verdict=verdict,
        name=plan.name if subject.bundle is None or faults else subject.bundle,
        collective=plan.collective.name,
        ranks=plan.collective.ranks,
        in_place=plan.collective.in_place,
        target=plan.target,
        transfers=transfers,
        waits=waits,
        queues=queues,
        scratch_blocks=scratch,
        same_bits=same_bits,
        rank_order=rank_order,
        safe_in_sequence=not faults and not unsafe,
        unproved=unproved,
        faults=faults,
        warnings=warnings,
        text=page(faults, warnings, summary),
    )


def require(subject: Subject) -> Report:
    """The report on a Subject that must have no fault. It may be unproved."""
    report = prove(subject)
    if report.faults:
        raise CheckError(report)
    return report


def _entries(subject: Subject) -> list[str]:
    """A line for each Plan of a Bundle. Those that differ only in their roots share one."""
    roots: dict[tuple[str, str], list[int | None]] = {}
    for plan, scope in subject.entries():
        start = f"  {plan.name!r}, {str(plan.collective).partition(', root ')[0]}"
        end = f", for target {plan.target}; {scope}"
        roots.setdefault((start, end), []).append(plan.collective.root)
    return [
        start + ("" if all_[0] is None else f", root {', '.join(map(str, all_))}") + end
        for (start, end), all_ in roots.items()
    ]


def _counts(plan: _core.Plan) -> str:
    if plan.only_count is not None:
        return f"count {plan.only_count} only"
    return "every count" if plan.count_step == 1 else f"multiples of {plan.count_step}"


def locate(subject: Subject, fault: _core.Fault, warning: bool = False) -> Fault:
    """The fault with the text of its lines. One that has no line is laid at the program's first."""
    if subject.line is not None and not fault.lines:
        fault = fault.at(*subject.line, "in this program")
    return Fault._of(fault, [subject.excerpt(file, line) for file, line in fault.lines], warning)


def page(faults: tuple[Fault, ...], warnings: tuple[str, ...], summary: list[str]) -> str:
    return "\n\n".join([*warnings, *map(str, faults), "\n".join(summary)])
