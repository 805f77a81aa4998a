//! The cap and the pause that an operator has saved for one pool.

use std::path::{Path, PathBuf};

use spawngate_protocol::{POOL_PAUSE, PoolPause, SavedLimit, fingerprint};
use spawngate_system::{Directory, Fault, Host};

use super::files;
use crate::arguments::LIMIT;
use crate::problem::Problem;
use crate::settings::Settings;

pub const LIMIT_FILE: &str = "limit.json";

/// Apart for each machine, because homes may be shared, and outside the ledger, which a reboot may clear. `None` for
/// a user who has no home.
pub fn saved_folder(host: &impl Host, settings: &Settings) -> Option<PathBuf> {
    let root = settings.saved_root.clone().or_else(|| host.saved_root())?;
    let ledger = fingerprint(host.resolve(&settings.location.base).as_os_str().as_encoded_bytes());
    let machine = fingerprint(host.machine_id().as_bytes());
    Some(root.join(format!("{machine:016x}-{ledger:016x}")).join(&settings.location.folder))
}

#[derive(Clone, Debug, Default)]
pub struct Saved {
    pub folder: Option<PathBuf>,
    pub limit: Option<u32>,
    pub pause: PoolPause,
    pub problems: Vec<Problem>,
}

impl Saved {
    pub fn read(host: &impl Host, folder: Option<PathBuf>) -> Self {
        Self { folder, ..Self::default() }.reread(host)
    }

    /// What cannot be read for the moment keeps its value, so that a hiccup lifts no cap.
    pub fn reread<H: Host>(mut self, host: &H) -> Self {
        let folder = self.folder.as_deref();
        let limit = folder.map_or(Ok(None), |folder| read_limit(host, &folder.join(LIMIT_FILE)));
        let pause = folder.map_or(Ok(None), |folder| files::read(host, &folder.join(POOL_PAUSE)));
        let faults = [
            limit
                .map(|limit| self.limit = limit)
                .err()
                .map(|fault| (fault.os_error, Problem::SavedCap(fault))),
            pause
                .map(|it| self.pause = it.unwrap_or_default())
                .err()
                .map(|it| (it.os_error, Problem::SavedPause(it))),
        ];
        // A want of descriptors says nothing about these files, and the ledger reports it.
        let own = faults.into_iter().flatten().filter(|(os_error, _)| !H::Directory::is_shortage(*os_error));
        Self { problems: own.map(|(_, problem)| problem).collect(), ..self }
    }

    /// The cap that was set, in the environment, by an operator or by the program, if any was.
    pub fn cap(&self, settings: &Settings) -> Option<u32> {
        settings.forced_limit.or(self.limit.filter(|_| !settings.options.orca)).or(settings.options.limit)
    }
}

fn read_limit(host: &impl Host, path: &Path) -> Result<Option<u32>, Fault> {
    let checked = |SavedLimit { limit }| {
        let out_of_range = || Fault::invalid(format!("its limit is {limit}, not {}", LIMIT.accepts), path);
        (LIMIT.parse)(&limit.into()).ok_or_else(out_of_range)
    };
    files::read(host, path)?.map(checked).transpose()
}
