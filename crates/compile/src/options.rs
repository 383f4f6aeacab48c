//! What a caller chooses, and the passes that it can watch.

use hcclang_ir::{Target, spellings};
use hcclang_topology::Topology;

/// Called with the name of each pass that has run, and the state that it left as text.
pub type Observer<'a> = &'a (dyn Fn(&str, &str) + Sync);

/// How to compile.
#[derive(Clone, Copy)]
pub struct CompileOptions<'a> {
    /// What the Plan is for.
    pub target: Target,
    /// The cluster, if it is known. Tasks are then ordered by the speeds of its links, no ready
    /// flag runs against a one-way link, and AICPU transfers keep the rules of their kind of link.
    pub topology: Option<&'a Topology>,
    /// Sees the Program first, under the name `program`, and then the state after each [`Pass`].
    pub dump: Option<Observer<'a>>,
}

impl CompileOptions<'_> {
    /// Shows the state after a pass. With no observer, `state` is never called.
    pub(crate) fn show(&self, pass: Pass, state: impl FnOnce() -> String) {
        if let Some(observer) = self.dump {
            observer(pass.name(), &state());
        }
    }
}

/// The passes, in the order in which they run. Not all run for every Target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Makes the operations of a group sequential.
    Ungroup,
    /// Gives each piece of data a place where it fits at every count, and makes the tasks.
    Place,
    /// Settles the layer of each transfer, and marks those over RoCE.
    AicpuLayers,
    /// Finds which tasks must precede which.
    Dependencies,
    /// Merges transfers of adjacent data.
    Coalesce,
    /// Chooses push or pull, and routes data through scratch.
    Staging,
    /// Makes each task move one block.
    CcuSplitBlocks,
    /// Gives each task a layer and a die.
    CcuAssignDies,
    /// Fuses a run of local reductions into one fold.
    Fold,
    /// Makes the blocks of a virtual slot separate slots.
    SplitSlots,
    /// Gives each task a queue.
    AssignQueues,
    /// Moves the last copy out of scratch for each channel to the queue of that channel.
    AicpuUnpack,
    /// Orders all tasks by their estimated start.
    Order,
    /// Adds the waits that no others imply.
    Sync,
    /// Finds the dies that each task involves.
    CcuJobs,
    /// Orders the events of each die.
    CcuTimeline,
    /// Puts the events in the queues of their dies, and adds the waits.
    CcuSync,
    /// Maps virtual slots to real ones.
    AllocateScratch,
    /// Takes each signal between ranks through the queue and the flags of its channel.
    AicpuChannels,
    /// Gives each signal a flag.
    NumberFlags,
    /// Writes the steps.
    Emit,
    /// Replaces the ready flags by a barrier, if one of them runs against a one-way link.
    EntryBarrier,
    /// Cuts the queues into launches, and adds the exchange of addresses.
    CcuKernels,
    /// Has each channel's own queue send its ready flag.
    AicpuReady,
    /// Makes the caller's stream one launch, and every exit follow every entry.
    AivLaunch,
}

spellings! {
    Pass, "pass",
    Ungroup => ["ungroup"],
    Place => ["place"],
    AicpuLayers => ["aicpu-layers"],
    Dependencies => ["dependencies"],
    Coalesce => ["coalesce"],
    Staging => ["staging"],
    CcuSplitBlocks => ["ccu-split-blocks"],
    CcuAssignDies => ["ccu-assign-dies"],
    Fold => ["fold"],
    SplitSlots => ["split-slots"],
    AssignQueues => ["assign-queues"],
    AicpuUnpack => ["aicpu-unpack"],
    Order => ["order"],
    Sync => ["sync"],
    CcuJobs => ["ccu-jobs"],
    CcuTimeline => ["ccu-timeline"],
    CcuSync => ["ccu-sync"],
    AllocateScratch => ["allocate-scratch"],
    AicpuChannels => ["aicpu-channels"],
    NumberFlags => ["number-flags"],
    Emit => ["emit"],
    EntryBarrier => ["entry-barrier"],
    CcuKernels => ["ccu-kernels"],
    AicpuReady => ["aicpu-ready"],
    AivLaunch => ["aiv-launch"],
}
