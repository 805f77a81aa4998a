//! The status of a pool, for someone who has no gate in it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use spawngate_protocol::{NO_CAP, Overrides, Record, scope};
use spawngate_system::{Host, IoError};

use super::memory::MemoryReport;
use crate::all_pools::{pools_beside, pools_in};
use crate::diagnostic::Diagnostic;
use crate::ledger::{Found, Onlooker, Reading, Rules};
use crate::settings::{BUILDS_POOL, DEFAULT_LIMIT, Settings};
use crate::status::{Status, StatusSource};
use crate::stored::{Saved, append_to_log, saved_folder};

pub struct Operator<'a, H> {
    pub host: &'a H,
    pub settings: &'a Settings,
}

impl<H: Host> Operator<'_, H> {
    /// A pool that has no ledger yet is empty.
    pub fn status(&self) -> Status {
        let mut status = self.status_without_memory();
        MemoryReport::read(self.host, self.settings).add_to(&mut status);
        status
    }

    pub fn status_without_memory(&self) -> Status {
        let (saved, options) = (self.saved(), &self.settings.options);
        let ((reader, mut killed), error) = match self.read_ledger() {
            Ok(Onlooker { directories, reader, killed }) => {
                reader.tidy(self.host, &directories);
                ((reader, killed), None)
            }
            Err(error) => (Default::default(), Some(error).filter(|error| !error.is_not_found())),
        };
        let snapshot = reader.snapshot();
        let with_budget = snapshot.peers.iter().filter(|peer| peer.entry.header.budget.is_some());
        let likeliest = with_budget.min_by_key(|it| {
            (it.own_budget().is_none(), it.own_limit().is_none(), !it.is_present(), it.names.id.pid())
        });
        let of_gates = likeliest.and_then(|it| it.entry.header.own_terms().budget.or(it.entry.header.budget));
        let (overrides, now) = (saved.in_force(snapshot.saved_copy, self.settings), self.host.now());
        let budget = overrides.budget.over(of_gates.unwrap_or(options.budget));
        let default = if options.pool == BUILDS_POOL { NO_CAP } else { DEFAULT_LIMIT };
        let cap = self.settings.cap(overrides.limit).or(snapshot.lowest_limit());
        let source = StatusSource {
            pool: &options.pool,
            location: &self.settings.location,
            members: snapshot.members().collect(),
            scope: scope(self.host.identity()),
            limit: cap.into_iter().chain(snapshot.fewest_items()).min().unwrap_or(default),
            has_saved_limit: overrides.limit.is_some(),
            budget,
            owed: snapshot.debts().owed(&budget, None, now),
            pool_pause: saved.pause.max(snapshot.pool_pause),
            error: error.as_ref(),
            problems: [&reader.diagnostics(), saved.problems(snapshot.saved_copy)].concat(),
            ignored: &self.settings.ignored,
            now,
        };
        let mut status = source.describe();
        killed.iter_mut().for_each(|record| (record.in_use, record.limit) = (status.in_use, status.limit));
        status.problems.extend(self.append_to_log(killed).err());
        status
    }

    pub(super) fn append_to_log(&self, mut records: Vec<Record>) -> Result<(), Diagnostic> {
        if records.is_empty() {
            return Ok(());
        }
        let (folder, is_chosen) =
            (saved_folder(self.host, self.settings), self.settings.saved_root.is_some());
        append_to_log(self.host, folder.as_deref(), is_chosen, &mut records).map_err(Diagnostic::Log)
    }

    /// The pools in the same directory as this one that have a ledger, or something saved that is in force. This one
    /// is among them if its ledger cannot be used, so that a directory that cannot be listed does not pass for an
    /// empty one.
    pub fn neighbours(&self) -> BTreeSet<String> {
        let location = &self.settings.location;
        let mut pools = pools_beside(self.host, location);
        if let Some(root) = saved_folder(self.host, self.settings).as_deref().and_then(Path::parent) {
            pools.extend(pools_in(self.host, root).filter(|pool| {
                let saved = Saved::read(self.host, Some(root.join(pool)));
                saved.overrides != Overrides::default()
                    || saved.pause.since_unix_ms.is_some()
                    || !saved.problems.is_empty()
            }));
        }
        if self.host.open(location, false).is_err_and(|error| !error.is_not_found()) {
            pools.insert(self.settings.options.pool.clone());
        }
        pools
    }

    /// Whether a limit on memory may bind this process that it can neither read nor has been told of.
    pub fn may_miss_memory_limit(&self) -> bool {
        self.settings.memory_limit.is_none() && self.host.may_have_hidden_limit()
    }

    /// The ledger's mirror, while that is in use.
    pub fn mirror(&self) -> Option<PathBuf> {
        let location = &self.settings.location;
        Some(Found::now(self.host, location).mirror_of(location)?.path())
    }

    pub fn saved_folder(&self) -> Option<PathBuf> {
        saved_folder(self.host, self.settings)
    }

    pub(super) fn saved(&self) -> Saved {
        Saved::default().locate(self.host, self.settings).reread(self.host)
    }

    /// It removes the entries of the dead.
    pub(super) fn read_ledger(&self) -> Result<Onlooker<H>, IoError> {
        let options = &self.settings.options;
        Onlooker::read(
            self.host,
            &self.settings.location,
            Reading::Queue,
            Some(Rules::new(Some(options.budget), options)),
        )
    }
}
