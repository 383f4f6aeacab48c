//! The flat patterns: the tree along which a piece is broadcast from its owner within one group.

use hcclang_ir::Axis;

/// Which members own pieces, and in which order the pieces lie.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OwnerOrder {
    /// Every member, in turn.
    Every,
    /// The pattern chooses, so that pieces which travel together are adjacent.
    Free,
    /// The same, as far as shifts can still rotate the pieces with their owners.
    Rotating,
}

/// The direction in which data runs through a tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TreeDirection {
    /// From the owner, as in an AllGather.
    FromOwner,
    /// To the owner, as in a ReduceScatter: the hops run backwards, last step first.
    ToOwner,
}

/// The tree edge over which a member receives a piece.
#[derive(Debug, Clone, Copy)]
pub struct TreeHop {
    /// The sender, which owns the piece or received it in an earlier step.
    pub from: usize,
    /// Counted from 0.
    pub step: usize,
    /// The net layer. `None` is the lowest layer that connects the two members.
    pub layer: Option<u8>,
    /// A member finishes its hops of one stage before it starts those of the next.
    pub stage: u8,
    /// In an All2All, a sender's hops in one lane run one after another.
    pub lane: Option<u16>,
}

impl TreeHop {
    pub fn new(from: usize, step: usize) -> Self {
        Self { from, step, layer: None, stage: 0, lane: None }
    }
}

/// A tree for each owner in a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Mesh,
    /// A mesh whose senders take turns to send to an owner. The number is the first turn.
    Rotated(usize),
    Pairwise,
    Ring,
    /// A ring in which every member sends to the previous one.
    RingBackwards,
    Nhr,
    Nb,
    Rhd,
    /// The branches that meet at any one member form a binomial tree of consecutive members.
    Binomial,
}

impl Pattern {
    /// An upper bound on the number of steps.
    pub fn steps(self, size: usize) -> usize {
        match self {
            Self::Mesh => 1,
            Self::Rotated(_) | Self::Pairwise | Self::Ring | Self::RingBackwards => size - 1,
            Self::Nhr | Self::Nb | Self::Binomial => size.next_power_of_two().ilog2() as usize,
            Self::Rhd => size.ilog2() as usize + 2,
        }
    }

    /// The members that own pieces, in the order of their pieces.
    pub fn owners(self, size: usize, order: OwnerOrder) -> Vec<usize> {
        let mut owners = Vec::from_iter(0..size);
        match (self, order) {
            (_, OwnerOrder::Every) => {}
            (Self::Rhd, _) => owners.retain(|&member| !RhdGroup::new(size).is_folded(member)),
            // A message holds the pieces of owners with the same low bits, so these are adjacent.
            (Self::Nhr, OwnerOrder::Free) => owners.sort_by_key(|member| member.reverse_bits()),
            (Self::Nhr, OwnerOrder::Rotating) => NhrSlices::new(size).sort(&mut owners),
            _ => {}
        }
        owners
    }

    /// The rotations of a group that take each tree to another, and keep the order of the owners.
    pub fn axes(self, size: usize, order: OwnerOrder) -> Vec<Axis> {
        let every = |stride: usize| Axis { stride: stride as u32, length: (size / stride) as u32 };
        let axes = match (self, order) {
            // Rotating a digit of two steps flips one bit, which keeps the corners of a hypercube.
            (Self::Rhd, _) if size.is_power_of_two() => {
                (0..size.ilog2()).map(|bit| Axis { stride: 1 << bit, length: 2 }).collect()
            }
            (Self::Rhd, _) => Vec::new(),
            (Self::Nhr, OwnerOrder::Rotating) => vec![every(NhrSlices::new(size).stride)],
            _ => vec![every(1)],
        };
        axes.into_iter().filter(|axis| axis.length > 1).collect()
    }

    /// How `member` receives the piece of `owner`. The two must differ.
    pub fn hop(
        self,
        owner: usize,
        member: usize,
        size: usize,
        direction: TreeDirection,
    ) -> TreeHop {
        // These patterns send to higher ranks in both directions, so one direction uses the mirror
        // image of the trees.
        let mirrored = matches!(
            (self, direction),
            (Self::Ring | Self::Nb, TreeDirection::ToOwner)
                | (Self::RingBackwards, TreeDirection::FromOwner)
                | (Self::Binomial, _)
        );
        let around = |distance| if mirrored { owner + size - distance } else { owner + distance };
        let distance = if mirrored { owner + size - member } else { member + size - owner } % size;
        let last = || self.steps(size) - 1;
        let (stride, step) = match (self, direction) {
            (Self::Mesh, _) | (Self::Rotated(_), TreeDirection::FromOwner) => (distance, 0),
            (Self::Rotated(turns), TreeDirection::ToOwner) => {
                (distance, last() - (distance - 1 + size - 1 - turns) % (size - 1))
            }
            (Self::Pairwise, _) => (distance, distance - 1),
            (Self::Ring | Self::RingBackwards, _) => (1, distance - 1),
            (Self::Nhr, _) | (Self::Nb, TreeDirection::ToOwner) => {
                let lowest = distance.trailing_zeros() as usize;
                (1 << lowest, last() - lowest)
            }
            (Self::Nb, TreeDirection::FromOwner) | (Self::Binomial, _) => {
                let highest = distance.ilog2() as usize;
                (1 << highest, highest)
            }
            (Self::Rhd, _) => return RhdGroup::new(size).hop(owner, member),
        };
        TreeHop::new(around(distance - stride) % size, step)
    }
}

/// An order of NHR's slices in which the early steps are contiguous, and that shifts can rotate.
///
/// Those steps send the slices of all owners with the same low bits. Unless the size is a power of
/// two, only shifts by multiples of `stride` keep such an order.
struct NhrSlices {
    stride: usize,
    /// The owners are sorted by their remainders modulo this power of two.
    classes: usize,
}

impl NhrSlices {
    /// A larger stride would give more representatives than the fewer transfers are worth.
    const MAX_STRIDE: usize = 16;

    fn new(size: usize) -> Self {
        let even = 1 << size.trailing_zeros();
        match (size / even, even.min(Self::MAX_STRIDE)) {
            (odd, classes) if odd < classes => Self { stride: odd, classes: even },
            (_, classes) => Self { stride: classes, classes },
        }
    }

    fn sort(&self, owners: &mut [usize]) {
        let &Self { stride, classes } = self;
        // An odd stride leads from class to class. They are numbered so that each step adds one.
        let inverse = (1..classes).find(|factor| factor * stride % classes == 1).unwrap_or(1);
        owners.sort_by_key(|owner| ((owner * inverse % classes).reverse_bits(), owner % stride));
    }
}

/// A group as RHD sees it: a hypercube, in which each of the first `pairs` corners stands for two
/// adjacent members.
struct RhdGroup {
    dimensions: usize,
    pairs: usize,
}

impl RhdGroup {
    fn new(size: usize) -> Self {
        let dimensions = size.ilog2() as usize;
        Self { dimensions, pairs: size - (1 << dimensions) }
    }

    /// Whether the member is the second of a pair, and so leaves the work to the first.
    fn is_folded(&self, member: usize) -> bool {
        member < 2 * self.pairs && member % 2 == 1
    }

    fn corner(&self, member: usize) -> usize {
        if member < 2 * self.pairs { member / 2 } else { member - self.pairs }
    }

    fn hop(&self, owner: usize, member: usize) -> TreeHop {
        let corner = self.corner(member);
        let (from, step) = match (corner ^ self.corner(owner)).checked_ilog2() {
            _ if self.is_folded(member) => (member - 1, self.dimensions + 1),
            None => (owner, 0),
            Some(dimension) => {
                let partner = corner ^ (1 << dimension);
                (partner + partner.min(self.pairs), dimension as usize + 1)
            }
        };
        TreeHop::new(from, step)
    }
}
