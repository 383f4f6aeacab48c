//! Clusters: their links, their physical levels, and the groups that an algorithm gets on them.
//!
//! A [`Topology`] comes from a preset or from a file's text, and is never changed in place. It has
//! two faces. The link graph ([`Topology::links`], [`Topology::route`]) says what a transfer
//! costs. The net layers ([`Topology::layers`]) are the cluster as HCCL sees it, and give the
//! [`Level`]s on which the matchers work. Only [`ClusterSpec`] opens files.
//!
//! ```
//! use hcclang_topology::{AlgorithmType, MatcherEngine, Topology};
//!
//! let topology = Topology::preset("950:8+4")?;
//! let groups = topology.groups(&[AlgorithmType::Mesh, AlgorithmType::Nhr], MatcherEngine::default())?;
//! assert_eq!(groups[1][1], [1, 5, 9]);
//! assert_eq!(topology.route(0, 9, None)?.layer, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod acceptance;
mod attributes;
mod automorphism;
mod builder;
mod calibration;
mod channel;
mod chips;
mod cluster;
mod components;
mod conditions;
mod describe;
mod error;
mod figures;
mod forwarding;
mod graph;
mod groups;
mod infer;
mod layers;
mod leaves;
mod levels;
mod limits;
mod matcher;
mod names;
mod other_presets;
mod pools;
mod preset;
mod read;
mod route;
mod router;
mod servers;
mod shape;
mod topology;
mod uncertainty;
mod units;

pub use attributes::{AlgorithmAttributes, CallAttributes, Rejection};
pub use calibration::{CalibrationData, MeasuredCall};
pub use channel::{AicpuChannel, NoChannel};
pub use cluster::{Cluster, ClusterSource, ClusterSpec};
pub use components::{component_labels, rank_components};
pub use conditions::Outage;
pub use describe::{MatchRequest, TopologyDescription};
pub use error::{FieldError, TopologyError};
pub use figures::{CoreCosts, Costs, Figure, FigureKey, QueueingCosts};
pub use graph::{Link, LinkId, Node};
pub use groups::{Layout, parse_members};
pub use layers::Layer;
pub use levels::{Level, LevelView, NoLevels};
pub use limits::FILE_BYTES;
pub use matcher::{Match, MatchError};
pub use names::{
    AlgorithmType, Chip, FigureBasis, Level0Shape, Location, Matcher, MatcherEngine,
    NoLevelsReason, Protocol, Routing, TopoType,
};
pub use preset::DEFAULT_PRESET;
pub use read::ReadOptions;
pub use route::{NoPath, Route};
pub use shape::MeshAxes;
pub use topology::Topology;
pub use uncertainty::Sensitivity;
pub use units::FigureUnit;
