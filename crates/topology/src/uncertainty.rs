//! How sure the figures are, and what follows for a time that depends on them.

use std::ops::{Index, IndexMut};

use crate::{FigureBasis, FigureKey, FigureUnit, Topology};

impl FigureBasis {
    /// The spread of a figure for which none is stated.
    pub(crate) fn usual_spread(self, key: FigureKey, unit: FigureUnit) -> f64 {
        let is_rate = matches!(unit, FigureUnit::GigabytesPerSecond | FigureUnit::Ratio);
        match self {
            _ if key.is_setting() => 0.0,
            Self::Given => 0.0,
            Self::Measured | Self::Fitted if is_rate => 0.03,
            Self::Measured | Self::Fitted => 0.08,
            Self::Assumed if is_rate => 0.2,
            Self::Assumed => 0.4,
        }
    }
}

impl FigureKey {
    /// Whether only the vector cores' times depend on it.
    pub fn is_of_cores(self) -> bool {
        (Self::AivLaunch..=Self::AivCacheMib).contains(&self)
    }

    /// Whether it describes the cluster's shape, the calls or the model, and is no speed or cost.
    pub fn is_setting(self) -> bool {
        use FigureKey::{AivCacheMib, Alone, Oversubscription, Residual, ServersPerLeaf};
        matches!(self, ServersPerLeaf | Oversubscription | AivCacheMib | Alone | Residual)
    }
}

/// For each figure: the derivative of a time's logarithm by the figure's logarithm. A time that is
/// all spent on one link has -1 for its bandwidth.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sensitivity([f64; FigureKey::COUNT]);

impl Default for Sensitivity {
    fn default() -> Self {
        Self([0.0; FigureKey::COUNT])
    }
}

impl Sensitivity {
    /// Every derivative times a factor.
    pub fn scaled(self, factor: f64) -> Self {
        Self(self.0.map(|each| each * factor))
    }

    /// The sensitivity of this time over another.
    pub fn over(self, other: &Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] - other.0[at]))
    }
}

impl Index<FigureKey> for Sensitivity {
    type Output = f64;

    fn index(&self, key: FigureKey) -> &f64 {
        &self.0[key as usize]
    }
}

impl IndexMut<FigureKey> for Sensitivity {
    fn index_mut(&mut self, key: FigureKey) -> &mut f64 {
        &mut self.0[key as usize]
    }
}

impl Topology {
    /// The variance of a time's logarithm that the figures' spreads cause.
    pub fn variance(&self, sensitivity: &Sensitivity) -> f64 {
        let shift = |key| self.figure(key).map_or(0.0, |figure| figure.spread * sensitivity[key]);
        let own: f64 = self.figures().iter().map(|figure| shift(figure.key).powi(2)).sum();
        let pairs = self.calibration.iter().flat_map(|it| &it.correlations);
        let shared: f64 = pairs.map(|&(a, b, correlation)| correlation * shift(a) * shift(b)).sum();
        (own + 2.0 * shared).max(0.0)
    }

    /// The standard deviation of a time's logarithm if all figures are right.
    pub fn residual(&self) -> f64 {
        self.figure(FigureKey::Residual).map_or(0.0, |figure| figure.unit.base(figure.value))
    }
}
