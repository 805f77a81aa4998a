//! Values as people type them. A mistake completes "argument --name: ".

use spawngate::arguments::{Rule, cpus, parse_count};
use spawngate::quoted;
use spawngate_system::System;

#[derive(Clone, Copy)]
pub enum Jobs {
    Exactly(u32),
    Between(u32, u32),
}

impl Jobs {
    pub fn parse(host: &System, text: &str) -> Result<Self, String> {
        let most = |text: &str| cpus(host, text).or_else(|| parse_count(text).ok());
        let parsed = match text.split_once("..") {
            None => most(text).map(Self::Exactly),
            // Too few cores are no mistake of the caller's.
            Some((least, up_to)) => (parse_count(least).ok().zip(most(up_to)))
                .filter(|(least, most)| least <= most || cpus(host, up_to).is_some())
                .map(|(least, most)| Self::Between(least, most)),
        };
        parsed.ok_or_else(|| {
            format!(
                "must be N or MIN..MAX, from 1 to 4096 and the lower first, as in 1..4 or 1..cpus, not {}",
                quoted(text)
            )
        })
    }

    /// The request's `weight` and `max_weight`.
    pub fn weights(self, limit: u32) -> (u32, Option<u32>) {
        match self {
            Self::Exactly(jobs) => (jobs.min(limit), None),
            Self::Between(least, most) => (least, Some(most)),
        }
    }
}

pub fn choice<T>(rule: &Rule<str, T>, text: &str) -> Result<T, String> {
    let choices = || rule.accepts.replace(" or ", ", ");
    (rule.parse)(text).ok_or_else(|| format!("invalid choice: {} (choose from {})", quoted(text), choices()))
}
