//! Runs of steps whose numbers advance evenly, as those of a ring or of a strided transfer.
//!
//! A file has the first two turns of such a run, and then a `repeat` for the rest.

use std::sync::Arc;

use hcclang_ir::{Action, BufferId, Interrupt, Interrupted, Place, Step, limits};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The most steps and slots that a file's repeats and copies may add to those that it lists.
pub const MOST_ADDED: usize = 1 << 23;

/// So many steps, each of which advances from the step `period` before it as that one did from the
/// step `period` before it.
#[derive(Debug, Clone, Copy)]
pub struct Repeat {
    pub period: usize,
    pub steps: usize,
}

/// The numbers of a step that may advance.
type Numbers = SmallVec<[u64; 12]>;

/// The last is its line.
fn numbers(step: &Step) -> Numbers {
    let mut numbers: Numbers = match &step.action {
        Action::Signal(flag) | Action::Wait(flag) => {
            [flag.peer, flag.index].into_iter().map(u64::from).collect()
        }
        Action::Transfer(transfer) => {
            let slot = |buffer: BufferId| buffer.slot_index().unwrap_or(0) as u64;
            let place = |Place { rank, buffer, at }| [rank.into(), slot(buffer), at];
            let own = [transfer.piece.from, transfer.done.unwrap_or(0).into()];
            own.into_iter().chain(transfer.places().flat_map(place)).collect()
        }
        Action::Launch => Numbers::new(),
    };
    numbers.push(step.source.as_ref().map_or(0, |source| source.line.into()));
    numbers
}

/// The step with other [`numbers`], if they fit.
fn with_numbers(step: &Step, numbers: &[u64]) -> Option<Step> {
    let mut step = step.clone();
    let small = |number: u64| u32::try_from(number).ok();
    let line = small(*numbers.last()?)?;
    if let Some(source) = step.source.as_mut().filter(|source| source.line != line) {
        Arc::make_mut(source).line = line;
    }
    match &mut step.action {
        Action::Signal(flag) | Action::Wait(flag) => {
            (flag.peer, flag.index) = (small(numbers[0])?, small(numbers[1])?);
        }
        Action::Transfer(transfer) => {
            let piece = &mut transfer.piece;
            piece.to = piece.to.wrapping_sub(piece.from).wrapping_add(numbers[0]);
            piece.from = numbers[0];
            transfer.done = transfer.done.and(Some(small(numbers[1])?));
            let places = std::iter::once(&mut transfer.dst).chain(&mut transfer.sources);
            for (place, numbers) in places.zip(numbers[2..].chunks_exact(3)) {
                (place.rank, place.at) = (small(numbers[0])?, numbers[2]);
                if place.buffer.side().is_none() {
                    place.buffer = BufferId::slot(small(numbers[1])?);
                }
            }
        }
        Action::Launch => {}
    }
    Some(step)
}

/// All of an action that is the same along a run, as a number for each part.
fn shape(step: &Step) -> SmallVec<[u64; 11]> {
    match &step.action {
        Action::Signal(flag) => [0, flag.kind as u64].into_iter().collect(),
        Action::Wait(flag) => [1, flag.kind as u64].into_iter().collect(),
        Action::Launch => [2].into_iter().collect(),
        Action::Transfer(it) => {
            let (piece, layer) = (it.piece, it.layer.map_or(u64::MAX, u64::from));
            let sizes =
                [piece.to.wrapping_sub(piece.from), piece.blocks.into(), piece.length.into()];
            let buffers =
                it.places().map(|place| place.buffer.min(BufferId::slot(0)).index() as u64);
            let rest = [layer, it.done.is_some().into(), it.atomic.into()];
            [3].into_iter().chain(sizes).chain(rest).chain(buffers).collect()
        }
    }
}

/// The same of its source.
fn source_names(step: &Step) -> Option<(&str, Option<&str>)> {
    step.source.as_deref().map(|source| (source.file.as_str(), source.step.as_deref()))
}

fn next_number(first: u64, second: u64) -> Option<u64> {
    second.checked_mul(2)?.checked_sub(first).filter(|&next| next <= limits::BUFFER_UNITS)
}

impl Repeat {
    /// Adds its steps to a queue.
    pub fn expand(self, queue: &mut Vec<Step>) -> Result<(), String> {
        let Self { period, steps } = self;
        if period == 0 || queue.len() / 2 < period {
            let before = queue.len();
            return Err(format!(
                "a repeat needs two periods of at least one step before it; `period` is {period}, and its queue has {before} steps so far"
            ));
        }
        for _ in 0..steps {
            let [first, second] = [2, 1].map(|back| &queue[queue.len() - back * period]);
            if shape(first) != shape(second) || source_names(first) != source_names(second) {
                return Err(format!(
                    "steps {} and {} differ in more than their ranks, slots, flags, positions and line numbers, so they cannot be repeated",
                    queue.len() - 2 * period,
                    queue.len() - period
                ));
            }
            let pairs = numbers(first).into_iter().zip(numbers(second));
            let next = pairs
                .map(|(first, second)| next_number(first, second))
                .collect::<Option<Numbers>>();
            let step = next.and_then(|next| with_numbers(second, &next));
            queue.push(step.ok_or_else(|| {
                format!("the repeat takes a number of step {} out of its range", queue.len())
            })?);
        }
        Ok(())
    }
}

/// The repeats of a queue, each with the index of its first step. They take their steps off `allowance`.
pub fn find(
    queue: &[Step],
    allowance: &mut usize,
    interrupt: &Interrupt,
) -> Result<Vec<(usize, Repeat)>, Interrupted> {
    /// How many earlier steps of the same shape are tried as the start of a period.
    const TRIED: usize = 512;
    const LEAST_STEPS: usize = 3;
    let mut known = FxHashMap::<_, (usize, usize)>::default();
    // By step: a number for its shape and source, and the last step before it that has the same.
    let kinds = Vec::from_iter(queue.iter().enumerate().map(|(index, step)| {
        let fresh = (known.len(), usize::MAX);
        let (kind, last) = known.entry((shape(step), source_names(step))).or_insert(fresh);
        (*kind, std::mem::replace(last, index))
    }));
    let numbers = Vec::from_iter(queue.iter().map(numbers));
    let continues = |index: usize, period: usize| {
        let [first, second] = [index - 2 * period, index - period];
        let advances = |(nth, &number): (usize, &u64)| {
            next_number(numbers[first][nth], numbers[second][nth]) == Some(number)
        };
        kinds.get(index).is_some_and(|kind| [kinds[first].0, kinds[second].0] == [kind.0; 2])
            && numbers[index].iter().enumerate().all(advances)
    };
    let (mut repeats, mut index) = (Vec::new(), 0);
    while index < queue.len() {
        interrupt.poll()?;
        let earlier =
            std::iter::successors(Some(index), |&it| Some(kinds[it].1).filter(|&it| it < index));
        let periods = earlier.skip(1).take(TRIED).map(|earlier| index - earlier);
        let mut best = Repeat { period: 0, steps: LEAST_STEPS - 1 };
        for period in periods.take_while(|period| 2 * period <= index) {
            // Most periods fail at the last step that they need to beat the best, so try that first.
            if continues(index + best.steps, period) {
                let steps =
                    (index..).take(*allowance).take_while(|&it| continues(it, period)).count();
                best = if steps > best.steps { Repeat { period, steps } } else { best };
            }
        }
        if best.period == 0 {
            index += 1;
        } else {
            repeats.push((index, best));
            (index, *allowance) = (index + best.steps, *allowance - best.steps);
        }
    }
    Ok(repeats)
}
