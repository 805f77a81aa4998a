//! The status of a pool, for someone who has no gate in it.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use spawngate_protocol::{BUSY_PAUSE, Bucket, Overrides, Promised, Record, Uses, scope};
use spawngate_system::{FileKind, Host, IoError, Precision, is_busy};

use crate::arguments::POOL;
use crate::diagnostic::Diagnostic;
use crate::ledger::{ParkedOwner, Reader, Rules};
use crate::measurement::{Measurement, locate, pairs_to_locate, read_limits};
use crate::searches::Searches;
use crate::settings::{DEFAULT_LIMIT, Settings};
use crate::status::{Status, StatusSource};
use crate::stored::{History, Saved, saved_folder};

pub struct Operator<'a, H> {
    pub host: &'a H,
    pub settings: &'a Settings,
}

impl<H: Host> Operator<'_, H> {
    /// A pool that has no ledger yet is empty.
    pub fn status(&self) -> Status {
        let mut status = self.status_without_memory();
        self.add_memory(&mut status);
        status
    }

    /// Measures the slots of all pools that have a `memory`. Returns what they use.
    pub(crate) fn add_memory(&self, status: &mut Status) -> Uses {
        let (host, settings) = (self.host, &self.settings.of_memory(self.host));
        let reader = match (Operator { host, settings }).read_ledger(false, &mut Vec::new()) {
            Ok((reader, _)) => reader,
            Err(error) => {
                let is_known = !status.shared
                    || status.problems.iter().any(|it| matches!(it, Diagnostic::PromisesUnusable(_)));
                status.problems.extend(
                    (!error.is_not_found() && !is_known).then_some(Diagnostic::PromisesUnusable(error)),
                );
                Reader::default()
            }
        };
        let problems = reader.problems().into_iter().map(Diagnostic::among_promises);
        status.problems.extend(problems.filter(|it| !status.problems.contains(it)).collect::<Vec<_>>());
        let (members, scope): (Vec<_>, _) = (reader.snapshot.members().collect(), scope(host.identity()));
        let roots = Promised::roots(&members, scope);
        let (mut limits, _) = read_limits(host, settings.memory_limit);
        limits.located = locate(host, pairs_to_locate(&limits, &members));
        let (measurement, _) = Measurement::take(host, &limits, &roots, Precision::Exact { one_in: 5 });
        let promises = Promised::among(&members, scope, &measurement.uses);
        status.add_memory(&measurement, &promises, settings.memory_floor, scope);
        measurement.uses
    }

    pub fn status_without_memory(&self) -> Status {
        let (saved, options) = (self.saved(), &self.settings.options);
        let mut killed = Vec::new();
        let ((reader, parked), error) = match self.read_ledger(false, &mut killed) {
            Ok(read) => (read, None),
            Err(error) => (Default::default(), Some(error).filter(|error| !error.is_not_found())),
        };
        let snapshot = &reader.snapshot;
        let with_budget = snapshot.peers.iter().filter(|peer| peer.entry.header.budget.is_some());
        let likeliest = with_budget.min_by_key(|it| {
            (it.own_budget().is_none(), it.own_limit().is_none(), !it.is_present(), it.id.pid())
        });
        let of_gates = likeliest.and_then(|it| it.entry.header.own_terms().budget.or(it.entry.header.budget));
        let (overrides, now) = (saved.in_force(snapshot.saved_copy, self.settings), self.host.now());
        let budget = overrides.budget.over(of_gates.unwrap_or(options.budget));
        let source = StatusSource {
            pool: &options.pool,
            location: &self.settings.location,
            members: snapshot.members().chain(parked.iter().map(ParkedOwner::member)).collect(),
            scope: scope(self.host.identity()),
            limit: self.settings.cap(overrides.limit).or(snapshot.lowest_limit()).unwrap_or(DEFAULT_LIMIT),
            has_saved_limit: overrides.limit.is_some(),
            budget,
            owed: snapshot.owed(&Bucket::of(&budget), None, now),
            pool_pause: saved.pause.max(snapshot.pool_pause),
            error: error.as_ref(),
            problems: [&reader.problems(), saved.problems(snapshot.saved_copy)].concat(),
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
        let history = History::beside(self.host, saved_folder(self.host, self.settings).as_deref());
        history.and_then(|history| history.append(&mut records)).map_err(Diagnostic::Log)
    }

    /// The pools in the same directory as this one that have a ledger, or something saved that is in force. This one
    /// is among them if its ledger cannot be used, so that a directory that cannot be listed does not pass for an
    /// empty one.
    pub fn neighbours(&self) -> BTreeSet<String> {
        let location = &self.settings.location;
        let mut pools: BTreeSet<_> = self.pools_in(&location.base).collect();
        if let Some(root) = saved_folder(self.host, self.settings).as_deref().and_then(Path::parent) {
            pools.extend(self.pools_in(root).filter(|pool| {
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

    pub(super) fn saved(&self) -> Saved {
        Saved::default().locate(self.host, self.settings).reread(self.host)
    }

    /// It removes the entries of the dead, and adds to `killed` what the log should say of their waiters.
    pub(super) fn read_ledger(
        &self,
        create: bool,
        killed: &mut Vec<Record>,
    ) -> Result<(Reader<H::Directory>, Vec<ParkedOwner>), IoError> {
        let options = &self.settings.options;
        let (host, location, rules) =
            (self.host, &self.settings.location, Rules::new(options.budget, options));
        let (mut directory, mut reader, mut searches) =
            (host.open(location, create)?, Reader::default(), Searches::default());
        let mut read = || -> io::Result<()> {
            reader.scan(host, &mut directory)?;
            killed.append(&mut reader.probe(host, &directory, &mut searches, rules, |_| true)?);
            if searches.any_wanted() {
                for search in searches.take_wanted() {
                    searches.note(search, search.run(host), host.instant());
                }
                killed.append(&mut reader.probe(host, &directory, &mut searches, rules, |_| true)?);
            }
            Ok(())
        };
        loop {
            match read() {
                Ok(()) => break,
                Err(error) if is_busy(&error) => host.sleep(BUSY_PAUSE),
                Err(error) => return Err(IoError::io(&error, location.path())),
            }
        }
        let parked = reader.review_sleepers(host, &directory, "");
        Ok((reader, parked))
    }

    pub(super) fn pools_in(&self, folder: &Path) -> impl Iterator<Item = String> + use<H> {
        let found = self.host.list_folder(folder).unwrap_or_default().into_iter();
        found
            .filter(|(_, kind)| *kind != FileKind::Regular)
            .filter_map(|(name, _)| (POOL.parse)(name.to_str()?))
    }
}
