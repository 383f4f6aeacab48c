//! Writes symmetric Plans by hand, with far more signals than they need.

use fastrand::Rng;
use hcclang_ir::{
    Action, Axis, BufferId, BufferShape, Collective, CollectiveKind, Counts, Flag, FlagKind,
    Origin, Piece, Place, Plan, Rank, RankPlan, Side, SliceRotation, Slot, SlotKind, SlotRotation,
    Source, Step, Stripe, SymmetricPlan, Symmetry, Target, Transfer,
};

/// What to write. The ranks are numbered by digits, and the algorithm takes one digit at a time.
#[derive(Debug, Clone)]
pub struct Recipe {
    pub kind: CollectiveKind,
    pub in_place: bool,
    pub target: Target,
    pub counts: Counts,
    /// Ascending.
    pub digits: Vec<Digit>,
    /// Whether the sums are kept in a slot that turns, and not in a user's buffer.
    pub in_scratch: bool,
    /// If not 0, data lands in one of so many slots first, which are taken in turn.
    pub landing: u32,
    /// So many flags are taken in turn between two ranks.
    pub flags: u32,
    /// Whether a rank waits for its peer before each transfer, and not only before the first.
    pub handshakes: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Digit {
    pub axis: Axis,
    /// Whether the Plan declares it.
    pub declared: bool,
    pub pattern: Pattern,
    pub layer: Option<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Ring,
    Direct,
    /// NHR on slices in bit-reversed order: for an AllReduce, and a power of two.
    Halving,
}

impl Digit {
    /// The rank that is so many steps on.
    fn step(self, rank: Rank, steps: u32) -> Rank {
        let Axis { stride, length } = self.axis;
        rank - self.axis.digit(rank) * stride + (self.axis.digit(rank) + steps) % length * stride
    }

    /// Where the data that a rank owns starts, as far as this digit says.
    fn position(self, rank: Rank) -> u32 {
        let digit = self.axis.digit(rank);
        self.axis.stride
            * match self.pattern {
                Pattern::Halving => digit.reverse_bits() >> (32 - self.axis.length.ilog2()),
                _ => digit,
            }
    }
}

impl Recipe {
    pub fn new(kind: CollectiveKind, digits: &[(u32, Pattern)]) -> Self {
        let mut stride = 1;
        let digit = |&(length, pattern): &(u32, Pattern)| {
            stride *= length;
            let axis = Axis { stride: stride / length, length };
            Digit { axis, declared: true, pattern, layer: None }
        };
        Self {
            kind,
            in_place: true,
            target: Target::GENERIC,
            counts: Counts::Any,
            digits: digits.iter().map(digit).collect(),
            in_scratch: false,
            landing: 0,
            flags: u32::MAX,
            handshakes: true,
        }
    }

    pub fn random(rng: &mut Rng) -> Self {
        use CollectiveKind::{All2All, AllGather, AllReduce, ReduceScatter};
        let kind = [AllReduce, AllReduce, AllGather, ReduceScatter, All2All][rng.usize(..5)];
        let shapes: [&[u32]; 12] = [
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
            &[3, 3],
            &[2, 2, 2],
        ];
        let digits = Vec::from_iter(shapes[rng.usize(..12)].iter().map(|&length| {
            let patterns = if kind == AllReduce && length.is_power_of_two() { 3 } else { 2 };
            (length, [Pattern::Ring, Pattern::Direct, Pattern::Halving][rng.usize(..patterns)])
        }));
        let mut recipe = Self::new(kind, &digits);
        let kept = rng.usize(..digits.len());
        for (nth, digit) in recipe.digits.iter_mut().enumerate() {
            digit.declared = nth == kept || rng.bool();
        }
        recipe.target = [Target::GENERIC, Target::AICPU, Target::CPU_WINDOW][rng.usize(..3)];
        let is_aicpu = recipe.target == Target::AICPU;
        recipe.counts = if rng.u8(..4) == 0 { Counts::Multiples } else { Counts::Any };
        // A flat slot does not turn, so it cannot keep the sums of a ReduceScatter.
        let needs_input = kind == ReduceScatter && recipe.counts != Counts::Any;
        recipe.in_place = kind != All2All && (needs_input || rng.bool());
        recipe.in_scratch = recipe.counts == Counts::Any && rng.bool();
        recipe.landing = rng.u32(u32::from(is_aicpu && !recipe.in_scratch)..4);
        recipe.flags = if is_aicpu { 2 } else { [2, 4, u32::MAX][rng.usize(..3)] };
        recipe
    }

    pub fn ranks(&self) -> u32 {
        self.digits.iter().map(|digit| digit.axis.length).product()
    }

    /// `rng` varies who acts and on which queue. Without it, all is pushed from the first.
    pub fn build(&self, rng: Option<&mut Rng>) -> SymmetricPlan {
        let mut writer = Writer::new(self, rng);
        match self.kind {
            CollectiveKind::All2All => writer.all_to_all(),
            _ => writer.by_digits(),
        }
        writer.plan
    }
}

/// A rank, a buffer and a block.
type Spot = (Rank, BufferId, u32);

/// Data that a rank sends to a peer.
#[derive(Clone, Copy)]
struct Message {
    piece: Piece,
    src: Spot,
    dst: Spot,
}

struct Writer<'a> {
    recipe: &'a Recipe,
    rng: Option<&'a mut Rng>,
    plan: SymmetricPlan,
    line: u32,
    phases: u32,
    /// Where the next message lands.
    landing: u32,
}

const WORK: u32 = 0;
const COPY: u32 = 1;
const LANDING: u32 = 2;

impl<'a> Writer<'a> {
    fn new(recipe: &'a Recipe, rng: Option<&'a mut Rng>) -> Self {
        let (ranks, declared) = (recipe.ranks(), recipe.digits.iter().filter(|it| it.declared));
        let symmetry =
            Symmetry::new(ranks, &Vec::from_iter(declared.clone().map(|it| it.axis))).unwrap();
        // An AllReduce has a slice for each rank, and then one part that does not turn.
        let is_sliced = recipe.kind == CollectiveKind::AllReduce;
        let parts = if is_sliced { u64::from(ranks) + 1 } else { 1 };
        let halving = declared.clone().map(|it| u32::from(it.pattern == Pattern::Halving));
        let stripe = Stripe {
            start: 0,
            end: ranks.into(),
            strides: declared.map(|it| it.axis.stride.into()).collect(),
            reversed: halving.rev().fold(0, |bits, bit| bits << 1 | bit),
        };
        let slices = SliceRotation { parts, stripes: Vec::from_iter(is_sliced.then_some(stripe)) };
        let (grain, blocks) = (2 * parts, if is_sliced { 1 } else { ranks });
        let slot = Slot { kind: SlotKind::Scratch, shape: BufferShape { blocks, width: grain } };
        let part = RankPlan {
            slots: vec![slot; (LANDING + recipe.landing) as usize],
            queues: vec![Vec::new(); 2],
        };
        let mut rotations = vec![SlotRotation::NONE; part.slots.len()];
        if recipe.counts == Counts::Any {
            let blocks = if is_sliced { 0 } else { (1 << symmetry.axes().len()) - 1 };
            rotations.fill(SlotRotation { tenant: 0, blocks });
            rotations[WORK as usize].tenant = grain;
        }
        let orbits = symmetry.orbits() as usize;
        let base = Plan {
            name: "test".to_owned(),
            collective: Collective::new(recipe.kind, ranks, 0, recipe.in_place).unwrap(),
            target: recipe.target,
            origin: Origin::Compiled,
            counts: recipe.counts.clone(),
            grain,
            ranks: vec![part; orbits],
        };
        let plan = SymmetricPlan { base, symmetry, slices, slots: vec![rotations; orbits] };
        Self { recipe, rng, plan, line: 0, phases: 0, landing: 0 }
    }

    fn representatives(&self) -> Vec<Rank> {
        (0..self.plan.symmetry.orbits()).map(|it| self.plan.symmetry.representative(it)).collect()
    }

    fn chance(&mut self) -> bool {
        self.rng.as_mut().is_some_and(|rng| rng.u8(..3) == 0)
    }

    fn push(&mut self, rank: Rank, queue: usize, action: Action) {
        let source = Source { file: "test.py".to_owned(), line: self.line, step: None };
        let orbit = self.plan.symmetry.locate(rank).0 as usize;
        self.plan.base.ranks[orbit].queues[queue]
            .push(Step { action, source: Some(source.into()) });
    }

    fn transfer(&self, Message { piece, src, dst }: Message, reduces: bool) -> Transfer {
        let place = |(rank, buffer, block): Spot| {
            let is_packed = buffer.slot_index().is_some_and(|slot| slot != WORK as usize);
            let offset = if is_packed { 0 } else { piece.from };
            Place { rank, buffer, at: u64::from(block) * self.plan.base.grain + offset }
        };
        let sources = reduces.then_some(dst).into_iter().chain([src]).map(place).collect();
        Transfer { piece, dst: place(dst), sources, layer: None, done: None, atomic: false }
    }

    /// Every rank moves data within its own memory.
    fn local(&mut self, reduces: bool, message: impl Fn(Rank) -> Message) {
        self.line += 1;
        let (aside, is_async) = (self.chance(), self.chance() && self.recipe.target.done_flags);
        for rank in self.representatives() {
            let flag = |index| Flag { peer: rank, kind: FlagKind::Plain, index };
            let mut transfer = self.transfer(message(rank), reduces);
            transfer.done = is_async.then_some(2);
            let queue = usize::from(aside);
            if aside {
                self.push(rank, 0, Action::Signal(flag(0)));
                self.push(rank, 1, Action::Wait(flag(0)));
            }
            self.push(rank, queue, Action::Transfer(Box::new(transfer)));
            if is_async {
                self.push(rank, queue, Action::Wait(flag(2)));
            }
            if aside {
                self.push(rank, 1, Action::Signal(flag(1)));
                self.push(rank, 0, Action::Wait(flag(1)));
            }
        }
    }

    /// Every rank signals one peer, and waits for the one that signals it.
    fn signal(&mut self, kind: FlagKind, index: u32, ends: impl Fn(Rank) -> [Rank; 2]) {
        self.line += 1;
        for rank in self.representatives() {
            let [to, from] = ends(rank).map(|peer| Flag { peer, kind, index });
            self.push(rank, 0, Action::Signal(to));
            self.push(rank, 0, Action::Wait(from));
        }
    }

    /// Every rank sends a message to the peer `ahead` of it, and gets one from the peer `behind` it.
    fn exchange(
        &mut self,
        (reduces, layer): (bool, Option<u8>),
        [ahead, behind]: [&dyn Fn(Rank) -> Rank; 2],
        message: impl Fn(Rank) -> Message,
    ) {
        let lands = self.recipe.landing > 0;
        let slot = BufferId::slot(LANDING + self.landing);
        self.landing = (self.landing + 1) % self.recipe.landing.max(1);
        let turns = u32::from(self.recipe.counts == Counts::Any);
        let pulls = !lands && self.chance();
        let [peer, other] = if pulls { [behind, ahead] } else { [ahead, behind] };
        let index = 2 * self.phases % (self.recipe.flags & !1);
        if self.recipe.handshakes {
            self.signal(FlagKind::Plain, index, |rank| [other(rank), peer(rank)]);
        }
        self.phases += 1;
        self.line += 1;
        for rank in self.representatives() {
            let sent = message(if pulls { behind(rank) } else { rank });
            let dst = if lands { (sent.dst.0, slot, turns * sent.dst.2) } else { sent.dst };
            let transfer =
                Transfer { layer, ..self.transfer(Message { dst, ..sent }, reduces && !lands) };
            self.push(rank, 0, Action::Transfer(Box::new(transfer)));
        }
        self.signal(FlagKind::Plain, index + 1, |rank| [peer(rank), other(rank)]);
        if lands {
            self.local(reduces, |rank| {
                let sent = message(behind(rank));
                Message { src: (rank, slot, turns * sent.dst.2), ..sent }
            });
        }
    }

    fn along(
        &mut self,
        digit: Digit,
        steps: u32,
        reduces: bool,
        message: impl Fn(Rank, Rank) -> Message,
    ) {
        let ahead = |rank| digit.step(rank, steps);
        let behind = |rank| digit.step(rank, digit.axis.length - steps);
        self.exchange((reduces, digit.layer), [&ahead, &behind], |rank| message(rank, ahead(rank)));
    }

    /// Each rank learns that the peers along each digit have entered.
    fn enter(&mut self) {
        for &digit in &self.recipe.digits {
            let length = digit.axis.length;
            let is_peer = |&steps: &u32| match digit.pattern {
                Pattern::Ring => steps == 1 || steps == length - 1,
                Pattern::Halving => steps.is_power_of_two() || (length - steps).is_power_of_two(),
                Pattern::Direct => true,
            };
            for steps in (1..length).filter(is_peer) {
                let ends = |rank| [steps, length - steps].map(|steps| digit.step(rank, steps));
                self.signal(FlagKind::Ready, 0, ends);
            }
        }
    }

    fn all_to_all(&mut self) {
        let (digits, ranks) = (&self.recipe.digits, self.recipe.ranks());
        let piece = Piece { length: 0, from: 0, to: self.plan.base.grain, blocks: 1 };
        let message = |from, to| Message {
            piece,
            src: (from, BufferId::INPUT, to),
            dst: (to, BufferId::OUTPUT, from),
        };
        self.local(false, |rank| message(rank, rank));
        let moved = |rank, offset, back: bool| {
            digits.iter().fold(rank, |rank, it| {
                let steps = it.axis.digit(offset);
                it.step(rank, if back { it.axis.length - steps } else { steps })
            })
        };
        for offset in 1..ranks {
            self.signal(FlagKind::Ready, 0, |rank| [false, true].map(|it| moved(rank, offset, it)));
        }
        for offset in 1..ranks {
            let (ahead, behind) =
                (|rank| moved(rank, offset, false), |rank| moved(rank, offset, true));
            self.exchange((false, None), [&ahead, &behind], |rank| message(rank, ahead(rank)));
        }
        self.finish();
    }

    fn by_digits(&mut self) {
        let (recipe, collective, grain) =
            (self.recipe, self.plan.base.collective.clone(), self.plan.base.grain);
        let (ranks, is_sliced) = (recipe.ranks(), recipe.kind == CollectiveKind::AllReduce);
        let larger =
            if recipe.kind == CollectiveKind::ReduceScatter { Side::Input } else { Side::Output };
        let must_not_write = larger == Side::Input && !recipe.in_place;
        let work = if recipe.in_scratch || must_not_write {
            BufferId::slot(WORK)
        } else {
            collective.home(0, larger).0
        };
        let whole = |side: Side, rank: Rank| {
            let (piece, (buffer, block)) = (
                Piece { length: 0, from: 0, to: grain, blocks: collective.blocks(rank, side) },
                collective.home(rank, side),
            );
            let first = if piece.blocks == 1 && !is_sliced { rank } else { 0 };
            Message { piece, src: (rank, buffer, block), dst: (rank, work, first) }
        };
        if collective.home(0, Side::Input).0 != work {
            self.local(false, |rank| whole(Side::Input, rank));
        }
        self.enter();

        // `count` of the ranks' shares from `first` on: slices for an AllReduce, and else blocks.
        let shares = |from: Rank, to: Rank, first: u32, count: u32| {
            let (start, end) = (2 * u64::from(first), 2 * u64::from(first + count));
            let (piece, block) = match is_sliced {
                true => (Piece { length: 0, from: start, to: end, blocks: 1 }, 0),
                false => (Piece { length: 0, from: 0, to: grain, blocks: count }, first),
            };
            Message { piece, src: (from, work, block), dst: (to, work, block) }
        };
        let owned = |level: usize, owner: Rank| {
            recipe.digits[level..].iter().map(|digit| digit.position(owner)).sum::<u32>()
        };
        let scatters = (0..recipe.digits.len()).rev().map(|level| (level, true));
        let gathers = (0..recipe.digits.len()).map(|level| (level, false));
        let scatters = scatters.filter(|_| recipe.kind != CollectiveKind::AllGather);
        let gathers = gathers.filter(|_| recipe.kind != CollectiveKind::ReduceScatter);
        for (level, reduces) in scatters.chain(gathers) {
            let digit = recipe.digits[level];
            let Axis { stride, length } = digit.axis;
            let rounds =
                if digit.pattern == Pattern::Halving { length.ilog2() + 1 } else { length };
            for round in 1..rounds {
                let (steps, count) = match digit.pattern {
                    Pattern::Ring => (1, stride),
                    Pattern::Direct => (round, stride),
                    Pattern::Halving if reduces => (1 << (round - 1), stride * (length >> round)),
                    Pattern::Halving => (length >> round, stride << (round - 1)),
                };
                self.along(digit, steps, reduces, |from, to| {
                    let owner = match digit.pattern {
                        Pattern::Ring => digit.step(from, length - round + u32::from(!reduces)),
                        _ if reduces => to,
                        _ => from,
                    };
                    shares(from, to, owned(level, owner) / count * count, count)
                });
            }
        }
        if is_sliced {
            self.exchange_tail(work, shares(0, 0, ranks, 1).piece);
        }
        if collective.home(0, Side::Output).0 != work {
            self.local(false, |rank| {
                let Message { piece, src, dst } = whole(Side::Output, rank);
                Message { piece, src: dst, dst: src }
            });
        }
        self.finish();
    }

    /// Sums the part that does not turn by recursive doubling or, for other lengths, peer by peer.
    fn exchange_tail(&mut self, work: BufferId, piece: Piece) {
        let copy = BufferId::slot(COPY);
        let keep = |rank| Message { piece, src: (rank, work, 0), dst: (rank, copy, 0) };
        let add = |from, to| Message { piece, src: (from, copy, 0), dst: (to, work, 0) };
        for &digit in &self.recipe.digits {
            let length = digit.axis.length;
            if length.is_power_of_two() {
                for bit in 0..length.ilog2() {
                    self.local(false, keep);
                    self.meet(digit, 1 << bit);
                    self.along(digit, 1 << bit, true, add);
                }
            } else {
                self.local(false, keep);
                for steps in 1..length {
                    self.meet(digit, steps);
                    self.along(digit, steps, true, add);
                }
            }
        }
    }

    /// Where no handshake precedes a transfer, has each rank wait for the peer so many steps on.
    fn meet(&mut self, digit: Digit, steps: u32) {
        if !self.recipe.handshakes {
            let ends = |rank| [digit.axis.length - steps, steps].map(|it| digit.step(rank, it));
            self.signal(FlagKind::Plain, u32::MAX - steps, ends);
        }
    }

    fn finish(&mut self) {
        for part in &mut self.plan.base.ranks {
            part.queues.retain(|steps| !steps.is_empty());
        }
    }
}
