//! The queue: what it promises, and why.
//!
//! Nobody hands out turns. All waiters have one order, their `Rank`. A request walks down the waiters before it, sets
//! aside what each may have, and is decided on what is left. Every gate makes the same walk over the same files, so all
//! agree on whose turn it is.
//!
//! Call a slot *stuck* while a request waits inside it, since that slot may never end. A waiter's *room* is what it could
//! have if every slot ended that is not stuck.
//!
//! | A waiter that | Has set aside for it |
//! |---|---|
//! | could go now | All that it wants |
//! | lacks only slots or items | Those that come free. If it wants more than its room, nested requests may have them. |
//! | lacks memory | No slot. Later requests may together take its room less its `memory`, or anything if it wants more than its room. |
//! | is kept back by the budget, by its own gate or by a cap of its own that is full | Nothing |
//! | is dead, stopped, or has left its turn unused for a second | Nothing. See `liveness.rs`. |
//!
//! **Promise 1: a waiter that fits in its room is served.** The slots that are older than it end in time, and those who
//! pass it leave it enough. So it waits only for the waiters before it, and the first of those that fits waits for none.
//!
//! **Promise 2: the queue itself causes no deadlock.** A slot can be kept from ending only by a nested request, and that
//! waits only behind waiters that fit in their room. By promise 1 those are served, whatever the stuck slots do.
//!
//! **Promise 3: a request for memory never waits behind a waiter that it cannot delay.** That waiter needs the older
//! slots to end anyway, and once they have, it fits beside all who passed it.
//!
//! What remains are waiters that each need a stuck slot to end. No order can serve them, and `deadlock.rs` chooses one to
//! refuse. `watchers.rs` says which gates stay awake to make the walk for the others.

mod deadlock;
#[cfg(test)]
mod tests;
mod turns;
mod walk;
mod watchers;

pub use self::deadlock::{AllPools, Cycle, Lack, Link, PoolEntries};
pub use self::turns::{Turn, Turns, turns};
pub(crate) use self::walk::Walk;
pub use self::watchers::{Place, WATCHERS};
