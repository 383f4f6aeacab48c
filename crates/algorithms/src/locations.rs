//! Tracks where each member holds each piece.
//!
//! A piece is read from the input until it is first written. From then on it is at its *home*: in
//! the output if the output contains that piece, else in an input that may be overwritten, else in
//! scratch. So no initial copy is needed.

use std::ops::Range;

use hcclang_ir::{Chunk, Program, ProgramError, Rank, Slices};

use crate::pieces::PieceTrees;

/// A member's buffers. Each holds all of the data, or the member's own slice of it.
#[derive(Debug, Clone, Copy)]
pub struct MemberBuffers {
    pub rank: Rank,
    pub input: Option<Chunk>,
    pub output: Option<Chunk>,
    pub overwrite_input: bool,
}

/// A chunk that holds a range of the data.
pub struct ChunkView {
    units: Range<u64>,
    slices: Slices,
}

impl ChunkView {
    pub fn new(chunk: Chunk, units: Range<u64>) -> Result<Self, ProgramError> {
        Ok(Self { slices: chunk.split(units.end - units.start)?, units })
    }

    /// The chunk that holds these units, if they are in range.
    pub fn get(&self, units: &Range<u64>) -> Option<Chunk> {
        let start = units.start.checked_sub(self.units.start)?;
        self.slices.join(start..units.end - self.units.start)
    }
}

struct MemberViews {
    buffers: MemberBuffers,
    input: Option<ChunkView>,
    output: Option<ChunkView>,
    scratch: Option<ChunkView>,
}

/// The current location of every piece on every member.
pub struct PieceLocations<'a> {
    piece_trees: &'a PieceTrees,
    members: Vec<MemberViews>,
    /// A chunk as large as the data.
    whole: Chunk,
    /// For each piece and representative: whether the piece has been written to its home.
    written: Vec<bool>,
    /// Each representative's scratch, paired with that of every other member of its orbit.
    pub scratch_images: Vec<[Chunk; 2]>,
}

impl<'a> PieceLocations<'a> {
    /// `sliced` says, for the inputs and for the outputs, whether each holds only its member's
    /// slice.
    pub fn new(
        piece_trees: &'a PieceTrees,
        buffers: &[MemberBuffers],
        sliced: [bool; 2],
    ) -> Result<Self, ProgramError> {
        let slice = piece_trees.units / piece_trees.members as u64;
        let members = (0..).zip(buffers).map(|(index, &buffers)| {
            let view = |chunk: Option<Chunk>, sliced| {
                let units =
                    if sliced { index * slice..(index + 1) * slice } else { 0..piece_trees.units };
                chunk.map(|chunk| ChunkView::new(chunk, units)).transpose()
            };
            let (input, output) =
                (view(buffers.input, sliced[0])?, view(buffers.output, sliced[1])?);
            Ok(MemberViews { buffers, input, output, scratch: None })
        });
        let whole =
            buffers.iter().find_map(|member| if sliced[0] { member.output } else { member.input });
        Ok(Self {
            piece_trees,
            members: members.collect::<Result<_, ProgramError>>()?,
            whole: whole.expect("some member has a buffer for all of the data"),
            written: vec![false; piece_trees.pieces.len() * piece_trees.orbits.count()],
            scratch_images: Vec::new(),
        })
    }

    pub fn rank(&self, member: usize) -> Rank {
        self.members[member].buffers.rank
    }

    pub fn is_written(&self, member: usize, piece: usize) -> bool {
        self.written[self.piece_trees.orbits.index(member, piece)]
    }

    /// The piece in the member's input, if the input contains it.
    pub fn input(&self, member: usize, piece: usize) -> Option<Chunk> {
        self.members[member].input.as_ref()?.get(&self.piece_trees.pieces[piece].units)
    }

    /// The piece in the member's output, if the output contains it.
    pub fn output(&self, member: usize, piece: usize) -> Option<Chunk> {
        self.members[member].output.as_ref()?.get(&self.piece_trees.pieces[piece].units)
    }

    /// The chunk with the member's current value of a piece. The member must have the piece.
    pub fn read(&self, member: usize, piece: usize) -> Chunk {
        let chunk = if self.is_written(member, piece) {
            self.home(member, piece)
        } else {
            self.input(member, piece)
        };
        chunk.expect("a tree reaches a member before it leaves it")
    }

    /// Returns the home of a piece, and records that the caller writes it.
    pub fn home_for_write(
        &mut self,
        program: &mut Program,
        member: usize,
        piece: usize,
    ) -> Result<Chunk, ProgramError> {
        self.written[self.piece_trees.orbits.index(member, piece)] = true;
        if let Some(home) = self.home(member, piece) {
            return Ok(home);
        }
        // With one scratch chunk for all pieces, adjacent transfers can be coalesced. The compiler
        // allocates only the parts that are used.
        let own = program.scratch(self.rank(member), self.whole)?;
        let view = |chunk| ChunkView::new(chunk, 0..self.piece_trees.units).map(Some);
        self.members[member].scratch = view(own)?;
        for other in self.piece_trees.orbits.images(member) {
            let image = program.scratch(self.rank(other), self.whole)?;
            self.members[other].scratch = view(image)?;
            self.scratch_images.push([own, image]);
        }
        self.home_for_write(program, member, piece)
    }

    fn home(&self, member: usize, piece: usize) -> Option<Chunk> {
        let MemberViews { buffers, input, output, scratch } = &self.members[member];
        let input = input.as_ref().filter(|_| buffers.overwrite_input);
        let mut views = [output.as_ref(), input, scratch.as_ref()].into_iter().flatten();
        views.find_map(|view| view.get(&self.piece_trees.pieces[piece].units))
    }
}
