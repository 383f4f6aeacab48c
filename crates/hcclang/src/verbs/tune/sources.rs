//! What a sweep is given: the caller's own candidates, and HCCL's times.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use hcclang_backends::{backend, program_for_bundle};
use hcclang_ir::{CallSizes, CollectiveKind, Rank, Target};
use hcclang_simulate::TimeEstimate;
use hcclang_topology::Cluster;
use hcclang_tuning::UserAlgorithm;

use crate::baseline::{HcclBasis, HcclRun};
use crate::error::{Error, Result, refuse};
use crate::load::{LoadedSource, load};
use crate::options::Options;
use crate::plan::PlanHandle;
use crate::source::AlgorithmSource;

/// A cluster and a root to tune for, and the caller's algorithms that serve them.
pub struct SweepInputs {
    pub cluster: Cluster,
    pub root: Option<Rank>,
    pub candidates: Vec<UserCandidate>,
    /// The options' counts, if they have any.
    pub samples: Vec<CallSizes>,
    /// By size, where more than a stand-in is known.
    pub hccl: BTreeMap<u64, HcclTime>,
}

impl SweepInputs {
    pub fn new(cluster: &Cluster, root: Option<Rank>) -> Self {
        Self {
            cluster: cluster.clone(),
            root,
            candidates: Vec::new(),
            samples: Vec::new(),
            hccl: BTreeMap::new(),
        }
    }
}

/// What HCCL picks at one size, and the seconds that it takes.
#[derive(Clone)]
pub struct HcclTime {
    pub name: String,
    pub algorithm: String,
    pub basis: HcclBasis,
    /// HCCL may fall back from the one that was asked for.
    pub engine: &'static str,
    pub run: TimeEstimate,
}

impl From<HcclRun> for HcclTime {
    fn from(HcclRun { tasks, run }: HcclRun) -> Self {
        Self {
            name: tasks.name,
            algorithm: tasks.algorithm,
            basis: tasks.basis,
            engine: tasks.engine,
            run: run.estimate(),
        }
    }
}

/// One of the caller's algorithms.
pub struct UserCandidate {
    pub name: String,
    /// As the caller gave it: a Program, or one saved Plan.
    pub loaded: LoadedSource,
}

/// Adds a source to each case that it serves. It must be right, and must serve some case.
pub fn add_source(
    source: &AlgorithmSource,
    kind: CollectiveKind,
    cases: &mut [SweepInputs],
    outputs: &[&Path],
    remarks: &mut Vec<String>,
    options: &Options,
) -> Result<()> {
    let (context, in_place) = (&options.context, options.in_place.unwrap_or(false));
    let as_given = Options { context: context.clone(), ..Options::default() };
    let fixed = (!source.is_parametric()).then(|| load(source, &as_given)).transpose()?;
    let (mut held, mut serves) = (String::new(), false);
    for SweepInputs { cluster, root, candidates, .. } in cases {
        let (topology, root) = (vec![cluster.clone()], *root);
        let for_case = Options { topology, root, in_place: Some(in_place), ..as_given.clone() };
        let loaded = match fixed.clone().map_or_else(|| load(source, &for_case), Ok) {
            Err(Error::Mismatch(cause)) => {
                held = cause;
                continue;
            }
            // A missing path is no fault of the source's.
            loaded => loaded?.on_cluster(None),
        };
        options.require_not_inputs(outputs, loaded.path())?;
        remarks.extend_from_slice(&loaded.warnings);
        loaded.require_no_fault(context)?;
        let given = source.name();
        held = format!(
            "{} is {}",
            given.as_deref().unwrap_or("the source"),
            loaded.plans[0].plan.collective
        );
        for entry in &loaded.plans {
            let it = &entry.plan.collective;
            if (it.kind(), it.ranks(), it.root(), it.in_place())
                == (kind, cluster.ranks(), root, in_place)
            {
                let name = given.clone().filter(|_| loaded.bundle.is_none());
                let name = name.unwrap_or_else(|| entry.plan.name.clone());
                candidates
                    .push(UserCandidate { name, loaded: loaded.with_plans(vec![entry.clone()]) });
                serves = true;
            }
        }
    }
    if !serves {
        refuse!("{held}; it serves none of the calls that are being tuned");
    }
    Ok(())
}

impl UserCandidate {
    /// The form in which it competes. A saved Plan is lifted unless a Bundle can take it as it is.
    pub fn for_sweep(
        &self,
        target: Target,
        cluster: &Cluster,
        options: &Options,
    ) -> Result<UserAlgorithm> {
        if let Some(program) = self.loaded.program() {
            return Ok(UserAlgorithm::Program(Arc::clone(program)));
        }
        let proved = self.loaded.plans[0].plan.proved(&options.context)?;
        let lift =
            |it: &_| program_for_bundle(backend(target.engine), &proved, target, cluster, it);
        let lifted = options.context.run("compiling", lift)?;
        Ok(lifted.map_or(UserAlgorithm::Plan(proved), |it| UserAlgorithm::Program(Arc::new(it))))
    }

    /// Its saved Plan, or its Program compiled for the target.
    pub fn plan(&self, target: Target, cluster: &Cluster, options: &Options) -> Result<PlanHandle> {
        match &self.loaded.program {
            Some(program) => program.compile(target, Some(cluster), &options.context),
            None => Ok(self.loaded.plans[0].plan.clone()),
        }
    }
}
