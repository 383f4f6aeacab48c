//! Figures: the named numbers from which bandwidths and latencies are computed.

use std::borrow::Cow;

use serde::Serialize;

use crate::{FigureBasis, FigureUnit};

/// The costs of a rank's local work.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Costs {
    /// Seconds for each call.
    pub launch: f64,
    /// Seconds to start one task on the engine: a Plan's launch step.
    pub task: f64,
    /// Seconds to issue a transfer.
    pub step: f64,
    /// The most seconds that a transfer between ranks loses while it comes up to speed.
    pub ramp: f64,
    /// Seconds for a local signal to arrive.
    pub flag: f64,
    /// Seconds before a local copy or fold moves its first byte.
    pub memory_latency: f64,
    /// Bytes a second that a rank copies locally.
    pub copy: f64,
    /// Bytes a second that a rank reduces locally.
    pub reduce: f64,
    /// The fraction, from 0 to 1, of a reducing transfer's arithmetic that overlaps the arrival of
    /// its data.
    pub overlap: f64,
    /// The fraction of its bandwidth that a congested Clos fails to deliver.
    pub congestion: f64,
    /// What a call on the AICPU pays in addition.
    pub aicpu: QueueingCosts,
    /// What a call on the vector cores pays, in place of the times above.
    pub aiv: CoreCosts,
}

/// The costs of a kernel whose cores move the data by their own loads and stores.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct CoreCosts {
    /// Seconds for each launch.
    pub launch: f64,
    /// Seconds to start one block. The blocks of a launch start one after another.
    pub block: f64,
    /// Seconds for a transfer, apart from its bytes and its route. One look at a flag takes as long.
    pub step: f64,
    /// Seconds from the store of a flag to the end of the poll that sees it, apart from its route.
    pub flag: f64,
    /// The fraction of a route's latency that a load or a store takes.
    pub latency: f64,
    /// Bytes a second that one core moves within its rank.
    pub local: f64,
    /// The same to or from a peer, over a direct link.
    pub mesh: f64,
    /// The same through a switch.
    pub clos: f64,
    /// The rate of loads on a link, over the link's bandwidth. Only a cached call exceeds 1.
    pub read: f64,
    /// The same for stores.
    pub write: f64,
    /// The bytes of a rank's larger buffer up to which a call is cached.
    pub cache: f64,
}

/// The costs of an engine whose tasks a processor puts into queues at each call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct QueueingCosts {
    /// Seconds for each call.
    pub launch: f64,
    /// Seconds for waking the processor. 0 if calls follow one another.
    pub wake: f64,
    /// Seconds for which each task occupies its queue, before it acts.
    pub task: f64,
    /// Seconds in which the processor enqueues one task.
    pub enqueue: f64,
    /// The enqueueing that a call hides, as a fraction of the time for which its tasks run.
    pub hidden: f64,
}

/// A named number from which bandwidths, latencies or costs are computed.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Figure {
    /// The name by which it is overridden.
    pub name: &'static str,
    /// Its value, in `unit`.
    pub value: f64,
    /// Its unit.
    pub unit: FigureUnit,
    /// How it was arrived at.
    pub basis: FigureBasis,
    /// The standard deviation of its logarithm: 0.1 means about 10% either way.
    pub spread: f64,
    /// Where the value comes from.
    pub source: Cow<'static, str>,
    /// Which figure it is.
    #[serde(skip)]
    pub key: FigureKey,
    /// Whether a cluster file gives the value.
    #[serde(skip)]
    pub(crate) is_stated: bool,
}

impl Figure {
    /// Whether an option or a preset's string gives its value, as opposed to a file.
    pub fn is_overridden(&self) -> bool {
        self.basis == FigureBasis::Given && !self.is_stated
    }

    /// Whether a cluster file gives its value.
    pub fn is_stated(&self) -> bool {
        self.is_stated
    }

    /// Reads a value for this figure, or says what is expected.
    pub(crate) fn parse(&self, text: &str) -> Result<f64, &'static str> {
        match (self.unit.parse(text), self.key) {
            (None | Some(0.0), FigureKey::ClosDelivery) => {
                Err("a percentage from 1 to 100, such as 90")
            }
            (None | Some(90.0..), FigureKey::ClosCongestion) => {
                Err("a percentage, 0 or from 1 to below 90, such as 10")
            }
            (value, _) => value.ok_or(self.unit.expected()),
        }
    }
}

macro_rules! keys {
    ($($key:ident $name:literal $unit:ident),+ $(,)?) => {
        /// Identifies a figure.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum FigureKey { $(#[doc = concat!("`", $name, "`.")] $key),+ }

        impl FigureKey {
            /// How many there are.
            pub const COUNT: usize = [$($name),+].len();

            /// The figure's name.
            pub fn name(self) -> &'static str {
                match self { $(Self::$key => $name),+ }
            }

            pub(crate) fn figure(
                self,
                value: f64,
                basis: FigureBasis,
                source: impl Into<Cow<'static, str>>,
            ) -> Figure {
                let (name, unit) = (self.name(), match self { $(Self::$key => FigureUnit::$unit),+ });
                let (spread, source) = (basis.usual_spread(self, unit), source.into());
                Figure { name, value, unit, basis, spread, source, key: self, is_stated: false }
            }
        }
    };
}

keys! {
    MeshBandwidth "mesh_bandwidth" GigabytesPerSecond,
    MeshLatency "mesh_latency" Microseconds,
    ClosBandwidth "clos_bandwidth" GigabytesPerSecond,
    ClosLatency "clos_latency" Microseconds,
    ClosDelivery "clos_delivery" Percent,
    ClosCongestion "clos_congestion" Percent,
    PcieBandwidth "pcie_bandwidth" GigabytesPerSecond,
    PcieLatency "pcie_latency" Microseconds,
    RoceBandwidth "roce_bandwidth" GigabytesPerSecond,
    RoceLatency "roce_latency" Microseconds,
    ServersPerLeaf "servers_per_leaf" Count,
    Oversubscription "oversubscription" Ratio,
    Launch "launch" Microseconds,
    Task "task" Microseconds,
    Step "step" Microseconds,
    Ramp "ramp" Microseconds,
    Flag "flag" Microseconds,
    MemoryLatency "memory_latency" Microseconds,
    Copy "copy" GigabytesPerSecond,
    Reduce "reduce" GigabytesPerSecond,
    Overlap "overlap" Percent,
    AicpuLaunch "aicpu_launch" Microseconds,
    AicpuWake "aicpu_wake" Microseconds,
    AicpuTask "aicpu_task" Microseconds,
    AicpuEnqueue "aicpu_enqueue" Microseconds,
    AicpuHidden "aicpu_hidden" Percent,
    AivLaunch "aiv_launch" Microseconds,
    AivBlock "aiv_block" Microseconds,
    AivStep "aiv_step" Microseconds,
    AivFlag "aiv_flag" Microseconds,
    AivLatency "aiv_latency" Percent,
    AivLocal "aiv_local" GigabytesPerSecond,
    AivMesh "aiv_mesh" GigabytesPerSecond,
    AivClos "aiv_clos" GigabytesPerSecond,
    AivRead "aiv_read" Ratio,
    AivWrite "aiv_write" Ratio,
    AivCacheMib "aiv_cache_mib" Count,
    Alone "alone" Percent,
    Residual "residual" Percent,
}

/// Finds a figure by a name as people type it.
pub(crate) fn find<'a>(figures: &'a mut [Figure], name: &str) -> Option<&'a mut Figure> {
    let name = name.trim().replace('-', "_");
    figures.iter_mut().find(|figure| figure.name.eq_ignore_ascii_case(&name))
}

/// The figures' names, for a message.
pub(crate) fn names(figures: &[Figure]) -> String {
    Vec::from_iter(figures.iter().map(|figure| figure.name)).join(", ")
}

/// A link's bandwidth or latency, which may depend on a figure.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Amount {
    /// In bytes a second, or seconds.
    Fixed(f64),
    /// A multiple of a figure.
    Times(f32, FigureKey),
}

impl Amount {
    pub fn key(self) -> Option<FigureKey> {
        match self {
            Self::Fixed(_) => None,
            Self::Times(_, key) => Some(key),
        }
    }
}

/// The figures in bytes a second and seconds, by key.
pub(crate) struct FigureValues([f64; FigureKey::COUNT]);

impl FigureValues {
    pub fn new(figures: &[Figure]) -> Self {
        let mut values = [f64::NAN; FigureKey::COUNT];
        for figure in figures {
            values[figure.key as usize] = figure.unit.base(figure.value);
        }
        Self(values)
    }

    /// `None` if the cluster lacks this figure.
    pub fn get(&self, key: FigureKey) -> Option<f64> {
        Some(self.0[key as usize]).filter(|value| !value.is_nan())
    }

    pub fn of(&self, amount: Amount) -> f64 {
        match amount {
            Amount::Fixed(value) => value,
            Amount::Times(factor, key) => f64::from(factor) * self.0[key as usize],
        }
    }

    pub fn costs(&self) -> Costs {
        let value = |key| self.get(key).unwrap_or(0.0);
        Costs {
            launch: value(FigureKey::Launch),
            task: value(FigureKey::Task),
            step: value(FigureKey::Step),
            ramp: value(FigureKey::Ramp),
            flag: value(FigureKey::Flag),
            memory_latency: value(FigureKey::MemoryLatency),
            copy: value(FigureKey::Copy),
            reduce: value(FigureKey::Reduce),
            overlap: value(FigureKey::Overlap),
            congestion: value(FigureKey::ClosCongestion),
            aicpu: QueueingCosts {
                launch: value(FigureKey::AicpuLaunch),
                wake: value(FigureKey::AicpuWake) * value(FigureKey::Alone),
                task: value(FigureKey::AicpuTask),
                enqueue: value(FigureKey::AicpuEnqueue),
                hidden: value(FigureKey::AicpuHidden),
            },
            aiv: CoreCosts {
                launch: value(FigureKey::AivLaunch),
                block: value(FigureKey::AivBlock),
                step: value(FigureKey::AivStep),
                flag: value(FigureKey::AivFlag),
                latency: value(FigureKey::AivLatency),
                local: value(FigureKey::AivLocal),
                mesh: value(FigureKey::AivMesh),
                clos: value(FigureKey::AivClos),
                read: value(FigureKey::AivRead),
                write: value(FigureKey::AivWrite),
                cache: value(FigureKey::AivCacheMib) * f64::from(1 << 20),
            },
        }
    }
}
