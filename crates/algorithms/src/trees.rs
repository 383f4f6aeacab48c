//! Composes flat patterns over the groups of a cluster.

use hcclang_ir::{Axis, ProgramError, limits};
use num_integer::{gcd, lcm};

use crate::cluster::MemberCluster;
use crate::pattern::{OwnerOrder, Pattern, TreeDirection, TreeHop};
use crate::pieces::WeightedTrees;

/// A piece of the data, before its range is assigned.
#[derive(Debug, Clone, Copy)]
pub struct PieceSpec {
    /// The member at the root of its tree.
    pub owner: usize,
    /// Its size, relative to the others.
    pub weight: u64,
    /// Which of the owner's trees it takes, if the owner has several.
    pub tree: usize,
}

/// Trees that each reach every member.
pub trait Trees: Send + Sync {
    /// One piece for each tree, ordered so that pieces which travel together are adjacent.
    fn specs(&self, order: OwnerOrder) -> Vec<PieceSpec>;

    /// The rotations of the members that take each owner's trees to another's, by ascending stride.
    fn axes(&self, _: OwnerOrder) -> Vec<Axis> {
        Vec::new()
    }

    /// How `member`, which is not the owner, receives a piece.
    fn hop(&self, spec: &PieceSpec, member: usize, direction: TreeDirection) -> TreeHop;
}

/// Members arranged in a grid with one axis for each level. Axis 0 is the innermost.
#[derive(Debug, Clone)]
pub struct Grid {
    sizes: Vec<usize>,
    /// The member in each cell. Axis 0 varies fastest.
    members: Vec<usize>,
    /// The cell of each member.
    cells: Vec<usize>,
}

impl Grid {
    /// `members` lists every member once, in the order of the cells.
    pub fn new(sizes: Vec<usize>, members: Vec<usize>) -> Self {
        let mut cells = vec![0; members.len()];
        for (cell, &member) in members.iter().enumerate() {
            cells[member] = cell;
        }
        Self { sizes, members, cells }
    }

    /// All members in one group.
    pub fn line(members: usize) -> Self {
        Self::new(vec![members], (0..members).collect())
    }

    /// The length of each axis.
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// The groups along an axis.
    pub fn groups(&self, axis: usize) -> Vec<Vec<usize>> {
        let (stride, size) = (self.stride(axis), self.sizes[axis]);
        let firsts = (0..self.members.len()).filter(|cell| (cell / stride).is_multiple_of(size));
        firsts
            .map(|first| (0..size).map(|at| self.members[first + at * stride]).collect())
            .collect()
    }

    /// The same members in the same order, along other axes.
    pub fn reshaped(&self, sizes: Vec<usize>) -> Self {
        Self { sizes, ..self.clone() }
    }

    /// A member's coordinate on an axis.
    pub fn place(&self, member: usize, axis: usize) -> usize {
        self.cells[member] / self.stride(axis) % self.sizes[axis]
    }

    fn stride(&self, axis: usize) -> usize {
        self.sizes[..axis].iter().product()
    }
}

/// A pattern that all groups along one axis run.
#[derive(Debug, Clone, Copy)]
pub struct AxisPhase {
    pub axis: usize,
    pub pattern: Pattern,
    pub layer: Option<u8>,
}

impl AxisPhase {
    pub fn inner(pattern: Pattern) -> Self {
        Self { axis: 0, pattern, layer: None }
    }

    /// An outer group stays on its own fabric, even where two of its members share a server.
    pub fn outer(cluster: &MemberCluster, grid: &Grid, axis: usize, pattern: Pattern) -> Self {
        Self { axis, pattern, layer: cluster.joining_layer(&grid.groups(axis)) }
    }
}

/// One phase for each axis of a grid, in the order of an AllGather.
pub struct Sequence {
    pub grid: Grid,
    pub phases: Vec<AxisPhase>,
}

impl Sequence {
    pub fn weighted(weight: u64, grid: &Grid, phases: Vec<AxisPhase>) -> WeightedTrees {
        (weight, Box::new(Self { grid: grid.clone(), phases }))
    }

    /// The most steps that any phase takes.
    pub fn longest_phase(&self) -> usize {
        self.phases.iter().map(|phase| self.steps(phase)).max().unwrap_or(0)
    }

    fn steps(&self, phase: &AxisPhase) -> usize {
        phase.pattern.steps(self.grid.sizes[phase.axis])
    }

    /// The phase in which `member` receives the piece of `owner`, and the hop. Its step counts from
    /// the start of that phase.
    pub fn hop_in_phase(
        &self,
        owner: usize,
        member: usize,
        direction: TreeDirection,
    ) -> (usize, TreeHop) {
        let Self { grid, phases } = self;
        let places = |axis| [owner, member].map(|member| grid.place(member, axis));
        let phase = phases.iter().map(|phase| places(phase.axis)).rposition(|[a, b]| a != b);
        let phase = phase.expect("two members differ along some axis");
        let AxisPhase { axis, pattern, layer } = phases[phase];
        let ([owner_at, member_at], stride) = (places(axis), grid.stride(axis));
        let hop = pattern.hop(owner_at, member_at, grid.sizes[axis], direction);
        let from = grid.members[grid.cells[member] - member_at * stride + hop.from * stride];
        (phase, TreeHop { from, layer, ..hop })
    }
}

impl Trees for Sequence {
    fn specs(&self, order: OwnerOrder) -> Vec<PieceSpec> {
        // The last phase moves the longest contiguous ranges, so its axis varies slowest.
        let mut cells = vec![0];
        for phase in self.phases.iter().rev() {
            let (stride, size) = (self.grid.stride(phase.axis), self.grid.sizes[phase.axis]);
            let places = phase.pattern.owners(size, order);
            let along = |&cell| places.iter().map(move |at| cell + at * stride);
            cells = cells.iter().flat_map(along).collect();
        }
        cells
            .iter()
            .map(|&cell| PieceSpec { owner: self.grid.members[cell], weight: 1, tree: 0 })
            .collect()
    }

    fn axes(&self, order: OwnerOrder) -> Vec<Axis> {
        if !self.grid.members.is_sorted() {
            return Vec::new();
        }
        let of_phase = |&AxisPhase { axis, pattern, .. }: &AxisPhase| {
            let spacing = self.grid.stride(axis) as u32;
            let within = pattern.axes(self.grid.sizes[axis], order).into_iter();
            within.map(move |Axis { stride, length }| Axis { stride: stride * spacing, length })
        };
        let mut axes = Vec::from_iter(self.phases.iter().flat_map(of_phase));
        axes.sort_by_key(|axis| axis.stride);
        axes
    }

    fn hop(&self, spec: &PieceSpec, member: usize, direction: TreeDirection) -> TreeHop {
        let (phase, hop) = self.hop_in_phase(spec.owner, member, direction);
        let earlier: usize = self.phases[..phase].iter().map(|phase| self.steps(phase)).sum();
        TreeHop { step: earlier + hop.step, ..hop }
    }
}

/// A sequence whose phases are stages. Sequences over one grid then change phase together.
pub struct Staged(pub Sequence);

impl Trees for Staged {
    fn specs(&self, order: OwnerOrder) -> Vec<PieceSpec> {
        self.0.specs(order)
    }

    fn axes(&self, order: OwnerOrder) -> Vec<Axis> {
        self.0.axes(order)
    }

    fn hop(&self, spec: &PieceSpec, member: usize, direction: TreeDirection) -> TreeHop {
        let (phase, hop) = self.0.hop_in_phase(spec.owner, member, direction);
        TreeHop { step: phase * self.0.longest_phase() + hop.step, stage: phase as u8, ..hop }
    }
}

/// Two overlapped phases: the second forwards each piece in the step after it arrives.
pub struct Pipeline(pub Sequence);

impl Pipeline {
    /// Whether a step belongs to the first phase.
    pub fn is_outer_step(step: usize) -> bool {
        step.is_multiple_of(2)
    }
}

impl Trees for Pipeline {
    fn specs(&self, order: OwnerOrder) -> Vec<PieceSpec> {
        self.0.specs(order)
    }

    fn axes(&self, order: OwnerOrder) -> Vec<Axis> {
        self.0.axes(order)
    }

    fn hop(&self, spec: &PieceSpec, member: usize, direction: TreeDirection) -> TreeHop {
        let (phase, hop) = self.0.hop_in_phase(spec.owner, member, direction);
        // The phases alternate. So in a reduction, a server's sum is complete before the ring adds
        // to it.
        let step = match phase {
            0 => 2 * hop.step,
            _ if hop.from == spec.owner => 1,
            _ => 2 * self.0.hop(spec, hop.from, direction).step + 3,
        };
        TreeHop { step, ..hop }
    }
}

/// For each member: its group, and its index in that group.
fn places(groups: &[Vec<usize>]) -> Vec<(usize, usize)> {
    let mut places = vec![(0, 0); groups.iter().map(Vec::len).sum()];
    for (index, group) in groups.iter().enumerate() {
        for (at, &member) in group.iter().enumerate() {
            places[member] = (index, at);
        }
    }
    places
}

/// The size of the groups, if all have the same and they list the members in order.
fn regular_size(groups: &[Vec<usize>]) -> Option<usize> {
    let size = groups.first()?.len();
    (groups.iter().all(|it| it.len() == size) && groups.iter().flatten().is_sorted())
        .then_some(size)
}

/// The rotation by so many members at a time, unless these are all of them.
fn rotation(stride: usize, members: usize) -> Option<Axis> {
    (stride < members).then(|| Axis { stride: stride as u32, length: (members / stride) as u32 })
}

/// Trees whose hops within a server take the Clos above it, and not the direct link.
pub struct OffMesh {
    trees: Box<dyn Trees>,
    servers: Vec<(usize, usize)>,
    layer: u8,
    /// Whether that Clos joins all members, so that every hop takes it.
    joins_all: bool,
    /// The size of the servers, if they are regular.
    server_size: Option<usize>,
}

impl OffMesh {
    /// `None` if no server has both fabrics.
    pub fn new(cluster: &MemberCluster, trees: Box<dyn Trees>) -> Option<Self> {
        let mut groups = cluster.servers();
        let (servers, server_size) = (places(&groups), regular_size(&groups));
        groups.retain(|server| server.len() > 1);
        let layer = cluster.layer_above(&groups)?;
        let joins_all = cluster.joining_layer(&Grid::line(cluster.size()).groups(0)) == Some(layer);
        Some(Self { trees, servers, layer, joins_all, server_size })
    }
}

impl Trees for OffMesh {
    fn specs(&self, order: OwnerOrder) -> Vec<PieceSpec> {
        self.trees.specs(order)
    }

    fn axes(&self, order: OwnerOrder) -> Vec<Axis> {
        match (&self.trees.axes(order)[..], self.server_size) {
            (axes, _) if self.joins_all => axes.to_vec(),
            // Only shifts by whole servers keep a hop inside a server.
            (&[axis], Some(size)) => {
                Vec::from_iter(rotation(lcm(axis.stride as usize, size), self.servers.len()))
            }
            _ => Vec::new(),
        }
    }

    fn hop(&self, spec: &PieceSpec, member: usize, direction: TreeDirection) -> TreeHop {
        let hop = self.trees.hop(spec, member, direction);
        let is_inside = self.servers[hop.from].0 == self.servers[member].0;
        TreeHop { layer: (is_inside || self.joins_all).then_some(self.layer), ..hop }
    }
}

/// A mesh in which a member sends to a few peers of its pod at a time, and to one peer outside.
pub struct GroupedMesh {
    pods: Vec<Vec<usize>>,
    places: Vec<(usize, usize)>,
    largest_pod: usize,
}

impl GroupedMesh {
    /// How many peers in its pod a member serves at a time.
    pub const PEERS: usize = 8;

    pub fn new(pods: Vec<Vec<usize>>) -> Self {
        let largest_pod = pods.iter().map(Vec::len).max().unwrap_or(0);
        Self { places: places(&pods), pods, largest_pod }
    }
}

impl Trees for GroupedMesh {
    fn specs(&self, _: OwnerOrder) -> Vec<PieceSpec> {
        (0..self.places.len()).map(|owner| PieceSpec { owner, weight: 1, tree: 0 }).collect()
    }

    fn axes(&self, _: OwnerOrder) -> Vec<Axis> {
        let both = |size| rotation(1, size).into_iter().chain(rotation(size, self.places.len()));
        regular_size(&self.pods).into_iter().flat_map(both).collect()
    }

    fn hop(&self, spec: &PieceSpec, member: usize, _: TreeDirection) -> TreeHop {
        let ((own_pod, own_at), (pod, at)) = (self.places[spec.owner], self.places[member]);
        let distance = |from: usize, to: usize, size: usize| (to + size - from % size) % size;
        let within = distance(own_at, at, self.pods[pod].len());
        let (step, lane) = match distance(own_pod, pod, self.pods.len()) {
            0 => (within - 1, (within - 1) % Self::PEERS),
            pods => ((pods - 1) * self.largest_pod + within, Self::PEERS),
        };
        TreeHop { lane: Some(lane as u16), ..TreeHop::new(spec.owner, step) }
    }
}

/// AHC. Each group divides the data evenly among its members. Each interval between two cuts thus
/// has one holder in every group. It is broadcast among these holders first, and then within each
/// group.
pub struct AhcTrees {
    groups: Vec<Vec<usize>>,
    /// For each member: its group, and its index in that group.
    places: Vec<(usize, usize)>,
    /// The least common multiple of the groups' sizes.
    units: u64,
    /// Every group's cuts, ascending from 0 to `units`.
    cuts: Vec<u64>,
}

impl AhcTrees {
    /// `groups` must contain each member once.
    pub fn new(groups: Vec<Vec<usize>>) -> Result<Self, ProgramError> {
        let mut units = 1_u64;
        for group in &groups {
            let size = group.len() as u64;
            units *= size / gcd(units, size);
            if units > limits::GRAIN / groups.len() as u64 {
                return Err(ProgramError::TooFine);
            }
        }
        let sizes = groups.iter().map(|group| group.len() as u64);
        let mut cuts =
            Vec::from_iter(sizes.flat_map(|size| (0..=size).map(move |at| units / size * at)));
        cuts.sort_unstable();
        cuts.dedup();
        Ok(Self { places: places(&groups), groups, units, cuts })
    }

    /// The index, within a group, of the member that holds an interval.
    fn holder(&self, group: usize, interval: usize) -> usize {
        (self.cuts[interval] / (self.units / self.groups[group].len() as u64)) as usize
    }
}

impl Trees for AhcTrees {
    fn specs(&self, _: OwnerOrder) -> Vec<PieceSpec> {
        let specs = self.cuts.windows(2).enumerate().flat_map(|(interval, ends)| {
            self.groups.iter().enumerate().map(move |(index, group)| PieceSpec {
                owner: group[self.holder(index, interval)],
                weight: ends[1] - ends[0],
                tree: interval,
            })
        });
        specs.collect()
    }

    fn axes(&self, _: OwnerOrder) -> Vec<Axis> {
        Vec::from_iter(
            regular_size(&self.groups).and_then(|size| rotation(size, self.places.len())),
        )
    }

    fn hop(&self, spec: &PieceSpec, member: usize, direction: TreeDirection) -> TreeHop {
        let ((group, at), count) = (self.places[member], self.groups.len());
        let (holder, peers) = (self.holder(group, spec.tree), &self.groups[group]);
        if at == holder {
            let hop = Pattern::Nhr.hop(self.places[spec.owner].0, group, count, direction);
            return TreeHop {
                from: self.groups[hop.from][self.holder(hop.from, spec.tree)],
                ..hop
            };
        }
        let hop = Pattern::Nhr.hop(holder, at, peers.len(), direction);
        TreeHop { from: peers[hop.from], step: Pattern::Nhr.steps(count) + hop.step, ..hop }
    }
}
