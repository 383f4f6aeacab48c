//! Vector clocks of hosts, blocks and streams.

/// A host, a block or a stream. Each does one thing after another.
pub type ActorId = usize;

/// A point in the life of an actor.
#[derive(Debug, Clone, Copy)]
pub struct Epoch {
    pub actor: ActorId,
    tick: u32,
}

/// By actor: its latest point that is sure to have passed.
#[derive(Debug, Clone, Default)]
pub struct Clock(Vec<u32>);

impl Clock {
    pub fn has(&self, epoch: Epoch) -> bool {
        self.0.get(epoch.actor).is_some_and(|&tick| tick >= epoch.tick)
    }

    pub fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// Takes this actor's own clock to a point that no one else has heard of.
    pub fn tick(&mut self, actor: ActorId) -> Epoch {
        self.0.resize(self.0.len().max(actor + 1), 0);
        self.0[actor] += 1;
        Epoch { actor, tick: self.0[actor] }
    }
}
