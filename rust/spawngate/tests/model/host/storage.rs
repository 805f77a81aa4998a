//! The stored files of the simulated machine.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use spawngate_protocol::Lock;
use spawngate_system::{FileKind, lock};

#[derive(Default)]
struct Stored {
    /// Whoever has the file open keeps them after its name is gone.
    bytes: Arc<Mutex<Vec<u8>>>,
    lock: Weak<()>,
}

#[derive(Default)]
pub struct Disk {
    pub home: Option<PathBuf>,
    files: Mutex<BTreeMap<PathBuf, Stored>>,
}

impl Disk {
    pub fn with_home() -> Self {
        Self { home: Some("home".into()), ..Self::default() }
    }

    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        Ok(lock(&lock(&self.files).get(path).ok_or(ErrorKind::NotFound)?.bytes).clone())
    }

    pub fn open(&self, path: &Path) -> Arc<Mutex<Vec<u8>>> {
        lock(&self.files).entry(path.into()).or_default().bytes.clone()
    }

    pub fn list(&self, folder: &Path) -> Vec<(OsString, FileKind)> {
        let files = lock(&self.files);
        files
            .keys()
            .filter_map(|path| Some((path.strip_prefix(folder).ok()?.into(), FileKind::Regular)))
            .collect()
    }

    pub fn lock_of(&self, path: &Path) -> Lock {
        match lock(&self.files).get(path).map(|file| file.lock.strong_count()) {
            None => Lock::Unknown,
            Some(0) => Lock::Abandoned,
            Some(_) => Lock::Held,
        }
    }

    /// The file is locked for as long as the answer is kept.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> Arc<()> {
        let locked = Arc::new(());
        lock(&self.files).insert(
            path.into(),
            Stored { bytes: Arc::new(bytes.to_vec().into()), lock: Arc::downgrade(&locked) },
        );
        locked
    }

    pub fn remove(&self, path: &Path) -> io::Result<()> {
        lock(&self.files).remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }
}
