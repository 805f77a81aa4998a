//! Plain entries: the one-object format that Orca writes, and that any language can.

use std::ops::Range;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::entry::{Entry, Header, MAX_TEXT};
use super::error::FormatError;
use super::slot::Slot;
use crate::budget::PLAIN_ADMITS;
use crate::usage::Usage;

/// What `date +%s` gives. Read as milliseconds, it would make the entry stale without a word.
const UNIX_SECONDS: Range<i64> = 1_500_000_000..10_000_000_000;

/// The one slot of a `spawngate run`, so that it can lend and borrow, or null once that has ended.
const RUN: &str = "spawngateRun";

/// People write these with `printf`, so the error names the field and what it accepts.
pub fn parse_plain(bytes: &[u8], pid: u32) -> Result<Entry, FormatError> {
    let fields = Fields::of(bytes)?;
    fields.required("pid", "the pid in its name", |value| count(value).filter(|found| *found == pid))?;
    let updated = fields.required("updatedAt", "a time in Unix milliseconds", time)?;
    let in_use = fields.required("terminals", COUNT, count)?;
    let starting = fields.optional("automaticInFlight", COUNT, count)?;
    let live = fields.optional("automaticLive", COUNT, count)?;
    let admits = fields.optional("automaticAdmits", "a list of times in Unix milliseconds", |value| {
        let admits = value.as_array()?;
        admits[admits.len().saturating_sub(PLAIN_ADMITS)..].iter().map(time).collect()
    })?;
    // These are our additions, so whatever else another writer keeps under their keys is an unknown field.
    let name = fields.0.get("name").and_then(Value::as_str).unwrap_or_default();
    let slots = fields.0.get(RUN).and_then(|slot| Slot::deserialize(slot).ok());
    Ok(Entry {
        header: Header {
            name: name.chars().take(MAX_TEXT).collect(),
            usage: Usage { in_use, automatic: starting.saturating_add(live), starting },
            ..Header::default()
        },
        slots: Some(slots.filter(|slot| slot.weight == in_use).into_iter().collect()),
        updated_unix_ms: Some(updated),
        admits,
        is_of_run: fields.0.contains_key(RUN),
        ..Entry::default()
    })
}

/// Of Orca's own settings.
pub fn parse_orca_limit(bytes: &[u8]) -> Result<u32, FormatError> {
    let fields = Fields::of(bytes)?;
    let limit = |value: &Value| count(value).filter(|limit| (1..=4096).contains(limit));
    fields.required("maxTerminals", "a whole number from 1 to 4096", limit)
}

pub fn encode_plain(
    into: &mut Vec<u8>,
    header: &Header,
    pid: u32,
    now_ms: i64,
    admits: Vec<i64>,
    of_run: Option<&Slot>,
) -> serde_json::Result<()> {
    let usage = header.usage;
    let mut plain = json!({
        "schemaVersion": 1,
        "pid": pid,
        "updatedAt": now_ms,
        "terminals": usage.in_use,
        "automaticInFlight": usage.starting,
        "automaticLive": usage.automatic - usage.starting,
        "automaticAdmits": admits,
        "name": header.name,
    });
    if of_run.is_some() || header.closed {
        plain[RUN] = serde_json::to_value(of_run)?;
    }
    serde_json::to_writer(into, &plain)
}

struct Fields(Map<String, Value>);

impl Fields {
    fn of(bytes: &[u8]) -> Result<Self, FormatError> {
        let fields = Self(serde_json::from_slice(bytes).map_err(FormatError::NotAnObject)?);
        fields.required("schemaVersion", "1", |value| count(value).filter(|version| *version == 1))?;
        Ok(fields)
    }

    fn required<T>(
        &self,
        name: &'static str,
        accepts: &'static str,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<T, FormatError> {
        let value = self.0.get(name).ok_or(FormatError::MissingField(name))?;
        read(value).ok_or_else(|| FormatError::WrongField { name, accepts, found: value.clone() })
    }

    fn optional<T: Default>(
        &self,
        name: &'static str,
        accepts: &'static str,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<T, FormatError> {
        if self.0.get(name).is_none_or(Value::is_null) {
            Ok(T::default())
        } else {
            self.required(name, accepts, read)
        }
    }
}

const COUNT: &str = "a whole number from 0 up";

/// JSON has one kind of number, so 5.0 is 5, as it is to Orca.
fn count(value: &Value) -> Option<u32> {
    value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as u32)
}

/// It may have a fraction, which is what `time.time() * 1000` and its like give.
fn time(value: &Value) -> Option<i64> {
    value.as_f64().map(|number| number as i64).filter(|time| !UNIX_SECONDS.contains(time))
}
