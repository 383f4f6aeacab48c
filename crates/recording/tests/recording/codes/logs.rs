//! Logs of operators and programs that each have one fault. The texts in them imitate the toolkit's.

use hcclang_check::Severity;
use hcclang_ir::{CallSizes, Collective, CollectiveKind, DataType, FaultCode, Operator};
use hcclang_recording::event::{CcuResource, HardwareRule, KernelFault};
use hcclang_recording::{Case, Stop, judge_operator};

use super::{Finding, first_finding};
use crate::*;

const BYTES: u64 = 64;

impl Rank {
    fn note(&mut self, text: &str) {
        self.write(LogEvent::Note(text.to_owned()));
    }

    /// Launches a kernel, whose tasks follow. A CCU's kernel has a die.
    fn launch_kernel(&mut self, queue: u32, launch: u32, die: Option<u32>) {
        self.launch = None;
        self.task(queue, QueuedTask::Launch { launch, kernel: "Sum".to_owned() });
        self.launch = Some(launch);
        die.into_iter().for_each(|die| self.task(queue, QueuedTask::Start { die }));
    }

    fn copy_input(&mut self) {
        self.fold(STREAM, OUTPUT, &[(self.rank, INPUT)], BYTES, None);
    }

    /// An AllReduce that adds the inputs of these ranks, in this order.
    fn all_reduce(&mut self, order: &[u32]) {
        self.barrier(order.len() as u32, 0);
        self.fold(
            STREAM,
            OUTPUT,
            &Vec::from_iter(order.iter().map(|&rank| (rank, INPUT))),
            BYTES,
            None,
        );
        self.barrier(order.len() as u32, 1);
    }

    /// Ends the first call, and begins the second.
    fn call_again(&mut self) {
        self.note("returned 1 0");
        self.note("call 2");
    }
}

fn first(judgement: Judgement) -> Finding {
    match judgement.unimplemented.into_iter().next() {
        Some(fault) => (fault, Severity::Nested),
        None => first_finding(judgement.faults, judgement.warnings),
    }
}

/// A run in which the caller of `emulate` calls an fp32 AllReduce.
fn operator_run(ranks: u32, op: Operator, ending: &Ending, body: impl Fn(&mut Rank)) -> Finding {
    let recording = record(ranks, |rank| {
        rank.note(&format!("buffer 0 {INPUT} {BYTES}"));
        rank.note(&format!("buffer 1 {OUTPUT} {BYTES}"));
        rank.note("call 1");
        body(rank);
        rank.launch = None;
        rank.note("returned 1 0");
        rank.synchronize(STREAM);
        if ending.stop.is_none() {
            rank.note("finished");
        }
    });
    let collective = Collective::new(CollectiveKind::AllReduce, ranks, 0, false).unwrap();
    let sizes = CallSizes::uniform(&collective, BYTES / 4, 4);
    let case = Case::new(collective, sizes, DataType::Fp32, op).unwrap();
    first(judge_operator(&recording, [&case; 2], ending, &Interrupt::default()).unwrap())
}

pub fn operator(ranks: u32, body: impl Fn(&mut Rank)) -> Finding {
    operator_run(ranks, Operator::Sum, &Ending::default(), body)
}

/// A right operator, of whose call the caller has this to say.
fn noted(text: &str) -> Finding {
    operator(1, |rank| {
        rank.copy_input();
        rank.note(text);
    })
}

fn ended(stop: Option<Stop>, status: Option<i32>) -> Finding {
    let failures = Vec::from_iter(status.map(|status| (std::process::id(), status)));
    operator_run(1, Operator::Sum, &Ending { stop, failures }, Rank::copy_input)
}

/// A right operator in whose call, after a kernel's launch, this happens.
fn with_event(die: Option<u32>, event: impl Fn(SiteId) -> LogEvent) -> Finding {
    operator(1, |rank| {
        rank.launch_kernel(STREAM, 0, die);
        rank.copy_input();
        rank.write(event(rank.site));
    })
}

fn refused(call: &str, reason: &str, rule: Option<HardwareRule>) -> Finding {
    operator(1, |rank| {
        rank.write(LogEvent::Refused {
            call: call.into(),
            reason: reason.into(),
            rule,
            site: rank.site,
        });
        rank.note("returned 1 1");
    })
}

fn breach(rule: HardwareRule, what: &str) -> Finding {
    with_event(None, |site| LogEvent::Breach { rule, launch: None, what: what.into(), site })
}

fn trap(kernel_fault: KernelFault, what: &str) -> Finding {
    with_event(Some(0), |site| LogEvent::KernelFault {
        launch: 0,
        kernel_fault,
        what: what.into(),
        site,
    })
}

/// Two CCU kernels on different streams write one resource.
fn shared(resource: CcuResource) -> Finding {
    first(judge(2, |rank| {
        for (launch, stream) in [(0, STREAM), (1, OTHER_STREAM)].repeat(usize::from(rank.rank == 0))
        {
            rank.launch_kernel(stream, launch, Some(0));
            rank.task(stream, QueuedTask::Touch { resource, writes: true });
        }
    }))
}

fn reuse_source_of_roce_write(rank: &mut Rank) {
    let peer = 1 - rank.rank;
    let (layer, transport) = (Some(1), ChannelTransport::Roce);
    rank.write(LogEvent::Channel { channel: peer, comm: COMM, peer, pair: 0, layer, transport });
    let notify = SyncObject::Channel { channel: peer, index: 0 };
    if rank.rank == 1 {
        return rank.task(STREAM, QueuedTask::Wait(notify));
    }
    let [dst, src] = [Some(peer), None].map(|channel| DeviceAddress { channel, address: SCRATCH });
    let sources = [src].into_iter().collect();
    rank.task(
        STREAM,
        QueuedTask::Transfer(TransferTask {
            atomic: false,
            dst,
            sources,
            bytes: BYTES,
            reduction: None,
            done: None,
        }),
    );
    rank.task(STREAM, QueuedTask::Record(notify));
    rank.fold(STREAM, SCRATCH, &[(0, INPUT)], BYTES, None);
}

pub fn provoke(code: FaultCode) -> Option<Finding> {
    use FaultCode::*;
    use HardwareRule as Rule;
    Some(match code {
        CallRefused => refused("HcclThreadAcquireWithStream", "the stream is null", None),
        HardwareLimit => refused(
            "aclrtLaunchKernelWithHostArgs",
            "70000 bytes of arguments are past a kernel's 65536",
            Some(Rule::Limit),
        ),
        UnsupportedReduction => refused(
            "HcommCcuLocalReduce",
            "the CCU's reductions cannot multiply",
            Some(Rule::Reduction),
        ),
        OptionalCallFailed => {
            let ending = Ending { stop: Some(Stop::Stuck), failures: Vec::new() };
            operator_run(1, Operator::Sum, &ending, |rank| {
                let (call, reason) =
                    ("HcclDfxRegOpInfoByCommId".into(), "only the A2 and the 950 have this".into());
                rank.write(LogEvent::Refused {
                    call,
                    reason,
                    rule: Some(Rule::OptionalCall),
                    site: rank.site,
                });
            })
        }
        SharedChannelNotify => breach(
            Rule::ExtraNotifies,
            "notify 3 of the channel exists only because the operator came first; HCCL acquires 3",
        ),
        TooFewNotifies => refused(
            "HcclAllReduce",
            "an operator acquired the channel with rank 1 first, with 1 notify, and HCCL uses 3",
            Some(Rule::TooFewNotifies),
        ),
        CannVersion => breach(
            Rule::Version,
            "CANN 9.1 refuses this: each CCU_IF and CCU_ELSE takes a Variable, and those of the default quota run out here",
        ),
        RoceUndrainedRead => breach(
            Rule::UndrainedRead,
            "a read over RoCE only starts, and no drain of its channel follows",
        ),
        ExecTimeoutIgnored => {
            breach(Rule::ExecTimeout, "the wait never times out, though HCCL_EXEC_TIMEOUT is 60")
        }

        CcuUnwrittenRegister => {
            trap(KernelFault::Unwritten, "reads a register that nothing has written")
        }
        CcuWrongToken => trap(
            KernelFault::Token,
            "addresses its own memory with 0x0, which is not from HcommCcuGetMemToken",
        ),
        CcuWrongChannel => trap(
            KernelFault::Channel,
            "uses its channel to rank 1, but has rank 2's address and token",
        ),
        CcuInvalidOperand => trap(KernelFault::Range, "has a source that overlaps its destination"),
        CcuInvalidLength => {
            trap(KernelFault::Length, "moves 0 bytes, which is undefined; guard it with CCU_IF")
        }
        CcuInvalidLoop => {
            trap(KernelFault::LoopWord, "gives loop 0 no iterations; it takes 1 to 8191")
        }
        CcuLoopRace => {
            trap(KernelFault::LoopRace, "uses buffer 0 that an earlier transfer may still use")
        }
        CcuLoopRegisterRace => trap(
            KernelFault::LoopRegister,
            "assigns a register that loops running side by side share",
        ),
        CcuSlotRace => shared(CcuResource::Slot { channel: 1, index: 0, far: true }),
        CcuVariableRace => shared(CcuResource::Variables { die: 0, first: 4, count: 1 }),
        CcuMissionRace => shared(CcuResource::Mission { die: 0, mission: 0 }),

        ThreadFull => operator(1, |rank| {
            let notify = SyncObject::Thread { queue: THREAD, index: 0 };
            rank.launch_kernel(STREAM, 0, None);
            rank.task(THREAD, QueuedTask::Wait(notify));
            (0..2100).for_each(|_| rank.fold(THREAD, OUTPUT, &[(0, INPUT)], BYTES, None));
            rank.task(OTHER_STREAM, QueuedTask::Record(notify));
        }),
        OneSidedChannel => operator(2, |rank| {
            if rank.rank == 0 {
                let what = "rank 1 to acquire its end of the HCCS channel on layer 0".to_owned();
                rank.write(LogEvent::Acquiring { comm: COMM, peer: 1, what, site: rank.site });
            }
        }),
        RoceSourceReused => first(judge(2, reuse_source_of_roce_write)),

        WrongValues => noted(&format!("differs 1 1 0 3 {} {}", 2_f32.to_bits(), 5_f32.to_bits())),
        StrayWrite => noted("strayed 1 1 64"),
        WrongReduction => {
            operator_run(2, Operator::Max, &Ending::default(), |rank| rank.all_reduce(&[0, 1]))
        }
        NondeterministicReduction => operator(3, |rank| {
            rank.all_reduce(&[0, 1, 2]);
            rank.call_again();
            rank.all_reduce(&[2, 1, 0]);
        }),
        WrongCollective => {
            let hints = Hints { kind: Some(CollectiveKind::AllGatherV), ..Hints::default() };
            let recording = record(2, |rank| rank.all_reduce(&[0, 1]));
            first(
                judge_program(recording, &hints, &Ending::default(), &Interrupt::default())
                    .unwrap(),
            )
        }

        FatalSignal => with_event(None, |site| LogEvent::Crashed {
            signal: 11,
            address: Some(0),
            launch: Some(0),
            block: None,
            site,
        }),
        ProcessKilled => ended(None, Some(-9)),
        NoProgress => ended(Some(Stop::Silent(30.0)), None),
        EndlessLoop => ended(Some(Stop::Flood), None),
        WaitTimedOut => with_event(None, |site| LogEvent::TimedOut {
            what: "HcclBarrier: rank 1 has not arrived".into(),
            site: Some(site),
        }),
        StreamStuck => ended(Some(Stop::Stuck), None),
        OperatorError => noted("returned 1 5"),
        KernelError => with_event(None, |_| LogEvent::KernelEnd { launch: 0, status: 1 }),
        StreamError => noted("unsynchronized 1 507018"),
        NonzeroExit => ended(None, Some(1)),
        UnimplementedCall => operator(1, |rank| {
            rank.write(LogEvent::Unimplemented { call: "HcommMemReg".into(), site: rank.site });
            rank.note("returned 1 5");
        }),
        _ => return None,
    })
}

#[test]
fn a_flag_is_called_a_notify_or_an_event_bit_according_to_what_it_is() {
    let set_twice = |flag| {
        let (fault, _) = operator(1, |rank| {
            rank.launch_kernel(STREAM, 0, Some(0));
            (0..2).for_each(|_| rank.task(STREAM, QueuedTask::Record(flag)));
        });
        assert_eq!(fault.code, FaultCode::FlagSetTwice);
        fault.title
    };
    assert_eq!(
        set_twice(SyncObject::Notify(0)),
        "a notify can be recorded twice before a wait clears it"
    );
    assert_eq!(
        set_twice(SyncObject::Bits { die: 0, event: 0, mask: 1 }),
        "an event bit can be set twice before a wait clears it"
    );
}

/// The list comes from the toolkit's header, so a primitive that is added there is tried too.
#[test]
fn a_refused_task_is_a_fault_even_if_the_operator_ignores_the_refusal() {
    let header = include_str!("../../../../../toolkit/include/hcomm/hcomm_primitives.h");
    let words = header.split(|c: char| !c.is_alphanumeric());
    let calls =
        Vec::from_iter(words.filter(|it| it.starts_with("Hcomm") && it.contains("OnThread")));
    assert!(calls.contains(&"HcommChannelNotifyWaitOnThreadWithDefaultTimeout"));
    for call in calls {
        let (fault, severity) = with_event(None, |site| LogEvent::Refused {
            call: call.into(),
            reason: "no such notify".into(),
            rule: None,
            site,
        });
        assert_eq!((fault.code, severity), (FaultCode::CallRefused, Severity::Error), "{call}");
    }
}
