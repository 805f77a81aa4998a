//! The rules by which gates share one cap, one budget and one rule for memory, and the formats of their files.
//!
//! Nothing here does I/O or reads a clock. A decision is made from a [`View`], and says what else it needs to know.
//!
//! Start with `admit.rs`, which says why the cap holds, and `count.rs`, which says what is counted. `resource/memory.rs`
//! does the same for memory, and `queue/mod.rs` says who goes first.
#![forbid(unsafe_code)]

mod admit;
mod backlog;
mod budget;
mod count;
mod fail_open;
mod fingerprint;
#[cfg(test)]
mod fixtures;
mod format;
mod give_up;
mod guards;
mod history;
mod holdings;
mod liveness;
mod loans;
mod memory;
mod nesting;
mod orphans;
mod own_waiters;
mod process;
mod queue;
mod request;
mod resource;
mod shares;
mod snapshot;
mod time;
mod usage;
mod verdict;
mod view;

pub use self::admit::{
    Allocation, Claim, Decision, Grant, Withdrawal, decide, hangs_on_a_claim, is_behind, observed, shortage,
};
pub use self::backlog::Order;
pub use self::budget::{Allowances, Bucket, Budget, Charge, Checkpoint, Client, Debts, Intent, Spending};
pub use self::count::{Evidence, Examiner, Member, State, counted_slots};
pub use self::fail_open::{Course, Health, OnLedgerError, course};
pub use self::fingerprint::fingerprint;
pub use self::format::{
    BuildNotes, Child, CommandNotes, DRAFTS, Described, Entry, FormatError, Header, HeldItems, ISOLATED,
    ItemList, ItemSummary, LargestHolder, Learned, Loan, MAX_CWD, MAX_HEADER, MAX_ITEM_BYTES, MAX_NESTING,
    MAX_SLOTS, MAX_STORED, MAX_TEXT, MEMORY_LEDGER, Name, Names, Overrides, OwnerId, POOL_PAUSE, Pass, Pause,
    PerJob, PoolPause, Promise, QUEUE, Rank, Remarks, Run, RunMarker, RunProgram, SAVED_COPY, SavedBudget,
    Share, Sizing, Slot, SlotName, Spawn, TieLine, Unclean, Unsaved, VERSION, WAKE, Waiter, WantedMemory,
    decode_stored, encode_plain, encode_stored, fifo_of, new_stem, parse_orca_limit, parse_plain,
    parse_ticket, scope, ticket_name, ticket_owner,
};
pub use self::give_up::{BUSY_PAUSE, Tries};
pub use self::guards::{
    Breaker, LastRun, Monitor, Pressure, ProcessTrees, Reading, SignalChange, Trip, memory_taken, percent,
};
pub use self::history::{
    Event, MAX_ARCHIVE, NOT_LEARNED, NOTABLE_RUN, NOTABLE_WAIT, Record, Tally, Total, archive, parse_records,
    record_of_run, totals,
};
pub use self::holdings::{Holding, holdings};
pub use self::liveness::{Liveness, Standing, TURN_TIMEOUT};
pub use self::loans::{Loans, overlap};
pub use self::memory::{
    Cgroup, CgroupPair, Estimate, Footprint, Limits, MATURE_AFTER, Measurement, Memory, Promised, Sampling,
    Trees, Uses, kept_runs, mature_promise, run_of,
};
pub use self::nesting::{Lineage, Nesting, Requester};
pub use self::orphans::{CommandLine, Orphan, Orphans};
pub use self::own_waiters::{OwnWaiters, Submission};
pub use self::process::{Group, Identity, Lock, Process, Row, Sighting};
pub use self::queue::{AllPools, Cycle, Lack, Link, Place, PoolEntries, Turn, Turns, WATCHERS, turns};
pub use self::request::{Bounds, Build, Policy, Request, RequestId, RequestOptions, Want};
pub use self::resource::{Balance, balance, memory_allows};
pub use self::shares::{Demand, Fair, IDLE_AFTER, NO_CAP, Target, Tokens, fair_share};
pub use self::snapshot::{Peer, Snapshot};
pub use self::time::{Instant, Now, ms_rounded_up};
pub use self::usage::Usage;
pub use self::verdict::{Conditions, Mode, Paused, Reason, Refusal, Verdict, WaitReason};
pub use self::view::{Input, Inputs, MemoryView, View};
