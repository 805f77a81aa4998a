//! A pool's log, which any number of processes write with no lock.
//!
//! They append to the newest *segment*. Only the lines that begin within its first [`FULL`] bytes count, and a writer puts
//! any others in the next segment. So what a full segment says never changes, however late a writer comes.
//!
//! Whoever fills one makes an *archive* of the last archive and the segments before that one. An archive has the number of
//! the last segment that it stands for, and appears in one step. So a kill at any instant, a writer that stalls, and two
//! that do the same work neither lose nor double a line.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use spawngate_protocol::{MAX_ARCHIVE, Record, archive, parse_records};
use spawngate_system::{Host, IoError};

use super::files;

const LOGS: &str = "logs";
const SEGMENT: &str = ".jsonl";
const ARCHIVE: &str = ".archive.jsonl";
const FULL: u64 = 128 * 1024;
/// With more than this, those who filled them have failed to make an archive, and whoever comes does it first.
const MOST_SEGMENTS: usize = 4;
const ONE_WRITE: usize = 16 * 1024;
/// Another process may replace the files between a listing and their use.
const TRIES: u32 = 8;

pub struct History<'a, H> {
    host: &'a H,
    folder: PathBuf,
}

#[derive(Default)]
pub struct Lines {
    pub records: Vec<Record>,
    pub damaged: u64,
    /// Where the next reading can go on.
    pub end: Position,
    /// Some lines after the position that was asked for are in an archive, where they cannot be told from older ones.
    pub has_gap: bool,
}

/// A segment, and how many of its bytes have been read. The default is the beginning of the log.
pub type Position = (u64, usize);

struct Listing {
    /// 0 if there is none.
    archive: u64,
    /// Those that the archive does not stand for, in order.
    segments: Vec<u64>,
    spent: Vec<PathBuf>,
}

/// Those of all pools of a directory.
pub fn logs_beside(saved_folder: &Path) -> Option<PathBuf> {
    files::beside(saved_folder, LOGS)
}

/// Hardened services and sandboxes are kept out of the home folder on purpose. They drop their records, and that is no
/// error unless the user `has_chosen` the folder.
pub fn append_to_log(
    host: &impl Host,
    saved_folder: Option<&Path>,
    has_chosen: bool,
    records: &mut Vec<Record>,
) -> Result<(), IoError> {
    let is_barred = |error: &IoError| {
        saved_folder.is_none()
            || matches!(error.kind, ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
    };
    match History::beside(host, saved_folder).and_then(|history| history.append(records)) {
        Err(error) if has_chosen || !is_barred(&error) => return Err(error),
        _ => records.clear(),
    }
    Ok(())
}

impl<'a, H: Host> History<'a, H> {
    pub fn beside(host: &'a H, saved_folder: Option<&Path>) -> Result<Self, IoError> {
        Ok(Self { host, folder: files::of_pool(saved_folder, LOGS)? })
    }

    /// What has been written is taken out of `records`.
    pub fn append(&self, records: &mut Vec<Record>) -> Result<(), IoError> {
        let mut idle_tries = 0;
        while !records.is_empty() {
            let before = records.len();
            self.append_some(records)?;
            idle_tries = if records.len() < before { 0 } else { idle_tries + 1 };
            if idle_tries == TRIES {
                return Err(IoError::invalid("it fills faster than it can be written", &self.folder));
            }
        }
        Ok(())
    }

    pub fn read(&self, from: Position) -> Result<Lines, IoError> {
        let try_reading = || self.read_between(&self.list()?, from, u64::MAX);
        let mut tries = (1..TRIES).map(|_| try_reading());
        tries.find(|read| !read.as_ref().is_err_and(IoError::is_not_found)).unwrap_or_else(try_reading)
    }

    fn append_some(&self, records: &mut Vec<Record>) -> Result<(), IoError> {
        let listing = self.list()?;
        if listing.archive == 0 && listing.segments.is_empty() {
            self.remove_abandoned();
        }
        let newest = listing.segments.last().copied().unwrap_or(listing.archive + 1);
        // It ends any line that a kill has cut short.
        let (mut bytes, mut starts) = (vec![b'\n'], Vec::new());
        while starts.len() < records.len() && bytes.len() < ONE_WRITE {
            starts.push(bytes.len() as u64);
            bytes.append(&mut records[starts.len() - 1].line());
        }
        // One that an archive stands for may have been removed, and then what was opened is only its name again.
        let is_full = Cell::new(false);
        let may_write = |size| {
            is_full.set(size >= FULL);
            size < FULL && self.list().is_ok_and(|now| now.archive < newest)
        };
        let Some(end) = self.host.append_file(&self.path(newest, SEGMENT), &bytes, &may_write)? else {
            if is_full.get() && listing.segments.len() > MOST_SEGMENTS {
                self.archive_before(newest)?;
            }
            return if is_full.get() { self.begin(newest + 1) } else { Ok(()) };
        };
        let start = end.saturating_sub(bytes.len() as u64);
        records.drain(..starts.partition_point(|line| start + line < FULL));
        if start < FULL && end >= FULL { self.archive_before(newest) } else { Ok(()) }
    }

    fn begin(&self, segment: u64) -> Result<(), IoError> {
        self.host.append_file(&self.path(segment, SEGMENT), &[], &|_| false).map(drop)
    }

    /// `full` itself is left out, since its last line may not be all there yet.
    fn archive_before(&self, full: u64) -> Result<(), IoError> {
        let listing = self.tidy()?;
        if listing.segments.first().is_some_and(|first| *first < full) {
            match self.read_between(&listing, Position::default(), full - 1) {
                Ok(lines) => {
                    files::write_bytes(self.host, &self.path(full - 1, ARCHIVE), &archive(lines.records))?
                }
                // Another has done it.
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(error),
            }
        }
        self.tidy().map(drop)
    }

    fn tidy(&self) -> Result<Listing, IoError> {
        let listing = self.list()?;
        listing.spent.iter().try_for_each(|path| files::remove(self.host, path)).map(|()| listing)
    }

    /// When a log begins.
    fn remove_abandoned(&self) {
        files::remove_abandoned(self.host, &self.folder, |log| {
            let files = files::inside(self.host, log);
            let is_spent =
                |it: &PathBuf| files::is_abandoned(self.host, it) && it.extension() == Some("jsonl".as_ref());
            if files.iter().all(is_spent) {
                let _ = files.iter().try_for_each(|file| self.host.remove_file(file));
            }
        });
    }

    fn read_between(&self, listing: &Listing, from: Position, last: u64) -> Result<Lines, IoError> {
        let read = |path: PathBuf| {
            self.host.read_file(&path, MAX_ARCHIVE).map_err(|error| IoError::io(&error, &path))
        };
        // A log that has been removed begins again with its first segment.
        let (first, skipped) =
            if listing.segments.last().is_some_and(|it| *it >= from.0) { from } else { (0, 0) };
        let has_gap = (1..=listing.archive).contains(&first);
        let mut lines = Lines { has_gap, end: (listing.archive + 1, 0), ..Lines::default() };
        if listing.archive > 0 && first == 0 {
            lines.damaged += parse_records(&read(self.path(listing.archive, ARCHIVE))?, &mut lines.records);
        }
        for segment in listing.segments.iter().filter(|it| (first..=last).contains(*it)) {
            let bytes = read(self.path(*segment, SEGMENT))?;
            let is_newline = |byte: &u8| *byte == b'\n';
            let past_full = bytes.iter().skip(FULL as usize - 1).position(is_newline);
            let whole_lines = || bytes.iter().rposition(is_newline).map_or(0, |at| at + 1);
            let end = past_full.map_or_else(whole_lines, |past| FULL as usize + past);
            let start = if *segment == first && skipped <= end { skipped } else { 0 };
            lines.damaged += parse_records(&bytes[start..end], &mut lines.records);
            lines.end = (*segment, end);
        }
        // After a newer archive, a writer that was late may have made an empty file under a segment's name.
        if self.list()?.archive != listing.archive {
            return Err(IoError::io(&ErrorKind::NotFound.into(), &self.folder));
        }
        Ok(lines)
    }

    fn list(&self) -> Result<Listing, IoError> {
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

fn number_in(name: &OsStr, ending: &str) -> Option<u64> {
    files::number_in(name.to_str()?.strip_suffix(ending)?)
}
