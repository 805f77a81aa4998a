//! The growth breaker: it trips when a daemon's process tree keeps growing fast.

use std::time::Duration;

use super::pressure::Pressure;
use super::process_tree::ProcessTrees;
use crate::time::Instant;

/// Net processes a second.
const RISING: f64 = 40.0;
const STREAK: u32 = 3;
const MANY: u32 = 1500;
const OFTEN: Duration = Duration::from_secs(5);
/// The other spans, as multiples of the shortest, so that a test can shorten them all.
const SPAN: u32 = 2;
const RARELY: u32 = 6;
const AFTER_A_START: u32 = 120;

#[derive(Debug, PartialEq)]
pub struct Trip {
    pub total: u32,
    /// Net processes a second, in the last sample.
    pub rate: f64,
    /// The roots that grew in it, each with its own rate, the fastest first.
    pub growers: Vec<(u32, f64)>,
}

#[derive(Debug)]
pub struct Breaker {
    /// The time between samples while it is alert.
    pub often: Duration,
    sampled: Option<Instant>,
    /// The last sample that could be read, and when it was.
    known: Option<(Instant, ProcessTrees)>,
    /// The first of the rising samples in a row, and how many they are.
    streak: Option<(Instant, u32)>,
    alert_until: Instant,
    is_tripped: bool,
}

impl Default for Breaker {
    fn default() -> Self {
        let alert_until = Instant::default();
        Self { often: OFTEN, sampled: None, known: None, streak: None, alert_until, is_tripped: false }
    }
}

impl Breaker {
    pub fn note_automatic_start(&mut self, now: Instant) {
        self.alert_until = now + self.often * AFTER_A_START;
    }

    /// `None` is a process table that could not be read. A breaker that has tripped does not trip again.
    pub fn note(&mut self, trees: Option<ProcessTrees>, now: Instant) -> Option<Trip> {
        self.sampled = Some(now);
        let trees = trees?;
        let (then, earlier) = self.known.replace((now, trees.clone()))?;
        let per_second = |gain: u32| f64::from(gain) / now.since(then).as_secs_f64();
        let rate = per_second(trees.total().saturating_sub(earlier.total()));
        let (first, length) = self.streak.unwrap_or((now, 0));
        self.streak = (rate >= RISING).then_some((first, length.saturating_add(1)));
        let trips = self.streak.is_some_and(|(_, length)| length >= STREAK)
            && now.since(first) >= self.often * SPAN
            && !std::mem::replace(&mut self.is_tripped, true);
        trips.then(|| {
            let growers = trees.gains(&earlier).into_iter().map(|(root, gain)| (root, per_second(gain)));
            Trip { total: trees.total(), rate, growers: growers.collect() }
        })
    }

    /// Growth that goes on trips it again, after a whole new streak.
    pub fn reset(&mut self) {
        if std::mem::take(&mut self.is_tripped) {
            self.streak = None;
        }
    }

    pub fn level(&self) -> Pressure {
        match self.known.as_ref().filter(|(at, _)| Some(*at) == self.sampled) {
            _ if self.is_tripped => Pressure::Critical,
            None => Pressure::Unknown,
            Some((_, trees)) if self.streak.is_some() || trees.total() >= MANY => Pressure::Elevated,
            Some(_) => Pressure::Ok,
        }
    }

    /// `is_critical` is about the pressure as a whole.
    pub fn due_in(&self, is_critical: bool, now: Instant) -> Duration {
        let is_alert = is_critical || self.streak.is_some() || now < self.alert_until;
        let interval = if is_alert { self.often } else { self.often * RARELY };
        self.sampled.map_or(Duration::ZERO, |sampled| (sampled + interval).since(now))
    }
}

#[cfg(test)]
mod tests;
