//! What a pool looks like, for people and their tools.

mod describe;
mod fields;

pub use self::describe::{StatusSource, largest_holders};
pub use self::fields::{Counters, Holder, Status};
