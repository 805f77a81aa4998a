//! The names in a ledger.

use crate::process::{Identity, Process, scope_of};

const ENTRY: &str = ".held";
const MARKER: &str = ".mark";
const PLAIN: &str = ".json";
const PLAIN_DRAFT: &str = ".json.tmp";
const DRAFT: &str = ".tmp";
/// Entries are drafted in a folder of their own, so that a scan need not list the drafts.
pub const DRAFTS: &str = ".next";
/// The folder of the FIFOs on which gates sleep.
pub const WAKE: &str = ".wake";
/// The folder of tickets. See `ticket.rs`.
pub const QUEUE: &str = ".queue";
/// Beside the pools, the ledger in which all of them keep their promises. No pool can have this name.
pub const MEMORY_LEDGER: &str = ".memory";
/// Beside the pools, the folder by which an isolated service tells other gates to use its directory too.
pub const ISOLATED: &str = ".isolated";
pub const POOL_PAUSE: &str = "pause.json";
/// The saved cap and budget. It is hidden, since release 0.1 reports any other name that it does not know.
pub const SAVED_COPY: &str = ".saved";

/// What an owner's file names say about it: enough to prove it dead without reading anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnerId {
    Gate {
        process: Process,
        /// Equal among owners whose pids mean the same: one boot and one pid namespace.
        scope: u32,
    },
    Plain {
        pid: u32,
    },
}

impl OwnerId {
    /// From a plain entry's name without its ending.
    fn of_plain(stem: &str) -> Option<Self> {
        Some(Self::Plain { pid: pid(stem)? })
    }

    /// From what [`new_stem`] gives.
    pub fn of_gate(stem: &str) -> Option<Self> {
        let [process, start, scope, nonce] = stem.split('-').collect::<Vec<_>>()[..] else { return None };
        let process = Process { pid: pid(process)?, start: from_base36(start)? };
        from_base36(nonce)?;
        Some(Self::Gate { process, scope: from_base36(scope)?.try_into().ok()? })
    }

    /// Whether its pids can be probed from `ours`. A plain entry names no scope, and is taken at its word.
    pub fn is_in(self, ours: u32) -> bool {
        !matches!(self, Self::Gate { scope, .. } if scope != ours)
    }

    /// `None` unless it is a gate in that scope.
    pub fn process_in(self, ours: u32) -> Option<Process> {
        match self {
            Self::Gate { process, scope } if scope == ours => Some(process),
            _ => None,
        }
    }

    /// A sandbox may hide the boot's id, which gives its gates another scope although they have the same pids. `boot` is
    /// that of the owner's entry. If that is all that sets it apart from `reader`, the owner is given the reader's scope.
    ///
    /// It might be of an earlier boot, but then its start time shows that it has ended.
    pub fn seen_by(self, reader: &Identity, boot: &str) -> Self {
        let is_hidden = boot.is_empty() != reader.boot.is_empty();
        match self {
            Self::Gate { process, scope: theirs }
                if is_hidden && theirs == scope_of(boot, reader.namespace) =>
            {
                Self::Gate { process, scope: scope(reader) }
            }
            _ => self,
        }
    }

    pub fn is_plain(self) -> bool {
        matches!(self, Self::Plain { .. })
    }

    /// The size past which its entry is ignored.
    pub fn max_entry_size(self) -> usize {
        if self.is_plain() { 64 * 1024 } else { 16 * 1024 * 1024 }
    }

    pub fn pid(self) -> u32 {
        match self {
            Self::Gate { process, .. } => process.pid,
            Self::Plain { pid } => pid,
        }
    }
}

/// What a name in a ledger is, by its ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name<'a> {
    Entry {
        stem: &'a [u8],
        is_plain: bool,
    },
    /// It leads to an entry that a listing may miss. A plain entry has no marker, but its draft serves as one.
    Marker {
        stem: &'a [u8],
        is_plain: bool,
    },
    PoolPause,
    Other,
}

impl<'a> Name<'a> {
    pub fn of(name: &'a [u8]) -> Self {
        let without = |ending: &str| name.strip_suffix(ending.as_bytes());
        if let Some(stem) = without(ENTRY) {
            Self::Entry { stem, is_plain: false }
        } else if let Some(stem) = without(MARKER) {
            Self::Marker { stem, is_plain: false }
        } else if name == POOL_PAUSE.as_bytes() {
            Self::PoolPause
        } else if let Some(stem) = without(PLAIN) {
            Self::Entry { stem, is_plain: true }
        } else {
            without(PLAIN_DRAFT).map_or(Self::Other, |stem| Self::Marker { stem, is_plain: true })
        }
    }

    /// Whether a name that is no owner's goes unreported: a draft, or a hidden one, which later releases may use.
    pub fn is_reserved(name: &[u8]) -> bool {
        name.starts_with(b".") || name.ends_with(DRAFT.as_bytes())
    }
}

/// The files of one owner.
#[derive(Clone, Debug)]
pub struct Names {
    pub id: OwnerId,
    pub stem: String,
    pub entry: String,
    pub draft: String,
    pub marker: Option<String>,
}

impl Names {
    /// `nonce` tells apart the gates of one process.
    pub fn for_gate(identity: &Identity, nonce: u32) -> Self {
        let id = OwnerId::Gate { process: identity.process, scope: scope(identity) };
        Self::of(id, new_stem(identity, nonce))
    }

    pub fn for_plain(pid: u32) -> Self {
        Self::of(OwnerId::Plain { pid }, pid.to_string())
    }

    /// `None` if `stem` names no owner.
    pub fn parse(stem: &[u8], is_plain: bool) -> Option<Self> {
        let stem = str::from_utf8(stem).ok()?;
        let id = if is_plain { OwnerId::of_plain(stem) } else { OwnerId::of_gate(stem) };
        Some(Self::of(id?, stem.into()))
    }

    /// The draft of a gate that may not move a file from one folder to another.
    pub fn draft_beside_entry(&self) -> String {
        format!("{}{DRAFT}", self.stem)
    }

    fn of(id: OwnerId, stem: String) -> Self {
        let (entry, draft, marker) = match id {
            OwnerId::Plain { .. } => (format!("{stem}{PLAIN}"), format!("{stem}{PLAIN_DRAFT}"), None),
            _ => (format!("{stem}{ENTRY}"), format!("{DRAFTS}/{stem}"), Some(format!("{stem}{MARKER}"))),
        };
        Self { id, stem, entry, draft, marker }
    }
}

pub fn fifo_of(stem: &str) -> String {
    format!("{WAKE}/{stem}")
}

/// A name that no other gate has had or will have. Base 36 keeps it short: ext4 hashes every name it lists.
pub fn new_stem(identity: &Identity, nonce: u32) -> String {
    let Process { pid, start } = identity.process;
    format!("{pid}-{}-{}-{}", base36(start), base36(scope(identity).into()), base36(nonce.into()))
}

pub fn scope(identity: &Identity) -> u32 {
    identity.scope
}

/// Only as a program prints it, and only one that is safe to probe: 0 and negative pids mean groups.
fn pid(text: &str) -> Option<u32> {
    let pid = text.parse::<i32>().ok().filter(|pid| *pid > 0 && pid.to_string() == text)?;
    pid.try_into().ok()
}

pub(super) fn base36(mut number: u64) -> String {
    let mut digits = Vec::new();
    while number > 0 || digits.is_empty() {
        digits.extend(char::from_digit((number % 36) as u32, 36));
        number /= 36;
    }
    digits.into_iter().rev().collect()
}

pub(super) fn from_base36(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 36).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stem_names_its_process_and_scope() {
        let process = Process { pid: 4242, start: 987_654_321 };
        let identity = Identity::new(process, "boot".into(), 7);
        let owner = OwnerId::of_gate(&new_stem(&identity, 0));
        assert_eq!(owner, Some(OwnerId::Gate { process, scope: scope(&identity) }));
        assert_ne!(scope(&identity), scope(&Identity::new(process, "boot".into(), 8)));
    }

    #[test]
    fn a_hidden_boot_id_sets_nobody_apart_but_another_boot_or_namespace_does() {
        let of = |boot: &str, namespace| Identity::new(Process { pid: 7, start: 9 }, boot.into(), namespace);
        let is_seen = |owner: Identity, reader: Identity| {
            Names::for_gate(&owner, 0).id.seen_by(&reader, &owner.boot).is_in(scope(&reader))
        };
        assert!(is_seen(of("", 1), of("this", 1)) && is_seen(of("this", 1), of("", 1)));
        assert!(!is_seen(of("", 2), of("this", 1)) && !is_seen(of("last", 1), of("this", 1)));
    }

    #[test]
    fn a_draft_beside_its_entry_is_a_name_that_every_release_ignores() {
        let draft = Names::parse(b"7-1-1-1", false).unwrap().draft_beside_entry();
        assert_eq!((Name::of(draft.as_bytes()), Name::is_reserved(draft.as_bytes())), (Name::Other, true));
    }

    #[test]
    fn pids_that_would_probe_a_group_are_not_owners() {
        for stem in ["0", "-1", "+5", "007", "4294967295", "", "1 "] {
            assert_eq!(OwnerId::of_plain(stem), None, "{stem}");
        }
    }
}
