//! The cap, the budget and the pause that an operator has saved for one pool.
//!
//! They are kept in the user's home, to outlast a reboot. The ledger has a copy for the gates that cannot see that.

use std::path::{Path, PathBuf};

use spawngate_protocol::{FormatError, Overrides, POOL_PAUSE, PoolPause, SAVED_COPY, fingerprint};
use spawngate_system::{Directory, Host, IoError, Location};

use super::files;
use super::orca::{orca_limit_file, read_orca_limit};
use super::overrides::{Fields, budget_in, limit_in, overrides_in};
use crate::diagnostic::Diagnostic;
use crate::settings::Settings;

pub const LIMIT_FILE: &str = "limit.json";
pub const BUDGET_FILE: &str = "budget.json";

/// Apart for each machine, because homes may be shared, and outside the ledger, which a reboot may clear. `None` for
/// a user who has no home.
pub fn saved_folder(host: &impl Host, settings: &Settings) -> Option<PathBuf> {
    let root = settings.saved_root.clone().or_else(|| host.saved_root())?;
    let ledger = fingerprint(host.resolve(settings.location.usual_base()).as_os_str().as_encoded_bytes());
    let machine = fingerprint(host.machine_id().as_bytes());
    Some(root.join(format!("{machine:016x}-{ledger:016x}")).join(&settings.location.folder))
}

/// A pool's folder stays when its files are removed, so whoever sees it needs no copy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Sight {
    #[default]
    Nothing,
    Folder,
    /// Only that of another machine which shares the home, and whose settings are its own.
    AnothersFolder,
}

#[derive(Clone, Debug, Default)]
pub struct Saved {
    pub folder: Option<PathBuf>,
    sight: Sight,
    pub overrides: Overrides,
    pub pause: PoolPause,
    orca_file: Option<PathBuf>,
    pub orca_limit: Option<u32>,
    pub problems: Vec<Diagnostic>,
}

impl Saved {
    /// Finds the files, and reads none of them.
    pub fn locate(self, host: &impl Host, settings: &Settings) -> Self {
        Self { folder: saved_folder(host, settings), orca_file: orca_limit_file(host, settings), ..self }
    }

    pub fn read(host: &impl Host, folder: Option<PathBuf>) -> Self {
        Self::read_over(host, folder, Overrides::default())
    }

    /// What cannot be read is taken from `overrides`.
    pub fn read_over(host: &impl Host, folder: Option<PathBuf>, overrides: Overrides) -> Self {
        Self { folder, overrides, ..Self::default() }.reread(host)
    }

    /// What cannot be read for the moment keeps its value, so that a hiccup lifts no cap.
    pub fn reread<H: Host>(self, host: &H) -> Self {
        let (orca_file, mut orca_limit) = (self.orca_file.clone(), self.orca_limit);
        let read = orca_file.as_ref().map_or(Ok(None), |file| read_orca_limit(host, file));
        let error = own_error::<H>(read.map(|limit| orca_limit = limit));
        let mut saved = Self { orca_file, orca_limit, ..self.reread_folder(host) };
        saved.problems.extend(error.map(Diagnostic::OrcaCap));
        saved
    }

    fn reread_folder<H: Host>(mut self, host: &H) -> Self {
        let Some(folder) = self.folder.clone() else { return Self::default() };
        let limit = read(host, &folder.join(LIMIT_FILE), limit_in).map(|it| self.overrides.limit = it);
        let pause = files::read(host, &folder.join(POOL_PAUSE)).map(|it| self.pause = it.unwrap_or_default());
        self.sight = sight_of(host, &folder);
        let budget = read(host, &folder.join(BUDGET_FILE), budget_in)
            .map(|it| self.overrides.budget = it.unwrap_or_default());
        // A folder that cannot be read need not be reported a third time.
        let budget = if limit.is_err() && pause.is_err() { Ok(()) } else { budget };
        let problems = [
            own_error::<H>(limit).map(Diagnostic::SavedCap),
            own_error::<H>(budget).map(Diagnostic::SavedBudget),
            own_error::<H>(pause).map(Diagnostic::SavedPause),
        ];
        Self { problems: problems.into_iter().flatten().collect(), ..self }
    }

    /// `copy` is the ledger's. Orca's daemons would not keep to anything that we saved for their pool.
    pub fn in_force(&self, copy: Option<Overrides>, settings: &Settings) -> Overrides {
        if settings.options.orca {
            Overrides { limit: self.orca_limit, ..Overrides::default() }
        } else {
            copy.filter(|_| self.sight == Sight::Nothing).unwrap_or(self.overrides)
        }
    }

    /// A home that cannot be seen is no problem where the ledger has a copy.
    pub fn problems(&self, copy: Option<Overrides>) -> &[Diagnostic] {
        if copy.is_some() && self.sight == Sight::Nothing { &[] } else { &self.problems }
    }

    /// Whether a ledger should have a copy of them.
    pub fn has_any(&self) -> bool {
        self.lags(None, PoolPause::default()) != (false, false)
    }

    /// Each command asks this, so it reads one file.
    pub fn may_lag_in_mirror(&self, host: &impl Host, location: &Location) -> bool {
        let copy = location.in_mirror().and_then(|mirror| read_copy(host, &mirror.path()));
        self.lags(copy, PoolPause::default()) != (false, false)
    }

    /// Which of the ledger's two copies lag behind these values.
    pub fn lags(&self, copy: Option<Overrides>, pause: PoolPause) -> (bool, bool) {
        let is_known = self.sight == Sight::Folder && self.problems.is_empty();
        let either_is_paused = self.pause.since_unix_ms.or(pause.since_unix_ms).is_some();
        (
            is_known && copy.unwrap_or_default() != self.overrides,
            is_known && self.pause > pause && either_is_paused,
        )
    }
}

/// Brings the ledger's copies up to date with `saved`. A gate that cannot see the home puts back those that were `lost`.
///
/// The mirror gets them before any service uses it, since the first to come may see neither the home nor /tmp. Most
/// sandboxes cannot write there, so its errors are ignored.
pub fn copy_to_ledgers(
    host: &impl Host,
    saved: &Saved,
    lost: Option<(Option<Overrides>, PoolPause)>,
    location: &Location,
) -> Result<(), IoError> {
    let copy_to = |location: &Location| match lost.filter(|_| saved.sight == Sight::Nothing) {
        Some((copy, pause)) => put_back(host, copy, pause, location),
        None => copy_to_ledger(host, saved.clone(), location),
    };
    location.in_mirror().filter(|_| !location.is_isolated).map(|mirror| copy_to(&mirror));
    copy_to(location)
}

/// An operator may save meanwhile, so it reads again after it has written.
fn copy_to_ledger(host: &impl Host, mut saved: Saved, location: &Location) -> Result<(), IoError> {
    let (ledger, of_pause) = (location.path(), location.path().join(POOL_PAUSE));
    for _ in 0..3 {
        let (copy, pause) =
            (read_copy(host, &ledger), files::read(host, &of_pause).ok().flatten().unwrap_or_default());
        if saved.lags(copy, pause) != (false, false) {
            // Opening it checks that it is private.
            host.open(location, true)?;
            saved = Saved::read(host, saved.folder);
        }
        match saved.lags(copy, pause) {
            (true, _) => write_copy(host, &ledger, saved.overrides)?,
            (_, true) => files::write(host, &of_pause, &saved.pause)?,
            _ => break,
        }
        saved = Saved::read(host, saved.folder);
    }
    Ok(())
}

fn put_back(
    host: &impl Host,
    copy: Option<Overrides>,
    pause: PoolPause,
    location: &Location,
) -> Result<(), IoError> {
    let (ledger, of_pause) = (location.path(), location.path().join(POOL_PAUSE));
    host.open(location, true)?;
    if let Some(copy) = copy.filter(|_| read_copy(host, &ledger).is_none()) {
        write_copy(host, &ledger, copy)?;
    }
    if pause.since_unix_ms.is_some() && host.file_age(&of_pause).is_none() {
        files::write(host, &of_pause, &pause)?;
    }
    Ok(())
}

/// One that is damaged is as good as none. Those who list the ledger report it.
pub fn read_copy(host: &impl Host, ledger: &Path) -> Option<Overrides> {
    read(host, &ledger.join(SAVED_COPY), overrides_in).ok().flatten()
}

pub fn write_copy(host: &impl Host, ledger: &Path, overrides: Overrides) -> Result<(), IoError> {
    let path = ledger.join(SAVED_COPY);
    if overrides == Overrides::default() {
        files::remove(host, &path)
    } else {
        files::write(host, &path, &overrides)
    }
}

/// A want of descriptors says nothing about a file, and the ledger reports it.
fn own_error<H: Host>(read: Result<(), IoError>) -> Option<IoError> {
    read.err().filter(|error| !H::Directory::is_shortage(error.os_error))
}

fn sight_of(host: &impl Host, folder: &Path) -> Sight {
    let of_anothers = || {
        let (own, pool) = (folder.parent()?, folder.file_name()?);
        let (root, (_, directory)) = (own.parent()?, own.file_name()?.to_str()?.split_once('-')?);
        let mut names = host.list_folder(root).ok()?.into_iter().map(|(name, _)| name);
        names.find(|it| {
            it.to_string_lossy().ends_with(directory) && host.file_age(&root.join(it).join(pool)).is_some()
        })
    };
    match host.file_age(folder) {
        Some(_) => Sight::Folder,
        None => of_anothers().map_or(Sight::Nothing, |_| Sight::AnothersFolder),
    }
}

fn read<T>(
    host: &impl Host,
    path: &Path,
    check: fn(&Fields) -> Result<T, FormatError>,
) -> Result<Option<T>, IoError> {
    files::read(host, path)?
        .map(|fields| check(&fields).map_err(|error| IoError::invalid(error, path)))
        .transpose()
}
