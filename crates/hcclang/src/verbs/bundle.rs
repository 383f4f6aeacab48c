//! `bundle`.

use std::path::Path;

use hcclang_formats::{SymmetricBundle, symmetric_bundle_to_json};
use hcclang_ir::{Scope, show_size};

use crate::context::Context;
use crate::error::{Result, refuse};
use crate::load::{LoadedSource, ScopedPlan, load_roots, load_symmetric_uncompiled};
use crate::options::{Options, writable};
use crate::report::Report;
use crate::scope::scope_for;
use crate::source::AlgorithmSource;

/// Sources, each with the size in bytes from which it serves. A call gets the source with the
/// highest threshold that its size reaches.
pub type Thresholds = Vec<(u64, AlgorithmSource)>;

/// Proves the sources, and writes them to `options.output` as one Bundle.
///
/// A source may itself be a Bundle. Each is built for every cluster, and for every root unless the
/// options name one. If a source has a fault, the file is left alone.
pub fn bundle(choices: &[Thresholds], options: &Options) -> Result<Report> {
    let [path] = writable([&options.output])?[..] else { refuse!("a Bundle needs an output file") };
    if options.round_size == Some(0) {
        refuse!("round_size cannot be 0; leave it out for no limit");
    }
    let (mut sources, mut ranges) = (Vec::new(), Vec::new());
    for mut choice in choices.iter().cloned() {
        choice.sort_by_key(|(least, _)| *least);
        for (nth, (least, source)) in choice.iter().enumerate() {
            let above = choice.get(nth + 1).map(|(above, _)| *above);
            if above == Some(*least) {
                refuse!("two of the thresholds are the same size, {}", show_size(*least));
            }
            sources.push(source.clone());
            ranges.push(*least..=above.map_or(u64::MAX, |above| above - 1));
        }
    }
    let clusters =
        options.topology.iter().map(Some).chain(options.topology.is_empty().then_some(None));
    let mut entries = Vec::new();
    for cluster in clusters {
        for (source, bytes) in sources.iter().zip(&ranges) {
            let given = scope_for(bytes.clone(), cluster, options.round_size);
            let for_source = Options {
                topology: Vec::from_iter(cluster.cloned()),
                root: source.root_among(&sources, options.root),
                sizes: vec![*bytes.start()],
                ..options.clone()
            };
            let first = load_symmetric_uncompiled(source, &for_source)?;
            options.require_not_inputs(&[path], first.path())?;
            let roots = load_roots(source, first, &for_source, |loaded, options| {
                let loaded = loaded.retarget(options).compile(options)?;
                loaded.require_no_fault(&options.context).map(|()| loaded)
            })?;
            for ScopedPlan { plan, scope } in roots.iter().flat_map(LoadedSource::entries) {
                entries.extend(
                    narrowed(scope, &given).map(|scope| ScopedPlan { plan: plan.clone(), scope }),
                );
            }
        }
    }
    if entries.is_empty() {
        refuse!("a Bundle needs at least one source");
    }
    write_bundle(path, entries, &options.context)?.prove(&options.context)
}

/// The part of a scope that lies in the given sizes, if any. It keeps its own cluster and round size.
fn narrowed(own: &Scope, given: &Scope) -> Option<Scope> {
    let bytes =
        *own.bytes.start().max(given.bytes.start())..=*own.bytes.end().min(given.bytes.end());
    let place = if own.cluster.is_none() && given.cluster.is_some() { given } else { own };
    let round_bytes = own.round_bytes.or(given.round_bytes);
    (!bytes.is_empty()).then(|| Scope { bytes, round_bytes, ..place.clone() })
}

/// Writes a Bundle that is named after its file.
pub(crate) fn write_bundle(
    path: &Path,
    entries: Vec<ScopedPlan>,
    context: &Context,
) -> Result<LoadedSource> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let bundle = LoadedSource::of_bundle(name, entries);
    let symmetric = bundle.entries().iter().map(|it| it.plan.symmetric().cloned()).collect();
    let saved = SymmetricBundle { bundle: bundle.to_bundle(), symmetric };
    let text = symmetric_bundle_to_json(&saved, context.interrupt())?;
    context.write(|| hcclang_files::write_text(path, &text))?;
    Ok(bundle)
}
