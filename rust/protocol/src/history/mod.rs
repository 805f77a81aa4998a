//! What `spawngate log` shows: its records, and how they are kept few.

mod archive;
mod record;
mod tally;
#[cfg(test)]
mod tests;

pub use self::archive::{MAX_ARCHIVE, Total, archive, totals};
pub use self::record::{Event, LargestHolder, NOTABLE_WAIT, Record, parse_records};
pub use self::tally::Tally;
