//! Admission by memory. Start with `rule.rs`, which says why racers never spend the same bytes.

mod gathering;
mod limits;
mod promises;
mod rule;
mod sampling;
#[cfg(test)]
mod tests;
mod trees;

pub use self::gathering::{Gatherer, HEAD_LOOKS, RENEW_PLACE, gatherers};
pub use self::limits::{Cgroup, CgroupPair, Limits, Memory};
pub use self::promises::{Promised, lenders};
pub use self::rule::{Demand, Fit, Room};
pub use self::sampling::Sampling;
pub use self::trees::{Footprint, Row, Trees, Uses};
