//! One process on the simulated machine. Its threads run only when the test says so.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use spawngate::SLOTS_VARIABLE;
use spawngate_protocol::{
    Cgroup, Child, CommandLine, Footprint, Group, ISOLATED, Identity, Instant, Lock, MEMORY_LEDGER, Memory,
    Now, Reading, Row, Sighting, SlotName,
};
use spawngate_system::{
    Clock, Environment, Events, FileKind, Host, IoError, Job, Ledgers, Location, Precision, Processes,
    Sensors, Storage, Threads, Turn, lock,
};

use super::folder::Folder;
use super::port::{Call, Flaw, Port};
use super::storage::Disk;
use crate::machine::{Ledger, Life, Machine, Op, Platform, Process, Reply, Text, Who};
use crate::witness::Event;

pub const POOLS: [&str; 3] = ["pool", "other", "third"];
const BASE: &str = "simulated";
const MIRROR: &str = "mirror";

#[derive(Clone)]
pub struct Simulated {
    pub who: Who,
    pub disk: Arc<Disk>,
    /// As its environment names them.
    pub slots_around: Vec<SlotName>,
    port: Arc<dyn Port>,
    identity: Arc<Identity>,
    flaw: Option<Flaw>,
    memory: Option<u64>,
    platform: Platform,
    is_sandboxed: bool,
    /// `None` on a machine that has no second base.
    is_isolated: Option<bool>,
    own: Arc<Own>,
}

#[derive(Default)]
struct Own {
    nonce: Mutex<u32>,
    marker: Arc<Mutex<String>>,
    keeper: Mutex<Option<Turn>>,
    jobs: Mutex<Vec<Job>>,
    /// For a flaw: the last reading of the available memory, and whether uses have been read since.
    available: Mutex<(u64, bool)>,
}

impl Simulated {
    pub fn new(port: Arc<dyn Port>, machine: &Machine, who: Who, flaw: Option<Flaw>) -> Self {
        let Process { pid, namespace, .. } = machine.processes[who];
        let process = spawngate_protocol::Process { pid, start: start_of(who) };
        let (confined, platform) = (machine.witness.terms.confined, machine.platform());
        let is_confined = who < 64 && confined & (1 << who) != 0;
        let is_sandboxed = is_confined && platform == Platform::MacOs;
        let boot = if is_sandboxed { String::new() } else { format!("boot-{}", machine.boot) };
        let identity = Identity::new(process, boot, namespace).into();
        let memory = machine.witness.terms.memory;
        let own = Own { nonce: Mutex::new(who as u32), ..Own::default() }.into();
        Self {
            who,
            disk: Arc::default(),
            slots_around: Vec::new(),
            port,
            identity,
            flaw,
            memory,
            platform,
            is_sandboxed,
            is_isolated: (platform == Platform::Linux && confined != 0).then_some(is_confined),
            own,
        }
    }

    pub fn tell(&self, event: Event) {
        self.port.call(Op::Tell(event));
    }

    pub fn resize(&self, process: Who, bytes: u64) {
        self.port.call(Op::Resize(process, bytes));
    }

    fn bytes(&self, op: Op) -> u64 {
        let Reply::Bytes(bytes) = self.port.call(op) else { unreachable!() };
        bytes
    }

    pub fn perform(&self, op: Op) {
        self.port.call(op);
    }

    /// As a cleaner would.
    pub fn remove_own_marker(&self) {
        let name = Text::of(&*lock(&self.own.marker));
        self.port.call(Op::Remove(name));
    }

    /// `None` if no keeper runs, or it has just ended.
    pub fn turn_keeper(&self, events: Events) -> Option<Duration> {
        let mut turn = lock(&self.own.keeper).take()?;
        let sleep = turn(events)?;
        *lock(&self.own.keeper) = Some(turn);
        Some(sleep)
    }

    pub fn has_jobs(&self) -> bool {
        !lock(&self.own.jobs).is_empty()
    }

    pub fn take_jobs(&self) -> Vec<Job> {
        std::mem::take(&mut lock(&self.own.jobs))
    }

    fn outside_sandbox(&self) -> io::Result<()> {
        if self.is_sandboxed { Err(io::ErrorKind::PermissionDenied.into()) } else { Ok(()) }
    }

    fn process(&self, op: Op) -> Option<Process> {
        let Reply::Process(found) = self.port.call(op) else { return None };
        found.filter(|found| self.flaw != Some(Flaw::FalseDeaths) || found.who == self.who)
    }
}

fn start_of(who: Who) -> u64 {
    who as u64 + 1
}

impl Host for Simulated {}

impl Clock for Simulated {
    fn now(&self) -> Now {
        let Reply::Clock(instant, unix_ms) = self.port.call(Op::Clock) else { unreachable!() };
        Now { instant, unix_ms }
    }

    fn instant(&self) -> Instant {
        self.now().instant
    }

    fn unix_ms(&self) -> i64 {
        self.now().unix_ms
    }

    fn nonce(&self) -> u32 {
        let mut nonce = lock(&self.own.nonce);
        *nonce = fastrand::Rng::with_seed((*nonce).into()).u32(..);
        *nonce
    }

    fn sleep(&self, _: Duration) {
        let _ = self.port.allow(Call::Sleep);
    }
}

impl Processes for Simulated {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn inspect(&self, pid: u32) -> Option<Sighting> {
        let found =
            self.process(Op::Inspect(pid)).filter(|it| it.is_alive() || self.flaw == Some(Flaw::NoDeaths))?;
        let stopped = found.life == Life::Stopped && self.platform != Platform::Windows;
        Some(Sighting { start: start_of(found.who), stopped })
    }

    fn was_reaped(&self, pid: u32) -> bool {
        self.process(Op::Inspect(pid)).is_none_or(|it| self.platform == Platform::Windows && !it.is_alive())
    }

    fn is_running_child(&self, pid: u32) -> bool {
        self.platform == Platform::Linux
            && self
                .process(Op::Inspect(pid))
                .is_some_and(|found| found.is_alive() && found.parent == Some(self.who))
    }

    fn parent_of(&self, pid: u32) -> Option<u32> {
        Some(self.process(Op::Parent(pid))?.pid)
    }

    /// A lower bound will do, and its children are younger than it.
    fn start_now(&self) -> Option<u64> {
        Some(start_of(self.who) + 1)
    }

    fn start_second(&self) -> u64 {
        1000
    }

    fn command_line(&self, _: u32) -> Option<CommandLine> {
        None
    }

    fn children(&self) -> Vec<u32> {
        Vec::new()
    }

    fn sees_every_namespace(&self) -> bool {
        false
    }

    fn search_foreign(&self, _: Child) -> Option<u32> {
        unreachable!("no namespace is above another")
    }

    fn group_of(&self, pid: u32) -> Option<u32> {
        Some(self.process(Op::Inspect(pid))?.group)
    }

    fn is_member(&self, pid: u32, group: Group) -> bool {
        self.process(Op::Inspect(pid)).is_some_and(|it| it.is_alive() && it.group == group.id)
            && !self.has_vanished(group)
    }

    fn has_vanished(&self, group: Group) -> bool {
        self.inspect(group.id).is_some_and(|leader| leader.start > group.first.start)
    }

    fn search_group(&self, group: Group) -> Option<u32> {
        if self.port.allow(Call::SearchGroup).is_err() {
            return Some(group.id);
        }
        Some(self.process(Op::GroupMember(group.id))?.pid)
    }
}

impl Environment for Simulated {
    fn variable(&self, name: &str) -> Option<OsString> {
        (name == SLOTS_VARIABLE).then(|| SlotName::join(&self.slots_around).into())
    }

    fn cpus(&self) -> u32 {
        2
    }

    fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }
}

impl Sensors for Simulated {
    fn memory(&self) -> io::Result<Memory> {
        self.port.allow(Call::Sensor)?;
        self.outside_sandbox()?;
        let Some(total) = self.memory else { return Ok(Memory { available: 1, total: 2 }) };
        let (last, is_after_uses) = *lock(&self.own.available);
        let available = match (self.flaw, is_after_uses) {
            (Some(Flaw::AvailableFirst), true) => last,
            // As much as is sure not to fit without the uses, in the case that has this flaw.
            (Some(Flaw::AvailableLast), false) => total - 1,
            _ => self.bytes(Op::Available),
        };
        *lock(&self.own.available) = (available, false);
        Ok(Memory { available, total })
    }

    fn total_memory(&self) -> Option<u64> {
        self.memory
    }

    fn cgroups(&self) -> io::Result<Vec<Cgroup>> {
        self.port.allow(Call::Sensor).map(|()| Vec::new())
    }

    fn kernel_signals(&self) -> io::Result<Reading> {
        self.port.allow(Call::Sensor).map(|()| Reading::default())
    }

    fn process_table(&self) -> io::Result<Vec<Row>> {
        self.port.allow(Call::Sensor)?;
        self.outside_sandbox()?;
        let Reply::Table(table) = self.port.call(Op::Table) else { return Err(io::ErrorKind::Other.into()) };
        let row = |it: &Process| Row {
            process: spawngate_protocol::Process { pid: it.pid, start: start_of(it.who) },
            parent: table.iter().find(|parent| Some(parent.who) == it.parent).map_or(0, |parent| parent.pid),
            group: it.group,
            is_fork: false,
        };
        Ok(table.iter().filter(|_| !matches!(self.flaw, Some(Flaw::NoOrphans { .. }))).map(row).collect())
    }

    fn footprints(&self, trees: &[Vec<Row>], _: Precision) -> Vec<Footprint> {
        lock(&self.own.available).1 = true;
        let sums =
            trees.iter().map(|tree| tree.iter().map(|row| self.bytes(Op::Resident(row.process.pid))).sum());
        sums.map(|sum| Footprint { least: sum, most: sum, spike: 0 }).collect()
    }
}

impl Ledgers for Simulated {
    type Directory = Folder;

    fn default_location(&self, folder: &str) -> Location {
        let usual = Location::new(BASE.into(), false, folder);
        match self.is_isolated {
            None => usual,
            Some(false) => Location { mirror: Some(MIRROR.into()), ..usual },
            Some(true) => {
                Location { base: MIRROR.into(), mirror: Some(BASE.into()), is_isolated: true, ..usual }
            }
        }
    }

    /// Only the flag is asked for, and by an isolated gate the ledger that it cannot see.
    fn exists(&self, location: &Location) -> bool {
        location.folder == ISOLATED
            && (self.flaw != Some(Flaw::NoFlag) || self.is_isolated == Some(true))
            && self.port.call(Op::Exists(Text::of(Ledger::Flag.prefix()))) == Reply::Done
    }

    fn orca_location(&self) -> Location {
        Location::new(BASE.into(), false, "terminals")
    }

    fn open(&self, location: &Location, create: bool) -> Result<Folder, IoError> {
        self.port.allow(Call::OpenLedger).map_err(|error| IoError::io(&error, location.path()))?;
        let ledger = match &*location.folder {
            MEMORY_LEDGER if self.memory.is_none() && !create => {
                return Err(IoError::io(&io::ErrorKind::NotFound.into(), location.path()));
            }
            ISOLATED => {
                self.port.call(Op::CreateFolder(Text::of(Ledger::Flag.prefix())));
                Ledger::Flag
            }
            MEMORY_LEDGER if location.base == Path::new(MIRROR) => Ledger::MirrorOfMemory,
            "pool" if location.base == Path::new(MIRROR) => Ledger::MirrorOfPool,
            _ if location.base == Path::new(MIRROR) => Ledger::MirrorOfOtherPool,
            MEMORY_LEDGER => Ledger::Memory,
            "other" => Ledger::OtherPool,
            "third" => Ledger::ThirdPool,
            _ => Ledger::Pool,
        };
        let mut folder =
            Folder::new(self.port.clone(), ledger, self.platform, self.flaw, self.own.marker.clone());
        folder.is_onlookers = !create;
        Ok(folder)
    }
}

impl Threads for Simulated {
    type Watch = Arc<()>;

    fn start_keeper(&self, turn: Turn) -> io::Result<()> {
        self.port.allow(Call::StartThread).map(|()| *lock(&self.own.keeper) = Some(turn))
    }

    fn wake_keeper(&self) {
        self.port.wake_keeper();
    }

    fn watch_process(&self, pid: u32) -> Option<Arc<()>> {
        self.port.watch(Some(pid))
    }

    fn watch_directory(&self, _: &Folder) -> Option<Arc<()>> {
        self.port.watch(None)
    }

    fn watch_fifo(&self, _: &Folder, name: &str) -> Option<Arc<()>> {
        self.port.listen(name)
    }

    fn spawn(&self, job: Job) -> io::Result<()> {
        self.port.allow(Call::StartThread).map(|()| lock(&self.own.jobs).push(job))
    }

    fn join_threads(&self, _: &dyn Fn() -> bool) {}
}

impl Storage for Simulated {
    type Locked = Arc<()>;

    fn saved_root(&self) -> Option<PathBuf> {
        self.port.allow(Call::Storage).and(self.outside_sandbox()).ok().and_then(|()| self.disk.home.clone())
    }

    fn machine_id(&self) -> String {
        "machine".into()
    }

    fn orca_machine_id(&self) -> Option<String> {
        None
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        path.into()
    }

    fn read_file(&self, path: &Path, _most: usize) -> io::Result<Vec<u8>> {
        self.port.allow(Call::Storage).and_then(|()| self.disk.read(path))
    }

    fn list_folder(&self, path: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        self.port.allow(Call::Storage)?;
        Ok(if path == Path::new(BASE) {
            POOLS.map(|it| (it.into(), FileKind::Other)).into()
        } else {
            self.disk.list(path)
        })
    }

    fn file_age(&self, path: &Path) -> Option<Duration> {
        (!self.disk.list(path).is_empty()).then_some(Duration::ZERO)
    }

    fn file_lock(&self, path: &Path) -> Lock {
        self.disk.lock_of(path)
    }

    fn write_file(&self, path: &Path, draft: &Path, bytes: &[u8]) -> Result<(), IoError> {
        self.write_locked_file(path, draft, bytes).map(drop)
    }

    fn write_locked_file(&self, path: &Path, _draft: &Path, bytes: &[u8]) -> Result<Arc<()>, IoError> {
        self.port
            .allow(Call::Storage)
            .map(|()| self.disk.write(path, bytes))
            .map_err(|it| IoError::io(&it, path))
    }

    fn append_file(
        &self,
        path: &Path,
        bytes: &[u8],
        may_write: &dyn Fn(u64) -> bool,
    ) -> Result<Option<u64>, IoError> {
        let allow = || self.port.allow(Call::Storage).map_err(|it| IoError::io(&it, path));
        allow()?;
        let opened = self.disk.open(path);
        let size = lock(&opened).len() as u64;
        if !may_write(size) {
            return Ok(None);
        }
        allow()?;
        let mut content = lock(&opened);
        content.extend(bytes);
        Ok(Some(content.len() as u64))
    }

    fn remove_folder(&self, _: &Path) -> io::Result<()> {
        self.port.allow(Call::Storage)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.port.allow(Call::Storage).and_then(|()| self.disk.remove(path))
    }

    fn discard_file(&self, path: &Path) -> io::Result<()> {
        self.remove_file(path)
    }
}
