//! The paths that a transfer takes: one direct link, or the fewest hops through nodes that forward.

use hcclang_ir::Rank;
use smallvec::{SmallVec, smallvec};

use crate::{LinkId, Topology};

/// The links from one rank to another.
#[derive(Debug, Clone, PartialEq)]
pub struct Route {
    /// From the sender to the receiver; empty from a rank to itself. Each stands for its
    /// [pool](Topology::pool).
    pub links: SmallVec<[LinkId; 4]>,
    /// The share of the data on each link. Empty if the links are one path, and each carries all.
    pub(crate) shares: Vec<f64>,
    /// The net layer.
    pub layer: u8,
    /// The latency of its slowest path, in seconds.
    pub latency: f64,
}

impl Route {
    pub(crate) fn empty(layer: u8) -> Self {
        Self { links: SmallVec::new(), shares: Vec::new(), layer, latency: 0.0 }
    }

    /// Whether it is one link between the two ranks.
    pub fn is_direct(&self) -> bool {
        self.links.len() == 1
    }

    /// Each link's index, and the share of the data that its pool carries.
    pub fn loads(&self) -> impl Iterator<Item = (usize, f64)> + Clone {
        let share = |nth: usize| self.shares.get(nth).copied().unwrap_or(1.0);
        self.links.iter().enumerate().map(move |(nth, &link)| (link as usize, share(nth)))
    }
}

/// The error for two ranks without a path between them.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{topology} has no path from rank {from} to rank {to}{}",
    layer.map(|layer| format!(" on layer {layer}")).unwrap_or_default()
)]
pub struct NoPath {
    /// The topology's name.
    pub topology: String,
    /// The sender.
    pub from: Rank,
    /// The receiver.
    pub to: Rank,
    /// The layer that was asked for.
    pub layer: Option<u8>,
}

impl Topology {
    /// The route from one rank to another on a layer, or on the lowest layer that connects them.
    ///
    /// A direct link is preferred, and then the fewest hops. The [routing](Self::routing) says how
    /// several such paths are used.
    pub fn route(&self, from: Rank, to: Rank, layer: Option<u8>) -> Result<Route, NoPath> {
        let no_path = || NoPath { topology: self.name().to_owned(), from, to, layer };
        if from.max(to) >= self.ranks() {
            return Err(no_path());
        }
        if let Some(view) = &self.view {
            return view.route(from, to, layer).ok_or_else(no_path);
        }
        if from == to {
            return Ok(Route::empty(layer.unwrap_or(0)));
        }
        let layers =
            self.layers().iter().filter(|each| layer.is_none_or(|layer| layer == each.number));
        let mut layers = layers.filter(|layer| layer.joins(from, to)).map(|layer| layer.number);
        let on = |layer| self.direct(from, to, layer).or_else(|| self.forwarded(from, to, layer));
        layers.find_map(on).ok_or_else(no_path)
    }

    /// The link that stands for this one in routes. Under [`Routing::Spray`](crate::Routing), the
    /// corresponding links of switches with the same neighbours are one pool, and share its traffic in
    /// proportion to their bandwidths. Any other link is a pool of its own.
    pub fn pool(&self, link: LinkId) -> LinkId {
        let leaders = self.view.as_ref().map(|view| &view.leaders);
        leaders.unwrap_or_else(|| &self.router().pools.leaders)[link as usize]
    }

    /// For each link: the bytes a second of its whole [pool](Self::pool). A group's view has its
    /// share of them.
    pub fn capacities(&self) -> &[f64] {
        let shares = self.view.as_ref().map(|view| &view.shared_capacities);
        shares.unwrap_or_else(|| &self.router().pools.capacities)
    }

    /// The bytes a second on a route that nothing else uses. Infinite from a rank to itself.
    pub fn bandwidth_of(&self, route: &Route) -> f64 {
        let capacities = self.view.as_ref().map_or(self.capacities(), |it| &it.full_capacities);
        route.loads().map(|(link, share)| capacities[link] / share).fold(f64::INFINITY, f64::min)
    }

    /// The edges of a breadth-first search tree from rank 0. `leads` says whether one rank reaches
    /// another.
    pub fn reach(&self, leads: impl Fn(Rank, Rank) -> bool) -> Vec<(Rank, Rank)> {
        let mut left = Vec::from_iter(1..self.ranks());
        let (mut pairs, mut near) = (Vec::new(), 0);
        for next in 0.. {
            pairs.extend(left.extract_if(.., |far| leads(near, *far)).map(|far| (near, far)));
            let Some(pair) = pairs.get(next) else { break };
            near = pair.1;
        }
        pairs
    }

    /// The IO die, 0 or 1, of the port through which `rank` reaches `peer` on that
    /// [route](Self::route). `None` if there is no route, or the two are one rank.
    pub fn die(&self, rank: Rank, peer: Rank, layer: Option<u8>) -> Option<u8> {
        let first = *self.route(rank, peer, layer).ok()?.links.first()?;
        Some(self.link_specs[first as usize].link_kind.die)
    }

    /// The IO die of a rank's first link to a switch of this layer, whether or not a route takes it.
    pub fn attachment_die(&self, rank: Rank, layer: u8) -> Option<u8> {
        let (whole, rank) =
            (self.whole(), (rank < self.ranks()).then(|| self.rank_in_whole(rank))?);
        let links = whole.router().up.row(rank);
        let mut specs = links.iter().map(|entry| &whole.link_specs[entry.1 as usize]);
        specs.find(|spec| spec.serves(layer)).map(|spec| spec.link_kind.die)
    }

    fn direct(&self, from: Rank, to: Rank, layer: u8) -> Option<Route> {
        let row = self.router().direct.row(from);
        let mut links = row[row.partition_point(|entry| entry.0 < to)..]
            .iter()
            .take_while(|entry| entry.0 == to);
        let &(_, link) = links.find(|entry| self.link_specs[entry.1 as usize].serves(layer))?;
        let latency = self.links()[link as usize].latency;
        Some(Route { links: smallvec![link], latency, ..Route::empty(layer) })
    }
}
