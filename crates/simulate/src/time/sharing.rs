//! Max-min fair rates, computed for each bottleneck instead of for each flow.
//!
//! Every flow has an *owner*: the bottleneck resource on its path. All flows that a resource owns
//! have the same rate. So one counter tracks their progress, and one entry for each other resource
//! tracks their load on it. Progressive filling then touches a single flow only when its owner
//! changes. Each computation of rates is an *epoch*.
//!
//! A flow that is sprayed over several paths puts only a share of its rate on each link. That share
//! is its *weight* there. Weights are integers, so that adding and removing them leaves no residue.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::mem::take;

use smallvec::SmallVec;

/// The weight of a flow that passes through a resource in full.
const WHOLE: f64 = (1_u64 << 31) as f64;

/// Congestion sets in above the first of these numbers of flows, and is full at the second.
const CONGESTING_FLOWS: [f64; 2] = [4.0, 7.0];

/// How congested a Clos is, from 0 to 1, at a receiver with this many flows, whose senders have
/// that many each.
pub fn congestion(at_receiver: f64, at_senders: f64) -> f64 {
    let [onset, full] = CONGESTING_FLOWS;
    ((at_receiver.min(at_senders) - onset) / (full - onset)).clamp(0.0, 1.0)
}

/// A link, a memory or a core.
#[derive(Clone, Copy)]
pub(super) struct Resource {
    /// Positive and finite.
    pub capacity: f64,
    /// The fraction of its capacity that it loses when it is fully congested.
    pub congestion_loss: f64,
}

/// A resource, and a flow's weight on it.
#[derive(Clone, Copy)]
pub(super) struct ResourceUse {
    pub at: u32,
    weight: u64,
}

impl ResourceUse {
    /// `share` is above 0. It is rounded up, so no resource is overbooked.
    pub fn new(at: u32, share: f64) -> Self {
        Self { at, weight: (share * WHOLE).ceil() as u64 }
    }

    pub fn share(self) -> f64 {
        whole_flows(self.weight)
    }
}

/// A sum of weights, as a number of whole flows.
fn whole_flows(weight: u64) -> f64 {
    weight as f64 / WHOLE
}

#[derive(Default)]
struct RatedFlow<'a> {
    /// No resource is listed twice.
    path: &'a [ResourceUse],
    /// For each resource of the path: this flow's index in that resource's `users`.
    places: SmallVec<[u32; 4]>,
    owner: u32,
    /// The flow ends when its owner's `served` reaches this value.
    goal: f64,
    /// Distinguishes its current entry in its owner's `goals` from stale ones.
    stamp: u64,
}

/// The flows that couple one resource to another.
struct Coupling {
    other: u32,
    /// The weight of this resource's own flows on the other resource.
    load: u64,
    /// How many flows of either resource use the other.
    flows: u32,
}

#[derive(Default)]
struct SharedResource {
    capacity: f64,
    congestion_loss: f64,
    users: Vec<u32>,
    /// The weight of all users on it.
    weight: u64,
    /// Sorted by the other resource.
    couplings: Vec<Coupling>,
    /// How many flows it owns, and their weight on it.
    owned: u32,
    owned_weight: u64,
    /// The goal, stamp and id of each own flow. Goals are not negative, so their bits sort like the
    /// numbers.
    goals: BinaryHeap<Reverse<(u64, u64, u32)>>,
    /// The service that each own flow has received up to the time `since`, and its rate from then
    /// on.
    served: f64,
    since: f64,
    rate: f64,
}

impl SharedResource {
    fn catch_up(&mut self, now: f64) {
        self.served =
            if self.owned == 0 { 0.0 } else { self.served + self.rate * (now - self.since) };
        self.since = now;
    }
}

/// A resource's state during progressive filling.
#[derive(Clone, Copy, Default)]
struct FillState {
    /// The last epoch that reached it.
    epoch: u64,
    /// The capacity that is not yet allocated, and the weight of the users that have no rate yet.
    residual: f64,
    unrated: u64,
}

impl FillState {
    fn fair_share(self) -> f64 {
        self.residual / whole_flows(self.unrated)
    }
}

/// Resources and the flows on them. The caller numbers the flows and keeps the time.
#[derive(Default)]
pub(super) struct FairShares<'a> {
    resources: Vec<SharedResource>,
    fills: Vec<FillState>,
    flows: Vec<RatedFlow<'a>>,
    stamps: u64,
    /// The number of epochs so far, and the resources that the last one reached.
    pub epochs: u64,
    pub reached: Vec<u32>,
    /// Kept between epochs only to reuse its allocation.
    levels: BinaryHeap<Reverse<(u64, u32)>>,
}

impl<'a> FairShares<'a> {
    pub fn new(resources: &[Resource]) -> Self {
        let idle = |&Resource { capacity, congestion_loss }| SharedResource {
            capacity,
            congestion_loss,
            ..SharedResource::default()
        };
        let resources = Vec::from_iter(resources.iter().map(idle));
        Self { fills: vec![FillState::default(); resources.len()], resources, ..Self::default() }
    }

    /// A resource's capacity under its present flows. It is congested if it has many flows, and the
    /// first links of those have many too. A sample of the flows stands for all.
    fn usable_capacity(&self, at: u32) -> f64 {
        const SAMPLE: usize = 8;
        let SharedResource { capacity, congestion_loss, ref users, .. } =
            self.resources[at as usize];
        if congestion_loss == 0.0 || users.len() as f64 <= CONGESTING_FLOWS[0] {
            return capacity;
        }
        let sample = &users[..users.len().min(SAMPLE)];
        let at_sender =
            |&id: &u32| self.resources[self.flows[id as usize].path[0].at as usize].users.len();
        let at_senders = sample.iter().map(at_sender).sum::<usize>() as f64 / sample.len() as f64;
        capacity * (1.0 - congestion_loss * congestion(users.len() as f64, at_senders))
    }

    /// The last epoch that reached a resource.
    pub fn epoch(&self, at: u32) -> u64 {
        self.fills[at as usize].epoch
    }

    /// An upper bound on the rate of one more flow on this resource.
    pub fn ceiling(&self, ResourceUse { at, weight }: ResourceUse) -> f64 {
        let resource = &self.resources[at as usize];
        if resource.owned > 0 { resource.rate } else { resource.capacity / whole_flows(weight) }
    }

    /// The earliest end among a resource's own flows at the current rate, and that flow's id.
    pub fn first_end(&mut self, at: u32) -> Option<(f64, u32)> {
        let resource = &mut self.resources[at as usize];
        loop {
            let Reverse((goal, stamp, id)) = *resource.goals.peek()?;
            if self.flows[id as usize].stamp == stamp {
                let left = (f64::from_bits(goal) - resource.served).max(0.0);
                return Some((resource.since + left / resource.rate, id));
            }
            resource.goals.pop();
        }
    }

    /// Adds a flow. The caller must call [`Self::share`] before time advances.
    pub fn add(&mut self, id: u32, path: &'a [ResourceUse], amount: f64, now: f64) {
        let (mut places, mut owner, mut least) = (SmallVec::new(), path[0].at, f64::INFINITY);
        for &ResourceUse { at, weight } in path {
            let resource = &mut self.resources[at as usize];
            places.push(resource.users.len() as u32);
            resource.users.push(id);
            resource.weight += weight;
            let share = resource.capacity / whole_flows(resource.weight);
            if share < least {
                (owner, least) = (at, share);
            }
        }
        if self.flows.len() <= id as usize {
            self.flows.resize_with(id as usize + 1, RatedFlow::default);
        }
        self.flows[id as usize] = RatedFlow { path, places, ..RatedFlow::default() };
        self.resources[owner as usize].catch_up(now);
        self.set_owner(id, owner, amount);
    }

    /// Removes a flow. The others keep their rates until the next epoch.
    pub fn remove(&mut self, id: u32) {
        self.clear_owner(id);
        let RatedFlow { path, places, .. } = take(&mut self.flows[id as usize]);
        for (&ResourceUse { at, weight }, place) in path.iter().zip(places) {
            self.resources[at as usize].weight -= weight;
            let users = &mut self.resources[at as usize].users;
            users.swap_remove(place as usize);
            if let Some(&moved) = users.get(place as usize) {
                let RatedFlow { path, places, .. } = &mut self.flows[moved as usize];
                path.iter()
                    .zip(places)
                    .filter(|pair| pair.0.at == at)
                    .for_each(|pair| *pair.1 = place);
            }
        }
    }

    fn set_owner(&mut self, id: u32, owner: u32, left: f64) {
        self.stamps += 1;
        let (flow, resource) = (&mut self.flows[id as usize], &mut self.resources[owner as usize]);
        (flow.owner, flow.goal, flow.stamp) = (owner, resource.served + left, self.stamps);
        resource.goals.push(Reverse((flow.goal.to_bits(), flow.stamp, id)));
        resource.owned += 1;
        self.couple(id, 1);
    }

    fn clear_owner(&mut self, id: u32) {
        self.couple(id, -1);
        self.flows[id as usize].stamp = 0;
        let resource = &mut self.resources[self.flows[id as usize].owner as usize];
        resource.owned -= 1;
        if resource.goals.len() > 2 * resource.owned as usize {
            resource
                .goals
                .retain(|Reverse((_, stamp, id))| self.flows[*id as usize].stamp == *stamp);
        }
    }

    /// Adds a flow to, or removes it from, its owner's weight and the couplings between its owner
    /// and the rest of its path.
    fn couple(&mut self, id: u32, change: i32) {
        let RatedFlow { path, owner, .. } = self.flows[id as usize];
        for &ResourceUse { at, weight } in path {
            let weight = i64::from(change) * weight as i64;
            if at == owner {
                let owned_weight = &mut self.resources[at as usize].owned_weight;
                *owned_weight = owned_weight.wrapping_add_signed(weight);
                continue;
            }
            for (own, other, load) in [(owner, at, weight), (at, owner, 0)] {
                let couplings = &mut self.resources[own as usize].couplings;
                let place = couplings
                    .binary_search_by_key(&other, |coupling| coupling.other)
                    .unwrap_or_else(|place| {
                        couplings.insert(place, Coupling { other, load: 0, flows: 0 });
                        place
                    });
                let coupling = &mut couplings[place];
                coupling.load = coupling.load.wrapping_add_signed(load);
                coupling.flows = coupling.flows.wrapping_add_signed(change);
                if coupling.flows == 0 {
                    couplings.remove(place);
                }
            }
        }
    }

    /// Recomputes the rates of all resources that flows connect to `first`. Returns the number of
    /// their flows.
    pub fn share(&mut self, first: u32, now: f64) -> u32 {
        self.epochs += 1;
        self.fills[first as usize].epoch = self.epochs;
        self.reached.clear();
        self.reached.push(first);
        let (mut levels, mut done, mut flows) = (take(&mut self.levels).into_vec(), 0, 0);
        levels.clear();
        while let Some(&at) = self.reached.get(done) {
            let capacity = self.usable_capacity(at);
            let (resource, fill) = (&mut self.resources[at as usize], &mut self.fills[at as usize]);
            resource.catch_up(now);
            (done, flows) = (done + 1, flows + resource.owned);
            (fill.residual, fill.unrated) = (capacity, resource.weight);
            if fill.unrated > 0 {
                levels.push(Reverse((fill.fair_share().to_bits(), at)));
            }
            for coupling in &resource.couplings {
                let seen = &mut self.fills[coupling.other as usize].epoch;
                if *seen != self.epochs {
                    *seen = self.epochs;
                    self.reached.push(coupling.other);
                }
            }
        }
        self.levels = levels.into();
        let mut unrated = flows;
        while let Some((at, rate)) = (unrated > 0).then(|| self.next_bottleneck()).flatten() {
            unrated -= self.fix(at, rate);
        }
        flows
    }

    /// The resource with the smallest fair share for its users without a rate, and that share.
    fn next_bottleneck(&mut self) -> Option<(u32, f64)> {
        loop {
            let mut top = self.levels.peek_mut()?;
            let Reverse((listed, at)) = *top;
            let fill = self.fills[at as usize];
            // Fair shares only grow, so a stale entry comes up too early, never too late.
            if fill.unrated == 0 {
                PeekMut::pop(top);
            } else if fill.fair_share() > f64::from_bits(listed) {
                top.0.0 = fill.fair_share().to_bits();
            } else {
                PeekMut::pop(top);
                return Some((at, f64::from_bits(listed)));
            }
        }
    }

    /// Makes a resource the owner of all its users without a rate, and gives them `rate`. Returns
    /// their number.
    fn fix(&mut self, at: u32, rate: f64) -> u32 {
        let (unrated, mut place) = (self.fills[at as usize].unrated, 0);
        while self.resources[at as usize].owned_weight < unrated {
            let id = self.resources[at as usize].users[place];
            let RatedFlow { owner, goal, .. } = self.flows[id as usize];
            if owner != at && self.fills[owner as usize].unrated > 0 {
                self.clear_owner(id);
                self.set_owner(id, at, (goal - self.resources[owner as usize].served).max(0.0));
            }
            place += 1;
        }
        let resource = &mut self.resources[at as usize];
        (resource.rate, self.fills[at as usize].unrated) = (rate, 0);
        for coupling in &resource.couplings {
            let fill = &mut self.fills[coupling.other as usize];
            fill.residual -= whole_flows(coupling.load) * rate;
            fill.unrated -= coupling.load;
        }
        resource.owned
    }
}
