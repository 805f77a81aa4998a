//! The third line of an entry, which is for people. No decision reads it, and a gate that has nothing to say leaves it out.

use serde::{Deserialize, Serialize};

use super::entry::{Entry, MAX_TEXT, MAX_WAITERS, Waiter};
use super::slot::is_default;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remarks {
    /// The first of all the gate's waiters, in place of those in its header.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiters: Vec<Described>,
    /// The variables that its gate ignores, each with why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
    /// The beginning of its gate's list of items.
    #[serde(skip_serializing_if = "is_default")]
    pub items: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Described {
    /// Its `since` is when it was made, whatever its place.
    pub waiter: Waiter,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// What keeps it back, if only its own gate can see that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
}

impl Remarks {
    /// A line that is damaged, or past a limit, says nothing.
    pub fn parse(bytes: &[u8]) -> Self {
        let first = serde_json::Deserializer::from_slice(bytes).into_iter::<Self>().next();
        first.and_then(Result::ok).filter(Self::is_within_limits).unwrap_or_default()
    }

    /// The waiters of an entry, with what its remarks say of them.
    pub fn waiters_of(entry: &Entry) -> Vec<Described> {
        let described = Self::parse(&entry.remarks).waiters;
        if !described.is_empty() && entry.header.waiting > 0 {
            return described;
        }
        entry
            .header
            .waiters
            .iter()
            .map(|waiter| Described { waiter: *waiter, label: None, reason: None })
            .collect()
    }

    pub fn write(&self, into: &mut Vec<u8>) -> serde_json::Result<()> {
        if *self != Self::default() {
            serde_json::to_writer(&mut *into, self)?;
            into.push(b'\n');
        }
        Ok(())
    }

    fn is_within_limits(&self) -> bool {
        let of_waiters = self.waiters.iter().flat_map(|it| it.label.iter().chain(&it.reason));
        self.waiters.len().max(self.ignored.len()) <= MAX_WAITERS
            && of_waiters.chain(&self.ignored).chain(&self.items).all(|text| text.chars().count() <= MAX_TEXT)
    }
}
