//! The limit that Orca's user has saved in Orca's own settings. It is only ever read.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use spawngate_protocol::parse_orca_limit;
use spawngate_system::{Host, IoError};

use super::files;
use crate::settings::Settings;

/// `None` in any pool but Orca's real one, and on a machine that Orca cannot name, where it saves nothing.
pub fn orca_limit_file(host: &impl Host, settings: &Settings) -> Option<PathBuf> {
    let folder = settings.orca_settings.as_ref()?;
    let digest = Sha256::digest(host.orca_machine_id()?);
    Some(folder.join(format!("{:016x}", u64::from_be_bytes(*digest.first_chunk()?))).join("terminals.json"))
}

pub fn read_orca_limit(host: &impl Host, path: &Path) -> Result<Option<u32>, IoError> {
    files::read_with(host, path, parse_orca_limit)
}
