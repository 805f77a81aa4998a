//! The process table, with namespaces, groups, zombies and pids that are used again.

use std::ops::{Index, IndexMut};
use std::time::Duration;

use spawngate_protocol::Instant;

use super::files::Reader;

/// A process's place in the table, which also serves as its start time.
pub type Who = usize;

const PID_RESTS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Life {
    Running,
    Stopped,
    Zombie,
    Reaped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pub who: Who,
    pub namespace: u64,
    pub pid: u32,
    pub group: u32,
    pub parent: Option<Who>,
    pub life: Life,
    pub ended: Instant,
    /// 0 for one that has no gate.
    pub reader: Reader,
    /// The memory that it uses.
    pub bytes: u64,
}

impl Process {
    pub fn is_alive(&self) -> bool {
        matches!(self.life, Life::Running | Life::Stopped)
    }
}

#[derive(Clone, Default, Hash)]
pub struct Processes(Vec<Process>);

impl Processes {
    pub fn iter(&self) -> impl Iterator<Item = &Process> {
        self.0.iter()
    }

    pub fn start_owner(&mut self, namespace: u64, now: Instant) -> Who {
        let taken = self.iter().filter(|it| it.is_alive()).fold(0, |taken, it| taken | it.reader);
        let who = self.start(namespace, None, now);
        self[who].reader = 1 << taken.trailing_ones();
        who
    }

    pub fn start_child(&mut self, parent: Who, now: Instant) -> Who {
        self.start(self[parent].namespace, Some(parent), now)
    }

    pub fn find(&self, namespace: u64, pid: u32) -> Option<&Process> {
        self.iter().find(|it| (it.namespace, it.pid) == (namespace, pid) && it.life != Life::Reaped)
    }

    /// One in another namespace cannot be seen.
    pub fn parent(&self, namespace: u64, pid: u32) -> Option<&Process> {
        Some(&self[self.find(namespace, pid)?.parent?])
            .filter(|it| it.namespace == namespace && it.is_alive())
    }

    pub fn descends(&self, who: Who, from: Who) -> bool {
        std::iter::successors(self[who].parent, |it| self[*it].parent).any(|ancestor| ancestor == from)
    }

    pub fn member(&self, namespace: u64, group: u32) -> Option<&Process> {
        self.iter().find(|it| (it.namespace, it.group) == (namespace, group) && it.is_alive())
    }

    /// With the lowest free pid, so that each namespace has the same ones and each is soon a stranger's.
    fn start(&mut self, namespace: u64, parent: Option<Who>, now: Instant) -> Who {
        let is_recent = |it: &&Process| it.life != Life::Reaped || now.since(it.ended) < PID_RESTS;
        let recent = self.iter().filter(|it| it.namespace == namespace).filter(is_recent);
        let taken: Vec<_> = recent.flat_map(|it| [it.pid, it.group]).collect();
        let pid = (2..u32::MAX).find(|pid| !taken.contains(pid)).expect("a free pid");
        let (who, life, ended) = (self.0.len(), Life::Running, Instant::NEVER);
        self.0.push(Process { who, namespace, pid, group: pid, parent, life, ended, reader: 0, bytes: 0 });
        who
    }
}

impl Index<Who> for Processes {
    type Output = Process;

    fn index(&self, who: Who) -> &Process {
        &self.0[who]
    }
}

impl IndexMut<Who> for Processes {
    fn index_mut(&mut self, who: Who) -> &mut Process {
        &mut self.0[who]
    }
}
