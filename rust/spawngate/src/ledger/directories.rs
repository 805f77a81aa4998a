//! A ledger's directory and its mirror, read as one. An owner that is in both has the same names in each.

use std::io::{self, ErrorKind};

use spawngate_protocol::Lock;
use spawngate_system::{Directory, Notice, Version};

pub struct Directories<D> {
    pub main: D,
    pub mirror: Option<D>,
}

/// The two directories are on different file systems, so equal inode numbers must not pass for the same file.
pub fn inode_in(position: usize, inode: u64) -> u64 {
    if position == 0 { inode } else { !inode }
}

impl<D: Directory> Directories<D> {
    /// The main one first.
    pub fn iter(&self) -> impl Iterator<Item = &D> {
        [&self.main].into_iter().chain(&self.mirror)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut D> {
        [&mut self.main].into_iter().chain(&mut self.mirror)
    }

    /// A version is published only once it is in both, so either copy will do.
    pub fn read(&self, name: &str, most: usize, into: &mut Vec<u8>) -> io::Result<Version<D::Pin>> {
        match (self.main.read(name, most, into), &self.mirror) {
            (Err(error), Some(mirror)) if error.kind() == ErrorKind::NotFound => {
                let Version { size, pinned } = mirror.read(name, most, into)?;
                Ok(Version { size, pinned: pinned.map(|(inode, pin)| (inode_in(1, inode), pin)) })
            }
            (read, _) => read,
        }
    }

    /// Returns whether any copy was removed.
    pub fn remove(&self, name: &str) -> bool {
        let removed: Vec<_> = self.iter().map(|directory| directory.remove(name).is_ok()).collect();
        removed.contains(&true)
    }

    pub fn notify(&self, fifo: &str, notice: Notice) {
        self.iter().for_each(|directory| directory.notify(fifo, notice));
    }

    pub fn has_no_listener(&self, fifo: &str) -> bool {
        self.iter().all(|directory| directory.has_no_listener(fifo))
    }

    pub fn marker_lock(&self, name: &str) -> Lock {
        let mut locks = self.iter().map(|directory| directory.marker_lock(name));
        locks.find(|lock| *lock != Lock::Unknown).unwrap_or(Lock::Unknown)
    }

    pub fn marker_holder(&self, name: &str) -> Option<u32> {
        self.iter().find_map(|directory| directory.marker_holder(name))
    }
}
