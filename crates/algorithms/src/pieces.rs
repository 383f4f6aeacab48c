//! Assigns a range of the data to each piece, and turns the pieces' trees into steps.

use std::ops::Range;

use hcclang_ir::{Axis, Interrupt, ProgramError, Symmetry, limits};
use num_integer::gcd;

use crate::error::AlgorithmError;
use crate::orbits::PieceOrbits;
use crate::pattern::{OwnerOrder, TreeDirection, TreeHop};
use crate::trees::{PieceSpec, Trees};

/// A weighted part of the data, and the trees that carry it.
pub type WeightedTrees = (u64, Box<dyn Trees>);

/// Who owns which part of the data.
#[derive(Debug, Clone)]
pub enum Ownership {
    /// Member `i` owns the `i`-th of as many equal slices as there are members.
    Slices,
    /// The trees choose the owners, which keeps transfers contiguous.
    Free,
    /// The same, in an order that shifts can rotate.
    Rotating,
    /// Only these members own pieces.
    Among(Vec<usize>),
    /// All of the data is one piece, owned by this member.
    Whole(usize),
}

/// A range of the data that travels along one tree.
pub struct TreePiece {
    pub units: Range<u64>,
    spec: PieceSpec,
    pub share: usize,
}

impl TreePiece {
    /// The member at the root of its tree.
    pub fn owner(&self) -> usize {
        self.spec.owner
    }
}

/// A piece sent from one member to another. Sorting puts transfers that can be coalesced next to
/// each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PieceTransfer {
    pub to: u32,
    pub from: u32,
    pub layer: Option<u8>,
    pub piece: u32,
    pub stage: u8,
}

/// Pieces that cover the data, each with a tree that reaches every member.
pub struct PieceTrees {
    pub members: usize,
    /// The length of the data.
    pub units: u64,
    /// In the order of the data.
    pub pieces: Vec<TreePiece>,
    /// The members for which transfers are written: all, unless the trees were made symmetric.
    pub orbits: PieceOrbits,
    shares: Vec<WeightedTrees>,
    ownership: Ownership,
}

impl PieceTrees {
    /// All shares must have the same number of pieces and the same total weight.
    pub fn new(
        members: usize,
        shares: Vec<WeightedTrees>,
        ownership: Ownership,
    ) -> Result<Self, ProgramError> {
        let mut pieces = Vec::new();
        for (share, (weight, trees)) in shares.iter().enumerate() {
            let specs = match ownership {
                Ownership::Whole(owner) => vec![PieceSpec { owner, weight: 1, tree: 0 }],
                Ownership::Among(ref owners) => {
                    let specs = trees.specs(OwnerOrder::Every).into_iter();
                    specs.filter(|spec| owners.contains(&spec.owner)).collect()
                }
                Ownership::Slices => trees.specs(OwnerOrder::Every),
                Ownership::Free => trees.specs(OwnerOrder::Free),
                Ownership::Rotating => trees.specs(OwnerOrder::Rotating),
            };
            pieces.extend(specs.into_iter().map(|spec| TreePiece {
                units: 0..0,
                spec: PieceSpec { weight: spec.weight * weight, ..spec },
                share,
            }));
        }
        if let Ownership::Slices = ownership {
            pieces.sort_by_key(TreePiece::owner);
            equalise(&mut pieces, members)?;
        }
        let mut units = 0;
        for piece in &mut pieces {
            piece.units = units..units + piece.spec.weight;
            units = piece.units.end;
        }
        let orbits = PieceOrbits::new(Symmetry::none(members as u32), &pieces);
        Ok(Self { members, units, pieces, orbits, shares, ownership })
    }

    /// The same trees, with transfers only to the representatives of a symmetry. `choose` picks its
    /// axes from all that the trees have. `None` if it has none.
    pub fn symmetric(self, choose: impl FnOnce(&[Axis]) -> &[Axis]) -> Option<Self> {
        let (order, ownership) = match self.ownership {
            Ownership::Slices => (OwnerOrder::Every, Ownership::Slices),
            Ownership::Free | Ownership::Rotating => (OwnerOrder::Rotating, Ownership::Rotating),
            Ownership::Among(_) | Ownership::Whole(_) => return None,
        };
        let axes = self.shares.iter().map(|(_, trees)| trees.axes(order));
        let axes =
            axes.reduce(|all, own| all.into_iter().filter(|it| own.contains(it)).collect())?;
        let symmetry =
            Symmetry::new(self.members as u32, choose(&axes)).ok().filter(|it| it.order() > 1)?;
        let trees = Self::new(self.members, self.shares, ownership).ok()?;
        Some(Self { orbits: PieceOrbits::new(symmetry, &trees.pieces), ..trees })
    }

    /// The hops on the path from a member up to the piece's owner, each with its receiver.
    pub fn branch(
        &self,
        piece: usize,
        member: usize,
        direction: TreeDirection,
    ) -> impl Iterator<Item = (usize, TreeHop)> {
        let first = self.hop(piece, member, direction);
        std::iter::successors(first, move |(_, last)| self.hop(piece, last.from, direction))
    }

    fn hop(&self, piece: usize, to: usize, direction: TreeDirection) -> Option<(usize, TreeHop)> {
        let TreePiece { spec, share, .. } = &self.pieces[piece];
        (to != spec.owner).then(|| (to, self.shares[*share].1.hop(spec, to, direction)))
    }

    /// The steps that run every tree in full, or their transfers to the representatives.
    pub fn all_steps(
        &self,
        direction: TreeDirection,
        interrupt: &Interrupt,
    ) -> Result<Vec<Vec<PieceTransfer>>, AlgorithmError> {
        let members = &Vec::from_iter(self.orbits.representatives());
        let hops = |piece| members.iter().filter_map(move |&it| self.hop(piece, it, direction));
        self.steps(hops, direction, interrupt)
    }

    /// The steps that run only the branch between each owner and `root`.
    pub fn steps_via(
        &self,
        root: usize,
        direction: TreeDirection,
        interrupt: &Interrupt,
    ) -> Result<Vec<Vec<PieceTransfer>>, AlgorithmError> {
        self.steps(|piece| self.branch(piece, root, direction), direction, interrupt)
    }

    fn steps<Hops: Iterator<Item = (usize, TreeHop)>>(
        &self,
        hops: impl Fn(usize) -> Hops,
        direction: TreeDirection,
        interrupt: &Interrupt,
    ) -> Result<Vec<Vec<PieceTransfer>>, AlgorithmError> {
        let mut steps = StepBuckets::default();
        for piece in 0..self.pieces.len() {
            interrupt.poll()?;
            for (member, TreeHop { from, step, layer, stage, .. }) in hops(piece) {
                let (from, to) = if direction == TreeDirection::FromOwner {
                    (from, member)
                } else {
                    (member, from)
                };
                let (from, to, piece) = (from as u32, to as u32, piece as u32);
                let transfer = PieceTransfer { to, from, layer, piece, stage };
                steps.push(step, self.orbits.to_representative(transfer))?;
            }
        }
        let mut steps = steps.finish();
        for step in &mut steps {
            interrupt.poll()?;
            step.sort();
        }
        if direction == TreeDirection::ToOwner {
            steps.reverse();
        }
        Ok(steps)
    }
}

/// Scales the weights so that all owners have the same total. `pieces` must be sorted by owner.
fn equalise(pieces: &mut [TreePiece], members: usize) -> Result<(), ProgramError> {
    let same_owner = |a: &TreePiece, b: &TreePiece| a.owner() == b.owner();
    let total = |owned: &[TreePiece]| owned.iter().map(|piece| piece.spec.weight).sum::<u64>();
    let slice = pieces.chunk_by(same_owner).map(total).try_fold(1_u64, |slice, total| {
        slice
            .checked_mul(total / gcd(slice, total))
            .filter(|&slice| slice <= limits::GRAIN / members as u64)
    });
    let slice = slice.ok_or(ProgramError::TooFine)?;
    for owned in pieces.chunk_by_mut(same_owner) {
        let scale = slice / total(owned);
        owned.iter_mut().for_each(|piece| piece.spec.weight *= scale);
    }
    Ok(())
}

/// Sorts transfers into their steps. Fails as soon as there are more than a Program can hold.
pub struct StepBuckets<T> {
    steps: Vec<Vec<T>>,
    transfers: usize,
}

impl<T> Default for StepBuckets<T> {
    fn default() -> Self {
        Self { steps: Vec::new(), transfers: 0 }
    }
}

impl<T> StepBuckets<T> {
    pub fn push(&mut self, step: usize, transfer: T) -> Result<(), AlgorithmError> {
        self.transfers += 1;
        AlgorithmError::check_operation_count(self.transfers)?;
        if self.steps.len() <= step {
            self.steps.resize_with(step + 1, Vec::new);
        }
        self.steps[step].push(transfer);
        Ok(())
    }

    /// The steps that are not empty.
    pub fn finish(mut self) -> Vec<Vec<T>> {
        self.steps.retain(|step| !step.is_empty());
        self.steps
    }
}
