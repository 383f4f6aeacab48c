"""Runs an operator or a program under the recorder, has it judged, and sums that up."""

from __future__ import annotations

import os
import re
import resource
import shlex
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from hcclang import _core
from hcclang._emulation import caller
from hcclang._emulation.attempts import Attempt, Trial
from hcclang._emulation.cache import Tools
from hcclang._emulation.coverage import coverage_lines, emulated_case, reproduction
from hcclang._emulation.findings import (
    EmulatedCall,
    Emulation,
    ServedCall,
    emulated_calls,
    locate,
    numbered,
    ordered,
    served_calls,
    servers,
    timing,
    with_note,
)
from hcclang._emulation.processes import (
    PATIENCE,
    Run,
    family,
    logged,
    out_of_memory_kills,
    tail,
    watch,
)
from hcclang._emulation.project import Build
from hcclang._emulation.sweep import Freedom, Sweep
from hcclang._errors import UsageError
from hcclang._files import plan_writer
from hcclang._progress import doing
from hcclang._report import Fault, verdict_of
from hcclang._sizes import show_size
from hcclang._topology import Topology, with_down
from hcclang._words import as_warnings, counted

#: What the user says of a program's calls: their collective, root, size and type.
Hints = tuple[str | None, int | None, int | None, str | None]

# The calls in a row: as a rule, and for an operator whose second call is not like its first.
_CALLS, _CALLS_WITH_STATE = 2, 4
# How much is shown of what a program prints, and of what an operator does.
_PROGRAM_BYTES, _OPERATOR_BYTES = 1 << 20, 1500
_CALLS_SHOWN, _FAULTS_SHOWN = 12, 3
# What a generated operator logs when it leaves a call to HCCL.
_DECLINED = re.compile(r"hcclang: (\w+ goes to HCCL: .*)")
_REFUSES_LATE = (
    "the function returns success and its kernel then fails, which stops the stream; "
    "refuse such a call on the host"
)


def _judged(attempt: Attempt) -> _core.Judgement:
    assert attempt.judgement is not None
    return attempt.judgement


def _is_wrong_between_calls(judgement: _core.Judgement) -> bool:
    faults, calls = judgement["faults"], judgement["calls"]
    is_order = bool(faults) and faults[0].verdict in ("deadlock", "lost-signal", "race")
    return is_order and bool(calls) and calls[-1]["proved"]


@dataclass
class Emulator:
    """One use of `emulate`."""

    tools: Tools
    build: Build | None
    #: The folder from which source files are named.
    root: Path
    cluster: Topology
    data: bool
    timeout: float
    #: Where to save the Plan.
    saved: Path | None
    #: The variables that tell the toolkit who shares a communicator, and which CANN it is.
    stack: dict[str, str]
    #: What is found so far. A fault is told once, at the first size that has it.
    faults: dict[tuple[str, tuple[str, ...]], Fault] = field(default_factory=dict)
    results: list[EmulatedCall] = field(default_factory=list)
    served: tuple[ServedCall, ...] = ()
    attempts: list[Attempt] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unproved: list[str] = field(default_factory=list)
    #: The last lines of the summary.
    remarks: list[str] = field(default_factory=list)
    _warned: set[tuple[str, tuple[str, ...]]] = field(default_factory=set)
    _kills: int = field(default_factory=out_of_memory_kills)

    @contextmanager
    def _recorder(self, data: bool) -> Iterator[tuple[Path, dict[str, str]]]:
        """A folder for one run, and the environment that records into its `logs`."""
        own = Path(os.environ.get("ASCEND_HOME_PATH", ""))
        home = self.build.home if self.build else self.tools.toolkit
        variables = self.tools.environment(home)
        if self.build is None and own.is_absolute() and (own / ".hcclang-sdk.json").is_file():
            # The program's operator is installed there. The library must still be this version's.
            libraries = [home / "lib64", own / "opp/vendors/cust/lib64"]
            variables = self.tools.environment(own, libraries)
        with doing("running"), tempfile.TemporaryDirectory(prefix="hcclang-") as name:
            (Path(name) / "logs").mkdir()
            settings = {
                "HCCLANG_RECORD": str(Path(name) / "logs"),
                "HCCLANG_LOG": "1",
                "HCCLANG_NO_DATA": str(int(not data)),
                "HCCLANG_TIMEOUT": str(min(self.timeout * (PATIENCE + 1), 1e6)),
            }
            if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
                # Otherwise glibc reserves 64 MiB for each thread.
                variables.setdefault("MALLOC_ARENA_MAX", "1")
            yield Path(name), variables | self.cluster._variables | settings | self.stack

    def _judge(
        self, run: Run, known: tuple[_core.Case, _core.Case] | Hints, name: str, timed: bool = True
    ) -> _core.Judgement:
        roots = [self.build.source, self.build.original] if self.build else [Path.cwd()]
        is_killed = any(
            status in (-signal.SIGKILL, 128 + signal.SIGKILL) for _, status in run.failures
        )
        if is_killed and out_of_memory_kills() > self._kills:
            raise UsageError(
                "this machine ran out of memory and killed a rank, so there is no verdict; "
                "use --no-data, or a smaller size"
            )
        with doing("proving the recording"):
            judgement = _core.judge(run, known, name, roots, self.cluster._inner if timed else None)
        if judgement["unimplemented"]:
            told = (locate(fault, self.root).text for fault in judgement["unimplemented"])
            raise UsageError("\n\n".join(told).removeprefix("error[failed]: "))
        return judgement

    def _attempt(
        self, operator: caller.Operator, trial: Trial, cancelled: threading.Event | None = None
    ) -> Attempt:
        """Changes nothing here, so that several can be made at once."""
        with self._recorder(trial.data) as (folder, variables):
            run = caller.call(
                self.tools.caller,
                operator,
                trial.case,
                folder,
                variables,
                calls=trial.calls,
                data=trial.data,
                first=trial.first,
                timeout=self.timeout,
                most_logged=trial.most_logged,
                cancelled=cancelled or threading.Event(),
            )
            if run.stop == "flood" and trial.most_logged:
                raise UsageError(
                    "it makes very many tasks, or never ends; give those options to see"
                )
            cases = (trial.first or trial.case, trial.case)
            judgement = self._judge(run, cases, str(operator), trial.timed)
            reasons = _DECLINED.findall(tail(run.logs / "printed-0", _OPERATOR_BYTES))
            ranks = [rank for fault in judgement["faults"] for rank in fault.ranks][:1]
            printed = [tail(run.logs / f"printed-{rank}", _OPERATOR_BYTES) for rank in ranks]
            output = f"rank {ranks[0]} printed:\n{printed[0]}" if any(printed) else ""
            return Attempt(trial, judgement, output, tuple(reasons), logged(run.logs))

    def _holds_on(self, operator: caller.Operator, trial: Trial) -> tuple[Attempt, str] | None:
        """What goes wrong when each call has other buffers, and the first has half the size."""
        case, dry = trial.case, replace(trial, data=False)
        halves = [length // 2 or length for length in case.lengths]
        half = _core.Case(case.collective, (halves, None, None), case.dtype, case.op)
        after_half = self._attempt(operator, replace(dry, first=half))
        if not _judged(after_half)["faults"]:
            return None
        elsewhere = self._attempt(operator, replace(dry, first=case))
        if _judged(elsewhere)["faults"]:
            return elsewhere, "buffers"
        if _judged(self._attempt(operator, replace(dry, case=half)))["faults"]:
            # No one has asked for that size.
            return None
        return after_half, "size"

    def _in_a_row(self, operator: caller.Operator, trial: Trial, calls: int | None) -> Attempt:
        attempt = self._attempt(operator, replace(trial, calls=calls or _CALLS, timed=True))
        if _judged(attempt)["stateful"] and calls is None:
            return self._attempt(operator, replace(attempt.trial, calls=_CALLS_WITH_STATE))
        return attempt

    def run_operator(
        self,
        operator: caller.Operator,
        cases: Sequence[_core.Case],
        calls: int | None,
        freedom: Freedom | None,
    ) -> Emulation:
        """Judges each case, up to the first at which the code does not get through.

        With `freedom`, the one case is only the usual call, and others are tried around it.
        """
        data = self.data and not any(case.inputs_overlap for case in cases)
        # PyTorch calls this function in place, and only so.
        in_place = operator.symbols == ("HcclAllReduce",)
        sweep = freedom and Sweep(partial(self._attempt, operator), freedom, in_place)
        lines: list[str] = []
        printed, needs_barrier = "", False
        # One size shows whether the operator holds on to its first call's buffers or size.
        moved = next((case for case in cases if any(case.lengths)), None)
        for case in cases:
            attempt = self._in_a_row(operator, Trial(case, _CALLS, data), calls)
            self.warnings += as_warnings(attempt.reasons)
            if sweep and not attempt.is_accepted and (other := sweep.find_accepted(attempt)):
                lines.append(f"{show_size(attempt.trial.bytes)} of {case.dtype}: not accepted")
                lines.append(f"in its place: {other.options}")
                attempt = self._in_a_row(operator, other, calls)
            trial, judgement = attempt.trial, _judged(attempt)
            tries_others = case is moved and judgement["ordered_calls"] > 1
            if (
                tries_others
                and not judgement["faults"]
                and (kept := self._holds_on(operator, trial))
            ):
                attempt, judgement = replace(kept[0], trial=trial), _judged(kept[0])
                lines.append(f"right when all calls have the same {kept[1]}, but not with others")
            self._keep(judgement)
            self.attempts.append(attempt)
            printed = printed or attempt.printed
            lines.append(self._time(attempt))
            needs_barrier |= _is_wrong_between_calls(judgement)
            if attempt.outcome in ("crash", "hang"):
                break

        made, shown = judgement["ordered_calls"], attempt
        if sweep and attempt.is_accepted and not self.faults:
            sweep.around(attempt)
            shown = self._keep_sweep(sweep, attempt)
            printed = shown.printed
            if shown.is_faulty:
                lines.append(f"{shown.trial.options}: {shown.outcome}")
        elif sweep and sweep.attempts:
            self.attempts[:0] = [one for one in sweep.attempts if one.trial.key != trial.key]
        if not self.faults:
            lines.append(ordered(made))
            rest = "" if case.collective.in_place else ", and the input is unchanged"
            if not self.unproved:
                lines.append(f"proved: the output is right, with the same bits in every call{rest}")
            cause = ", as the input blocks overlap" if self.data and not data else ""
            agree = "ran on numbers: they agree with the reference"
            lines.append(agree if trial.data else f"not run on numbers{cause}")
            lines += coverage_lines(self.attempts)
            lines += [f"not covered: {what}" for what in (sweep.omitted if sweep else ())]
        elif needs_barrier:
            lines.append("--calls 1 judges it for a caller that has a barrier between calls")
        if self.results and self.saved is None:
            self.remarks.insert(
                0, "to see where the time goes: -o FILE, and `hcclang predict FILE --topology T`"
            )
        lines += self._save(_judged(shown), "" if shown is attempt else shown.trial.options)
        subject = f"{operator}, {case.collective}, {trial.dtype}"
        return self._sum_up(subject, lines, printed, trial.data and not self.faults)

    def _time(self, attempt: Attempt) -> str:
        """Adds a case to the results if it has a time, and returns its line of the summary."""
        judgement = _judged(attempt)
        verdict = judgement["faults"][0].verdict if judgement["faults"] else None
        timed = emulated_calls(judgement)
        if timed and len(timed) == len(judgement["calls"]):
            numbers = tuple(sorted(number for call in timed for number in call.calls))
            self.results.append(replace(timed[-1], calls=numbers))
            remark = "; each call alone is right" if _is_wrong_between_calls(judgement) else ""
            return timing(timed[-1]) + (f"; {verdict}{remark}" if verdict else "")
        outcome: str = verdict or "no predicted time"
        if handed := [call.function for call in self.served if call.library is None]:
            outcome = f"handed to the toolkit's own {handed[0]}; {outcome}"
        return f"{show_size(attempt.trial.bytes)}: {outcome}"

    def _keep_sweep(self, sweep: Sweep, usual: Attempt) -> Attempt:
        """Returns the attempt that gives the verdict."""
        self.attempts, shown = sweep.attempts, usual
        for attempt in (one for one in sweep.attempts if one is not usual):
            judgement, options = attempt.judgement, attempt.trial.options
            if judgement is None:
                self.unproved.append(f"the call with {options}: {attempt.obstacle}")
            elif judgement["declined"] == "refused-by-kernel":
                if not any(_REFUSES_LATE in warning for warning in self.warnings):
                    self.warnings.append(f"warning: with {options}, {_REFUSES_LATE}")
            elif attempt.trial.optional and attempt.is_faulty:
                self.warnings.append(
                    f"warning: the operator must not be called in place: with {options}, "
                    f"the verdict is {attempt.outcome}"
                )
            elif attempt.is_faulty:
                for fault in (locate(fault, self.root) for fault in judgement["faults"]):
                    self.faults[fault.title, fault.lines] = with_note(fault, reproduction(attempt))
                return attempt
            elif attempt.is_accepted and not attempt.trial.optional:
                self._keep_warnings(judgement)
                if judgement["unproved"] and not self.unproved:
                    self.unproved += [f"with {options}, {what}" for what in judgement["unproved"]]
                    shown = attempt
        return shown

    def run_program(self, line: Sequence[str], hints: Hints) -> Emulation:
        with self._recorder(self.data) as (folder, variables):
            logs = folder / "logs"
            if preloaded := self.build.replacements() if self.build else []:
                # By name alone: a tool that is run without the library path then still starts.
                names = [variables.get("LD_PRELOAD", ""), *preloaded]
                variables["LD_PRELOAD"] = " ".join(names).strip()
            with family() as started, (logs / "printed").open("wb") as output:
                started.start(line, output, variables, stdin=None)
                program = started.children[0]
                stop = watch(started, logs, self.timeout, lambda: program.poll() is not None, bool)
                status = program.returncode if stop is None else 0
            printed = tail(logs / "printed", _PROGRAM_BYTES)
            # Without data, a program's own comparison is bound to fail.
            has_failed = status < 0 or (status > 0 and self.data)
            run = Run(logs, self.timeout, stop, [(program.pid, status)] * has_failed)
            try:
                judgement = self._judge(run, hints, Path(line[0]).name)
            except UsageError as error:
                raise UsageError(f"{error}\n{printed}".rstrip()) from None
        self._keep(judgement)
        self.results = emulated_calls(judgement)
        if self.faults:
            lines = [f"{numbered(call.calls)}: {timing(call)}" for call in self.results]
            del lines[_CALLS_SHOWN:]
        else:
            lines = self._program_lines(judgement)
        return self._sum_up(shlex.join(line), lines + self._save(judgement), printed, False)

    def _program_lines(self, judgement: _core.Judgement) -> list[str]:
        made = judgement["ordered_calls"]
        lines = [ordered(made) if made else "the program calls no custom operator"]
        served = servers(self.served)
        lines += served[:_CALLS_SHOWN]
        if len(served) > _CALLS_SHOWN:
            lines.append("served: more calls, which --json lists")
        timed = [call for call in judgement["calls"] if call["proved"] or call["prediction"]]
        for call, judged in zip(self.results[:_CALLS_SHOWN], timed, strict=False):
            which = numbered(call.calls)
            proof = f"proved: the result of {which} is that of {judged['collective']}"
            lines += [
                proof if call.proved else f"{which}, with no proved result",
                f"  {timing(call)}",
            ]
        if len(self.results) > _CALLS_SHOWN:
            lines.append(f"{len(self.results) - _CALLS_SHOWN:,} more, which --json lists")
        if made == 1:
            lines.append(
                "not covered: calls that follow one another, as the program makes only one"
            )
        ending = "left to the program, which exits with 0" if self.data else "not moved"
        return [*lines, f"the numbers are {ending}"]

    def _keep(self, judgement: _core.Judgement) -> None:
        for fault in (locate(fault, self.root) for fault in judgement["faults"]):
            self.faults.setdefault((fault.title, fault.lines), fault)
        self.served = served_calls(judgement)
        self.unproved += judgement["unproved"]
        self._keep_warnings(judgement)
        causes = (call["untimed"] for call in judgement["calls"] if call["untimed"])
        self.warnings += [f"warning: no time is predicted: {cause}" for cause in causes]

    def _keep_warnings(self, judgement: _core.Judgement) -> None:
        """Each is told once, at the first call that has it."""
        for warning in (locate(fault, self.root, True) for fault in judgement["warnings"]):
            if (key := (warning.title, warning.lines)) not in self._warned:
                self._warned.add(key)
                self.warnings.append(warning.text)

    def _save(self, judgement: _core.Judgement, options: str = "") -> list[str]:
        """Saves the last call, or of a program the last that is not proved if there is one."""
        if self.saved is None:
            return []
        calls = [call for call in judgement["calls"] if not call["proved"]] or judgement["calls"]
        if not calls:
            return [f"{self.saved} is not written, as no call has a Plan"]
        plan_writer(self.saved)(calls[-1]["plan"])
        if options:
            return [f"the Plan of the call with {options} is in {self.saved}"]
        return [f"one call's Plan is in {self.saved}"] if self.faults or self.unproved else []

    def _sum_up(self, subject: str, lines: list[str], printed: str, compared: bool) -> Emulation:
        faults = tuple(self.faults.values())
        verdict = faults[0].verdict if faults else verdict_of(self.unproved)
        warnings = as_warnings(self.cluster.warnings) + tuple(dict.fromkeys(self.warnings))
        unproved = tuple(dict.fromkeys(self.unproved))
        lines += [f"not proved: {what}" for what in unproved[:_CALLS_SHOWN]]
        lines += self.remarks
        place = with_down(self.cluster.name, self.cluster.down)
        shown = [*map(str, faults[:_FAULTS_SHOWN])]
        if more := len(faults[_FAULTS_SHOWN:]):
            shown.append(f"and {counted(more, 'more fault')}, which --json lists")
        summary = "\n  ".join([f"{verdict}: {subject}, on {place}", *lines])
        return Emulation(
            verdict=verdict,
            time_us=self.results[-1].time_us if self.results else None,
            topology=self.cluster.name,
            down=tuple(self.cluster.down),
            results=tuple(self.results),
            served=self.served,
            covered=tuple(map(emulated_case, self.attempts)),
            numbers_checked=compared,
            unproved=unproved,
            faults=faults,
            warnings=warnings,
            printed=printed,
            text="\n\n".join(filter(None, [printed, *warnings, *shown, summary])),
        )
