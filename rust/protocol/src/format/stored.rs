//! Small files that outlast a reboot. Each is one JSON object with a format version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Map;

use super::error::FormatError;

/// No more than this of a stored file is read.
pub const MAX_STORED: usize = 16 * 1024;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    /// Later versions only add fields, so every version is read.
    version: u32,
    #[serde(flatten)]
    content: T,
}

pub fn encode_stored(content: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(&Versioned { version: 1, content })?;
    bytes.push(b'\n');
    Ok(bytes)
}

pub fn decode_stored<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, FormatError> {
    let fields: Map<_, _> = serde_json::from_slice(bytes).map_err(FormatError::NotAnObject)?;
    if !fields.contains_key("version") {
        return Err(FormatError::MissingField("version"));
    }
    Ok(serde_json::from_value::<Versioned<T>>(fields.into())?.content)
}

/// Kept twice: saved, to outlast a reboot, and in the ledger, where gates see it at once. The later one holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PoolPause {
    /// Rises with every pause and resume.
    pub generation: u64,
    /// The generation of the last resume.
    pub resumed: u64,
    /// `None` while the pool is not paused.
    pub since_unix_ms: Option<i64>,
}

impl PoolPause {
    pub fn paused(self, now_ms: i64) -> Self {
        let since_unix_ms = self.since_unix_ms.or(Some(now_ms));
        Self { generation: self.next_generation(now_ms), since_unix_ms, ..self }
    }

    pub fn lifted(self, now_ms: i64) -> Self {
        let generation = self.next_generation(now_ms);
        Self { generation, resumed: generation, since_unix_ms: None }
    }

    /// Both copies may have been lost while gates still remember a generation. The wall clock keeps it rising then.
    fn next_generation(self, now_ms: i64) -> u64 {
        self.generation.saturating_add(1).max(now_ms.max(0) as u64)
    }
}

/// In a `state_dir`: the owner in its file's name has started automatic work, and has not closed its gate.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunMarker {
    pub boot: String,
    /// Whether the run before this one ended uncleanly.
    pub after_unclean: bool,
}

/// In a `state_dir`: the last run ended uncleanly.
#[derive(Debug, Serialize)]
pub struct Unclean {
    pub found_unix_ms: i64,
}
