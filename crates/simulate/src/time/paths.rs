//! The resources that flows share, and the paths of flows over them.

use super::sharing::{Resource, ResourceUse};

/// The resources of one kind of flow, as a range of [`Paths`].
#[derive(Clone, Copy, Default)]
pub(super) struct FlowPath {
    start: u32,
    end: u32,
    /// The rate of a flow that shares none of them.
    pub rate: f64,
}

impl FlowPath {
    /// The resources of this path, of a later one, and of all that were added between them. Some may be
    /// listed twice, so it can only be reserved.
    pub fn through(self, last: Self) -> Self {
        Self { end: last.end, ..self }
    }
}

/// All resources and paths of a simulation.
#[derive(Default)]
pub(super) struct Paths {
    pub resources: Vec<Resource>,
    uses: Vec<ResourceUse>,
    /// For each use: its share, which its weight only approximates.
    shares: Vec<f64>,
}

impl Paths {
    /// Adds a resource, and returns its number.
    pub fn add_resource(&mut self, resource: Resource) -> u32 {
        self.resources.push(resource);
        self.resources.len() as u32 - 1
    }

    /// Adds a path over one or more distinct resources, each with the share of a flow that it carries.
    pub fn add(&mut self, loads: impl IntoIterator<Item = (u32, f64)>) -> FlowPath {
        let (start, mut rate) = (self.uses.len() as u32, f64::INFINITY);
        for (at, share) in loads {
            let used = ResourceUse::new(at, share);
            rate = rate.min(self.rate_on(used));
            self.uses.push(used);
            self.shares.push(share);
        }
        FlowPath { start, end: self.uses.len() as u32, rate }
    }

    #[inline]
    pub fn uses(&self, path: FlowPath) -> &[ResourceUse] {
        &self.uses[path.start as usize..path.end as usize]
    }

    /// Each resource of a path, with its share.
    pub fn loads(&self, path: FlowPath) -> impl Iterator<Item = (u32, f64)> {
        (path.start as usize..path.end as usize).map(|nth| (self.uses[nth].at, self.shares[nth]))
    }

    /// The resource that limits a flow that shares none.
    pub fn narrowest(&self, path: FlowPath) -> Option<u32> {
        self.uses(path).iter().find(|&&used| self.rate_on(used) == path.rate).map(|used| used.at)
    }

    fn rate_on(&self, used: ResourceUse) -> f64 {
        self.resources[used.at as usize].capacity / used.share()
    }
}
