use crate::budget::Charge;
use crate::time::Instant;

/// The one order of all waiters, in every pool and for every resource: people first, and then the oldest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub is_automatic: bool,
    pub since: Instant,
}

impl Rank {
    pub fn new(charge: Charge, since: Instant) -> Self {
        Self { is_automatic: charge == Charge::Automatic, since }
    }
}
