//! The limits on automatic work, and which requests they apply to.

mod allowance;
mod bucket;
mod charge;
mod debts;
mod limits;
mod spending;

pub use self::allowance::{Allowances, Client};
pub use self::bucket::{Bucket, Checkpoint, PLAIN_ADMITS, PROMPT, TOKEN, is_recent};
pub use self::charge::{Charge, Intent};
pub use self::debts::Debts;
pub use self::limits::Budget;
pub use self::spending::Spending;
