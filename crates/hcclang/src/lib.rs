//! HCCLang's driver, and its public Rust API.
//!
//! Each verb of the command is a function here. It takes an [`AlgorithmSource`] and [`Options`], and
//! returns a result whose `Display` is what the command prints, and whose `Serialize` is its `--json`.
//!
//! ```
//! use hcclang::{Cluster, Options, OverallVerdict};
//!
//! let topology = vec![Cluster::load("950:2x4")?];
//! let options = Options { topology, sizes: vec![8 << 20], ..Options::default() };
//! let report = hcclang::check(&"allreduce/ring".into(), &options)?;
//! assert_eq!(report.verdict, OverallVerdict::Ok);
//! let comparison = hcclang::predict(&["allreduce/ring".into(), "allreduce/nhr".into()], &options)?;
//! println!("{comparison}");
//! # Ok::<(), hcclang::Error>(())
//! ```
//!
//! [`ProgramExt`] writes a [`Program`] of your own, as `examples/ring_operator.rs` does.

mod baseline;
mod budget;
mod call;
mod context;
mod diagnostic;
mod dsl;
mod engine;
mod error;
mod folder;
mod invariance;
mod load;
mod manifest;
mod memory;
mod options;
mod pictures;
mod plan;
mod prediction;
mod program;
mod report;
mod samples;
mod scope;
mod shipped;
mod source;
mod text;
mod units;
mod verbs;

#[cfg(target_os = "linux")]
pub use hcclang_communicator::PluginEnvironment;
pub use hcclang_formats::{
    BlockCounts, CallSize, Job, JobCall, JobTask, RankSelection, TaskOrder, TaskWork, job_to_json,
};
pub use hcclang_ir::ccu::Cann;
pub use hcclang_ir::{
    Accumulation, Action, Block, BundleEntry, Chunk, Collective, CollectiveError, CollectiveKind,
    DataType, Evidence, ExpansionMode, Fault, FaultCode, Initiator, Label, OpControl, OpKind,
    Operator, PerRank, Plan, Program, ProgramError, Rank, RankIndex, RankedChunk, RankedSlices,
    Slices, Source, Step, SymmetricBuilder, SymmetricProgram, SymmetryError, Target, Verdict,
};
pub use hcclang_topology::{
    AlgorithmAttributes, CallAttributes, Cluster, ClusterSource, ClusterSpec, Layout, MatchRequest,
};

pub use baseline::HcclBasis;
pub use context::Context;
pub use diagnostic::Diagnostic;
pub use dsl::{ProgramExt, SymmetricExt};
pub use error::{Error, Result};
pub use options::{CollectiveOption, CountsOption, Options, Timer};
pub use plan::PlanHandle;
pub use prediction::{LinkLoad, PathStep, Prediction, TimeSpent};
pub use program::SharedProgram;
pub use report::{OverallVerdict, Report};
pub use samples::SampleTime;
pub use source::{AlgorithmSource, BuildArguments, Builder};
pub use units::{parse_duration, parse_size};
pub use verbs::bundle::{Thresholds, bundle};
pub use verbs::calibrate::{CalibratedTime, Calibration, FittedFigure, calibrate};
pub use verbs::check::{PlanFormat, check, compile};
pub use verbs::counts::{ExpertCounts, ExpertRouting, counts};
#[cfg(target_os = "linux")]
pub use verbs::emulate::{
    CaseOutcome, EmulatedCall, EmulatedCase, EmulatedRun, Emulation, ServedCall, Toolkit, emulate,
    sdk,
};
pub use verbs::generate::{Generation, ShippedTime, generate};
pub use verbs::job::{
    JobPrediction, JobTuning, TaskTime, TunedCall, load_job, parse_job, predict_job, save_job,
    tune_job,
};
pub use verbs::list::{LibraryAlgorithm, list};
pub use verbs::overlap::{MatrixProduct, Overlap, ProductSide, Tiling};
#[cfg(target_os = "linux")]
pub use verbs::plugins::{PluginReport, plugins};
pub use verbs::predict::{Comparison, predict};
pub use verbs::simulate::{Simulation, simulate};
pub use verbs::synthesize::{Synthesis, synthesize};
pub use verbs::topo::{TopologyQuery, TopologyView, topo};
pub use verbs::tune::{EntryOrigin, RuledSize, TunedCase, TunedEntry, TunedSize, Tuning, tune};

/// What the Python package builds on, beyond the verbs. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use hcclang_formats::MAX_FILE_BYTES;

    pub use crate::call::{call_with, count_step};
    pub use crate::load::{LoadedSource, ScopedPlan, load, load_symmetric, load_uncompiled};
    pub use crate::manifest::ProjectCall;
    pub use crate::memory::bytes_left;
    pub use crate::text::quoted;
    pub use crate::verbs::job::{algorithm_files, is_job};
    #[cfg(target_os = "linux")]
    pub use crate::verbs::{
        bench::{BenchRanks, BenchRequest, bench, process_timer},
        plugins::placement_on,
    };
}
