//! What outlasts a reboot: an operator's settings, a pool's log and sizes, and a daemon's `state_dir`. All of it is slow.

mod files;
mod history;
mod orca;
mod overrides;
mod runs;
mod saved;
mod state_dir;

pub use self::files::{homeless, remove, write};
pub use self::history::{History, Lines, Position, append_to_log, logs_beside};
pub use self::overrides::overrides_in;
pub use self::runs::{MAX_KINDS, RunFile, StoredRuns, kind_id, runs_in, sizes_beside};
pub use self::saved::{BUDGET_FILE, LIMIT_FILE, Saved, copy_to_ledgers, read_copy, saved_folder, write_copy};
pub use self::state_dir::{StateChange, StateDir};
