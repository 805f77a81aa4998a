//! The names and contents of files. What a release has written opens in every later one, so a format only gains
//! fields, and readers ignore those that they do not know.

mod entry;
mod error;
mod items;
mod name;
mod overrides;
mod plain;
mod rank;
mod remarks;
mod runs;
mod slot;
mod stored;
#[cfg(test)]
mod tests;
mod ticket;
mod tie;

pub use self::entry::{
    Entry, Header, MAX_HEADER, MAX_NESTING, MAX_SLOTS, MAX_TEXT, MAX_WAITERS, Pass, Pause, Sizing, VERSION,
    Waiter, WantedMemory,
};
pub use self::error::FormatError;
pub use self::items::{HeldItems, ItemList, ItemSummary, MAX_ITEM_BYTES};
pub use self::name::{
    DRAFTS, ISOLATED, MEMORY_LEDGER, Name, Names, OwnerId, POOL_PAUSE, QUEUE, SAVED_COPY, WAKE, fifo_of,
    new_stem, scope,
};
pub use self::overrides::{Overrides, SavedBudget, Unsaved};
pub use self::plain::{encode_plain, parse_orca_limit, parse_plain};
pub use self::rank::Rank;
pub use self::remarks::{BuildNotes, CommandNotes, Described, LargestHolder, MAX_CWD, Remarks};
pub use self::runs::{Run, RunProgram};
pub(crate) use self::slot::is_default;
pub use self::slot::{Child, Learned, Loan, PerJob, Promise, Share, Slot, SlotName, Spawn};
pub use self::stored::{MAX_STORED, PoolPause, RunMarker, Unclean, decode_stored, encode_stored};
pub use self::ticket::{parse_ticket, ticket_name, ticket_owner};
pub use self::tie::TieLine;
