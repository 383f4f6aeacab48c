//! The stable codes of all faults and warnings. `docs/faults.md` has a section for each.

use std::fmt;

/// The class of a fault, in the order in which a proof looks for them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    /// A range, peer or limit is wrong, or data does not fit where it is put.
    Malformed,
    /// A wait can never end.
    Deadlock,
    /// A flag can be set twice before a wait, or is left set.
    LostSignal,
    /// Two conflicting operations are not ordered.
    Race,
    /// A buffer does not end with the right contents.
    WrongResult,
    /// An operator's code crashed. Like the next two, this comes from a run and never from a proof.
    Crash,
    /// An operator's code did not return.
    Hang,
    /// An operator, or the program around it, reported a failure.
    Failed,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Malformed => "malformed",
            Self::Deadlock => "deadlock",
            Self::LostSignal => "lost-signal",
            Self::Race => "race",
            Self::WrongResult => "wrong-result",
            Self::Crash => "crash",
            Self::Hang => "hang",
            Self::Failed => "failed",
        })
    }
}

macro_rules! codes {
    ($($verdict:ident { $($code:ident = $name:literal,)+ })+) => {
        /// What is wrong. There is one code for each problem that is fixed in its own way. The
        /// wording of a message may change between releases, but a code's name does not.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum FaultCode {
            $($(#[doc = $name] $code,)+)+
        }

        impl FaultCode {
            /// Every code, grouped by verdict.
            pub const ALL: &[Self] = &[$($(Self::$code,)+)+];

            /// The name that `--json` gives and `docs/faults.md` explains.
            pub fn name(self) -> &'static str {
                match self {
                    $($(Self::$code => $name,)+)+
                }
            }

            /// The verdict that a fault with this code leads to.
            pub fn verdict(self) -> Verdict {
                match self {
                    $($(Self::$code)|+ => Verdict::$verdict,)+
                }
            }
        }
    };
}

codes! {
    Malformed {
        InconsistentHeader = "inconsistent-header",
        PlanTooLarge = "plan-too-large",
        MissingQueue = "missing-queue",
        TooManyQueues = "too-many-queues",
        UnbracketedQueue = "unbracketed-queue",
        InvalidPeer = "invalid-peer",
        UnsupportedFlag = "unsupported-flag",
        TooManyFlags = "too-many-flags",
        InvalidTransfer = "invalid-transfer",
        OverlappingTransfer = "overlapping-transfer",
        UnsupportedTransfer = "unsupported-transfer",
        UnknownBuffer = "unknown-buffer",
        UnsharedBuffer = "unshared-buffer",
        OutOfBounds = "out-of-bounds",
        MisplacedPiece = "misplaced-piece",
        SplitElement = "split-element",
        BrokenSymmetry = "broken-symmetry",
        MissingPath = "missing-path",
        DefaultLinkDown = "default-link-down",
        AliasedLayers = "aliased-layers",
        TooManyNotifies = "too-many-notifies",
        RoceUnsupportedTransfer = "roce-unsupported-transfer",
        CcuTwoChannels = "ccu-two-channels",
        CcuSharedPeer = "ccu-shared-peer",
        CcuUnfinishedTransfer = "ccu-unfinished-transfer",
        CcuResourcesExceeded = "ccu-resources-exceeded",
        MscclInvalidSize = "msccl-invalid-size",
        MscclInvalidId = "msccl-invalid-id",
        MscclInvalidChannel = "msccl-invalid-channel",
        MscclSharedConnection = "msccl-shared-connection",
        MscclInvalidDependency = "msccl-invalid-dependency",
        MscclUnmatchedMessage = "msccl-unmatched-message",
        MscclSizeMismatch = "msccl-size-mismatch",
        CallRefused = "call-refused",
        HardwareLimit = "hardware-limit",
        UnsupportedReduction = "unsupported-reduction",
        OptionalCallFailed = "optional-call-failed",
        SharedChannelNotify = "shared-channel-notify",
        TooFewNotifies = "too-few-notifies",
        CannVersion = "cann-version",
        CcuUnwrittenRegister = "ccu-unwritten-register",
        CcuWrongToken = "ccu-wrong-token",
        CcuWrongChannel = "ccu-wrong-channel",
        CcuInvalidOperand = "ccu-invalid-operand",
        CcuInvalidLength = "ccu-invalid-length",
        CcuInvalidLoop = "ccu-invalid-loop",
        AivInvalidOperand = "aiv-invalid-operand",
        AivQueueMisuse = "aiv-queue-misuse",
    }
    Deadlock {
        WaitCycle = "wait-cycle",
        UnsignalledWait = "unsignalled-wait",
        StuckRun = "stuck-run",
        ThreadFull = "thread-full",
        OneSidedChannel = "one-sided-channel",
        AivEndlessPoll = "aiv-endless-poll",
        AivMissedBarrier = "aiv-missed-barrier",
    }
    LostSignal {
        FlagSetTwice = "flag-set-twice",
        FlagLeftSet = "flag-left-set",
        AivUnorderedStores = "aiv-unordered-stores",
        AivMissedValue = "aiv-missed-value",
    }
    Race {
        UnorderedAccesses = "unordered-accesses",
        AccessBeforeEntry = "access-before-entry",
        AccessAfterExit = "access-after-exit",
        CompetingWaits = "competing-waits",
        OverlapsPreviousCall = "overlaps-previous-call",
        OverlapsNextCall = "overlaps-next-call",
        ExitBeforeEntry = "exit-before-entry",
        NeedsBarrier = "needs-barrier",
        UnorderedPosts = "unordered-posts",
        RoceUnsignalledWrite = "roce-unsignalled-write",
        RoceSourceReused = "roce-source-reused",
        RoceUndrainedRead = "roce-undrained-read",
        ReadBeforeLanding = "read-before-landing",
        SourceReusedEarly = "source-reused-early",
        RequestNeverDrained = "request-never-drained",
        CcuSlotRace = "ccu-slot-race",
        CcuVariableRace = "ccu-variable-race",
        CcuMissionRace = "ccu-mission-race",
        CcuLoopRace = "ccu-loop-race",
        CcuLoopRegisterRace = "ccu-loop-register-race",
        AivPipeRace = "aiv-pipe-race",
        AivCellRace = "aiv-cell-race",
    }
    WrongResult {
        MissingContribution = "missing-contribution",
        DuplicateContribution = "duplicate-contribution",
        MisplacedData = "misplaced-data",
        UndefinedData = "undefined-data",
        UnwrittenOutput = "unwritten-output",
        InputChanged = "input-changed",
        WrongValues = "wrong-values",
        StrayWrite = "stray-write",
        WrongReduction = "wrong-reduction",
        NondeterministicReduction = "nondeterministic-reduction",
        WrongCollective = "wrong-collective",
    }
    Crash {
        FatalSignal = "fatal-signal",
        ProcessKilled = "process-killed",
    }
    Hang {
        NoProgress = "no-progress",
        EndlessLoop = "endless-loop",
        WaitTimedOut = "wait-timed-out",
        StreamStuck = "stream-stuck",
        ExecTimeoutIgnored = "exec-timeout-ignored",
    }
    Failed {
        OperatorError = "operator-error",
        KernelError = "kernel-error",
        StreamError = "stream-error",
        NonzeroExit = "nonzero-exit",
        UnimplementedCall = "unimplemented-call",
    }
}

impl fmt::Display for FaultCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
