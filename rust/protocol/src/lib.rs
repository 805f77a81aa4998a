//! The rules by which gates share one cap and one budget, and the formats of their files.
//!
//! Nothing here does I/O or reads a clock. The time is an argument, and what must be asked of a ledger or a machine
//! is asked through the traits [`Pool`] and [`Evidence`].
//!
//! Start with `admit.rs`, which says why the cap holds, and `count.rs`, which says what is counted. `memory/rule.rs`
//! does the same for memory.
#![forbid(unsafe_code)]

mod admit;
mod budget;
mod count;
mod fail_open;
#[cfg(test)]
mod fixtures;
mod format;
mod give_up;
mod guards;
mod history;
mod lending;
mod memory;
mod process;
mod queue;
mod request;
mod snapshot;
mod time;
mod usage;
mod verdict;

pub use self::admit::{Claim, Decision, Effort, Grant, OwnEntry, Pool, attempt};
pub use self::budget::{Allowances, Bucket, Budget, Charge, Checkpoint, Client, Intent, Spending};
pub use self::count::{Evidence, Examiner, Member, State, counted, counted_slots};
pub use self::fail_open::{OnLedgerError, Trouble};
pub use self::format::{
    BELLS, Child, DRAFTS, Described, Entry, FormatError, Header, Loan, MAX_HEADER, MAX_NESTING, MAX_SLOTS,
    MAX_STORED, MAX_TEXT, MEMORY_LEDGER, Name, Names, Need, Overrides, OwnerId, PARKED, POOL_PAUSE, Parked,
    Pass, Pause, PoolPause, Promise, Remarks, RunMarker, SAVED_COPY, SavedBudget, Slot, SlotName, Unclean,
    Unsaved, VERSION, Waiter, bell_of, decode_stored, encode_plain, encode_stored, fingerprint, new_stem,
    parse_orca_limit, parse_plain, scope,
};
pub use self::give_up::{BUSY_PAUSE, Tries};
pub use self::guards::{
    Breaker, LastRun, Monitor, Pressure, ProcessTrees, Reading, SignalChange, Trip, memory_taken, percent,
};
pub use self::history::{
    Event, LargestHolder, MAX_ARCHIVE, NOTABLE_WAIT, Record, Tally, Total, archive, parse_records, totals,
};
pub use self::lending::{Loans, Nest, Nested, overlap};
pub use self::memory::{
    Cgroup, CgroupPair, Demand, Fit, Footprint, Gatherer, Limits, Memory, Promised, RENEW_PLACE, Room, Row,
    Sampling, Trees, Uses, gatherers, lenders,
};
pub use self::process::{Group, Identity, Lock, Process, Sighting};
pub use self::queue::{
    FRONT, Fairness, Judgement, Order, Place, Post, Queue, Rival, Turns, Waiting, never_parked,
};
pub use self::request::{Ask, Attempt, Request, RequestOptions, Share, Ticket};
pub use self::snapshot::{Peer, Snapshot};
pub use self::time::{Instant, Now};
pub use self::usage::Usage;
pub use self::verdict::{Conditions, Mode, Paused, Reason, Refusal, Verdict, WaitReason};
