//! The file that is stored for one run of a kind of job. `memory/learning.rs` has the rules.

use serde::{Deserialize, Serialize};

use super::entry::MAX_TEXT;
use super::error::FormatError;
use super::slot::is_default;
use super::stored::decode_stored;
use crate::process::Process;
use crate::time::Instant;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// The label, or the program's file name.
    pub kind: String,
    /// That of its slot. It tells runs apart, and orders nothing.
    pub since: Instant,
    /// In bytes. `None` if it has not been measured.
    pub peak: Option<u64>,
    /// It has ended or lasted a minute.
    pub complete: bool,
    /// Its program could not be started. Only the command knows that, and not its helper, so this version overrides all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub void: bool,
    /// Present for a command that runs. Its helper may store the end only after the next command has read the runs, so
    /// readers check for themselves whether this process has ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub program: Option<RunProgram>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunProgram {
    #[serde(flatten)]
    pub process: Process,
    pub scope: u32,
}

impl Run {
    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        let run: Self = decode_stored(bytes)?;
        if run.kind.chars().count() > MAX_TEXT {
            return Err(FormatError::TextTooLong(MAX_TEXT));
        }
        Ok(run)
    }

    pub fn voided(self) -> Self {
        Self { void: true, complete: false, peak: None, program: None, ..self }
    }

    /// Highest in the latest version of a run.
    pub(crate) fn progress(&self) -> (bool, bool, Option<u64>) {
        (self.void, self.complete, self.peak)
    }
}
