//! What is known of memory: its limits, the promises of slots, what their processes use, and the sizes
//! that are learned from that. `resource/memory.rs` has
//! the rule that admits a request.

mod learning;
mod limits;
mod promises;
mod sampling;
#[cfg(test)]
mod tests;
mod trees;

pub use self::learning::{Estimate, MATURE_AFTER, kept_runs, mature_promise, run_of};
pub(crate) use self::limits::Level;
pub use self::limits::{Cgroup, CgroupPair, Limits, Memory};
pub(crate) use self::promises::Commitment;
pub use self::promises::{Measurement, Promised};
pub use self::sampling::Sampling;
pub use self::trees::{Footprint, Trees, Uses};
