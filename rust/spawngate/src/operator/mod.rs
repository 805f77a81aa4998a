//! A pool as the command sees and sets it, without joining it. All of it is slow.

mod log;
mod pool;
mod saving;

pub use self::pool::Operator;
