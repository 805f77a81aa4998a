//! A pool's log, which any number of processes write with no lock.
//!
//! They append to the newest *segment*. The one whose lines fill it makes an *archive* of the last archive and the
//! segments before this one, and then begins the next. An archive has the number of the last segment that it stands for,
//! and appears in one step. So a kill at any instant, and two that do the same work, neither lose nor double a line.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use spawngate_protocol::{MAX_ARCHIVE, Record, archive, parse_records};
use spawngate_system::{Fault, Host};

use super::files;

const LOGS: &str = "logs";
const SEGMENT: &str = ".jsonl";
const ARCHIVE: &str = ".archive.jsonl";
const FULL: u64 = 128 * 1024;
/// From here on the one who filled it is taken for dead, and whoever comes does its work.
const OVERFULL: u64 = 2 * FULL;
const ONE_WRITE: usize = 16 * 1024;
/// Another process may replace the files between a listing and their use.
const TRIES: u32 = 8;
const KEPT_FOR: Duration = Duration::from_secs(90 * 24 * 3600);
const EXAMINED: usize = 16;

pub struct History<'a, H> {
    host: &'a H,
    folder: PathBuf,
}

#[derive(Default)]
pub struct Lines {
    pub records: Vec<Record>,
    pub damaged: u64,
}

struct Listing {
    /// 0 if there is none.
    archive: u64,
    /// Those that the archive does not stand for, in order.
    segments: Vec<u64>,
    spent: Vec<PathBuf>,
}

/// Those of all pools of a directory. They are not among the saved settings, whose folders say that something was saved.
pub fn logs_beside(saved_folder: &Path) -> Option<PathBuf> {
    let of_directory = saved_folder.parent()?;
    Some(of_directory.with_file_name(LOGS).join(of_directory.file_name()?))
}

impl<'a, H: Host> History<'a, H> {
    pub fn beside(host: &'a H, saved_folder: Option<&Path>) -> Result<Self, Fault> {
        let folder = saved_folder.and_then(|it| Some(logs_beside(it)?.join(it.file_name()?)));
        Ok(Self { host, folder: folder.ok_or_else(|| files::homeless(LOGS))? })
    }

    /// What has been written is taken out of `records`.
    pub fn append(&self, records: &mut Vec<Record>) -> Result<(), Fault> {
        while !records.is_empty() {
            // It ends any line that a kill has cut short.
            let (mut bytes, mut taken) = (vec![b'\n'], 0);
            while taken < records.len() && bytes.len() < ONE_WRITE {
                bytes.append(&mut records[taken].line());
                taken += 1;
            }
            let filled = self.write(&bytes)?;
            records.drain(..taken);
            filled.map_or(Ok(()), |segment| self.begin_after(segment))?;
        }
        Ok(())
    }

    pub fn read(&self) -> Result<Lines, Fault> {
        let try_reading = || self.read_up_to(&self.list()?, u64::MAX);
        let mut tries = (1..TRIES).map(|_| try_reading());
        tries.find(|read| !read.as_ref().is_err_and(Fault::is_not_found)).unwrap_or_else(try_reading)
    }

    /// The answer is the segment, if this has filled it.
    fn write(&self, bytes: &[u8]) -> Result<Option<u64>, Fault> {
        for _ in 0..TRIES {
            let listing = self.list()?;
            if listing.archive == 0 && listing.segments.is_empty() {
                self.remove_abandoned();
            }
            let newest = listing.segments.last().copied().unwrap_or(listing.archive + 1);
            match self.host.append_file(&self.path(newest, SEGMENT), bytes, OVERFULL)? {
                Some(end) => return Ok((FULL..FULL + bytes.len() as u64).contains(&end).then_some(newest)),
                None => self.begin_after(newest)?,
            }
        }
        Err(Fault::invalid("it fills faster than it can be written", &self.folder))
    }

    /// `full` itself is left out of the archive, since others may be about to append to it.
    fn begin_after(&self, full: u64) -> Result<(), Fault> {
        let listing = self.list()?;
        if listing.segments.first().is_some_and(|first| *first < full) {
            match self.read_up_to(&listing, full - 1) {
                Ok(lines) => {
                    files::write_bytes(self.host, &self.path(full - 1, ARCHIVE), &archive(lines.records))?
                }
                // Another has done it.
                Err(fault) if fault.is_not_found() => {}
                Err(fault) => return Err(fault),
            }
        }
        self.list()?.spent.iter().try_for_each(|path| files::remove(self.host, path))?;
        self.host.append_file(&self.path(full + 1, SEGMENT), &[], OVERFULL).map(drop)
    }

    /// When a log begins, since each temporary ledger leaves one behind. It looks at a few, and what it fails to remove
    /// harms nothing.
    fn remove_abandoned(&self) -> Option<()> {
        let inside = |folder: &Path| {
            let names = self.host.list_folder(folder).unwrap_or_default();
            names.into_iter().map(|(name, _)| folder.join(name)).collect::<Vec<_>>()
        };
        let mut directories = inside(self.folder.parent()?.parent()?);
        let first = self.host.nonce() as usize % directories.len().max(1);
        directories.rotate_left(first);
        for directory in directories.iter().take(EXAMINED) {
            for log in inside(directory) {
                let is_old = |path: &PathBuf| self.host.file_age(path).is_some_and(|age| age > KEPT_FOR);
                let files = inside(&log);
                if is_old(&log)
                    && files.iter().all(|it| is_old(it) && it.extension().is_some_and(|it| it == "jsonl"))
                {
                    files.iter().try_for_each(|file| self.host.remove_file(file)).ok()?;
                    self.host.remove_folder(&log).ok()?;
                    let _ = self.host.remove_folder(directory);
                }
            }
        }
        Some(())
    }

    fn read_up_to(&self, listing: &Listing, last: u64) -> Result<Lines, Fault> {
        let archive = (listing.archive > 0).then(|| self.path(listing.archive, ARCHIVE));
        let segments = listing.segments.iter().filter(|it| **it <= last).map(|it| self.path(*it, SEGMENT));
        let mut lines = Lines::default();
        for path in archive.into_iter().chain(segments) {
            let bytes = self.host.read_file(&path, MAX_ARCHIVE).map_err(|error| Fault::io(&error, &path))?;
            lines.damaged += parse_records(&bytes, &mut lines.records);
        }
        Ok(lines)
    }

    fn list(&self) -> Result<Listing, Fault> {
        let files = files::list(self.host, &self.folder, |name| {
            number_in(name, ARCHIVE).map(|it| (it, true)).or(number_in(name, SEGMENT).map(|it| (it, false)))
        })?;
        let archives = files.iter().filter(|(_, (_, is_archive))| *is_archive);
        let archive = archives.map(|(_, (number, _))| *number).max().unwrap_or(0);
        let mut listing = Listing { archive, segments: Vec::new(), spent: Vec::new() };
        for (path, (number, is_archive)) in files {
            match is_archive {
                false if number > archive => listing.segments.push(number),
                true if number == archive => {}
                _ => listing.spent.push(path),
            }
        }
        listing.segments.sort_unstable();
        Ok(listing)
    }

    fn path(&self, number: u64, ending: &str) -> PathBuf {
        self.folder.join(format!("{number}{ending}"))
    }
}

/// Only as it is written here, and small enough to count on from.
fn number_in(name: &OsStr, ending: &str) -> Option<u64> {
    let digits = name.to_str()?.strip_suffix(ending)?;
    digits.parse().ok().filter(|number: &u64| *number < 1 << 60 && number.to_string() == digits)
}
