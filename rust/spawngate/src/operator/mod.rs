//! A pool as the command sees and sets it, without joining it. All of it is slow.

mod log;
mod memory;
mod pool;
mod saving;
mod sizes;
mod trial;

pub use self::log::{LogFilter, LogReader};
pub use self::memory::MemoryReport;
pub use self::pool::Operator;
pub use self::saving::Editor;
pub use self::sizes::SizeReader;
pub use self::trial::try_claims;
