//! Finds the transfers whose flows can never meet another, and so need no events.
//!
//! A resource is *exclusive* if only the blocking transfers of one rank use it: of one queue in each
//! item, and of items that follow one another on that rank.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Setup;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Users {
    Nobody,
    /// The last item that uses it, the orbit of the rank, and its queue.
    InTurn {
        item: usize,
        orbit: u32,
        queue: u32,
    },
    Many,
}

pub(super) fn mark_exclusive_shapes(setup: &mut Setup) {
    let users = users(setup);
    for placement in &mut setup.placements {
        let Some(script) = placement.assignment.script.map(|it| &setup.scripts[it]) else {
            continue;
        };
        for seat in &mut placement.seats {
            let is_exclusive = |leg: u32| {
                let leg = &seat.legs[leg as usize];
                let mut uses = setup.resources.paths.uses(leg.path).iter();
                leg.exists && uses.all(|used| users[used.at as usize] != Users::Many)
            };
            let shapes = script.ranks[seat.listed as usize].shapes.iter();
            let is_plain = shapes
                .map(|it| it.is_simple && it.blocks_queue && it.legs.clone().all(is_exclusive));
            seat.is_exclusive = is_plain.collect();
        }
    }
}

fn users(setup: &Setup) -> Vec<Users> {
    let paths = &setup.resources.paths;
    let (mut users, mut order) =
        (vec![Users::Nobody; paths.resources.len()], ItemOrder::new(setup));
    for item in 0..setup.items.len() {
        let Some(script) = setup.script(item) else { continue };
        for seat in &setup.placement(item).seats {
            let orbit = setup.orbits().ranks.locate(seat.rank).0;
            for shape in &script.ranks[seat.listed as usize].shapes {
                let own = Users::InTurn { item, orbit, queue: shape.queue };
                let legs = shape.legs.clone().map(|leg| seat.legs[leg as usize].path);
                for used in legs.flat_map(|path| paths.uses(path)) {
                    let users = &mut users[used.at as usize];
                    let is_free = match *users {
                        Users::Nobody => true,
                        same if same == own => true,
                        Users::InTurn { item: last, orbit: other, .. } => {
                            other == orbit && last != item && order.follows(item, last, orbit)
                        }
                        Users::Many => false,
                    };
                    *users = if is_free && shape.is_simple && shape.blocks_queue {
                        own
                    } else {
                        Users::Many
                    };
                }
            }
        }
    }
    users
}

/// Says which items wait for which on a rank, directly or not.
struct ItemOrder<'s, 'a> {
    setup: &'s Setup<'a>,
    /// For each orbit: a number that it shares with the orbits that take part in the same items.
    classes: Vec<u32>,
    known: FxHashMap<(usize, usize, u32), bool>,
}

impl<'s, 'a> ItemOrder<'s, 'a> {
    fn new(setup: &'s Setup<'a>) -> Self {
        let mut classes = vec![0; setup.orbits().ranks.orbits() as usize];
        for placement in &setup.placements {
            let mut numbers = FxHashMap::default();
            for (orbit, class) in (0..).zip(&mut classes) {
                let next = numbers.len() as u32;
                *class =
                    *numbers.entry((*class, placement.seat_of(orbit).is_some())).or_insert(next);
            }
        }
        Self { setup, classes, known: FxHashMap::default() }
    }

    fn follows(&mut self, later: usize, earlier: usize, orbit: u32) -> bool {
        let setup = self.setup;
        *self.known.entry((later, earlier, self.classes[orbit as usize])).or_insert_with(|| {
            let (mut open, mut seen) = (vec![later], FxHashSet::default());
            while let Some(item) = open.pop() {
                let before = setup.items[item].after.iter().copied();
                let on_rank =
                    |&it: &usize| it >= earlier && setup.placement(it).seat_of(orbit).is_some();
                open.extend(before.filter(on_rank).filter(|&it| seen.insert(it)));
            }
            seen.contains(&earlier)
        })
    }
}
