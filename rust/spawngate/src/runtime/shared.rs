//! An owner behind its lock, and the errands that it leaves to be run outside.
//!
//! Whoever's call gave rise to an errand runs it before the call returns. The keeper hands its own to another
//! thread. So a slow disk or home folder holds up only the calls that need it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::task::Waker;
use std::thread;

use spawngate_protocol::{BUSY_PAUSE, Pause};
use spawngate_system::{Host, Inheritable, Precision, lock};

use super::caller::Caller;
use crate::log::{LogForwarder, LogRecords, Outbox};
use crate::measurement::{Measurement, locate, read_declared, read_limits, read_uses};
use crate::owner::{Errand, Owner, Signals};
use crate::settings::Settings;
use crate::stored::{History, StateChange, StateDir, copy_to_ledger};

/// The lock is mostly held for microseconds, so a caller yields this often before it waits in earnest.
const YIELDS: u32 = 64;
/// All gates together spend one part in this many of a core on telling shared pages apart, for their peaks.
const SAMPLES_CLOSELY: u32 = 500;

pub struct SharedOwner<H: Host> {
    pub host: H,
    pub outbox: Arc<Outbox>,
    /// A copy of the owner's.
    pub pause: Inheritable<Option<Pause>>,
    /// Whether a running keeper tends it.
    pub is_kept: AtomicBool,
    is_closed: AtomicBool,
    owner: Mutex<Owner<H>>,
    /// Locked before the owner, and for as long as a write takes.
    state_dir: Option<Mutex<StateDir<H>>>,
    /// Added to under the owner's lock, so they reach the disk in the order in which they were decided.
    state_changes: Mutex<VecDeque<StateChange>>,
    /// The keeper's errands that have not ended.
    under_way: Mutex<Vec<Errand>>,
    forwarder: LogForwarder,
    /// From the settings, for readings that are taken without the lock.
    memory_limit: Option<u64>,
}

/// What came of a call under the lock.
pub struct Done<T> {
    pub answer: T,
    pub errands: Vec<Errand>,
    has_records: bool,
}

impl<H: Host> SharedOwner<H> {
    pub fn new(host: H, settings: Settings, is_forked: bool, forwarder: LogForwarder) -> Self {
        let options = &settings.options;
        let state_dir =
            options.state_dir.as_ref().map(|it| StateDir::new(host.clone(), it, &options.pool).into());
        Self {
            memory_limit: settings.memory_limit,
            owner: Owner::new(host.clone(), settings, is_forked).into(),
            host,
            outbox: Arc::default(),
            pause: Inheritable::default(),
            is_kept: false.into(),
            is_closed: false.into(),
            state_dir,
            state_changes: Mutex::default(),
            under_way: Mutex::default(),
            forwarder,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    /// Acts on the owner and runs its errands. The caller is let off its own lock only if either takes long.
    pub fn with<T: Send>(&self, caller: &impl Caller, act: impl FnOnce(&mut Owner<H>) -> T + Send) -> T {
        let Some(owner) = self.lock_if_quick() else { return caller.slowly(|| self.blocking(act)) };
        let Done { answer, errands, .. } = self.finish(owner, act);
        if !errands.is_empty() {
            caller.slowly(|| self.run(errands));
        }
        answer
    }

    pub fn blocking<T>(&self, act: impl FnOnce(&mut Owner<H>) -> T) -> T {
        let Done { answer, errands, .. } = self.locked(act);
        self.run(errands);
        answer
    }

    /// For what must not rest on a group that was only presumed to run, or on a ledger that was busy.
    pub fn twice_if_unsure<T>(&self, act: impl Fn(&mut Owner<H>) -> T) -> T {
        let Done { answer, errands, .. } = self.locked(&act);
        if errands.is_empty() {
            return answer;
        }
        self.run(errands);
        self.blocking(act)
    }

    /// For the keeper. Its errands go to [`SharedOwner::run_in_background`], less those that are under way already.
    pub fn in_background<T>(&self, act: impl FnOnce(&mut Owner<H>) -> T) -> Done<T> {
        let mut done = self.locked(act);
        self.start_forwarder(done.has_records);
        let mut under_way = lock(&self.under_way);
        done.errands.retain(|errand| !(errand.is_repeated() && under_way.contains(errand)));
        under_way.extend(&done.errands);
        done
    }

    pub fn run_in_background(&self, errand: Errand) {
        self.start_forwarder(self.run(vec![errand]));
        lock(&self.under_way).retain(|other| *other != errand);
    }

    /// For a process that can start no more threads. The home folder could hang the keeper for good, so requests
    /// read it themselves, and the log waits. For the rest, late is better than never.
    pub fn run_without_a_thread(&self, errand: Errand) {
        if !errand.needs_home() {
            return self.run_in_background(errand);
        }
        lock(&self.owner).expire_saved();
        lock(&self.under_way).retain(|other| *other != errand);
    }

    /// Returns whether they left anything for the log.
    pub fn run(&self, errands: Vec<Errand>) -> bool {
        let (mut errands, mut has_records) = (VecDeque::from(errands), false);
        while let Some(errand) = errands.pop_front() {
            for done in self.run_one(errand) {
                has_records |= done.has_records;
                let new: Vec<_> = done.errands.into_iter().filter(|it| !errands.contains(it)).collect();
                errands.extend(new);
            }
        }
        has_records
    }

    /// The pause that an earlier run left, or that the way it ended calls for.
    pub fn recover_pause(&self) -> Option<Pause> {
        let resumed = self.state_dir.as_ref().map(|_| self.blocking(|owner| owner.pool_pause().resumed))?;
        let mut notes = LogRecords::default();
        let (pause, done) = self.with_state_dir(|state_dir| state_dir.recover(resumed, &mut notes))?;
        self.outbox.add(notes);
        self.run(done.errands);
        pause
    }

    fn run_one(&self, errand: Errand) -> Vec<Done<()>> {
        match errand {
            Errand::ReadSaved => vec![self.read_saved()],
            Errand::CopySaved => vec![self.copy_saved()],
            Errand::WriteLog => self.write_log().into_iter().collect(),
            Errand::ReadSignals => vec![self.read_signals()],
            Errand::CountProcesses => {
                let (signals, table) = (self.read_signals(), self.host.process_table());
                let Done { answer: trip, errands, has_records } =
                    self.locked(|owner| owner.note_processes(table));
                let tripped = trip.map(|trip| [self.read_saved(), self.locked(|owner| owner.trip(&trip))]);
                [signals, Done { answer: (), errands, has_records }]
                    .into_iter()
                    .chain(tripped.into_iter().flatten())
                    .collect()
            }
            Errand::ReadLimits => {
                let limits = read_limits(&self.host, self.memory_limit);
                vec![self.locked(|owner| owner.note_limits(limits))]
            }
            Errand::LocateCgroups => {
                let pairs = lock(&self.owner).cgroups_to_locate();
                let located = locate(&self.host, pairs);
                vec![self.locked(|owner| owner.note_located(located))]
            }
            Errand::Measurement(precision) => {
                let (before, roots) = lock(&self.owner).plan_survey();
                let measurement = Measurement::take(&self.host, &before, &roots, precision);
                vec![self.locked(|owner| owner.note_survey(measurement))]
            }
            Errand::SampleMemory => vec![self.sample_memory()],
            Errand::Search(search) => {
                let found = search.run(&self.host);
                vec![self.locked(|owner| owner.note_search(search, found))]
            }
            Errand::StoreState => {
                let next = || lock(&self.state_changes).pop_front();
                let stored =
                    self.with_state_dir(|it| std::iter::from_fn(next).for_each(|change| it.apply(change)));
                stored.map(|((), done)| done).into_iter().collect()
            }
            Errand::Rejoin => {
                self.host.sleep(BUSY_PAUSE);
                vec![self.locked(Owner::rejoin)]
            }
        }
    }

    fn read_saved(&self) -> Done<()> {
        let (key, mut saved, moved) = lock(&self.owner).last_saved();
        let began = self.host.instant();
        if let Some(settings) = moved {
            saved = saved.locate(&self.host, &settings);
        }
        let saved = saved.reread(&self.host);
        self.locked(|owner| owner.note_saved(key, saved, began))
    }

    fn copy_saved(&self) -> Done<()> {
        let folder = lock(&self.owner).saved_folder();
        let ledger = lock(&self.owner).settings().location.path();
        let copied = folder.map_or(Ok(()), |folder| copy_to_ledger(&self.host, &folder, &ledger));
        self.locked(|owner| owner.note_copied(copied))
    }

    fn write_log(&self) -> Option<Done<()>> {
        let mut records = Some(lock(&self.owner).take_records()).filter(|records| !records.is_empty())?;
        let folder = lock(&self.owner).saved_folder();
        let written = History::beside(&self.host, folder.as_deref()).and_then(|log| log.append(&mut records));
        Some(self.locked(|owner| owner.note_written(written, records)))
    }

    fn read_signals(&self) -> Done<()> {
        let signals = Signals {
            memory: self.host.memory(),
            kernel: self.host.kernel_signals(),
            declared: self.memory_limit.map(|total| read_declared(&self.host, total)),
        };
        self.locked(|owner| owner.note_signals(signals))
    }

    fn sample_memory(&self) -> Done<()> {
        let began = self.host.instant();
        let (roots, gates) = lock(&self.owner).plan_sample();
        let uses =
            read_uses(&self.host, &roots, Precision::Exact { one_in: gates.saturating_mul(SAMPLES_CLOSELY) });
        let took = self.host.instant().since(began);
        self.locked(|owner| owner.note_sample(uses, took, gates))
    }

    fn with_state_dir<T>(&self, act: impl FnOnce(&mut StateDir<H>) -> T) -> Option<(T, Done<()>)> {
        let mut state_dir = lock(self.state_dir.as_ref()?);
        let answer = act(&mut state_dir);
        Some((answer, self.locked(|owner| owner.note_state_dir(state_dir.problem()))))
    }

    fn start_forwarder(&self, has_records: bool) {
        if has_records && self.outbox.begin_forwarding() {
            (self.forwarder)(self.outbox.clone());
        }
    }

    fn lock_if_quick(&self) -> Option<MutexGuard<'_, Owner<H>>> {
        for _ in 0..YIELDS {
            match self.owner.try_lock() {
                Ok(owner) => return Some(owner),
                Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) => thread::yield_now(),
            }
        }
        None
    }

    fn locked<T>(&self, act: impl FnOnce(&mut Owner<H>) -> T) -> Done<T> {
        self.finish(lock(&self.owner), act)
    }

    fn finish<T>(
        &self,
        mut owner: MutexGuard<'_, Owner<H>>,
        act: impl FnOnce(&mut Owner<H>) -> T,
    ) -> Done<T> {
        let answer = act(&mut owner);
        let effects = owner.take_effects();
        let has_records = !effects.notes.0.is_empty();
        self.outbox.add(effects.notes);
        self.is_closed.store(owner.is_closed(), Ordering::Relaxed);
        if effects.has_new_pause {
            self.pause.set(owner.own_pause());
        }
        if !effects.state_changes.is_empty() {
            lock(&self.state_changes).extend(effects.state_changes);
        }
        // Whoever is woken wants the lock first thing.
        drop(owner);
        effects.wakers.into_iter().for_each(Waker::wake);
        if effects.wakes_keeper {
            self.host.wake_keeper();
        }
        Done { answer, errands: effects.errands, has_records }
    }
}
