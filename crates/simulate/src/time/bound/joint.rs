//! The lower bound for groups that make a call at the same time.
//!
//! Each group has a cut, which some of its bytes must cross. So the bytes of any set of groups must
//! cross the union of their cuts, in which a shared link counts once. Each group's cut is sought at
//! its share of the links. Those shares only guide the search, and the bound does not rest on them.

use hcclang_ir::{Rank, counted};
use hcclang_topology::Topology;
use rustc_hash::FxHashSet;

use super::{Bound, PredictError, WORSE, in_units, over_links};

/// Cuts are sought for so many classes of groups, beside that of the view itself. Leaving a group
/// out keeps the bound valid.
const MAX_CLASSES: usize = 64;

/// The bound for all groups of a view, in the whole cluster's ranks and links. `alone` gives the
/// bound of one group's view, whose links can carry `gain` times their bandwidth.
pub(super) fn joint_bound(
    view: &Topology,
    gain: f64,
    alone: impl Fn(&Topology) -> Result<Bound, PredictError>,
) -> Result<Bound, PredictError> {
    let mut classes = vec![(alone(view)?, view.alike_groups())];
    for other in view.other_classes().take(MAX_CLASSES) {
        classes.push((alone(&other)?, other.alike_groups()));
    }
    classes.sort_by(|a, b| b.0.time.total_cmp(&a.0.time));
    let cuts = Vec::from_iter(
        classes.iter().flat_map(|(cut, groups)| groups.iter().map(move |&nth| (cut, nth))),
    );
    // The worst cuts first, with one more group each time; and then the first of each class alone.
    let (mut union, mut worst) = (CutUnion::new(view, gain), (0.0, &cuts[..1]));
    for (at, &(cut, nth)) in cuts.iter().enumerate() {
        let time = union.add(cut, nth);
        if time > worst.0 * WORSE {
            worst = (time, &cuts[..=at]);
        }
    }
    for class in cuts.chunk_by(|a, b| std::ptr::eq(a.0, b.0)).skip(1) {
        let time = CutUnion::new(view, gain).add(class[0].0, class[0].1);
        if time > worst.0 * WORSE {
            worst = (time, &class[..1]);
        }
    }
    Ok(CutUnion::new(view, gain).into_bound(worst.1))
}

/// The cuts of some groups together.
struct CutUnion<'a> {
    view: &'a Topology,
    gain: f64,
    bytes: f64,
    links: FxHashSet<u32>,
    capacity: f64,
    /// None of the bytes can cross before this, because of late ranks.
    start: f64,
}

impl<'a> CutUnion<'a> {
    fn new(view: &'a Topology, gain: f64) -> Self {
        let links = FxHashSet::default();
        Self { view, gain, bytes: 0.0, links, capacity: 0.0, start: f64::INFINITY }
    }

    /// Adds the cut of a group, which is in that group's own numbers, and returns the bound so far.
    fn add(&mut self, cut: &Bound, nth: usize) -> f64 {
        let in_whole = self.view.links_of_group(nth);
        for link in cut.links.iter().map(|&link| in_whole[link as usize]) {
            if self.links.insert(link) {
                self.capacity += self.gain * self.view.whole().links()[link as usize].bandwidth;
            }
        }
        self.bytes += cut.bytes;
        self.start = self.start.min(cut.time - crossing(cut.bytes, cut.capacity));
        self.start + crossing(self.bytes, self.capacity)
    }

    fn into_bound(mut self, cuts: &[(&Bound, usize)]) -> Bound {
        let time = cuts.iter().fold(0.0, |_, &(cut, nth)| self.add(cut, nth));
        let Self { view, bytes, capacity, start, .. } = self;
        let in_whole = |&(cut, nth): &(&Bound, usize)| {
            Vec::from_iter(cut.ranks.iter().map(|&rank| view.members()[nth][rank as usize]))
        };
        let mut ranks: Vec<Rank> = cuts.iter().flat_map(in_whole).collect();
        let mut links = Vec::from_iter(self.links);
        ranks.sort_unstable();
        links.sort_unstable();
        let reason = match cuts {
            [(cut, _)] if capacity <= cut.capacity * (1.0 + 1e-9) => cut.reason.clone(),
            _ => format!(
                "{} at once must move {} over {}{}.",
                counted(cuts.len(), "group"),
                in_units(bytes),
                over_links(links.len(), capacity),
                if start > 0.0 { ", once the late ranks have entered" } else { "" },
            ),
        };
        Bound { time, bytes, capacity, ranks, links, reason }
    }
}

fn crossing(bytes: f64, capacity: f64) -> f64 {
    if bytes > 0.0 { bytes / capacity } else { 0.0 }
}
