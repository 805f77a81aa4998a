//! What is known of memory: its limits, the promises of slots, and what their processes use. `resource/memory.rs` has
//! the rule that admits a request.

mod limits;
mod promises;
mod sampling;
#[cfg(test)]
mod tests;
mod trees;

pub(crate) use self::limits::Level;
pub use self::limits::{Cgroup, CgroupPair, Limits, Memory};
pub(crate) use self::promises::Commitment;
pub use self::promises::{Measurement, Promised};
pub use self::sampling::Sampling;
pub use self::trees::{Footprint, Trees, Uses};
