//! Lists a cluster's routes, and picks a few that saturate its switches.

use std::collections::{BTreeMap, VecDeque};

use hcclang_ir::{Engine, Interrupt, Interrupted, Rank};
use hcclang_simulate::congestion;
use hcclang_topology::{Node, Route, Topology, component_labels};
use rustc_hash::FxHashSet;

use crate::request::SynthesisRequest;

/// A logical link: a route from one rank to another that a transfer can take.
#[derive(Debug, Clone)]
pub struct Wire {
    pub from: Rank,
    pub to: Rank,
    /// The layer that a transfer must name to take it. `None` for the pair's default route.
    pub layer: Option<u8>,
    pub route: Route,
}

/// The distinct routes from one rank to another, the lowest layer first.
pub fn between(topology: &Topology, from: Rank, to: Rank) -> Vec<Wire> {
    let mut wires: Vec<Wire> = Vec::new();
    let Some(route) = topology.route(from, to, None).ok().filter(|_| from != to) else {
        return wires;
    };
    let lowest = route.layer;
    wires.push(Wire { from, to, layer: None, route });
    for layer in topology.layers().iter().map(|layer| layer.number).filter(|&it| it > lowest) {
        if let Ok(route) = topology.route(from, to, Some(layer))
            && wires.iter().all(|known| known.route.links != route.links)
        {
            wires.push(Wire { from, to, layer: Some(layer), route });
        }
    }
    wires
}

/// The routes of [`between`] that the Target can use. A channel needs links both ways, and a CCU
/// and a vector core have one channel to each peer.
pub fn usable(request: &SynthesisRequest, from: Rank, to: Rank) -> Vec<Wire> {
    let mut wires = between(request.topology, from, to);
    match request.target.engine {
        Engine::Generic | Engine::Cpu => {}
        Engine::Aiv => {
            wires.truncate(1);
            wires.retain(|it| request.topology.aiv_channel(from, to, Some(it.route.layer)).is_ok());
        }
        Engine::Ccu => {
            wires.truncate(usize::from(request.topology.route(to, from, None).is_ok()));
        }
        Engine::Aicpu => wires.retain(|Wire { route: Route { layer, .. }, .. }| {
            request.topology.channel(from, to, Some(*layer)).is_ok_and(|it| it.layer == *layer)
        }),
    }
    wires
}

/// If some ranks cannot reach the others: the smaller side of a cut, and whether a one-way route
/// crosses it.
pub fn find_disconnection(request: &SynthesisRequest) -> Option<(Vec<Rank>, bool)> {
    let (topology, ranks) = (request.topology, request.topology.ranks());
    let leads = |from, to| !usable(request, from, to).is_empty();
    let mut trees =
        [topology.reach(leads), topology.reach(|near, far| leads(far, near))].into_iter();
    let tree = trees.find(|tree| tree.len() + 1 < ranks as usize)?;
    let reached = FxHashSet::from_iter(tree.into_iter().map(|pair| pair.1).chain([0]));
    let (near, far): (Vec<_>, Vec<_>) = (0..ranks).partition(|rank| reached.contains(rank));
    let joins = |from, to| topology.route(from, to, None).is_ok();
    let one_way = near.iter().any(|&a| far.iter().any(|&b| joins(a, b) || joins(b, a)));
    Some((if near.len() < far.len() { near } else { far }, one_way))
}

/// The ranks, server by server. Regular clusters are symmetric under rotations of this order.
pub fn ranks_by_server(topology: &Topology) -> Vec<Rank> {
    topology.servers().concat()
}

/// Every direct link, and enough routes through switches to saturate them, with about `degree`
/// routes at a typical port.
///
/// A port with few peers streams to them. A port with many pays the latency for each, and collides
/// with other senders at the receiver.
pub fn sparse(
    request: &SynthesisRequest,
    degree: u32,
    interrupt: &Interrupt,
) -> Result<Vec<Wire>, Interrupted> {
    let topology = request.topology;
    let mut wires = Vec::new();
    for (id, link) in (0..).zip(topology.links()) {
        if let (Node::Rank(from), Node::Rank(to)) = (link.from, link.to) {
            wires.extend(usable(request, from, to).into_iter().find(|it| it.route.links[0] == id));
        }
    }
    let mut server_of = vec![0; topology.ranks() as usize];
    for (server, ranks) in topology.servers().iter().enumerate() {
        ranks.iter().for_each(|&rank| server_of[rank as usize] = server);
    }
    let fabric_of = fabrics(topology);
    let mut ports = BTreeMap::<_, (FxHashSet<Rank>, Vec<f64>)>::new();
    for (id, link) in (0..).zip(topology.links()).filter(|&(id, _)| topology.pool(id) == id) {
        if let (Node::Rank(rank), Node::Switch(switch)) = (link.from, link.to) {
            let (ranks, widths) = ports.entry(fabric_of[switch as usize]).or_default();
            ranks.insert(rank);
            widths.push(topology.capacities()[id as usize]);
        }
    }
    for (id, (attached, mut widths)) in ports {
        widths.sort_by(f64::total_cmp);
        let mut members = ranks_by_server(topology);
        members.retain(|rank| attached.contains(rank));
        let fabric = SwitchFabric {
            request,
            serves: &|wire| match topology.links()[wire.route.links[0] as usize].to {
                Node::Switch(switch) => fabric_of[switch as usize] == id,
                Node::Rank(_) => false,
            },
            server_of: &server_of,
            members,
            nominal: widths[widths.len() / 2] / f64::from(degree),
            room: topology.capacities().iter().map(|rate| rate * (1.0 - 1e-9)).collect(),
        };
        wires.append(&mut fabric.fill(degree, &wires, interrupt)?);
    }
    connect(request, &mut wires, interrupt)?;
    Ok(wires)
}

/// For each switch: the lowest-numbered switch that trunks connect it to.
fn fabrics(topology: &Topology) -> Vec<u32> {
    let trunks = topology.links().iter().filter_map(|link| match (link.from, link.to) {
        (Node::Switch(a), Node::Switch(b)) => Some((a, b)),
        _ => None,
    });
    component_labels(topology.switches(), trunks)
}

/// Switches that are connected by trunks, and the ranks attached to them.
struct SwitchFabric<'a> {
    request: &'a SynthesisRequest<'a>,
    serves: &'a dyn Fn(&Wire) -> bool,
    server_of: &'a [usize],
    members: Vec<Rank>,
    /// The bandwidth that each route reserves.
    nominal: f64,
    /// For each link: the bandwidth that is not reserved.
    room: Vec<f64>,
}

impl SwitchFabric<'_> {
    /// Connects each member to the one a fixed number of positions later. Repeats with the best
    /// remaining shift until all bandwidth is reserved.
    fn fill(
        mut self,
        degree: u32,
        earlier: &[Wire],
        interrupt: &Interrupt,
    ) -> Result<Vec<Wire>, Interrupted> {
        /// A shift is scored on a sample of about this many pairs.
        const SAMPLE: usize = 128;
        let count = self.members.len();
        let mut shifts = Vec::from_iter(1..count);
        let mut chosen = Vec::new();
        for _ in 0..4 * degree + 4 {
            let ends = earlier.iter().chain(&chosen).map(|wire: &Wire| (wire.from, wire.to));
            let hops = distances(self.request.topology.ranks(), ends, self.members[0]);
            let mut best = None;
            for (index, &shift) in shifts.iter().enumerate() {
                interrupt.poll()?;
                let sample = (0..count).step_by((count / SAMPLE) | 1);
                let gain: usize = sample.map(|position| self.gain(position, shift)).sum();
                let merit = (gain, hops[self.members[shift] as usize], count - shift);
                best = best.max((gain > 0).then_some((merit, index)));
            }
            let Some((_, index)) = best else { break };
            let shift = shifts.remove(index);
            for position in 0..count {
                let Some(wire) = self.open(position, shift) else { continue };
                wire.route
                    .loads()
                    .for_each(|(link, share)| self.room[link] -= share * self.nominal);
                chosen.push(wire);
            }
        }
        Ok(chosen)
    }

    /// The route from a position to the one `shift` later, if all its links have bandwidth left.
    fn open(&self, position: usize, shift: usize) -> Option<Wire> {
        let (from, to) =
            (self.members[position], self.members[(position + shift) % self.members.len()]);
        let has_room =
            |wire: &Wire| wire.route.links.iter().all(|&it| self.room[it as usize] > 0.0);
        usable(self.request, from, to).into_iter().find(|it| (self.serves)(it) && has_room(it))
    }

    /// A route is worth more the farther it goes.
    fn gain(&self, position: usize, shift: usize) -> usize {
        self.open(position, shift).map_or(0, |Wire { from, to, route, .. }| {
            let leaves = self.server_of[from as usize] != self.server_of[to as usize];
            let hops: f64 = route.loads().map(|(_, share)| share).sum();
            hops.round() as usize + 2 * usize::from(leaves)
        })
    }
}

/// The hops from `start` to each rank; `u32::MAX` if it is unreachable.
pub fn distances(ranks: u32, ends: impl Iterator<Item = (Rank, Rank)>, start: Rank) -> Vec<u32> {
    let mut next = vec![Vec::new(); ranks as usize];
    ends.for_each(|(from, to)| next[from as usize].push(to));
    let mut hops = vec![u32::MAX; ranks as usize];
    hops[start as usize] = 0;
    let mut queue = VecDeque::from([start]);
    while let Some(rank) = queue.pop_front() {
        for &to in &next[rank as usize] {
            if hops[to as usize] == u32::MAX {
                hops[to as usize] = hops[rank as usize] + 1;
                queue.push_back(to);
            }
        }
    }
    hops
}

/// Adds routes until every rank reaches every other. [`find_disconnection`] has shown that this is
/// possible.
pub fn connect(
    request: &SynthesisRequest,
    wires: &mut Vec<Wire>,
    interrupt: &Interrupt,
) -> Result<(), Interrupted> {
    let topology = request.topology;
    for forward in [true, false] {
        let facing = |a, b| if forward { (a, b) } else { (b, a) };
        loop {
            interrupt.poll()?;
            let ends = wires.iter().map(|wire| facing(wire.from, wire.to));
            let hops = distances(topology.ranks(), ends, 0);
            let (near, far): (Vec<_>, Vec<_>) =
                (0..topology.ranks()).partition(|&rank| hops[rank as usize] != u32::MAX);
            let mut pairs = far.iter().flat_map(|&b| near.iter().rev().map(move |&a| facing(a, b)));
            match pairs.find_map(|(from, to)| usable(request, from, to).into_iter().next()) {
                Some(wire) => wires.push(wire),
                None => break,
            }
        }
    }
    Ok(())
}

/// Each link's capacity while all these routes are in use, which may congest a Clos.
pub fn busy_capacities<'a>(
    topology: &Topology,
    routes: impl Iterator<Item = &'a Route> + Clone,
) -> Vec<f64> {
    let mut capacities = topology.capacities().to_vec();
    let mut flows = vec![0.0; capacities.len()];
    routes.clone().flat_map(Route::loads).for_each(|(link, _)| flows[link] += 1.0);
    let mut at_senders = vec![0.0; flows.len()];
    for route in routes {
        let at_sender = route.loads().next().map_or(0.0, |(first, _)| flows[first]);
        route.loads().for_each(|(link, _)| at_senders[link] += at_sender / flows[link]);
    }
    for link in (0..topology.links().len()).filter(|&link| topology.is_clos_delivery(link as u32)) {
        let loss = topology.costs().congestion * congestion(flows[link], at_senders[link]);
        capacities[link] *= 1.0 - loss;
    }
    capacities
}
