//! Random SymmetricPrograms, with a model of what every rank holds when they run in written order.
//!
//! A Program first moves rigid chunks about at random. It may then be finished, by completing each
//! output from whatever partial results exist. Other crates' tests include this file by its path.

use fastrand::Rng;
use hcclang_ir::{
    Axis, BufferId, BufferMotion, Chunk, Collective, CollectiveKind, Initiator, OpControl, OpKind,
    Program, Rank, Side, SliceRotation, Source, SourceId, Stripe, SymmetricProgram, Symmetry,
};

/// The digits of a rank's number, lowest first.
const SHAPES: [&[u32]; 12] = [
    &[2],
    &[3],
    &[4],
    &[5],
    &[8],
    &[2, 2],
    &[2, 3],
    &[3, 2],
    &[4, 2],
    &[2, 4],
    &[2, 2, 2],
    &[3, 3],
];
/// The scratch chunks that every rank has. In place, the first keeps a copy of the input.
const SCRATCH: u32 = 3;

/// One unit of one input block, summed over a set of ranks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Sum {
    block: u32,
    unit: u64,
    ranks: u32,
}

/// Where a chunk starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Spot {
    rank: Rank,
    buffer: BufferId,
    at: u64,
}

#[derive(Debug, Clone, Copy)]
struct Move {
    kind: OpKind,
    src: Spot,
    dst: Spot,
    size: u64,
}

pub struct SymmetricWriter {
    rng: Rng,
    pub program: SymmetricProgram,
    /// Whether operations may name a layer, so that a pair of ranks may use two. It starts false.
    pub names_layers: bool,
    motion: BufferMotion,
    /// By rank and buffer, as are the cells. A cell is `None` if it is undefined or junk.
    wholes: Vec<Vec<Option<Chunk>>>,
    cells: Vec<Vec<Vec<Option<Sum>>>>,
}

fn symmetry(rng: &mut Rng, digits: &[u32]) -> Symmetry {
    let (mut stride, mut axes, certain) = (1, Vec::new(), rng.usize(..digits.len()));
    for (index, &length) in digits.iter().enumerate() {
        axes.extend((index == certain || rng.u8(..4) > 0).then_some(Axis { stride, length }));
        stride *= length;
    }
    Symmetry::new(stride, &axes).unwrap()
}

fn rotation(rng: &mut Rng, symmetry: &Symmetry) -> SliceRotation {
    let (mut parts, mut stripes) = (0, Vec::new());
    for _ in 0..*rng.choice(&[0, 1, 1, 1, 2]).unwrap() {
        let axes = symmetry.axes();
        let mut order = Vec::from_iter((0..axes.len()).filter(|_| rng.u8(..6) > 0));
        rng.shuffle(&mut order);
        let (mut strides, mut reversed) = (vec![0; axes.len()], 0);
        let mut width = 1 + u64::from(rng.u8(..4) == 0);
        for axis in order {
            strides[axis] = width;
            width *= u64::from(axes[axis].length);
            reversed |= u32::from(axes[axis].length.is_power_of_two() && rng.bool()) << axis;
        }
        let start = parts + u64::from(rng.u8(..6) == 0);
        parts = start + width * (1 + u64::from(width < 6 && rng.u8(..4) == 0));
        stripes.push(Stripe { start, end: parts, strides: strides.into(), reversed });
    }
    SliceRotation { parts: if stripes.is_empty() { rng.u64(1..4) } else { parts }, stripes }
}

impl SymmetricWriter {
    /// On 2 to 9 ranks.
    pub fn new(seed: u64) -> Self {
        Self::with_digits(seed, SHAPES[seed as usize % SHAPES.len()])
    }

    /// On as many ranks as the digits number, which is at most 32. Some of the digits are axes.
    pub fn with_digits(seed: u64, digits: &[u32]) -> Self {
        use CollectiveKind::{All2All, AllGather, AllReduce, ReduceScatter};
        let mut rng = Rng::with_seed(seed);
        let symmetry = symmetry(&mut rng, digits);
        let (ranks, slices) = (symmetry.ranks(), rotation(&mut rng, &symmetry));
        let kind = rng.choice([AllReduce, AllReduce, AllGather, ReduceScatter, All2All]).unwrap();
        let collective = Collective::new(kind, ranks, 0, rng.bool()).unwrap();
        let grain = slices.parts;
        let motion = BufferMotion::new(&collective, symmetry.clone(), slices.clone(), grain);
        let mut base = Program::new("random", collective.clone());
        base.add_source(Source { file: "random.py".to_owned(), line: 1, step: None });
        let program = SymmetricProgram::new(base, symmetry.clone(), slices);
        let (wholes, cells) = Default::default();
        let mut writer = Self { rng, program, names_layers: false, motion, wholes, cells };

        let larger = if kind == AllGather { Side::Output } else { Side::Input };
        for rank in 0..ranks {
            let base = &mut writer.program.base;
            let user = |&side: &Side| {
                (collective.buffer_blocks(rank, side) > 0).then(|| base.buffer(rank, side).unwrap())
            };
            let mut wholes = Vec::from_iter(Side::ALL.iter().map(user));
            let like = base.buffer(rank, larger).unwrap();
            wholes.extend((0..SCRATCH).map(|_| base.scratch(rank, like).ok()));
            let size = |index: usize| match Side::ALL.get(index) {
                Some(&side) => collective.buffer_blocks(rank, side),
                None => collective.blocks(rank, larger),
            };
            let empty = |index| vec![None; size(index) as usize * grain as usize];
            writer.cells.push((0..wholes.len()).map(empty).collect());
            writer.wholes.push(wholes);
            let representative = symmetry.representative(symmetry.locate(rank).0);
            for index in 2..2 + SCRATCH as usize {
                let [original, image] =
                    [representative, rank].map(|rank| writer.wholes[rank as usize][index].unwrap());
                writer.program.share_scratch(original, image);
            }
            let (input, size) = writer.home(rank, Side::Input);
            for (at, cell) in (0..).zip(writer.cells_mut(input, size)) {
                *cell =
                    Some(Sum { block: (at / grain) as u32, unit: at % grain, ranks: 1 << rank });
            }
        }
        for orbit in (0..symmetry.orbits()).filter(|_| collective.in_place()) {
            let (src, size) = writer.home(symmetry.representative(orbit), Side::Input);
            let dst = Spot { buffer: BufferId::slot(0), ..src };
            writer.apply(&[Move { kind: OpKind::Copy, src, dst, size }]);
        }
        writer
    }

    /// A Program that is right.
    pub fn finished(mut self, steps: usize) -> Self {
        self.wander(steps);
        self.finish();
        assert!(self.is_right());
        self
    }

    fn collective(&self) -> &Collective {
        self.program.base.collective()
    }

    /// Where a rank's input or output starts, and its size.
    fn home(&self, rank: Rank, side: Side) -> (Spot, u64) {
        let ((buffer, first), grain) = (self.collective().home(rank, side), self.motion.grain);
        let size = u64::from(self.collective().blocks(rank, side)) * grain;
        (Spot { rank, buffer, at: u64::from(first) * grain }, size)
    }

    fn length(&self, buffer: BufferId) -> u64 {
        self.cells[0][buffer.index()].len() as u64
    }

    fn cells(&self, Spot { rank, buffer, at }: Spot, size: u64) -> &[Option<Sum>] {
        &self.cells[rank as usize][buffer.index()][at as usize..(at + size) as usize]
    }

    fn cells_mut(&mut self, Spot { rank, buffer, at }: Spot, size: u64) -> &mut [Option<Sum>] {
        &mut self.cells[rank as usize][buffer.index()][at as usize..(at + size) as usize]
    }

    fn chunk(&self, Spot { rank, buffer, at }: Spot, size: u64) -> Chunk {
        let whole = self.wholes[rank as usize][buffer.index()].unwrap();
        whole.split(self.length(buffer)).unwrap().join(at..at + size).unwrap()
    }

    fn is_rigid(&self, Spot { buffer, at, .. }: Spot, size: u64) -> bool {
        at + size <= self.length(buffer) && self.motion.is_rigid(buffer, at..at + size)
    }

    fn is_writable(&self, buffer: BufferId) -> bool {
        buffer != if self.collective().in_place() { BufferId::slot(0) } else { BufferId::INPUT }
    }

    fn buffers(&self) -> Vec<BufferId> {
        let all = [BufferId::INPUT, BufferId::OUTPUT].into_iter();
        all.chain((0..SCRATCH).map(BufferId::slot)).filter(|&it| self.length(it) > 0).collect()
    }

    fn images(&self, it: Move) -> Vec<Move> {
        let symmetry = &self.program.symmetry;
        let image = |shift| {
            let [src, dst] = [it.src, it.dst].map(|Spot { rank, buffer, at }| Spot {
                rank: symmetry.apply(shift, rank),
                buffer,
                at: self.motion.chunk(shift, buffer, at, it.size),
            });
            Move { src, dst, ..it }
        };
        symmetry.shifts().map(image).collect()
    }

    fn control(&mut self) -> OpControl {
        OpControl {
            by: [Initiator::Src, Initiator::Dst].get(self.rng.usize(..6)).copied(),
            layer: Some(self.rng.u8(..24)).filter(|&layer| layer < 2 && self.names_layers),
            lane: Some(self.rng.u16(..24)).filter(|&lane| lane < 3),
        }
    }

    /// Adds moves that happen together, leaving out those whose writes would conflict.
    fn apply(&mut self, moves: &[Move]) {
        let (mut kept, mut images) = (Vec::new(), Vec::<Move>::new());
        for &it in moves.iter().filter(|it| (it.kind, it.src) != (OpKind::Copy, it.dst)) {
            let conflicts = |other: &Move| {
                (it.dst.rank, it.dst.buffer) == (other.dst.rank, other.dst.buffer)
                    && it.dst.at < other.dst.at + other.size
                    && other.dst.at < it.dst.at + it.size
                    && [it.kind, other.kind].contains(&OpKind::Copy)
            };
            if !images.iter().any(conflicts) {
                kept.push(it);
                images.extend(self.images(it));
            }
        }
        let read = Vec::from_iter(images.iter().map(|it| self.cells(it.src, it.size).to_vec()));
        for (it, read) in images.into_iter().zip(read) {
            for (cell, read) in self.cells_mut(it.dst, it.size).iter_mut().zip(read) {
                *cell = if it.kind == OpKind::Copy { read } else { combined(*cell, read) };
            }
        }

        if self.rng.u8(..24) == 0 {
            self.program.base.end_stage().unwrap();
        }
        // Any image may stand for them all.
        let written = |writer: &mut Self, it: Move| {
            let it = writer.rng.clone().choice(writer.images(it)).unwrap();
            (writer.chunk(it.src, it.size), writer.chunk(it.dst, it.size))
        };
        if let [it] = kept[..]
            && self.rng.u8(..4) == 0
        {
            // Through scratch that each image has to itself.
            let ((src, dst), rank) = (written(self, it), self.rng.u32(..self.cells.len() as u32));
            let (first, second, base) = (self.control(), self.control(), &mut self.program.base);
            let relay = base.scratch(rank, src).unwrap();
            base.push(OpKind::Copy, src, relay, first, SourceId(0)).unwrap();
            return base.push(it.kind, relay, dst, second, SourceId(0)).unwrap();
        }
        self.program.base.begin_group().unwrap();
        let mut control = self.control();
        for it in kept {
            if self.rng.u8(..8) == 0 {
                control = self.control();
            }
            let (src, dst) = written(self, it);
            self.program.base.push(it.kind, src, dst, control, SourceId(0)).unwrap();
        }
        self.program.base.end_group();
    }

    /// Mostly one at the same fraction as `near`, as most data stays at its own.
    fn spot(&mut self, size: u64, near: Option<u64>) -> Option<Spot> {
        let buffers = self.buffers();
        let (buffer, grain) = (self.rng.choice(buffers)?, self.motion.grain);
        let mut at = self.rng.u64(..self.length(buffer).div_ceil(size)) * size;
        if let Some(near) = near.filter(|_| self.rng.u8(..12) > 0) {
            at = at - at % grain + near % grain;
        } else if self.rng.bool() {
            at = self.rng.u64(..self.length(buffer));
        }
        let spot = Spot { rank: self.rng.u32(..self.cells.len() as u32), buffer, at };
        self.is_rigid(spot, size).then_some(spot)
    }

    fn size(&mut self) -> u64 {
        let grain = self.motion.grain;
        match self.rng.u8(..4) {
            0 => 1,
            1 => self.rng.u64(1..=grain),
            2 => grain,
            _ => grain * self.rng.u64(1..=self.cells.len() as u64),
        }
    }

    fn random_move(&mut self) -> Option<Move> {
        let size = self.size();
        let src = self.spot(size, None)?;
        let dst = self.spot(size, Some(src.at)).filter(|dst| self.is_writable(dst.buffer))?;
        let (from, to) = (self.cells(src, 1)[0], self.cells(dst, 1)[0]);
        // Mostly sense, with some junk among it.
        let kind = match self.rng.u8(..24) {
            0 => OpKind::Reduce,
            1 => OpKind::Copy,
            _ if combined(from, to).is_some() => OpKind::Reduce,
            2..12 if from.is_some() => OpKind::Copy,
            _ => return None,
        };
        Some(Move { kind, src, dst, size })
    }

    pub fn wander(&mut self, steps: usize) {
        for _ in 0..steps {
            let together = if self.rng.u8(..4) == 0 { self.rng.usize(2..6) } else { 1 };
            let tries = 0..together * 30;
            let mut moves = Vec::from_iter(tries.filter_map(|_| self.random_move()).take(together));
            match (self.rng.u8(..8), moves.first().copied()) {
                (0, Some(it)) if self.is_writable(it.src.buffer) => {
                    moves.push(Move { src: it.dst, dst: it.src, ..it });
                }
                // The same move in pieces, together or one by one.
                (1 | 2, Some(it)) => {
                    let size = if it.size > self.motion.grain { self.motion.grain } else { 1 };
                    let on = |spot: Spot, by: u64| Spot { at: spot.at + by * size, ..spot };
                    let piece = |by| Move { src: on(it.src, by), dst: on(it.dst, by), size, ..it };
                    moves = (0..it.size / size).map(piece).collect();
                    if self.rng.u8(..3) == 0 {
                        moves.drain(..).for_each(|piece| self.apply(&[piece]));
                    }
                }
                _ => {}
            }
            self.apply(&moves);
        }
    }

    /// What a rank's output must hold.
    fn wanted(&self, rank: Rank) -> Vec<Sum> {
        let blocks = (0..self.collective().blocks(rank, Side::Output)).flat_map(|index| {
            let all = self.collective().contributions(rank, index);
            let ranks = all.iter().map(|block| 1 << block.rank).sum();
            let block = all.iter().next().unwrap().index;
            (0..self.motion.grain).map(move |unit| Sum { block, unit, ranks })
        });
        blocks.collect()
    }

    pub fn is_right(&self) -> bool {
        (0..self.cells.len() as Rank).all(|rank| {
            let (output, size) = self.home(rank, Side::Output);
            self.cells(output, size).iter().copied().eq(self.wanted(rank).into_iter().map(Some))
        })
    }

    /// Makes the Program right.
    pub fn finish(&mut self) {
        self.finish_from(&self.buffers());
        // Turning slices that were moved to another fraction hold other data on other ranks.
        if !self.is_right() {
            let mut untouched = self.buffers();
            untouched.retain(|&buffer| !self.is_writable(buffer));
            self.finish_from(&untouched);
        }
    }

    /// Completes the representatives' outputs, by large chunks where that is possible.
    fn finish_from(&mut self, buffers: &[BufferId]) {
        for orbit in 0..self.program.symmetry.orbits() {
            let rank = self.program.symmetry.representative(orbit);
            let ((output, length), wanted) = (self.home(rank, Side::Output), self.wanted(rank));
            let mut at = 0;
            while at < length {
                let dst = Spot { at: output.at + at, ..output };
                let mut sizes = Vec::from_iter((0..4).map(|_| self.size()).chain([1]));
                sizes.retain(|&size| at + size <= length && self.is_rigid(dst, size));
                sizes.sort_unstable_by(|a, b| b.cmp(a));
                let part = |size: u64| &wanted[at as usize..(at + size) as usize];
                at += sizes
                    .into_iter()
                    .find(|&size| self.complete(dst, part(size), buffers))
                    .unwrap();
            }
        }
    }

    /// Gathers the sums in `dst`. Returns false if no rigid chunks hold their terms.
    fn complete(&mut self, dst: Spot, wanted: &[Sum], buffers: &[BufferId]) -> bool {
        let (mut missing, mut kind, size) = (wanted.to_vec(), OpKind::Copy, wanted.len() as u64);
        while missing.iter().any(|sum| sum.ranks != 0) {
            let mut found = Vec::new();
            for (rank, buffer) in (0..self.cells.len() as Rank)
                .flat_map(|rank| buffers.iter().map(move |&buffer| (rank, buffer)))
            {
                let helps = |(cell, sum): (&Option<Sum>, &Sum)| {
                    cell.is_some_and(|it| it == Sum { ranks: it.ranks & sum.ranks, ..*sum })
                };
                let starts = 0..(self.length(buffer) + 1).saturating_sub(size);
                found.extend(starts.map(|at| Spot { rank, buffer, at }).filter(|&spot| {
                    self.cells(spot, size).iter().zip(&missing).all(helps)
                        && self.is_rigid(spot, size)
                }));
            }
            // Whatever has been through the most, so that the wandering counts.
            self.rng.shuffle(&mut found);
            let worth = |&spot: &Spot| {
                (self.cells(spot, 1)[0].unwrap().ranks.count_ones(), self.is_writable(spot.buffer))
            };
            let Some(src) = found.into_iter().max_by_key(worth) else { return false };
            for (sum, cell) in missing.iter_mut().zip(self.cells(src, size)) {
                sum.ranks &= !cell.unwrap().ranks;
            }
            self.apply(&[Move { kind, src, dst, size }]);
            kind = OpKind::Reduce;
        }
        true
    }
}

fn combined(a: Option<Sum>, b: Option<Sum>) -> Option<Sum> {
    let (a, b) = (a?, b?);
    let fits = (a.block, a.unit) == (b.block, b.unit) && a.ranks & b.ranks == 0;
    fits.then_some(Sum { ranks: a.ranks | b.ranks, ..a })
}
