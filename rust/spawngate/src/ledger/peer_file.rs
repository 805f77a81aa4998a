//! Reading another owner's entry.

use std::io::{self, ErrorKind};

use spawngate_protocol::{
    Entry, FormatError, Instant, MAX_HEADER, Names, OwnerId, Peer, QUEUE, Record, parse_plain,
};
use spawngate_system::{Directory, Host, Version};

use super::directories::Directories;
use super::files::may_pass;

/// On NTFS and APFS an entry that is being replaced has been seen missing, or empty, for a moment. Believing that
/// would leave its owner's slots uncounted, so it must be seen this often in a row.
const READS_OF_NOTHING: u32 = 3;

const SHORT: u64 = 2048;

pub type PeerOf<D> = Peer<PeerFile<<D as Directory>::Pin>>;

/// What the latest listing showed of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Listed {
    #[default]
    Missed,
    Unchanged,
    Changed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Header,
    WholeIfShort,
    Whole,
}

pub struct PeerFile<Pin> {
    pub(super) exists: bool,
    /// Why its entry cannot be read.
    pub(super) damage: Option<String>,
    /// The inode number of the version that was read, and what keeps that number from being reused.
    pub(super) pinned: Option<(u64, Pin)>,
    pub(super) listed: Listed,
    pub(super) has_marker: bool,
    /// The name of its ticket, and what the latest listing showed of it.
    pub(super) ticket: (String, Listed),
    /// It has no entry in the ledger itself, so its ticket stands in.
    pub(super) is_ticket: bool,
    /// When this reader next keeps its files from cleaners, if their owner does not.
    pub(super) keep_at: Instant,
    /// For the log, once its owner is found dead: its waits and its run.
    pub(super) unlogged: Vec<Record>,
    /// Its slots could not be read. Its header alone may be sound, and must not make it count again at the next scan.
    has_bad_slots: bool,
}

impl<Pin> PeerFile<Pin> {
    pub fn is_ticket(&self) -> bool {
        self.is_ticket
    }

    /// Its owner is writing its first version.
    pub fn is_arriving(&self) -> bool {
        self.has_marker && !self.exists
    }

    pub(super) fn ticket_path(&self) -> Option<String> {
        (self.ticket.1 != Listed::Missed).then(|| format!("{QUEUE}/{}", self.ticket.0))
    }
}

pub fn new_peer<Pin>(names: Names) -> Peer<PeerFile<Pin>> {
    let file = PeerFile {
        exists: false,
        damage: None,
        pinned: None,
        listed: Listed::Missed,
        has_marker: false,
        ticket: Default::default(),
        is_ticket: false,
        keep_at: Instant(0),
        unlogged: Vec::new(),
        has_bad_slots: false,
    };
    Peer::new(names, file)
}

/// The file that the peer's entry is read from.
pub fn path_of<Pin>(peer: &Peer<PeerFile<Pin>>) -> String {
    peer.file.ticket_path().filter(|_| peer.file.is_ticket).unwrap_or_else(|| peer.names.entry.clone())
}

/// Fails only with an error that may pass. What is wrong with the file itself becomes its `damage`.
pub fn read_peer<D: Directory>(
    peer: &mut PeerOf<D>,
    host: &impl Host,
    directories: &Directories<D>,
    extent: Extent,
    buffer: &mut Vec<u8>,
) -> io::Result<()> {
    let (path, id) = (path_of(peer), peer.names.id);
    let (file, max_size) = (&mut peer.file, id.max_entry_size());
    let is_whole = extent == Extent::Whole || file.has_bad_slots || id.is_plain();
    file.pinned = None;
    let read = match read_something(directories, &path, if is_whole { max_size } else { MAX_HEADER }, buffer)
    {
        Err(error) if may_pass::<D>(&error) => return Err(error),
        read => read,
    };
    (file.exists, file.has_bad_slots) = (!is_missing(&read), false);
    let parsed = match (read, id) {
        (Err(error), _) => Err(error.to_string()),
        (Ok(version), _) if version.size > max_size as u64 => {
            Err(FormatError::TooLarge(max_size).to_string())
        }
        // A plain entry may be written in place, so one that cannot be read is read again at the next scan.
        (Ok(version), OwnerId::Plain { pid }) => parse_plain(buffer, pid)
            .inspect(|_| file.pinned = version.pinned)
            .map_err(|error| error.to_string()),
        (Ok(version), OwnerId::Gate { .. }) => {
            file.pinned = version.pinned.filter(|_| version.size > 0 && !file.is_ticket);
            let is_whole = is_whole || (extent == Extent::WholeIfShort && version.size <= SHORT);
            Entry::parse(buffer, is_whole)
                .inspect_err(|_| file.has_bad_slots = is_whole)
                .map_err(|it| it.to_string())
        }
    };
    file.damage = parsed.as_ref().err().filter(|_| file.exists).cloned();
    take_entry(peer, host, parsed.ok());
    Ok(())
}

pub fn take_entry<Pin>(peer: &mut Peer<PeerFile<Pin>>, host: &impl Host, entry: Option<Entry>) {
    peer.replace_entry(entry, || host.instant());
    peer.names.id = peer.names.id.seen_by(host.identity(), &peer.entry.header.boot);
}

fn read_something<D: Directory>(
    directories: &Directories<D>,
    name: &str,
    most: usize,
    into: &mut Vec<u8>,
) -> io::Result<Version<D::Pin>> {
    for _ in 1..READS_OF_NOTHING {
        let read = directories.read(name, most, into);
        if !is_missing(&read) && !read.as_ref().is_ok_and(|version| version.size == 0) {
            return read;
        }
    }
    directories.read(name, most, into)
}

fn is_missing<T>(read: &io::Result<T>) -> bool {
    read.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}
