//! A snapshot of a ledger, with all that it takes to bring it up to date cheaply.

use rustc_hash::FxHashMap;
use spawngate_protocol::{Names, Snapshot};
use spawngate_system::Directory;

use super::peer_file::{PeerFile, PeerOf, new_peer};
use crate::diagnostic::Diagnostic;

/// How many files a report names before it only counts them.
const MAX_NAMED: usize = 16;

pub struct Reader<D: Directory> {
    pub snapshot: Snapshot<PeerFile<D::Pin>>,
    /// Whether `problems` may have changed. Whoever reports them clears it.
    pub has_news: bool,
    pub(super) pause_pinned: Option<(u64, D::Pin)>,
    pub(super) copy_pinned: Option<(u64, D::Pin)>,
    /// Of versions that have been replaced. Dropping one can free its file, which on some disks takes milliseconds.
    pub spent_pins: Vec<D::Pin>,
    /// Whether the last listing showed these folders.
    pub has_listeners: bool,
    pub has_parked: bool,
    pub(super) strangers: Strangers,
    pub(super) buffer: Vec<u8>,
    /// Each peer's position, by its stem.
    positions: FxHashMap<Box<[u8]>, usize>,
    troubled: usize,
}

/// Files that are no owner's entry.
#[derive(Default, PartialEq)]
pub struct Strangers {
    /// The first few, each with what is wrong with it.
    named: Vec<(String, String)>,
    count: usize,
}

impl Strangers {
    pub fn add(&mut self, name: &[u8], why: &str) {
        self.count += 1;
        if self.named.len() < MAX_NAMED {
            self.named.push((String::from_utf8_lossy(name).into_owned(), why.into()));
        }
    }
}

impl<D: Directory> Default for Reader<D> {
    fn default() -> Self {
        let (snapshot, spent_pins, strangers, buffer, positions) = Default::default();
        Self {
            snapshot,
            has_news: true,
            has_listeners: false,
            has_parked: false,
            pause_pinned: None,
            copy_pinned: None,
            spent_pins,
            strangers,
            buffer,
            positions,
            troubled: 0,
        }
    }
}

impl<D: Directory> Reader<D> {
    pub fn problems(&self) -> Vec<Diagnostic> {
        let files = self.snapshot.peers.iter().map(|peer| &peer.file);
        let entries = files.filter_map(|file| Some((&file.names.entry, file.trouble.as_ref()?)));
        // A parser's message may quote the file at any length.
        let ignored = |(name, why): (&String, &String)| Diagnostic::IgnoredFile {
            name: name.clone(),
            why: why.chars().take(200).collect(),
        };
        let strangers = self.strangers.named.iter().map(|(name, why)| (name, why));
        let mut problems: Vec<_> = entries.chain(strangers).take(MAX_NAMED).map(ignored).collect();
        let unnamed = (self.troubled + self.strangers.count).saturating_sub(problems.len());
        problems.extend((unnamed > 0).then_some(Diagnostic::MoreIgnoredFiles(unnamed)));
        problems
    }

    /// Lets the file system free the versions that were last read. The next scan reads every entry.
    pub fn unpin(&mut self) {
        self.snapshot.peers.iter_mut().for_each(|peer| peer.file.pinned = None);
    }

    pub(super) fn has_entry_of(&self, stem: &str) -> bool {
        self.positions.get(stem.as_bytes()).is_some_and(|position| self.snapshot.peers[*position].file.exists)
    }

    /// Adds the peer if it is new. `None` if the name is no owner's.
    pub(super) fn peer_named(&mut self, stem: &[u8], is_plain: bool) -> Option<&mut PeerOf<D>> {
        let peers = &mut self.snapshot.peers;
        let position = match self.positions.get(stem) {
            Some(position) => *position,
            None => {
                peers.push(new_peer(Names::parse(stem, is_plain)?));
                self.positions.insert(stem.into(), peers.len() - 1);
                peers.len() - 1
            }
        };
        peers.get_mut(position).filter(|peer| peer.id.is_plain() == is_plain)
    }

    /// The last peer takes its position.
    pub(super) fn forget(&mut self, position: usize) {
        let peers = &mut self.snapshot.peers;
        self.positions.remove(peers.swap_remove(position).file.names.stem.as_bytes());
        if let Some(moved) =
            peers.get(position).and_then(|it| self.positions.get_mut(it.file.names.stem.as_bytes()))
        {
            *moved = position;
        }
    }

    pub(super) fn recount(&mut self) {
        self.snapshot.recount();
        let troubled = self.snapshot.peers.iter().filter(|peer| peer.file.trouble.is_some()).count();
        self.has_news |= std::mem::replace(&mut self.troubled, troubled) > 0 || troubled > 0;
    }
}
