//! What an operator sets. Each change goes to the user's home, to the ledger and to the log.

use std::path::PathBuf;

use serde::Serialize;
use spawngate_protocol::{Event, LargestHolder, Overrides, POOL_PAUSE, Record, SavedBudget};
use spawngate_system::{Host, IoError};

use super::pool::Operator;
use crate::diagnostic::Diagnostic;
use crate::log::LogRecords;
use crate::settings::Settings;
use crate::stored::{self, BUDGET_FILE, LIMIT_FILE, Saved, saved_folder, write_copy};

pub struct Editor<'a, H> {
    pub host: &'a H,
    pub settings: &'a Settings,
}

impl<H: Host> Editor<'_, H> {
    pub fn overrides(&self) -> Overrides {
        self.pool().saved().in_force(self.read_copy(), self.settings)
    }

    /// `None` removes the saved cap.
    pub fn save_limit(&self, limit: Option<u32>) -> Result<LogRecords, IoError> {
        let words = limit.map_or("the saved cap was removed".into(), |it| format!("a cap of {it} was saved"));
        self.save(LIMIT_FILE, limit.map(|_| Overrides { limit, ..Overrides::default() }), Event::Limit, words)
    }

    /// The fields that `changes` leaves out stay as they are. `None` removes the saved budget.
    pub fn save_budget(&self, changes: Option<SavedBudget>) -> Result<LogRecords, IoError> {
        let budget = changes.map(|changes| changes.or(self.overrides().budget));
        let words =
            budget.map_or("the saved budget was removed".into(), |it| format!("saved: {}", listed(it)));
        self.save(BUDGET_FILE, budget, Event::Budget, words)
    }

    /// Pauses or resumes the pool. Each copy is written even if the other cannot be.
    pub fn set_paused(&self, paused: bool) -> Result<LogRecords, IoError> {
        let read = self.host.open(&self.settings.location, true).and_then(|_| self.pool().read_ledger());
        let (saved, shown) = (self.pool().saved(), read.map(|it| it.reader.snapshot().pool_pause));
        let (last, now_ms) = (saved.pause.max(shown.clone().unwrap_or_default()), self.host.unix_ms());
        let next = if paused { last.paused(now_ms) } else { last.lifted(now_ms) };
        let write = |path: PathBuf| stored::write(self.host, &path, &next);
        let in_ledger = shown.and_then(|_| write(self.settings.location.path().join(POOL_PAUSE)));
        self.open_mirror(paused).map(|mirror| write(mirror.join(POOL_PAUSE)));
        let in_home = self.saved_path(POOL_PAUSE).and_then(write);
        let (event, mut log) = (if paused { Event::Paused } else { Event::Resumed }, LogRecords::default());
        if in_home.is_ok() || in_ledger.is_ok() {
            self.record(event, format!("an operator {} the pool", event.name()), &mut log);
        }
        in_home.and(in_ledger).map(|()| log)
    }

    fn save(
        &self,
        name: &str,
        content: Option<impl Serialize>,
        event: Event,
        words: String,
    ) -> Result<LogRecords, IoError> {
        let (path, before, mut log) = (self.saved_path(name)?, self.overrides(), LogRecords::default());
        match content {
            Some(content) => stored::write(self.host, &path, &content)?,
            None => stored::remove(self.host, &path)?,
        }
        // The copy keeps what it has of a file that is damaged.
        let (folder, copy) = (saved_folder(self.host, self.settings), self.read_copy().unwrap_or_default());
        let after = Saved::read_over(self.host, folder, copy).overrides;
        // A ledger that cannot be used is reported with the status.
        if self.host.open(&self.settings.location, after != Overrides::default()).is_ok()
            && let Err(error) = write_copy(self.host, &self.settings.location.path(), after)
        {
            log.warn(Diagnostic::SavedCopy(error));
        }
        self.open_mirror(after != Overrides::default()).map(|mirror| write_copy(self.host, &mirror, after));
        if after != before {
            self.record(event, words, &mut log);
        }
        Ok(log)
    }

    fn record(&self, event: Event, words: String, log: &mut LogRecords) {
        let status = self.pool().status_without_memory();
        let holder = status.owners.first().filter(|owner| owner.in_use > 0);
        let record = Record {
            name: "spawngate".into(),
            pid: self.host.identity().process.pid,
            detail: Some(words.into()),
            in_use: status.in_use,
            limit: status.limit,
            holder: holder.map(|it| LargestHolder {
                cwd: None,
                label: None,
                name: it.name.clone(),
                pid: it.pid,
                in_use: it.in_use,
                memory: None,
            }),
            ..Record::new(event, self.host.unix_ms())
        };
        if let Err(problem) = self.pool().append_to_log(vec![record]) {
            log.warn(problem);
        }
    }

    fn pool(&self) -> Operator<'_, H> {
        Operator { host: self.host, settings: self.settings }
    }

    /// Its copies are for isolated services. Most sandboxes cannot write there, so errors are ignored.
    fn open_mirror(&self, create: bool) -> Option<PathBuf> {
        let mirror = self.settings.location.in_mirror()?;
        self.host.open(&mirror, create && !self.settings.location.is_isolated).ok().map(|_| mirror.path())
    }

    fn read_copy(&self) -> Option<Overrides> {
        // Opening it checks that it is private.
        self.host.open(&self.settings.location, false).ok()?;
        stored::read_copy(self.host, &self.settings.location.path())
    }

    fn saved_path(&self, name: &str) -> Result<PathBuf, IoError> {
        Ok(saved_folder(self.host, self.settings).ok_or_else(|| stored::homeless(name))?.join(name))
    }
}

fn listed(SavedBudget { live, starting, rate, burst }: SavedBudget) -> String {
    let [live, starting, burst] = [live, starting, burst].map(|count| count.map(f64::from));
    let fields = [("live", live), ("starting", starting), ("rate", rate), ("burst", burst)];
    fields
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name} {}", value?)))
        .collect::<Vec<_>>()
        .join(", ")
}
