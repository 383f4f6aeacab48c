"""Runs an operator or a program under the recorder, has it judged, and sums that up."""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from hcclang import _core
from hcclang._emulation import caller
from hcclang._emulation.cache import Tools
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
)
from hcclang._emulation.processes import PATIENCE, Run, family, tail, watch
from hcclang._emulation.project import Build
from hcclang._errors import UsageError
from hcclang._files import plan_writer
from hcclang._progress import doing
from hcclang._report import Fault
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
    warnings: list[str] = field(default_factory=list)
    unproved: list[str] = field(default_factory=list)
    #: The last lines of the summary.
    remarks: list[str] = field(default_factory=list)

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
            yield Path(name), variables | self.cluster._variables | settings | self.stack

    def _judge(
        self, run: Run, known: tuple[_core.Case, _core.Case] | Hints, name: str
    ) -> _core.Judgement:
        roots = [self.build.source, self.build.original] if self.build else [Path.cwd()]
        with doing("proving the recording"):
            judgement = _core.judge(run, known, name, roots, self.cluster._inner)
        if judgement["unimplemented"]:
            told = (locate(fault, self.root).text for fault in judgement["unimplemented"])
            raise UsageError("\n\n".join(told).removeprefix("error[failed]: "))
        return judgement

    def _call(
        self,
        operator: caller.Operator,
        case: _core.Case,
        calls: int,
        data: bool,
        first: _core.Case | None = None,
    ) -> tuple[_core.Judgement, str]:
        """The judgement, and what the first rank at fault has printed."""
        with self._recorder(data) as (folder, variables):
            run = caller.call(
                self.tools.caller,
                operator,
                case,
                folder,
                variables,
                calls=calls,
                data=data,
                first=first,
                timeout=self.timeout,
            )
            judgement = self._judge(run, (first or case, case), str(operator))
            reasons = _DECLINED.findall(tail(run.logs / "printed-0", _OPERATOR_BYTES))
            self.warnings += as_warnings(reasons)
            ranks = [rank for fault in judgement["faults"] for rank in fault.ranks][:1]
            printed = [tail(run.logs / f"printed-{rank}", _OPERATOR_BYTES) for rank in ranks]
            return judgement, f"rank {ranks[0]} printed:\n{printed[0]}" if any(printed) else ""

    def _holds_on(
        self, operator: caller.Operator, case: _core.Case, calls: int
    ) -> tuple[_core.Judgement, str, str] | None:
        """What goes wrong when each call has other buffers, and the first has half the size."""
        halves = [length // 2 or length for length in case.lengths]
        half = _core.Case(case.collective, (halves, None, None), case.dtype, case.op)
        after_half = self._call(operator, case, calls, data=False, first=half)
        if not after_half[0]["faults"]:
            return None
        elsewhere = self._call(operator, case, calls, data=False, first=case)
        if elsewhere[0]["faults"]:
            return *elsewhere, "buffers"
        if self._call(operator, half, calls, data=False)[0]["faults"]:
            # No one has asked for that size.
            return None
        return *after_half, "size"

    def run_operator(
        self, operator: caller.Operator, cases: Sequence[_core.Case], calls: int | None
    ) -> Emulation:
        """Judges each case, up to the first at which the code does not get through."""
        data = self.data and not any(case.inputs_overlap for case in cases)
        lines: list[str] = []
        printed, needs_barrier = "", False
        # One size shows whether the operator holds on to its first call's buffers or size.
        moved = next((case for case in cases if any(case.lengths)), None)
        for case in cases:
            judgement, output = self._call(operator, case, calls or _CALLS, data)
            if judgement["stateful"] and calls is None:
                judgement, output = self._call(operator, case, _CALLS_WITH_STATE, data)
            made = judgement["ordered_calls"]
            tries_others = case is moved and made > 1 and not judgement["faults"]
            if tries_others and (kept := self._holds_on(operator, case, made)):
                judgement, output, what = kept
                lines.append(f"right when all calls have the same {what}, but not with others")
            self._keep(judgement)
            printed = printed or output
            verdict = judgement["faults"][0].verdict if judgement["faults"] else None
            timed = emulated_calls(judgement)
            if timed and len(timed) == len(judgement["calls"]):
                numbers = tuple(sorted(number for call in timed for number in call.calls))
                self.results.append(dataclasses.replace(timed[-1], calls=numbers))
                is_between = timed[-1].proved and verdict in ("deadlock", "lost-signal", "race")
                needs_barrier |= is_between
                remark = "; each call alone is right" if is_between else ""
                lines.append(timing(timed[-1]) + (f"; {verdict}{remark}" if verdict else ""))
            else:
                size = max(sum(n for _, n in one["blocks"]) for own in case.arrays() for one in own)
                outcome: str = verdict or "no predicted time"
                if handed := [call.function for call in self.served if call.library is None]:
                    outcome = f"handed to the toolkit's own {handed[0]}; {outcome}"
                lines.append(f"{show_size(size)}: {outcome}")
            if verdict in ("crash", "hang"):
                break

        if not self.faults:
            lines.append(ordered(judgement["ordered_calls"]))
            rest = "" if case.collective.in_place else ", and the input is unchanged"
            if not self.unproved:
                lines.append(f"proved: the output is right, with the same bits in every call{rest}")
            cause = ", as the input blocks overlap" if self.data else ""
            agree = "ran on numbers: they agree with the reference"
            lines.append(agree if data else f"not run on numbers{cause}")
        elif needs_barrier:
            lines.append("--calls 1 judges it for a caller that has a barrier between calls")
        if self.results and self.saved is None:
            self.remarks.insert(
                0, "to see where the time goes: -o FILE, and `hcclang predict FILE --topology T`"
            )
        subject = f"{operator}, {case.collective}, {case.dtype}"
        return self._sum_up(
            subject, lines + self._save(judgement), printed, data and not self.faults
        )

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
        for call, judged in zip(self.results[:_CALLS_SHOWN], judgement["calls"], strict=False):
            what = judged["plan"].collective
            lines.append(f"proved: the result of {numbered(call.calls)} is that of {what}")
            lines.append(f"  {timing(call)}")
        if len(self.results) > _CALLS_SHOWN:
            lines.append(f"proved: {len(self.results) - _CALLS_SHOWN:,} more, which --json lists")
        if made == 1:
            self.unproved.append("that calls may follow one another, as the program makes only one")
        ending = "left to the program, which exits with 0" if self.data else "not moved"
        return [*lines, f"the numbers are {ending}"]

    def _keep(self, judgement: _core.Judgement) -> None:
        for fault in (locate(fault, self.root) for fault in judgement["faults"]):
            self.faults.setdefault((fault.title, fault.lines), fault)
        self.served = served_calls(judgement)
        self.unproved += judgement["unproved"]
        self.warnings += [locate(fault, self.root, True).text for fault in judgement["warnings"]]
        causes = (call["untimed"] for call in judgement["calls"] if call["untimed"])
        self.warnings += [f"warning: no time is predicted: {cause}" for cause in causes]

    def _save(self, judgement: _core.Judgement) -> list[str]:
        if self.saved is None:
            return []
        if not judgement["calls"]:
            if not judgement["faults"]:
                raise UsageError(f"{self.saved}: not written, as no call's collective is known")
            return []
        plan_writer(self.saved)(judgement["calls"][-1]["plan"])
        return [f"one call's Plan is in {self.saved}"] if judgement["faults"] else []

    def _sum_up(self, subject: str, lines: list[str], printed: str, compared: bool) -> Emulation:
        faults = tuple(self.faults.values())
        verdict = faults[0].verdict if faults else "ok"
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
            numbers_checked=compared,
            unproved=unproved,
            faults=faults,
            warnings=warnings,
            printed=printed,
            text="\n\n".join(filter(None, [printed, *warnings, *shown, summary])),
        )
