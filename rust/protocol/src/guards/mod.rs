//! What holds back automatic work when the machine, or the daemon itself, is in trouble.

mod breaker;
mod crash;
mod monitor;
mod pressure;
mod process_tree;
mod signals;

pub use self::breaker::{Breaker, Trip};
pub use self::crash::LastRun;
pub use self::monitor::{Monitor, SignalChange};
pub use self::pressure::Pressure;
pub use self::process_tree::ProcessTrees;
pub use self::signals::{Reading, memory_taken, percent};
