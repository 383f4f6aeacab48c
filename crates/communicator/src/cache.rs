//! Picks the Plan for a call, and remembers Plans and prepared calls.

use std::panic::resume_unwind;
use std::sync::{Arc, Weak};

use hcclang_ir::{CallSizes, Collective, CollectiveKind, DataType, Operator, Rank, Scope};
use hcclang_plugins::Placement;
use hcclang_runtime::executor::Schedule;
use hcclang_runtime::{Error, Group};
use rustc_hash::FxHashMap;

use crate::algorithm::{self, Algorithm};
use crate::background::{Workload, run_interruptibly};
use crate::call::CollectiveCall;
use crate::compile::{PlanVariant, host_protocol, proved_plan};
use crate::error::usage;
use crate::prepared::PreparedCall;

/// Preparing a call again takes microseconds, so the cache is simply cleared at this size.
const MAX_PREPARED: usize = 1024;

/// The kind of this rank's buffers, which decides the form of Plan that it proposes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct BufferForm {
    pub in_place: bool,
    pub in_windows: bool,
    /// The ranks proposed different forms, and now all take the one that suits any buffers.
    pub common: bool,
}

/// An algorithm's id, or 0 for the default; a collective; and its root.
type AlgorithmKey = (u64, CollectiveKind, Rank);

/// It has the user's type, and the one that the Plan moves.
type CallKey = (AlgorithmKey, BufferForm, [DataType; 2], Operator, u64);

pub struct CallCache {
    group: Arc<Group>,
    placement: Placement,
    schedules: FxHashMap<(AlgorithmKey, bool, PlanVariant), CachedSchedule>,
    prepared: FxHashMap<CallKey, Arc<PreparedCall>>,
    /// Calls tend to repeat, and hashing takes a tenth of a small one.
    /// A V variant's has no key.
    latest: Option<(Option<CallKey>, Arc<PreparedCall>)>,
}

struct CachedSchedule {
    /// A refusal is kept too, since a refused call is attempted twice.
    schedule: Result<Arc<Schedule>, Error>,
    algorithm: Option<Weak<dyn Send + Sync>>,
}

fn algorithm_key(operation: &CollectiveCall) -> AlgorithmKey {
    let root = if operation.kind.is_rooted() { operation.root } else { 0 };
    (operation.algorithm.map_or(0, |algorithm| algorithm.id), operation.kind, root)
}

impl CallCache {
    pub fn new(group: Arc<Group>, placement: Placement) -> Self {
        Self {
            group,
            placement,
            schedules: FxHashMap::default(),
            prepared: FxHashMap::default(),
            latest: None,
        }
    }

    /// The call in which every block has `count` elements.
    #[inline]
    pub fn uniform(
        &mut self,
        operation: &CollectiveCall,
        form: BufferForm,
        count: u64,
    ) -> Result<&PreparedCall, Error> {
        let types = [operation.dtype, operation.running_type()];
        let key = (algorithm_key(operation), form, types, operation.op, count);
        if self.latest.as_ref().is_none_or(|latest| latest.0 != Some(key)) {
            self.latest = Some((Some(key), self.find(operation, key)?));
        }
        Ok(&self.latest.as_ref().expect("it was just set").1)
    }

    pub fn varied(
        &mut self,
        operation: &CollectiveCall,
        form: BufferForm,
        call: CallSizes,
    ) -> Result<&PreparedCall, Error> {
        let prepared = Arc::new(self.prepare(operation, form, call)?);
        Ok(&self.latest.insert((None, prepared)).1)
    }

    pub fn latest_name(&self) -> Option<&str> {
        self.latest.as_ref().map(|latest| latest.1.name())
    }

    fn find(
        &mut self,
        operation: &CollectiveCall,
        key @ (_, form, [_, dtype], _, count): CallKey,
    ) -> Result<Arc<PreparedCall>, Error> {
        if let Some(prepared) = self.prepared.get(&key) {
            return Ok(prepared.clone());
        }
        let call =
            CallSizes::uniform(&self.collective(operation, false)?, count, dtype.bytes() as u64);
        let prepared = Arc::new(self.prepare(operation, form, call)?);
        if self.prepared.len() >= MAX_PREPARED {
            self.prepared.clear();
        }
        Ok(self.prepared.entry(key).or_insert(prepared).clone())
    }

    pub fn collective(
        &self,
        operation: &CollectiveCall,
        in_place: bool,
    ) -> Result<Collective, Error> {
        let &CollectiveCall { kind, root, algorithm, .. } = operation;
        let served =
            algorithm.and_then(|algorithm| Some((algorithm.name(), algorithm.collective()?)));
        if let Some((name, served)) = served {
            algorithm::require_same(
                name,
                served,
                kind,
                self.group.ranks(),
                kind.is_rooted().then_some(root),
            )?;
        }
        match (kind, served) {
            (CollectiveKind::SendRecv | CollectiveKind::Custom, Some((_, served))) => {
                match in_place {
                    true => Err(usage(format_args!("{} cannot be in place", served.name()))),
                    false => Ok(served.clone()),
                }
            }
            _ => Collective::new(kind, self.group.ranks(), root, in_place).map_err(usage),
        }
    }

    fn prepare(
        &mut self,
        operation: &CollectiveCall,
        form: BufferForm,
        call: CallSizes,
    ) -> Result<PreparedCall, Error> {
        let (kind, own) = (operation.kind, self.collective(operation, form.in_place)?);
        let asked = self.collective(operation, false)?;
        asked.check_type(operation.dtype).map_err(usage)?;
        let chosen = operation.algorithm.map(|it| self.entry_for(it, &asked, &call)).transpose()?;
        let operation = &CollectiveCall { algorithm: chosen, ..*operation };
        // Only a root can tell whether it is in place, so rooted collectives have one form.
        let in_place = match chosen.and_then(Algorithm::collective) {
            Some(served) => served.in_place(),
            None if kind.is_rooted() || form.common => kind == CollectiveKind::Broadcast,
            None => form.in_place,
        };
        let wanted = self.collective(operation, in_place)?;
        let fits = form.in_place == in_place
            || wanted.root().is_some_and(|root| root != self.group.rank());
        let bytes = Scope::bytes_of(&wanted, &call);
        let protocol = host_protocol(
            chosen,
            self.group.ranks(),
            bytes,
            form.in_windows && fits && !form.common,
        );
        let variant = PlanVariant::new(chosen, self.group.hosts(), protocol);
        let schedule = self.schedule(operation, &wanted, variant)?;
        PreparedCall::new(operation, &own, call, (schedule, protocol.windows), self.group.rank())
    }

    /// The algorithm or, of a Bundle, the entry that serves a call here. If the user has not named
    /// the cluster and the Bundle has no entry for it, an entry for any other cluster will do.
    fn entry_for<'a>(
        &self,
        algorithm: &'a Algorithm,
        collective: &Collective,
        call: &CallSizes,
    ) -> Result<&'a Algorithm, Error> {
        match algorithm.entry_for(collective, call, Some(&self.placement.cluster_info)) {
            Err(_) if self.placement.is_assumed() => algorithm.entry_for(collective, call, None),
            found => found,
        }
    }

    /// This rank's part of the Plan. The first call that needs it compiles and proves it.
    fn schedule(
        &mut self,
        operation: &CollectiveCall,
        collective: &Collective,
        variant: PlanVariant,
    ) -> Result<Arc<Schedule>, Error> {
        self.evict_dropped();
        let (key, algorithm) =
            ((algorithm_key(operation), collective.in_place(), variant), operation.algorithm);
        if let Some(known) = self.schedules.get(&key) {
            return known.schedule.clone();
        }
        let (rank, hosts, placement) = (self.group.rank(), self.group.hosts(), &self.placement);
        let compiled = run_interruptibly(&self.group, Workload::Compilation, |interrupt| {
            let proved =
                proved_plan(algorithm, collective, variant, (hosts, placement), interrupt)?;
            if !proved.report().repeatable {
                return Err(usage(format_args!(
                    "Plan {:?} has unordered atomic reductions, which processes cannot run",
                    proved.plan().name
                )));
            }
            Ok(Arc::new(Schedule::new(&proved, rank, hosts)))
        })?;
        let schedule = compiled.unwrap_or_else(|panic| resume_unwind(panic));
        let algorithm = algorithm.map(Algorithm::lifetime);
        self.schedules.insert(key, CachedSchedule { schedule: schedule.clone(), algorithm });
        schedule
    }

    /// Frees the Plans of algorithms that the user has dropped.
    fn evict_dropped(&mut self) {
        let before = self.schedules.len();
        self.schedules
            .retain(|_, known| known.algorithm.as_ref().is_none_or(|it| it.strong_count() > 0));
        if self.schedules.len() < before {
            self.prepared.clear();
        }
    }
}
