//! Every decision of the compiler that depends on the engine, in the order of the pipeline. Each
//! engine's own passes have a folder.

mod aicpu;
mod aiv;
pub mod ccu;

use hcclang_ir::aicpu::ChannelMap;
use hcclang_ir::{Engine, Interrupt, Interrupted, Plan, Target};

use crate::dependencies::Dependencies;
use crate::flags::{self, WindowRule};
use crate::orbits::Orbits;
use crate::schedule::{PeerQueues, TaskSchedule, Waits};
use crate::sync::SyncGraph;
use crate::task::{Task, TaskList};
use crate::{CompileOptions, Pass, dump, entry_barrier, order, queues};

/// A pass that rewrites the tasks. Its function returns whether the dependencies have changed.
pub type TaskPass = (Pass, fn(&mut TaskList, &Dependencies, &CompileOptions) -> bool);

/// Why the ranks of an orbit cannot be compiled as one, if they cannot.
pub fn obstacle_to_symmetry(options: &CompileOptions) -> Option<&'static str> {
    match options.target.engine {
        Engine::Ccu => Some("the dies of the CCU differ from rank to rank"),
        Engine::Aiv => Some("the vector cores' entry flags differ from rank to rank"),
        Engine::Aicpu => None,
        Engine::Generic | Engine::Cpu => {
            let is_one_way = options.topology.is_some_and(entry_barrier::has_one_way_links);
            is_one_way.then_some("one-way links need an entry barrier")
        }
    }
}

/// Settles what must be known of the links before any task is rewritten.
pub fn resolve_layers(
    work: &mut TaskList,
    options: &CompileOptions,
    interrupt: &Interrupt,
) -> Result<(), Interrupted> {
    match options.target.engine {
        Engine::Aicpu => {
            let Some(topology) = options.topology else { return Ok(()) };
            aicpu::layers::resolve(work, topology, interrupt)?;
            options.show(Pass::AicpuLayers, || dump::tasks(work, None));
        }
        Engine::Generic | Engine::Aiv | Engine::Ccu | Engine::Cpu => {}
    }
    Ok(())
}

/// Whether a rank's reads from a peer and its writes to that peer take turns in one queue.
pub fn serializes_pulls_and_pushes(target: &Target) -> bool {
    match target.engine {
        Engine::Aicpu => true,
        Engine::Generic | Engine::Aiv | Engine::Ccu | Engine::Cpu => false,
    }
}

/// The engine's own passes between staging and folding.
pub fn task_passes(target: &Target) -> &'static [TaskPass] {
    match target.engine {
        Engine::Ccu => &[
            (Pass::CcuSplitBlocks, |work, _, _| ccu::assign::split_blocks(work)),
            (Pass::CcuAssignDies, |work, dependencies, options| {
                ccu::assign::assign_dies(work, dependencies, options.topology);
                false
            }),
        ],
        Engine::Generic | Engine::Aiv | Engine::Aicpu | Engine::Cpu => &[],
    }
}

/// Says whether a task and the reduction that follows it may be one fold.
pub fn fold_rule(target: &Target) -> fn(&Task, &Task) -> bool {
    match target.engine {
        Engine::Ccu => |a, b| have_no_lane(a, b) && ccu::assign::can_fold(a, b),
        Engine::Aiv => aiv::blocks::can_fold,
        Engine::Generic | Engine::Aicpu | Engine::Cpu => have_no_lane,
    }
}

fn have_no_lane(earlier: &Task, later: &Task) -> bool {
    earlier.control.lane.is_none() && later.control.lane.is_none()
}

/// Gives each task a queue and a turn.
pub fn schedule(
    work: &TaskList,
    dependencies: &Dependencies,
    options: &CompileOptions,
    interrupt: &Interrupt,
) -> Result<TaskSchedule, Interrupted> {
    let ((mut queues, mut queue_of), channels) = match options.target.engine {
        Engine::Ccu => return ccu::schedule(work, dependencies, options, interrupt),
        Engine::Aicpu => {
            let channels = aicpu::layers::channel_map(work);
            (queues::assign(work, &options.target, Some(&channels)), Some(channels))
        }
        Engine::Aiv => (aiv::blocks::assign(work, dependencies), None),
        Engine::Generic | Engine::Cpu => (queues::assign(work, &options.target, None), None),
    };
    let tasks = 0..queue_of.len() as u32;
    options.show(Pass::AssignQueues, || dump::queues(&queues, &queue_of, tasks.clone()));
    if let Some(channels) = &channels {
        aicpu::unpack::move_to_channels(work, dependencies, channels, &mut queues, &mut queue_of);
        options.show(Pass::AicpuUnpack, || dump::queues(&queues, &queue_of, tasks));
    }
    let order = order::by_start(
        work,
        dependencies,
        &queue_of,
        queues.count(),
        options.topology,
        interrupt,
    )?;
    options.show(Pass::Order, || dump::queues(&queues, &queue_of, order.iter().copied()));
    Ok(TaskSchedule {
        queue_of,
        order,
        waits: Waits::Missing(queues),
        channels,
        ports: PeerQueues::new(),
    })
}

/// Makes the signals between ranks ones that the engine can send.
pub fn route_signals(
    work: &TaskList,
    graph: SyncGraph,
    channels: Option<&ChannelMap>,
    options: &CompileOptions,
    interrupt: &Interrupt,
) -> Result<SyncGraph, Interrupted> {
    let CompileOptions { target, topology, .. } = options;
    match target.engine {
        Engine::Aicpu => {
            let channels = channels.expect("an AICPU schedule has channels");
            let graph = aicpu::channels::route_signals(
                work, graph, channels, target, *topology, interrupt,
            )?;
            options.show(Pass::AicpuChannels, || dump::graph(&graph, None));
            Ok(graph)
        }
        Engine::Generic | Engine::Aiv | Engine::Ccu | Engine::Cpu => Ok(graph),
    }
}

/// The flags that are free to order transfers, and how the pairs of queues share them.
pub fn flag_limits(target: &Target) -> (Target, WindowRule) {
    match target.engine {
        Engine::Aicpu => (*target, aicpu::notifies::thread_windows),
        Engine::Ccu => (ccu::kernels::ordering_flags(*target), flags::even_windows),
        Engine::Generic | Engine::Aiv | Engine::Cpu => (*target, flags::even_windows),
    }
}

/// The last pass, which rewrites the emitted steps.
pub fn finish(
    plan: &mut Plan,
    ports: &PeerQueues,
    orbits: &Orbits,
    options: &CompileOptions,
    interrupt: &Interrupt,
) -> Result<(), Interrupted> {
    match options.target.engine {
        // Neither engine needs an entry barrier, as their channels have links both ways.
        Engine::Aicpu => {
            aicpu::ready::move_to_channels(plan, orbits);
            options.show(Pass::AicpuReady, || dump::plan(plan));
        }
        Engine::Ccu => {
            ccu::kernels::finish(plan, ports);
            options.show(Pass::CcuKernels, || dump::plan(plan));
        }
        Engine::Aiv => {
            aiv::launch::detach_streams(plan);
            aiv::entries::add_missing_flags(plan, options.topology, interrupt)?;
            aiv::launch::attach_streams(plan);
            options.show(Pass::AivLaunch, || dump::plan(plan));
        }
        Engine::Generic | Engine::Cpu => {
            let Some(topology) = options.topology else { return Ok(()) };
            entry_barrier::insert_if_needed(plan, topology);
            options.show(Pass::EntryBarrier, || dump::plan(plan));
        }
    }
    Ok(())
}
