//! Values as people type them. A mistake completes "argument --name: ".

use std::time::Duration;

use spawngate::arguments::{Rule, TIMEOUT, cpus, typed_count, with_ascii_digits};
use spawngate::quoted;
use spawngate_system::System;

#[derive(Clone, Copy)]
pub enum Jobs {
    Exactly(u32),
    Between(u32, u32),
}

impl Jobs {
    pub fn parse(host: &System, text: &str) -> Result<Self, String> {
        let most = |text: &str| cpus(host, text).or_else(|| typed_count(text).ok());
        let parsed = match text.split_once("..") {
            None => most(text).map(Self::Exactly),
            // Too few cores are no mistake of the caller's.
            Some((least, up_to)) => (typed_count(least).ok().zip(most(up_to)))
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

pub fn time(text: &str) -> Result<Duration, String> {
    let typed = with_ascii_digits(text.trim()).to_ascii_lowercase();
    let number = typed.trim_end_matches(|letter: char| letter.is_ascii_lowercase());
    let unit = match &typed[number.len()..] {
        "ms" => Some(0.001),
        "" | "s" | "sec" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" => Some(3600.0),
        "d" => Some(86_400.0),
        _ => None,
    };
    let number =
        Some(number.trim_end()).filter(|it| !it.contains(['-', 'e'])).and_then(|it| it.parse::<f64>().ok());
    let span = number.zip(unit).and_then(|(number, unit)| (TIMEOUT.parse)(&(number * unit)));
    span.ok_or_else(|| format!("must be a time such as 30, 1.5, 500ms, 10m, 2h or 1d, not {}", quoted(text)))
}

pub fn choice<T>(rule: &Rule<str, T>, text: &str) -> Result<T, String> {
    let choices = || rule.accepts.replace(" or ", ", ");
    (rule.parse)(text).ok_or_else(|| format!("invalid choice: {} (choose from {})", quoted(text), choices()))
}
