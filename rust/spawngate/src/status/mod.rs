//! What a pool looks like, for people and their tools.

mod describe;
mod fields;
mod memory;
mod variables;
mod waiters;

pub use self::describe::{StatusSource, largest_holders};
pub use self::fields::{Counters, Holder, Status};
pub use self::memory::MemoryStatus;
