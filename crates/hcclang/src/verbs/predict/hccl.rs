//! HCCL's own rows in a comparison.

use hcclang_ir::{CollectiveKind, Target};

use super::Runs;
use crate::baseline::{HcclCalls, measured_time};
use crate::call::call_of_given;
use crate::error::{Error, Result};
use crate::load::LoadedSource;
use crate::options::Options;
use crate::pictures::TimedRun;
use crate::prediction::Prediction;
use crate::source::AlgorithmSource;
use crate::text::MICRO;

impl Runs<'_> {
    /// Times HCCL's tasks for the source `nth`. Returns the sizes that are left to the stand-in.
    pub(super) fn add_hccl(
        &mut self,
        nth: usize,
        kind: CollectiveKind,
        options: &Options,
    ) -> Result<Vec<Option<u64>>> {
        let sizes = Vec::from_iter(self.sizes.iter().copied().flatten());
        // Loading the stand-in says what is wrong with the options.
        let (Ok(mut calls), Some(target)) =
            (HcclCalls::new(kind, self.cluster, options.root, &sizes, options), options.target)
        else {
            return Ok(self.sizes.to_vec());
        };
        if let Some(counts) = &options.counts {
            calls.sizes.push(call_of_given(&calls.collective, counts, options.dtype)?);
        }
        let all_tasks = self.baseline.tasks(&calls, target, &mut self.remarks, options)?;
        let (name, mut left) = (format!("{kind}/hccl"), Vec::new());
        for (&size, found) in self.sizes.iter().zip(all_tasks) {
            let Some(tasks) = found? else {
                left.push(size);
                continue;
            };
            let plan = tasks.plan;
            let run = match self.predict(&plan, &tasks.sizes, &name, options) {
                Err(Error::Usage(_)) => {
                    left.push(size);
                    continue;
                }
                run => run?,
            };
            self.calls.iter_mut().for_each(|calls| calls.push((plan.clone(), tasks.sizes.clone())));
            let figures = Prediction {
                algorithm: tasks.name,
                hccl_basis: Some(tasks.basis),
                measured_us: self.measured_us(kind, target, size, options),
                size: size.unwrap_or(run.bytes),
                ..Prediction::new(&run, self.cluster, &name, kind.name(), tasks.engine)
            };
            self.runs.push((nth, TimedRun::new(figures, run, &LoadedSource::default())));
            self.targets.insert(target.name);
        }
        Ok(left)
    }

    pub(super) fn measured_us(
        &self,
        kind: CollectiveKind,
        target: Target,
        size: Option<u64>,
        options: &Options,
    ) -> Option<f64> {
        measured_time(self.cluster, kind, target, size?, options).map(|time| time * MICRO)
    }

    /// Adds HCCL as a source for each collective that has been timed without it, if the user has its
    /// libraries or has measured it at one of the sizes.
    pub(super) fn add_hccl_beside(
        &mut self,
        sources: &mut Vec<AlgorithmSource>,
        options: &Options,
    ) -> Result<()> {
        for (collective, target) in std::mem::take(&mut self.timed) {
            let is_measured =
                |&size| self.measured_us(collective.kind(), target, size, options).is_some();
            if options.hccl.is_none() && !self.sizes.iter().any(is_measured) {
                continue;
            }
            let source = AlgorithmSource::Library(format!("{}/hccl", collective.kind()));
            if source.catalog_entry().is_err() {
                self.remarks.push(format!("HCCL has no {} to compare with", collective.name()));
            } else if !sources.iter().any(|known| known.is_same_as(&source)) {
                let (root, in_place) = (collective.root(), Some(collective.in_place()));
                let options = Options { root, in_place, target: Some(target), ..options.clone() };
                self.add(sources.len(), (&source, true), None, &options)?;
                sources.push(source);
            }
        }
        Ok(())
    }
}
