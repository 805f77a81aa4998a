//! The value of `--jobs`.

use spawngate::arguments::{cpus, parse_count};
use spawngate::quoted;
use spawngate_system::System;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Jobs {
    Auto,
    Exactly(u32),
    Between(u32, u32),
    /// `MIN..cpus`
    UpToCores(u32),
}

impl Jobs {
    /// A mistake completes "argument --jobs: ".
    pub fn parse(host: &System, text: &str) -> Result<Self, String> {
        let count = |text: &str| parse_count(text).ok();
        let parsed = match text.split_once("..") {
            None if text.trim().eq_ignore_ascii_case("auto") => Some(Self::Auto),
            None => cpus(host, text).or_else(|| count(text)).map(Self::Exactly),
            // Too few cores are no mistake of the caller's.
            Some((least, most)) if cpus(host, most).is_some() => count(least).map(Self::UpToCores),
            Some((least, most)) => (count(least).zip(count(most)))
                .filter(|(least, most)| least <= most)
                .map(|(least, most)| Self::Between(least, most)),
        };
        parsed.ok_or_else(|| {
            format!(
                "must be auto, N or MIN..MAX, from 1 to 4096 and the lower first, as in 1..4 or 1..cpus, not {}",
                quoted(text)
            )
        })
    }
}
