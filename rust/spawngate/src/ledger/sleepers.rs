//! The files of waiters that sleep: their bells, and the entries of those that are parked.
//!
//! None of them holds a slot, and a sleeper that nobody wakes looks for itself in the end. So no error here is trouble.

use spawngate_protocol::{BELLS, Entry, MAX_HEADER, Member, OwnerId, PARKED, Parked, State, bell_of, scope};
use spawngate_system::{Directory, Host};

use super::reader::Reader;
use super::scan::MAX_NAMES;

/// A parked command, as a status shows it.
pub struct ParkedOwner {
    id: OwnerId,
    state: State,
    entry: Entry,
}

impl ParkedOwner {
    pub fn member(&self) -> Member<'_> {
        Member { id: self.id, state: self.state, entry: &self.entry }
    }
}

impl<D: Directory> Reader<D> {
    /// Less those that the last scan found in the ledger, which are on their way in or out.
    pub fn list_parked(&self, directory: &D) -> Vec<Parked> {
        let mut parked = Vec::new();
        if self.has_parked {
            for_each_name(directory, PARKED, |name| parked.extend(Parked::parse(name)));
        }
        parked.retain(|it| !self.has_entry_of(&it.stem));
        parked
    }

    /// Removes what dead sleepers have left, and reads the entries of the parked ones that live, less `own_stem`.
    pub fn review_sleepers(&self, host: &impl Host, directory: &D, own_stem: &str) -> Vec<ParkedOwner> {
        let (ours, mut bytes) = (scope(host.identity()), Vec::new());
        let read = |parked: Parked| {
            let id = OwnerId::of_gate(&parked.stem).filter(|_| parked.stem != own_stem)?;
            let seen = id.process_in(ours).map(|process| host.find(process));
            if seen == Some(None) || directory.has_no_listener(&bell_of(&parked.stem)) {
                let _ = directory.remove(&parked.path());
                return None;
            }
            directory.read(&parked.path(), MAX_HEADER, &mut bytes).ok()?;
            let state =
                if seen.flatten().is_some_and(|it| it.stopped) { State::Stopped } else { State::Running };
            Some(ParkedOwner { id, state, entry: Entry::parse(&bytes, true).ok()? })
        };
        let owners = self.list_parked(directory).into_iter().filter_map(read).collect();
        if self.has_parked {
            let _ = directory.remove_folder(PARKED);
        }
        if self.has_listeners {
            self.remove_unheard_bells(host, directory);
        }
        owners
    }

    /// A gate may be about to open its bell, and a command does so before it has an entry.
    fn remove_unheard_bells(&self, host: &impl Host, directory: &D) {
        let lives =
            |id: OwnerId| id.process_in(scope(host.identity())).is_some_and(|it| host.find(it).is_some());
        let mut stems = Vec::new();
        for_each_name(directory, BELLS, |name| stems.extend(str::from_utf8(name).map(str::to_owned)));
        for stem in stems.iter().filter(|stem| !self.has_entry_of(stem)) {
            let bell = bell_of(stem);
            if OwnerId::of_gate(stem).is_some_and(|id| directory.has_no_listener(&bell) && !lives(id)) {
                let _ = directory.remove(&bell);
            }
        }
        let _ = directory.remove_folder(BELLS);
    }
}

pub(super) fn for_each_name(directory: &impl Directory, folder: &str, mut visit: impl FnMut(&[u8])) {
    let mut names = 0;
    let _ = directory.list_folder(folder, |name| {
        visit(name);
        names += 1;
        names < MAX_NAMES
    });
}
