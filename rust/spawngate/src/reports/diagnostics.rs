//! What is wrong around a gate. Each diagnostic goes to the logs once, and again only if it went away in between.

use std::collections::BTreeMap;

use spawngate_protocol::{Event, OnLedgerError};
use spawngate_system::{Directory, Host};

use crate::diagnostic::Diagnostic;
use crate::ledger::Ledgers;
use crate::local::Local;
use crate::log::Level;

/// Work outside the lock that can fail.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    StateDir,
    Keeper,
    SavedCopy,
    Log,
    Sizes,
}

#[derive(Default)]
pub struct Diagnostics {
    outside: BTreeMap<Source, Diagnostic>,
    /// Whether one that no ledger knows of may have changed.
    has_news: bool,
    logged: Vec<Diagnostic>,
    /// Whether each ledger had an error at the end of the last call.
    had_errors: [bool; 2],
    had_mirror_error: bool,
}

impl Diagnostics {
    pub fn note(&mut self, source: Source, diagnostic: Option<Diagnostic>) {
        self.has_news |= self.outside.remove(&source) != diagnostic;
        self.outside.extend(diagnostic.map(|it| (source, it)));
    }

    pub fn note_news(&mut self) {
        self.has_news = true;
    }

    /// Whether the pool's ledger was unusable when the gate last had it.
    pub fn had_ledger_error(&self) -> bool {
        self.had_errors[0]
    }

    /// All but an error of the pool's own ledger.
    pub fn all<H: Host>(
        &self,
        local: &Local<H>,
        Ledgers { pool, memory, .. }: &Ledgers<H>,
    ) -> Vec<Diagnostic> {
        let of_saved = local.saved.values().problems(pool.snapshot().saved_copy);
        // Where the pool's ledger cannot be used, that is said, and the cause is mostly the same.
        let of_memory = memory.errors().error().filter(|_| pool.errors().error().is_none());
        (pool.reader().diagnostics().into_iter())
            .chain(of_saved.iter().chain(self.outside.values()).cloned())
            .chain(pool.mirror_error().or(memory.mirror_error()).cloned().map(Diagnostic::MirrorUnusable))
            .chain(of_memory.cloned().map(Diagnostic::PromisesUnusable))
            .chain(memory.reader().diagnostics().into_iter().map(Diagnostic::among_promises))
            .collect()
    }

    /// At the end of each call.
    pub fn log<H: Host>(&mut self, local: &mut Local<H>, ledgers: &mut Ledgers<H>) {
        let has_errors = ledgers.each().map(|ledger| ledger.errors().error().is_some());
        if has_errors[0] != self.had_errors[0] && (has_errors[0] || !local.lifecycle.is_closed()) {
            self.had_errors[0] = has_errors[0];
            log_ledger(local, ledgers);
        }
        let has_changed = std::mem::replace(&mut self.had_errors[1], has_errors[1]) != has_errors[1];
        let has_mirror_error = ledgers.each().iter().any(|ledger| ledger.mirror_error().is_some());
        self.has_news |= std::mem::replace(&mut self.had_mirror_error, has_mirror_error) != has_mirror_error;
        let news = ledgers.each().map(|ledger| ledger.reader_mut().take_news());
        if std::mem::take(&mut self.has_news) || has_changed || news.contains(&true) {
            let all = self.all(local, ledgers);
            for new in all.iter().filter(|it| !self.logged.contains(it)) {
                local.effects.log.warn(new);
                local
                    .effects
                    .events
                    .extend((!matches!(new, Diagnostic::Log(_))).then(|| (Event::Trouble, new.to_string())));
            }
            self.logged = all;
        }
    }
}

/// For a pool's ledger that has just become unusable, or usable again.
fn log_ledger<H: Host>(local: &mut Local<H>, ledgers: &Ledgers<H>) {
    let (errors, choice) = (ledgers.pool.errors(), local.settings.options.on_ledger_error);
    let Some(error) = errors.error() else {
        let words = format!("the ledger can be used again: {}", local.settings.location.path().display());
        return local.effects.announce(Event::Trouble, words);
    };
    let (meanwhile, level) = match choice {
        // The program hears of it anyway.
        OnLedgerError::Raise => ("requests fail", Level::Warning),
        OnLedgerError::Local if errors.is_blind() => ("only this gate's slots count", Level::Alarm),
        OnLedgerError::Local => ("other gates cannot count this gate's new slots", Level::Alarm),
    };
    let is_short = H::Directory::is_shortage(error.os_error);
    let cure = if is_short { "; raise the limit on open files, or share one Gate for each pool" } else { "" };
    let words = format!("{}; {meanwhile} until it can", Diagnostic::LedgerUnusable(error.clone()));
    local.effects.log.add(level, format!("{words}{cure}"));
    local.effects.events.push((Event::Trouble, words));
}
