//! A request: what the program asked for, and how it stands at one instant.

use std::time::Duration;

use crate::budget::{Allowances, Charge, Client, Intent};
use crate::fail_open::OnLedgerError;
use crate::format::{Loan, Promise};
use crate::time::{Instant, Now};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(12);
/// A request that does not queue passes no person who has waited this long.
pub const STARVING: Duration = Duration::from_secs(1);

/// Names a request among a gate's waiters.
pub type Ticket = u64;

#[derive(Clone, Copy, Debug)]
pub struct RequestOptions {
    pub intent: Option<Intent>,
    pub restore: bool,
    pub client: Client,
    pub weight: u32,
    /// With it the grant is as large as is free, and `weight` is the least.
    pub max_weight: Option<u32>,
    /// In bytes.
    pub memory: Option<u64>,
    pub timeout: Option<Duration>,
    pub wait: Option<bool>,
    /// Whether a pause or critical pressure turns it away although it queues.
    pub defers: bool,
}

impl Default for RequestOptions {
    fn default() -> Self {
        Self {
            intent: None,
            restore: false,
            client: None,
            weight: 1,
            max_weight: None,
            memory: None,
            timeout: None,
            wait: None,
            defers: true,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub options: RequestOptions,
    /// When it was made.
    pub since: Instant,
}

impl Request {
    pub fn deadline(&self) -> Instant {
        match (self.options.timeout, self.options.wait) {
            (Some(timeout), _) => self.since + timeout,
            (None, Some(true)) => Instant::NEVER,
            (None, _) => self.since + DEFAULT_DEADLINE,
        }
    }

    /// The most that it can be granted under this cap.
    pub fn max_weight(&self, limit: u32) -> u32 {
        self.options.max_weight.unwrap_or(0).min(limit).max(self.options.weight)
    }

    pub fn charge(&self, allowances: &Allowances, now: Instant) -> Charge {
        Charge::of(self.options.intent, self.options.restore, || allowances.has(self.options.client, now))
    }

    pub fn ask(&self, charge: Charge, now: Instant) -> Ask {
        Ask {
            intent: self.options.intent,
            charge,
            weight: self.options.weight,
            queues: self.options.wait.unwrap_or(self.options.timeout.is_some()),
            defers: self.options.defers,
            remaining: self.deadline().since(now),
        }
    }
}

/// All that the verdict table needs to know of a request.
#[derive(Clone, Copy, Debug)]
pub struct Ask {
    pub intent: Option<Intent>,
    pub charge: Charge,
    pub weight: u32,
    pub queues: bool,
    pub defers: bool,
    /// Until its deadline; zero once that has come.
    pub remaining: Duration,
}

impl Ask {
    pub(crate) fn is_declared(&self) -> bool {
        self.intent.is_some()
    }

    pub(crate) fn is_deferrable(&self) -> bool {
        self.intent.is_some_and(|intent| intent != Intent::UserResume)
    }

    pub(crate) fn is_due(&self) -> bool {
        self.remaining.is_zero()
    }

    /// Whether it waits through a pause and critical pressure.
    pub(crate) fn stays(&self) -> bool {
        !self.defers && self.may_queue()
    }

    pub fn may_queue(&self) -> bool {
        self.queues && !self.is_due()
    }
}

/// One try at a slot. All of it is judged at `now`, the instant at which it began.
#[derive(Clone, Copy, Debug)]
pub struct Attempt<'a> {
    pub ask: Ask,
    /// No less than the ask's weight.
    pub max_weight: u32,
    pub memory: Option<u64>,
    /// Its place in the queue.
    pub since: Instant,
    pub label: Option<&'a str>,
    pub now: Now,
    pub on_ledger_error: OnLedgerError,
}

/// What a request that may go is given.
#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub weight: u32,
    pub loan: Option<Loan>,
    pub memory: Option<Box<Promise>>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::SECOND;

    #[test]
    fn a_timeout_queues_unless_wait_says_otherwise() {
        for (timeout, wait, expected) in [
            (None, None, (false, 12)),
            (Some(SECOND), None, (true, 1)),
            (Some(SECOND), Some(false), (false, 1)),
            (None, Some(true), (true, u64::MAX / 1_000_000_000)),
        ] {
            let options = RequestOptions { timeout, wait, ..RequestOptions::default() };
            let ask = Request { options, since: Instant(7) }.ask(Charge::Interactive, Instant(7));
            assert_eq!((ask.queues, ask.remaining.as_secs()), expected);
        }
    }

    #[test]
    fn the_most_is_between_the_weight_and_the_cap() {
        let most = |max_weight| {
            let options = RequestOptions { weight: 2, max_weight, ..RequestOptions::default() };
            Request { options, since: Instant(0) }.max_weight(4)
        };
        assert_eq!([None, Some(1), Some(3), Some(9)].map(most), [2, 2, 3, 4]);
    }

    #[test]
    fn the_charge_follows_the_intent_the_restore_and_the_allowance() {
        let charge = |name, restore, allowances: &Allowances| {
            let options =
                RequestOptions { intent: Intent::from_name(name), restore, ..RequestOptions::default() };
            Request { options, since: Instant(0) }.charge(allowances, Instant(0))
        };
        let (names, mut allowances) =
            (["", "interactive", "user-resume", "automatic-restore", "automation"], Allowances::default());
        let (interactive, user, automatic) = (Charge::Interactive, Charge::User, Charge::Automatic);
        assert_eq!(
            names.map(|it| charge(it, false, &allowances)),
            [interactive, interactive, user, automatic, automatic]
        );
        assert_eq!(names.map(|name| Intent::from_name(name).is_some()), [false, true, true, true, true]);
        (0..4).for_each(|_| allowances.spend(None, Instant(0)));
        assert_eq!(names.map(|name| charge(name, true, &allowances)), [automatic; 5]);
    }
}
