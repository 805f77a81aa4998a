//! One owner in a pool: all that is under a gate's lock.
//!
//! Every method does a bounded amount of work, on the ledger and on single processes. What is slow, or calls out,
//! it leaves in its `effects` for whoever lets go of the lock. From the bottom up:
//!
//! | File | Job |
//! |---|---|
//! | `state` | The parts, and what follows from them |
//! | `recording` | What it has for the pool's log |
//! | `promising`, `publishing` | The gate's entries, among the promises and in its pool, and its reading of the others |
//! | `spawning`, `children` | Slots after their grant |
//! | `pausing`, `sensing` | Pauses, saved settings and the guards |
//! | `measuring` | Readings of memory, and the peaks of its slots |
//! | `nesting` | A command's lender, and its life as the program |
//! | `judging`, `rationing`, `outcomes`, `admission` | Verdicts on slots and on memory, what follows from them, and the protocol's admission |
//! | `neighbours`, `dozing` | Who wakes whom in the queue |
//! | `reporting`, `closing` | Status and problems, and leaving |
//! | `tending` | What the keeper does for it |

mod admission;
mod children;
mod closing;
mod dozing;
mod effects;
mod judging;
mod measuring;
mod neighbours;
mod nesting;
mod outcomes;
mod own_slots;
mod pausing;
mod promising;
mod publishing;
mod rationing;
mod recording;
mod reporting;
mod schedule;
mod sensing;
mod spawning;
mod state;
mod tending;

pub use self::admission::{Outcome, PendingRequest, Prepared, Step};
pub use self::children::Tie;
pub use self::effects::Errand;
pub use self::own_slots::SlotId;
pub use self::schedule::LOOK;
pub use self::sensing::Signals;
pub use self::state::Owner;
