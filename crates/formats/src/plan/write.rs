//! Walks a Plan and prints its records. Nothing here allocates for a step.

use std::ops::Range;
use std::sync::Arc;

use hcclang_ir::{
    Action, BufferId, CallSizes, Collective, CollectiveKind, Counts, Flag, Interrupt, Interrupted,
    Plan, Rank, RankPlan, Side, Slot, SlotRotation, Source, Step, SymmetricPlan, Symmetry,
    Transfer,
};

use super::notation::{push_block, push_flag, push_fraction, push_number, push_place, push_range};
use super::repeat::{self, MOST_ADDED};
use super::symmetry::{write_slot_rotation, write_symmetry};
use super::syntax::Syntax;
use super::version::{FORMAT, SYMMETRIC_VERSION, version_for};

/// A little more than the usual line, so that the text is seldom moved while it grows.
const BYTES_PER_STEP: usize = 96;

/// `plan` is the base of `symmetric`, if there is one. Only a Plan with axes gets repeats.
pub fn write<S: Syntax>(
    plan: &Plan,
    symmetric: Option<&SymmetricPlan>,
    interrupt: &Interrupt,
) -> Result<String, Interrupted> {
    let symmetric = symmetric.filter(|it| !it.symmetry.axes().is_empty());
    let none = Symmetry::none(plan.collective.ranks());
    let symmetry = symmetric.map_or(&none, |it| &it.symmetry);
    let mut allowance = symmetric.map_or(0, |_| MOST_ADDED);
    let steps: usize = plan.ranks.iter().flat_map(|part| &part.queues).map(Vec::len).sum();
    let mut to = S::new(String::with_capacity(steps * BYTES_PER_STEP));
    to.open("plan");
    write_header(&mut to, plan, symmetric.map_or_else(|| version_for(plan), |_| SYMMETRIC_VERSION));
    write_collective(&mut to, &plan.collective, interrupt)?;
    if let Some(symmetric) = symmetric {
        write_symmetry(&mut to, symmetric);
    }
    to.open_list("ranks");
    for (orbit, part) in plan.ranks.iter().enumerate() {
        let rotations = symmetric.and_then(|it| it.slots.get(orbit)).map_or(&[][..], Vec::as_slice);
        to.open("rank");
        to.number("id", symmetry.representative(orbit as u32));
        write_slots(&mut to, plan, part, rotations, &mut allowance, interrupt)?;
        write_queues(&mut to, plan, symmetry, part, &mut allowance, interrupt)?;
        to.close("rank");
    }
    to.close_list();
    to.close("plan");
    Ok(to.finish())
}

/// Writes a list of records that have ids, unless it is empty.
fn write_list<S: Syntax, T>(
    to: &mut S,
    (key, element): (&'static str, &'static str),
    items: impl ExactSizeIterator<Item = T>,
    mut fields: impl FnMut(&mut S, T) -> Result<(), Interrupted>,
) -> Result<(), Interrupted> {
    if items.len() == 0 {
        return Ok(());
    }
    to.open_list(key);
    for (id, item) in items.enumerate() {
        to.open(element);
        to.number("id", id);
        fields(to, item)?;
        to.close(element);
    }
    to.close_list();
    Ok(())
}

pub fn push_spaced<T>(
    out: &mut String,
    items: impl Iterator<Item = T>,
    push: impl Fn(&mut String, T),
) {
    for (n, item) in items.enumerate() {
        if n > 0 {
            out.push(' ');
        }
        push(out, item);
    }
}

fn write_header(to: &mut impl Syntax, plan: &Plan, version: u32) {
    to.text("format", FORMAT);
    to.number("version", version);
    to.text("name", &plan.name);
    to.text("target", plan.target.name);
    to.text("origin", plan.origin.name());
    match &plan.counts {
        Counts::Any => to.text("counts", "any"),
        Counts::Multiples => to.text("counts", "multiples"),
        Counts::Exactly { count, element_bytes, layout } => {
            to.text("counts", "exactly");
            to.number("count", *count);
            to.number("element-bytes", *element_bytes);
            if let Some(layout) = layout {
                write_sizes(to, layout.call());
            }
        }
    }
    to.number("grain", plan.grain);
}

fn write_sizes(to: &mut impl Syntax, call: &CallSizes) {
    let push_row =
        |out: &mut String, row: &[u64]| push_spaced(out, row.iter().copied(), push_number);
    to.string("lengths", |out| push_row(out, &call.lengths));
    let tables = [
        ("input-displacements", &call.input_displacements),
        ("output-displacements", &call.output_displacements),
    ];
    for (key, table) in tables {
        let Some(rows) = table else { continue };
        to.string(key, |out| {
            for (rank, row) in rows.iter().enumerate() {
                out.push_str(if rank > 0 { "; " } else { "" });
                push_row(out, row);
            }
        });
    }
}

fn write_collective(
    to: &mut impl Syntax,
    collective: &Collective,
    interrupt: &Interrupt,
) -> Result<(), Interrupted> {
    to.open_only("collective");
    to.text("kind", collective.kind().name());
    to.number("ranks", collective.ranks());
    if let Some(root) = collective.root() {
        to.number("root", root);
    }
    if collective.in_place() {
        to.bare("in-place", |out| out.push_str("true"));
    }
    if !collective.pairs().is_empty() {
        to.open_list("pairs");
        for &(sender, receiver) in collective.pairs() {
            interrupt.poll()?;
            to.open("pair");
            to.number("from", sender);
            to.number("to", receiver);
            to.close("pair");
        }
        to.close_list();
    }
    if collective.kind() == CollectiveKind::Custom {
        to.text("name", collective.name());
        write_list(to, ("members", "member"), 0..collective.ranks(), |to, rank| {
            write_member(to, collective, rank, interrupt)
        })?;
    }
    to.close("collective");
    Ok(())
}

fn write_member(
    to: &mut impl Syntax,
    collective: &Collective,
    rank: Rank,
    interrupt: &Interrupt,
) -> Result<(), Interrupted> {
    to.number("inputs", collective.blocks(rank, Side::Input));
    write_list(to, ("outputs", "output"), 0..collective.blocks(rank, Side::Output), |to, index| {
        let blocks = collective.contributions(rank, index).iter();
        if blocks.len() > 0 {
            to.string("combines", |out| {
                push_spaced(out, blocks, |out, block| {
                    push_block(out, block.rank, BufferId::INPUT, block.index.into());
                });
            });
        }
        interrupt.poll()
    })
}

/// Equal neighbours are written once, as far as `allowance` goes.
fn write_slots(
    to: &mut impl Syntax,
    plan: &Plan,
    part: &RankPlan,
    rotations: &[SlotRotation],
    allowance: &mut usize,
    interrupt: &Interrupt,
) -> Result<(), Interrupted> {
    if part.slots.is_empty() {
        return Ok(());
    }
    let slot =
        |id: usize| Some((*part.slots.get(id)?, rotations.get(id).copied().unwrap_or_default()));
    to.open_list("slots");
    let mut id = 0;
    while let Some(first @ (Slot { kind, shape }, rotation)) = slot(id) {
        interrupt.poll()?;
        let more =
            (id + 1..).take(*allowance).take_while(|&next| slot(next) == Some(first)).count();
        to.open("slot");
        to.number("id", id);
        to.text("kind", kind.name());
        to.number("blocks", shape.blocks);
        to.string("width", |out| push_fraction(out, plan, shape.width));
        write_slot_rotation(to, plan, rotation);
        if more > 0 {
            to.number("copies", more + 1);
        }
        to.close("slot");
        (id, *allowance) = (id + 1 + more, *allowance - more);
    }
    to.close_list();
    Ok(())
}

/// Regular steps become repeats, as far as `allowance` goes.
fn write_queues(
    to: &mut impl Syntax,
    plan: &Plan,
    symmetry: &Symmetry,
    part: &RankPlan,
    allowance: &mut usize,
    interrupt: &Interrupt,
) -> Result<(), Interrupted> {
    write_list(to, ("queues", "queue"), part.queues.iter(), |to, steps| {
        let repeats =
            if *allowance > 0 { repeat::find(steps, allowance, interrupt)? } else { Vec::new() };
        to.open_list("steps");
        let (mut last_source, mut next) = (None, 0);
        for found in repeats.into_iter().map(Some).chain([None]) {
            for step in &steps[next..found.map_or(steps.len(), |found| found.0)] {
                interrupt.poll()?;
                write_step(to, plan, symmetry, step, &mut last_source);
            }
            let Some((start, repeat)) = found else { break };
            to.open_step("repeat");
            to.number("period", repeat.period);
            to.number("steps", repeat.steps);
            to.close("repeat");
            next = start + repeat.steps;
        }
        to.close_list();
        Ok(())
    })
}

/// Neighbouring steps mostly share a source, so `last_source` keeps where its fields were printed.
fn write_step<'p>(
    to: &mut impl Syntax,
    plan: &Plan,
    symmetry: &Symmetry,
    step: &'p Step,
    last_source: &mut Option<(&'p Arc<Source>, Range<usize>)>,
) {
    let op = match &step.action {
        Action::Transfer(transfer) => open_transfer(to, plan, symmetry, transfer),
        Action::Signal(flag) => open_flag_step(to, "signal", "to", *flag),
        Action::Wait(flag) => open_flag_step(to, "wait", "from", *flag),
        Action::Launch => {
            to.open_step("launch");
            "launch"
        }
    };
    match (&step.source, &*last_source) {
        (None, _) => {}
        (Some(source), Some((last, printed))) if Arc::ptr_eq(source, last) => {
            to.out().extend_from_within(printed.clone());
        }
        (Some(source), _) => {
            let start = to.out().len();
            write_source(to, source);
            *last_source = Some((source, start..to.out().len()));
        }
    }
    to.close(op);
}

fn write_source<S: Syntax>(to: &mut S, source: &Source) {
    to.string("line", |out| {
        S::escape(out, &source.file);
        out.push(':');
        push_number(out, source.line);
    });
    if let Some(note) = &source.step {
        to.text("step", note);
    }
}

/// Returns the name of the record, which it leaves open.
#[inline]
fn open_flag_step(
    to: &mut impl Syntax,
    op: &'static str,
    peer_key: &'static str,
    flag: Flag,
) -> &'static str {
    to.open_step(op);
    to.number(peer_key, flag.peer);
    to.string("flag", |out| push_flag(out, flag));
    op
}

/// Returns the name of the record, which it leaves open.
fn open_transfer(
    to: &mut impl Syntax,
    plan: &Plan,
    symmetry: &Symmetry,
    transfer: &Transfer,
) -> &'static str {
    let Transfer { piece, dst, layer, done, atomic, .. } = *transfer;
    let (op, sources) = match transfer.sources.as_slice() {
        one @ [_] => ("copy", one),
        [first, other @ ..] if *first == dst && other.len() == 1 => ("reduce", other),
        any => ("fold", any),
    };
    to.open_step(op);
    to.string("piece", |out| push_range(out, plan, piece));
    if piece.blocks != 1 {
        to.number("blocks", piece.blocks);
    }
    if piece.length != 0 {
        to.number("length", piece.length);
    }
    to.string("src", |out| {
        push_spaced(out, sources.iter(), |out, &place| {
            push_place(out, plan, symmetry, piece, place)
        });
    });
    to.string("dst", |out| push_place(out, plan, symmetry, piece, dst));
    if let Some(layer) = layer {
        to.number("layer", layer);
    }
    if let Some(done) = done {
        to.number("done", done);
    }
    if atomic {
        to.bare("atomic", |out| out.push_str("true"));
    }
    op
}
