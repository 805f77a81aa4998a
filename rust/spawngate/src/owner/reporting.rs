//! What an owner says about its pool and its troubles, in a status and in the log.

use spawngate_protocol::{Event, OnLedgerError, scope};
use spawngate_system::{Directory, Host, IoError};

use super::state::{Owner, Reports};
use crate::diagnostic::Diagnostic;
use crate::ledger::ParkedOwner;
use crate::log::Level;
use crate::status::{Status, StatusSource};

impl<H: Host> Owner<H> {
    /// `None` once it is closed. The saved settings should have been read just before.
    pub fn status(&mut self) -> Option<Status> {
        self.while_open().ok()?;
        self.review();
        self.publish_new_terms();
        Some(self.describe(&self.membership.review_sleepers(&self.host)))
    }

    /// A status that only counts those who are parked, and how many requests stand before the gate's first.
    pub fn standing(&mut self) -> (Status, u32) {
        if self.membership.reader.has_parked {
            self.rescan();
            self.probe_holders();
        } else {
            self.review();
        }
        let (mut status, mut parked) = (self.describe(&[]), self.membership.list_parked());
        parked.retain(|it| it.stem != self.membership.stem());
        status.waiting = status.waiting.saturating_add(parked.len() as u32);
        let ahead = self.queue.front().first().map_or(0, |own| {
            let parked_ahead = parked.iter().filter(|it| it.since < own.since).count() as u32;
            self.membership.reader.snapshot.waiters_before(own) + parked_ahead
        });
        if self.membership.parked().is_some() {
            self.membership.reader.unpin();
        }
        (status, ahead)
    }

    fn describe(&self, parked: &[ParkedOwner]) -> Status {
        let (mut own, now, options) = (self.own_entry(), self.host.now(), &self.settings.options);
        let _ = self.remarks().write(&mut own.remarks);
        let source = StatusSource {
            pool: &options.pool,
            location: &self.settings.location,
            members: self.members(&own).into_iter().chain(parked.iter().map(ParkedOwner::member)).collect(),
            scope: scope(self.host.identity()),
            limit: self.limit(),
            has_saved_limit: self.overrides().limit.is_some(),
            budget: self.budget(),
            owed: self.owed(now),
            pool_pause: self.pool_pause(),
            error: self.membership.fault(),
            problems: self.problems(),
            ignored: &self.settings.ignored,
            now,
        };
        self.with_own_state(source.describe())
    }

    pub fn with_own_state(&self, status: Status) -> Status {
        let counters = Some(self.reports.counters.clone());
        Status {
            paused: Some(self.paused().is_some()),
            pressure: Some(self.guards.pressure),
            counters,
            ..status
        }
    }

    pub fn fault(&self) -> Option<&IoError> {
        self.membership.fault()
    }

    pub fn note_state_dir(&mut self, problem: Option<Diagnostic>) {
        (self.reports.state_dir, self.reports.has_news) = (problem, true);
    }

    pub fn note_keeper(&mut self, problem: Option<Diagnostic>) {
        self.schedule.has_keeper = problem.is_none();
        (self.reports.keeper, self.reports.has_news) = (problem, true);
    }

    pub fn note_copied(&mut self, copied: Result<(), IoError>) {
        (self.reports.saved_copy, self.reports.has_news) = (copied.err().map(Diagnostic::SavedCopy), true);
    }

    /// Sends each problem to the log once, and again only if it went away in between.
    pub(super) fn log_problems(&mut self) {
        self.log_fault();
        let has_fault = self.promises_fault().is_some();
        if std::mem::replace(&mut self.reports.logged_promises_fault, has_fault) != has_fault {
            // The keeper tries that ledger again from now on.
            (self.reports.has_news, self.effects.wakes_keeper) = (true, true);
        }
        if let Some(ledger) = &mut self.memory.ledger {
            self.reports.has_news |= std::mem::take(&mut ledger.membership.reader.has_news);
        }
        if std::mem::take(&mut self.membership.reader.has_news) | std::mem::take(&mut self.reports.has_news) {
            let problems = self.problems();
            let logged = std::mem::replace(&mut self.reports.logged_problems, problems.clone());
            for problem in problems.into_iter().filter(|problem| !logged.contains(problem)) {
                self.effects.notes.warn(&problem);
                if !matches!(problem, Diagnostic::Log(_)) {
                    self.record_words(Event::Trouble, problem);
                }
            }
        }
    }

    fn log_fault(&mut self) {
        let fault = self.membership.fault();
        match (std::mem::replace(&mut self.reports.logged_fault, fault.is_some()), fault) {
            (false, Some(fault)) => {
                let meanwhile = match self.settings.options.on_ledger_error {
                    OnLedgerError::Raise => "requests fail",
                    OnLedgerError::Local if self.membership.is_blind() => "only this gate's slots count",
                    OnLedgerError::Local => "other gates cannot count this gate's new slots",
                };
                let is_short = H::Directory::is_shortage(fault.os_error);
                let cure = if is_short {
                    "; raise the limit on open files, or share one Gate for each pool"
                } else {
                    ""
                };
                let problem = Diagnostic::LedgerUnusable(fault.clone());
                // Where requests fail, the program hears of it anyway.
                let is_silent = self.settings.options.on_ledger_error == OnLedgerError::Local;
                let level = if is_silent { Level::Alarm } else { Level::Warning };
                self.effects.notes.add(level, format!("{problem}; {meanwhile} until it can{cure}"));
                self.record_words(Event::Trouble, format!("{problem}; {meanwhile} until it can"));
                // It tries the ledger again from now on.
                self.effects.wakes_keeper = true;
            }
            (true, None) if !self.is_closed() => {
                let words =
                    format!("the ledger can be used again: {}", self.settings.location.path().display());
                self.effects.notes.info(&words);
                self.record_words(Event::Trouble, words);
            }
            _ => {}
        }
    }

    fn problems(&self) -> Vec<Diagnostic> {
        let Reports { state_dir, keeper, saved_copy, .. } = &self.reports;
        let of_saved = self.saved.values.problems(self.membership.reader.snapshot.saved_copy);
        let outside = of_saved
            .iter()
            .chain([state_dir, keeper, saved_copy, &self.unwritten.problem].into_iter().flatten());
        // Where the pool's ledger cannot be used, that is said, and the cause is mostly the same.
        let fault = self
            .promises_fault()
            .filter(|_| self.fault().is_none())
            .cloned()
            .map(Diagnostic::PromisesUnusable);
        let junk = self
            .memory
            .ledger
            .iter()
            .flat_map(|it| it.membership.reader.problems())
            .map(Diagnostic::among_promises);
        self.membership
            .reader
            .problems()
            .into_iter()
            .chain(outside.cloned())
            .chain(fault)
            .chain(junk)
            .collect()
    }
}
