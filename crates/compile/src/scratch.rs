//! Allocates scratch. Virtual slots share a real one only if their uses are already ordered, so
//! allocation adds no wait.

use std::collections::BTreeSet;
use std::ops::Range;

use hcclang_ir::{
    BufferId, BufferShape, Interrupt, Interrupted, Piece, Place, Rank, Slot, SlotKind,
    SlotRotation, Transfer,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::graph::{NodeId, Reachability};
use crate::orbits::Image;
use crate::sync::SyncGraph;
use crate::task::{Task, TaskList};

/// With more images than this, the effort of finding free slots follows the representatives' tasks.
const FEW_IMAGES: usize = 256;

/// How one virtual slot is used, in the frame of its rank, and the real slot whose tenant it is.
#[derive(Clone, Default)]
struct LiveRange {
    /// The blocks that it touches, and the units within them.
    blocks: Range<u64>,
    units: Range<u64>,
    /// Ascending, each with whether it writes.
    accesses: SmallVec<[(Image, bool); 2]>,
    /// What the real slot must declare.
    rotation: SlotRotation,
    slot: u32,
}

impl LiveRange {
    /// Makes room for a piece at a place in the slot's own frame.
    fn cover(&mut self, work: &TaskList, place: Place, piece: Piece) {
        let (block, from) = (place.at / work.grain, place.at % work.grain);
        let (blocks, units) = (block..block + u64::from(piece.blocks), from..from + piece.width());
        if self.accesses.is_empty() {
            (self.blocks, self.units) = (blocks.clone(), units.clone());
        }
        let has_parts = self.rotation.tenant > 0 || self.units != units;
        self.blocks = self.blocks.start.min(blocks.start)..self.blocks.end.max(blocks.end);
        self.units = self.units.start.min(units.start)..self.units.end.max(units.end);
        if work.orbits.is_plain() {
            return;
        }
        let (motion, width) = (&work.motion, self.shape().width);
        if has_parts && !motion.keeps_order(self.units.start, width) {
            self.rotation.tenant = width;
        }
        let axes = motion.block_axes(place.buffer);
        let covered = motion.symmetry.covered_axes(axes, block as u32, piece.blocks);
        self.rotation.blocks |= covered.expect("a rigid piece");
    }

    fn shape(&self) -> BufferShape {
        BufferShape {
            blocks: (self.blocks.end - self.blocks.start) as u32,
            width: self.units.end - self.units.start,
        }
    }
}

/// Where the virtual slots really are.
pub struct ScratchAllocation {
    /// By rank.
    pub slots: Vec<Vec<Slot>>,
    tenants: Vec<Vec<LiveRange>>,
}

impl ScratchAllocation {
    /// The virtual slots that one real slot holds.
    pub fn tenants_of(&self, rank: Rank, slot: u32) -> impl Iterator<Item = usize> {
        let all = self.tenants[rank as usize].iter().enumerate();
        all.filter(move |(_, it)| it.slot == slot && !it.accesses.is_empty()).map(|it| it.0)
    }

    /// By orbit and real slot: how shifts move the data in it. Empty if they move none.
    pub fn rotations(&self, work: &TaskList) -> Vec<Vec<SlotRotation>> {
        let rotates = |tenant: &&LiveRange| tenant.rotation != SlotRotation::NONE;
        if !self.tenants.iter().flatten().any(|tenant| rotates(&tenant)) {
            return Vec::new();
        }
        let of_rank = |rank: Rank| {
            let mut rotations = vec![SlotRotation::NONE; self.slots[rank as usize].len()];
            for tenant in self.tenants[rank as usize].iter().filter(rotates) {
                rotations[tenant.slot as usize] = tenant.rotation;
            }
            rotations
        };
        work.orbits.representatives().map(of_rank).collect()
    }

    /// Rewrites a transfer from virtual slots to real ones.
    pub fn relocate(&self, work: &TaskList, Transfer { dst, sources, .. }: &mut Transfer) {
        if self.tenants.is_empty() {
            return;
        }
        for place in std::iter::once(dst).chain(sources) {
            let Some(index) = place.buffer.slot_index() else { continue };
            let (rank, grain) = (work.orbits.representative(place.rank) as usize, work.grain);
            let tenant @ LiveRange { blocks, units, slot, .. } = &self.tenants[rank][index];
            let (shift, shape) = (work.orbits.shift_to(place.rank), tenant.shape());
            let start = blocks.start * grain + units.start;
            let start = work.motion.piece(shift, place.buffer, start, shape.width, shape.blocks);
            let (inside, width) = (place.at - start, self.slots[rank][*slot as usize].shape.width);
            place.buffer = BufferId::slot(*slot);
            place.at = inside / grain * width + inside % grain;
        }
    }
}

/// Makes each block of a virtual slot a slot of its own, unless a transfer spans its blocks. Then
/// it takes only the room that it uses, and only while it is used.
pub fn split_slots(work: &mut TaskList) {
    if work.slots.iter().all(|&slots| slots == 0) {
        return;
    }
    let mut spanned = work.per_buffer(false);
    for place in work.tasks.iter().filter(|task| task.piece.blocks > 1).flat_map(Task::places) {
        spanned[place.rank as usize][place.buffer.index()] = true;
    }
    let mut first_block = work.per_buffer(None);
    let mut further = FxHashMap::default();
    let mut tasks = std::mem::take(&mut work.tasks);
    for Task { dst, sources, .. } in &mut tasks {
        for place in std::iter::once(dst).chain(sources) {
            let (rank, index) = (place.rank, place.buffer.index());
            if place.buffer.side().is_some() || spanned[rank as usize][index] {
                continue;
            }
            let block = place.at / work.grain;
            if *first_block[rank as usize][index].get_or_insert(block) != block {
                place.buffer =
                    *further.entry((rank, index, block)).or_insert_with(|| work.fresh_slot(rank));
            }
        }
    }
    work.tasks = tasks;
}

/// Gives each virtual slot a real one.
pub fn allocate(
    work: &TaskList,
    synced: &mut SyncGraph,
    interrupt: &Interrupt,
) -> Result<ScratchAllocation, Interrupted> {
    let needed = work.slots.iter().any(|&slots| slots > 0);
    let mut tenants = if needed { find_tenants(work, synced) } else { Vec::new() };
    // A stale tenant could hide a wrong Program's read of undefined scratch.
    // A few images get the effort, and so the slots, of the plain Plan.
    let order = Some(work.orbits.symmetry.order() as usize).filter(|&order| order <= FEW_IMAGES);
    let images = work.tasks.len() * order.unwrap_or(1);
    synced.graph.set_effort(images);
    let tries = if work.verbatim { 0 } else { ((1 << 18) / images.max(1)).clamp(1, 32) };
    let mut slots = vec![Vec::new(); work.slots.len()];
    for (slots, tenants) in slots.iter_mut().zip(&mut tenants) {
        *slots = allocate_rank(tenants, &mut synced.graph, tries, interrupt)?;
    }
    for &(rank, buffer) in &work.messages {
        let tenant = &tenants[rank as usize][buffer.slot_index().expect("a slot")];
        slots[rank as usize][tenant.slot as usize].kind = SlotKind::Message;
    }
    Ok(ScratchAllocation { slots, tenants })
}

fn find_tenants(work: &TaskList, synced: &SyncGraph) -> Vec<Vec<LiveRange>> {
    let SyncGraph { graph, completions, roce_reads, .. } = synced;
    let mut tenants =
        Vec::from_iter(work.slots.iter().map(|&slots| vec![LiveRange::default(); slots as usize]));
    for (id, node) in (0..).zip(&graph.nodes) {
        let task = completions.get(&id).unwrap_or(&node.task);
        let Some(task) = work.tasks.get(*task as usize) else { continue };
        let image_at = |rank: Rank| Image { id, shift: work.orbits.shift_from(rank) };
        for place in task.places() {
            let Some(index) = place.buffer.slot_index() else { continue };
            let home = work.at_home(place, task.piece);
            let tenant = &mut tenants[home.rank as usize][index];
            tenant.cover(work, home, task.piece);
            tenant.accesses.push((image_at(place.rank), place == task.dst));
        }
        let Some(write) = roce_reads.get(&id) else { continue };
        let Place { rank, buffer, .. } = work.tasks[write.id as usize].src();
        if let Some(index) = buffer.slot_index() {
            let release = image_at(work.orbits.apply(write.shift, rank));
            tenants[rank as usize][index].accesses.push((release, false));
        }
    }
    tenants
}

/// Gives each tenant a slot, trying the `tries` longest idle and the `tries` most recently used.
fn allocate_rank(
    tenants: &mut [LiveRange],
    graph: &mut Reachability,
    tries: usize,
    interrupt: &Interrupt,
) -> Result<Vec<Slot>, Interrupted> {
    let mut arrivals =
        Vec::from_iter((0..tenants.len()).filter(|&index| !tenants[index].accesses.is_empty()));
    arrivals.sort_by_key(|&index| tenants[index].accesses[0].0);
    let mut slots: Vec<Slot> = Vec::new();
    let mut rotations = Vec::new();
    // By slot: its tenant's last access in each queue, descending.
    let mut leaving: Vec<NodeList> = Vec::new();
    let mut by_last_use: BTreeSet<(NodeId, u32)> = BTreeSet::new();
    for index in arrivals {
        interrupt.poll()?;
        let tenant = &mut tenants[index];
        let (shape, arrival) = (tenant.shape(), tenant.accesses[0].0.id);
        // Every read follows one of these.
        let writes = one_per_queue(graph, tenant.accesses.iter().filter(|access| access.1));
        let mut idle = by_last_use.range(..(arrival, 0)).copied();
        let oldest = Vec::from_iter(idle.by_ref().take(tries));
        let growth = |slot: u32| {
            let old = slots[slot as usize].shape;
            widened(old, shape).units() - old.units()
        };
        let mut candidates = Vec::from_iter(oldest.into_iter().chain(idle.rev().take(tries)));
        candidates.retain(|&(_, slot)| {
            growth(slot) < shape.units() && rotations[slot as usize] == tenant.rotation
        });
        candidates.sort_by_key(|&(_, slot)| growth(slot));
        let free = candidates.into_iter().find(|&(_, slot)| {
            writes.iter().all(|&write| graph.precede(&leaving[slot as usize], write))
        });
        tenant.slot = match free {
            Some(entry) => {
                by_last_use.remove(&entry);
                entry.1
            }
            None => {
                slots.push(Slot { kind: SlotKind::Scratch, shape });
                rotations.push(tenant.rotation);
                leaving.push(NodeList::new());
                slots.len() as u32 - 1
            }
        };
        let slot = tenant.slot as usize;
        slots[slot].shape = widened(slots[slot].shape, shape);
        leaving[slot] = one_per_queue(graph, tenant.accesses.iter().rev());
        by_last_use.insert((leaving[slot][0].id, tenant.slot));
    }
    Ok(slots)
}

type NodeList = SmallVec<[Image; 2]>;

/// The first of these accesses in each queue.
fn one_per_queue<'a>(
    graph: &Reachability,
    accesses: impl Iterator<Item = &'a (Image, bool)>,
) -> NodeList {
    let mut seen = FxHashSet::default();
    let is_first = |node: &Image| seen.insert((graph.node(node.id).queue, node.shift));
    accesses.map(|access| access.0).filter(is_first).collect()
}

fn widened(a: BufferShape, b: BufferShape) -> BufferShape {
    BufferShape { blocks: a.blocks.max(b.blocks), width: a.width.max(b.width) }
}
