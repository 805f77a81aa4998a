//! What a daemon keeps in its `state_dir`: whether it is running, how it last ended, and its pause.
//!
//! A marker is removed only after what follows from it has been stored, and judging one twice gives the same
//! result. So workers may start together, and be killed at any step.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use spawngate_protocol::{LastRun, Lock, MAX_TEXT, OwnerId, Pause, RunMarker, Unclean, new_stem, scope};
use spawngate_system::{Host, IoError};

use super::files;
use crate::diagnostic::Diagnostic;
use crate::log::LogRecords;

const RUNNING: &str = ".running";
const PAUSED: &str = "paused";
const UNCLEAN: &str = "unclean";

#[derive(Debug)]
pub enum StateChange {
    MarkRunning,
    MarkClean {
        is_forked: bool,
    },
    KeepPause(Pause),
    ForgetPause,
    /// Unless another worker has stored one since this resume of the pool.
    ForgetPauseBefore(u64),
}

pub struct StateDir<H: Host> {
    host: H,
    folder: PathBuf,
    prefix: String,
    marker: Option<(PathBuf, H::Locked)>,
    /// Markers of dead owners that stay because their pause could not be stored.
    evidence: Vec<PathBuf>,
    error: Option<IoError>,
}

#[derive(PartialEq)]
enum Fate {
    Runs,
    Dead,
    /// Its pid means nothing here, and locks do not work.
    DeadIfRebooted,
    /// It was this process, which has since run a new program on purpose.
    Replaced,
}

impl<H: Host> StateDir<H> {
    pub fn new(host: H, folder: &Path, pool: &str) -> Self {
        let prefix = format!("spawngate-{pool}.");
        Self { host, folder: folder.into(), prefix, marker: None, evidence: Vec::new(), error: None }
    }

    pub fn problem(&self) -> Option<Diagnostic> {
        self.error
            .as_ref()
            .map(|it| Diagnostic::StateDir { folder: self.folder.clone(), cause: it.cause.clone() })
    }

    /// The pause that a new gate starts with. `resumed` is the pool's last resume.
    pub fn recover(&mut self, resumed: u64, log: &mut LogRecords) -> Option<Pause> {
        files::sweep_drafts(&self.host, &self.folder);
        let unclean_ends = self.find_unclean_ends(log);
        // After the markers: whoever removed one meanwhile has stored its pause by now.
        self.forget_pause_before(resumed);
        let kept = self.read::<Pause>(&self.path(PAUSED), log).filter(|pause| pause.after_resume >= resumed);
        let kept = kept.map(|pause| Pause { reason: pause.reason.chars().take(MAX_TEXT).collect(), ..pause });
        if unclean_ends.is_empty() {
            return kept;
        }
        let now = self.host.unix_ms();
        let new = |reason: &str| Pause { reason: reason.into(), since_unix_ms: now, after_resume: resumed };
        let pause = kept.or(unclean_ends.into_iter().find_map(LastRun::reason_to_pause).map(new));
        if pause.is_none() {
            log.warn("the last run was cut short by a reboot; if this one is too, the next starts paused");
        }
        if self.write(UNCLEAN, &Unclean { found_unix_ms: now })
            && pause.as_ref().is_none_or(|it| self.write(PAUSED, it))
        {
            self.remove_evidence();
        }
        pause
    }

    /// Durable when it returns, unless there is a problem.
    pub fn apply(&mut self, change: StateChange) {
        match change {
            StateChange::MarkRunning => self.mark_running(),
            StateChange::MarkClean { is_forked } => self.mark_clean(is_forked),
            StateChange::KeepPause(pause) => _ = self.write(PAUSED, &pause),
            StateChange::ForgetPause => {
                self.remove_evidence();
                self.remove(&self.path(PAUSED));
            }
            StateChange::ForgetPauseBefore(resumed) => {
                self.remove_evidence();
                self.forget_pause_before(resumed);
            }
        }
    }

    fn find_unclean_ends(&mut self, log: &mut LogRecords) -> Vec<LastRun> {
        let (boot, mut ends) = (self.host.identity().boot.clone(), Vec::new());
        for (path, id) in self.markers() {
            match self.fate(&path, id) {
                Fate::Runs => continue,
                Fate::Replaced => self.remove(&path),
                fate @ (Fate::Dead | Fate::DeadIfRebooted) => {
                    let Some(marker) = self.read::<RunMarker>(&path, log) else { continue };
                    if fate == Fate::Dead || marker.boot != boot {
                        ends.push(LastRun::of(&marker, &boot));
                        self.evidence.push(path);
                    }
                }
            }
        }
        ends
    }

    fn fate(&self, marker: &Path, id: OwnerId) -> Fate {
        let (host, identity) = (&self.host, self.host.identity());
        match id {
            OwnerId::Gate { process, .. } if id.is_in(scope(identity)) => match host.find(process) {
                _ if process == identity.process && host.file_lock(marker) == Lock::Abandoned => {
                    Fate::Replaced
                }
                Some(_) => Fate::Runs,
                None => Fate::Dead,
            },
            _ => match host.file_lock(marker) {
                Lock::Abandoned => Fate::Dead,
                Lock::Held => Fate::Runs,
                Lock::Unknown => Fate::DeadIfRebooted,
            },
        }
    }

    fn mark_running(&mut self) {
        if self.marker.as_ref().is_some_and(|(path, _)| self.exists(path)) {
            return;
        }
        let (host, identity) = (&self.host, self.host.identity());
        let path = self.path(&(new_stem(identity, host.nonce()) + RUNNING));
        let marker =
            RunMarker { boot: identity.boot.clone(), after_unclean: self.exists(&self.path(UNCLEAN)) };
        let locked = files::write_locked(host, &path, &marker);
        self.note_write(locked.as_ref().err().cloned());
        self.marker = locked.ok().map(|locked| (path, locked));
    }

    /// The last of a daemon's gates to close ends a run of unclean ends. A forked child that only helped does not.
    fn mark_clean(&mut self, is_forked: bool) {
        let had_marker = self.marker.is_some();
        // The lock outlasts the name, or another namespace would see a crash in between.
        if let Some((path, _locked)) = self.marker.take() {
            self.remove(&path);
        }
        if (had_marker || !is_forked) && self.exists(&self.path(UNCLEAN)) && self.markers().is_empty() {
            self.remove(&self.path(UNCLEAN));
        }
    }

    fn forget_pause_before(&mut self, resumed: u64) {
        let path = self.path(PAUSED);
        if matches!(files::read::<Pause>(&self.host, &path), Ok(Some(pause)) if pause.after_resume < resumed)
        {
            self.remove(&path);
        }
    }

    fn remove_evidence(&mut self) {
        for path in std::mem::take(&mut self.evidence) {
            self.remove(&path);
        }
    }

    fn path(&self, ending: &str) -> PathBuf {
        self.folder.join(format!("{}{ending}", self.prefix))
    }

    fn exists(&self, path: &Path) -> bool {
        self.host.file_age(path).is_some()
    }

    fn markers(&mut self) -> Vec<(PathBuf, OwnerId)> {
        let id = |name: &OsStr| {
            OwnerId::of_gate(name.to_str()?.strip_prefix(&self.prefix)?.strip_suffix(RUNNING)?)
        };
        files::list(&self.host, &self.folder, id)
            .map_err(|error| self.error = Some(error))
            .unwrap_or_default()
    }

    /// A file that is corrupt reads as a missing one, and is removed.
    fn read<T: DeserializeOwned>(&mut self, path: &Path, log: &mut LogRecords) -> Option<T> {
        match files::read(&self.host, path) {
            Ok(content) => return content,
            Err(error) if error.os_error.is_some() => self.error = Some(error),
            Err(error) => {
                log.warn(format!("ignoring a corrupt file: {error}"));
                self.remove(path);
            }
        }
        None
    }

    fn write(&mut self, ending: &str, content: &impl Serialize) -> bool {
        self.note_write(files::write(&self.host, &self.path(ending), content).err());
        self.error.is_none()
    }

    /// The first fault stands until a write works, so that one cause under two names is logged once.
    fn note_write(&mut self, error: Option<IoError>) {
        self.error = error.map(|error| self.error.take().unwrap_or(error));
    }

    fn remove(&mut self, path: &Path) {
        if let Err(error) = files::remove(&self.host, path) {
            self.error = Some(error);
        }
    }
}
