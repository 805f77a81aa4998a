//! How builds divide the cores, a cap, or the share of the build that they run inside.
//!
//! A build's *share* is the weight of its slot. Nothing here can raise one: a build that grows claims the difference
//! through `admit.rs`, like any request, and these rules only say how much it may ask for.
//!
//! | What is divided | Among | May it be exceeded? |
//! |---|---|---|
//! | The cores | The builds that are not idle and not nested | Up to twice, so that a newcomer need not wait for others to shrink |
//! | A cap, less what other slots hold | Those of them that move, and the waiters | No |
//! | A build's share | The same, among those inside it | By one job for each, if no cap is set or it is idle |
//!
//! Memory is not divided. A build that has a size for each job takes what is free, and gives back what is no longer there.

mod demand;
mod fair;

pub use self::demand::{Demand, IDLE_AFTER, Target, Tokens};
pub(crate) use self::fair::allowance;
pub use self::fair::{Fair, NO_CAP, fair_share};

#[cfg(test)]
mod tests;
