//! Which algorithm a call gets if it names none: a plugin's, one that the settings ask for, or the
//! default.
//!
//! The ranks choose on_all_ranks, once for each [`CallClass`] of call. Each rank shares a plugin's answer
//! with all others before any rank acts on it, so they keep the same state.

mod bundles;
mod choice;
mod listing;
mod registry;

use std::path::PathBuf;
use std::sync::Arc;

use hcclang_ir::{
    CallSizes, Collective, CollectiveKind, DataType, Interrupt, Operator, Rank, Scope,
};
use hcclang_plugins::wire::{CallContext, bit};
use hcclang_plugins::{FileWatcher, Placement, PluginEnvironment, PluginSettings};
use hcclang_runtime::Error;
use rustc_hash::FxHashMap;

use crate::algorithm::Algorithm;
use crate::call::{CallCounts, CollectiveCall};
use crate::consensus::Consensus;
use crate::error::usage;
use choice::{Chooser, ChosenAlgorithm, ReadyAlgorithms};
pub use listing::{Explanation, ListedAlgorithm, ListedCandidate, ListedPlugin, Listing};
use registry::PluginRegistry;

/// At this many, the cache of choices is cleared.
const MAX_CHOICES: usize = 4096;

/// A change of the plugins while the job runs.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum PluginChange {
    /// Reads the settings and all files anew. What was unloaded or set aside gets another chance.
    Reload,
    /// Adds a plugin, and loads the others anew. Each rank gives its own path.
    Load(PathBuf),
    /// Takes out an algorithm by its name, or a plugin by its path or its file's name.
    Unload(String),
}

/// The calls that share a choice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallClass {
    kind: CollectiveKind,
    root: Rank,
    dtype: DataType,
    op: Operator,
    count: u64,
    /// For a V variant. Otherwise the count says it.
    bytes: Option<u64>,
}

impl CallClass {
    #[inline]
    pub fn uniform(operation: &CollectiveCall, count: u64) -> Self {
        let (&CollectiveCall { kind, root, op, .. }, dtype) = (operation, operation.running_type());
        Self { kind, root: if kind.is_rooted() { root } else { 0 }, dtype, op, count, bytes: None }
    }

    /// The counts of a V variant seldom repeat, so they are rounded up to powers of two.
    pub fn varied(operation: &CollectiveCall, collective: &Collective, call: &CallSizes) -> Self {
        let round = |number: u64| number.checked_next_power_of_two().unwrap_or(number);
        let longest = call.lengths.iter().copied().max().unwrap_or(0);
        let bytes = Some(round(Scope::bytes_of(collective, call)));
        Self { bytes, ..Self::uniform(operation, round(longest)) }
    }
}

pub struct AlgorithmSelector {
    environment: PluginEnvironment,
    /// The working folder at the start, where the settings' relative paths begin.
    folder: PathBuf,
    placement: Placement,
    /// `None` only for a listing without a call.
    ranks: Option<u32>,
    /// `None` while nothing is set on any rank.
    registry: Option<PluginRegistry>,
    watch: Option<FileWatcher>,
    unloaded: Vec<String>,
    known: ReadyAlgorithms,
    choices: FxHashMap<CallClass, Arc<ChosenAlgorithm>>,
    latest: Option<(CallClass, Arc<ChosenAlgorithm>)>,
}

impl AlgorithmSelector {
    pub fn new(environment: PluginEnvironment, placement: Placement) -> Self {
        Self {
            ranks: Some(placement.cluster_info.server_of.len() as u32),
            environment,
            folder: std::env::current_dir().unwrap_or_default(),
            placement,
            registry: None,
            watch: None,
            unloaded: Vec::new(),
            known: ReadyAlgorithms::default(),
            choices: FxHashMap::default(),
            latest: None,
        }
    }

    pub fn is_wanted(&self) -> bool {
        !PluginSettings::read_in(&self.environment, &self.folder, false).is_idle()
    }

    /// Whether there is a choice to make for a call that names no algorithm.
    #[inline]
    pub fn applies_to(&self, kind: CollectiveKind) -> bool {
        self.registry.is_some()
            && !matches!(kind, CollectiveKind::SendRecv | CollectiveKind::Custom)
    }

    #[inline]
    pub fn is_stale(&self) -> bool {
        self.watch.as_ref().is_some_and(FileWatcher::has_fired)
    }

    /// Reads the settings and the files anew, and keeps out what was unloaded.
    pub fn load(&mut self, consensus: &mut Consensus) -> Result<(), Error> {
        let settings =
            PluginSettings::read_in(&self.environment, &self.folder, self.watch.is_some());
        (self.registry, self.watch) = (None, None);
        self.forget();
        let (mut registry, watch) =
            PluginRegistry::load(settings, (&self.placement, self.ranks), consensus)?;
        self.unloaded.iter().for_each(|name| _ = registry.unload(name));
        (self.registry, self.watch) = (Some(registry), watch);
        Ok(())
    }

    fn forget(&mut self) {
        self.known.clear();
        self.choices.clear();
        self.latest = None;
    }

    pub fn change(
        &mut self,
        change: &PluginChange,
        consensus: &mut Consensus,
    ) -> Result<(), Error> {
        match change {
            PluginChange::Reload => self.unloaded.clear(),
            PluginChange::Load(path) => {
                let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
                if !self.environment.more.contains(&path) {
                    self.environment.more.push(path.clone());
                }
                let paths = consensus.exchange(path.to_string_lossy().into_owned())?;
                let registry = self.registry.as_ref();
                self.unloaded
                    .retain(|name| !registry.is_some_and(|it| it.is_part_of(name, &paths[0])));
            }
            PluginChange::Unload(name) => {
                if !self.registry.as_mut().is_some_and(|registry| registry.unload(name)) {
                    return Err(usage(format_args!("no plugin or algorithm is called {name:?}")));
                }
                self.unloaded.push(name.clone());
                self.drop_outdated();
                return Ok(());
            }
        }
        self.load(consensus)
    }

    /// Whether the choice for a class is made. If so, it is now the latest.
    #[inline]
    pub fn recall(&mut self, class: CallClass) -> bool {
        self.latest.as_ref().is_some_and(|latest| latest.0 == class)
            || self.choices.get(&class).map(|it| self.latest = Some((class, it.clone()))).is_some()
    }

    /// The algorithm of the latest choice.
    #[inline]
    pub fn algorithm(&self) -> Option<&Algorithm> {
        self.latest.as_ref()?.1.algorithm.as_ref()
    }

    pub fn choose(&mut self, class: CallClass, consensus: &mut Consensus) -> Result<(), Error> {
        if self.choices.len() >= MAX_CHOICES {
            self.forget();
        }
        let Some(registry) = &mut self.registry else { return Ok(()) };
        let CallClass { kind, root, dtype, op, count, bytes } = class;
        let ranks = self.placement.cluster_info.server_of.len() as u32;
        let collective = Collective::new(kind, ranks, root, false).map_err(usage)?;
        let call = CallSizes::uniform(&collective, count, dtype.bytes() as u64);
        let (data_type, reduce_op) = CallContext::numbers(dtype, op);
        let context = &CallContext {
            collective: bit(kind),
            data_type,
            reduce_op,
            count,
            bytes: bytes.unwrap_or_else(|| Scope::bytes_of(&collective, &call)),
            root,
            strict: registry.policy.strict,
            cluster_info: registry.cluster_info.clone(),
        };
        let call =
            CollectiveCall { root, op, ..CollectiveCall::new(kind, dtype, count) }.to_string();
        let (known, placement) = (&mut self.known, &self.placement);
        let before = registry.faults();
        let choice = Arc::new(
            Chooser { registry, known, placement, context, consensus, problems: Vec::new() }
                .choose(call)?,
        );
        if registry.faults() > before {
            self.drop_outdated();
        }
        self.choices.insert(class, choice.clone());
        self.latest = Some((class, choice));
        Ok(())
    }

    /// Forgets the choices that may change after algorithms were unloaded or set aside. An algorithm that
    /// they had overridden may now win any call.
    fn drop_outdated(&mut self) {
        let Some(registry) = &self.registry else { return };
        let stands = |entry| registry.inactive(entry).is_none();
        let may_return = !registry.policy.overrides.is_empty();
        self.choices.retain(|_, choice| !may_return && choice.entry.is_none_or(stands));
        self.latest = None;
    }

    pub fn listing(&self) -> Listing {
        let choice = self.latest.as_ref().map(|latest| latest.1.explanation.clone());
        Listing {
            choice,
            ..self.registry.as_ref().map(PluginRegistry::listing).unwrap_or_default()
        }
    }
}

/// Loads the plugins as a job would, but in this process alone. Given a call with one count, it also
/// chooses for it on that site.
pub fn list_plugins(
    environment: PluginEnvironment,
    call: Option<(Placement, &CollectiveCall)>,
    interrupt: &Interrupt,
) -> Result<Listing, Error> {
    let (placement, operation) = call.unzip();
    let mut selection =
        AlgorithmSelector::new(environment, placement.unwrap_or_else(|| Placement::one_server(1)));
    selection.ranks = operation.and(selection.ranks);
    let consensus = &mut Consensus::Alone(interrupt);
    selection.load(consensus)?;
    if let Some(operation) = operation {
        let (CallCounts::Count(count), 1..) = (operation.sizes, bit(operation.kind)) else {
            return Err(usage(format_args!("no algorithm is chosen for {operation}")));
        };
        selection.choose(CallClass::uniform(operation, count), consensus)?;
    }
    let mut listing = selection.listing();
    listing.problems.extend(selection.latest.iter().flat_map(|latest| latest.1.problems.clone()));
    Ok(listing)
}
