//! The names that a pool hands out, such as GPUs or ports, and what an entry says of them.

use serde::{Deserialize, Serialize};

use crate::fingerprint::fingerprint;

/// The most bytes in a list with its commas. A slot's items must fit in an environment variable.
pub const MAX_ITEM_BYTES: usize = 64 * 1024;

/// A gate's list. No name is empty or has a comma.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ItemList {
    pub names: Vec<String>,
    pub summary: ItemSummary,
}

impl ItemList {
    pub fn new(names: Vec<String>) -> Self {
        let mut sorted: Vec<_> = names.iter().map(String::as_str).collect();
        sorted.sort_unstable();
        let summary = ItemSummary {
            list: fingerprint(sorted.join(",").as_bytes()),
            count: names.len() as u32,
            repeats: sorted.chunk_by(PartialEq::eq).map(<[_]>::len).max().unwrap_or(0) as u32,
        };
        Self { names, summary }
    }
}

/// All that other gates need of a list, which may be too long for a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ItemSummary {
    /// Equal for lists of the same names, in any order.
    pub list: u64,
    pub count: u32,
    /// How often its most frequent name is listed.
    pub repeats: u32,
}

/// The items of one slot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldItems {
    /// Joined by commas.
    pub names: String,
    /// Of the list that they were taken from.
    pub list: u64,
}

impl HeldItems {
    pub fn each(&self) -> impl Iterator<Item = &str> {
        self.names.split(',')
    }
}
