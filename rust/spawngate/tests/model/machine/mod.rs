//! A machine as a value: it can be copied and hashed, and changes by one atomic step at a time.

mod files;
mod platform;
mod processes;
mod text;

use std::io::ErrorKind;
use std::time::Duration;

use spawngate_protocol::Instant;
use spawngate_protocol::Lock;
use spawngate_system::KEPT_FOR;

pub use self::files::{File, Files, Kind, Ledger, Listed, folder_of};
pub use self::platform::{Platform, THREE_DAYS};
pub use self::processes::{Life, Process, Processes, Who};
pub use self::text::{Text, digest};
use crate::witness::{Event, Terms, Witness};

pub const HOUR: Duration = Duration::from_secs(3600);
pub const BOOTED_FOR: Instant = Instant(1_000_000_000_000);

/// One step of one process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Clock,
    Inspect(u32),
    Parent(u32),
    GroupMember(u32),
    /// What is available of the machine's memory.
    Available,
    Table,
    /// What a process uses.
    Resident(u32),
    /// The program has a process of its own grow or shrink.
    Resize(Who, u64),
    BeginListing(Ledger),
    EndListing(Ledger),
    ListFolder(Text),
    Read(Text),
    /// The same, by someone who keeps no record of the versions that were read.
    Peek(Text),
    Create(Text),
    CreateFolder(Text),
    Publish {
        from: Text,
        to: Text,
        content: Text,
    },
    /// The file stays the one that its readers have pinned.
    Append(Text, Text),
    Remove(Text),
    KeepFromCleaners(Text),
    /// The machine sleeps for four days, and its cleaner runs as it wakes.
    Clean,
    /// Time passes, while no other process is in a call.
    Pass(Duration),
    /// Someone removes every file of a ledger.
    Wipe(Ledger),
    Exists(Text),
    /// The child comes into being, for this slot.
    Fork(Who, u64),
    CreateMarker(Text),
    LockMarker(Text),
    UnlockMarker(Text),
    AskLock(Text),
    /// What the program around the gate does or learns.
    Tell(Event),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    Done,
    Failed(ErrorKind),
    Clock(Instant, i64),
    Process(Option<Process>),
    Bytes(u64),
    Table(Vec<Process>),
    Listing(Vec<Listed>),
    Content(Text),
    Lock { held: bool, abandoned: bool },
}

impl Reply {
    pub fn lock(&self) -> Lock {
        match self {
            Self::Lock { held: true, .. } => Lock::Held,
            Self::Lock { abandoned: true, .. } => Lock::Abandoned,
            _ => Lock::Unknown,
        }
    }
}

#[derive(Clone, Hash)]
pub struct Machine {
    pub now: Instant,
    /// The wall clock when `now` was 0.
    pub booted_unix_ms: i64,
    pub boot: u32,
    pub files: Files,
    pub processes: Processes,
    pub witness: Witness,
    /// For each process, how many of its last steps were opens that met a rename.
    flickered: Vec<(Who, u8)>,
}

impl Machine {
    pub fn new(terms: Terms) -> Self {
        Self {
            now: BOOTED_FOR,
            booted_unix_ms: 1_790_000_000_000,
            boot: 1,
            files: Files::default(),
            processes: Processes::default(),
            witness: Witness::new(terms),
            flickered: Vec::new(),
        }
    }

    pub fn unix_ms(&self) -> i64 {
        self.booted_unix_ms + (self.now.0 / 1_000_000) as i64
    }

    pub fn end(&mut self, who: Who, life: Life) {
        let process = &mut self.processes[who];
        if process.is_alive() {
            process.ended = self.now;
            self.files.forget(process.reader);
        }
        process.life = life;
        self.come_back(who);
    }

    pub fn end_all(&mut self) {
        for who in 0..self.processes.iter().count() {
            self.end(who, Life::Reaped);
        }
    }

    /// A file that some other program wrote.
    pub fn plant(&mut self, name: impl AsRef<[u8]>, kind: Kind, content: impl AsRef<[u8]>) {
        let mut file = File::new(Text::of(name), kind, Some(Text::of(content)), None);
        file.used = self.now;
        self.files.put(file);
    }

    pub fn names(&self) -> Vec<Text> {
        self.files.iter().map(|file| file.name.clone()).collect()
    }

    pub fn platform(&self) -> Platform {
        self.witness.terms.platform
    }

    /// Removes each file that has been idle for so long. Returns how many.
    pub fn clean(&mut self, idle: Duration) -> usize {
        let is_idle = |file: &&File| file.kind != Kind::Folder && self.now.since(file.used) > idle;
        let names: Vec<_> = self.files.iter().filter(is_idle).map(|file| file.name.clone()).collect();
        names.iter().filter(|name| self.files.remove(name).is_ok()).count()
    }

    /// In how many ways a step could come out.
    pub fn ways(&self, who: Who, op: &Op) -> u64 {
        match op {
            Op::EndListing(_) => self.files.ways(self.processes[who].reader),
            _ => self.ways_to_open(who, op),
        }
    }

    /// More than 1 only for an open that may meet a rename.
    pub fn ways_to_open(&self, who: Who, op: &Op) -> u64 {
        match op {
            Op::Read(name) | Op::Peek(name) if self.may_flicker(who, name) => {
                1 + self.platform().flickers().len() as u64
            }
            _ => 1,
        }
    }

    /// `way` picks one of the step's `ways`. Way 0 is the files as they are now, and any number names a way.
    pub fn apply(&mut self, who: Who, op: &Op, way: u64) -> Reply {
        if self.platform() == Platform::Linux || matches!(op, Op::Clock) {
            return self.try_apply(who, op, way).unwrap_or_else(Reply::Failed);
        }
        let (flicker, in_a_row) = (way % self.ways_to_open(who, op), self.flickers_of(who));
        self.come_back(who);
        if flicker > 0 {
            self.flickered.push((who, in_a_row + 1));
            self.flickered.sort_unstable();
            let error = self.platform().flickers()[flicker as usize - 1];
            return error.map_or_else(|| Reply::Content(Text::of("")), Reply::Failed);
        }
        let replaces = matches!(op, Op::Publish { to, .. } if self.files.get(to).is_ok());
        let reply = self.try_apply(who, op, way).unwrap_or_else(Reply::Failed);
        if let Op::Create(name) | Op::CreateMarker(name) | Op::Publish { to: name, .. } = op
            && let (Reply::Done, Ok(file)) = (&reply, self.files.get(name))
        {
            (file.used, file.is_arriving) = (self.now, replaces);
        }
        reply
    }

    fn may_flicker(&self, who: Who, name: &Text) -> bool {
        self.flickers_of(who) < self.witness.terms.flickers
            && self
                .files
                .iter()
                .any(|file| file.name == *name && file.is_arriving && file.author != Some(who))
    }

    fn flickers_of(&self, who: Who) -> u8 {
        self.flickered.iter().find(|(of, _)| *of == who).map_or(0, |(_, count)| *count)
    }

    /// From its last step.
    pub fn come_back(&mut self, who: Who) {
        self.flickered.retain(|(of, _)| *of != who);
        self.files
            .iter_mut()
            .filter(|file| file.author == Some(who))
            .for_each(|file| file.is_arriving = false);
    }

    fn try_apply(&mut self, who: Who, op: &Op, way: u64) -> Result<Reply, ErrorKind> {
        let Process { namespace, reader, .. } = self.processes[who];
        let empty = |name: &Text, kind| File::new(name.clone(), kind, None, Some(who));
        let seen = |process: Option<&Process>| Reply::Process(process.map(|it| Process { bytes: 0, ..*it }));
        match op {
            Op::Clock => return Ok(Reply::Clock(self.now, self.unix_ms())),
            Op::Inspect(pid) => return Ok(seen(self.processes.find(namespace, *pid))),
            Op::Parent(of) => return Ok(seen(self.processes.parent(namespace, *of))),
            Op::GroupMember(of) => return Ok(seen(self.processes.member(namespace, *of))),
            Op::Available => {
                let used: u64 = self.processes.iter().filter(|it| it.is_alive()).map(|it| it.bytes).sum();
                return Ok(Reply::Bytes(self.witness.terms.memory.unwrap_or(0).saturating_sub(used)));
            }
            Op::Table => {
                let visible = self.processes.iter().filter(|it| it.namespace == namespace && it.is_alive());
                return Ok(Reply::Table(visible.map(|it| Process { bytes: 0, ..*it }).collect()));
            }
            Op::Resident(pid) => {
                return Ok(Reply::Bytes(
                    self.processes.find(namespace, *pid).filter(|it| it.is_alive()).map_or(0, |it| it.bytes),
                ));
            }
            Op::Resize(process, bytes) => self.processes[*process].bytes = *bytes,
            Op::BeginListing(ledger) => self.files.begin_listing(reader, *ledger),
            Op::EndListing(ledger) => {
                return Ok(Reply::Listing(self.files.end_listing(reader, *ledger, way)));
            }
            Op::ListFolder(name) => {
                return Ok(Reply::Listing(
                    self.files.inside(name).map(|it| (it.name.clone(), false)).collect(),
                ));
            }
            Op::Read(name) => return self.files.read(reader, name).map(Reply::Content),
            Op::Peek(name) => return self.files.read(0, name).map(Reply::Content),
            Op::Create(name) => self.files.create(empty(name, Kind::Regular))?,
            Op::CreateFolder(name) => self.files.create(File::new(name.clone(), Kind::Folder, None, None))?,
            Op::Publish { from, to, content } => {
                self.files.get(from)?;
                self.files.check_folder_of(to)?;
                // An exchange leaves the old version under the draft's name.
                if self.files.get(to).is_err() || self.platform() == Platform::Windows {
                    self.files.remove(from)?;
                }
                self.files.put(File::new(to.clone(), Kind::Regular, Some(content.clone()), Some(who)));
            }
            Op::Append(name, more) => {
                let content = &mut self.files.get(name)?.content;
                *content =
                    Some(Text::of([content.as_ref().map_or(&[][..], Text::bytes), more.bytes()].concat()));
            }
            Op::Remove(name) => {
                if let Some(author) = self.files.get(name)?.author {
                    self.witness.see_removal(who, author, name, &self.processes);
                }
                self.files.remove(name)?;
            }
            Op::KeepFromCleaners(name) => self.files.get(name)?.used = self.now + KEPT_FOR,
            Op::Clean => {
                self.now = self.now + THREE_DAYS + 24 * HOUR;
                self.clean(THREE_DAYS);
            }
            Op::Pass(span) => self.now = self.now + *span,
            Op::Wipe(ledger) => {
                for name in self.names().iter().rev().filter(|name| Ledger::of(name) == *ledger) {
                    self.files.remove(name)?;
                }
            }
            Op::Exists(name) => _ = self.files.get(name)?,
            Op::Fork(child, slot) => {
                self.processes[*child].life = Life::Running;
                for event in [Event::Tying { slot: *slot, child: *child }, Event::Tied { slot: *slot }] {
                    self.witness.hear(who, event, &self.processes, self.now);
                }
            }
            Op::CreateMarker(name) => self.files.create(empty(name, Kind::NewMarker(self.now)))?,
            Op::LockMarker(name) => self.files.get(name)?.kind = Kind::LockedMarker,
            Op::UnlockMarker(name) => self.files.get(name)?.kind = Kind::UnlockedMarker,
            Op::AskLock(name) => {
                let File { kind, author, .. } = *self.files.get(name)?;
                let held =
                    kind == Kind::LockedMarker && author.is_some_and(|it| self.processes[it].is_alive());
                let is_new = matches!(kind, Kind::NewMarker(made) if self.now.since(made) <= HOUR);
                return Ok(Reply::Lock { held, abandoned: !held && !is_new });
            }
            Op::Tell(event) => self.witness.hear(who, *event, &self.processes, self.now),
        }
        Ok(Reply::Done)
    }
}
