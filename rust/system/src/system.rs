//! This process on this machine, as a [`Host`].

use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, io, thread};

use spawngate_protocol::{
    Cgroup, Child, CommandLine, Footprint, Group, Identity, Instant, Lock, Memory, Reading, Row, Sighting,
};

#[cfg(unix)]
use crate::family::ProcessTable;
use crate::fork::PerProcess;
use crate::mutex::lock;
#[cfg(target_os = "linux")]
use crate::os::MachineSensors;
#[cfg(not(target_os = "linux"))]
use crate::plain_sensors::MachineSensors;
use crate::seam::{
    Clock, Environment, FileKind, Host, IoError, Job, Ledgers, Location, Precision, Processes, Sensors,
    Storage, Threads, Turn,
};
use crate::threads::OwnThreads;
use crate::{family, files, os};

#[derive(Clone)]
pub struct System(Arc<Shared>);

struct Shared {
    /// Learnt once it can be: a process that is out of descriptors must not be misnamed for life.
    machine: OnceLock<os::Machine>,
    guess: os::Machine,
    sensors: Mutex<Arc<MachineSensors>>,
    threads: OwnThreads,
    nonces: (RandomState, AtomicU64),
}

impl System {
    /// The same for all gates of a process, and new in a forked child.
    pub fn current() -> &'static Self {
        static CURRENT: PerProcess<System> = PerProcess::empty();
        let system = CURRENT.get_or_make(|_| Self::with(OwnThreads::default()));
        // Opening a ledger tries again, and reports the error.
        let _ = system.learn();
        system
    }

    /// One that starts no thread, so that its process can fork and `exec`. A forked child is the same owner as its
    /// parent. The keeper runs only within [`System::keep`].
    pub fn unthreaded() -> Self {
        let system = Self::with(OwnThreads::none());
        let _ = system.learn();
        system
    }

    /// Does the keeper's work on this thread. `longest` is asked after each turn how long the keeper may sleep, and
    /// ends it with `None`.
    pub fn keep(&self, longest: impl FnMut() -> Option<Duration>) {
        self.0.threads.keep(longest);
    }

    /// For tests: Linux's sensors read a folder that stands in for /proc.
    pub fn read_sensors_from(&self, proc: PathBuf) {
        *lock(&self.0.sensors) = MachineSensors::new(proc, Arc::default()).into();
    }

    fn with(threads: OwnThreads) -> Self {
        Self(Arc::new(Shared {
            machine: OnceLock::new(),
            guess: os::Machine::guess(),
            sensors: Mutex::new(MachineSensors::new("/proc".into(), threads.workers.clone()).into()),
            threads,
            nonces: (RandomState::new(), AtomicU64::new(0)),
        }))
    }

    fn learn(&self) -> io::Result<()> {
        if self.0.machine.get().is_none() {
            let _ = self.0.machine.set(os::Machine::learn()?);
        }
        Ok(())
    }

    fn machine(&self) -> &os::Machine {
        self.0.machine.get().unwrap_or(&self.0.guess)
    }

    fn sensors(&self) -> Arc<MachineSensors> {
        lock(&self.0.sensors).clone()
    }
}

impl Host for System {}

impl Clock for System {
    fn instant(&self) -> Instant {
        self.machine().instant()
    }

    fn unix_ms(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }

    fn nonce(&self) -> u32 {
        // Forked siblings start from the same keys, so the pid is mixed in.
        let (keys, count) = &self.0.nonces;
        keys.hash_one((count.fetch_add(1, Ordering::Relaxed), self.identity().process)) as u32
    }

    fn sleep(&self, span: Duration) {
        thread::sleep(span);
    }
}

impl Processes for System {
    fn identity(&self) -> &Identity {
        &self.machine().identity
    }

    fn inspect(&self, pid: u32) -> Option<Sighting> {
        self.machine().inspect(pid)
    }

    fn was_reaped(&self, pid: u32) -> bool {
        family::was_reaped(pid)
    }

    fn is_running_child(&self, pid: u32) -> bool {
        family::is_running_child(pid)
    }

    fn parent_of(&self, pid: u32) -> Option<u32> {
        self.machine().parent_of(pid)
    }

    fn start_now(&self) -> Option<u64> {
        self.machine().start_now()
    }

    fn start_second(&self) -> u64 {
        os::start_second()
    }

    fn command_line(&self, pid: u32) -> Option<CommandLine> {
        os::command_line(pid)
    }

    fn children(&self) -> Vec<u32> {
        self.machine().children_of_thread().unwrap_or_else(|| {
            let table = self.process_table().unwrap_or_default().into_iter();
            table.filter(|row| row.parent == self.identity().process.pid).map(|row| row.process.pid).collect()
        })
    }

    fn group_of(&self, pid: u32) -> Option<u32> {
        family::group_of(pid)
    }

    fn is_member(&self, pid: u32, group: Group) -> bool {
        family::is_member(self.machine(), pid, group)
    }

    fn has_vanished(&self, group: Group) -> bool {
        family::has_vanished(self.machine(), group)
    }

    fn search_group(&self, group: Group) -> Option<u32> {
        family::search_group(self.machine(), group)
    }

    fn sees_every_namespace(&self) -> bool {
        self.machine().sees_every_namespace()
    }

    fn search_foreign(&self, child: Child) -> Option<u32> {
        os::search_foreign(child)
    }
}

impl Environment for System {
    fn variable(&self, name: &str) -> Option<OsString> {
        let value = env::var_os(name)?;
        // SAFETY: the bytes are those of an `OsStr`, cut only beside ASCII.
        Some(unsafe { OsStr::from_encoded_bytes_unchecked(value.as_encoded_bytes().trim_ascii()) }.into())
    }

    fn cpus(&self) -> u32 {
        thread::available_parallelism().map_or(1, |cores| cores.get().try_into().unwrap_or(u32::MAX))
    }

    fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest)));
        Ok(std::path::absolute(in_home.as_deref().unwrap_or(path))?.components().collect())
    }
}

impl Sensors for System {
    fn memory(&self) -> io::Result<Memory> {
        self.sensors().memory()
    }

    fn total_memory(&self) -> Option<u64> {
        self.sensors().total_memory()
    }

    fn cgroups(&self) -> io::Result<Vec<Cgroup>> {
        self.sensors().cgroups()
    }

    fn cgroups_under_limit_of(&self, cgroup: u64) -> Option<Vec<u64>> {
        self.sensors().cgroups_under_limit_of(cgroup)
    }

    fn taken_in_outermost_cgroup(&self) -> Option<u64> {
        self.sensors().taken_in_outermost_cgroup()
    }

    fn shares_cgroups_with(&self, pid: u32) -> bool {
        self.sensors().shares_cgroups_with(pid)
    }

    fn may_have_hidden_limit(&self) -> bool {
        self.sensors().may_have_hidden_limit()
    }

    fn kernel_signals(&self) -> io::Result<Reading> {
        self.sensors().kernel_signals()
    }

    fn process_table(&self) -> io::Result<Vec<Row>> {
        self.sensors().process_table()
    }

    fn footprints(&self, trees: &[Vec<Row>], precision: Precision) -> Vec<Footprint> {
        self.sensors().footprints(trees, precision)
    }
}

impl Ledgers for System {
    type Directory = family::Folder;

    fn default_location(&self, folder: &str) -> Location {
        family::default_location(folder)
    }

    fn exists(&self, location: &Location) -> bool {
        location.path().exists()
    }

    fn orca_location(&self) -> Location {
        family::orca_location()
    }

    fn open(&self, location: &Location, create: bool) -> Result<Self::Directory, IoError> {
        self.learn().map_err(|error| IoError::io(&error, location.path()))?;
        family::Folder::open(location, create)
    }
}

impl Storage for System {
    type Locked = family::KeptFile;

    fn saved_root(&self) -> Option<PathBuf> {
        family::saved_root()
    }

    fn machine_id(&self) -> String {
        os::machine_id()
    }

    fn orca_machine_id(&self) -> Option<String> {
        os::orca_machine_id()
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        files::resolve(path)
    }

    fn read_file(&self, path: &Path, most: usize) -> io::Result<Vec<u8>> {
        files::read(path, most)
    }

    fn list_folder(&self, path: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        files::list(path)
    }

    fn file_age(&self, path: &Path) -> Option<Duration> {
        files::age(path)
    }

    fn file_lock(&self, path: &Path) -> Lock {
        files::lock_of(path)
    }

    fn write_file(&self, path: &Path, draft: &Path, bytes: &[u8]) -> Result<(), IoError> {
        files::write(path, draft, bytes, |_| ()).map(drop)
    }

    fn write_locked_file(&self, path: &Path, draft: &Path, bytes: &[u8]) -> Result<Self::Locked, IoError> {
        // Where locks do not work, a reader's own try fails too, and it draws no conclusion.
        let file = files::write(path, draft, bytes, |file| drop(file.try_lock()))?;
        family::keep_file(file).map_err(|error| IoError::io(&error, path))
    }

    fn append_file(
        &self,
        path: &Path,
        bytes: &[u8],
        may_write: &dyn Fn(u64) -> bool,
    ) -> Result<Option<u64>, IoError> {
        files::append(path, bytes, may_write)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        std::fs::remove_dir(path)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        files::remove(path)
    }

    fn discard_file(&self, path: &Path) -> io::Result<()> {
        family::remove_file(path)
    }
}

impl Threads for System {
    type Watch = os::Watch;

    fn start_keeper(&self, turn: Turn) -> io::Result<()> {
        self.0.threads.start_keeper(turn)
    }

    fn wake_keeper(&self) {
        self.0.threads.watcher.wake();
    }

    fn watch_process(&self, pid: u32) -> Option<Self::Watch> {
        self.0.threads.watcher.watch_process(pid)
    }

    fn watch_directory(&self, directory: &Self::Directory) -> Option<Self::Watch> {
        self.0.threads.watcher.watch_directory(directory.path())
    }

    fn watch_fifo(&self, directory: &Self::Directory, name: &str) -> Option<Self::Watch> {
        // A command creates its FIFO before its first sleep, so the watcher may not be open yet.
        self.0.threads.watcher.open();
        self.0.threads.watcher.watch_fifo(directory.open_fifo(name)?)
    }

    fn spawn(&self, job: Job) -> io::Result<()> {
        self.0.threads.start_worker(job)
    }

    fn join_threads(&self, has_new_work: &dyn Fn() -> bool) {
        self.0.threads.join(has_new_work);
    }
}
