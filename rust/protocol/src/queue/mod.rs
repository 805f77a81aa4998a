//! The queue. Nobody hands out turns: each request works out what those ahead of it would take, and is decided on
//! what is left.

mod backlog;
mod fairness;
mod line;
mod own_waiters;
mod places;
mod walk;

pub use self::backlog::Order;
pub use self::fairness::Fairness;
pub use self::own_waiters::{Judgement, Queue, Turns, Waiting};
pub use self::places::{FRONT, Place, Post, never_parked};
pub use self::walk::Rival;
