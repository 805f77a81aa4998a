//! The runs that a pool's sizes are learned from, which any number of processes store with no lock.
//!
//! Each kind has a folder, and each version of a run has a file in it that is written once. A writer adds its file, and
//! then removes those that no longer matter. So writers lose nothing of each other's, and a kill can spoil only the file
//! that was being written. A file's name starts with a number above those that its writer saw, so no clock orders them.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use spawngate_protocol::{
    Estimate, MATURE_AFTER, MAX_STORED, Run, RunProgram, encode_stored, fingerprint, kept_runs, scope,
};
use spawngate_system::{Host, IoError};

use super::files;

const SIZES: &str = "sizes";
/// In one pool. To make room, a tenth of them are forgotten: those that have not run for longest.
pub const MAX_KINDS: usize = 500;
/// Of one kind. A file that cannot be read may still be being written, so it stays until this many are newer.
const MAX_FILES: usize = 40;
/// A file may be replaced between a listing and its reading.
const TRIES: u32 = 3;

#[derive(Clone, Debug)]
pub struct RunFile {
    /// The two numbers of its name.
    name: (u64, u32),
    /// `None` if it cannot be read.
    pub run: Option<Run>,
}

/// Those of all pools of a directory.
pub fn sizes_beside(saved_folder: &Path) -> Option<PathBuf> {
    files::beside(saved_folder, SIZES)
}

pub fn kind_id(kind: &str) -> u64 {
    fingerprint(kind.as_bytes())
}

pub fn runs_in(files: &[RunFile]) -> impl Iterator<Item = &Run> {
    files.iter().filter_map(|file| file.run.as_ref())
}

pub struct StoredRuns<'a, H> {
    host: &'a H,
    folder: PathBuf,
}

impl<'a, H: Host> StoredRuns<'a, H> {
    pub fn beside(host: &'a H, saved_folder: Option<&Path>) -> Result<Self, IoError> {
        Ok(Self { host, folder: files::of_pool(saved_folder, SIZES)? })
    }

    pub fn kinds(&self) -> Vec<u64> {
        let id = |path: PathBuf| {
            u64::from_str_radix(path.file_name()?.to_str()?, 16).ok().filter(|id| self.folder_of(*id) == path)
        };
        files::inside(self.host, &self.folder).into_iter().filter_map(id).collect()
    }

    /// The newest first. Those that are `known` from an earlier reading are not read again.
    pub fn read(&self, kind: u64, known: &[RunFile]) -> Result<Vec<RunFile>, IoError> {
        let mut files = Vec::new();
        for _ in 0..TRIES {
            let mut names = self.list(kind)?;
            names.truncate(MAX_FILES);
            let read = |name: &(u64, u32)| {
                let earlier = known.iter().find(|file| file.name == *name && file.run.is_some());
                earlier.cloned().or_else(|| self.read_file(kind, *name))
            };
            files = names.iter().filter_map(read).collect();
            if files.len() == names.len() {
                break;
            }
        }
        self.complete_programs(&mut files);
        Ok(files)
    }

    /// `runs` are the newest first. Returns the kind's files as they then are.
    pub fn store(&self, kind: u64, runs: &[Run], known: &[RunFile]) -> Result<Vec<RunFile>, IoError> {
        let newest = self.list(kind)?.first().map(|(number, _)| *number);
        if newest.is_none() {
            self.make_room();
        }
        let mut known = known.to_vec();
        for (run, number) in runs.iter().rev().zip(newest.unwrap_or(0) + 1..) {
            let name = (number, self.host.nonce());
            let path = self.path_of(kind, name);
            let bytes = encode_stored(run).map_err(|error| IoError::invalid(error, &path))?;
            self.host.append_file(&path, &bytes, &|_| true)?;
            known.push(RunFile { name, run: Some(run.clone()) });
        }
        let mut files = self.read(kind, &known)?;
        let mut is_kept = kept_runs(&runs_in(&files).collect::<Vec<_>>()).into_iter();
        let spent = files.extract_if(.., |file| file.run.is_some() && is_kept.next() == Some(false));
        for name in self.list(kind)?.into_iter().skip(MAX_FILES).chain(spent.map(|file| file.name)) {
            let _ = self.host.discard_file(&self.path_of(kind, name));
        }
        Ok(files)
    }

    pub fn forget(&self, kind: u64) -> Result<(), IoError> {
        let folder = self.folder_of(kind);
        let Ok(names) = self.list(kind) else { return files::remove(self.host, &folder) };
        for path in names.into_iter().map(|name| self.path_of(kind, name)) {
            match self.host.discard_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(IoError::io(&error, &path)),
                _ => {}
            }
        }
        // This fails, as it should, if a run has been stored meanwhile.
        let _ = self.host.remove_folder(&folder).and_then(|()| self.host.remove_folder(&self.folder));
        Ok(())
    }

    /// `None` if it has been removed.
    fn read_file(&self, kind: u64, name: (u64, u32)) -> Option<RunFile> {
        let run = match self.host.read_file(&self.path_of(kind, name), MAX_STORED) {
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            read => read.ok().and_then(|bytes| Run::parse(&bytes).ok()),
        };
        Some(RunFile { name, run: run.filter(|run| kind_id(&run.kind) == kind) })
    }

    /// A command's run is complete as soon as its program has ended. That matters only while the kind is new.
    fn complete_programs(&self, files: &mut [RunFile]) {
        if Estimate::of(&runs_in(files).collect::<Vec<_>>()).is_new() {
            for run in files.iter_mut().filter_map(|file| file.run.as_mut()) {
                // A sandbox's end kills the helper too, and nobody can look for a program of another pid namespace. But
                // after a minute, or a reboot, that program has either ended or lasted a minute.
                let now = self.host.instant();
                let is_complete = |it: RunProgram| match it.scope == scope(self.host.identity()) {
                    true => self.host.find(it.process).is_none(),
                    false => run.since > now || now.since(run.since) >= MATURE_AFTER,
                };
                run.complete = run.complete || run.program.is_some_and(is_complete);
            }
        }
    }

    /// Before a kind's first run.
    fn make_room(&self) {
        let mut kinds = self.kinds();
        if kinds.is_empty() {
            files::remove_abandoned(self.host, &self.folder, |folder| {
                let pool = Self { host: self.host, folder: folder.into() };
                let spent = pool
                    .kinds()
                    .into_iter()
                    .filter(|it| files::is_abandoned(self.host, &pool.folder_of(*it)));
                spent.for_each(|kind| _ = pool.forget(kind));
            });
        } else if kinds.len() >= MAX_KINDS {
            kinds.sort_by_cached_key(|kind| {
                self.host.file_age(&self.folder_of(*kind)).unwrap_or(Duration::MAX)
            });
            kinds[MAX_KINDS - MAX_KINDS / 10..].iter().for_each(|kind| _ = self.forget(*kind));
        }
    }

    /// The newest first.
    fn list(&self, kind: u64) -> Result<Vec<(u64, u32)>, IoError> {
        let found = files::list(self.host, &self.folder_of(kind), parse_name)?;
        let mut names: Vec<_> = found.into_iter().map(|(_, name)| name).collect();
        names.sort_unstable_by_key(|name| Reverse(*name));
        Ok(names)
    }

    fn folder_of(&self, kind: u64) -> PathBuf {
        self.folder.join(format!("{kind:016x}"))
    }

    fn path_of(&self, kind: u64, (number, nonce): (u64, u32)) -> PathBuf {
        self.folder_of(kind).join(format!("{number}-{nonce}.json"))
    }
}

fn parse_name(name: &OsStr) -> Option<(u64, u32)> {
    let (number, nonce) = name.to_str()?.strip_suffix(".json")?.split_once('-')?;
    Some((files::number_in(number)?, files::number_in(nonce)?.try_into().ok()?))
}
