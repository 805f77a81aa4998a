//! A gate's own pause, and what an operator has set for its pool.

use std::path::PathBuf;
use std::time::Duration;

use spawngate_protocol::{Event, Instant, Mode, Pause, Pressure};
use spawngate_system::Host;

use super::effects::Errand;
use super::state::{Owner, SavedKey};
use crate::error::Error;
use crate::settings::{Options, Settings};
use crate::stored::{Saved, StateChange};

/// A little longer than the keeper takes between two readings.
const SAVED_LASTS: Duration = Duration::from_millis(2500);

impl<H: Host> Owner<H> {
    /// Only a resume that comes after a pause may lift it, so the saved settings must have been read just before.
    /// A gate that is already paused keeps its first reason.
    pub fn pause(&mut self, reason: &str) -> Result<(), Error> {
        self.while_open()?;
        self.review();
        if self.guards.pause.is_none() {
            let after_resume = self.pool_pause().resumed;
            let pause = Pause { reason: reason.into(), since_unix_ms: self.host.unix_ms(), after_resume };
            self.store(StateChange::KeepPause(pause.clone()));
            self.begin_pause(pause);
        }
        Ok(())
    }

    pub fn resume(&mut self) -> Result<(), Error> {
        self.while_open()?;
        self.store(StateChange::ForgetPause);
        self.reset_breaker();
        self.end_pause();
        Ok(())
    }

    /// Ends the joining of a new gate, with the pause that its `state_dir` calls for or else that of its parent.
    pub fn begin(&mut self, recovered: Option<Pause>, inherited: Option<Pause>) {
        match recovered {
            Some(pause) => self.begin_pause(pause),
            None => self.set_pause(inherited),
        }
        self.membership.prepare();
    }

    /// What a reading of the saved settings starts from. With the settings, their folder must be looked up first.
    pub fn last_saved(&self) -> (SavedKey, Saved, Option<Settings>) {
        let key =
            SavedKey { location: self.settings.location.clone(), recoveries: self.membership.recoveries() };
        (key, self.saved.values.clone(), self.saved_has_moved().then(|| self.settings.clone()))
    }

    /// `read_at` is when the reading began. One that took long may be older than what is here.
    pub fn note_saved(&mut self, key: SavedKey, values: Saved, read_at: Instant) {
        let saved = &mut self.saved;
        if read_at < saved.read_at {
            return;
        }
        let terms = |it: &Saved| (it.overrides, it.pause, it.orca_limit);
        let has_changed = terms(&saved.values) != terms(&values);
        saved.may_need_copying |= has_changed;
        self.reports.has_news |= saved.values.problems != values.problems;
        let is_first = saved.key.replace(key).is_none();
        (saved.values, saved.read_at) = (values, read_at);
        saved.fresh_until = saved.fresh_until.max(read_at + SAVED_LASTS);
        if is_first || self.is_closed() {
            return;
        }
        self.follow_operator();
        self.publish_new_terms();
        if has_changed {
            self.wake_keeper_for_waiters();
        }
    }

    pub fn saved_folder(&self) -> Option<PathBuf> {
        self.saved.values.folder.clone()
    }

    /// At the end of each call. After a reboot only a gate that sees the home can give the ledger its copies.
    pub(super) fn plan_copying(&mut self) {
        let is_usable = self.membership.directory().is_some() && self.membership.trouble().is_none();
        if is_usable && std::mem::take(&mut self.saved.may_need_copying) && !self.settings.options.orca {
            let snapshot = &self.membership.reader.snapshot;
            let lags = self.saved.values.lags(snapshot.saved_copy, snapshot.pool_pause) != (false, false);
            self.effects.errands.extend((lags && !self.is_closed()).then_some(Errand::CopySaved));
        }
    }

    pub fn expire_saved(&mut self) {
        self.saved.fresh_until = self.saved.read_at + SAVED_LASTS;
    }

    pub(super) fn saved_is_stale(&self, now: Instant) -> bool {
        now > self.saved.fresh_until || self.saved_has_moved()
    }

    /// For the keeper. While it keeps asking in time, no request waits for the home folder, however slow that is.
    pub(super) fn read_saved_in_background(&mut self, now: Instant) {
        if now <= self.saved.fresh_until {
            self.saved.fresh_until = now + SAVED_LASTS;
        }
        self.effects.errands.push(Errand::ReadSaved);
    }

    /// Brings all that the gate knows of its ledger up to date, whatever it costs.
    pub(super) fn review(&mut self) {
        self.connect();
        self.rescan();
        self.follow_operator();
        self.settle_children();
        self.probe(|_| true);
    }

    /// An operator's resume also lifts the gate's own pause, and resets its breaker.
    pub(super) fn follow_operator(&mut self) {
        let resumed = self.pool_pause().resumed;
        if self.guards.tripped_after.is_some_and(|after_resume| after_resume < resumed) {
            self.reset_breaker();
        }
        if self.guards.pause.as_ref().is_some_and(|pause| pause.after_resume < resumed) {
            self.store(StateChange::ForgetPauseBefore(resumed));
            self.end_pause();
        }
    }

    pub(super) fn set_pressure(&mut self, pressure: Pressure) {
        let was = std::mem::replace(&mut self.guards.pressure, pressure);
        if (was == Pressure::Critical) != (pressure == Pressure::Critical) {
            self.wake_keeper_for_waiters();
        }
    }

    fn saved_has_moved(&self) -> bool {
        let (location, recoveries) = (&self.settings.location, self.membership.recoveries());
        self.saved.key.as_ref().is_none_or(|key| {
            key.recoveries != recoveries || key.location.base.as_os_str() != location.base.as_os_str()
        })
    }

    fn set_pause(&mut self, pause: Option<Pause>) {
        if self.guards.pause != pause {
            (self.guards.pause, self.effects.has_new_pause) = (pause, true);
            self.announce();
        }
    }

    fn begin_pause(&mut self, pause: Pause) {
        let (options, reason) = (&self.settings.options, &pause.reason);
        let (is, command) =
            (if options.mode == Mode::Observe { "would be" } else { "is" }, resume_command(options));
        self.effects
            .notes
            .warn(format!("automatic work {is} paused: {reason}; to lift the pause, run: {command}"));
        self.record_words(Event::Paused, reason);
        self.set_pause(Some(pause));
    }

    fn end_pause(&mut self) {
        if self.guards.pause.is_some() {
            self.effects.notes.info("this gate's pause is lifted");
            self.record_words(Event::Resumed, "this gate's pause is lifted");
            self.set_pause(None);
        }
    }

    fn reset_breaker(&mut self) {
        if self.guards.tripped_after.take().is_some() {
            self.guards.monitor.breaker.reset();
            self.set_pressure(self.guards.monitor.level());
        }
    }
}

fn resume_command(options: &Options) -> String {
    let quoted = |path: &PathBuf| format!(" --directory '{}'", path.to_string_lossy().replace('\'', r"'\''"));
    let directory = options.directory.as_ref().map(quoted).unwrap_or_default();
    format!("spawngate resume {}{}{directory}", options.pool, if options.orca { " --orca" } else { "" })
}
