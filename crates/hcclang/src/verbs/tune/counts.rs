//! Tuning a V variant for samples of its counts.

use hcclang_ir::{CallSizes, Collective, CollectiveKind, Target};
use hcclang_topology::Cluster;
use hcclang_tuning::{sample_sizes, samples_at};

use super::sources::{HcclTime, SweepInputs};
use crate::baseline::Baseline;
use crate::error::{Result, refuse};
use crate::options::Options;
use crate::samples::{SampleTimer, load_samples, mean_run};

/// The samples of the options' counts, and the options with the samples' sizes unless they have any.
pub fn with_sample_sizes(
    kind: CollectiveKind,
    clusters: &[Cluster],
    options: &Options,
) -> Result<(Vec<CallSizes>, Options)> {
    let (mut samples, mut options) = (Vec::new(), options.clone());
    if options.counts.is_some() && (options.measure.is_some() || options.rules.is_some()) {
        refuse!("--counts is for predicted times, and takes neither --measure nor --rules");
    }
    // They must suit every cluster.
    for cluster in clusters {
        samples = load_samples(kind, cluster, &options)?;
    }
    if options.sizes.is_empty() && !samples.is_empty() {
        let collective = Collective::new(kind, clusters[0].ranks(), 0, false)?;
        options.sizes = sample_sizes(&collective, &samples);
    }
    Ok((samples, options))
}

/// Adds HCCL's mean time over the samples at each size, where more than a stand-in is known.
pub fn add_hccl_times(
    case: &mut SweepInputs,
    (kind, target): (CollectiveKind, Target),
    baseline: &Baseline,
    remarks: &mut Vec<String>,
    options: &Options,
) -> Result<()> {
    let collective = Collective::new(kind, case.cluster.ranks(), 0, false)?;
    let timer = SampleTimer { kind, cluster: &case.cluster, target, options };
    for size in options.sorted_sizes() {
        let calls = samples_at(&collective, &case.samples, size);
        if let Some(mut runs) = timer.hccl_runs(baseline, &calls, remarks)? {
            let run = mean_run(runs.iter().map(|it| &it.run));
            case.hccl.insert(size, HcclTime { run, ..runs.swap_remove(0).into() });
        }
    }
    Ok(())
}
