//! The ranks that share the work of a ring, and how they divide it.
//!
//! If each of a server's ranks takes a slice through its own ring and hands it to the others, the
//! mesh is busy and the Clos mostly idle. If each takes all the data, it is the other way round. The
//! split LP mixes such ways so that all links are busy.

use std::ops::Range;

use hcclang_ir::{Axis, Interrupt, Interrupted, Rank};

use super::links::WorstLinks;
use crate::grid::GridLevel;
use crate::split::{ResourceLoad, SplitOption, apportion, split};

/// With more ranks, a team's first and last exchanges take too many queues.
const MAX_SIZE: u32 = 32;
/// The units that the ways share, for each slice of the finest.
const UNITS: u64 = 256;
/// A way with less of the data than this costs more in tasks than it saves.
const LEAST_SHARE: f64 = 0.04;

/// Each step of a ring waits for the one before it, so its link gets this much less than its share.
const RING_MARGIN: f64 = 0.03;

/// One way to divide a range of the data.
#[derive(Debug, Clone)]
pub struct TeamShare {
    /// The levels across which slices are handed on, innermost first. Peers on the other levels all
    /// have the same slice.
    pub levels: Vec<GridLevel>,
    /// The units before each slice, and after the last.
    pub edges: Vec<u64>,
}

#[derive(Debug, Clone)]
pub struct Team {
    /// A team is so many consecutive ranks.
    pub size: u32,
    pub levels: Vec<GridLevel>,
    pub shares: Vec<TeamShare>,
    /// Whether ranks at different places in a team do the same.
    pub is_even: bool,
    /// The seconds of its busiest link, for each byte that a rank needs.
    byte_time: f64,
}

impl TeamShare {
    pub fn units(&self) -> u64 {
        self.edges[self.edges.len() - 1]
    }

    /// The slice that a rank takes through its ring.
    pub fn slice(&self, rank: Rank) -> usize {
        self.row(rank, self.levels.len()).start
    }

    /// The slices that a rank shares with its peers on all but the `inner` innermost levels.
    pub fn row(&self, rank: Rank, inner: usize) -> Range<usize> {
        let first = self.levels[..inner]
            .iter()
            .fold(0, |sum, it| sum * it.axis.length + it.axis.digit(rank));
        let count: u32 = self.levels[inner..].iter().map(|it| it.axis.length).product();
        (first * count) as usize..((first + 1) * count) as usize
    }

    /// How many ranks of a team have each slice.
    pub fn holders(&self, team: &Team) -> u32 {
        team.size / (self.edges.len() as u32 - 1)
    }

    /// A rank's number among those that have its slice.
    pub fn holder(&self, team: &Team, rank: Rank) -> u32 {
        let others =
            team.levels.iter().filter(|it| self.levels.iter().all(|own| own.axis != it.axis));
        others.fold(0, |sum, it| sum * it.axis.length + it.axis.digit(rank))
    }
}

impl Team {
    /// The smallest team that is about as fast as any. `None` if no ring can join teams.
    pub fn best(
        grid: &[GridLevel],
        links: &WorstLinks,
        interrupt: &Interrupt,
    ) -> Result<Option<Self>, Interrupted> {
        let Some(top) = grid.last().filter(|top| !top.is_mesh) else { return Ok(None) };
        let mut teams = Vec::new();
        for size in 1..=MAX_SIZE.min(top.axis.stride) {
            let Some(levels) = inner_levels(grid, size) else { continue };
            teams.extend(Self::even(size, &levels, top, links, interrupt)?);
            teams.extend(Self::uneven(&levels, top, links));
        }
        let least = teams.iter().map(|team| team.byte_time).fold(f64::INFINITY, f64::min);
        Ok(teams.into_iter().find(|team| team.byte_time <= 1.04 * least))
    }

    fn even(
        size: u32,
        levels: &[GridLevel],
        top: &GridLevel,
        links: &WorstLinks,
        interrupt: &Interrupt,
    ) -> Result<Option<Self>, Interrupted> {
        let subset = |bits: u32| {
            Vec::from_iter((0..).zip(levels).filter(|it| bits >> it.0 & 1 == 1).map(|it| *it.1))
        };
        let ways = (0..1 << levels.len()).rev().map(subset);
        let (ways, options): (Vec<_>, Vec<_>) =
            ways.filter_map(|way| Some((way.clone(), even_option(&way, top, links)?))).unzip();
        let shares = if options.is_empty() { None } else { split(&options, interrupt)? };
        let Some(mut shares) = shares else { return Ok(None) };
        shares.iter_mut().filter(|share| **share < LEAST_SHARE).for_each(|share| *share = 0.0);
        let (units, mut loads) = (apportion(&shares, UNITS), std::collections::BTreeMap::new());
        for (option, &units) in options.iter().zip(&units) {
            for load in &option.loads {
                *loads.entry(load.resource).or_default() +=
                    load.seconds * units as f64 / UNITS as f64;
            }
        }
        let share = |(levels, units): (Vec<GridLevel>, u64)| {
            let slices: u64 = levels.iter().map(|it| u64::from(it.axis.length)).product();
            TeamShare {
                levels,
                edges: (0..=slices).map(|nth| nth * units * u64::from(size) / slices).collect(),
            }
        };
        let shares = ways.into_iter().zip(units).filter(|way| way.1 > 0).map(share).collect();
        let byte_time = loads.into_values().fold(0.0, f64::max);
        Ok(Some(Self { size, levels: levels.to_vec(), shares, is_even: true, byte_time }))
    }

    /// A team in which a rank's slice is as wide as the slowest link of its ring allows.
    fn uneven(levels: &[GridLevel], top: &GridLevel, links: &WorstLinks) -> Option<Self> {
        let &[level] = levels else { return None };
        let size = level.axis.length;
        let rate = |rank: Rank| {
            let rate_to = |peer| links.between(rank, peer, size).map_or(0.0, |it| it.rate);
            let sharing = if level.is_mesh { 1.0 } else { f64::from(size) };
            let handing = level.peers(rank).map(|peer| rate_to(peer) / sharing);
            handing.fold(rate_to(top.peer(rank, 1)), f64::min)
        };
        let rates = Vec::from_iter((0..size).map(rate));
        let all = Some(rates.iter().sum::<f64>()).filter(|&all| all > 0.0)?;
        let mut edges = vec![0];
        for units in apportion(&rates, UNITS) {
            edges.push(edges[edges.len() - 1] + units);
        }
        let shares = vec![TeamShare { levels: vec![level], edges }];
        Some(Self { size, levels: vec![level], shares, is_even: false, byte_time: all.recip() })
    }
}

/// The levels within so many consecutive ranks. `None` if that cuts through a mesh.
fn inner_levels(grid: &[GridLevel], size: u32) -> Option<Vec<GridLevel>> {
    let inner = grid.iter().filter(|level| level.axis.stride < size || level.is_mesh);
    let part = |level: &GridLevel| {
        let Axis { stride, length: whole } = level.axis;
        let length = (size / stride).min(whole);
        let fits = size.is_multiple_of(stride * length.max(1)) && whole.is_multiple_of(length);
        (fits && (length == whole || !level.is_mesh))
            .then_some(GridLevel { axis: Axis { stride, length }, ..*level })
    };
    inner.map(part).collect()
}

/// The loads on a rank's links for each byte that it needs, if it is sliced across these levels.
fn even_option(levels: &[GridLevel], top: &GridLevel, links: &WorstLinks) -> Option<SplitOption> {
    let (mut loads, mut share) = (Vec::new(), 1.0);
    let mut load = |peer: Rank, share: f64| {
        let link = links.between(0, peer, 1)?;
        loads.push(ResourceLoad { stage: 0, resource: link.port, seconds: share / link.rate });
        Some(())
    };
    for level in levels {
        share /= f64::from(level.axis.length);
        level.peers(0).try_for_each(|peer| load(peer, share))?;
    }
    load(top.peer(0, 1), share * (1.0 + RING_MARGIN))?;
    Some(SplitOption { demand: 0, loads, penalty: 0.0 })
}
