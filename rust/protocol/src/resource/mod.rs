//! The resources that a request can want. Each says what is in use, what fits, what is lent, and what it sets aside for
//! a waiter. `supply.rs` asks each of them in turn.

mod contender;
mod memory;
mod slots;
mod supply;

pub use self::contender::Contender;
pub use self::memory::{Balance, balance};
pub(crate) use self::slots::{SlotSupply, fits_beside};
pub use self::supply::{Offer, Supply};
