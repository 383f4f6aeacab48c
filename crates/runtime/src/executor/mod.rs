//! Runs proved Plans on the ranks of a [`Group`].
//!
//! A [`Schedule`] is one rank's part of a Plan, a [`Job`] binds it to the sizes of a call, and an
//! [`Executor`] runs jobs. A job of one round allocates nothing, and makes no system call while its
//! peers keep up.

mod arena;
mod messages;
mod moving;
mod relay;
mod schedule;
mod script;
mod window;

use std::cell::Cell;
use std::ptr::{from_mut, from_ref};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hcclang_ir::{Binding, Rank, Target};

use crate::group::Space;
use crate::{Error, Group, Loss};
use arena::{Arena, LINE_BYTES};
use moving::Mover;
pub use relay::{Fold, Parcel, Position, Relay, Relayed, Stage};
pub use schedule::Schedule;
use schedule::Wave;
pub use script::Job;
use script::{AREAS, BANK, Op, Script};
pub use window::Window;
use window::Windows;

/// Moving this much takes far less time than waking a sleeper.
const QUICK_BYTES: usize = 4 << 10;

/// A Plan's input buffer.
#[derive(Debug)]
pub enum Input<'a> {
    /// For a Plan that only reads it.
    Kept(&'a [u8]),
    /// For any Plan.
    Spent(&'a mut [u8]),
}

impl Input<'_> {
    /// Its bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Kept(bytes) => bytes,
            Self::Spent(bytes) => bytes,
        }
    }
}

/// Why a call was not made.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    /// The ranks gave different signatures. All of them learn it, no buffer has changed, and they may go on.
    Mismatch,
    /// Unless this is a usage error, the executor is of no more use.
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// One rank's engine. All ranks make the same calls on theirs, in the same order.
///
/// Each call has a *signature* of the caller's choosing. It goes ahead only if that, and the job if
/// it has one, are the same on all ranks.
pub struct Executor {
    group: Arc<Group>,
    arena: Arena,
    windows: Windows,
    /// By area: where it starts in this round.
    areas: Vec<usize>,
    /// Where this rank's buffers are, if the job needs windows.
    places: Option<[[u64; 2]; 2]>,
    spare: Script,
    /// An announcement has yet to wake those who sleep. Ringing must wait until it has left this core,
    /// so it is put off until this rank would wait anyway, or has much to do.
    unrung: Cell<bool>,
    broken: Option<Error>,
}

impl Executor {
    /// All ranks call this. A group has one executor at a time.
    pub fn new(group: Arc<Group>) -> Result<Self, Error> {
        // Slots are padded to whole lines, and memory that is not touched costs nothing.
        let arena = Arena::new(
            &group,
            2 * Target::CPU_WINDOW.scratch_bytes.unwrap_or(0) as usize + LINE_BYTES,
        )?;
        let areas = vec![0; group.ranks() as usize * AREAS];
        let (windows, spare) = Default::default();
        Ok(Self {
            group,
            arena,
            windows,
            areas,
            places: None,
            spare,
            unrung: Cell::new(false),
            broken: None,
        })
    }

    /// Its ranks.
    pub fn group(&self) -> &Arc<Group> {
        &self.group
    }

    /// Makes a window. Each rank gives the size of its own part.
    pub fn window(&mut self, signature: u64, bytes: usize) -> Result<Window, Refusal> {
        let part = Windows::reserve(bytes).map_err(|error| Error::Usage(error.to_string()))?;
        self.agree(signature)?;
        self.guarded(|this| Ok(this.windows.share(&this.group, &part)?))
    }

    /// Whether these bytes lie in one window of this executor. Empty ones do.
    #[inline]
    pub fn is_window(&self, bytes: &[u8]) -> bool {
        self.windows.find(bytes).is_some()
    }

    /// A call that moves nothing: a barrier.
    pub fn agree(&mut self, signature: u64) -> Result<(), Refusal> {
        self.guarded(|this| {
            this.places = None;
            this.enter(signature);
            this.announce(0);
            this.compare(signature, &[])
        })
    }

    /// Every rank's text, to tell what a mismatch was.
    pub fn swap_notes(&mut self, note: &str) -> Result<Vec<String>, Error> {
        let notes = self.group.exchange(Space::Executor, 2, note.as_bytes(), &[]);
        let notes = notes.inspect_err(|error| self.broken = Some(self.group.fail(error)))?;
        Ok(notes.iter().map(|note| String::from_utf8_lossy(&note.0).into_owned()).collect())
    }

    /// Runs a job on the Plan's two user buffers, each empty if the rank has none.
    pub fn run(
        &mut self,
        job: &Job,
        signature: u64,
        input: Input,
        output: &mut [u8],
    ) -> Result<(), Refusal> {
        let (schedule, own) = (&*job.schedule, self.group.rank());
        let signature = signature ^ job.signature();
        let (input, writable) = match input {
            Input::Kept(bytes) => (from_ref(bytes), bytes.is_empty()),
            Input::Spent(bytes) => (from_mut(bytes).cast_const(), true),
        };
        let buffers = [input, from_mut(output).cast_const()];
        let places =
            schedule.needs_windows().then(|| buffers.map(|bytes| self.windows.find(bytes)));
        let fault =
            if (schedule.rank, schedule.last_waves.len()) != (own, self.group.ranks() as usize) {
                Some("is for another rank or group")
            } else if input.len() < job.user_bytes[0] || output.len() < job.user_bytes[1] {
                Some("needs larger buffers")
            } else if schedule.writes_input() && !writable {
                Some("writes its input")
            } else {
                places.filter(|found| found.contains(&None)).map(|_| "needs its buffers in windows")
            };
        if let Some(fault) = fault {
            return Err(Error::Usage(format!("{:?} {fault}", schedule.plan().name)).into());
        }
        if job.bank_bytes > self.arena.bank_bytes() {
            self.agree(!signature)?;
            let bytes = job.bank_bytes.next_power_of_two();
            self.arena = self.guarded(|this| Ok(Arena::new(&this.group, bytes)?))?;
        }
        self.places = places.map(|found| found.map(Option::unwrap_or_default));
        self.areas[own as usize * AREAS..][..2]
            .copy_from_slice(&buffers.map(|bytes| bytes.expose_provenance()));
        self.guarded(|this| match &job.only_round {
            Some(script) => this.round(job, signature, script),
            None => this.rounds(job, signature),
        })
    }

    /// A rank that breaks off a call is out of step for good, and tells the others so.
    #[inline]
    fn guarded<T>(
        &mut self,
        call: impl FnOnce(&mut Self) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        if let Some(error) = &self.broken {
            return Err(error.clone().into());
        }
        let result = call(self);
        self.ring();
        result.inspect_err(|refusal| {
            if let Refusal::Failed(error) = refusal {
                self.broken = Some(self.group.fail(error));
            }
        })
    }

    fn rounds(&mut self, job: &Job, signature: u64) -> Result<(), Refusal> {
        let binding = Binding::new(job.schedule.plan(), &job.call).expect("a job was bound before");
        let mut script = std::mem::take(&mut self.spare);
        let result = binding.rounds().try_for_each(|round| {
            job.write(&mut script, round);
            self.round(job, signature, &script)
        });
        self.spare = script;
        result
    }

    #[inline]
    fn round(&mut self, job: &Job, signature: u64, script: &Script) -> Result<(), Refusal> {
        self.enter(signature);
        let last_waves = &job.schedule.last_waves;
        for op in &script.ops {
            match *op {
                Op::Announce(wave) => self.announce(wave),
                Op::Meet => self.compare(signature, last_waves)?,
                Op::Agree | Op::Start { .. } | Op::Finish(_) => {
                    unreachable!("a group is on one host")
                }
                Op::Await(peer, wave) => self.wait(peer, wave, last_waves)?,
                Op::Move(ref it) => {
                    if it.bytes > QUICK_BYTES {
                        self.ring();
                    }
                    let mover = Mover { areas: &self.areas, dtype: job.dtype, op: job.op };
                    // SAFETY: the proof keeps every range inside its buffer and free of races, and
                    // each rank has checked that its buffers are as large as the Plan says. Until
                    // the signatures have matched, only this rank's input and banks are used.
                    unsafe { mover.run(script, it) };
                }
            }
        }
        Ok(())
    }

    /// Begins a round. Peers learn of it with the first announcement.
    #[inline]
    fn enter(&mut self, signature: u64) {
        self.arena.next_round();
        for (rank, areas) in (0..).zip(self.areas.as_chunks_mut::<AREAS>().0) {
            areas[BANK] = self.arena.bank(rank) as usize;
        }
        let own = self.group.rank();
        if let Some(places) = &self.places {
            for (shared, &number) in
                self.arena.places(own).as_flattened().iter().zip(places.as_flattened())
            {
                // An unchanged line stays in the peers' caches.
                if shared.load(Relaxed) != number {
                    shared.store(number, Relaxed);
                }
            }
        }
        self.arena.head(own).signature.store(signature, Relaxed);
    }

    #[inline]
    fn announce(&self, wave: Wave) {
        let own = self.group.rank();
        self.arena.head(own).progress.advance(self.arena.position(wave));
        self.unrung.set(true);
    }

    #[inline]
    fn ring(&self) {
        if self.unrung.take() {
            self.group.ring(self.group.rank());
        }
    }

    /// Waits for every rank's entry, and learns where its buffers are.
    #[inline]
    fn compare(&mut self, signature: u64, last_waves: &[Wave]) -> Result<(), Refusal> {
        let mut matches = true;
        for peer in self.group.others() {
            self.wait(peer, 0, last_waves)?;
            matches &= self.arena.head(peer).signature.load(Relaxed) == signature;
            if self.places.is_some() {
                for (side, place) in self.arena.places(peer).iter().enumerate() {
                    let start =
                        self.windows.locate(peer, place.each_ref().map(|word| word.load(Relaxed)));
                    self.areas[peer as usize * AREAS + side] = start as usize;
                }
            }
        }
        if matches { Ok(()) } else { Err(Refusal::Mismatch) }
    }

    #[inline]
    fn wait(&self, peer: Rank, wave: Wave, last_waves: &[Wave]) -> Result<(), Error> {
        if self.arena.head(peer).progress.has_reached(self.arena.position(wave)) {
            return Ok(());
        }
        self.ring();
        self.block(peer, wave, last_waves)
    }

    fn block(&self, peer: Rank, wave: Wave, last_waves: &[Wave]) -> Result<(), Error> {
        let has_reached =
            |rank, wave| self.arena.head(rank).progress.has_reached(self.arena.position(wave));
        self.group.wait_patrolling(peer, &mut || has_reached(peer, wave), |since| {
            // A rank that has done its part of the round may end as it likes.
            let owes =
                |rank| !has_reached(rank, last_waves.get(rank as usize).copied().unwrap_or(0));
            let lost = self.group.others().filter_map(|rank| Some((rank, self.group.fate(rank)?)));
            if let Some(lost) =
                lost.filter(|&(rank, _)| owes(rank)).min_by_key(|lost| lost.1 != Loss::Died)
            {
                return Ok(Some(lost));
            }
            let absent =
                || Vec::from_iter(self.group.others().filter(|&rank| !has_reached(rank, 0)));
            match wave {
                0 => self.group.still_patient(since, "the same call", absent),
                _ => self.group.still_patient(since, "a step of the call", || vec![peer]),
            }
            .map(|()| None)
        })
    }
}
