//! What `spawngate log` shows: its records, and how they are kept few.

mod archive;
mod command;
mod record;
mod tally;
#[cfg(test)]
mod tests;

pub use self::archive::{MAX_ARCHIVE, Total, archive, totals};
pub use self::command::{NOTABLE_RUN, record_of_run};
pub use self::record::{Event, NOT_LEARNED, NOTABLE_WAIT, Record, parse_records};
pub use self::tally::Tally;
