//! What share a build with a jobserver should have now.
//!
//! A jobserver cannot see who waits for a token. So a build is taken to want more whenever none lies unused, and one
//! that has given back its unused tokens keeps a single one, which shows when it wants more again.

use std::time::Duration;

use super::fair::Fair;
use crate::time::Instant;

/// For this long a build must do nothing before it is idle, and a token must lie unused before it is given back.
pub const IDLE_AFTER: Duration = Duration::from_secs(2);

/// A build at one instant.
#[derive(Clone, Copy, Debug)]
pub struct Tokens {
    /// Its share. One job needs no token.
    pub jobs: u32,
    pub unused: u32,
    pub is_idle: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub jobs: u32,
    /// How much of that it takes even if that is more than is fair.
    pub least: u32,
    /// For [`Share::wants`](crate::Share::wants).
    pub wants: u32,
}

pub struct Demand {
    /// The caller's range. Others do not press it below `least`.
    least: u32,
    most: u32,
    all_used_at: Instant,
    has_enough: bool,
}

impl Demand {
    pub fn new(least: u32, most: u32, now: Instant) -> Self {
        Self { least, most, all_used_at: now, has_enough: false }
    }

    pub fn target(&mut self, tokens: Tokens, fair: Fair, now: Instant) -> Target {
        let (Tokens { jobs, unused, is_idle }, used) =
            (tokens, tokens.jobs.saturating_sub(tokens.unused).max(1));
        // Under a cap the single token would keep another's job from running. There the end of idleness is the sign.
        let keeps_one = !(is_idle && fair.has_cap);
        if unused == 0 {
            self.all_used_at = now;
            self.has_enough &= !keeps_one;
        } else if now.since(self.all_used_at) >= IDLE_AFTER {
            self.has_enough |= is_idle || fair.has_rivals;
        }
        // Jobs that do nothing may be waiting for one that has not started, as in `make -j2 client server`.
        let least = if is_idle && !fair.has_cap { (used + 1).min(self.most) } else { 1 };
        let most = if self.has_enough { (used + u32::from(keeps_one)).min(self.most) } else { self.most };
        let wants = match self.has_enough {
            has_enough if is_idle && (has_enough || jobs >= self.most) => 0,
            true => used,
            false => self.most,
        };
        Target { jobs: fair.share.max(self.least).min(most).max(least), least, wants }
    }
}
