//! A figure that is to be fitted, and its prior.

use hcclang_topology::{Figure, FigureKey, FigureUnit};

/// The degrees of freedom of the priors, which are Student's t. Their heavy tails let one figure
/// move far, where a normal prior would move all of them a little.
const PRIOR_FREEDOM: f64 = 3.0;

#[derive(Clone)]
pub(crate) struct Unknown<'a> {
    pub start: &'a Figure,
    /// The scale of its prior.
    scale: f64,
    /// The spread of the normal prior that stands for that one near the present value.
    pub prior_spread: f64,
    /// The logarithm of its value over that of `start`.
    pub offset: f64,
    /// Whether a solution has to leave it as it is.
    pub is_held: bool,
}

impl<'a> Unknown<'a> {
    /// Clusters with the same chip differ in their hosts and their links, and far less in the chip.
    pub fn new(start: &'a Figure) -> Self {
        use FigureKey::*;
        let scale = match start.key {
            Launch | AivLaunch => 1.0,
            MeshLatency | ClosLatency | PcieLatency | RoceLatency => 0.5,
            key if is_link_rate(key) => 0.4,
            // Published times of one chip ask for anything from 0.7 to 1.8 us.
            AicpuTask => 0.3,
            _ => start.spread.clamp(0.12, 0.25),
        };
        Self { start, scale, prior_spread: scale, offset: 0.0, is_held: false }
    }

    /// Whether it is the rate of a kind of link.
    pub fn is_link_rate(&self) -> bool {
        is_link_rate(self.start.key)
    }

    /// Lets the next solution move it freely.
    pub fn loosen(&mut self) {
        self.prior_spread = 10.0;
    }

    /// Matches the normal prior to the heavy-tailed one at the present value.
    pub fn reweigh(&mut self) {
        let squares = PRIOR_FREEDOM * self.scale.powi(2) + self.offset.powi(2);
        self.prior_spread = (squares / (PRIOR_FREEDOM + 1.0)).sqrt();
    }

    /// The negative logarithm of its prior's density.
    pub fn cost(&self) -> f64 {
        (PRIOR_FREEDOM + 1.0) / 2.0 * ((self.offset / self.scale).powi(2) / PRIOR_FREEDOM).ln_1p()
    }

    /// Its present value, within what a cluster file can hold.
    fn value(&self) -> f64 {
        let value = self.start.value * self.offset.clamp(-12.0, 12.0).exp();
        match self.start.unit {
            FigureUnit::Percent => value.clamp(1.0, 100.0),
            FigureUnit::Ratio => value.clamp(0.1, 1000.0),
            _ => value.clamp(1e-6, 1e6),
        }
    }

    /// With its present value.
    pub fn figure(&self) -> Figure {
        let mut figure = self.start.clone();
        figure.value = self.value();
        figure
    }

    /// As it is if the times say nothing about it. A preset's own spread is that on the machine for
    /// which it was made, and this cluster may differ by as much as the prior allows.
    pub fn unfixed(&self) -> Figure {
        let mut figure = self.start.clone();
        if !figure.is_stated() {
            figure.spread = figure.spread.max(self.scale);
        }
        figure
    }

    /// The power of its value to which the time that it causes is proportional.
    pub fn exponent(&self) -> f64 {
        if matches!(self.start.unit, FigureUnit::GigabytesPerSecond | FigureUnit::Ratio) {
            -1.0
        } else {
            1.0
        }
    }

    /// That power of its present value.
    pub fn factor(&self) -> f64 {
        self.value().powf(self.exponent())
    }
}

fn is_link_rate(key: FigureKey) -> bool {
    use FigureKey::*;
    matches!(key, MeshBandwidth | ClosBandwidth | PcieBandwidth | RoceBandwidth)
}
