//! Samples of a V variant's counts, as the calls of each size.

use hcclang_ir::{CallSizes, Collective, Scope};

/// Samples stand for one size if their totals differ by less than this factor.
const SIMILAR: u128 = 2;

/// Samples of similar totals, and the mean bytes of their largest buffers.
struct SampleGroup<'a> {
    size: u64,
    samples: Vec<&'a CallSizes>,
}

fn groups<'a>(collective: &Collective, samples: &'a [CallSizes]) -> Vec<SampleGroup<'a>> {
    let total = |sample: &CallSizes| sample.lengths.iter().map(|&it| u128::from(it)).sum::<u128>();
    let mut sorted = Vec::from_iter(samples);
    sorted.sort_by_key(|sample| total(sample));
    let mut groups = Vec::<Vec<&CallSizes>>::new();
    for sample in sorted {
        match groups.last_mut() {
            Some(group) if total(sample) < SIMILAR * total(group[0]).max(1) => group.push(sample),
            _ => groups.push(vec![sample]),
        }
    }
    let group = |samples: Vec<&'a CallSizes>| {
        let sizes = samples.iter().map(|sample| u128::from(Scope::bytes_of(collective, sample)));
        SampleGroup { size: (sizes.sum::<u128>() / samples.len() as u128) as u64, samples }
    };
    groups.into_iter().map(group).collect()
}

/// The sizes that some samples stand for. Samples of about the same total share one.
pub fn sample_sizes(collective: &Collective, samples: &[CallSizes]) -> Vec<u64> {
    groups(collective, samples).iter().map(|group| group.size).collect()
}

/// The samples that are nearest to a size, scaled to it. Their blocks are packed.
pub fn samples_at(collective: &Collective, samples: &[CallSizes], size: u64) -> Vec<CallSizes> {
    let distance =
        |group: &SampleGroup| ((group.size as f64 + 1.0) / (size as f64 + 1.0)).ln().abs();
    let groups = groups(collective, samples).into_iter();
    let Some(nearest) = groups.min_by(|a, b| distance(a).total_cmp(&distance(b))) else {
        return Vec::new();
    };
    let scaled = |&length: &u64| {
        let length = u128::from(length) * u128::from(size);
        length.div_ceil(nearest.size.max(1).into()).try_into().unwrap_or(u64::MAX)
    };
    let call = |sample: &&CallSizes| CallSizes {
        element_bytes: sample.element_bytes,
        lengths: sample.lengths.iter().map(scaled).collect(),
        input_displacements: None,
        output_displacements: None,
    };
    nearest.samples.iter().map(call).collect()
}
