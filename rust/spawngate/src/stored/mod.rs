//! What outlasts a reboot: an operator's settings, and a daemon's `state_dir`. All of it is slow.

mod files;
mod saved;
mod state_dir;

pub use self::files::{remove, write};
pub use self::saved::{LIMIT_FILE, Saved, saved_folder};
pub use self::state_dir::{StateChange, StateDir};
