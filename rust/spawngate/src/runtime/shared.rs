//! A gate's state behind its lock, and the tasks that it leaves to be run outside.
//!
//! Whoever's call gave rise to a task runs it before the call returns. The keeper hands its own to another
//! thread. So a slow disk or home folder holds up only the calls that need it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::task::Waker;
use std::thread;

use rustc_hash::FxHashSet;
use spawngate_protocol::{BUSY_PAUSE, Inputs, Pause, Promised, Sampling, scope};
use spawngate_system::{Directory, Host, Inheritable, IoError, Precision, lock};

use super::caller::Caller;
use crate::diagnostic::Diagnostic;
use crate::effects::Task;
use crate::guards::Signals;
use crate::learning::Unstored;
use crate::local::Local;
use crate::log::{LogForwarder, LogRecords, Outbox};
use crate::measurement::{locate, measure, pairs_to_locate, read_declared, read_limits, read_uses};
use crate::operations;
use crate::owner::Owner;
use crate::readings::SavedKey;
use crate::reports::Source;
use crate::settings::Settings;
use crate::state::State;
use crate::stored::{StateChange, StateDir, StoredRuns, append_to_log, copy_to_ledgers};
use crate::waiting::Waiting;

/// The lock is mostly held for microseconds, so a caller yields this often before it waits in earnest.
const YIELDS: u32 = 64;

pub struct SharedState<H: Host> {
    pub host: H,
    pub outbox: Arc<Outbox>,
    /// A copy of the state's.
    pub pause: Inheritable<Option<Pause>>,
    /// Whether a running keeper serves it.
    pub is_kept: AtomicBool,
    is_closed: AtomicBool,
    state: Mutex<State<H>>,
    /// Locked before the state, and for as long as a write takes.
    state_dir: Option<Mutex<StateDir<H>>>,
    /// Added to under the state's lock, so they reach the disk in the order in which they were decided.
    state_changes: Mutex<VecDeque<StateChange>>,
    /// Locked before the state, and for as long as runs are being stored, so that none is stored twice.
    storing: Mutex<()>,
    /// The keeper's tasks that have not ended.
    under_way: Mutex<Vec<Task>>,
    forwarder: LogForwarder,
    /// From the settings, for readings that are taken without the lock.
    memory_limit: Option<u64>,
}

/// What came of a call under the lock.
pub struct Done<T> {
    pub answer: T,
    pub tasks: Vec<Task>,
    has_records: bool,
}

impl<T> Done<T> {
    fn split(self) -> (T, Done<()>) {
        (self.answer, Done { answer: (), tasks: self.tasks, has_records: self.has_records })
    }
}

impl<H: Host> SharedState<H> {
    pub fn new(host: H, settings: Settings, is_forked: bool, forwarder: LogForwarder) -> Self {
        let options = &settings.options;
        let state_dir =
            options.state_dir.as_ref().map(|it| StateDir::new(host.clone(), it, &options.pool).into());
        Self {
            memory_limit: settings.memory_limit,
            state: State::new(host.clone(), settings, is_forked).into(),
            host,
            outbox: Arc::default(),
            pause: Inheritable::default(),
            is_kept: false.into(),
            is_closed: false.into(),
            state_dir,
            state_changes: Mutex::default(),
            storing: Mutex::default(),
            under_way: Mutex::default(),
            forwarder,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    /// Acts on the state and runs its tasks. The caller is let off its own lock only if either takes long.
    pub fn with<T: Send>(&self, caller: &impl Caller, act: impl FnOnce(&mut State<H>) -> T + Send) -> T {
        let Some(state) = self.lock_if_quick() else { return caller.slowly(|| self.blocking(act)) };
        let Done { answer, tasks, .. } = self.finish(state, act);
        if !tasks.is_empty() {
            caller.slowly(|| self.run(tasks));
        }
        answer
    }

    pub fn blocking<T>(&self, act: impl FnOnce(&mut State<H>) -> T) -> T {
        let Done { answer, tasks, .. } = self.locked(act);
        self.run(tasks);
        answer
    }

    /// For what must not rest on a group that was only presumed to run, or on a ledger that was busy.
    pub fn twice_if_unsure<T>(&self, act: impl Fn(&mut State<H>) -> T) -> T {
        let Done { answer, tasks, .. } = self.locked(&act);
        if tasks.is_empty() {
            return answer;
        }
        self.run(tasks);
        self.blocking(act)
    }

    /// For the keeper. Its tasks go to [`SharedState::run_in_background`], less those that are under way already.
    pub fn in_background<T>(&self, act: impl FnOnce(&mut State<H>) -> T) -> Done<T> {
        let mut done = self.locked(act);
        self.start_forwarder(done.has_records);
        let mut under_way = lock(&self.under_way);
        done.tasks.retain(|task| !(task.is_repeated() && under_way.contains(task)));
        under_way.extend(&done.tasks);
        done
    }

    pub fn run_in_background(&self, task: Task) {
        self.start_forwarder(self.run(vec![task]));
        lock(&self.under_way).retain(|other| *other != task);
    }

    /// For a process that can start no more threads. The home folder could hang the keeper for good, so requests
    /// read it themselves, and the log waits. For the rest, late is better than never.
    pub fn run_without_a_thread(&self, task: Task) {
        if !task.needs_home() {
            return self.run_in_background(task);
        }
        lock(&self.state).owner.local.saved.undo_extension();
        lock(&self.under_way).retain(|other| *other != task);
    }

    /// Returns whether they left anything for the log.
    pub fn run(&self, tasks: Vec<Task>) -> bool {
        let (mut tasks, mut has_records) = (VecDeque::from(tasks), false);
        while let Some(task) = tasks.pop_front() {
            for done in self.run_one(task) {
                has_records |= done.has_records;
                let new: Vec<_> = done.tasks.into_iter().filter(|it| !tasks.contains(it)).collect();
                tasks.extend(new);
            }
        }
        has_records
    }

    /// The pause that an earlier run left, or that the way it ended calls for.
    pub fn recover_pause(&self) -> Option<Pause> {
        let resumed =
            self.state_dir.as_ref().map(|_| self.blocking(|state| state.owner.terms().pool_pause.resumed))?;
        let mut log = LogRecords::default();
        let (pause, done) = self.with_state_dir(|state_dir| state_dir.recover(resumed, &mut log))?;
        self.outbox.add(log);
        self.run(done.tasks);
        pause
    }

    fn run_one(&self, task: Task) -> Vec<Done<()>> {
        match task {
            Task::ReadSaved => vec![self.read_saved()],
            Task::CopySaved => vec![self.copy_saved()],
            Task::CheckMirrorCopy => {
                let (saved, location) =
                    self.peek(|it| (it.local.saved.values().clone(), it.local.settings.location.clone()));
                saved
                    .may_lag_in_mirror(&self.host, &location)
                    .then(|| self.copy_saved())
                    .into_iter()
                    .collect()
            }
            Task::WriteLog => self.write_log().into_iter().collect(),
            Task::ReadRuns(kind) => vec![self.read_runs(kind)],
            Task::StoreRuns => self.store_runs().into_iter().collect(),
            Task::ReadSignals => vec![self.read_signals()],
            Task::CountProcesses => self.count_processes(),
            Task::ReadLimits => {
                let limits = read_limits(&self.host, self.memory_limit);
                vec![self.hand_in(|it| it.memory.note_limits(limits, it.host.instant(), &mut it.effects.log))]
            }
            Task::LocateCgroups => {
                let pairs = self.peek(|it| {
                    pairs_to_locate(it.local.memory.limits(), &it.local.members(&it.ledgers.memory))
                });
                let located = locate(&self.host, pairs);
                vec![self.hand_in(|it| it.memory.note_located(located))]
            }
            Task::Measure(precision) => vec![self.measure(precision)],
            Task::SampleMemory => vec![self.sample_memory()],
            Task::Search(search) => {
                let found = search.run(&self.host);
                vec![self.locked(|state| operations::note_search(&mut state.owner, search, found))]
            }
            Task::SearchPools => {
                let found = self.peek(Waiting::plan_search).run(&self.host);
                vec![self.locked(|state| state.note_pool_search(found))]
            }
            Task::CheckQueue => self.check_queue(),
            Task::StoreState => {
                let next = || lock(&self.state_changes).pop_front();
                let stored =
                    self.with_state_dir(|it| std::iter::from_fn(next).for_each(|change| it.apply(change)));
                stored.map(|((), done)| done).into_iter().collect()
            }
            Task::Rejoin => {
                self.host.sleep(BUSY_PAUSE);
                vec![self.locked(State::rejoin)]
            }
        }
    }

    fn check_queue(&self) -> Vec<Done<()>> {
        let (mut inputs, mut steps) = (Inputs::default(), Vec::new());
        loop {
            let (needs, done) = self.locked(|state| state.check_queue(inputs)).split();
            steps.push(done);
            let Some(input) = needs else { return steps };
            inputs = inputs.with(input);
            steps.extend(Task::reading(input).into_iter().flat_map(|task| self.run_one(task)));
        }
    }

    fn read_saved(&self) -> Done<()> {
        let (key, saved, moved) = self.peek(|Owner { local, ledgers, .. }| {
            let key = SavedKey {
                location: local.settings.location.clone(),
                recoveries: ledgers.pool.errors().recoveries(),
            };
            let moved = local.saved.has_moved(&key.location, key.recoveries).then(|| local.settings.clone());
            (key, local.saved.values().clone(), moved)
        });
        let began = self.host.instant();
        let saved =
            moved.iter().fold(saved, |saved, settings| saved.locate(&self.host, settings)).reread(&self.host);
        self.locked(|State { owner, .. }| {
            if owner.local.saved.note(key, saved, began) {
                owner.reports.problems.note_news();
            }
            owner.local.follow_operator(&owner.ledgers.pool);
        })
    }

    fn copy_saved(&self) -> Done<()> {
        let (saved, lost, location) = self.peek(|Owner { local, .. }| {
            (local.saved.values().clone(), local.saved.lost_copies(), local.settings.location.clone())
        });
        let copied = copy_to_ledgers(&self.host, &saved, lost, &location);
        self.locked(|state| {
            lost.inspect(|_| state.owner.local.saved.forget_lost_copies());
            state.owner.reports.problems.note(Source::SavedCopy, copied.err().map(Diagnostic::SavedCopy))
        })
    }

    fn write_log(&self) -> Option<Done<()>> {
        let mut state = lock(&self.state);
        let Owner { local, reports, .. } = &mut state.owner;
        let mut records = Some(reports.recorder.take(self.host.instant(), &mut local.timers))
            .filter(|it| !it.is_empty())?;
        // An unusable ledger is reported, and mostly has the same cause.
        let (folder, is_excused) = (local.saved.values().folder.clone(), reports.problems.had_ledger_error());
        let has_chosen = local.settings.saved_root.is_some();
        drop(state);
        let written = append_to_log(&self.host, folder.as_deref(), has_chosen, &mut records);
        let is_its_own = |it: &IoError| !is_excused && !H::Directory::is_shortage(it.os_error);
        Some(self.locked(|State { owner, .. }| {
            owner.reports.recorder.put_back(records, self.host.instant(), &mut owner.local.timers);
            owner.reports.problems.note(Source::Log, written.err().filter(is_its_own).map(Diagnostic::Log));
        }))
    }

    fn read_runs(&self, kind: u64) -> Done<()> {
        let (folder, known) =
            self.peek(|it| (it.local.saved.values().folder.clone(), it.local.learning.known(kind)));
        let began = self.host.instant();
        // What keeps them from being read also keeps them from being stored, and is reported then.
        let files = StoredRuns::beside(&self.host, folder.as_deref()).and_then(|it| it.read(kind, &known));
        self.hand_in(|it| it.note_runs(kind, files.unwrap_or_else(|_| known.to_vec()), &[], began))
    }

    fn store_runs(&self) -> Option<Done<()>> {
        let _storing = lock(&self.storing);
        let (mut state, began) = (lock(&self.state), self.host.instant());
        let local = &mut state.owner.local;
        let unstored =
            Some(local.learning.take_unstored(began, &mut local.timers)).filter(|it| !it.is_empty())?;
        let folder = local.saved.values().folder.clone();
        drop(state);
        let store = |it: &Unstored| {
            StoredRuns::beside(&self.host, folder.as_deref())?.store(it.kind, &it.runs, &it.known)
        };
        let stored: Vec<_> = unstored.iter().map(store).collect();
        Some(self.locked(|State { owner, .. }| {
            let error = stored.iter().find_map(|it| it.as_ref().err()).cloned();
            owner.reports.problems.note(Source::Sizes, error.map(Diagnostic::Sizes));
            for (it, files) in unstored.iter().zip(stored) {
                files.into_iter().for_each(|files| owner.local.note_runs(it.kind, files, &it.runs, began));
            }
        }))
    }

    fn read_signals(&self) -> Done<()> {
        let signals = Signals {
            memory: self.host.memory(),
            kernel: self.host.kernel_signals(),
            declared: self.memory_limit.map(|total| read_declared(&self.host, total)),
        };
        self.hand_in(|it| it.guards.note_signals(signals, it.host.instant(), &mut it.effects))
    }

    fn count_processes(&self) -> Vec<Done<()>> {
        let (signals, table) = (self.read_signals(), self.host.process_table());
        let counted = self.locked(|state| {
            let local = &mut state.owner.local;
            let children = local.slots.table().iter().filter_map(|(_, slot)| Some(slot.tied()?.pid));
            let roots: FxHashSet<_> = children.chain([local.host.identity().process.pid]).collect();
            local.guards.note_processes(table, &roots, local.host.instant(), &mut local.effects)
        });
        let (trip, counted) = counted.split();
        let tripped = trip
            .map(|trip| [self.read_saved(), self.locked(|state| operations::trip(&mut state.owner, &trip))]);
        [signals, counted].into_iter().chain(tripped.into_iter().flatten()).collect()
    }

    fn measure(&self, precision: Precision) -> Done<()> {
        let (before, roots) = self.peek(|Owner { local, ledgers, .. }| {
            (
                local.memory.limits().clone(),
                Promised::roots(&local.members(&ledgers.memory), scope(local.host.identity())),
            )
        });
        let measured = measure(&self.host, &before, &roots, precision);
        self.hand_in(|it| {
            it.slots.note_uses(it.memory.note_measurement(measured, it.host.instant(), &mut it.effects.log))
        })
    }

    fn sample_memory(&self) -> Done<()> {
        let began = self.host.instant();
        let (roots, gates, youngest): (Vec<_>, _, _) = self.peek(|Owner { local, ledgers, .. }| {
            (
                local.slots.promised_roots().collect(),
                ledgers.memory.count_owners().max(1),
                local.slots.peaks.youngest_learner,
            )
        });
        let one_in = Sampling::closely(gates, youngest.map(|since| began.since(since)));
        let uses = read_uses(&self.host, &roots, Precision::Exact { one_in });
        let took = self.host.instant().since(began);
        self.hand_in(|it| {
            it.slots.note_uses(&it.memory.note_sample(uses, took, gates, &mut it.effects.log));
            it.slots.lower_mature_promises(began);
            it.learn(true);
        })
    }

    fn with_state_dir<T>(&self, act: impl FnOnce(&mut StateDir<H>) -> T) -> Option<(T, Done<()>)> {
        let mut state_dir = lock(self.state_dir.as_ref()?);
        let answer = act(&mut state_dir);
        Some((
            answer,
            self.locked(|state| state.owner.reports.problems.note(Source::StateDir, state_dir.problem())),
        ))
    }

    /// For what changes nothing.
    pub fn peek<T>(&self, read: impl FnOnce(&Owner<H>) -> T) -> T {
        read(&lock(&self.state).owner)
    }

    fn hand_in(&self, note: impl FnOnce(&mut Local<H>)) -> Done<()> {
        self.locked(|state| note(&mut state.owner.local))
    }

    fn start_forwarder(&self, has_records: bool) {
        if has_records && self.outbox.begin_forwarding() {
            (self.forwarder)(self.outbox.clone());
        }
    }

    fn lock_if_quick(&self) -> Option<MutexGuard<'_, State<H>>> {
        for _ in 0..YIELDS {
            match self.state.try_lock() {
                Ok(state) => return Some(state),
                Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) => thread::yield_now(),
            }
        }
        None
    }

    fn locked<T>(&self, act: impl FnOnce(&mut State<H>) -> T) -> Done<T> {
        self.finish(lock(&self.state), act)
    }

    fn finish<T>(
        &self,
        mut state: MutexGuard<'_, State<H>>,
        act: impl FnOnce(&mut State<H>) -> T,
    ) -> Done<T> {
        let answer = act(&mut state);
        let (effects, local) = (state.finish(), &state.owner.local);
        let has_records = !effects.log.0.is_empty();
        self.outbox.add(effects.log);
        self.is_closed.store(local.lifecycle.is_closed(), Ordering::Relaxed);
        if effects.has_new_pause {
            self.pause.set(local.guards.pause());
        }
        if !effects.state_changes.is_empty() {
            lock(&self.state_changes).extend(effects.state_changes);
        }
        // Whoever is woken wants the lock first thing.
        drop(state);
        effects.wakers.into_iter().for_each(Waker::wake);
        if effects.wakes_keeper {
            self.host.wake_keeper();
        }
        Done { answer, tasks: effects.tasks, has_records }
    }
}
