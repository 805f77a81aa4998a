//! The resources that a request can want. Each says what is in use, what fits, what is lent, and what it sets aside for
//! a waiter. `supply.rs` asks each of them in turn.

mod account;
mod contender;
mod items;
mod memory;
mod per_job;
mod slots;
mod supply;

pub use self::account::{Balance, balance};
pub use self::contender::Contender;
pub(crate) use self::items::{ItemSupply, holders as item_holders, taken as items_taken};
pub(crate) use self::per_job::fit_share;
pub use self::per_job::memory_allows;
pub(crate) use self::slots::{SlotSupply, fits_beside};
pub use self::supply::{Offer, Supply};
