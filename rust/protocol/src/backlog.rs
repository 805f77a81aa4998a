//! `order="turns"`: of each client's waiters only the first has a place in the queue, and the next gets one, at the
//! end, when that has been served. The rest are a backlog, which is not published and takes only what nobody else wants.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::budget::{Client, Intent};
use crate::request::{RequestId, RequestOptions};
use crate::time::Instant;

/// Places from here on are in a backlog. They come after every instant, and go round by round.
const BACKLOG: Instant = Instant(1 << 63);
const PLACES_IN_A_ROUND: u64 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Oldest,
    Turns,
}

/// A client, and whatever could keep one of its waiters back and let a later one go.
type Kind = (Client, Option<Intent>, bool, bool, bool);

fn kind_of(options: &RequestOptions) -> Kind {
    (options.client, options.intent, options.restore, options.defers, options.memory.is_some())
}

struct Lane {
    first: RequestId,
    /// Each with its place.
    backlog: BTreeSet<(Instant, RequestId)>,
}

#[derive(Default)]
pub struct Backlogs {
    lanes: FxHashMap<Kind, Lane>,
    /// The latest that has come out of a backlog, so that a client who is new does not start far ahead of the others.
    round: u64,
}

impl Backlogs {
    /// For a request that is not queued yet. `None` if it is its client's first.
    pub fn place_for(&self, id: RequestId, options: &RequestOptions) -> Option<Instant> {
        let lane = self.lanes.get(&kind_of(options))?;
        let round = lane.backlog.last().map_or(0, |(place, _)| round_of(*place)).max(self.round) + 1;
        Some(Instant(BACKLOG.0 + round * PLACES_IN_A_ROUND + id % PLACES_IN_A_ROUND))
    }

    pub fn join(&mut self, id: RequestId, options: &RequestOptions, place: Instant) {
        let lane = self.lanes.entry(kind_of(options)).or_insert(Lane { first: id, backlog: [].into() });
        if lane.first != id {
            lane.backlog.insert((place, id));
        }
    }

    /// Returns the waiter that is now its client's first, if that has changed.
    pub fn leave(&mut self, id: RequestId, options: &RequestOptions, place: Instant) -> Option<RequestId> {
        let lane = self.lanes.get_mut(&kind_of(options))?;
        if lane.first != id {
            lane.backlog.remove(&(place, id));
            return None;
        }
        let Some((place, next)) = lane.backlog.pop_first() else {
            self.lanes.remove(&kind_of(options));
            return None;
        };
        (lane.first, self.round) = (next, self.round.max(round_of(place)));
        Some(next)
    }
}

pub fn is_in_a_backlog(place: Instant) -> bool {
    place >= BACKLOG
}

fn round_of(place: Instant) -> u64 {
    (place.0 - BACKLOG.0) / PLACES_IN_A_ROUND
}
