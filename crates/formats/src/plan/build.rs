//! Turns records into a Plan. It enforces the limits, and leaves the rest to the checker.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use hcclang_ir::{
    Action, BlockLayout, BufferShape, CallSizes, Collective, Counts, Origin, Piece, Place, Plan,
    RankPlan, SliceRotation, Slot, SlotKind, SlotRotation, Source, Step, SymmetricPlan, Symmetry,
    Transfer, limits,
};
use rustc_hash::FxHashMap;

use super::notation::{
    default_offset, parse_flag, parse_fraction, parse_place, parse_range, stride,
    within_buffer_limit,
};
use super::records::{
    OPS, PlanRecord, QueueRecord, RankRecord, SlotRecord, StepRecord, SymmetryRecord,
};
use super::repeat::{MOST_ADDED, Repeat};
use super::symmetry::{SymmetryBuilder, slot_rotation, whole_numbers};
use crate::error::ReadError;
use crate::file::{InputFile, quoted};

/// Builds a Plan record by record. Each is added to the latest rank or queue.
pub struct PlanBuilder {
    plan: Plan,
    symmetry: Symmetry,
    slices: SliceRotation,
    /// By rank and slot, up to the last slot that rotates.
    rotations: Vec<Vec<SlotRotation>>,
    /// By rank and queue.
    repeats: BTreeMap<(usize, usize), Vec<ListedRepeat>>,
    /// The steps and slots that repeats and copies add.
    added: usize,
    /// As [`limits::STEPS`] counts them.
    steps: usize,
    /// The latest source of each `line`, for later steps to share.
    sources: FxHashMap<String, Arc<Source>>,
    unresolved: Vec<Unresolved>,
    /// Where each step stands in the file.
    file_offsets: Vec<usize>,
}

/// A repeat, after how many listed steps it comes, and where it stands in the file.
type ListedRepeat = (Repeat, usize, usize);

/// A place past the first block of a slot. The slot's width may come later in the file, so until
/// the end the place holds only its offset in the block.
struct Unresolved {
    rank: usize,
    queue: usize,
    step: usize,
    /// Which source, or else the destination.
    source: Option<usize>,
    block: u64,
    file_offset: usize,
}

impl PlanBuilder {
    pub fn new(record: &PlanRecord, collective: Collective) -> Result<Self, String> {
        let grain = record.grain.required_number("grain")?;
        if !(1..=limits::GRAIN).contains(&grain) {
            return Err(format!("`grain` must be from 1 to {}, not {grain}", limits::GRAIN));
        }
        let plan = Plan {
            name: record.name.required("name")?.to_owned(),
            target: super::version::target_in(
                record.version.required_number("version")?,
                &record.target,
            )?,
            origin: record.origin.name()?.unwrap_or(Origin::Compiled),
            counts: counts(record, &collective)?,
            collective,
            grain,
            ranks: Vec::new(),
        };
        Ok(Self {
            symmetry: Symmetry::none(plan.collective.ranks()),
            slices: SliceRotation::NONE,
            rotations: Vec::new(),
            repeats: BTreeMap::new(),
            added: 0,
            plan,
            steps: 0,
            sources: FxHashMap::default(),
            unresolved: Vec::new(),
            file_offsets: Vec::new(),
        })
    }

    /// Comes before the ranks.
    pub fn symmetry(
        &mut self,
        builder: SymmetryBuilder,
        record: &SymmetryRecord,
    ) -> Result<(), String> {
        (self.symmetry, self.slices) = builder.finish(record, self.plan.collective.ranks())?;
        Ok(())
    }

    pub fn rank(&mut self, record: &RankRecord) -> Result<(), String> {
        if self.plan.ranks.len() == limits::RANKS as usize {
            return Err(format!("a Plan has at most {} ranks", limits::RANKS));
        }
        let next = self.symmetry.representative(self.plan.ranks.len() as u32);
        match record.id.number("id")? {
            Some(id) if id != next && !self.symmetry.axes().is_empty() => {
                return Err(format!(
                    "this rank has id {id}, but {next} comes next; with a symmetry, a Plan lists the lowest rank of each orbit"
                ));
            }
            _ => record.id.check_id("rank", next as usize)?,
        }
        self.plan.ranks.push(RankPlan::default());
        Ok(())
    }

    fn last_rank(&mut self) -> &mut RankPlan {
        self.plan.ranks.last_mut().expect("slots and queues lie inside a rank")
    }

    fn last_queue(&mut self) -> &mut Vec<Step> {
        self.last_rank().queues.last_mut().expect("a step lies inside a queue")
    }

    pub fn slot(&mut self, record: &SlotRecord) -> Result<(), String> {
        record.id.check_id("slot", self.last_rank().slots.len())?;
        let kind = record.kind.name()?.unwrap_or(SlotKind::Scratch);
        let blocks = record.blocks.number("blocks")?.unwrap_or(1);
        let width = parse_fraction(record.width.required("width")?, self.plan.grain)?;
        within_buffer_limit(u128::from(blocks) * u128::from(width))?;
        let copies = record.copies.number("copies")?.unwrap_or(1) as usize;
        self.add(copies.checked_sub(1).ok_or("`copies` must be at least 1")?)?;
        let (rotation, first) =
            (slot_rotation(record, self.plan.grain)?, self.last_rank().slots.len());
        let slot = Slot { kind, shape: BufferShape { blocks, width } };
        self.last_rank().slots.resize(first + copies, slot);
        if rotation != SlotRotation::NONE {
            let ranks = self.plan.ranks.len();
            self.rotations.resize(ranks, Vec::new());
            self.rotations[ranks - 1].resize(first, SlotRotation::NONE);
            self.rotations[ranks - 1].resize(first + copies, rotation);
        }
        Ok(())
    }

    /// Counts steps or slots that the file does not list.
    fn add(&mut self, more: usize) -> Result<(), String> {
        self.added += more;
        if self.added > MOST_ADDED {
            return Err(format!("repeats and copies may add at most {MOST_ADDED} steps and slots"));
        }
        Ok(())
    }

    /// It is expanded at the end, when all places are known.
    fn repeat(&mut self, record: &StepRecord, file_offset: usize) -> Result<(), String> {
        let period = record.period.required_number("period")? as usize;
        let steps = record.steps.required_number("steps")? as usize;
        self.add(steps)?;
        self.file_offsets.extend(std::iter::repeat_n(file_offset, steps));
        let queue = (self.plan.ranks.len() - 1, self.last_rank().queues.len() - 1);
        let listed = self.last_queue().len();
        self.repeats.entry(queue).or_default().push((
            Repeat { period, steps },
            listed,
            file_offset,
        ));
        Ok(())
    }

    pub fn queue(&mut self, record: &QueueRecord) -> Result<(), String> {
        let queues = &mut self.last_rank().queues;
        record.id.check_id("queue", queues.len())?;
        queues.push(Vec::new());
        Ok(())
    }

    pub fn step(&mut self, record: &StepRecord, file_offset: usize) -> Result<(), String> {
        let written = record.op.required("op")?;
        let flag = |peer| parse_flag(record.flag.required("flag")?, peer);
        let action = match OPS.into_iter().find(|op| op.eq_ignore_ascii_case(written)) {
            Some("signal") => Action::Signal(flag(record.to.required_number("to")?)?),
            Some("wait") => Action::Wait(flag(record.from.required_number("from")?)?),
            Some("launch") => Action::Launch,
            Some("repeat") => return self.repeat(record, file_offset),
            Some(op) => Action::Transfer(Box::new(self.transfer(op, record, file_offset)?)),
            None => {
                let known = OPS.join(", ");
                return Err(format!("unknown step {}; use one of {known}", quoted(written)));
            }
        };
        self.steps += match &action {
            Action::Transfer(transfer) => transfer.piece.blocks.max(1) as usize,
            _ => 1,
        };
        if self.steps > limits::STEPS {
            return Err(format!(
                "a Plan has at most {} steps, where a transfer counts once for each block",
                limits::STEPS
            ));
        }
        let source = self.source(record)?;
        self.last_queue().push(Step { action, source });
        self.file_offsets.push(file_offset);
        Ok(())
    }

    fn transfer(
        &mut self,
        op: &str,
        record: &StepRecord,
        file_offset: usize,
    ) -> Result<Transfer, String> {
        let (from, to) = parse_range(record.piece.required("piece")?, self.plan.grain)?;
        let length = record.length.number("length")?.unwrap_or(0);
        let piece =
            Piece { length, from, to, blocks: record.blocks.number("blocks")?.unwrap_or(1) };
        let dst = record.dst.required("dst")?;
        let written = record.src.required("src")?.split_whitespace();
        if op != "fold" && written.clone().count() != 1 {
            return Err(format!("a {op} has one place in `src`; only a fold has any number"));
        }
        let sources = (op == "reduce").then_some(dst).into_iter().chain(written).enumerate();
        Ok(Transfer {
            piece,
            dst: self.place(dst, piece, None, file_offset)?,
            sources: sources
                .map(|(nth, text)| self.place(text, piece, Some(nth), file_offset))
                .collect::<Result<_, _>>()?,
            layer: record.layer.number("layer")?,
            done: record.done.number("done")?,
            atomic: record.atomic.is_true("atomic")?,
        })
    }

    fn place(
        &mut self,
        text: &str,
        piece: Piece,
        source: Option<usize>,
        file_offset: usize,
    ) -> Result<Place, String> {
        let (written, grain) = (parse_place(text)?, self.plan.grain);
        let at = match written.offset {
            Some(offset) => parse_fraction(offset, grain)?,
            None => default_offset(written.buffer, piece),
        };
        let (mut place, block) =
            (Place { rank: written.rank, buffer: written.buffer, at }, written.block);
        if place.buffer.side().is_some() {
            advance(&mut place, block, grain)?;
        } else if block > 0 {
            let (rank, queue) = (self.plan.ranks.len() - 1, self.last_rank().queues.len() - 1);
            let step = self.last_queue().len();
            self.unresolved.push(Unresolved { rank, queue, step, source, block, file_offset });
        }
        Ok(place)
    }

    fn source(&mut self, record: &StepRecord) -> Result<Option<Arc<Source>>, String> {
        let step = record.step.text();
        let Some(text) = record.line.text() else {
            return step.map_or(Ok(None), |_| Err("`step` needs a `line` beside it".to_owned()));
        };
        if let Some(known) = self.sources.get(text).filter(|known| known.step.as_deref() == step) {
            return Ok(Some(known.clone()));
        }
        let (file, line) = text
            .rsplit_once(':')
            .and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)))
            .ok_or_else(|| format!("expected a line such as ring.py:10, not {}", quoted(text)))?;
        let source = Arc::new(Source { file, line, step: step.map(str::to_owned) });
        self.sources.insert(text.to_owned(), source.clone());
        Ok(Some(source))
    }

    pub fn finish(self, file: InputFile) -> Result<SymmetricPlan, ReadError> {
        let Self {
            mut plan, symmetry, slices, rotations, repeats, unresolved, file_offsets, ..
        } = self;
        for entry in unresolved {
            let mut place = *entry.place(&mut plan);
            let width = stride(&plan.ranks, &symmetry, plan.grain, place);
            advance(&mut place, entry.block, width)
                .map_err(|cause| file.error(entry.file_offset, cause))?;
            *entry.place(&mut plan) = place;
        }
        for ((rank, queue), repeats) in repeats {
            let queue = &mut plan.ranks[rank].queues[queue];
            let (mut listed, mut taken) = (std::mem::take(queue).into_iter(), 0);
            for (repeat, after, file_offset) in repeats {
                queue.extend(listed.by_ref().take(after - std::mem::replace(&mut taken, after)));
                repeat.expand(queue).map_err(|cause| file.error(file_offset, cause))?;
            }
            queue.extend(listed);
        }
        if file.own_lines {
            point_into(file, &mut plan, &file_offsets);
        }
        Ok(SymmetricPlan { base: plan, symmetry, slices, slots: rotations })
    }
}

fn point_into(file: InputFile, plan: &mut Plan, offsets: &[usize]) {
    let name = Path::new(file.name).file_name().unwrap_or_default().to_string_lossy();
    let steps = plan.ranks.iter_mut().flat_map(|part| &mut part.queues).flatten();
    let (mut line, mut counted) = (1, 0);
    for (step, &offset) in steps.zip(offsets) {
        line +=
            file.text[std::mem::replace(&mut counted, offset)..offset].matches('\n').count() as u32;
        let given = step
            .source
            .as_ref()
            .map(|source| source.step.clone().unwrap_or_else(|| source.to_string()));
        step.source = Some(Arc::new(Source {
            file: name.to_string(),
            line,
            step: Some(given.unwrap_or_default()),
        }));
    }
}

impl Unresolved {
    fn place<'p>(&self, plan: &'p mut Plan) -> &'p mut Place {
        match (&mut plan.ranks[self.rank].queues[self.queue][self.step].action, self.source) {
            (Action::Transfer(transfer), Some(nth)) => &mut transfer.sources[nth],
            (Action::Transfer(transfer), None) => &mut transfer.dst,
            _ => unreachable!("only transfers have places"),
        }
    }
}

fn advance(place: &mut Place, blocks: u64, stride: u64) -> Result<(), String> {
    place.at = within_buffer_limit(u128::from(blocks) * u128::from(stride) + u128::from(place.at))?;
    Ok(())
}

fn layout(
    record: &PlanRecord,
    collective: &Collective,
    element_bytes: u64,
) -> Result<Option<Arc<BlockLayout>>, String> {
    let table = |key, text: Option<&str>| {
        text.map(|text| text.split(';').map(|text| whole_numbers(key, text)).collect()).transpose()
    };
    let input_displacements = table("input-displacements", record.input_displacements.text())?;
    let output_displacements = table("output-displacements", record.output_displacements.text())?;
    if record.lengths.text().is_none()
        && input_displacements.is_none()
        && output_displacements.is_none()
    {
        return Ok(None);
    }
    let lengths = whole_numbers("lengths", record.lengths.required("lengths")?)?;
    let call = CallSizes { element_bytes, lengths, input_displacements, output_displacements };
    let layout = BlockLayout::new(collective.clone(), call).map_err(|error| error.to_string())?;
    Ok(Some(layout.into()))
}

fn counts(record: &PlanRecord, collective: &Collective) -> Result<Counts, String> {
    let text = record.counts.text().unwrap_or("any");
    match text.to_ascii_lowercase().as_str() {
        "any" => Ok(Counts::Any),
        "multiples" => Ok(Counts::Multiples),
        "exactly" => {
            let count = record.count.required_number("count")?;
            let element_bytes = record.element_bytes.required_number("element-bytes")?;
            if count.max(1).saturating_mul(element_bytes.max(1)) > limits::BUFFER_BYTES {
                return Err(format!(
                    "{count} elements of {element_bytes} bytes are too many; a buffer has at most {} bytes",
                    limits::BUFFER_BYTES
                ));
            }
            Ok(Counts::Exactly {
                count,
                element_bytes,
                layout: layout(record, collective, element_bytes)?,
            })
        }
        _ => Err(format!("unknown counts {}; use one of any, multiples, exactly", quoted(text))),
    }
}
